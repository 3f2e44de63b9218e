"""A Compose file, run in Docker. Compose itself resolves its variables, includes and overrides.

Unasked, `init` takes this only if the app is of no other stack, or needs a server that is no
service of the machine, such as RabbitMQ.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from previewer.cli.init import variables
from previewer.cli.init.app import App, Rank
from previewer.cli.init.containers.compose import FILES, OVERRIDES, keys_of
from previewer.cli.init.containers.dockerfile import NOT_WEB
from previewer.cli.init.folder import Document, Folder
from previewer.cli.init.settings import RESERVED

FORWARDED_PORT = 18080
MAX_URLS = 10
MAX_COPIED = 500
RESOLVE_SECONDS = 20

# previewer's PORT would take the place of the project's own in ${PORT:-8080}.
_COMPOSE = "env -u PORT docker compose"
_FIRST_WEB_PORT = (
    "[.services[]] | sort_by(.build == null) | [.[].ports[]? "
    f"| select(.published and (.target | IN({', '.join(map(str, NOT_WEB))}) | not))][0].published"
)


def inspect(folder: Folder) -> App | None:
    if not (file := folder.has(*FILES)):
        return None
    document = folder.yaml(file)
    services = _active(document)
    builds = document["include"] or any(
        each["build"] or each["extends"] for each in services.values()
    )
    rank = Rank.CONTAINER if builds else Rank.LAST_RESORT
    app = App(folder, "Compose", rank, in_container=True, memory=2, databases=None)
    app.services.append("docker")
    _add_dotenv(app)
    required = re.findall(
        r"(?<!\$)\$\{(\w+)(?::?\?[^}]*)?\}", re.sub(r"(?m)^\s*#.*", "", folder.read(file))
    )
    app.needs = dict.fromkeys(required, file)
    build = f"{_COMPOSE} pull --quiet --ignore-buildable && {_COMPOSE} build"
    app.step("build", build, "Docker's own cache makes this quick when little changed.")

    up = f"{_COMPOSE} up --remove-orphans --timeout 5"
    resolved = document if _is_plain(folder, document) else _resolve(folder)
    if resolved is None:
        find = f"{_COMPOSE} config --format json | jq -er '{_FIRST_WEB_PORT}'"
        forward = f"port=$({find}); exec socat TCP-LISTEN:$PORT,fork,reuseaddr TCP:127.0.0.1:$port"
        app.serve(
            forward,
            FORWARDED_PORT,
            "Passes requests on to the first web port that Compose publishes.",
        )
        app.process("compose", up)
        return app
    services = _active(resolved)
    built_first = sorted(services, key=lambda name: not services[name]["build"])
    ports = {name: port for name in built_first if (port := _web_port(services[name]))}
    if not ports:
        app.gaps.append("Publish a fixed port of the app's service, and give it to processes.web.")
    for name, port in list((ports or {"web": 8000}).items())[:MAX_URLS]:
        app.process(
            name, None if app.processes else up, "Only the ports in this file get a URL.", port=port
        )
    return app


def _active(document: Document) -> dict[str, Document]:
    merged = {
        name: Document({key: each.value for key, each in keys_of(service).items()})
        for name, service in document["services"].table.items()
    }
    return {name: service for name, service in merged.items() if not service["profiles"].items}


def _add_dotenv(app: App) -> None:
    """Add a step that writes .env from its example. Compose reads .env, and may pass it on."""
    if not app.folder.has(".env") and (example := variables.example_file(app.folder)):
        names = "|".join(n for n in variables.declared(app.folder) if not RESERVED.fullmatch(n))
        run = f"{{ cat {example}; echo; env | sed -En '/^({names})=/p'; }} >.env"
        app.step("settings", run, "The example, with the values from [env] and secrets after it.")


def _is_plain(folder: Folder, document: Document) -> bool:
    """Whether the one file says outright which ports it publishes."""
    for service in _active(document).values():
        texts = [
            each.text for port in service["ports"].items for each in (port, *port.table.values())
        ]
        if service["extends"] or "$" in "".join(texts):
            return False
    return not (
        document["include"]
        or any(each["<<"] for each in document["services"].table.values())
        or folder.has(*OVERRIDES)
        or "COMPOSE_" in folder.read(".env", variables.example_file(folder))
    )


def _resolve(folder: Folder) -> Document | None:
    """Return the configuration as this computer's Compose resolves it, or None if it cannot.

    `config` starts nothing, and needs no daemon.
    """
    root = folder.top
    wanted = [name for name in sorted(root.files) if re.search(r"\.ya?ml$|(^|[/.])env\b", name)]
    with tempfile.TemporaryDirectory() as copy:
        # In the copy, Compose sees what the machine will: no ignored file, and none of this shell's
        # variables.
        for name in filter(root.has, wanted[:MAX_COPIED]):
            Path(copy, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root.root / name, Path(copy, name))
        here = Path(copy, folder.name)
        (here / ".env").write_text(folder.read(".env", variables.example_file(folder)), "utf-8")
        env = {
            name: os.environ[name]
            for name in ("PATH", "HOME", "DOCKER_CONFIG")
            if name in os.environ
        }
        env |= {"COMPOSE_EXPERIMENTAL_GIT_REMOTE": "0", "COMPOSE_EXPERIMENTAL_OCI_REMOTE": "0"}
        for program in (["docker", "compose"], ["docker-compose"]):
            with suppress(OSError, subprocess.SubprocessError, ValueError):
                command = [*program, "config", "--format", "json"]
                done = subprocess.run(
                    command,
                    cwd=here,
                    env=env,
                    capture_output=True,
                    timeout=RESOLVE_SECONDS,
                    check=True,
                )
                return Document(json.loads(done.stdout))
    return None


def _web_port(service: Document) -> int | None:
    for each in service["ports"].items:
        text = (
            each.text
            or f"{each['published'].text}:{each['target'].text}/{each['protocol'].text or 'tcp'}"
        )
        if pair := re.search(r"(?<![\d.-])(\d{1,5}):(\d{1,5})(/tcp)?$", text):
            published, target = int(pair[1]), int(pair[2])
            if 0 < published < 65536 and published not in NOT_WEB and target not in NOT_WEB:
                return published
    return None
