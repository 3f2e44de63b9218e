"""A missing compiler, library or program."""

import re

from previewer.server.deploy.remedies.causes import Causes, Circumstances, subject

_COMPILERS = r"(?:[\w-]+-gnu-)?(?:cc|gcc|g\+\+|c\+\+|make)"
_PACKAGES = {
    "Python.h": "python3-dev",
    "pg_config": "libpq-dev",
    "libpq-fe.h": "libpq-dev",
    "libpq.so.5": "libpq5",
    "mysql_config": "libmariadb-dev-compat",
    "mysql.h": "libmariadb-dev-compat",
    "pkg-config": "pkgconf",
    "ffi.h": "libffi-dev",
    "openssl/ssl.h": "libssl-dev",
    "lber.h": "libldap-dev",
    "sasl/sasl.h": "libsasl2-dev",
    "krb5-config": "libkrb5-dev",
    "sql.h": "unixodbc-dev",
    "cairo": "libcairo2-dev",
    "pangocairo": "libpango1.0-dev",
    "pixman-1": "libpixman-1-dev",
    "gdal-config": "libgdal-dev",
    "libmagic": "libmagic1t64",
    "libGL.so.1": "libgl1",
    "libvips.so.42": "libvips42t64",
    **{name: name for name in ("cmake", "ffmpeg", "composer")},
    "php": "php-cli",
    "msgfmt": "gettext",
}
_TOOLS = {
    **{name: name for name in ("go", "ruby", "hugo", "gradle", "pnpm", "yarn", "bun", "deno")},
    "cargo": "rust",
    "rustc": "rust",
    "bundle": "ruby",
    "java": "openjdk",
    "mvn": "maven",
}
# A shell's status for a missing program, or what pnpm prints in its place.
_ENDED_BY_IT = re.compile(r"(?i:status|code|error)[:( ]+127\b(?!\.\d)|ELIFECYCLE")

causes = Causes()


@causes.add(
    rf"(?:No such file or directory|not found):? '?{_COMPILERS}(?![\w./+-])",
    rf"(?<![\w.-]){_COMPILERS}'?(?: failed)?: (?:No such file|(?:command )?not found)",
    r"no acceptable C compiler|linker `cc` not found|you need a C compiler",
)
def _no_compiler(_: re.Match[str], given: Circumstances) -> str | None:
    return add_package("build-essential", given)


@causes.add(
    r"fatal error: ([\w./+-]+\.h): No such file",
    r"(lib[\w.+-]+): cannot open shared object file(?!: (?!No such))",
    r"Package '?([\w.+-]+)'?,? (?:was not found in the pkg-config|required by .*not found)",
    r"failed to find (libmagic)",
    lasting=True,
)
def _no_library(match: re.Match[str], given: Circumstances) -> str | None:
    # Any other file may be the project's own, or one that a build should have made.
    if (name := subject(match)) not in _PACKAGES or (
        name == "Python.h" and given.project.machine.python
    ):
        return ""
    return add_package(_PACKAGES[name], given)


@causes.add(
    r"Unable to locate package ([\w.+-]+)",
    r"Package '([\w.+-]+)' has no installation",
    in_containers=True,
)
def _no_such_package(match: re.Match[str], given: Circumstances) -> str | None:
    # apt says the same if its lists are missing, as in a step that has not updated them.
    if subject(match) not in given.project.machine.packages or "Failed to fetch" in given.output:
        return None
    return f"Debian 13 has no package {subject(match)}. Correct its name in machine.packages."


@causes.add(
    r"(?:\bline \d+|sh(?:: \d+)?|exec): ([\w.+-]+): (?:command )?not found$",
    r"\b(pg_config) executable not found",
    r"env: ['\u2018]?([\w.+-]+)['\u2019]?: No such file",
    r"(?i:can't find) (Rust) compiler",
)
def _no_program(match: re.Match[str], given: Circumstances) -> str | None:
    name, machine = subject(match).replace("Rust", "rustc"), given.project.machine
    if name in _PACKAGES:
        return add_package(_PACKAGES[name], given)
    if tool := _TOOLS.get(name):
        has_it = any(each.partition("=")[0] == tool for each in machine.tools)
        return None if has_it else f'Add "{tool}" to machine.tools.'
    # Scripts try many programs, and go on without them.
    if not _ENDED_BY_IT.search(match.string, match.end()):
        return None
    return (
        f"{name} is not on PATH. If a step installs it, give its path, as in .venv/bin/{name} or "
        f"node_modules/.bin/{name}. If not, add its package to machine.packages or machine.tools."
    )


def add_package(name: str, given: Circumstances) -> str | None:
    return None if name in given.project.machine.packages else f'Add "{name}" to machine.packages.'
