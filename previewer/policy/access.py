"""Who may open a preview, and where it is announced."""

import re
from typing import Literal

from previewer.config.project import MAIL, Project
from previewer.model import GITHUB_ORIGIN, Preview, Repository, repository_id_of
from previewer.names import process_label
from previewer.policy.rules import Rules

# An app may read any of these as a way out of the public path that they begin in.
_DETOUR = re.compile(r"\.\.|\\|;|%(2[ef5]|5c|3b|0[0-9a-f]|c0)", re.IGNORECASE)


def is_private(preview: Preview, rules: Rules) -> bool:
    """The default branch decides. A commit can make its own preview private, and no more."""
    release = preview.held
    if preview.provenance == "unknown" or (
        release and release.project.preview.access == "collaborators"
    ):
        return True
    if not repository_id_of(preview.origin):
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
    if release and not repository_id_of(preview.origin):
        options = release.project.preview
    prefixes = tuple(f"{each}/" for each in options.public_paths)
    return f"{path}/".startswith(prefixes) and not _DETOUR.search(path)


def is_guarded_inbox(preview: Preview, label: str) -> bool:
    """Mail holds password resets, and a trusted preview's accounts may lead to its secrets."""
    release = preview.held
    if preview.isolated or not (release and release.project.captures_mail):
        return False
    return label == process_label(preview.name, release.project, MAIL)


def hides_output(preview: Preview, rules: Rules) -> bool:
    """Without a release, it is not known whether its own commit made it private."""
    return preview.status.release is None or is_private(preview, rules)


def right_to_open(repository: Repository) -> Literal["read", "write"]:
    """For a private preview. GitHub lets the whole world read a public repository."""
    return "read" if repository.surely_private else "write"


def may_take_upload(preview: Preview, origin: str, project: Project) -> bool:
    """An upload brings its own access rule, so it must not land on data that has a stricter one."""
    if preview.origin.startswith(GITHUB_ORIGIN) or preview.provenance == "unknown":
        return False
    if repository_id := repository_id_of(preview.origin):
        # Its file can only have tightened the repository's rule, and only its owner can undo that.
        return repository_id == repository_id_of(origin)
    own_data = preview.source != "copy" and preview.origin == origin
    return own_data or project.preview.access == "collaborators" or not is_private(preview, Rules())


def merge_visibility(known: Repository | None, told: Repository, *, live: bool) -> Repository:
    """A webhook may be a late copy, so it can only close. GitHub's live answer can also open."""
    asked, learned = told.private_as_of, known.private_as_of if known else None
    newest = max(filter(None, (asked, learned)), default=None)
    if live and asked == newest:
        return told.model_copy(update={"surely_private": told.private})
    return told.model_copy(
        update={
            "private": told.private or known is None or known.private,
            "private_as_of": newest if told.private or known is None else learned,
            "surely_private": told.private and known is not None and known.surely_private,
        }
    )


def may_get_deployment(preview: Preview) -> bool:
    """GitHub runs a deployed commit's own workflows, with the repository's secrets."""
    return not preview.isolated
