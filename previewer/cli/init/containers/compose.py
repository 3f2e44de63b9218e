"""Reading a Compose file's services, and what each of them is."""

import posixpath
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache

from previewer.cli.init import variables
from previewer.cli.init.containers import dockerfile, image
from previewer.cli.init.containers.dockerfile import absolute, expand, web_ports
from previewer.cli.init.containers.image import Image
from previewer.cli.init.folder import Document, Folder
from previewer.cli.init.variables import Variable
from previewer.common.errors import Invalid

FILES = [f"{name}.{end}" for name in ("compose", "docker-compose") for end in ("yaml", "yml")]
OVERRIDES = [each.replace(".", ".override.") for each in FILES]
MAX_SERVICES = 50
MAX_INCLUDED = 10
MAX_VOLUMES = 50

PROXY, TOOL = "proxy", "tool"
# By the name of the image. All but the last two roles are services of the machine.
_ROLES = {
    "postgres": r"postgres(ql)?|postgis|pgvector|pgautoupgrade",
    "mariadb": r"(mysql|mariadb|percona)(-server)?",
    "redis": r"redis(-stack(-server)?)?|valkey|keydb|dragonfly",
    "mail": r"mail(hog|pit|catcher|dev|crab)|smtp(4dev)?|inbucket|postfix|exim.*",
    "s3": r"minio|garage|seaweedfs|rustfs|s3mock|localstack",
    PROXY: r"nginx.*|caddy.*|traefik|haproxy|httpd|openresty|pgbouncer",
    TOOL: r"mc|aws-cli|busybox|alpine|certbot|watchtower|adminer|flower|playwright|.*backup.*",
}
_FOR_DEVELOPERS = re.compile(r"(^|[_-])(tests?|e2e|playwright|cypress|docs|storybook|lint)$")


@dataclass
class Service:
    name: str
    source: str  # the file that describes it
    image_name: str = ""
    context: Folder | None = None  # None if its image is not built here
    image: Image = field(default_factory=lambda: Image(dockerfile.Stage("")))
    entrypoint: str = ""
    command: str = ""
    working_dir: str = ""
    env: dict[str, Variable] = field(default_factory=dict)
    ports: list[int] = field(default_factory=list)  # inside the container
    volumes: list[str] = field(default_factory=list)
    mounts: dict[str, str] = field(default_factory=dict)  # the checkout's folders, by target
    needs: list[str] = field(default_factory=list)
    runs_once: bool = False

    @property
    def base(self) -> str:
        """The image that it runs, or that its own is built on."""
        return self.image.stage.base if self.context else self.image_name

    @property
    def role(self) -> str | None:
        """What it is, or None for an app and for any program that is not known."""
        if self.context and _FOR_DEVELOPERS.search(self.name.lower()):
            return TOOL
        name = re.split("[:@]", posixpath.basename(self.base))[0]
        role = next((key for key, names in _ROLES.items() if re.fullmatch(names, name)), None)
        return None if self.context and role == TOOL else role

    @property
    def workdir(self) -> str:
        return absolute(self.image.stage.workdir, self.working_dir)

    @property
    def start(self) -> str:
        """The command line that its container runs."""
        command = self.command or ("" if self.entrypoint else self.image.stage.command)
        return f"{self.entrypoint or self.image.stage.entrypoint} {command}".strip()

    def build(self, context: Folder, file: str = "", target: str = "") -> None:
        self.context = context
        if not file:
            file = context.has(*dockerfile.NAMES, *dockerfile.ELSEWHERE) or ""
            if _copies_from_top(context, file):
                context, file = context.top, (context / file).name
        self.image = image.build(context, file, target, self.mounts)


def _copies_from_top(folder: Folder, file: str) -> bool:
    """Whether a folder's Dockerfile copies files by their paths from the repository's top."""
    copies = (each for stage in dockerfile.read(folder, file).stages for each in stage.copies)
    sources = (each.source.removeprefix("./") for each in copies if each.stage is None)
    return folder.name != "." and any(
        each.startswith(f"{folder.name}/") and not (folder / each).is_tracked for each in sources
    )


def services(root: Folder) -> list[Service]:
    """Return the services that `docker compose up` would start."""
    known = {name: each.example for name, each in variables.declared(root).items()}
    files = [each for each in (root.has(*FILES), root.has(*OVERRIDES)) if each]
    merged: dict[str, tuple[str, dict[str, Document]]] = {}
    read = cache(root.yaml)
    for file in files:  # which grows, by the files that are included
        document = read(file)
        for each in document["include"].items:
            path = posixpath.join(posixpath.dirname(file), each.text or each["path"].text)
            files += [path] if len(files) < MAX_INCLUDED else []
        for name, service in list(document["services"].table.items())[:MAX_SERVICES]:
            source, earlier = merged.get(name, (file, {}))
            merged[name] = source, _merge(earlier, _extended(service, file, read))
    found = [
        _service(name, file, keys, root / posixpath.dirname(file), known)
        for name, (file, keys) in list(merged.items())[:MAX_SERVICES]
        if not keys.get("profiles")
    ]
    needs = (keys.get("depends_on", Document()).table for _, keys in merged.values())
    awaited = {
        n for one in needs for n, need in one.items() if "completed" in need["condition"].text
    }
    for one in found:
        one.runs_once |= one.name in awaited
    return found


def keys_of(mapping: Document) -> dict[str, Document]:
    """Return a mapping's entries, with those that YAML's `<<` merges into it."""
    entries: dict[str, Document] = {}
    for each in (*reversed(mapping["<<"].items[:MAX_INCLUDED]), mapping["<<"], mapping):
        entries |= each["<<"].table | each.table
    return {key: value for key, value in entries.items() if key != "<<"}


def _extended(
    service: Document, file: str, read: Callable[[str], Document], depth: int = 0
) -> dict[str, Document]:
    """Return a service's keys, over those of the services that it extends."""
    keys = keys_of(service)
    if not (base := keys.get("extends")):
        return _merge({}, keys)
    if depth == MAX_INCLUDED:
        message = f"{file} has `extends` in a circle, or more than {MAX_INCLUDED} levels deep."
        raise Invalid(message, "Mend it first.")
    other = posixpath.join(posixpath.dirname(file), base["file"].text) if base["file"] else file
    parent = read(posixpath.normpath(other))["services"][base.text or base["service"].text]
    return _merge(_extended(parent, other, read, depth + 1), keys)


def _merge(earlier: dict[str, Document], later: dict[str, Document]) -> dict[str, Document]:
    env: dict[str, object] = {}
    for keys in (earlier, later):
        given = keys.get("environment", Document())
        env |= {name: value.text for name, value in keys_of(given).items()}
        env |= {each.text.partition("=")[0]: each.text.partition("=")[2] for each in given.items}
    return earlier | later | {"environment": Document(env)}


def _service(
    name: str, file: str, keys: dict[str, Document], home: Folder, known: Mapping[str, str]
) -> Service:
    entry = Document({key: each.value for key, each in keys.items()})

    def text(value: Document) -> str:
        words = value.text or shlex.join(each.text for each in value.items)
        return expand(words, known).replace("\0", "")

    service = Service(name, file, text(entry["image"]).lower())
    service.entrypoint, service.command = text(entry["entrypoint"]), text(entry["command"])
    service.working_dir = text(entry["working_dir"])
    service.runs_once = entry["restart"].text == "no"
    service.needs = [*entry["depends_on"].table, *(e.text for e in entry["depends_on"].items)]
    for each in entry["env_file"].items[:MAX_INCLUDED] or [entry["env_file"]]:
        service.env |= variables.in_env_file(home, text(each) or text(each["path"]))
    for key, value in entry["environment"].table.items():
        required = re.fullmatch(r"\$\{\w+:?\?.*\}", value.text)
        if text(value) or key not in service.env:
            service.env[key.strip()] = Variable(key.strip(), file, text(value), not required)
    for each in (*entry["ports"].items, *entry["expose"].items):
        service.ports += web_ports((text(each) or text(each["target"])).rpartition(":")[2])
    for each in entry["volumes"].items[:MAX_VOLUMES]:
        parts = (text(each) or f"{text(each['source'])}:{text(each['target'])}").split(":")
        source, target = (home / parts[0]), absolute("/", parts[:2][-1])
        if parts[0].startswith(".") and source.is_tracked:
            service.mounts[target] = source.name
        else:
            service.volumes.append(target)
    if build := entry["build"]:
        context = home / (text(build) or text(build["context"]))
        service.build(context, text(build["dockerfile"]), text(build["target"]))
    return service
