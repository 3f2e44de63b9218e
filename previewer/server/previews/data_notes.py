"""What a deploy's log says of data that is not where, or what, a reader would expect. Pure."""

from collections.abc import Iterator

from previewer.common.config.project import SEED
from previewer.server.deploy.inputs import Addresses
from previewer.server.deploy.plan import Plan


def secret_notes(addresses: Addresses) -> Iterator[str]:
    for name in addresses.unused:
        yield (
            f"The repository's secret {name} was not used, because a service in the machine "
            "provides that setting. To use an outside one, take the service out of "
            "machine.services."
        )
    yield from map(unlisted_note, addresses.unlisted)
    for name in addresses.outside_databases:
        yield (
            f"The variable {name} names a database outside the machine. No checkpoint, rollback, "
            "reset or comparison covers that database."
        )


def unlisted_note(name: str) -> str:
    return (
        f"The repository's secret {name} was not used, because it leads to a database outside the "
        "machine. Add a database to machine.services. Or, to let previews migrate and change that "
        "database, add its host to egress.allow."
    )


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
