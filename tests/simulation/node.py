"""The in-memory back end behind calls that can fail, and the guests inside its machines."""

import json
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from previewer.common.errors import PreviewerError, Stopped, Unavailable
from previewer.server.deploy.logs import Log
from previewer.server.runloop.deadline import DeployFailed
from tests.simulation.github import ORIGIN
from tests.simulation.leak_ledger import DUMP_ROW, OWN_SECRET, SECRET
from tests.simulation.source import DROP, FAILING, project_of

REGISTRY = "packages.example"
EMPTY = dict.fromkeys(("values", "width", "longest", "uniform", "digest", "row_digest"), 0)


@dataclass(frozen=True)
class Disk:
    # The commit that answers requests. None in a new image, and halfway through a deploy.
    sha: str | None = None
    migrations: tuple = ()
    # What visitors have written.
    rows: frozenset = frozenset()
    # Who has written to it in a view.
    scribbles: frozenset = frozenset()
    has_secrets: bool = False
    ran_fork_code: bool = False
    # Someone has removed a program that it needs, so it never starts or resumes again.
    ruined: bool = False
    # For each step that has run, its name and what it ran with.
    built: frozenset = frozenset()
    # The machine that last received a commit on it, and the secrets that came with that.
    maker: str | None = None
    secret: str | None = None
    # The names of the variables that a process would start with.
    variables: frozenset = frozenset()
    # Text that no stranger may read. `leak_ledger.py` says what each stands for.
    planted: frozenset = frozenset()


def effect_of(step, commit):
    """What a step leaves on the disk."""
    inputs = {"install": commit.lock, "migrate": commit.migrations, "seed": commit.migrations}
    return step.name, (step.step.run, inputs.get(step.name))


class Node:
    """Has the back end's methods. The invariants see each call just before it takes effect."""

    def __init__(self, world):
        self._world = world

    def __getattr__(self, name):
        world, method = self._world, getattr(self._world.backend, name)
        invariants = world.invariants
        on_call = getattr(invariants, f"on_{name}_call", None)
        before = getattr(invariants, f"before_{name}", None)

        def call(*args, **kwargs):
            id = args[0] if args and isinstance(args[0], str) else None
            if on_call:
                on_call(*args)

            def effect():
                if before:
                    before(*args)
                answer = method(*args, **kwargs)
                if name == "create" and answer.was_spare:
                    invariants.on_spare_taken(*args)
                if name in ("create", "start", "restore", "reshape"):
                    self._started(id)
                return answer

            return world.faults.call(f"node.{name}", effect, id)

        setattr(self, name, call)
        return call

    def _started(self, id):
        backend = self._world.backend
        if backend.contents(id).ruined:
            backend.stop(id)
            raise PreviewerError("The guest does not come up.")
        self._world.invariants.on_start(id)


@dataclass(frozen=True)
class _Session:
    backend: object
    machine_id: str
    read: object
    commands: list = field(default_factory=list)

    @property
    def is_open(self):
        return (seen := self.backend.machine(self.machine_id)) and seen.state == "running"

    def run(self, command, output, deadline):
        self.commands.append(command)
        return 0

    def limit_to(self, deadline):
        pass


class Guests:
    def __init__(self, world):
        self._world = world
        # Machines in which a step runs.
        self.in_step = set()
        self.building = set()

    def roll_out(self, machine, plan, progress, deadline, **options):
        self.building.add(machine.id)
        try:
            self._world.invariants.on_build(self.building)
            return self._roll_out(machine, plan, progress, deadline, **options)
        finally:
            self.building.discard(machine.id)

    def _roll_out(
        self,
        machine,
        plan,
        progress,
        deadline,
        step_network,
        dump=None,
        snapshots=None,
        session=None,
    ):
        world, id, owner = self._world, machine.id, machine.owner
        world.invariants.on_connection(id, session)
        commit = world.commits[plan.sha]
        if dump:
            world.invariants.on_dump_received(owner)
        self._in(id, "guest.send", lambda disk: self._receive(machine, plan, disk))
        for each in plan.steps:
            deadline.check()
            if each.skip:
                progress.skip(each.name)
                continue
            with progress.step(each.name), self._step(id, partial(step_network, each.name)):
                self._in(
                    id, "guest.step", lambda disk, s=each: self._run(machine, s, commit, dump, disk)
                )
                world.scheduler.pause(self.duration(each, commit))
                if each.step.run == FAILING or (each.name == "migrate" and commit.has_two_leaves):
                    self._fail(id, progress, f"The step {each.name} exited with status 1.")
            if snapshots and snapshots.is_due(progress.last_seconds):
                snapshots.take(plan, each.name, plan.release.step_keys)
        world.invariants.on_steps_done(machine, plan, commit)
        if commit.fails:
            self._fail(id, progress, "A process does not stay up.")
        self._in(id, "guest.start", lambda disk: replace(disk, sha=plan.sha))
        return plan.release

    def duration(self, step, commit):
        mean = commit.step_seconds / (10 if step.name == "check" else 1)
        return mean * self._world.scheduler.random.expovariate(1)

    def await_services(self, machine, deadline):
        self._world.scheduler.pause(0.5)

    def await_health(self, machine, project, deadline):
        self._world.scheduler.pause(0.5)

    def await_answer(self, machine, project, deadline):
        self._world.scheduler.pause(0.1)

    def restart(self, machine, plan, log, deadline):
        self._in(machine.id, "guest.start", lambda disk: self._give_variables(machine, plan, disk))

    def add_variables(self, machine, variables, deadline):
        self._world.secrets.on_variables(machine.id, variables)
        self._in(
            machine.id,
            "guest.send",
            lambda disk: replace(disk, variables=disk.variables | set(variables)),
        )

    def status_of(self, machine, project, url, deadline):
        return 200

    @contextmanager
    def shell(self, machine, deadline):
        """One table has a column for each migration. The other has a row, until it is dropped."""

        def read(command, output, deadline, stdin):
            self._world.scheduler.pause(1)
            deadline.check()
            disk = self._in(machine.id, "guest.read", lambda disk: disk)
            tables = [_table("schema", disk.migrations, rows=0)]
            tables += [] if DROP in disk.migrations else [_table("customers", ["name"], rows=1)]
            database = {"engine": "sqlite", "name": "db", "tables": tables}
            output(json.dumps({"databases": [database], "skipped": []}).encode())
            return 0

        yield _Session(self._world.backend, machine.id, read)

    def read_checkout(self, machine, deadline):
        sha = self._in(machine.id, "guest.read", lambda disk: disk).sha
        return (sha, project_of(self._world.commits[sha].config)) if sha else None

    def _fail(self, id, progress, message):
        """As a debug page would, it tells all that it knows."""
        backend = self._world.backend
        planted = sorted(backend.contents(id).planted) if backend.machine(id) else []
        progress.log.output(" ".join(planted).encode())
        raise DeployFailed(" ".join([message, *planted]))

    @contextmanager
    def _step(self, id, step_network):
        self.in_step.add(id)
        try:
            with step_network():
                try:
                    yield
                finally:
                    self.in_step.discard(id)
        finally:
            self.in_step.discard(id)

    def _in(self, id, name, change):
        backend = self._world.backend

        def effect():
            if (machine := backend.machine(id)) is None or machine.state != "running":
                raise Stopped(f"Machine {id} is not running.")
            if backend.contents(id).ruined:
                raise Unavailable("The connection to the machine failed.")
            backend.write(id, change(backend.contents(id)))
            return backend.contents(id)

        try:
            return self._world.faults.call(name, effect, id)
        except PreviewerError as error:
            if type(error) is PreviewerError:
                # The server's own side of the work can fail too, and in no words of its own.
                raise OSError(28, "No space left on device") from None
            raise

    def _give_variables(self, machine, plan, disk):
        secrets = self._world.secrets.on_variables(machine.id, plan.variables)
        self._world.secrets.check_own_are_given(machine.id, plan.variables)
        for each in secrets:
            disk = self._world.leaks.plant(disk, SECRET if each.origin == ORIGIN else OWN_SECRET)
        return replace(
            disk,
            secret=plan.variables.get("API_KEY"),
            has_secrets=disk.has_secrets or bool(secrets),
            variables=frozenset(plan.variables),
        )

    def _receive(self, machine, plan, disk):
        owner = machine.owner
        self._world.invariants.before_commit_received(machine, plan, disk)
        disk = replace(
            self._give_variables(machine, plan, disk),
            sha=None,
            maker=machine.id,
            ran_fork_code=disk.ran_fork_code or self._world.commits[plan.sha].by_fork,
        )
        self._world.invariants.on_commit_received(owner, plan.sha, disk)
        return self._world.leaks.on_commit(owner, self._world.commits[plan.sha], disk)

    def _run(self, machine, step, commit, dump, disk):
        backend = self._world.backend
        allowed = not {"*", REGISTRY}.isdisjoint(backend.machine(machine.id).egress.allow)
        backend.change(machine.id, **{"reached" if allowed else "blocked": (REGISTRY,)})
        if step.name == "seed" and dump:
            backend.write(machine.id, disk := self._world.leaks.plant(disk, DUMP_ROW))
        self._world.leaks.check_network(machine.id)
        is_closed = "*" not in backend.machine(machine.id).egress.allow
        if step.name in ("migrate", "seed") and is_closed and disk.planted:
            backend.change(machine.id, blocked=tuple(sorted(disk.planted)))
        if step.name == "migrate" and disk.migrations != commit.migrations:
            self._world.invariants.on_migration(machine, disk)
            disk = replace(disk, migrations=commit.migrations)
        return replace(disk, built=disk.built | {effect_of(step, commit)})


def _table(name, columns, rows):
    sums = EMPTY | {"values": rows}
    return {
        "name": name,
        "id": None,
        "file": None,
        "rows": rows,
        "key": [],
        "indexes": {},
        "constraints": {},
        "columns": [{"name": each, "type": "", "options": 0, "sums": sums} for each in columns],
    }


class Logs:
    def __init__(self):
        self._texts = defaultdict(bytearray)

    @contextmanager
    def writing(self, deploy, limit, redact):
        yield Log(self._texts[deploy.id].extend, limit, redact)

    def read(self, deploy, offset, max_bytes):
        return bytes(self._texts[deploy.id])

    def tail(self, deploy, max_bytes):
        return self._texts[deploy.id].decode()

    def remove(self, deploy):
        pass

    def remove_all(self, owner_id):
        pass
