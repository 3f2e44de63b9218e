"""The known causes of a failed deploy, as tools word them, and what mends each. Pure.

A remedy is None where the project already does what it would advise.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from previewer.common.config.project import Project
from previewer.common.config.services import PORTS, SERVICES
from previewer.common.config.settings import Limits
from previewer.common.config.units import format_size
from previewer.common.guest import IMAGE_NODE, IMAGE_POSTGRES, IMAGE_PYTHON, MAIL_REMEDY, is_mail
from previewer.server.deploy.dump import DUMP_VARIABLE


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


# Causes are tried in the order of their definition, so a root cause comes before its effects.
CAUSES: list[Cause] = []

_NAME = r"([A-Z][A-Z0-9_]{2,127})"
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
_SERVICES = {str(port): service for service, port in PORTS.items()}


def cause(*patterns: str, lasting: bool = False) -> Callable[[Remedy], Remedy]:
    """Register the decorated function as the remedy for output that matches any pattern.

    A pattern's one group, if it has one, is the subject: a variable, a program or a version.
    """

    def register(remedy: Remedy) -> Remedy:
        CAUSES.append(Cause(re.compile("|".join(patterns), re.MULTILINE), remedy, lasting))
        return remedy

    return register


def _subject(match: re.Match[str]) -> str:
    return match[match.lastindex] if match.lastindex else ""


@cause("No space left on device", r"\bENOSPC\b(?!.*watch)")
def _no_disk(_: re.Match[str], given: Circumstances) -> str:
    return f"The machine's disk is full. {_raise('disk', given)}"


@cause(r"\bEMFILE\b|Too many open files")
def _no_descriptors(_: re.Match[str], given: Circumstances) -> str:
    commands = " ".join(each.run for each in given.project.steps.values())
    if "pnpm" in commands and "package-import-method" not in commands:
        return "Too many files are open. Add `--package-import-method copy` to `pnpm install`."
    return "Too many files are open. Have the program work on fewer at a time."


@cause("JavaScript heap out of memory")
def _no_heap(_: re.Match[str], given: Circumstances) -> str:
    return (
        f"Node.js ran out of memory. {_raise('memory', given)} "
        "NODE_OPTIONS in [env] can give it more of that, with --max-old-space-size."
    )


@cause(
    r"^MemoryError|OutOfMemoryError|Cannot allocate memory|\bENOMEM\b|[Oo]ut of memory",
    r"Killed signal terminated program|^Killed$|\d Killed  |signal:? SIGKILL",
    r"exited with status 137\b|killed by signal 9\b",
)
def _no_memory(_: re.Match[str], given: Circumstances) -> str:
    return f"That is what happens when memory runs out. {_raise('memory', given)}"


def _raise(key: str, given: Circumstances) -> str:
    size, most = getattr(given.project.machine, key), getattr(given.limits, key)
    advice = f"Raise machine.{key}{given.branch}, which is {format_size(size)}"
    return f"{advice}." if size < most else f"{advice}, once the operator has raised limits.{key}."


@cause(
    r"previewer blocked mail", r"\bSMTP\w*(?:Error|Exception|Disconnected)|\bsmtplib\b|Net::SMTP"
)
def _refused_mail(_: re.Match[str], given: Circumstances) -> str | None:
    hosts = _to_blame([each for each in given.blocked if is_mail(each)], given)
    return f"The machine may not send mail to {hosts}. {MAIL_REMEDY}" if hosts else None


@cause(
    r"(?i:connection reset|could not resolve|failure resolving|failed to fetch|fetch failed)",
    r"(?i:name or service not known|failure in name resolution|no such host|dns error)",
    r"\bE(?:CONNRESET|NOTFOUND|AI_AGAIN)\b|socket (?:hang up|disconnected)|error sending request",
    r"UnknownHostException|SSL_ERROR_SYSCALL|Connection failed|Empty reply from server",
)
def _refused_host(_: re.Match[str], given: Circumstances) -> str | None:
    if hosts := _to_blame(given.private, given):
        return (
            f"The machine may not reach {hosts}, whose address is private. The operator can allow "
            "it with egress.allow_private in the server's configuration."
        )
    if not (hosts := _to_blame([each for each in given.blocked if not is_mail(each)], given)):
        return None
    if given.egress_is_overridden:
        return f"The machine may not reach {hosts}. Add it with `previewer egress`."
    by_dump = DUMP_VARIABLE in given.variables and given.project.egress.allow is None
    why = ", since it has a dump" if by_dump else ""
    return f"The machine may not reach {hosts}{why}. Add it to egress.allow{given.branch}."


def _to_blame(hosts: Collection[str], given: Circumstances) -> str:
    """Return up to three refused hosts in words, preferring those that the output names.

    Many tools try to report their use to some host, and do not mind a refusal.
    """
    return " or ".join(([host for host in hosts if host in given.output] or list(hosts))[:3])


@cause(
    r"(?:ENOTFOUND|EAI_AGAIN|Could not resolve host:|translate host name) \"?([\w.-]{1,253})",
    r"Failed to resolve '([\w.-]{1,253})'",
)
def _unknown_host(match: re.Match[str], _: Circumstances) -> str:
    if "." not in (host := _subject(match)):
        return f"There is no host called {host}. The machine's own services are at 127.0.0.1."
    return (
        f"The server cannot find {host}. Check the name, or ask the operator if it can be reached."
    )


@cause(r"conda-forge cannot provide (.+)")
def _no_such_tool(match: re.Match[str], _: Circumstances) -> str:
    return f"Correct {_subject(match)} in [machine]. A shorter version matches more releases."


@cause(
    r"(?i:requires(?:-| a different )python).*?(?:in '|: `?)[>=~]=? ?(3\.\d+)",
    r"(?:depends on|requires) Python ?>= ?(3\.\d+)",
    r"Python requirement: `[>=~]=(3\.\d+)",
    r"Python version [\d.]+ is not supported by the project \(\D{0,2}(3\.\d+)",
    r"No interpreter found for Python \D{0,2}(3\.\d+)",
)
def _other_python(match: re.Match[str], given: Circumstances) -> str | None:
    return _set_version("python", _subject(match), given)


@cause(r"No module named '(distutils|imp|asyncore|cgi|imghdr|audioop|crypt)'", lasting=True)
def _removed_module(match: re.Match[str], given: Circumstances) -> str | None:
    return _set_version("python", "3.11", given)


@cause(
    r'engine "node" is incompatible.*?Expected version "\D{0,3}(\d+)',
    r"Your Node version is incompatible.*\nExpected version: \D{0,3}(\d+)",
    r'notsup Required: \{"node":"\D{0,3}(\d+)',
    r"(?i:(?:requires|upgrade) (?:at least )?node(?:\.js)?)\D{1,40}(\d\d)\b",
    r'Node\.js version "\D{0,3}(\d+).*is required',
)
def _other_node(match: re.Match[str], given: Circumstances) -> str | None:
    return _set_version("node", _subject(match), given)


@cause("ERR_OSSL_EVP_UNSUPPORTED")
def _old_webpack(_: re.Match[str], given: Circumstances) -> str | None:
    return _set_version("node", "16", given)


def _set_version(key: str, wanted: str, given: Circumstances) -> str | None:
    if (present := _version(key, given)) == wanted or present.startswith(f"{wanted}."):
        return None
    return f'The machine has {key} {present}. Set {key} = "{wanted}" in [machine].'


def _version(key: str, given: Circumstances) -> str:
    machine = given.project.machine
    return (machine.python or IMAGE_PYTHON) if key == "python" else (machine.node or IMAGE_NODE)


@cause(
    r"but your Gemfile specified \D{0,3}(?P<ruby>\d+(?:\.\d+){0,2})",
    r"go\.mod requires go >= (?P<go>\d+\.\d+)",
    r"(?:release version|invalid (?:source|target) release:) (?P<openjdk>\d+)",
)
def _other_tool(match: re.Match[str], given: Circumstances) -> str | None:
    tool = f"{match.lastgroup}={_subject(match)}"
    return None if tool in given.project.machine.tools else f'Put "{tool}" in machine.tools.'


@cause(
    rf"(?:No such file or directory|not found):? '?{_COMPILERS}(?![\w.+-])",
    rf"(?<![\w.-]){_COMPILERS}(?:'| failed|:)[^:\n]{{0,9}}:? "
    r"(?:No such file|(?:command )?not found)",
    r"no acceptable C compiler|linker `cc` not found|you need a C compiler",
    "You have to install development tools first",
)
def _no_compiler(_: re.Match[str], given: Circumstances) -> str | None:
    return _add_package("build-essential", given)


@cause(
    r"fatal error: ([\w./+-]+\.h): No such file",
    r"(lib[\w.+-]+): cannot open shared object file",
    r"Package '?([\w.+-]+)'?,? (?:was not found in the pkg-config|required by .*not found)",
    r"failed to find (libmagic)",
    lasting=True,
)
def _no_library(match: re.Match[str], given: Circumstances) -> str | None:
    if (name := _subject(match)) in _PACKAGES:
        return _add_package(_PACKAGES[name], given)
    return f"Add the Debian package that has {name} to machine.packages. `apt-file` can find it."


@cause(r"Unable to locate package ([\w.+-]+)", r"Package '([\w.+-]+)' has no installation")
def _no_such_package(match: re.Match[str], _: Circumstances) -> str:
    return f"Debian 13 has no package {_subject(match)}. Correct its name in machine.packages."


@cause(
    r"(?:\bline \d+|sh(?:: \d+)?|exec): ([\w.+-]+): (?:command )?not found$",
    r"\b(pg_config) executable not found",
    r"env: ['\u2018]?([\w.+-]+)['\u2019]?: No such file",
    r"(?i:can't find) (Rust) compiler",
)
def _no_program(match: re.Match[str], given: Circumstances) -> str | None:
    name, machine = _subject(match).replace("Rust", "rustc"), given.project.machine
    if name in _PACKAGES:
        return _add_package(_PACKAGES[name], given)
    if tool := _TOOLS.get(name):
        has_it = any(each.partition("=")[0] == tool for each in machine.tools)
        return None if has_it else f'Add "{tool}" to machine.tools.'
    return (
        f"{name} is not on PATH. If a step installs it, give its path, as in .venv/bin/{name} or "
        f"node_modules/.bin/{name}. If not, add its package to machine.packages or machine.tools."
    )


def _add_package(name: str, given: Circumstances) -> str | None:
    return None if name in given.project.machine.packages else f'Add "{name}" to machine.packages.'


@cause(
    r"(?i:unable to detect version for|no names found, cannot describe|no tags can describe)",
    r"(?i:ambiguous argument '(?:HEAD[~^]|origin/)|\bshallow (?:clone|repository))",
)
def _no_history(_: re.Match[str], given: Circumstances) -> str:
    variable = "SETUPTOOLS_SCM_PRETEND_VERSION"
    if "setuptools-scm" in given.output and variable not in given.variables:
        return f'The checkout has no history and no tags. Add {variable} = "0" to [env].'
    return "The checkout has no history and no tags. Have the build use $PREVIEW_SHA instead."


@cause(r"Failed (?:to build `|building wheel for )([\w.-]+)(?:==|$)")
def _no_wheel(match: re.Match[str], given: Circumstances) -> str:
    present = _version("python", given)
    older = f"3.{int(f'{present}.13'.split('.')[1]) - 1}"
    return (
        f"{_subject(match)} has no wheel for Python {present}, and does not build with it. Upgrade "
        f'it, or set machine.python to a version that it was released for, such as "{older}".'
    )


@cause(
    rf"(?:KeyError: '|key not found: \"|Set the |resolve placeholder '){_NAME}\b",
    r"(?i:(?:missing|required|undefined)(?: env(?:ironment)?)? var(?:iable)?s?|variable not found)"
    rf":?[ \n]['\"`]?{_NAME}\b",
    rf"\b{_NAME}['\"`]?(?: environment variable| setting)?(?:: unbound variable"
    r"| not found\. Declare| is (?:required|not set|missing)| must (?:be set|not be empty))",
    r"validation errors? for \w*Settings\n(\w+)\n[Ff]ield required",
    lasting=True,
)
def _no_variable(match: re.Match[str], given: Circumstances) -> str | None:
    if (name := _subject(match).upper()) in given.variables:
        return None
    if service := next((each for each in SERVICES if SERVICES[each].url_variable == name), None):
        return f'{name} is not set. Add "{service}" to machine.services, which sets it.'
    if given.isolated:
        return f"{name} is not set, and an isolated preview gets no secrets. Give it in [env]."
    return f"{name} is not set. Give it in [env], or with `previewer secret set` if it is secret."


@cause(
    r"(?:ECONNREFUSED|connecting to|[Cc]onnection to|dial tcp) [^\n]{0,60}?"
    rf"\b({'|'.join(_SERVICES)})\b",
    lasting=True,
)
def _no_service(match: re.Match[str], given: Circumstances) -> str | None:
    service, services = _SERVICES[_subject(match)], given.project.machine.service_names
    return None if {service, "docker"} & {*services} else f'Add "{service}" to machine.services.'


@cause(r'^(?:pg_restore: .*|psql:\S+:\d+: )ERROR: +role "[^"]+" does not exist')
def _dump_with_roles(_: re.Match[str], given: Circumstances) -> str | None:
    if any("load-dump" in each.run for each in given.project.steps.values()):
        return None
    return "The SQL names a role of another server. `load-dump` loads a dump without its roles."


@cause(r'password authentication failed|(?:role|database) "\w+" does not exist|Access denied for')
def _other_database(_: re.Match[str], given: Circumstances) -> str | None:
    if "PREVIEW_DB_NAME" not in given.variables:
        return None
    return "Point the app at $DATABASE_URL, or in [env] at ${PREVIEW_DB_NAME} and its relatives."


@cause(
    r'extension "(postgis)\w*" is not available',
    r'could not open extension control file "\S*/(postgis)\w*\.control"',
    lasting=True,
)
def _no_postgis(_: re.Match[str], given: Circumstances) -> str | None:
    machine, package = given.project.machine, f"postgresql-{IMAGE_POSTGRES}-postgis-3"
    # Without the service, or with Docker, the server that lacks it may be another.
    if machine.postgres_version is None or "docker" in machine.services:
        return None
    if machine.postgres_version == IMAGE_POSTGRES:
        return _add_package(package, given)
    return (
        f'PostGIS needs plain "postgres" in machine.services, and "{package}" in machine.packages.'
    )


@cause("unable to open database file|SQLITE_CANTOPEN|database because the directory does not")
def _no_database_folder(_: re.Match[str], __: Circumstances) -> str:
    return "SQLite's folder must exist, and git keeps no empty one. Make it in a step, with mkdir."


@cause(r'no such table: \w+|relation "[\w.]+" does not exist|Table \S+ doesn\'t exist')
def _no_tables(_: re.Match[str], given: Circumstances) -> str | None:
    if "migrate" in given.project.steps:
        return None
    return "Add a step called migrate, with the command that creates the app's tables."


@cause(
    r"can only install (?:packages when|with an existing)|ERR_PNPM_OUTDATED_LOCKFILE",
    r"lockfile (?:needs to be updated|would have been modified|had changes)",
    r"changed significantly since poetry\.lock",
)
def _stale_lock(_: re.Match[str], __: Circumstances) -> str:
    return "The lock file does not match its manifest. Update it, and commit it."


@cause(r"(?:No module named|Cannot find (?:module|package)) '(@?[\w-][\w./-]*)'", lasting=True)
def _no_module(match: re.Match[str], _: Circumstances) -> str:
    return (
        f"{_subject(match)} is neither installed nor in the commit. Add it to the dependencies "
        "that a step installs, or have a step create it."
    )


@cause(
    r"(?:ENOENT: no such file or directory, \w+|No such file or directory:) '([^'\n]+)'",
    r"(?:Cannot find module|can't open file) '([^'\n]+)'",
    r"env file (\S+) not found",
    r"(?<!\S)([\w./-]+)'?: No such file or directory",
)
def _no_file(match: re.Match[str], _: Circumstances) -> str:
    return (
        f"The machine has no {_subject(match).removeprefix('/app/')}. Its checkout holds only what "
        "is committed, so commit the file, or have a step create it."
    )


@cause(r"does not stay up: ([\w-]+) exited with status 0\.")
def _not_a_server(match: re.Match[str], _: Circumstances) -> str:
    return (
        f"{_subject(match)} ends without an error. Its command must start a server and stay in the "
        "foreground. A task that ends belongs in [steps], or needs a schedule."
    )


@cause(r"EADDRINUSE|[Aa]ddress already in use")
def _port_taken(_: re.Match[str], __: Circumstances) -> str:
    return "Two programs want one port. Give each process its own, and have it listen on $PORT."
