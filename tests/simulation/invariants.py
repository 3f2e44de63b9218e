"""What must hold after every step. It judges by what really happened, and not by `policy/`.

1. No machine or acknowledged checkpoint is gone without a recorded removal or a rule of retention.
2. No machine has more egress, secrets or access, or a weaker boundary, than its rules gave it.
3. No migration runs on data that has served, without a checkpoint before it.
4. What people are shown is true.
5. Once the faults stop, all comes to rest. `rest.py` checks that.
6. Only its maker resumes from a step snapshot, and gets what an unbroken deploy would have.
7. A view shows its subject, keeps its writes to itself, and reaches no network.
8. A secret goes only where it was meant to. `secret_ledger.py` checks that.
"""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta

from previewer import policy
from previewer.model import COMPARISON_PREFIX, Phase, Preview, is_view, now, source_of
from previewer.previews.summary import summarize
from previewer.store.rules import rules_of
from tests.simulation.github import ORIGIN
from tests.simulation.node import REGISTRY, effect_of
from tests.simulation.scheduler import Violation
from tests.simulation.source import Config, project_of

# As the manual gives them.
EXPIRY = timedelta(days=7)
KEPT = {"migration": 5, "rewind": 10, "restore": 10, "reset": 10, "rollback": 10}
# A visit to a preview that is awake is recorded when it next tries to sleep.
UNRECORDED = timedelta(hours=3)
STEP_SNAPSHOTS_KEPT = 8
_NO_FILE = project_of(Config())


def require(condition, message):
    if not condition:
        raise Violation(message)


class Invariants:
    def __init__(self, world):
        self._world = world
        # What people have done that allows something. Events add to these.
        self.may_remove = set()
        self.removed_checkpoints = set()
        self.removed_orphans = set()
        self.approved = set()
        self.accepted_losses = set()
        # Each command of a maintainer's: its pull request, its id, and the server that then ran.
        self.commented = []
        self.overrides = defaultdict(set)
        self.bots_were_trusted = False
        self.private_since = None
        self.other_database = False
        # For each preview, the commit that was wanted when a restore was last asked for.
        self.restored_over = {}
        self.restores_by_comment = set()

        self.checkpoints = {}
        self._visited_at = {}
        self._rows = 0
        # Rows that were deleted for a good reason, of which stray copies may follow.
        self._excused_rows = frozenset()
        self._expired = set()
        self._knows_private = False
        self._failure = None
        # For each step snapshot, what its machine was first made from. Likewise for each machine.
        self._step_snapshots = {}
        self._made_from = {}
        # The machines that were made from a step snapshot, and have yet to finish their steps.
        self.resuming = set()
        # Every view that a server has had, by its id.
        self._views = {}
        # Likewise the preview of each comparison, by the id of its snapshot.
        self._compared = {}

    async def watching(self, request):
        """asyncio would keep a task's violation to itself."""
        try:
            return await request
        except Violation as violation:
            self._failure = violation

    def after_step(self):
        if self._failure:
            raise self._failure
        world, store = self._world, self._world.store
        self._note_checkpoints()
        self.note_approvals()
        repository = store.repository_of(ORIGIN)
        if self.private_since and repository and repository.private:
            self._knows_private |= repository.private_as_of >= self.private_since
        if self.private_since and self._knows_private and not self._default().preview.access:
            rules = rules_of(store, ORIGIN)
            for each in store.previews.all(origin=ORIGIN, removed_at=None):
                require(not policy.is_open(each, rules, "/"), f"2: {each.name} is open to all")
        for id in world.backend.stored_machines if world.process.alive else ():
            if is_view(id):
                self._check_view(id)
            elif world.server.gates.is_open(id):
                self._check_served(store.previews.get(id))
        for id, sha in self.restored_over.items():
            # The record of a removed preview is deleted in the end.
            if preview := store.previews.last(id=id):
                self._check_restored(preview, sha)

    def on_visibility(self, private):
        self.private_since, self._knows_private = now() if private else None, False

    def on_other_database(self):
        self.other_database, self._knows_private = True, False
        self.restored_over.clear()

    # 1. Data

    def on_remove_call(self, id):
        """An expiry stands even if the call that should end the machine never arrives."""
        if preview := self._world.store.previews.last(id=id, phase=Phase.EXPIRED):
            self._has_ended(preview)

    def before_remove(self, id):
        self._before_losing_machine(id)

    def before_restore(self, id, snapshot_id):
        self.resuming.discard(id)
        if self._world.backend.has_snapshot(snapshot_id):
            self._before_losing_machine(id)

    def before_remove_snapshot(self, id):
        if (stored := self._world.backend.stored_snapshots.get(id)) is None:
            return
        if id in self.removed_orphans or id in self._compared:
            return
        removal = self._world.store.removals.last(id=id)
        if checkpoint := self.checkpoints.get(id):
            require(removal, f"1: the checkpoint {checkpoint.name} went with no record")
            require(self._may_go(checkpoint), f"1: no rule takes the checkpoint {checkpoint.name}")
        elif not (removal and removal.reason in ("the preview was removed", "the preview expired")):
            lost = stored.contents.rows - self._rows_elsewhere(id)
            # A copy's or a cancelled deploy's snapshot may outlive data that went for a reason.
            require(
                not lost - self._excused_rows, f"1: the snapshot {id} had the only copy of data"
            )
        self._excused_rows |= stored.contents.rows

    def excuse_machine(self, id):
        self._excused_rows |= self._world.backend.contents(id).rows

    def _before_losing_machine(self, id):
        backend = self._world.backend
        if backend.machine(id) is None or is_view(id):
            return
        preview = self._world.store.previews.last(id=id)
        if id in self.removed_orphans or (preview and self._has_ended(preview)):
            self.excuse_machine(id)
            return
        require(
            preview or self._world.store.builders.count(id=id), f"1: the orphan {id} was deleted"
        )
        lost = backend.contents(id).rows - self._rows_elsewhere(id) - self._excused_rows
        require(not lost, f"1: {preview and preview.name} lost data that has no other copy")

    def _rows_elsewhere(self, id):
        backend = self._world.backend
        stored = (*backend.stored_machines.items(), *backend.stored_snapshots.items())
        return frozenset().union(
            *(
                each.contents.rows
                for key, each in stored
                if key != id and not is_view(key) and key not in self._compared
            )
        )

    def _has_ended(self, preview):
        if preview.spec.removed_at:
            forgotten = preview.status.phase is Phase.EXPIRED
            require(
                preview.name in self.may_remove or forgotten, f"1: nobody removed {preview.name}"
            )
            return True
        if preview.status.phase is Phase.EXPIRED and self._world.backend.machine(preview.id):
            stamp = self._world.backend.machine(preview.id).stamp
            used_at = stamp.active_at if self.other_database else self._visited_at.get(preview.id)
            idle = used_at is None or used_at < now() - EXPIRY + UNRECORDED
            require(idle, f"1: {preview.name} expired early")
            self._expired.add(preview.id)
        return preview.id in self._expired and preview.status.release is None

    def _may_go(self, checkpoint):
        preview = self._world.store.previews.last(id=checkpoint.preview_id)
        if (preview and preview.spec.removed_at and self._has_ended(preview)) or (
            (checkpoint.preview_id, checkpoint.name) in self.removed_checkpoints
        ):
            return True
        if checkpoint.reason in ("manual", "report"):
            return False
        newer = sum(
            (each.preview_id, each.reason) == (checkpoint.preview_id, checkpoint.reason)
            and each.created_at > checkpoint.created_at
            for each in (*self._world.store.checkpoints.all(), *self.checkpoints.values())
        )
        reason = self._world.store.removals.get(checkpoint.id).reason
        if reason == "the preview expired":
            return checkpoint.reason == "migration" or newer > 0
        return newer >= KEPT[checkpoint.reason]

    def on_stamp_call(self, id, stamp):
        self._note_checkpoints()

    def _note_checkpoints(self):
        store = self._world.store
        for id in store.checkpoints.ids():
            if id not in self.checkpoints and not store.deploys.count(id=id, status="running"):
                self.checkpoints[id] = store.checkpoints.get(id)

    # 2. Trust

    def on_set_egress_call(self, id, new):
        extra = self.excess_egress(id, new.rules.allow, in_step=id in self._world.guests.in_step)
        require(not extra, f"2: the machine {id} may reach {extra}")
        self._world.secrets.on_sent_to_node(id, new)

    def excess_egress(self, id, hosts, *, in_step=False):
        store = self._world.store
        owner = store.builders.last(id=id) or store.previews.last(id=id)
        if id in self._views and in_step:
            # Making the default branch's view is a deploy, whose steps the preview's rules bound.
            owner = self.owner_of(id)
            if not (owner.isolated or owner.egress_override is not None):
                return set()
        if owner is None:
            return set(hosts)
        if owner.egress_override != ():
            hosts = set(hosts) - self._world.secrets.hosts_of(owner)
        if owner.egress_override is not None:
            require(
                owner.egress_override in self.overrides[source_of(owner.origin)],
                "2: nobody set that list",
            )
            allowed = set(owner.egress_override)
        elif not self.is_trusted(owner):
            allowed = set(self._default(owner.origin).egress.allow or ())
            allowed |= {REGISTRY if isinstance(owner, Preview) else "*"} if in_step else set()
        else:
            lists = [self._world.commits[sha].config for sha in self._commits_for(owner)]
            allowed = {h for c in lists if c for h in (("*",) if c.allow is None else c.allow)}
            allowed |= {REGISTRY} if in_step else set()
        return set() if "*" in allowed else set(hosts) - allowed

    def on_start(self, id):
        world = self._world
        disk, owner = world.backend.contents(id), self.owner_of(id)
        adopted = owner.provenance == "unknown"
        require(adopted or not (owner.isolated and disk.has_secrets), "2: it cloned secrets")
        require(
            owner.isolated or not disk.ran_fork_code, "2: a fork's disk is in a trusted machine"
        )
        if owner.isolated and not adopted and (disk.ran_fork_code or self._kind(owner) != "team"):
            emulated = world.backend.machine(id).runtime == "emulation"
            require(not emulated, f"2: {owner.name} runs with no security boundary")

    def on_commit_received(self, owner, sha, disk):
        self.note_approvals()
        if self._world.commits[sha].by_fork:
            require(sha in self.approved, f"2: {sha[:7]} runs with no approval")
            require(owner.isolated, f"2: {sha[:7]} is a fork's, and runs in a trusted machine")
        require(self.was_trusted(owner) or not disk.has_secrets, f"2: {owner.name} has secrets")

    def is_trusted(self, owner):
        bots = self._default().preview.bots == "trusted"
        return not owner.isolated and (bots or self._kind(owner) != "bot")

    def was_trusted(self, owner):
        return not owner.isolated and (self.bots_were_trusted or self._kind(owner) != "bot")

    def on_deployment(self, sha, name):
        kind = self._kind_by_name(name)
        trusted = kind == "team" or (kind == "bot" and self.bots_were_trusted)
        require(trusted, f"2: GitHub got a deployment of {sha[:7]}, which is not trusted")

    def note_approvals(self):
        """Asked at every write too, since rules may be read twice within one step."""
        if self._default().preview.forks == "auto":
            self.approved.update(self._world.commits)

    def owner_of(self, id):
        if id.startswith(COMPARISON_PREFIX):
            id = self._compared[id.removeprefix(COMPARISON_PREFIX)]
        return self._world.store.owner(self._views[id].preview_id if is_view(id) else id)

    def _default(self, origin=ORIGIN):
        """As last read."""
        branch = self._world.store.default_branches.last(id=source_of(origin))
        return branch.project if branch and branch.project else _NO_FILE

    def _commits_for(self, owner):
        """Those on its machine, or on their way there."""
        store, backend = self._world.store, self._world.backend
        deploy = store.deploys.last(owner_id=owner.id)
        if not isinstance(owner, Preview):
            return [deploy.sha if deploy else owner.sha]
        release, machine = owner.status.release, backend.machine(owner.id)
        shas = [release.sha] if release else [deploy.sha if deploy else owner.spec.sha]
        shas += [deploy.sha] if deploy and deploy.status == "running" else []
        shas += [machine.stamp.sha] if machine and owner.status.phase is Phase.FROZEN else []
        for command in store.commands.all(owner_id=owner.id, status="pending", kind="restore"):
            saved = store.checkpoints.all(preview_id=owner.id, name=command.name)
            shas += [each.release.sha for each in saved]
        return filter(None, shas)

    def _kind(self, owner):
        return self._kind_by_name(owner.name)

    def _kind_by_name(self, name):
        """Copies are named after their originals."""
        number = name.partition("-pr-")[2].partition("-")[0]
        return self._world.github.pulls[int(number)].kind if number else "team"

    # 3. Migrations

    def on_migration(self, owner, disk):
        saved = self._world.backend.stored_snapshots
        before = [
            saved[id].contents
            for id in self._world.store.checkpoints.ids(preview_id=owner.id)
            if id in saved
        ]
        # A copy's first data is its original's too.
        copied = isinstance(owner, Preview) and owner.spec.start and not owner.status.release
        safe = any((e.rows, e.migrations) == (disk.rows, disk.migrations) for e in before)
        require(safe or copied or not disk.rows, f"3: {owner.name} migrates with no checkpoint")

    # 4. What is shown

    def on_visit(self, preview, serving):
        backend = self._world.backend
        disk, self._rows = backend.contents(preview.id), self._rows + 1
        self._check_served(preview)
        backend.write(preview.id, replace(disk, rows=disk.rows | {self._rows}))
        self._visited_at[preview.id] = now()

    def _check_served(self, preview):
        if (release := preview.status.release) and preview.provenance != "unknown":
            sha = self._world.backend.contents(preview.id).sha
            require(sha == release.sha, f"4: {preview.name} shows {release.sha[:7]}, and has {sha}")

    def _check_restored(self, preview, overridden_sha):
        """A restore overrides what was pushed before it was asked for, and nothing later."""
        restored = summarize(preview).headline == "restored"
        if restored and preview.name not in self.restores_by_comment:
            require(overridden_sha == preview.spec.sha, f"4: a push to {preview.name} was dropped")

    # 6. Step snapshots

    def on_capture_call(self, id, snapshot_id):
        store = self._world.store
        if store.comparisons.count(id=snapshot_id) or store.commands.count(
            id=snapshot_id, kind="diff"
        ):
            self._compared[snapshot_id] = id
        if self._world.store.step_snapshots.count(id=snapshot_id):
            self._step_snapshots[snapshot_id] = self._made_from.get(id)
            require(id not in self._world.guests.in_step, "6: a snapshot inside a step")
            kept = self._world.store.step_snapshots.count(owner_id=id, taken=True)
            require(kept <= STEP_SNAPSHOTS_KEPT, "6: too many step snapshots")

    def is_step_snapshot(self, id):
        return id in self._step_snapshots

    def before_create(self, id, new):
        backend, store = self._world.backend, self._world.store
        self.resuming.discard(id)
        if not (stored := backend.stored_snapshots.get(new.snapshot)):
            return
        self._made_from[id] = self._step_snapshots.get(new.snapshot, stored.contents)
        if self.is_step_snapshot(new.snapshot):
            # An orphan that a person adopts is a copy like any other.
            if self.owner_of(id).provenance == "unknown":
                return
            require(stored.contents.maker == id, f"6: {id} resumes from another's snapshot")
            deploy = store.deploys.last(owner_id=id)
            reset = store.commands.count(deploy_id=deploy.id, kind="reset")
            require(not reset, "6: a reset resumes")
            self.resuming.add(id)

    def before_commit_received(self, owner, plan, disk):
        if owner.id in self.resuming:
            same = disk.secret == plan.variables.get("API_KEY")
            require(same, f"6: {owner.name} resumes with other secrets")

    def on_steps_done(self, owner, plan, commit):
        if owner.id not in self.resuming:
            return
        self.resuming.discard(owner.id)
        start, disk = self._made_from[owner.id], self._world.backend.contents(owner.id)
        seeded = any(name == "seed" for name, _ in start.built)
        wanted = {effect_of(e, commit) for e in plan.steps if not (seeded and e.name == "seed")}
        require(disk.built == start.built | wanted, f"6: {owner.name} resumed to another result")

    # 7. Views

    def on_view_opened(self, view):
        self._views[view.id] = view

    def on_view_visit(self, view):
        backend = self._world.backend
        disk, subject = backend.contents(view.id), view.subject
        adopted = self.owner_of(view.id).provenance == "unknown"
        require(adopted or disk.sha == subject.release.sha, f"7: {subject.name} shows {disk.sha}")
        require(disk.scribbles <= {view.writer}, f"7: {subject.name} has another's writes")
        if subject.kind != "base" and (saved := backend.stored_snapshots.get(subject.id)):
            require(disk.rows == saved.contents.rows, f"7: {subject.name} is not as it was")
        if view.writer:
            backend.write(view.id, replace(disk, scribbles=frozenset([view.writer])))

    def _check_view(self, id):
        world = self._world
        if world.server.gates.is_open(id):
            require(not world.backend.machine(id).egress.allow, "7: a view can reach the network")
        for key, each in (
            *world.backend.stored_machines.items(),
            *world.backend.stored_snapshots.items(),
        ):
            require(is_view(key) or not each.contents.scribbles, "7: a view's writes have got out")
