"""The comments by which `init` lists what it cannot know, and which `check` reads back."""

import re

from previewer.common.config.project import Project

MARK = "TO FILL IN:"

_GAP = re.compile(rf"^[ \t]*#[ \t]*{MARK}[ \t]*(.*\S)", re.MULTILINE | re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"^$|^<.*>$|^\[.*[a-z]\]$|\.\.\.|xxx|\byour|_your|change[ _-]?(me|this|it)"
    r"|replace[ _-]?(me|this)|placeholder|\btodo\b|[_-]here$|^get[ _-](a|an|the)[ _-]",
    re.IGNORECASE,
)


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.search(value.strip()))


def missing_variable(name: str, source: str) -> str:
    return f"{name}, which {source} names."


def real_value(name: str, source: str) -> str:
    return f"{name}, which {source} gives a real credential or server. That value is left out."


def open_gaps(text: str, project: Project) -> list[str]:
    """Return the gaps that the file still lists.

    Deleting its line closes any gap, and giving a variable a value closes that variable's.
    """
    tables = [project.env, *(step.env for step in project.steps.values())]
    tables += [process.env for process in project.processes.values()]
    filled = {name for env in tables for name, value in env.items() if not is_placeholder(value)}
    return [gap for gap in _GAP.findall(text) if gap.partition(", which ")[0] not in filled]
