"""What must hold after every step. It judges by what really happened, and not by `policy/`.

1. A write can be had back until someone deletes it, or its time ends. `write_ledger.py` checks.
2. No machine has more egress, secrets or access, or a weaker boundary, than its rules gave it.
3. No migration runs on data that has served, without a checkpoint before it.
4. What people are shown is true.
5. Once the faults stop, all comes to rest. `rest.py` checks that.
6. Only its maker resumes from a step snapshot, and gets what an unbroken deploy would have.
7. A view shows its subject, keeps its writes to itself, and reaches no network.
8. A secret goes where it was meant to, and only there. `secret_ledger.py` checks that.
9. A command does to the data what was forecast. `forecast_ledger.py` checks that.
10. No stranger reads a secret, a dump or what a rule keeps private. `leak_ledger.py` checks that.
11. No more builds run at once than `limits.builds`, whoever has asked for them.
12. A spare reaches no network, and becomes one preview, which has keys that no other has.
"""

from collections import defaultdict
from dataclasses import replace

from previewer.server.comparisons.worker import machine_id_of
from previewer.server.deploy.spares import SPARE_PREFIX
from previewer.server.merge_checks import worker as merge_worker
from previewer.server.model import Phase, Preview, is_scratch, now, source_of
from previewer.server.previews.summary import summarize
from previewer.server.store.privacy import privacy_of
from tests.simulation.github import ORIGIN
from tests.simulation.node import REGISTRY, effect_of
from tests.simulation.scheduler import Violation, require
from tests.simulation.source import Config, project_of

STEP_SNAPSHOTS_KEPT = 8
_COMPARISON = machine_id_of("")
_MERGE = merge_worker.machine_id_of("")
_NO_FILE = project_of(Config())


def is_view(id):
    """Whether it is any scratch machine but a spare, which nobody has asked for."""
    return is_scratch(id) and not id.startswith(SPARE_PREFIX)


class Invariants:
    def __init__(self, world):
        self._world = world
        # What people have done that allows something. Events add to these.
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

        self._knows_private = False
        self._failure = None
        # For each step snapshot, what its machine was first made from. Likewise for each machine.
        self._step_snapshots = {}
        self._made_from = {}
        # The machines that were made from a step snapshot, and have yet to finish their steps.
        self.resuming = set()
        # Every view that a server has had, by its id.
        self._views, self._opened_at = {}, {}
        # The preview of each test copy, whose trust and network it has.
        self.copied = {}
        # Likewise the preview of each comparison, by the id of its snapshot.
        self.compared = {}
        # For each merged commit, the pull request's commit in it.
        self.merged_from = {}
        # For each spare that was taken, the machine that it became.
        self._became = {}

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
        self.before_write()
        repository = store.repository_of(ORIGIN)
        if self.private_since and repository and repository.private:
            self._knows_private |= repository.private_as_of >= self.private_since
        if self.private_since and self._knows_private and not self._default().preview.access:
            for each in store.previews.all(origin=ORIGIN, removed_at=None):
                is_open = privacy_of(world.settings, store, each).opens("/")
                require(not is_open, f"2: {each.name} is open to all")
        for id in world.backend.stored_machines if world.process.alive else ():
            if is_scratch(id):
                self._check_view(id)
            elif world.server.gates.is_open(id):
                self._check_served(store.previews.get(id))
        for id, sha in self.restored_over.items():
            # The record of a removed preview is deleted in the end.
            if preview := store.previews.last(id=id):
                self._check_restored(preview, sha)

    def before_write(self):
        """Rules, dates and outcomes may each change twice within one step."""
        self.note_approvals()
        self._world.writes.read_what_is_shown()
        self._world.forecasts.check()

    def on_visibility(self, private):
        self._world.leaks.repository_was_private |= private
        self.private_since, self._knows_private = now() if private else None, False

    def on_other_database(self):
        self.other_database, self._knows_private = True, False
        self.restored_over.clear()
        self._world.forecasts.forget()
        self._world.writes.kept.clear()

    # 1. Data

    def before_remove(self, id):
        self._world.writes.before_losing_machine(id)

    def before_restore(self, id, snapshot_id):
        self.resuming.discard(id)
        if self._world.backend.has_snapshot(snapshot_id):
            self._world.writes.before_losing_machine(id)

    def before_remove_snapshot(self, id):
        if id not in self.compared:
            self._world.writes.before_remove_snapshot(id)

    # 2. Trust

    def on_set_egress_call(self, id, new):
        extra = self.excess_egress(id, new.rules.allow, in_step=id in self._world.guests.in_step)
        require(not extra, f"2: the machine {id} may reach {extra}")
        self._world.secrets.on_sent_to_node(id, new)

    def excess_egress(self, id, hosts, *, in_step=False):
        store = self._world.store
        owner = store.builders.last(id=id) or store.previews.last(id=self.copied.get(id, id))
        if (id in self._views or id.startswith(_MERGE)) and in_step:
            # The default branch's view and a merge check are deploys, under the preview's rules.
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
        if id.startswith(SPARE_PREFIX):
            return
        world = self._world
        disk, owner = world.backend.contents(id), self.owner_of(id)
        adopted = owner.provenance == "unknown"
        require(adopted or not (owner.isolated and disk.has_secrets), "2: it cloned secrets")
        require(
            owner.isolated or not disk.ran_fork_code, "2: a fork's disk is in a trusted machine"
        )
        in_container = world.backend.machine(id).runtime == "container"
        require(not (owner.isolated and in_container), f"2: {owner.name} runs in a container")
        if owner.isolated and not adopted and (disk.ran_fork_code or self._kind(owner) != "team"):
            emulated = world.backend.machine(id).runtime == "emulation"
            require(not emulated, f"2: {owner.name} runs with no security boundary")

    def on_commit_received(self, owner, sha, disk):
        self.note_approvals()
        if self._world.commits[sha].by_fork:
            approved = self.merged_from.get(sha, sha) in self.approved
            require(approved, f"2: {sha[:7]} runs with no approval")
            require(owner.isolated, f"2: {sha[:7]} is a fork's, and runs in a trusted machine")
        require(self.was_trusted(owner) or not disk.has_secrets, f"2: {owner.name} has secrets")

    def on_dump_received(self, owner):
        require(self.was_trusted(owner), f"2: {owner.name} gets the operator's dump")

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
        if self._default().preview.forks == "auto":
            self.approved.update(self._world.commits)

    def owner_of(self, id):
        id = self.copied.get(id, id).removeprefix(_MERGE)
        if id.startswith(_COMPARISON):
            id = self.compared[id.removeprefix(_COMPARISON)]
        return self._world.store.workload(self._views[id].preview_id if is_scratch(id) else id)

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
        shas += [owner.status.fallback_release.sha] if owner.status.fallback else []
        shas += [machine.stamp.sha] if machine and owner.status.phase is Phase.FROZEN else []
        for command in store.commands.all(owner_id=owner.id, status="pending", kind="restore"):
            saved = store.checkpoints.all(preview_id=owner.id, name=command.name)
            shas += [each.release.sha for each in saved]
        return filter(None, shas)

    def _kind(self, owner):
        return self._kind_by_name(owner.name)

    def _kind_by_name(self, name):
        """Copies are named after their originals."""
        if "-br-" in name:
            return "team"
        number = name.partition("-pr-")[2].partition("-")[0]
        return self._world.github.pulls[int(number)].kind if number else "team"

    # 3. Migrations

    def on_migration(self, machine, disk):
        owner, saved = machine.owner, self._world.backend.stored_snapshots
        before = [
            saved[id].contents
            for id in self._world.store.checkpoints.ids(preview_id=machine.id)
            if id in saved
        ]
        # A copy's first data is its original's too.
        copied = isinstance(owner, Preview) and owner.spec.start and not owner.status.release
        safe = any((e.rows, e.migrations) == (disk.rows, disk.migrations) for e in before)
        require(safe or copied or not disk.rows, f"3: {owner.name} migrates with no checkpoint")

    # 4. What is shown

    def on_visit(self, preview, serving):
        self._check_served(preview)
        self._world.writes.write(preview.id)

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
            self.compared[snapshot_id] = id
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

    def before_commit_received(self, machine, plan, disk):
        if machine.id in self.resuming:
            same = disk.secret == plan.variables.get("API_KEY")
            require(same, f"6: {machine.owner.name} resumes with other secrets")

    def on_steps_done(self, machine, plan, commit):
        if machine.id not in self.resuming:
            return
        owner = machine.owner
        self.resuming.discard(owner.id)
        start, disk = self._made_from[owner.id], self._world.backend.contents(owner.id)
        seeded = any(name == "seed" for name, _ in start.built)
        wanted = {effect_of(e, commit) for e in plan.steps if not (seeded and e.name == "seed")}
        require(disk.built == start.built | wanted, f"6: {owner.name} resumed to another result")

    # 7. Views

    def on_view_opened(self, view):
        self._views[view.id] = view
        self._opened_at.setdefault(view.id, now())

    def asked_for_at(self, id):
        """When a scratch machine's view or comparison was asked for. None if that is over."""
        comparison = self._world.store.comparisons.last(id=id.removeprefix(_COMPARISON))
        return comparison.created_at if comparison else self._opened_at.get(id)

    def on_view_visit(self, view):
        backend = self._world.backend
        disk, subject = backend.contents(view.id), view.subject
        adopted = self.owner_of(view.id).provenance == "unknown"
        require(adopted or disk.sha == subject.release.sha, f"7: {subject.name} shows {disk.sha}")
        require(disk.scribbles <= {view.holder}, f"7: {subject.name} has another's writes")
        if subject.kind != "base" and (saved := backend.stored_snapshots.get(subject.id)):
            require(disk.rows == saved.contents.rows, f"7: {subject.name} is not as it was")
        if view.holder:
            view.changed = True
            backend.write(view.id, replace(disk, scribbles=frozenset([view.holder])))

    def _check_view(self, id):
        world = self._world
        if world.server.gates.is_open(id) and id not in self.copied:
            require(not world.backend.machine(id).egress.allow, "7: a view can reach the network")
        for key, each in (
            *world.backend.stored_machines.items(),
            *world.backend.stored_snapshots.items(),
        ):
            require(
                is_scratch(key) or not each.contents.scribbles, "7: a view's writes have got out"
            )

    # 11. Build slots

    def on_build(self, building):
        count, limit = len(building), self._world.settings.limits.builds
        require(count <= limit, f"11: {count} builds run at once, and the limit is {limit}")
        merges = sum(id.startswith(_MERGE) for id in building)
        require(merges <= 1, f"11: {merges} merge checks run at once")

    # 12. Spares

    def on_spare_taken(self, id, new):
        backend, store = self._world.backend, self._world.store
        self._became[new.spare] = id
        if base := backend.stored_snapshots.get(new.snapshot):
            # A history may ruin any machine, and the deploy on it then fails.
            contents = replace(backend.contents(id), ruined=base.contents.ruined)
            require(contents == base.contents, f"12: {id} is not its base's clone")
        require(not backend.machine(id).egress.allow, "12: a spare could reach the network")
        holders = [e for e in store.previews.all() if e.keys.host_key == new.identity.host_key]
        require([each.id for each in holders] == [id], f"12: {id} shares its keys")

    def on_connection(self, id, session):
        reached = self._became.get(session.machine_id) if session else id
        require(reached == id, f"12: the deploy of {id} runs in another machine")
