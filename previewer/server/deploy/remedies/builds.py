"""Builds that need git's history, or another Python."""

import re

from previewer.common.guest import IMAGE_PYTHON
from previewer.server.deploy.remedies.causes import Causes, Circumstances, subject
from previewer.server.deploy.remedies.versions import numbers, version_of

causes = Causes()


@causes.add(r"setuptools-scm was unable to detect version for /app\b")
def _no_version(_: re.Match[str], given: Circumstances) -> str | None:
    if (variable := "SETUPTOOLS_SCM_PRETEND_VERSION") in given.variables:
        return None
    return f'The checkout has no history and no tags. Add {variable} = "0" to [env].'


@causes.add(
    r"fatal: (?:No names found, cannot describe|No tags can describe)",
    r"fatal: ambiguous argument '(?:HEAD[~^]|origin/)",
)
def _no_history(match: re.Match[str], given: Circumstances) -> str | None:
    # Many builds try git, and go on without it.
    if not re.search(
        r"(?:status|code):? 128\b|Command failed: git ", match.string[match.start() :]
    ):
        return None
    return "The checkout has no history and no tags. Have the build use $PREVIEW_SHA instead."


@causes.add(r"Failed (?:to build `|building wheel for )([\w.-]+)(?:==|$)")
def _no_wheel(match: re.Match[str], given: Circumstances) -> str | None:
    # Only a quarrel with Python's C API shows that the version is what stops the build.
    quarrel = r"error: .*(?<!\w)_?Py[A-Z_]|longintrepr\.h: No such|is newer than PyO3's maximum"
    if not re.search(quarrel, given.output):
        return None
    present = version_of("python", given)
    older = f"3.{numbers(present, IMAGE_PYTHON)[1] - 1}"
    return (
        f"{subject(match)} has no wheel for Python {present}, and does not build with it. Upgrade "
        f'it, or set machine.python to a version that it was released for, such as "{older}".'
    )
