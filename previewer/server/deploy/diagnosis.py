"""Explaining a failed step or process: the lines of its output that matter, and a remedy. Pure."""

import re
import textwrap
from dataclasses import dataclass, replace

from previewer.server.deploy.remedies import CAUSES, Circumstances
from previewer.server.runloop.deadline import DeployFailed

MAX_LINES = 4
MAX_LINE = 300

# What s6-log and Docker put before a line, and what tail puts between files.
_PREFIX = re.compile(r"^==> .* <==$|^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{9} +|^#\d+ [\d.]+ ")
_ERROR = re.compile(r"error\b|exception\b|\bfatal\b|\bERR[!_]|\bpanic:|\bfailed\b", re.IGNORECASE)
_WARNING = re.compile(r"\bwarn\b|warning\b", re.IGNORECASE)
_BUG = re.compile(
    r"^(Type|Syntax|Name|Reference|Range|Assertion|Indentation|ZeroDivision|Attribute|Index)Error\b",
    re.MULTILINE,
)
_FRAME = re.compile(r'File "|raise ')
# This matches frames of a trace, and tools reporting that a tool which they ran has failed.
_NOISE = re.compile(
    r'^(at |File "|raise |throw |hint:|gyp ERR!|make(\[\d+\])?: \*\*\*)'
    r"|^npm (error|ERR!)( (code|path|command|errno|syscall|gyp|Lifecycle|workspace|A complete)|$)"
    r"|ELIFECYCLE|exited-with-error|(Command|command '.*') failed with exit|^During handling of"
    r"|^The above exception| -W[a-z]",
)


@dataclass(frozen=True)
class Diagnosis:
    lines: tuple[str, ...]
    remedy: str | None = None
    # Whether a process that shows this cause, and stays up, will go on showing it.
    lasting: bool = False

    def explain(self, failure: DeployFailed) -> DeployFailed:
        """Return the failure with the quoted lines and the remedy.

        The failure's own hint is a guess, so a remedy takes its place.
        """
        remedy = self.remedy or failure.hint
        if not self.lines:
            return DeployFailed(failure.message, remedy)
        quoted = textwrap.indent("\n".join(self.lines), "    ")
        return DeployFailed("\n\n".join(filter(None, (failure.message, quoted, remedy))))


def diagnose(message: str, output: str, circumstances: Circumstances) -> Diagnosis:
    """Return the diagnosis of the first known cause whose remedy the project has not yet tried."""
    stripped = (_PREFIX.sub("", line).strip()[:MAX_LINE] for line in output.splitlines())
    lines = [line for line in dict.fromkeys(stripped) if line and not _WARNING.search(line[:80])]
    text = "\n".join([*lines, message])
    circumstances = replace(circumstances, output=text)
    # A program that went on to a bug of its own has survived whatever it complained of before.
    start = max((bug.start() for bug in _BUG.finditer(text)), default=0)
    for cause in CAUSES:
        # The last match is nearest to the failure. The program may have survived earlier ones.
        for match in reversed(list(cause.pattern.finditer(text, start))):
            if (remedy := cause.advise(match, circumstances)) is not None:
                first, last = (text.count("\n", 0, at) for at in match.span())
                quoted = [line for line in lines[first : last + 1] if not _FRAME.match(line)]
                # The last error is shown too, in case the cause is not the only one.
                shown = [*quoted[: MAX_LINES - 1], *_errors(lines)[-1:]]
                return Diagnosis(tuple(dict.fromkeys(shown)), remedy or None, cause.lasting)
    errors, half = _errors(lines), MAX_LINES // 2
    # A compiler gives its reason first, and an interpreter last.
    shown = [*errors[:half], *errors[-half:]] or lines[-MAX_LINES:]
    return Diagnosis(tuple(dict.fromkeys(shown)))


def _errors(lines: list[str]) -> list[str]:
    return [line for line in lines if _ERROR.search(line) and not _NOISE.search(line)]
