"""Who may open a private preview, what may land on one, and where it is announced."""

from typing import Literal

from previewer.common.config.project import MAIL, Project
from previewer.common.names import process_label
from previewer.server.model import REPOSITORY_ORIGIN, Preview, Release, Repository, repository_id_of
from previewer.server.policy.privacy import asks_for_privacy


def is_guarded_inbox(preview: Preview, label: str, release: Release | None = None) -> bool:
    """Whether the label is that of a mail inbox which needs a login.

    Mail holds password resets, and a trusted preview's accounts may lead to its secrets. A view
    passes the release that it shows.
    """
    release = release or preview.held
    if preview.isolated or not (release and release.project.captures_mail):
        return False
    return label == process_label(preview.name, release.project, MAIL)


def right_to_open(repository: Repository) -> Literal["read", "write"]:
    """Return the permission on the repository that opens its private previews.

    The whole world can read a public repository, so there it takes write permission.
    """
    return "read" if repository.surely_private else "write"


def may_take_upload(preview: Preview, origin: str, project: Project) -> bool:
    """Whether an upload from this origin may be deployed on the preview.

    An upload brings its own access rule, so it must not land on data that has a stricter one.
    """
    if preview.origin.startswith(REPOSITORY_ORIGIN) or preview.provenance == "unknown":
        return False
    if repository_id := repository_id_of(preview.origin):
        # The preview's file can only have tightened the repository's rule, and only its owner can
        # undo that.
        return repository_id == repository_id_of(origin)
    own_data = preview.source != "copy" and preview.origin == origin
    return own_data or project.preview.access == "collaborators" or not asks_for_privacy(preview)


def merge_visibility(known: Repository | None, told: Repository, *, live: bool) -> Repository:
    """Return the repository as `told`, with its visibility merged with the `known` one.

    A webhook may be a late copy, so it can only make a repository private. A live answer can
    also make it public.
    """
    asked, learned = told.private_as_of, known.private_as_of if known else None
    newest = max(filter(None, (asked, learned)), default=None)
    if live and asked == newest:
        return told
    return told.model_copy(
        update={
            "private": told.private or known is None or known.private,
            "private_as_of": newest if told.private or known is None else learned,
            "surely_private": told.private and known is not None and known.surely_private,
        }
    )


def may_get_deployment(preview: Preview) -> bool:
    """Whether the preview may be announced as a deployment on the code host.

    The code host runs a deployed commit's own workflows, with the repository's secrets.
    """
    return not preview.isolated
