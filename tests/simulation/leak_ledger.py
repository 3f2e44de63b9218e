"""Text that is planted in guests, and the tenth invariant: no stranger gets to read it.

A guest shows all that it has, in a form that no masking knows: on its pages, in its output, in the
names that it looks up. Only what a person has said excuses that. No rule here comes from `policy/`.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from unittest.mock import Mock, patch

from previewer.common.errors import PreviewerError
from previewer.server.auth.callers import Person
from previewer.server.model import is_scratch, repository_id_of
from previewer.server.store import privacy
from previewer.server.web.access import Access
from previewer.server.web.api import commands, deploys, previews
from previewer.server.web.presenter import Presenter
from tests.simulation.github import ORIGIN, STRANGER
from tests.simulation.scheduler import require

SECRET, OWN_SECRET, DUMP_ROW = "a repository's secret", "its own secret", "a row of the dump"
UNPUBLISHED = "code that no repository publishes"
UNDER_A_RULE, UNDER_ITS_FILE = "data for collaborators", "a commit for collaborators"


@dataclass(frozen=True)
class Planted:
    kind: str
    # For a commit its id, and for data under a rule the default branch that had the rule.
    sha: str | None = None


class LeakLedger:
    def __init__(self, world):
        self._world = world
        self._planted = {}
        # What people have said. Events add to these. The sets have previews' names.
        self.branch_said_public = self.repository_was_private = False
        self.maker_said_public, self.admin_said_public = set(), set()

    def plant(self, disk, kind, sha=None):
        planted = Planted(kind, sha)
        text = next((key for key, each in self._planted.items() if each == planted), None)
        self._planted[text := text or f"planted-{len(self._planted)}"] = planted
        return replace(disk, planted=disk.planted | {text})

    def on_commit(self, owner, commit, disk):
        """The commit takes the place of the last one's code."""
        world, default = self._world, self._world.github.default
        code = {each for each in disk.planted if self._planted[each].kind == UNDER_ITS_FILE}
        disk = replace(disk, planted=disk.planted - code)
        if owner.provenance in ("default_branch", "unknown"):
            return disk
        if _is_for_collaborators(commit):
            disk = self.plant(disk, UNDER_ITS_FILE, commit.sha)
        if not repository_id_of(owner.origin):
            return self.plant(disk, UNPUBLISHED)
        stored = world.store.default_branches.last(id=ORIGIN)
        known = stored and stored.project and stored.project.preview.access == "collaborators"
        if (
            known
            and _is_for_collaborators(default)
            and world.mirrors[ORIGIN].default_sha() == default.sha
        ):
            disk = self.plant(disk, UNDER_A_RULE, default.sha)
        return disk

    def lasting(self, disk):
        """The text on a disk that no later commit can make public."""
        planted = disk.planted if disk else ()
        return sorted(each for each in planted if self._planted[each].kind != UNDER_ITS_FILE)

    def check_network(self, id):
        """Call it while a machine runs any code, since any can read its database."""
        backend = self._world.backend
        kinds = {self._planted[each].kind for each in backend.contents(id).planted}
        everywhere = "*" in backend.machine(id).egress.allow
        # A person may list `*` with `previewer egress`.
        listed = ("*",) in self._world.invariants.overrides[ORIGIN]
        require(
            listed or not (everywhere and DUMP_ROW in kinds),
            "10: a dump's customers can be reached",
        )

    def on_posted(self, number, text):
        """While a repository was private, its readers were no strangers."""
        if not self.repository_was_private:
            self.check_comment(number, text)

    def on_status(self, name, text):
        require("planted-" not in text, f"10: the status {name} has a guest's text")

    def check_comment(self, number, text):
        if "planted-" in text:
            preview = self._world.store.previews.last(pull_request_id=f"1#{number}")
            self._check(preview, text, "a comment")

    def look_as_a_stranger(self):
        world = self._world
        if not world.process.alive:
            return
        for id in world.backend.stored_machines:
            if world.server.gates.is_open(id):
                self._visit(id)
        if not self.repository_was_private:
            for preview in world.store.previews.all(removed_at=None):
                self._check(preview, repr(self._ask_the_api(preview)), "the API")

    def _visit(self, id):
        world, disk = self._world, self._world.backend.contents(id)
        preview = world.invariants.owner_of(id)
        if not (is_scratch(id) or world.invariants.other_database):
            self.check_network(id)
        if disk.planted and privacy.privacy_of(world.settings, world.store, preview).opens("/"):
            # Whoever may see a checkpoint needs write permission, whatever the preview's privacy.
            view = world.server.views.get(id)
            if not is_scratch(id) or (view and view.subject.kind != "checkpoint"):
                self._check(preview, " ".join(disk.planted), "its app", serving=disk.sha)

    def _ask_the_api(self, preview):
        """What the real handlers answer to someone who has a login, and can only read."""
        world, server, store = self._world, self._world.server, self._world.store
        reader = Person(STRANGER, _Readable(store))
        access = Access(reader, _NO_TOKENS, store, world.settings)
        present = Presenter(world.settings, store, server.gates, server.link_paths)
        requests = [previews.get_preview(preview.name, access, server.lookup, present)]
        for id in store.deploys.ids(owner_id=preview.id, status="failed"):
            requests.append(deploys.get_deploy(id, access, store, present))
            requests.append(deploys.get_log(id, deploys.LogPosition(), access, store, server.logs))
        for id in store.commands.ids(owner_id=preview.id, status="failed"):
            requests.append(commands.get_command(id, access, store, present))
        with patch("asyncio.to_thread", _inline):
            return [getattr(answer := _answer(each), "body", answer) for each in requests]

    def _check(self, preview, text, where, serving=None):
        for each in (self._planted[key] for key in re.findall(r"planted-\d+", text)):
            excused = self._is_excused(each, preview, serving)
            require(excused, f"10: a stranger reads {each.kind} of {preview.name}, in {where}")

    def _is_excused(self, planted, preview, serving):
        world = self._world
        if planted.kind == UNDER_A_RULE:
            return world.github.default.sha != planted.sha
        if planted.kind == UNDER_ITS_FILE:
            # A later commit may drop the line, and so open the preview with its earlier logs.
            last = world.store.deploys.last(owner_id=preview.id)
            return (serving or (last and last.sha)) != planted.sha
        by_branch = self.branch_said_public and repository_id_of(preview.origin)
        makers = self.maker_said_public if planted.kind in (OWN_SECRET, UNPUBLISHED) else ()
        return by_branch or preview.name in (*self.admin_said_public, *makers)


class _Readable:
    """A public repository's permissions, for someone who has nothing to do with it."""

    def __init__(self, store):
        self.of = store.repository_of

    async def permission(self, repository, login):
        return "read"


_NO_TOKENS = Mock(spec=["confirm"], confirm=lambda caller: None)


async def _inline(function, *args):
    return function(*args)


def _answer(request):
    """Run a handler that never waits. None if it refuses."""
    with suppress(PreviewerError):
        try:
            request.send(None)
        except StopIteration as end:
            return end.value
        raise AssertionError("the handler waits")
    return None


def _is_for_collaborators(commit):
    config = commit.config
    return bool(config and not config.broken and config.access == "collaborators")
