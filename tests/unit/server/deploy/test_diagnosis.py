import pytest

from previewer.common.config.settings import Limits
from previewer.server.deploy.diagnosis import MAX_LINE, diagnose
from previewer.server.deploy.listeners import Listeners
from previewer.server.deploy.remedies import Circumstances
from previewer.server.runloop.deadline import DeployFailed
from tests.support.records import project

FAILED = "The step install exited with status 1."
TRACE = "".join(f'  File "/app/x.py", line {n}, in f\n    call_{n}()\n' for n in range(50))


def diagnosis(output, toml="", message=FAILED, **circumstances):
    given = Circumstances(project(toml), Limits(), **circumstances)
    return diagnose(message, f"{TRACE}{output}\n{TRACE}", given)


# What a tool prints, the remedy, and the setting with which that remedy is no longer given.
CASES = [
    ("error: command 'g++' failed: No such file or directory", "build-essential", "packages"),
    (
        "error: [Errno 2] No such file or directory: 'x86_64-linux-gnu-gcc'",
        "build-essential",
        "packages",
    ),
    ("npm error gyp ERR! stack Error: not found: make", "build-essential", "packages"),
    ("x.h:1:10: fatal error: lber.h: No such file or directory", "libldap-dev", "packages"),
    ("Error: pg_config executable not found.", "libpq-dev", "packages"),
    ("ImportError: libGL.so.1: cannot open shared object file", "libgl1", "packages"),
    ("error: can't find Rust compiler", "rust", "tools"),
    ("/bin/bash: line 1: mvn: command not found", "maven", "tools"),
    ("Your Ruby version is 3.3.8, but your Gemfile specified 3.2.2", "ruby=3.2.2", "tools"),
    ("go: go.mod requires go >= 1.25.0 (running go 1.22.1)", "go=1.25", "tools"),
    ("Fatal error compiling: error: release version 21 not supported", "openjdk=21", "tools"),
    ("ERROR: Package 'x' requires a different Python: 3.13.5 not in '>=3.14'", "3.14", "python"),
    ("and x==6 depends on Python>=3.14, we can conclude", "3.14", "python"),
    ("ModuleNotFoundError: No module named 'distutils'", "3.11", "python"),
    ('The engine "node" is incompatible with this module. Expected version ">=22".', "22", "node"),
    ('Please upgrade Node.js to a supported version: ">=22.12.0"', "22", "node"),
    ("  code: 'ERR_OSSL_EVP_UNSUPPORTED'", "16", "node"),
    ("Error: connect ECONNREFUSED 127.0.0.1:6379", "redis", "services"),
    ('connection to server at "localhost" (127.0.0.1), port 5432 failed', "postgres", "services"),
    ("KeyError: 'DATABASE_URL'", "postgres", None),
]


@pytest.mark.parametrize(("line", "value", "key"), CASES)
def test_a_setting_is_advised_until_the_file_has_it(line, value, key):
    found = diagnosis(line)
    assert found.lines == (line.strip(),) and f'"{value}"' in found.remedy
    if key:
        setting = f'"{value}"' if key in ("python", "node") else f'["{value}"]'
        assert f'"{value}"' not in (diagnosis(line, f"machine.{key} = {setting}").remedy or "")


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("OSError: [Errno 28] No space left on device", "machine.disk, which is 10GiB"),
        ("FATAL ERROR: Allocation failed - JavaScript heap out of memory", "machine.memory"),
        ("Error: EMFILE: too many open files, open 'a'", "fewer at a time"),
        ("g++: fatal error: Killed signal terminated program cc1plus", "machine.memory"),
        ("\N{MULTIPLICATION SIGN} Failed to build `greenlet==2.0.2`", 'such as "3.12"'),
        ("fatal error: odd/thing.h: No such file or directory", "package that has odd/thing.h"),
        ("/bin/bash: line 1: gunicorn: command not found", ".venv/bin/gunicorn"),
        ("E: Unable to locate package libfoo", "no package libfoo"),
        ("Error: conda-forge cannot provide ruby=1", "Correct ruby=1"),
        ("LookupError: setuptools-scm was unable to detect version for /app", "PRETEND_VERSION"),
        ("fatal: No names found, cannot describe anything.", "no history"),
        ("Error: ENOENT: no such file or directory, open '/app/.env'", "has no .env."),
        ("Error: Cannot find module '/app/dist/main.js'", "has no dist/main.js."),
        ("ModuleNotFoundError: No module named 'requests'", "requests is neither"),
        ('could not translate host name "db" to address', "no host called db"),
        ('FATAL:  role "shop" does not exist', None),
        ("sqlite3.OperationalError: no such table: users", "step called migrate"),
        ("sqlite3.OperationalError: unable to open database file", "with mkdir"),
        ("ERR_PNPM_OUTDATED_LOCKFILE Cannot install", "lock file"),
    ],
)
def test_each_known_cause_has_its_line_and_remedy(line, remedy):
    found = diagnosis(line)
    assert found.lines == (line,)
    assert found.remedy is None if remedy is None else remedy in found.remedy


@pytest.mark.parametrize(
    "output",
    [
        "KeyError: 'API_KEY'",
        "ImproperlyConfigured: Set the API_KEY environment variable",
        "UndefinedValueError: API_KEY not found. Declare it as envvar",
        "bash: line 1: API_KEY: unbound variable",
        "error: Environment variable not found: API_KEY.",
        "Missing environment variables:\n    API_KEY: undefined",
        "1 validation error for Settings\napi_key\n  Field required [type=missing]",
        "required variable API_KEY is missing a value",
        'key not found: "API_KEY" (KeyError)',
    ],
)
def test_a_missing_variable_is_named_unless_it_has_a_value(output):
    assert "API_KEY is not set" in diagnosis(output).remedy
    assert "no secrets" in diagnosis(output, isolated=True).remedy
    assert diagnosis(output, variables={"API_KEY"}).remedy is None


def test_a_refused_host_is_blamed_only_for_a_failure_of_the_network():
    blocked = ["stats.test", "cdn.test"]
    assert diagnosis("SyntaxError: x", blocked=blocked).remedy is None
    failure = "getaddrinfo ENOTFOUND cdn.test"
    assert "reach cdn.test. Add it to egress.allow." in diagnosis(failure, blocked=blocked).remedy
    assert "default branch" in diagnosis(failure, blocked=blocked, isolated=True).remedy
    dumped = {"blocked": blocked, "variables": {"PREVIEW_DUMP"}}
    assert "since it has a dump" in diagnosis(failure, **dumped).remedy
    assert "dump" not in diagnosis(failure, "egress.allow = []", **dumped).remedy
    overridden = diagnosis(failure, blocked=blocked, egress_is_overridden=True)
    assert "`previewer egress`" in overridden.remedy
    remedy = diagnosis("Connection reset by peer", private=["mirror.test"]).remedy
    assert "mirror.test" in remedy and "egress.allow_private" in remedy


def test_a_warning_is_no_cause_and_a_cause_does_not_hide_the_last_error():
    assert diagnosis("WARN: SENTRY_DSN is not set\nTypeError: odd").remedy is None
    found = diagnosis("SENTRY_DSN is not set\nTypeError: odd")
    assert found.lines == ("SENTRY_DSN is not set", "TypeError: odd")


def test_memory_at_the_servers_limit_is_the_operators_to_raise():
    killed = "The step build exited with status 137."
    assert "limits.memory" not in diagnosis("", message=killed).remedy
    assert "limits.memory" in diagnosis("", 'machine.memory = "8GiB"', killed).remedy


def test_a_process_that_ends_without_an_error_is_told_to_stay():
    ended = "A process does not stay up: web exited with status 0."
    assert "web ends without an error" in diagnosis("", message=ended).remedy


def test_an_unknown_cause_gives_its_errors_once_each_and_keeps_the_hint():
    crash = "2026-01-01 10:00:00.000000001  TypeError: odd\n    at f (x.js)\nnpm error code 1\n"
    failure = diagnosis(crash * 3).explain(DeployFailed(FAILED, "A hint."))
    assert str(failure) == f"{FAILED}\n\n    TypeError: odd\n\nA hint."


def test_endless_output_gives_a_short_error():
    found = diagnosis("\n".join(f"error {n} {'x' * 5000}" for n in range(50)))
    assert [line[:8] for line in found.lines] == ["error 0 ", "error 1 ", "error 48", "error 49"]
    assert {len(line) for line in found.lines} == {MAX_LINE}


@pytest.mark.parametrize(
    ("sockets", "output", "remedy"),
    [
        ("00000000:0016\n0100007F:0BB8", "Ready on http://localhost:3000", "on port 3000."),
        ("00000000:0016\n0100007F:0BB8", "Took 13000 ms, on 22 threads", None),
        ("00000000000000000000000001000000:1F40", "", "on ::1 alone"),
        ("0101007F:1F40", "", "on 127.0.1.1 alone"),
    ],
)
def test_a_process_that_listens_elsewhere_is_told_where(sockets, output, remedy):
    found = Listeners.parse(f"{sockets}\nticks 5\n").remedy(project(""), "web", output)
    assert found is None if remedy is None else remedy in found


@pytest.mark.parametrize(
    "output",
    [
        "Error: Invalid greeting. response=554 5.7.1 previewer blocked mail to smtp.test.",
        "smtplib.SMTPServerDisconnected: Connection unexpectedly closed",
    ],
)
def test_blocked_mail_is_answered_with_the_service_that_captures_it(output):
    remedy = diagnosis(output, blocked=["stats.test", "smtp.test:587"]).remedy
    assert "mail to smtp.test:587. " in remedy and 'services = ["mail"]' in remedy
    assert diagnosis(output).remedy is None
    assert diagnosis("Connection reset by peer", blocked=["smtp.test:587"]).remedy is None


@pytest.mark.parametrize(
    ("machine", "remedy"),
    [
        ('services = ["postgres"]', 'Add "postgresql-17-postgis-3" to machine.packages.'),
        ('services = ["postgres=16"]', 'PostGIS needs plain "postgres" in machine.services, and'),
        ('services = ["postgres"], packages = ["postgresql-17-postgis-3"]', None),
        ('services = ["postgres", "docker"]', None),
        ("services = []", None),
    ],
)
def test_postgis_is_named_only_where_its_package_would_mend_it(machine, remedy):
    found = diagnosis('ERROR:  extension "postgis" is not available', f"machine = {{{machine}}}")
    assert found.remedy is None if remedy is None else found.remedy.startswith(remedy)


def test_a_dumps_missing_role_is_not_blamed_on_the_apps_settings():
    output = 'pg_restore: error: could not execute query: ERROR:  role "reader" does not exist'
    assert "`load-dump`" in diagnosis(output, variables={"PREVIEW_DB_NAME"}).remedy
