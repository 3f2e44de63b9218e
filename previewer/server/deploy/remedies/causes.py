"""What a cause of a failed deploy is, and the facts on which its remedy depends."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from previewer.common.config.project import Project
from previewer.common.config.settings import Limits

LOCAL = r"(?:localhost|127\.0\.0\.1|::1)"


@dataclass(frozen=True)
class Circumstances:
    """The facts about a failed deploy on which the remedies depend."""

    project: Project
    limits: Limits
    isolated: bool = False
    # The names of the variables that the failed command had a value for.
    variables: Collection[str] = ()
    # Hosts that the machine was refused: by its list, or for their private addresses.
    blocked: Collection[str] = ()
    private: Collection[str] = ()
    egress_is_overridden: bool = False
    output: str = ""
    # The paths in the commit, if they are known.
    files: Collection[str] | None = ()
    # Whether a kernel has killed one of the machine's processes for lack of memory.
    killed_for_memory: Callable[[], bool] = lambda: False

    @property
    def commands(self) -> str:
        """The text of all steps and processes, with their names."""
        tables = (self.project.steps, self.project.processes)
        return "\n".join(f"{name} {table[name].run or ''}" for table in tables for name in table)

    @property
    def services(self) -> set[str]:
        return set(self.project.machine.service_names)

    @property
    def branch(self) -> str:
        """The words that tell an isolated preview where its hardware and egress rules are set."""
        return " on the default branch" if self.isolated else ""


Remedy = Callable[[re.Match[str], Circumstances], str | None]


@dataclass(frozen=True)
class Cause:
    pattern: re.Pattern[str]
    remedy: Remedy
    lasting: bool
    unless: re.Pattern[str] | None
    in_containers: bool

    def advise(self, match: re.Match[str], given: Circumstances) -> str | None:
        """Return the remedy for a match, or None if the rest of its line points elsewhere."""
        start, end = match.string.rfind("\n", 0, match.start()) + 1, match.end()
        line = match.string[start:end] + match.string[end:].partition("\n")[0]
        if self.unless and self.unless.search(line):
            return None
        remedy = self.remedy(match, given)
        # The output may be a container's, which [machine] and the checkout do not furnish.
        return remedy and ("" if "docker" in given.services and not self.in_containers else remedy)


class Causes(list[Cause]):
    """The causes of one subject, in the order in which they are tried."""

    def add(
        self, *patterns: str, lasting: bool = False, unless: str = "", in_containers: bool = False
    ) -> Callable[[Remedy], Remedy]:
        """Register the decorated function as the remedy for output that matches any pattern.

        A pattern's one group, if it has one, is the subject: a variable, a program or a version.
        A line that matches `unless` does not count. Only with `in_containers` is the remedy given
        to a project that uses Docker.
        """

        def register(remedy: Remedy) -> Remedy:
            pattern = re.compile("|".join(patterns), re.MULTILINE)
            exception = re.compile(unless, re.IGNORECASE) if unless else None
            self.append(Cause(pattern, remedy, lasting, exception, in_containers))
            return remedy

        return register


def subject(match: re.Match[str]) -> str:
    return match[match.lastindex] if match.lastindex else ""
