"""Loading backup.environment_file, so that a command has the variables of a scheduled backup."""

import os
import re
import shlex
from pathlib import Path

from previewer.admin.backup import Say

_ASSIGNMENT = re.compile(r"\s*([A-Za-z_]\w*)\s*=\s*(.*?)\s*", re.ASCII)
_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def load_environment(file: Path, say: Say) -> None:
    """Add the file's variables to this process's, unless the caller has set them.

    They go into the process, since `backup --verify` starts a recovery that needs them too. A bad
    file is only reported, since the place may need nothing from it.
    """
    try:
        variables = _parse(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not NAME=VALUE lines"
        say(f"Going on without {file}, which cannot be read: {reason}.")
        return
    # The parts of two different credentials would open nothing.
    has_own = bool(os.environ.get(_CREDENTIALS[0]))
    for name, value in variables.items():
        if not (os.environ.get(name) or (has_own and name in _CREDENTIALS)):
            os.environ[name] = value


def _parse(text: str) -> dict[str, str]:
    """Return the variables, read as by systemd's `EnvironmentFile`, but with one on each line."""
    if "\0" in text:
        raise ValueError("a null byte")
    assignments = filter(None, map(_ASSIGNMENT.fullmatch, text.split("\n")))
    return {each[1]: _unquote(each[2]) for each in assignments}


def _unquote(value: str) -> str:
    if value.startswith(("'", '"')):
        return "".join(shlex.split(value))
    return re.sub(r"\\(.)", r"\1", value)
