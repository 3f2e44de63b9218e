"""Projects that Docker builds and runs: a Compose file, or a Dockerfile alone."""

import re
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError, model_validator

from previewer.errors import Invalid
from previewer.scaffold.draft import Draft, Folder

_COMPOSE_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
# Databases, queues, mail and debuggers. None of them should get a URL.
_NOT_WEB = {22, 25, 1025, 1433, 3306, 5432, 5672, 5678, 6379, 9092, 9200, 9229, 11211, 27017}


class _Port(BaseModel):
    target: int
    published: int | str = ""


class _Service(BaseModel):
    build: object = None
    ports: list[str | int | _Port] = []
    profiles: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _merge_anchor(cls, keys: Any) -> Any:
        shared = keys.get("<<") if isinstance(keys, dict) else None
        return shared | keys if isinstance(shared, dict) else keys

    def web_port(self) -> int | None:
        for each in self.ports:
            text = f"{each.published}:{each.target}" if isinstance(each, _Port) else str(each)
            pair = re.search(
                r"(\d+):(\d+)(/tcp)?$", re.sub(r"\$\{\w+:?-(\d+)\}", r"\1", text.strip())
            )
            if pair and _NOT_WEB.isdisjoint((int(pair[1]), int(pair[2]))):
                return int(pair[1])
        return None


class _Compose(BaseModel):
    services: dict[str, _Service] = {}


def add_compose(draft: Draft, folder: Folder, *, if_it_builds: bool) -> bool:
    if not (name := folder.has(*_COMPOSE_FILES)):
        return False
    services = {key: each for key, each in _services(folder, name).items() if not each.profiles}
    if if_it_builds and not any(each.build for each in services.values()):
        return False
    _use_docker(draft, "Compose")
    build = "docker compose pull --quiet --ignore-buildable && docker compose build"
    draft.step(folder, "build", build, "Docker's own cache makes this quick when little changed.")
    built_first = sorted(services, key=lambda key: not services[key].build)
    ports = {key: port for key in built_first if (port := services[key].web_port())}
    if not ports:
        draft.gaps.append("Publish a fixed port in compose.override.yaml, and give it here.")
    run: str | None = "docker compose up --remove-orphans --timeout 5"
    for key, port in (ports or {"web": 8000}).items():
        draft.process(folder, key, run, "Only the ports in this file get a URL.", port=port)
        run = None
    return True


def add_dockerfile(draft: Draft, folder: Folder) -> bool:
    if not folder.has("Dockerfile"):
        return False
    _use_docker(draft, "a Dockerfile")
    exposed = re.findall(r"^\s*EXPOSE\s+(\d+)", folder.read("Dockerfile"), re.I | re.M)
    if not (ports := [int(each) for each in exposed if int(each) not in _NOT_WEB]):
        draft.gaps.append("Change the port, unless the container listens on $PORT or on that one.")
    draft.step(folder, "build", "docker build --tag app .")
    run = (
        "docker rm --force app &>/dev/null; "
        "docker run --name app --init --network host --env PORT --env PREVIEW_URL app"
    )
    comment = "Each deploy makes a new container. Add --volume for data, and --env for variables."
    draft.process(folder, "web", run, comment, port=ports[0] if ports else 8000)
    return True


def _use_docker(draft: Draft, kind: str) -> None:
    draft.steps.clear()
    draft.gaps.clear()
    draft.found, draft.services, draft.machine = [kind], ["docker"], {"memory": "2GiB"}


def _services(folder: Folder, name: str) -> dict[str, _Service]:
    try:
        # Every value stays text, or YAML 1.1 would read 80:22 as one number in base 60.
        document = yaml.load(folder.read(name), yaml.BaseLoader)
        return _Compose.model_validate(document or {}).services
    except (yaml.YAMLError, ValidationError, RecursionError) as error:
        reason = " ".join(str(error).split())[:300]
        raise Invalid(f"{name} cannot be read: {reason}", "Try `docker compose config`.") from None
