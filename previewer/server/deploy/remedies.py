"""The known causes of a failed deploy, as tools word them, and what mends each. Pure.

A remedy is None where the same words can have another cause, or where the project already does
what it would advise. It is empty where the words are worth quoting, but their cause is uncertain.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet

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
_PYTHONS = r"((?:[<>=!~^]{0,2} ?[34](?:\.[\d*]{1,3}){0,2}(?:, ?(?=[<>=!]))?){1,9})"
_LOCAL = r"(?:localhost|127\.0\.0\.1|::1)"
_SERVICES = {str(port): service for service, port in PORTS.items()}


def cause(
    *patterns: str, lasting: bool = False, unless: str = "", in_containers: bool = False
) -> Callable[[Remedy], Remedy]:
    """Register the decorated function as the remedy for output that matches any pattern.

    A pattern's one group, if it has one, is the subject: a variable, a program or a version.
    A line that matches `unless` does not count. Only with `in_containers` is the remedy given to a
    project that uses Docker.
    """

    def register(remedy: Remedy) -> Remedy:
        pattern = re.compile("|".join(patterns), re.MULTILINE)
        exception = re.compile(unless, re.IGNORECASE) if unless else None
        CAUSES.append(Cause(pattern, remedy, lasting, exception, in_containers))
        return remedy

    return register


def _subject(match: re.Match[str]) -> str:
    return match[match.lastindex] if match.lastindex else ""


@cause(
    r"No space left on device|\bENOSPC\b",
    unless=r"watch|inotify|shared memory|shm|semaphore|/dev/full",
    in_containers=True,
)
def _no_disk(_: re.Match[str], given: Circumstances) -> str:
    return f"The machine's disk is full. {_raise('disk', given)}"


@cause("JavaScript heap out of memory", in_containers=True)
def _no_heap(_: re.Match[str], given: Circumstances) -> str:
    return (
        f"Node.js ran out of memory. {_raise('memory', given)} "
        "NODE_OPTIONS in [env] can give it more of that, with --max-old-space-size."
    )


@cause(
    r"^MemoryError|Cannot allocate memory|\bENOMEM\b|fatal error: runtime: out of memory",
    r"\bcc1\w*: out of memory|Fatal process out of memory",
    in_containers=True,
)
def _no_memory(_: re.Match[str], given: Circumstances) -> str:
    return f"The machine's memory ran out. {_raise('memory', given)}"


@cause(
    r"Killed signal terminated program|^Killed$|\d Killed  |\bSIGKILL\b|signal: killed",
    r"(?:exited with (?:status|code)|exit code:?) 137\b|killed by signal 9\b",
    in_containers=True,
)
def _killed(match: re.Match[str], given: Circumstances) -> str | None:
    # A timeout or a supervisor sends the same signal.
    return _no_memory(match, given) if given.killed_for_memory() else None


def _raise(key: str, given: Circumstances) -> str:
    size, most = getattr(given.project.machine, key), getattr(given.limits, key)
    advice = f"Raise machine.{key}{given.branch}, which is {format_size(size)}"
    return f"{advice}." if size < most else f"{advice}, once the operator has raised limits.{key}."


@cause(
    r"previewer blocked mail|\bSMTP\w*(?:Error|Exception|Disconnected)|Net::SMTP\w*(?:Error|Busy)",
    unless="Authentication",
    in_containers=True,
)
def _refused_mail(_: re.Match[str], given: Circumstances) -> str | None:
    hosts = " or ".join([each for each in given.blocked if is_mail(each)][:3])
    return f"The machine may not send mail to {hosts}. {MAIL_REMEDY}" if hosts else None


@cause(
    r"(?i:connection reset|could not resolve|failure resolving|failed to fetch|fetch failed)",
    r"(?i:name or service not known|failure in name resolution|no such host|dns error)",
    r"\bE(?:CONNRESET|NOTFOUND|AI_AGAIN)\b|socket (?:hang up|disconnected)|error sending request",
    r"UnknownHostException|SSL_ERROR_SYSCALL|Connection failed|Empty reply from server",
    unless=rf"{_LOCAL}(?![\w.])|\.sock\b",
    in_containers=True,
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
    """Return in words up to three refused hosts that the output or a command names.

    Many tools try to report their use to some host, and do not mind a refusal.
    """
    named = set(re.findall(r"[\w-]+(?:\.[\w-]+)*", f"{given.output}\n{given.commands}".lower()))
    return " or ".join([host for host in hosts if host.partition(":")[0] in named][:3])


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


@cause(r"conda-forge cannot provide (.+)", in_containers=True)
def _no_such_tool(match: re.Match[str], _: Circumstances) -> str:
    return f"Correct {_subject(match)} in [machine]. A shorter version matches more releases."


@cause(
    rf"(?i:requires(?:-| a different )python).*?(?:in '|: `?)(?=[<>=!~]){_PYTHONS}",
    rf"(?:depends on|requires) Python ?{_PYTHONS}",
    rf"Python requirement: `{_PYTHONS}",
    rf"Python version [\d.]+ is not supported by the project \({_PYTHONS}",
    rf"No interpreter found for Python {_PYTHONS}",
)
def _other_python(match: re.Match[str], given: Circumstances) -> str | None:
    """Advise the nearest version that the requirement allows, unless it allows the present one."""
    # Poetry writes ^3.11 and ~3.11, and uv a bare 3.11.
    text = re.sub(r"^~?(3\.\d+)[\d.]*", r"==\1.*", _subject(match).rstrip(".").replace("^", ">="))
    try:
        allowed = SpecifierSet(text)
    except InvalidSpecifier:
        return None
    present = _numbers(_version("python", given), IMAGE_PYTHON)[1]
    minors = [minor for minor in range(7, present + 10) if f"3.{minor}.99" in allowed]
    if not minors or present in minors:
        return None
    return _set_version("python", f"3.{min(minors, key=lambda each: abs(each - present))}", given)


@cause(r"No module named '(distutils|imp|asyncore|cgi|imghdr|audioop|crypt)'", lasting=True)
def _removed_module(match: re.Match[str], given: Circumstances) -> str | None:
    last = 11 if _subject(match) in ("distutils", "imp", "asyncore") else 12
    is_removed = _numbers(_version("python", given), IMAGE_PYTHON)[1] > last
    return _set_version("python", f"3.{last}", given) if is_removed else None


@cause(
    r'engine "node" is incompatible.*?Expected version "(?:>=|[~^])? ?(\d{1,3})',
    r"Your Node version is incompatible.*\nExpected version: (?:>=|[~^])? ?(\d{1,3})",
)
def _other_node(match: re.Match[str], given: Circumstances) -> str | None:
    return _set_version("node", _subject(match), given)


@cause(
    r'notsup Required: \{"node":"(?:>=|[~^])? ?(\d{1,3})',
    r"(?i:(?:requires|upgrade) (?:at least )?node(?:\.js)?)[^\d<\n]{1,40}(\d\d)\b",
    r'Node\.js version "(?:>=|[~^])? ?v?(\d{1,3}).*is required',
)
def _newer_node(match: re.Match[str], given: Circumstances) -> str | None:
    # These words also stand in a notice, and where it is npm's version that does not fit.
    is_newer = int(_subject(match)) > _numbers(_version("node", given), IMAGE_NODE)[0]
    return _set_version("node", _subject(match), given) if is_newer else None


@cause("ERR_OSSL_EVP_UNSUPPORTED")
def _old_webpack(_: re.Match[str], given: Circumstances) -> str | None:
    return _set_version("node", "16", given)


def _numbers(version: str, default: str) -> list[int]:
    """Return a version's numbers. Those that it leaves open are the default's."""
    own, rest = ([int(n) for n in re.findall(r"\d{1,4}", each)] for each in (version, default))
    return own + rest[len(own) :]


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
    r"(?:error: release version|invalid (?:source|target) release:) (?P<openjdk>[1-9]\d)\b",
)
def _other_tool(match: re.Match[str], given: Circumstances) -> str | None:
    tool = f"{match.lastgroup}={_subject(match)}"
    return None if tool in given.project.machine.tools else f'Put "{tool}" in machine.tools.'


@cause(
    rf"(?:No such file or directory|not found):? '?{_COMPILERS}(?![\w./+-])",
    rf"(?<![\w.-]){_COMPILERS}'?(?: failed)?: (?:No such file|(?:command )?not found)",
    r"no acceptable C compiler|linker `cc` not found|you need a C compiler",
)
def _no_compiler(_: re.Match[str], given: Circumstances) -> str | None:
    return _add_package("build-essential", given)


@cause(
    r"fatal error: ([\w./+-]+\.h): No such file",
    r"(lib[\w.+-]+): cannot open shared object file(?!: (?!No such))",
    r"Package '?([\w.+-]+)'?,? (?:was not found in the pkg-config|required by .*not found)",
    r"failed to find (libmagic)",
    lasting=True,
)
def _no_library(match: re.Match[str], given: Circumstances) -> str | None:
    # Any other file may be the project's own, or one that a build should have made.
    if (name := _subject(match)) not in _PACKAGES or (
        name == "Python.h" and given.project.machine.python
    ):
        return ""
    return _add_package(_PACKAGES[name], given)


@cause(
    r"Unable to locate package ([\w.+-]+)",
    r"Package '([\w.+-]+)' has no installation",
    in_containers=True,
)
def _no_such_package(match: re.Match[str], given: Circumstances) -> str | None:
    # apt says the same if its lists are missing, as in a step that has not updated them.
    if _subject(match) not in given.project.machine.packages or "Failed to fetch" in given.output:
        return None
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


@cause(r"setuptools-scm was unable to detect version for /app\b")
def _no_version(_: re.Match[str], given: Circumstances) -> str | None:
    if (variable := "SETUPTOOLS_SCM_PRETEND_VERSION") in given.variables:
        return None
    return f'The checkout has no history and no tags. Add {variable} = "0" to [env].'


@cause(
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


@cause(r"Failed (?:to build `|building wheel for )([\w.-]+)(?:==|$)")
def _no_wheel(match: re.Match[str], given: Circumstances) -> str | None:
    # Only a quarrel with Python's C API shows that the version is what stops the build.
    quarrel = r"error: .*(?<!\w)_?Py[A-Z_]|longintrepr\.h: No such|is newer than PyO3's maximum"
    if not re.search(quarrel, given.output):
        return None
    present = _version("python", given)
    older = f"3.{_numbers(present, IMAGE_PYTHON)[1] - 1}"
    return (
        f"{_subject(match)} has no wheel for Python {present}, and does not build with it. Upgrade "
        f'it, or set machine.python to a version that it was released for, such as "{older}".'
    )


@cause(
    rf"raise KeyError\(key\) from None\nKeyError: '{_NAME}'",
    rf'File "<frozen os>", line \d+, in __getitem__\nKeyError: \'{_NAME}\'',
    rf"Set the {_NAME} environment variable",
    rf"(?:key not found: \"|resolve placeholder '){_NAME}\b",
    r"(?i:(?:missing|required|undefined)(?: env(?:ironment)?)? var(?:iable)?s?|variable not found)"
    rf":?[ \n]['\"`]?{_NAME}\b",
    rf"\b{_NAME}(?:: unbound variable| not found\. Declare)",
    # Without an underscore or these words, it may be any term in capitals, such as URL.
    rf"\b(?=\w+_|\w+['\"`]? environment variable){_NAME}['\"`]?(?: environment variable)?"
    r" (?:is (?:required|not set|missing)|must (?:be set|not be empty))",
    lasting=True,
    unless=r"Hash#fetch|optional|skipping|disabl|default|falling back|\binfo\b",
    in_containers=True,
)
def _no_variable(match: re.Match[str], given: Circumstances) -> str | None:
    return _set_variable(_subject(match), given)


def _set_variable(name: str, given: Circumstances) -> str | None:
    if name in given.variables:
        return None
    if services := [f'"{each}"' for each in SERVICES if SERVICES[each].url_variable == name]:
        return f"{name} is not set. Add {' or '.join(services)} to machine.services, which sets it."
    if given.isolated:
        return f"{name} is not set, and an isolated preview gets no secrets. Give it in [env]."
    return f"{name} is not set. Give it in [env], or with `previewer secret set` if it is secret."


@cause(
    r"validation errors? for \w*Settings\n(\w+)\n[Ff]ield required",
    lasting=True,
    in_containers=True,
)
def _no_setting(match: re.Match[str], given: Circumstances) -> str | None:
    remedy = _set_variable(name := _subject(match).upper(), given)
    return remedy and f"{remedy} If the settings have an env_prefix, that goes before {name}."


@cause(
    rf"(?:ECONNREFUSED|dial tcp|Error \d+ connecting to) \[?{_LOCAL}\]?:({'|'.join(_SERVICES)})\b",
    rf"[Cc]onnection to server at \"{_LOCAL}\".{{0,20}}, port ({'|'.join(_SERVICES)}) failed",
    rf"Connection to {_LOCAL}:({'|'.join(_SERVICES)}) refused",
    lasting=True,
)
def _no_service(match: re.Match[str], given: Circumstances) -> str | None:
    service = _SERVICES[_subject(match)]
    return None if {service, "docker"} & given.services else f'Add "{service}" to machine.services.'


@cause(r'^(?:pg_restore: .*|psql:\S+:\d+: )ERROR: +role "[^"]+" does not exist')
def _dump_with_roles(_: re.Match[str], given: Circumstances) -> str | None:
    if any("load-dump" in each.run for each in given.project.steps.values()):
        return None
    return "The SQL names a role of another server. `load-dump` loads a dump without its roles."


@cause(
    r'password authentication failed|FATAL: +(?:role|database) "\w+" does not exist',
    r'^error: database "\w+" does not exist|Access denied for user .*\(using password',
    # A dump may connect to the database that it came from, and an app to a server elsewhere.
    unless=rf'\\connect|pg_restore|server at "(?!{_LOCAL}")',
)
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


@cause("Cannot open database because the directory does not exist")
def _no_database_folder(_: re.Match[str], __: Circumstances) -> str:
    return "SQLite's folder must exist, and git keeps no empty one. Make it in a step, with mkdir."


@cause(r'no such table: \w+|relation "[\w.]+" does not exist|Table \S+ doesn\'t exist')
def _no_tables(_: re.Match[str], given: Circumstances) -> str | None:
    # A step of any name may make tables, and so may the command of a process.
    if re.search(r"(?i)migrat|alembic|\bdb[ :]\w|schema|dump|\.sql\b", given.commands):
        return None
    return "Add a step called migrate, with the command that creates the app's tables."


@cause(
    r"can only install packages when|ERR_PNPM_OUTDATED_LOCKFILE",
    r"lockfile (?:needs to be updated|would have been modified|had changes)",
    r"changed significantly since poetry\.lock",
    in_containers=True,
)
def _stale_lock(_: re.Match[str], __: Circumstances) -> str:
    return "The lock file does not match its manifest. Update it, and commit it."


@cause(r"(?:No module named|Cannot find (?:module|package)) '(@?[\w-][\w./-]*)'", lasting=True)
def _no_module(match: re.Match[str], given: Circumstances) -> str:
    name = _subject(match)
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


@cause(
    r"(?:ENOENT: no such file or directory, \w+|No such file or directory:) '/app/([^'\n]+)'",
    r"(?:Cannot find module|can't open file) '/app/([^'\n]+)'",
    # A program whose interpreter is missing gets the same error, and a link can lead nowhere.
    unless=r"/(?:\.?bin|node_modules)/|spawn|exec",
)
def _no_file(match: re.Match[str], given: Circumstances) -> str | None:
    if _subject(match) in (given.files or ()):
        return None
    return (
        f"The machine has no {_subject(match)}. Its checkout holds only what "
        "is committed, so commit the file, or have a step create it."
    )


@cause(r"does not stay up: ([\w-]+) exited with status 0\.", in_containers=True)
def _not_a_server(match: re.Match[str], _: Circumstances) -> str:
    return (
        f"{_subject(match)} ends without an error. Its command must start a server and stay in the "
        "foreground. A task that ends belongs in [steps], or needs a schedule."
    )


@cause(r"EADDRINUSE|[Aa]ddress already in use")
def _port_taken(_: re.Match[str], given: Circumstances) -> str | None:
    if re.search(r"\.sock(?:et)?\b|\bunix:", given.output):
        return None  # a socket's file that was left behind gives the same error
    return "Two programs want one port. Give each process its own, and have it listen on $PORT."
