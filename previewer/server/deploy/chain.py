"""Keys that say what a machine holds after each step, so that a deploy can resume there. Pure.

Egress rules are left out: allowing a host is a common fix, and changes nothing that the steps which
passed have built.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace

from previewer.common.config.project import FILE_NAME, MIGRATE, SEED
from previewer.server.deploy.plan import Plan, PlannedStep, step_key
from previewer.server.model import StepSnapshot
from previewer.server.source.commit import Commit

# A commit that fixes a deploy changes these variables without meaning to change a step. A step that
# names them still depends on them.
_INCIDENTAL = ("PREVIEW_SHA", "PORT")


def chain_keys(
    commit: Commit, plan: Plan, start: object, versions: Mapping[str, str | None]
) -> dict[str, str]:
    """Return each step's key, which also covers the steps before it.

    `start` identifies what the machine was made from. `versions` has one for each secret among
    the plan's variables, and takes its value's place, so no key can confirm a guess of it.
    """
    project = commit.project
    variables = {**plan.variables, **{name: f"version {each}" for name, each in versions.items()}}
    everything = _digest(
        {path: id for path, id in commit.files.items() if path != FILE_NAME},
        {n: v for n, v in variables.items() if n not in _INCIDENTAL or n in project.env},
    )
    key = _digest(
        start,
        project.machine.shape.model_dump(),
        sorted(project.machine.services),
        project.source.model_dump(),
        dict(versions),
    )
    # Whatever these steps watch, they may leave a database that has had the migrations.
    migrating = (MIGRATE, SEED) if MIGRATE in project.steps else tuple(project.steps)
    migrations = (plan.release.migrations, plan.release.repeatable)
    keys = {}
    for each in plan.steps:
        # A seed that the start point has had never runs again, whatever changes.
        if not (each.name == SEED and each.skip):
            key = _digest(
                key,
                each.name,
                step_key(each.name, each.step, commit, variables),
                None if each.watches else everything,
                migrations if each.name in migrating else None,
            )
        keys[each.name] = key
    return keys


def resumed(plan: Plan, snapshot: StepSnapshot) -> Plan:
    """Return the plan of what is left to do on a machine made from the snapshot."""
    done = _up_to(plan, snapshot.step)
    keys = {name: key for name, key in plan.release.step_keys.items() if name not in snapshot.baked}
    return replace(
        plan,
        steps=(*(replace(each, skip=True) for each in done), *plan.steps[len(done) :]),
        previous=snapshot.release,
        release=plan.release.model_copy(update={"step_keys": keys}),
    )


def may_rely_on_edits(plan: Plan, step: str) -> bool:
    """Whether the app may need the edits that the steps so far have made to tracked files.

    A checkout undoes them. Only a step that runs on every deploy can count on making them again.
    """
    return any(not each.watches and each.name != SEED for each in _up_to(plan, step))


def _up_to(plan: Plan, step: str) -> tuple[PlannedStep, ...]:
    return plan.steps[: [each.name for each in plan.steps].index(step) + 1]


def _digest(*inputs: object) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
