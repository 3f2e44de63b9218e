"""Who may open a preview, and where it is announced."""

import re

from previewer.model import GITHUB_ORIGIN, Preview, Repository
from previewer.policy.rules import Rules

# An app may read any of these as a way out of the public path that they begin in.
_DETOUR = re.compile(r"\.\.|\\|;|%(2[ef5]|5c|3b|0[0-9a-f]|c0)", re.IGNORECASE)


def is_private(preview: Preview, rules: Rules) -> bool:
    """The default branch decides. A commit can make its own preview private, and no more."""
    release = preview.status.release
    if preview.provenance == "unknown" or (
        release and release.project.preview.access == "collaborators"
    ):
        return True
    if not preview.origin.startswith(GITHUB_ORIGIN):
        return False
    if rules.repository is None or rules.default_branch is None:
        return True
    access = rules.options.access
    return access == "collaborators" if access else rules.repository.private


def is_open(preview: Preview, rules: Rules, path: str) -> bool:
    """Whether anyone may request this path."""
    if not is_private(preview, rules):
        return True
    release, options = preview.status.release, rules.options
    if release and not preview.origin.startswith(GITHUB_ORIGIN):
        options = release.project.preview
    prefixes = tuple(f"{each}/" for each in options.public_paths)
    return f"{path}/".startswith(prefixes) and not _DETOUR.search(path)


def merge_visibility(known: Repository | None, told: Repository, *, live: bool) -> Repository:
    """A webhook may be a late copy, so it can only close. GitHub's live answer can also open."""
    if known is None:
        return told if live else told.model_copy(update={"private": True})
    asked, learned = told.private_as_of, known.private_as_of
    newest = max(filter(None, (asked, learned)), default=None)
    if told.private:
        return told.model_copy(update={"private_as_of": newest})
    if live and asked == newest:
        return told
    return told.model_copy(update={"private": known.private, "private_as_of": learned})


def may_get_deployment(preview: Preview) -> bool:
    """GitHub runs a deployed commit's own workflows, with the repository's secrets."""
    return not preview.isolated
