"""A stale lock file, and modules and files that the checkout lacks."""

import re

from previewer.server.deploy.remedies.causes import Causes, Circumstances, subject

causes = Causes()


@causes.add(
    r"can only install packages when|ERR_PNPM_OUTDATED_LOCKFILE",
    r"lockfile (?:needs to be updated|would have been modified|had changes)",
    r"changed significantly since poetry\.lock",
    in_containers=True,
)
def _stale_lock(_: re.Match[str], __: Circumstances) -> str:
    return "The lock file does not match its manifest. Update it, and commit it."


@causes.add(r"(?:No module named|Cannot find (?:module|package)) '(@?[\w-][\w./-]*)'", lasting=True)
def _no_module(match: re.Match[str], given: Circumstances) -> str:
    name = subject(match)
    # A part of a package may be missing from one of its versions, and the commit's own code may be
    # outside the search path.
    is_part = "." in name or name.count("/") > name.startswith("@")
    last = name.rpartition("/")[2]
    if (
        is_part
        or given.files is None
        or any(last in re.split(r"[/.]", path) for path in given.files)
    ):
        return ""
    return (
        f"{name} is not in the commit, nor installed where this command looks. Have a step install "
        "it, and run the command in the environment that the step fills."
    )


@causes.add(
    r"(?:ENOENT: no such file or directory, \w+|No such file or directory:) '/app/([^'\n]+)'",
    r"(?:Cannot find module|can't open file) '/app/([^'\n]+)'",
    # A program whose interpreter is missing gets the same error, and a link can lead nowhere.
    unless=r"/(?:\.?bin|node_modules)/|spawn|exec",
)
def _no_file(match: re.Match[str], given: Circumstances) -> str | None:
    if subject(match) in (given.files or ()):
        return None
    return (
        f"The machine has no {subject(match)}. Its checkout holds only what "
        "is committed, so commit the file, or have a step create it."
    )
