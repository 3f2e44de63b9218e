"""Which steps a deploy runs, and with what variables. Pure."""

import hashlib
import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from previewer.common.config.patterns import select
from previewer.common.config.project import MIGRATE, SEED, Project, Step
from previewer.common.config.services import DATABASES, POSTGRES, service_variables
from previewer.common.config.settings import Settings
from previewer.common.guest import GUEST_BUCKET_SETUP, GUEST_HELPER, GUEST_POSTGRES_INSTALLER
from previewer.common.names import process_label, url_variable
from previewer.server.deploy.bucket import BUCKET_INPUTS, bucket_variables
from previewer.server.deploy.dump import DUMP_VARIABLE
from previewer.server.deploy.tools import other_postgres, prefixes
from previewer.server.model import Release, Workload
from previewer.server.policy.callbacks import callback_path
from previewer.server.source.commit import Checkout, Commit
from previewer.server.source.mirror import Files

# A space keeps these apart from every name that a project can give a step.
PACKAGES, SUBMODULES, MAILPIT = "Debian packages", "other submodules", "install Mailpit"
GARAGE, BUCKET_SETUP = "install Garage", "prepare the bucket"
_MENTION = re.compile(r"\$\{?(\w+)")
_REFERENCE = re.compile(r"\$\{(PREVIEW_\w+)\}")


@dataclass(frozen=True)
class PlannedStep:
    name: str
    step: Step
    key: str
    skip: bool
    # Whether it is known which files the step depends on.
    watches: bool


@dataclass(frozen=True)
class Plan:
    variables: Mapping[str, str]
    steps: tuple[PlannedStep, ...]
    # What the machine holds before and after.
    previous: Release | None
    release: Release
    checkouts: tuple[Checkout, ...]
    # For a base: its builder's name and secret, in whose place each clone needs its own.
    per_clone_values: tuple[str, ...] = ()
    # The processes that are left running.
    spared: frozenset[str] = frozenset()
    # Whether the plan only restarts processes, and leaves the checkout and all else that runs
    # alone.
    in_place: bool = False
    # The paths in the commit, which a restart does not read.
    files: Files | None = None

    @property
    def sha(self) -> str:
        return self.release.sha

    @property
    def project(self) -> Project:
        return self.release.project

    @property
    def restarts_nothing(self) -> bool:
        projects = (each.project for each in (self.previous, self.release) if each)
        run = {name for each in projects for name, process in each.processes.items() if process.run}
        return bool(self.spared) and run == self.spared

    @property
    def migrates(self) -> bool:
        """Whether the deploy may change the schema.

        Migrations are compared by content, as an app may also apply them when it starts.
        """
        before, after = self.previous, self.release
        if after.migrations or after.repeatable:
            had = (before.migrations, before.repeatable) if before else None
            return had != (after.migrations, after.repeatable)
        # With no layout to go by, any run of this step may change the schema.
        return self.runs(MIGRATE)

    def runs(self, step: str) -> bool:
        return any(each.name == step and not each.skip for each in self.steps)


def plan_deploy(
    commit: Commit,
    variables: Mapping[str, str],
    previous: Release | None,
    *,
    rerun: bool = False,
    per_clone_values: tuple[str, ...] = (),
    secret_versions: Mapping[str, str | None] | None = None,
) -> Plan:
    """Return the plan that takes a machine from the `previous` release to the commit.

    `rerun` runs steps whose inputs are unchanged, but never seeds a database twice.
    """
    done = dict(previous.step_keys) if previous else {}
    wanted = DATABASES.intersection(commit.project.machine.service_names)
    if previous and (added := wanted - set(previous.project.machine.service_names)):
        done.pop(MIGRATE, None)
        # A database that has just been asked for is empty, unless the disk has it from before.
        if not (added == {POSTGRES} and previous.unused_postgres):
            done.pop(SEED, None)
    steps = []
    for name, step in (_preparations(commit) | commit.project.steps).items():
        watched = _watched(name, step, commit)
        inputs = _inputs(name, step, commit, watched or {}, variables)
        if name == SEED and any(each in inputs for each in per_clone_values):
            continue
        key = _digest(inputs)
        unchanged = watched is not None and done.get(name) == key and not rerun
        skip = name in done if name == SEED else unchanged
        steps.append(PlannedStep(name, step, key, skip, watches=watched is not None))
    keys = {each.name: each.key for each in steps}
    if SEED in done:
        keys[SEED] = done[SEED]
    release = Release(
        sha=commit.sha,
        project=commit.project,
        step_keys=keys,
        process_keys=_process_keys(commit, {**variables, **(secret_versions or {})}),
        migrations=commit.migrations.versioned,
        repeatable=commit.migrations.repeatable,
        submodules={checkout.path: checkout.sha for checkout in commit.checkouts if checkout.path},
        unused_postgres=(
            previous.postgres if previous and not commit.project.machine.postgres_version else None
        ),
    )
    undisturbed = all(each.skip for each in steps) and not (rerun or per_clone_values)
    running = previous.process_keys.items() if previous and undisturbed else ()
    spared = frozenset(name for name, key in running if release.process_keys.get(name) == key)
    return Plan(
        variables,
        tuple(steps),
        previous,
        release,
        commit.checkouts,
        per_clone_values,
        spared,
        files=commit.files,
    )


def plan_restart(release: Release, variables: Mapping[str, str], only: str | None) -> Plan:
    others = {name for name, each in release.project.processes.items() if each.run} - {only}
    spared = frozenset(others if only else ())
    return Plan(variables, (), release, release, (), spared=spared, in_place=True)


def step_key(name: str, step: Step, commit: Commit, variables: Mapping[str, str]) -> str:
    return _digest(_inputs(name, step, commit, _watched(name, step, commit) or {}, variables))


def seed_key(commit: Commit, variables: Mapping[str, str]) -> str | None:
    step = commit.project.steps.get(SEED)
    return step_key(SEED, step, commit, variables) if step else None


def preview_variables(
    settings: Settings,
    owner: Workload,
    sha: str,
    project: Project,
    secrets: Mapping[str, str],
    *,
    trusted: bool = False,
) -> dict[str, str]:
    """Return the variables that every step, process and shell of the preview is given."""
    own = {
        "PORT": str(project.processes[project.main_process].port),
        "PREVIEW_URL": settings.preview_url(owner.name, owner.isolated),
        "PREVIEW_HOST": settings.preview_host(owner.name, owner.isolated),
        "PREVIEW_NAME": owner.name,
        "PREVIEW_SHA": sha,
        "PREVIEW_PR": str(owner.number or ""),
        "PREVIEW_BRANCH": owner.branch or "",
        "PREVIEW_RANDOM": owner.keys.random,
    }
    for name, url in process_urls(settings, owner, project).items():
        own[url_variable(name)] = url
    own |= {"PREVIEW_OAUTH_CALLBACK": settings.url + callback_path(owner)} if trusted else {}
    own |= service_variables(project.machine.service_names)
    if project.has_bucket:
        given = {**project.env, **secrets, **owner.env}
        own |= bucket_variables(own["PREVIEW_URL"], owner.keys, given)
    return own | substitute(project.env, own) | dict(secrets) | substitute(owner.env, own)


def process_urls(settings: Settings, owner: Workload, project: Project) -> dict[str, str]:
    return {
        process: settings.preview_url(process_label(owner.name, project, process), owner.isolated)
        + (each.path or "")
        for process, each in project.endpoints.items()
    }


def substitute(env: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: _REFERENCE.sub(lambda match: variables.get(match[1], match[0]), value)
        for name, value in env.items()
    }


def _preparations(commit: Commit) -> dict[str, Step]:
    """Return the steps that previewer itself puts before the project's."""
    machine, commands = commit.project.machine, {}
    if machine.packages:
        apt = "sudo DEBIAN_FRONTEND=noninteractive apt-get -q"
        packages = shlex.join(sorted(machine.packages))
        commands[PACKAGES] = f"{apt} update && {apt} install -y --no-install-recommends {packages}"
    commands |= {prefix.step: prefix.command for prefix in prefixes(machine)}
    if version := other_postgres(machine):
        commands[f"install PostgreSQL {version}"] = f"{GUEST_POSTGRES_INSTALLER} {version}"
    if commit.project.has_bucket:
        commands[GARAGE] = f"{GUEST_HELPER} install_garage"
        commands[BUCKET_SETUP] = GUEST_BUCKET_SETUP
    if commit.project.captures_mail:
        commands[MAILPIT] = f"{GUEST_HELPER} install_mailpit"
    if elsewhere := [checkout for checkout in commit.checkouts if checkout.mirror is None]:
        commands[SUBMODULES] = "\n".join(
            shlex.join(
                [GUEST_HELPER, "fetch_submodule", checkout.path, str(checkout.url), checkout.sha]
            )
            for checkout in elsewhere
        )
    return {
        name: Step(run=command, watch=(), watch_env=BUCKET_INPUTS if name == BUCKET_SETUP else ())
        for name, command in commands.items()
    }


def _watched(name: str, step: Step, commit: Commit) -> Files | None:
    """Return the files that a step depends on, or None if it runs on every deploy."""
    if step.watch is not None:
        paths = select(step.watch, commit.files) if step.watch else []
        return {path: commit.files[path] for path in paths}
    if name == MIGRATE:
        return (commit.migrations.versioned | commit.migrations.repeatable) or None
    return None


def _inputs(
    name: str, step: Step, commit: Commit, watched: Files, variables: Mapping[str, str]
) -> str:
    named = (*step.watch_env, *_MENTION.findall(step.run))
    machine = commit.project.machine
    tools = machine.languages | dict.fromkeys(machine.tools, "")
    inputs = [
        step.run,
        step.dir,
        substitute(step.env, variables),
        {name: variables.get(name) for name in named},
        watched,
        variables.get(DUMP_VARIABLE) if name == SEED else tools,
    ]
    return json.dumps(inputs, sort_keys=True)


def _process_keys(commit: Commit, variables: Mapping[str, str | None]) -> dict[str, str]:
    keys = {}
    for name, process in commit.project.processes.items():
        if process.watch is not None:
            definition = process.model_dump_json(include={"run", "dir", "env", "port"})
            definition += process.schedule or ""
            paths = select(process.watch, commit.files) if process.watch else []
            inputs = [
                definition,
                # Every push changes PREVIEW_SHA, so it counts only for a process that names it.
                {k: v for k, v in variables.items() if k != "PREVIEW_SHA" or k in definition},
                {path: commit.files[path] for path in paths},
                commit.project.machine.model_dump_json(),
                # An app may apply migrations as it starts.
                commit.migrations.versioned | commit.migrations.repeatable,
            ]
            keys[name] = _digest(json.dumps(inputs, sort_keys=True))
    return keys


def _digest(inputs: str) -> str:
    return hashlib.sha256(inputs.encode()).hexdigest()
