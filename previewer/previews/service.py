"""What people ask of previews. Each request is checked at once, and stored for the worker to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import IO

from previewer import policy
from previewer.bases.catalog import Bases
from previewer.config.project import Project
from previewer.config.settings import Limits
from previewer.errors import Conflict
from previewer.machines.firewall import Firewall
from previewer.model import (
    DEPLOYING_COMMANDS,
    EMPTY_ORIGIN,
    Builder,
    Command,
    CommandKind,
    DefaultBranch,
    Phase,
    Preview,
    Spec,
)
from previewer.previews import commands, spec, transitions
from previewer.previews.directory import Directory
from previewer.previews.records import Previews
from previewer.source.commit import read_commit
from previewer.source.mirror import Mirrors
from previewer.store import Store

EMPTY_PROJECT = "# The URL leads to whatever listens on this port.\nprocesses.web.port = 8000\n"


@dataclass(frozen=True)
class PreviewService:
    limits: Limits
    store: Store
    previews: Previews
    directory: Directory
    bases: Bases
    mirrors: Mirrors
    firewall: Firewall
    read_default_branch: Callable[[str], object]

    def upload(
        self,
        name: str,
        origin: str,
        sha: str,
        default_sha: str | None,
        pack: IO[bytes],
        *,
        isolated: bool,
    ) -> Command:
        mirror, previews = self.mirrors[origin], self.previews
        # On record first, so that the mirror of an upload that is refused is collected too.
        self.store.default_branches.put(DefaultBranch(id=origin))
        mirror.receive(pack, [sha, default_sha] if default_sha else [sha])
        if default_sha:
            mirror.set_default(default_sha)
            self.read_default_branch(origin)
        project = read_commit(mirror, sha, self.limits, isolated=isolated).project
        with self.store.transaction():
            if preview := self.store.previews.last(name=name, removed_at=None):
                _check_replaceable(preview, origin, project, isolated)
                commands.check(self.store, previews, preview, "deploy", "")
                previews.follow(preview, origin)
                preview = previews.want(preview.id, spec.pushed, sha)
            else:
                preview = previews.create(name, "upload", origin, Spec(sha, 1), isolated=isolated)
            command = previews.command(preview, "deploy")
        self.bases.follow_default(origin, preview.isolated)
        return command

    def uploaded_commits(self, origin: str) -> list[str]:
        return self.mirrors[origin].uploaded()

    def missing_objects(self, origin: str, ids: Sequence[str]) -> list[str]:
        return self.mirrors[origin].missing(ids)

    def create_empty(self, name: str, *, isolated: bool) -> Command:
        wanted = Spec(self.mirrors[EMPTY_ORIGIN].add_empty(EMPTY_PROJECT), generation=1)
        with self.store.transaction():
            preview = self.previews.create(name, "empty", EMPTY_ORIGIN, wanted, isolated=isolated)
            return self.previews.command(preview, "deploy")

    def submit(self, reference: str, kind: CommandKind, name: str | None = None) -> Command:
        with self.store.transaction():
            revived = self._revive(reference) if kind in DEPLOYING_COMMANDS else None
            owner = revived or self.directory.find_owner(reference)
            if isinstance(owner, Builder):
                return self.bases.submit(owner, kind)
            name = name and name.strip().lower()
            if kind == "wake" and owner.status.phase is Phase.EXPIRED:
                kind = "deploy"
            commands.check(self.store, self.previews, owner, kind, name or "")
            return self.previews.command(owner, kind, name)

    def pin(self, preview: Preview, pinned: bool) -> Command | None:
        """Returns the command that brings it back, if it has expired."""
        with self.store.transaction():
            expired = self.store.previews.count(id=preview.id, phase=Phase.EXPIRED)
            revived = self.submit(preview.name, "wake") if pinned and expired else None
            self.previews.touch(preview.id)
            self.previews.want(preview.id, spec.pinned, pinned)
            return revived

    def remove(self, owner: Preview | Builder) -> None:
        if isinstance(owner, Builder):
            self.bases.remove(owner)
        else:
            self.previews.dismiss(owner)

    def set_egress(self, owner: Preview | Builder, hosts: tuple[str, ...] | None) -> None:
        """In force at once, whatever its worker is doing. None removes the override."""
        if isinstance(owner, Builder):
            self.store.builders.update(owner.id, egress=hosts, blocked=())
        else:
            self.previews.want(owner.id, spec.egress_set, hosts)
        self.firewall.apply(owner.id, forget=True)
        if isinstance(owner, Preview):
            self.previews.record(owner.id, transitions.hosts_blocked, ())

    def _revive(self, reference: str) -> Preview | None:
        """A new preview for an open pull request whose preview a person removed."""
        if "#" not in reference:
            return None
        pull = self.store.pull_requests.last(id=self.directory.find_pull_request(reference))
        if pull is None or not pull.open or self.directory.of_pull_request(pull.id):
            return None
        if pull.refusal or pull.dismissed_sha != pull.head_sha:
            reason = pull.refusal or "It has not asked for one."
            raise Conflict(f"{reference} has no preview.", reason)
        return self.previews.create_for(pull)


def _check_replaceable(preview: Preview, origin: str, project: Project, isolated: bool) -> None:
    name, other = preview.name, "Choose another --name, or remove it first."
    if preview.source == "pull_request":
        raise Conflict(f"{name} is a pull request's preview.", "Choose another --name.")
    if not policy.may_take_upload(preview, origin, project):
        raise Conflict(f"{name} holds data that stays under its own access rules.", other)
    if preview.isolated != isolated:
        raise Conflict(
            f"{name} is {'isolated' if preview.isolated else 'trusted'}, and stays so.", other
        )
