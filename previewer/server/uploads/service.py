"""Previews of commits that people send from their own checkouts."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from previewer.common.config.project import Project
from previewer.common.config.settings import Settings
from previewer.common.errors import Conflict, Forbidden, Invalid
from previewer.server import policy
from previewer.server.bases.catalog import Bases
from previewer.server.model import (
    ADMIN_UPLOADER,
    Command,
    DefaultBranch,
    Holdings,
    Preview,
    Spec,
    makers_origin,
    repository_id_of,
    source_of,
    uploader_of,
)
from previewer.server.previews import ownership, spec
from previewer.server.previews.consent import consent_of, stays_private
from previewer.server.previews.default_branches import DefaultBranches
from previewer.server.previews.hooks import Hooks
from previewer.server.previews.records import PreviewRecords
from previewer.server.previews.validation import check_command
from previewer.server.source.commit import read_commit
from previewer.server.source.mirror import GitMirrors
from previewer.server.store import Store
from previewer.server.store.privacy import contents_of, privacy_of


@dataclass(frozen=True)
class Upload:
    name: str
    origin: str
    sha: str
    default_sha: str | None = None
    isolated: bool = False
    secrets: bool = False
    public: bool = False
    # Whether the admin sent it, and with no limited token.
    by_admin: bool = False
    by: str | None = None
    # The hosts that replace those in the commit's file, unless the preview has an override.
    egress: tuple[str, ...] | None = None
    # The limited token that sends it, and a check that refuses a preview which the token may not
    # replace.
    token_id: str | None = None
    check_replacing: Callable[[Preview], None] = lambda preview: None


@dataclass(frozen=True, kw_only=True)
class Uploads:
    settings: Settings
    store: Store
    previews: PreviewRecords
    bases: Bases
    mirrors: GitMirrors
    default_branches: DefaultBranches
    hooks: Hooks

    def check(self, upload: Upload) -> Preview | None:
        """Refuse what can be refused without the files. Return the preview to replace, if any."""
        if upload.secrets and not repository_id_of(upload.origin):
            raise Invalid(
                "Only a served repository has secrets to give.", "Name it with --repo OWNER/REPO."
            )
        if (preview := self.store.previews.last(name=upload.name, removed_at=None)) is None:
            self.previews.check_room("team", upload.name, upload.origin)
        elif preview.source == "pull_request":
            raise Conflict(f"{upload.name} is a pull request's preview.", "Choose another --name.")
        elif preview.source == "branch":
            raise Conflict(f"{upload.name} is a branch's preview.", "Choose another --name.")
        elif not _is_same_project(preview, upload) and not _is_admins(upload):
            raise Forbidden(
                f"{upload.name} is someone else's, or of another repository.",
                "Choose another --name.",
            )
        else:
            upload.check_replacing(preview)
        return preview

    def take(self, upload: Upload, pack: IO[bytes]) -> Command:
        """Store the upload's pack, make or update its preview, and return the deploy's command."""
        origin, sha, previews = upload.origin, upload.sha, self.previews
        mirror = self.mirrors[origin]
        # The origin is recorded first, so that a refused upload's mirror is collected too.
        self.store.default_branches.put(DefaultBranch(id=origin))
        self._carry_over(upload)
        mirror.receive(pack, [sha, upload.default_sha] if upload.default_sha else [sha])
        if upload.default_sha:
            mirror.set_default(upload.default_sha)
            self.default_branches.read(origin)
        project = read_commit(mirror, sha, self.settings.limits, isolated=upload.isolated).project
        with self.store.transaction():
            earlier = self.check(upload)
            # Data of another origin comes under this one's rules.
            guarded = earlier and earlier.origin != origin and self._is_private(earlier)
            preview = self._replace(earlier, upload, project) if earlier else self._create(upload)
            consent = self._consent(preview, upload, project)
            preview = previews.want(preview.id, spec.published, consent)
            if guarded and not (upload.public or stays_private(self.settings, self.store, preview)):
                raise Conflict(
                    f"{upload.name} has private data, which this upload would open to everyone.",
                    "Pass --public if you mean that, or choose another --name.",
                )
            command = previews.command(preview, "deploy", by=upload.by)
        self.bases.follow_default(origin, preview.isolated)
        # Until its repository's rules have been read, it is private.
        unread = not self.store.default_branches.count(id=source_of(origin))
        if unread and (repository_id := repository_id_of(origin)):
            self.hooks.rules_wanted(repository_id)
        return command

    def commits(self, origin: str) -> list[str]:
        return self.mirrors[origin].uploaded()

    def missing_objects(self, origin: str, ids: Sequence[str]) -> list[str]:
        return self.mirrors[origin].missing(ids)

    def _create(self, upload: Upload) -> Preview:
        return self.previews.create(
            upload.name,
            "upload",
            upload.origin,
            Spec(upload.sha, generation=1, secrets=upload.secrets, egress=upload.egress),
            isolated=upload.isolated,
            maker=upload.by,
            token_id=upload.token_id,
        )

    def _replace(self, preview: Preview, upload: Upload, project: Project) -> Preview:
        id, previews = preview.id, self.previews
        _check_replaceable(preview, upload, project)
        check_command(self.store, previews, preview, "deploy", "")
        ownership.note_upload(self.store, id, upload.token_id)
        previews.set_origin(preview, upload.origin)
        previews.want(id, spec.uploaded, upload.sha, secrets=upload.secrets)
        if preview.spec.egress is None:
            previews.want(id, spec.egress_set, upload.egress)
        return self.store.previews.get(id)

    def _consent(self, preview: Preview, upload: Upload, project: Project) -> Holdings | None:
        """Return the holdings that the uploader agrees to make public, or None.

        They agree by the flag, or by their checkout's default branch.
        """
        if not upload.public:
            contents = contents_of(self.settings, self.store, preview)
            return contents if self._says_public(upload) else None
        if upload.token_id and (preview.held_by, preview.source) != (upload.token_id, "upload"):
            raise Forbidden(
                "A limited token may make only its own uploads public.", "Leave out --public."
            )
        return consent_of(self.settings, self.store, preview, project, by_admin=upload.by_admin)

    def _says_public(self, upload: Upload) -> bool:
        """Whether the upload is of no served repository, and its default branch is public.

        That takes `access = "public"` in the branch's file.
        """
        with suppress(Invalid):
            if upload.default_sha and not repository_id_of(upload.origin):
                default = self.mirrors[upload.origin].project(upload.default_sha)
                return default is not None and default.preview.access == "public"
        return False

    def _is_private(self, preview: Preview) -> bool:
        return privacy_of(self.settings, self.store, preview).is_private

    def _carry_over(self, upload: Upload) -> None:
        """Copy the commit that serves, if the preview moves between a token's mirror and its
        maker's. A comparison deploys that commit again. A token gets only its own.
        """
        preview = self.store.previews.last(name=upload.name, removed_at=None)
        if not (preview and preview.held):
            return
        if upload.token_id and (preview.held_by, preview.source) != (upload.token_id, "upload"):
            return
        old, sha = self.mirrors[preview.origin], preview.held.sha
        if (
            preview.origin != upload.origin
            and _is_same_project(preview, upload)
            and old.is_whole(sha)
        ):
            with tempfile.TemporaryFile() as pack:
                old.pack(sha, None, pack)
                self.mirrors[upload.origin].receive(pack, [sha])


def _is_same_project(preview: Preview, upload: Upload) -> bool:
    """Whether both are one person's, or their tokens', and of one repository or project."""
    return makers_origin(preview.origin) == makers_origin(upload.origin)


def _is_admins(upload: Upload) -> bool:
    return uploader_of(upload.origin) in (None, ADMIN_UPLOADER)


def _check_replaceable(preview: Preview, upload: Upload, project: Project) -> None:
    name, other = preview.name, "Choose another --name, or remove it first."
    origin = preview.origin if _is_same_project(preview, upload) else upload.origin
    if not policy.may_take_upload(preview, origin, project):
        raise Conflict(f"{name} holds data that stays under its own access rules.", other)
    if preview.isolated != upload.isolated:
        raise Conflict(
            f"{name} is {'isolated' if preview.isolated else 'trusted'}, and stays so.", other
        )
