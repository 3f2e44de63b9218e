"""The wording of a pull request's comment, of replies to commands and of bug reports. Pure."""

import json
from collections.abc import Sequence
from functools import partial
from urllib.parse import quote

from previewer.common.config.settings import Settings
from previewer.common.config.units import format_duration
from previewer.common.guest import is_mail
from previewer.common.plurals import counted
from previewer.common.terminal import plain
from previewer.server import policy
from previewer.server.checks.status import link
from previewer.server.deploy.plan import process_urls
from previewer.server.forges.comments import comment_templates
from previewer.server.forges.slash import OWN_MARK, STATUS_MARKER
from previewer.server.model import (
    Checkpoint,
    Comparison,
    Fate,
    Repository,
    ReviewedPage,
    Risk,
    SlashCommand,
    Use,
)
from previewer.server.previews.fates import describe
from previewer.server.previews.idleness import expires_at
from previewer.server.previews.losses import loss_lines, measured_loss
from previewer.server.previews.merge_summary import describe_merge
from previewer.server.previews.retention import (
    data_ends_at,
    kept_until,
    may_end_early,
    moment,
    wait_of,
)
from previewer.server.previews.summary import masking_notice
from previewer.server.pulls.status import PullStatus

# With the templates' own cuts, these keep a comment well under a code host's least limit, 64 KiB.
LOG_BYTES = 8000
LOG_LINES = 60
NEWEST_LISTED, WRITTEN_LISTED = 5, 3
PAGES_LISTED = 12
MAX_URL = 600


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"


_templates = comment_templates("server/pulls/templates")
_templates.filters.update(
    duration=_duration,
    moment=moment,
    because=policy.because,
    is_rule=policy.is_rule,
    counted=counted,
    allow_line=lambda hosts: f"allow = {json.dumps(list(hosts))}",
)
_templates.tests["mail"] = is_mail


def render_comment(
    settings: Settings, repository: Repository, status: PullStatus, log_tail: str
) -> str:
    preview, limits = status.preview, settings.limits
    # Text that a guest may have written is left out here, so that no template can show it.
    told = status.privacy.withheld is None
    error = status.summary.error
    # A fork's machine has a release, but the gateway lets nobody reach it without its domain.
    refused = status.summary.headline == "refused"
    unserved = preview and refused and policy.domain_obstacle(preview.provenance, settings)
    body = _templates.get_template("comment.md.j2").render(
        privacy=status.privacy,
        has_login=settings.has_forge_login,
        forge=settings.forge.title if settings.forge else "code host",
        headline=status.summary.headline,
        error=error if told or error == status.pull.refusal else None,
        halted=status.summary.halted,
        in_fleet=settings.fleet is not None,
        notice=status.summary.notice if told else preview and masking_notice(preview),
        has_notice=bool(status.summary.notice),
        blocked=preview.status.blocked if preview and told else (),
        kept_until=partial(kept_until, preview=preview, limits=limits) if preview else None,
        data_ends=preview and data_ends_at(preview, limits),
        may_end_early=preview and may_end_early(preview, status.checkpoints),
        built=status.built,
        has_base=status.has_base,
        wait=preview and format_duration(wait_of(preview, limits)),
        pull=status.pull,
        preview=preview,
        serving=None if unserved else status.summary.serving,
        unserved=unserved,
        available=status.summary.available,
        deploy=status.finished_deploy,
        checkpoints=status.checkpoints,
        listed=_worth_listing(status.checkpoints),
        comparisons=_worth_showing(status),
        blocking=status.unaccepted if status.gated and status.pull.open else (),
        review=status.review if status.summary.headline == "ready" else None,
        changed_pages=_changed_pages(settings, status),
        merge=status.merge_problem,
        describe_merge=describe_merge,
        loss_lines=loss_lines,
        measured_loss=partial(measured_loss, comparisons=status.applied if told else ()),
        blob_url=partial(_blob_url, settings, repository),
        reference=f"{repository.full_name}#{status.pull.number}",
        url=link(settings, status),
        site=preview and settings.preview_url(preview.name, preview.isolated),
        other_urls=_other_urls(settings, status),
        log=_last_lines(log_tail) if told else "",
        log_bytes=LOG_BYTES,
        expiry=preview and expires_at(preview, limits),
    )
    return f"{STATUS_MARKER}\n{body.strip()}"


def reply_marker(comment: SlashCommand) -> str:
    return f"{OWN_MARK} reply {comment.id} -->"


def render_reply(
    comment: SlashCommand,
    errors: Sequence[str] = (),
    *,
    forecast: Fate | None = None,
    outcomes: Sequence[Fate] = (),
) -> str:
    body = _templates.get_template("reply.md.j2").render(
        comment=comment, errors=errors, forecast=forecast, outcomes=outcomes, describe=describe
    )
    return f"{reply_marker(comment)}\n{body.strip()}"


def _last_lines(log: str) -> str:
    return "\n".join(plain(log).splitlines()[-LOG_LINES:])[-LOG_BYTES:].strip("\n")


def _worth_listing(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Return the newest checkpoints, and then older ones with what people wrote.

    Pushes must not hide those.
    """
    newest = list(reversed(checkpoints))
    written = [each for each in newest[NEWEST_LISTED:] if each.use is Use.WRITTEN]
    return [*newest[:NEWEST_LISTED], *written[:WRITTEN_LISTED]]


def _worth_showing(status: PullStatus) -> list[Comparison]:
    """Return the last comparison, and earlier ones for as long as their losses stand."""
    if status.summary.headline in ("deploying", "removed"):
        return []
    lossy = [each for each in status.unaccepted if each.changed_values or status.gated]
    return [each for each in status.applied if each in (*lossy, status.applied[-1])][::-1][:3]


def _changed_pages(settings: Settings, status: PullStatus) -> list[tuple[ReviewedPage, str | None]]:
    """Return the changed pages that the comment may list, each with its link if that is short."""
    preview, privacy = status.preview, status.privacy
    if not (preview and status.review) or privacy.withheld:
        return []
    # A path behind a login can hold a token. All who read a private repository may log in.
    shows_logins = status.open_logins or privacy.is_private
    pages = [each for each in status.review.changes if shows_logins or not each.login]
    urls = (
        settings.preview_url(each.label, preview.isolated) + quote(each.target, safe="/?#&=%:+,")
        for each in pages[:PAGES_LISTED]
    )
    return [(e, url if len(url) <= MAX_URL else None) for e, url in zip(pages, urls, strict=False)]


def _blob_url(settings: Settings, repository: Repository, sha: str, risk: Risk) -> str | None:
    if (forge := settings.forge) is None:
        return None
    url = f"{repository.web_url}/{forge.file_path}/{sha}/{quote(risk.path)}#L{risk.line}"
    return url if len(url) <= MAX_URL else None


def _other_urls(settings: Settings, status: PullStatus) -> list[tuple[str, str]]:
    if status.preview is None or status.summary.serving is None:
        return []
    project = status.summary.serving.project
    urls = process_urls(settings, status.preview, project).items()
    return [(name, url[:600]) for name, url in urls if name != project.main_process]
