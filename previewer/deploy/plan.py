"""Which steps a deploy runs, and with what variables. Pure."""

import hashlib
import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from previewer.config.patterns import select
from previewer.config.project import Project, Step
from previewer.config.settings import Settings
from previewer.deploy.source import Files
from previewer.model import Preview, Release
from previewer.names import process_label

SEED = "seed"
# The space keeps it apart from every name that a project can give a step.
PACKAGES = "Debian packages"
_REFERENCE = re.compile(r"\$\{(PREVIEW_\w+)\}")


@dataclass(frozen=True)
class PlannedStep:
    name: str
    step: Step
    key: str
    skip: bool


@dataclass(frozen=True)
class Plan:
    sha: str
    project: Project
    variables: Mapping[str, str]
    steps: tuple[PlannedStep, ...]
    # The commit that the machine holds already.
    known_sha: str | None
    # What the machine holds once the plan has been carried out.
    release: Release


def plan_deploy(
    sha: str,
    project: Project,
    files: Files,
    variables: Mapping[str, str],
    previous: Release | None,
    *,
    rerun: bool = False,
) -> Plan:
    """`rerun` runs steps whose inputs are unchanged, but never seeds a database twice."""
    done = previous.step_keys if previous else {}
    steps = []
    for name, step in _all_steps(project).items():
        key = _step_key(step, files, variables)
        unchanged = step.watch is not None and done.get(name) == key and not rerun
        steps.append(PlannedStep(name, step, key, name in done if name == SEED else unchanged))
    keys = {each.name: each.key for each in steps}
    if SEED in done:
        keys[SEED] = done[SEED]
    return Plan(
        sha=sha,
        project=project,
        variables=variables,
        steps=tuple(steps),
        known_sha=previous.sha if previous else None,
        release=Release(sha=sha, project=project, step_keys=keys),
    )


def preview_variables(
    settings: Settings, preview: Preview, sha: str, project: Project
) -> dict[str, str]:
    """What every step, process and shell of the preview is given."""
    own = {
        "PORT": str(project.processes[project.main_process].port),
        "PREVIEW_URL": settings.preview_url(preview.name),
        "PREVIEW_HOST": settings.preview_host(preview.name),
        "PREVIEW_NAME": preview.name,
        "PREVIEW_SHA": sha,
        "PREVIEW_PR": str(preview.number or ""),
        "PREVIEW_RANDOM": preview.keys.random,
    }
    for name, url in process_urls(settings, preview.name, project).items():
        own[f"PREVIEW_URL_{name.upper().replace('-', '_')}"] = url
    return own | substitute(project.env, own)


def process_urls(settings: Settings, name: str, project: Project) -> dict[str, str]:
    return {
        process: settings.preview_url(process_label(name, project, process)) + (each.path or "")
        for process, each in project.processes.items()
        if each.port
    }


def substitute(env: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: _REFERENCE.sub(lambda match: variables.get(match[1], match[0]), value)
        for name, value in env.items()
    }


def _all_steps(project: Project) -> dict[str, Step]:
    if not project.machine.packages:
        return project.steps
    apt = "sudo DEBIAN_FRONTEND=noninteractive apt-get -q"
    packages = shlex.join(sorted(project.machine.packages))
    install = f"{apt} update && {apt} install -y --no-install-recommends {packages}"
    return {PACKAGES: Step(run=install, watch=()), **project.steps}


def _step_key(step: Step, files: Files, variables: Mapping[str, str]) -> str:
    inputs = [
        step.run,
        step.dir,
        substitute(step.env, variables),
        {name: variables.get(name) for name in step.watch_env},
        {path: files[path] for path in select(step.watch, files)} if step.watch else {},
    ]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
