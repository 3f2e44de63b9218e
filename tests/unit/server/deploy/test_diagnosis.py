import pytest

from previewer.common.config.settings import Limits
from previewer.server.deploy.diagnosis import MAX_LINE, diagnose
from previewer.server.deploy.listeners import Listeners
from previewer.server.deploy.remedies import Circumstances
from previewer.server.runloop.deadline import DeployFailed
from tests.support.records import project

FAILED = "The step install exited with status 1."
TRACE = "".join(f'  File "/app/x.py", line {n}, in f\n    call_{n}()\n' for n in range(50))
OUT_OF_MEMORY = {"killed_for_memory": lambda: True}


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
    ("ModuleNotFoundError: No module named 'cgi'", "3.12", "python"),
    ('The engine "node" is incompatible with this module. Expected version ">=22".', "22", "node"),
    ('Please upgrade Node.js to a supported version: ">=22.12.0"', "22", "node"),
    ("  code: 'ERR_OSSL_EVP_UNSUPPORTED'", "16", "node"),
    ("Error: connect ECONNREFUSED 127.0.0.1:6379", "redis", "services"),
    ('connection to server at "localhost" (127.0.0.1), port 5432 failed', "postgres", "services"),
    ("Error 111 connecting to localhost:6379. Connection refused.", "redis", "services"),
    ("Package 'x' requires a different Python: 3.13.5 not in '<3.12,>=3.8'", "3.11", "python"),
    ("Python version 3.13.5 is not supported by the project (~3.11).", "3.11", "python"),
    ("error: No interpreter found for Python 3.12 in search path", "3.12", "python"),
    ("Error: DATABASE_URL is not set", "postgres", None),
    ("Error: DATABASE_URL is not set", "mariadb", None),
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
        ("MemoryError", "machine.memory"),
        ("fatal error: odd/thing.h: No such file or directory", None),
        ("Error: conda-forge cannot provide ruby=1", "Correct ruby=1"),
        ("LookupError: setuptools-scm was unable to detect version for /app", "PRETEND_VERSION"),
        ("Error: ENOENT: no such file or directory, open '/app/.env'", "has no .env."),
        ("Error: Cannot find module '/app/dist/main.js'", "has no dist/main.js."),
        ("ModuleNotFoundError: No module named 'requests'", "requests is not in the commit"),
        ('could not translate host name "db" to address', "no host called db"),
        ('FATAL:  role "shop" does not exist', None),
        ("sqlite3.OperationalError: no such table: users", "step called migrate"),
        ("TypeError: Cannot open database because the directory does not exist", "with mkdir"),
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
        "    raise KeyError(key) from None\nKeyError: 'API_KEY'",
        "  File \"<frozen os>\", line 717, in __getitem__\nKeyError: 'API_KEY'",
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
    step = 'steps.install = "curl https://mirror.test/a"'
    remedy = diagnosis("Connection reset by peer", step, private=["mirror.test"]).remedy
    assert "mirror.test" in remedy and "egress.allow_private" in remedy


def test_a_warning_is_no_cause_and_a_cause_does_not_hide_the_last_error():
    assert diagnosis("WARN: SENTRY_DSN is not set\nTypeError: odd").remedy is None
    found = diagnosis("SENTRY_DSN is not set\nError: odd")
    assert found.lines == ("SENTRY_DSN is not set", "Error: odd")


def test_memory_at_the_servers_limit_is_the_operators_to_raise():
    killed = "The step build exited with status 137."
    assert "limits.memory" not in diagnosis("", message=killed, **OUT_OF_MEMORY).remedy
    at_limit = diagnosis("", 'machine.memory = "8GiB"', killed, **OUT_OF_MEMORY)
    assert "limits.memory" in at_limit.remedy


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
        ("00000000:1F40", "", None),
        ("0100007F:1F40\n00000000000000000000000001000000:1F40", "", None),
        ("0100007F:0BB8", "Compiled 3000 modules", None),
        ("0100007F:0BB8", "Connecting to localhost:3000", None),
        ("0100007F:240D", "Debugger listening on ws://127.0.0.1:9229/a", None),
        ("0100007F:0BB8\n0100007F:0BB9", "API on port 3000\nSite on port 3001", None),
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
    ("output", "toml", "given", "remedy"),
    [
        ("g++: fatal error: Killed signal terminated program cc1plus", "", OUT_OF_MEMORY, "memory"),
        ("E: Unable to locate package libfoo", 'machine.packages = ["libfoo"]', {}, "no package"),
        ("fatal: No names found, cannot describe anything.\nexit status 128", "", {}, "no history"),
        (
            "a.c:9:1: error: 'PyThreadState' has no member 'x'\nFailed to build `greenlet==2`",
            "",
            {},
            'such as "3.12"',
        ),
        ('FATAL:  role "shop" does not exist', "", {"variables": {"PREVIEW_DB_NAME"}}, "Point the"),
        (
            'FATAL:  role "shop" does not exist',
            'env.DATABASE_URL = "postgres://shop@localhost/shop"',
            {"variables": {"PREVIEW_DB_NAME"}},
            "Remove it",
        ),
        ("OSError: [Errno 98] Address already in use", "", {}, "Two programs"),
        (
            "/bin/bash: line 1: gunicorn: command not found",
            "",
            {"message": "A process does not stay up: web exited with status 127."},
            ".venv/bin/gunicorn",
        ),
        (
            "/bin/sh: 1: sass: not found\nmake: *** [Makefile:2: css] Error 127",
            "",
            {},
            "not on PATH",
        ),
    ],
)
def test_a_remedy_is_given_with_its_evidence(output, toml, given, remedy):
    assert remedy in diagnosis(output, toml, **given).remedy


DOCKER = 'machine.services = ["docker"]'
PYTHON_3_12 = 'machine.python = "3.12"'
# Output whose words a known cause shares, and the project with which they mean something else.
OTHER_CAUSES = [
    ("inotify_add_watch: No space left on device", ""),
    ("could not resize shared memory segment: No space left on device", ""),
    ("OSError: [Errno 24] Too many open files", 'steps.install = "pnpm install"'),
    ("[ERROR] Worker (pid:7) was sent SIGKILL! Perhaps out of memory?", ""),
    ("Killed", ""),
    ("java.lang.OutOfMemoryError: Metaspace", ""),
    ("smtplib.SMTPAuthenticationError: (535, b'no')", ""),
    ("Error: read ECONNRESET", ""),
    ("Failed to fetch https://mystats.test/a", ""),
    ("Reporting to stats.test\nConnection failed: 127.0.0.1:9200", ""),
    ('could not translate host name "db" to address', DOCKER),
    ("This tool requires Python >=3.9.\nError: odd", ""),
    ("ModuleNotFoundError: No module named 'distutils.core'", 'machine.python = "3.10"'),
    ("This tool requires Node.js 18 or later\nError: odd", ""),
    ('npm error notsup Required: {"node":">=14","npm":">=11"}', ""),
    ('The engine "node" is incompatible with this module. Expected version "<18".', ""),
    ("error: release version 5 not supported", ""),
    ("Preparing release version 21\nError: odd", ""),
    ("make: sass: No such file or directory", ""),
    ("You have to install development tools first.", ""),
    ("a.c:1:10: fatal error: config.h: No such file or directory", ""),
    ("a.c:1:10: fatal error: Python.h: No such file or directory", PYTHON_3_12),
    ("#7 1.2 a.c:1:10: fatal error: lber.h: No such file or directory", DOCKER),
    ("libpq.so.5: cannot open shared object file: Too many open files", ""),
    ("E: Unable to locate package jq", 'steps.install = "sudo apt-get install jq"'),
    ("W: Failed to fetch a\nE: Unable to locate package jq", 'machine.packages = ["jq"]'),
    ("/bin/sh: 1: mvn: not found", DOCKER),
    ("Making a shallow clone of a dependency\nError: odd", ""),
    ("fatal: No names found, cannot describe anything.\nError: odd", ""),
    ("LookupError: setuptools-scm was unable to detect version for /tmp/pip-1", ""),
    (
        "ld: cannot find /a/libpython3.12.a: No such file or directory\nFailed to build `uwsgi==2`",
        "",
    ),
    ("KeyError: 'ENGINE'", ""),
    ("Error: URL is required", ""),
    ("The SECRET_KEY setting must not be empty.", ""),
    ("SENTRY_DSN is not set, skipping\nError: odd", ""),
    ("SENTRY_DSN is not set\nTypeError: odd", ""),
    ("?: (api.W002) settings.EMAIL_HOST is not set, cannot send email\nConflicting migrations", ""),
    ("Error: connect ECONNREFUSED 192.0.2.1:5432", ""),
    ("connecting to localhost:6379\nError: odd", ""),
    ('pg_restore: error: ERROR:  role "shop" does not exist', 'steps.seed = "load-dump"'),
    ('psql:a.sql:9: error: \\connect: FATAL:  database "shop" does not exist', ""),
    ('connection to server at "db.test" failed: FATAL:  password authentication failed', ""),
    ("ERROR 1227 (42000): Access denied for user 'preview'@'%' to database 'mysql'", ""),
    ("sqlite3.OperationalError: unable to open database file", ""),
    ("no such table: users", 'steps.setup = "python manage.py migrate"'),
    ("npm error The `npm ci` command can only install with an existing package-lock.json", ""),
    ("ModuleNotFoundError: No module named 'shop'", ""),
    ("ModuleNotFoundError: No module named 'django.utils.six'", ""),
    ("python: can't open file 'main.py': [Errno 2] No such file or directory", ""),
    ("FileNotFoundError: [Errno 2] No such file or directory: 'pandoc'", ""),
    ("FileNotFoundError: [Errno 2] No such file or directory: '/app/run.sh'", ""),
    ("Error: listen EADDRINUSE: address already in use /tmp/app.sock", ""),
    ("/bin/sh: 1: lsb_release: not found\nError: 127.0.0.1 is odd", ""),
    ("Set the NODE_DEBUG environment variable for more.\nError: odd", ""),
    ("Error: connect ECONNREFUSED 127.0.0.1:6379", 'processes.cache.run = "redis-server"'),
]


@pytest.mark.parametrize(("output", "toml"), OTHER_CAUSES)
def test_no_remedy_is_given_for_words_that_have_another_cause(output, toml):
    given = {
        "blocked": ["stats.test", "smtp.test:587"],
        "variables": {"PREVIEW_DB_NAME"},
        "files": {"src/shop/__init__.py", "run.sh"},
    }
    found = diagnosis(output, toml, **given)
    assert found.remedy is None and found.lines


def test_an_older_python_is_not_told_that_it_has_lost_a_module():
    assert "python =" not in diagnosis("No module named 'cgi'", 'machine.python = "3.10"').remedy


def test_a_missing_module_with_no_remedy_still_ends_the_wait():
    found = diagnosis("ModuleNotFoundError: No module named 'shop'", files={"src/shop.py"})
    assert (found.remedy, found.lasting) == (None, True)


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
