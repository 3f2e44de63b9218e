"""What a deploy's log says of seed data that is not what a reader would expect. Pure."""

from previewer.common.config.project import SEED
from previewer.server.deploy.plan import Plan


def seed_note(plan: Plan, name: str, *, from_base: bool) -> str | None:
    """Return why the data may lack the commit's seed data, and the remedy. None if it has it."""
    seed = next((each for each in plan.steps if each.name == SEED and each.skip), None)
    if seed is None:
        return None
    if seed.key != plan.release.step_keys[SEED]:
        why = "The step seed, or what it watches, has changed since this data was seeded."
    elif seed.watches:
        return None
    else:
        data = "is the default branch's seed" if from_base else "was seeded earlier"
        why = f"The data {data}. The step seed has no `watch`, so changes to its files are missed."
    return f"{why} To seed from this commit, run `previewer reset {name}`."
