"""Which of a repository's containers are its apps, and what the machine needs for the others."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from previewer.cli.init.app import App
from previewer.cli.init.containers import compose
from previewer.cli.init.containers.compose import PROXY, TOOL, Service
from previewer.cli.init.containers.translation import translate
from previewer.cli.init.folder import Folder, contains
from previewer.common.config.services import OLDEST_POSTGRES, POSTGRES
from previewer.common.guest import IMAGE_POSTGRES

_USUAL_NAMES = ("app", "web", "server", "backend", "api")


class Description:
    def __init__(self, root: Folder) -> None:
        self.root, self.services = root, compose.services(root)
        own = Service("app", "the Dockerfile")
        own.build(root)
        built = {each.image_name: each for each in self.services if each.context}
        for index, each in enumerate(self.services):
            if each.context or each.role:
                continue
            if same := built.get(each.image_name):
                self.services[index] = replace(each, context=same.context, image=same.image)
            elif not built and _is_published_app(each, own):
                each.build(root / each.name if (root / each.name).has("Dockerfile") else root)
        if own.base and not own.role and not self._built:
            self.services.append(own)

    @property
    def folders(self) -> list[Folder]:
        """The folders from which apps are built."""
        return [each.context for each in self._built if each.context]

    def obstacles(self, apps: Sequence[App]) -> list[str]:
        """Return what the containers have that cannot be said as processes and services."""
        found = [
            f"{each.source} builds {each.name}, which is of no stack that `init` knows"
            for each in self._built
            if not (each.runs_once or _app_of(each, apps) or (apps and _builds_assets(each)))
        ]
        return found + [
            f"{each.source} runs {each.name} from {each.image_name}, which is no service here"
            for each in self.services
            if not (each.context or each.role) and any(_uses(one, each) for one in self._built)
        ]

    def apply(self, apps: Sequence[App]) -> None:
        """Give each app what its containers say of it, and the services beside them."""
        # Beside a back end, a front end needs no database.
        servers = [each for each in apps if not each.front_end] or apps
        for app in apps:
            own = [each for each in self._built if _app_of(each, apps) is app]
            if not own:
                own = [Service("app", "the Dockerfile")]
                own[0].build(app.folder)
            translate(app, own)
            app.hosts = [each.name for each in self.services]
            for each in self.services if app in servers else ():
                if each.role not in (None, PROXY, TOOL):
                    _add_service(app, each)

    @property
    def _built(self) -> list[Service]:
        return [each for each in self.services if each.context and not each.role]


def _is_published_app(service: Service, own: Service) -> bool:
    """Whether a service runs the image that is published from this repository."""
    name = re.sub(r"\W|_", "", re.split("[:@]", posixpath.basename(service.image_name))[0])
    return (
        service.name in _USUAL_NAMES
        or bool({*service.ports} & {*own.image.stage.ports})
        or bool(own.context and any(name.startswith(each) for each in own.context.project_names))
    )


def _app_of(service: Service, apps: Sequence[App]) -> App | None:
    """Return the app that a built service runs."""
    context = service.context.name if service.context else "."
    home = service.image.find(service.workdir) or context
    is_javascript = service.image.is_javascript or not service.base
    found = [
        app
        for app in apps
        if (contains(context, app.folder.name) or app.folder.name in service.mounts.values())
        and (is_javascript or not app.front_end or app.kind == "Streamlit")
    ]
    around = [app for app in found if contains(app.folder.name, home)]
    if around:
        return max(around, key=lambda app: len(app.folder.name))
    words = re.findall(r"[\w-]+", f"{service.name} {service.start}")
    return min(
        found,
        key=lambda app: (posixpath.basename(app.folder.name) not in words, app.front_end),
        default=None,
    )


def _builds_assets(service: Service) -> bool:
    scripts = service.context and service.context.json("package.json")["scripts"]
    return bool(scripts and scripts["build"] and service.image.is_javascript)


def _uses(app: Service, other: Service) -> bool:
    host = re.compile(rf"(^|//|@){re.escape(other.name)}(:\d|/|$)")
    return other.name in app.needs or any(host.search(each.example) for each in app.env.values())


def _add_service(app: App, service: Service) -> None:
    if service.role == POSTGRES:
        app.stated_databases.append("postgres")
        # Only the image's own PostgreSQL has extensions.
        pinned = re.search(r"postgres(?:ql)?:([0-9]{2})\b", service.base)
        if pinned and OLDEST_POSTGRES <= int(pinned[1]) != IMAGE_POSTGRES:
            app.postgres_version = pinned[1]
        if "postgis" in service.base:
            app.packages.append(f"postgresql-{IMAGE_POSTGRES}-postgis-3")
    elif service.role == "mariadb":
        app.stated_databases.append("mariadb")
    elif service.role:
        app.services.append(service.role)
