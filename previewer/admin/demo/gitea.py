"""A real Gitea on loopback, with an organisation, a maintainer and an account for previewer."""

import asyncio
import configparser
import fcntl
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from previewer.admin.demo.git import BareRepository, Files, files_in
from previewer.admin.demo.gitea_state import GiteaRepo
from previewer.admin.demo.github_state import MAINTAINER
from previewer.admin.demo.installation import free_port
from previewer.common.errors import Unavailable
from previewer.server.forges.gitea import installation
from previewer.server.forges.gitea.api import Api

VERSION = "1.25.5"
ORGANISATION = "acme"
ACCOUNT = "previewer"
START_SECONDS = 120


def install_gitea(cache: Path) -> Path:
    """Return Gitea's program, which the first call fetches from conda-forge into the cache."""
    folder = cache / f"gitea-{VERSION}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "gitea.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with TemporaryDirectory(dir=cache) as scratch:
                asyncio.run(_fetch(Path(scratch)))
                Path(scratch, "prefix").rename(folder)
    return folder / "bin/gitea"


async def _fetch(scratch: Path) -> None:
    from rattler import Gateway, Subdir, install

    try:
        # It needs only git, which the host has.
        found = await Gateway(cache_dir=scratch / "index").query(
            ["conda-forge"], [Subdir.current()], [f"gitea=={VERSION}"], recursive=False
        )
        record = next(each for records in found for each in records)
        await install([record], scratch / "prefix", cache_dir=scratch, show_progress=False)
    except Exception as error:  # rattler's errors have no common class
        raise Unavailable(
            f"Gitea {VERSION} could not be fetched from conda-forge: {error}",
            "Check this computer's network. The demo needs none without --forge gitea.",
        ) from error


class LocalGitea:
    """A Gitea that runs inside a `with` block, and leaves no process or file."""

    repo_class = GiteaRepo

    def __init__(self, folder: Path, program: Path, path: str = "") -> None:
        self._folder = folder
        self._program = program
        self._port = free_port()
        self._stack = ExitStack()
        self.url = f"http://127.0.0.1:{self._port}{path}"
        # Every account has this password.
        self.password = secrets.token_hex(6)
        self.sections: dict[str, dict[str, str]] = {
            "server": {
                "HTTP_ADDR": "127.0.0.1",
                "HTTP_PORT": str(self._port),
                "ROOT_URL": f"{self.url}/",
                "LOCAL_ROOT_URL": f"{self.url}/",
                "USE_SUB_URL_PATH": "true",
                "DISABLE_SSH": "true",
                "LFS_START_SERVER": "true",
                "OFFLINE_MODE": "true",
            },
            "database": {"DB_TYPE": "sqlite3", "SQLITE_JOURNAL_MODE": "WAL"},
            "security": {"INSTALL_LOCK": "true", "PASSWORD_HASH_ALGO": "pbkdf2_v1"},
            "service": {"DISABLE_REGISTRATION": "true"},
            "webhook": {"ALLOWED_HOST_LIST": "loopback"},
            "queue": {"TYPE": "channel"},
            "cron.update_checker": {"ENABLED": "false"},
            "actions": {"ENABLED": "false"},
            "log": {"LEVEL": "Warn"},
        }

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._start(stack)
            self._populate()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def api(self, login: str = MAINTAINER) -> Api:
        return self._site.with_password(login, self.password)

    def add_account(self, login: str) -> None:
        account = {"username": login, "email": f"{login}@example.com", "password": self.password}
        self.api().write("POST", "/admin/users", object, account | {"must_change_password": False})

    def connect(self, server_url: str) -> dict[str, object]:
        """Make what `previewer setup` makes, and return the table `[gitea]`."""
        api, secret = self.api(ACCOUNT), secrets.token_hex()
        installation.replace_hook(api, f"/orgs/{ORGANISATION}", server_url, secret)
        return {
            "url": self.url,
            "token": installation.make_token(api),
            "webhook_secret": secret,
            "repositories": [f"{ORGANISATION}/*"],
            **installation.make_oauth_client(api, server_url).model_dump(),
        }

    def create_repository(self, full_name: str, files: Files | Path) -> GiteaRepo:
        owner, _, name = full_name.partition("/")
        body = {"name": name, "default_branch": "main"}
        self.api().write("POST", f"/orgs/{owner}/repos", object, body)
        bare = BareRepository(self._folder / secrets.token_hex(4))
        repo = self.repo_class(self.api, self.url, self.password, full_name, bare)
        repo.push("main", files_in(files) if isinstance(files, Path) else files, "Begin")
        return repo

    def _start(self, stack: ExitStack) -> None:
        # Gitea refuses to be root, and the caller's folder may be closed to everyone else.
        home = Path(stack.enter_context(TemporaryDirectory(prefix="gitea-", dir="/var/tmp")))
        user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        ini = configparser.ConfigParser(interpolation=None)
        ini.optionxform = str  # type: ignore[assignment,method-assign]
        ini.read_dict({"DEFAULT": {"RUN_USER": user.pw_name}, **self.sections})
        with (home / "app.ini").open("w") as file:
            ini.write(file)
        for each in (home, home / "app.ini"):
            shutil.chown(each, user.pw_uid)
        ids = (f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups")
        command = ["setpriv", "--pdeathsig=TERM", *(ids if os.geteuid() == 0 else ())]
        command += ["env", "-i", f"-C{home}", f"HOME={home}", f"USER={user.pw_name}"]
        command += ["PATH=/usr/local/bin:/usr/bin:/bin", str(self._program)]
        command += ["--work-path", str(home), "--config", str(home / "app.ini")]
        self._folder.mkdir(parents=True, exist_ok=True)
        log = stack.enter_context((self._folder / "gitea.log").open("ab"))
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen([*command, "web"], start_new_session=True, **streams)
        stack.callback(_end, process)
        self._site = Api(self.url)
        self._await_start(process)
        admin = ["admin", "user", "create", "--admin", "--must-change-password=false"]
        admin += [f"--username={MAINTAINER}", f"--email={MAINTAINER}@example.com"]
        subprocess.run([*command, *admin, f"--password={self.password}"], check=True, **streams)

    def _await_start(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(Unavailable):
                self._site.is_public("/version")
                return
            time.sleep(0.1)
        said = (self._folder / "gitea.log").read_text(errors="replace")[-2000:]
        raise Unavailable("Gitea did not start.", f"Its log ends:\n{said}")

    def _populate(self) -> None:
        api = self.api()
        self.add_account(ACCOUNT)
        api.write("POST", "/orgs", object, {"username": ORGANISATION})
        (owners,) = api.get(f"/orgs/{ORGANISATION}/teams", list[dict[str, Any]])
        api.write("PUT", f"/teams/{owners['id']}/members/{ACCOUNT}", object)


def _end(process: subprocess.Popen[bytes]) -> None:
    """Kill Gitea with its hooks and gits. Its data is thrown away, so nothing needs saving."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
