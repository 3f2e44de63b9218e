"""A wrong version of a language or a tool."""

import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from previewer.common.guest import IMAGE_NODE, IMAGE_PYTHON
from previewer.server.deploy.remedies.causes import Causes, Circumstances, subject

_PYTHONS = r"((?:[<>=!~^]{0,2} ?[34](?:\.[\d*]{1,3}){0,2}(?:, ?(?=[<>=!]))?){1,9})"

causes = Causes()


@causes.add(r"conda-forge cannot provide (.+)", in_containers=True)
def _no_such_tool(match: re.Match[str], _: Circumstances) -> str:
    return f"Correct {subject(match)} in [machine]. A shorter version matches more releases."


@causes.add(
    rf"(?i:requires(?:-| a different )python).*?(?:in '|: `?)(?=[<>=!~]){_PYTHONS}",
    rf"(?:depends on|requires) Python ?{_PYTHONS}",
    rf"Python requirement: `{_PYTHONS}",
    rf"Python version [\d.]+ is not supported by the project \({_PYTHONS}",
    rf"No interpreter found for Python {_PYTHONS}",
)
def _other_python(match: re.Match[str], given: Circumstances) -> str | None:
    """Advise the nearest version that the requirement allows, unless it allows the present one."""
    # Poetry writes ^3.11 and ~3.11, and uv a bare 3.11.
    text = re.sub(r"^~?(3\.\d+)[\d.]*", r"==\1.*", subject(match).rstrip(".").replace("^", ">="))
    try:
        allowed = SpecifierSet(text)
    except InvalidSpecifier:
        return None
    present = numbers(version_of("python", given), IMAGE_PYTHON)[1]
    minors = [minor for minor in range(7, present + 10) if f"3.{minor}.99" in allowed]
    if not minors or present in minors:
        return None
    return _set_version("python", f"3.{min(minors, key=lambda each: abs(each - present))}", given)


@causes.add(r"No module named '(distutils|imp|asyncore|cgi|imghdr|audioop|crypt)'", lasting=True)
def _removed_module(match: re.Match[str], given: Circumstances) -> str | None:
    last = 11 if subject(match) in ("distutils", "imp", "asyncore") else 12
    is_removed = numbers(version_of("python", given), IMAGE_PYTHON)[1] > last
    return _set_version("python", f"3.{last}", given) if is_removed else None


@causes.add(
    r'engine "node" is incompatible.*?Expected version "(?:>=|[~^])? ?(\d{1,3})',
    r"Your Node version is incompatible.*\nExpected version: (?:>=|[~^])? ?(\d{1,3})",
)
def _other_node(match: re.Match[str], given: Circumstances) -> str | None:
    return _set_version("node", subject(match), given)


@causes.add(
    r'notsup Required: \{"node":"(?:>=|[~^])? ?(\d{1,3})',
    r"(?i:(?:requires|upgrade) (?:at least )?node(?:\.js)?)[^\d<\n]{1,40}(\d\d)\b",
    r'Node\.js version "(?:>=|[~^])? ?v?(\d{1,3}).*is required',
)
def _newer_node(match: re.Match[str], given: Circumstances) -> str | None:
    # These words also stand in a notice, and where it is npm's version that does not fit.
    is_newer = int(subject(match)) > numbers(version_of("node", given), IMAGE_NODE)[0]
    return _set_version("node", subject(match), given) if is_newer else None


@causes.add("ERR_OSSL_EVP_UNSUPPORTED")
def _old_webpack(_: re.Match[str], given: Circumstances) -> str | None:
    return _set_version("node", "16", given)


def numbers(version: str, default: str) -> list[int]:
    """Return a version's numbers. Those that it leaves open are the default's."""
    own, rest = ([int(n) for n in re.findall(r"\d{1,4}", each)] for each in (version, default))
    return own + rest[len(own) :]


def _set_version(key: str, wanted: str, given: Circumstances) -> str | None:
    if (present := version_of(key, given)) == wanted or present.startswith(f"{wanted}."):
        return None
    return f'The machine has {key} {present}. Set {key} = "{wanted}" in [machine].'


def version_of(key: str, given: Circumstances) -> str:
    machine = given.project.machine
    return (machine.python or IMAGE_PYTHON) if key == "python" else (machine.node or IMAGE_NODE)


@causes.add(
    r"but your Gemfile specified \D{0,3}(?P<ruby>\d+(?:\.\d+){0,2})",
    r"go\.mod requires go >= (?P<go>\d+\.\d+)",
    r"(?:error: release version|invalid (?:source|target) release:) (?P<openjdk>[1-9]\d)\b",
)
def _other_tool(match: re.Match[str], given: Circumstances) -> str | None:
    tool = f"{match.lastgroup}={subject(match)}"
    return None if tool in given.project.machine.tools else f'Put "{tool}" in machine.tools.'
