"""What each command does to a preview's data, as a value and in words. Pure.

A forecast and the command itself both get their `Fate` here, so that the two cannot differ.
"""

from collections.abc import Callable

from previewer.common.plurals import counted
from previewer.server.deploy.start_point import StartPoint
from previewer.server.model import Checkpoint, Effect, Fate, Preview
from previewer.server.previews.retention import RULE
from previewer.server.source.commit import Commit

# Gives the name that a preview's next automatic checkpoint with this stem gets.
FreeName = Callable[[str], str]


def of_deploy(
    preview: Preview, commit: Commit, start: StartPoint, free_name: FreeName, *, reset: bool
) -> Fate:
    """Return what a deploy from this start point does to the preview's data."""
    source = start.source.name if isinstance(start.source, Checkpoint) else None
    if (held := preview.held) is None:
        return Fate(data="new")
    if reset:
        return Fate(data="replaced", saved=_saved(preview, free_name("before-reset")))
    if start.rewind:
        saved = _saved(preview, free_name(f"before-{commit.sha[:7]}"))
        return Fate(data="rewound", source=source, saved=saved)
    has = commit.migrations.versioned | commit.migrations.repeatable
    return Fate(data="kept", source=source, migrates=has != held.migrations | held.repeatable)


def of_restore(preview: Preview, target: Checkpoint, free_name: FreeName) -> Fate:
    """Return what a restore of the target does to the preview's data."""
    if target.name == preview.status.fallback:
        return Fate(data="kept", source=target.name)
    saved = _saved(preview, free_name("before-restore"))
    return Fate(data="replaced", source=target.name, saved=saved)


def of_removal(checkpoints: int) -> Fate:
    return Fate(data="deleted", checkpoints=checkpoints)


def describe(fate: Fate, *, done: bool = False) -> str:
    """Return the fate in words, as a forecast or, with `done`, as an outcome.

    The only text in it that others have written is the names of checkpoints.
    """
    be = "was" if done else "will be"
    start = f"the checkpoint `{fate.source}`" if fate.source else "a newly seeded database"
    many = counted(fate.checkpoints, "checkpoint")
    sentences: dict[Effect, str] = {
        "kept": f"Its data {be} {f'brought back from {start}' if fate.source else 'kept'}.",
        "rewound": f"Its data {be} rewound to {start}, because migrations that it already had "
        "were edited, renamed or removed.",
        "replaced": f"Its data {be} replaced with {start}.",
        "new": f"It {'had no data, and got' if done else 'has no data, and will get'} {start}.",
        "deleted": f"The preview {be} deleted for good, with any data"
        f"{f' and its {many}' if fate.checkpoints else ''}.",
    }
    said = [sentences[fate.data]]
    if fate.migrates:
        said.append(f"New migrations {'ran' if done else 'will run'} on it.")
    if fate.saved:
        said.append(
            f"The data from before {'is' if done else be} in the checkpoint `{fate.saved}`."
        )
        said += [] if done else [RULE]
    elif fate.data in ("rewound", "replaced"):
        said.append(f"No checkpoint {be} taken first.")
    return " ".join(said)


def _saved(preview: Preview, new_name: str) -> str | None:
    """Return the checkpoint for the present data. Data on no machine is in the fallback already."""
    return new_name if preview.status.release else preview.status.fallback
