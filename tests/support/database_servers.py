"""Real PostgreSQL and MariaDB servers, each on a private socket, in the place of machines."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from previewer.server.comparisons.measure import compare
from tests.support.comparing import migrate_file, reader

ENGINES = ("postgres", "mariadb", "sqlite")


class ScriptFailed(Exception):
    pass


class Servers(ExitStack):
    """Each server starts on first use, and ends with the `with` block."""

    def __init__(self):
        super().__init__()
        self._started = {}

    def migrate(self, engine, schema, migration):
        """Return the changes of each database that has tables. Each statement commits by itself.

        MariaDB runs `schema` twice, with its clock stopped, so that script may draw nothing random.
        """
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            if engine == "sqlite":
                return migrate_file(scratch, schema, migration)
            server = self.server(engine)
            server.load(schema)
            # A comparison opens the earlier side, then the later, and then the earlier again.
            turns = [
                ("before", lambda: None),
                ("after", lambda: server.run(migration)),
                ("before", lambda: server.go_back(schema)),
            ]

            @contextmanager
            def open_side(side):
                expected, prepare = turns.pop(0)
                assert side == expected, "The sides were opened in another order."
                prepare()
                yield reader(scratch, [engine], variables=server.variables)

            databases = compare(open_side, scratch, lambda: None)[0]
            return [each for each in databases if each.tables or each.unmeasured]

    def server(self, engine):
        if engine not in self._started:
            folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix=f"{engine}-")))
            server = {"postgres": _Postgres, "mariadb": _MariaDB}[engine](folder)
            self.callback(server.stop)
            server.start()
            self._started[engine] = server
        return self._started[engine]


class _Server:
    def __init__(self, folder):
        self.folder, self._process, self._user = folder, None, {}
        # No variable of the caller's may lead a client to another server.
        self.variables = {"PATH": f"{os.environ['PATH']}:/usr/sbin", "LC_ALL": "C.UTF-8"}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def stop(self):
        if self._process:
            self._process.send_signal(self.stop_signal)
            self._process.wait()

    def _call(self, command, script=""):
        options = {"env": self.variables, "cwd": self.folder, **self._user}
        done = subprocess.run(command, input=script.encode(), capture_output=True, **options)
        if done.returncode:
            raise ScriptFailed((done.stderr or done.stdout).decode(errors="replace")[-1000:])

    def _serve(self, command, client):
        # The server also ends if the tests are killed.
        tied = ["setpriv", f"--pdeathsig={self.stop_signal.name}", *command]
        with (log := self.folder / "log").open("w") as output:
            options = {"env": self.variables, "cwd": self.folder, **self._user}
            self._process = subprocess.Popen(tied, stdout=output, stderr=output, **options)
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return self._call(client, "SELECT 1")
            except ScriptFailed:
                time.sleep(0.05)
        raise RuntimeError(f"{command[0]} did not start: {log.read_text()}")


class _Postgres(_Server):
    """The earlier side is a hidden copy, which has the same object ids and write-ahead log."""

    stop_signal = signal.SIGQUIT
    _PSQL = ("psql", "-Xq", "-vON_ERROR_STOP=1", "--username=preview")

    def start(self):
        versions = Path("/usr/lib/postgresql").glob("*/bin/initdb")
        programs = max(versions, key=lambda each: float(each.parts[-3])).parent
        self.variables["PATH"] = f"{programs}:{self.variables['PATH']}"
        self.variables["PGHOST"] = str(self.folder)
        self._call(["initdb", "--auth=trust", "--no-sync", "--username=preview", "data"])
        settings = ["--listen_addresses=", "--fsync=off", "--autovacuum=off", "--timezone=UTC"]
        settings += ["--shared_buffers=32MB", "--dynamic_shared_memory_type=mmap"]
        command = ["postgres", "-D", "data", "-k", str(self.folder), *settings]
        self._serve(command, [*self._PSQL, "template1"])
        self.run("DROP DATABASE postgres", "template1")

    def run(self, script, database="app"):
        self._call([*self._PSQL, database], script)

    def load(self, schema):
        drop = "DROP DATABASE IF EXISTS app (FORCE); DROP DATABASE IF EXISTS earlier;"
        self.run(f"{drop} CREATE DATABASE app TEMPLATE template0", "template1")
        self.run(schema)
        self.run("CREATE DATABASE earlier TEMPLATE app ALLOW_CONNECTIONS false", "template1")

    def go_back(self, schema):
        swap = "DROP DATABASE app (FORCE); ALTER DATABASE earlier RENAME TO app;"
        self.run(f"{swap} ALTER DATABASE app ALLOW_CONNECTIONS true", "template1")


class _MariaDB(_Server):
    """The earlier side is loaded anew, since MariaDB cannot copy a database."""

    stop_signal = signal.SIGKILL

    def start(self):
        # The system's option files name the system's socket, and they outrank the environment.
        place = ["--no-defaults", f"--socket={self.folder}/socket"]
        for name in ("mariadb", "mariadb-dump"):
            (wrapper := self.folder / name).write_text(
                f'#!/bin/sh\nexec {shutil.which(name)} {" ".join(place)} --user=root "$@"\n'
            )
            wrapper.chmod(0o755)
        self.variables["PATH"] = f"{self.folder}:{self.variables['PATH']}"
        settings = [f"--datadir={self.folder}/data", f"--tmpdir={self.folder}", "--skip-networking"]
        settings += ["--debug-no-sync", "--innodb-flush-method=nosync"]
        settings += ["--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0"]
        settings += ["--innodb-log-file-size=32M", "--innodb-file-per-table=0"]
        settings += ["--character-set-server=utf8mb4", "--default-time-zone=+00:00"]
        accounts = ["--skip-test-db", "--auth-root-authentication-method=normal"]
        self._call(["mariadb-install-db", "--no-defaults", *settings, *accounts])
        self._serve(["mariadbd", *place, *settings], ["mariadb"])
        self.run("GRANT ALL ON *.* TO preview@localhost IDENTIFIED BY 'preview'", "mysql")

    def run(self, script, database="app"):
        self._call(
            ["mariadb", "--default-character-set=utf8mb4", "--binary-mode", database], script
        )

    def load(self, schema):
        fresh = "DROP DATABASE IF EXISTS app; CREATE DATABASE app; USE app;"
        self.run(f"{fresh} SET timestamp = 1700000000;\n{schema}", "mysql")

    go_back = load
