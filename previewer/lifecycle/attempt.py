"""The body of a deploy: secure the way back, get a machine with the right data, and roll out."""

import time
from functools import partial

from previewer.config.project import Project
from previewer.deploy.dump import DUMP_VARIABLE
from previewer.deploy.keys import identity_of
from previewer.deploy.logs import Log
from previewer.deploy.plan import Plan, plan_deploy, preview_variables
from previewer.deploy.rollout import Progress, Rollout
from previewer.errors import NoRoom, NotFound, Unavailable
from previewer.lifecycle import bases, checkpoints, egress, power
from previewer.lifecycle.approval import fork_obstacle
from previewer.lifecycle.beginning import Beginning, choose_beginning
from previewer.lifecycle.context import Context
from previewer.model import Base, Checkpoint, Command, Deploy, Preview, Release, Start, State, now
from previewer.protocol import LACKS, NewMachine, Shape, Started
from previewer.runloop.deadline import Deadline, DeployFailed
from previewer.source.commit import read_commit, read_risks
from previewer.source.submodules import Fetcher

RECHECK_SECONDS = 0.1


class Attempt:
    def __init__(
        self, context: Context, preview: Preview, record: Deploy, command: Command | None, log: Log
    ) -> None:
        self._context = context
        self._node = context.node
        self._preview = preview
        self._record = record
        self._kind = command.kind if command else "deploy"
        self._log = log
        self._progress = Progress(log, lambda steps: self._note(steps=steps))
        self._deadline = Deadline(self._superseded).within(
            context.settings.limits.build_time, "The deploy", "The operator sets limits.build_time."
        )
        self._next_look = 0.0
        self.base: Base | None = None

    def run(self) -> Release:
        context, preview, settings = self._context, self._preview, self._context.settings
        mirror = context.mirrors[preview.origin]
        commit = read_commit(mirror, self._record.sha, settings.limits, isolated=preview.isolated)
        fetcher = Fetcher(
            context.mirrors, context.home(preview), settings.limits.source, self._log.say
        )
        commit = fetcher.complete(commit, mirror)
        saved = context.store.checkpoints.all(preview_id=preview.id)
        dump = context.dump(preview)
        secrets = context.secrets(preview) | ({DUMP_VARIABLE: dump.guest_path} if dump else {})
        variables = preview_variables(settings, preview, commit.sha, commit.project, secrets)
        find_base = partial(bases.find, context, preview, commit, variables)
        beginning = choose_beginning(preview, commit, saved, find_base, reset=self._kind == "reset")
        self._check_runtime(beginning, commit.project)
        building = preview.source == "base"
        plan = plan_deploy(
            commit,
            variables,
            beginning.release,
            rerun=self._kind == "redeploy" and preview.state is not State.EXPIRED,
            placeholders=(preview.name, preview.keys.random) if building else (),
        )
        risks = read_risks(mirror, commit, preview.release, settings.limits)
        self._note(
            rewind=beginning.rewind, migrates=plan.migrates, risks=risks, ignored=commit.ignored
        )

        releases = filter(None, (preview.release, plan.previous, plan.release))
        memory = max(each.project.machine.memory for each in releases)
        context.memory.reserve(preview.id, memory, self._deadline)
        power.close_gate(context, preview)
        if preview.release:
            with self._progress.step("checkpoint"):
                self._secure(preview.release, beginning, plan)
        self._resize(self._begin(beginning, plan), plan.project.machine.shape)
        egress.apply(context, preview.id, plan.project, forget=True)
        context.previews.record(preview.id, blocked=())
        network = partial(egress.during_step, context, preview, plan.project)
        release = Rollout(
            settings, self._node, preview, plan, self._progress, self._deadline, network, dump
        ).run()
        self._deadline.check()
        if building:
            with self._progress.step("freeze the machine"):
                self._node.capture(preview.id, self._record.id)
        return release

    def _check_runtime(self, beginning: Beginning, project: Project) -> None:
        """Data stays with the runtime that it has. Only a new machine gets the node's default."""
        is_new = isinstance(beginning.source, Base | None)
        runtime = (None if is_new else self._preview.runtime) or self._node.info().runtime
        if self._preview.fork and (
            refusal := fork_obstacle(self._context.settings, lambda: runtime)
        ):
            raise DeployFailed(refusal)
        if "docker" in project.machine.services and (reason := LACKS[runtime].get("docker")):
            raise DeployFailed(
                f"The service docker cannot run on {runtime}: {reason}.",
                "Run the app without it, or have the operator set node.runtime, and then reset.",
            )

    def _secure(self, serving: Release, beginning: Beginning, plan: Plan) -> None:
        """Nothing touches the machine until the way back is recorded."""
        store, preview, id = self._context.store, self._preview, self._record.id
        try:
            self._node.start(preview.id)
            self._node.capture(preview.id, id)
        except NoRoom as error:
            message = f"No checkpoint could be taken, so nothing was changed. {error.message}"
            raise DeployFailed(message, error.hint) from error
        reason = beginning.displaces or ("migration" if plan.migrates else None)
        name = "before-reset" if reason == "reset" else f"before-{plan.sha[:7]}"
        with store.transaction():
            kept = reason and checkpoints.keep(store, preview.id, serving, id, reason, name)
            self._note(rollback_id=id, checkpoint=kept.name if kept else None)
        if kept:
            self._log.say(f"The present data is kept as the checkpoint {kept.name}.")

    def _begin(self, beginning: Beginning, plan: Plan) -> Started:
        id, source = self._preview.id, beginning.source
        if beginning.rewind:
            paths = ", ".join(beginning.rewind.paths[:10])
            self._log.say(f"Applied migrations were edited, renamed or removed: {paths}")
        if isinstance(source, Release):
            return self._node.start(id)
        if isinstance(source, Checkpoint):
            with self._progress.step(f"rewind to {source.name}"):
                return self._node.restore(id, source.id)
        if isinstance(source, Base):
            with self._progress.step(f"clone the base {source.release.sha[:7]}"):
                return self._clone_base(source)
        with self._progress.step("create the machine"):
            if isinstance(source, Start):
                return self._create(source.snapshot_id)
            return self._create(self._node.template(plan.project.machine.shape, self._relay).id)

    def _clone_base(self, base: Base) -> Started:
        self.base = base
        try:
            with self._context.store.transaction():
                self._context.store.bases.update(base.id, used_at=now())
                self._note(base=base.release.sha)
            return self._create(base.id)
        except NotFound as error:
            bases.forget(self._context, base)
            raise Unavailable("The base is gone.", "The deploy starts again without it.") from error

    def _create(self, snapshot_id: str) -> Started:
        id = self._preview.id
        # The machine's data is in the checkpoint, or else it never served.
        self._node.remove(id)
        new = NewMachine(snapshot=snapshot_id, identity=identity_of(self._preview))
        started = self._node.create(id, new)
        self._context.previews.record(id, runtime=started.machine.runtime)
        return started

    def _resize(self, started: Started, wanted: Shape) -> None:
        if started.memory_lost:
            self._log.say(f"The machine started from its disk. {started.memory_lost}")
        present = started.machine.shape
        wanted = wanted.model_copy(update={"disk": max(wanted.disk, present.disk)})
        if wanted != present:
            with self._progress.step("resize the machine"):
                self._node.reshape(self._preview.id, wanted)

    def _relay(self, line: str) -> None:
        self._deadline.check()
        self._log.output(f"{line}\n".encode() if line else b"")

    def _note(self, **changes: object) -> None:
        self._context.store.deploys.update(self._record.id, **changes)

    def _superseded(self) -> bool:
        if time.monotonic() < self._next_look:
            return False
        preview = self._context.store.previews.get(self._preview.id)
        if preview.source == "base":
            # Giving way to every push would leave a busy default branch without a base.
            overtaken = self._context.slots.contended and bases.is_background(
                self._context, preview
            )
        else:
            overtaken = preview.wanted_sha != self._record.sha
        if overtaken or preview.removed_at or preview.parked or self._context.stopping.is_set():
            return True
        self._next_look = time.monotonic() + RECHECK_SECONDS
        return False
