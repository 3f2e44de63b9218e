"""`previewer.toml`: how a repository is built and run."""

from datetime import timedelta
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictInt, ValidationInfo, field_validator, model_validator

from previewer.common.config import document, values
from previewer.common.config.branches import BranchPatterns
from previewer.common.config.document import Section
from previewer.common.config.patterns import Patterns
from previewer.common.config.services import BUCKET_PATH, POSTGRES, S3, SERVICES
from previewer.common.config.units import Duration, Size, size_between
from previewer.common.guest import IMAGE_POSTGRES, MAIL_SERVICE_PORTS, S3_SERVICE_PORTS
from previewer.common.protocol import GIB, MIB, Shape

FILE_NAME = "previewer.toml"
MAX_BYTES = document.MAX_BYTES
HEALTH_TIMEOUT = timedelta(minutes=2)

# The steps that previewer knows to use the database.
MIGRATE, SEED = "migrate", "seed"

# The mail service's name, under which its inbox is also served like a process.
MAIL = "mail"
INBOX_PORT = 8025

# The ports that a service keeps from the processes. Its name is taken too, for PREVIEW_URL_<NAME>.
_RESERVED_PORTS = {MAIL: (INBOX_PORT, *MAIL_SERVICE_PORTS), S3: S3_SERVICE_PORTS}


def _postgres_version(service: str) -> int | None:
    name, _, version = service.partition("=")
    return int(version or IMAGE_POSTGRES) if name == POSTGRES else None


class Machine(Section):
    image: values.ImageName = Field(
        default="default", description="The guest image: `default`, `minimal` or an operator's."
    )
    cpus: StrictInt = Field(default=1, ge=1, le=64, description="Virtual CPUs, from 1 to 64.")
    memory: Annotated[Size, size_between(128 * MIB, 1024 * GIB, step=MIB)] = Field(
        default=GIB, description="Memory, from 128MiB to 1TiB."
    )
    disk: Annotated[Size, size_between(2 * GIB, 4096 * GIB, step=MIB)] = Field(
        default=10 * GIB, description="Free disk beside the image, from 2GiB to 4TiB."
    )
    packages: tuple[values.PackageName, ...] = Field(
        default=(), max_length=200, description="Debian packages to install inside the guest."
    )
    services: tuple[values.ServiceEntry, ...] = Field(
        default=(),
        max_length=10,
        description=f"Servers to run: `{'`, `'.join(SERVICES)}`. "
        "`postgres=16` chooses a major version.",
    )
    python: values.Version | None = Field(
        default=None, description='A Python version in place of the image\'s, such as `"3.12"`.'
    )
    node: values.Version | None = Field(
        default=None, description='A Node.js version in place of the image\'s, such as `"22"`.'
    )
    tools: tuple[values.Tool, ...] = Field(
        default=(),
        max_length=20,
        description='Up to 20 conda-forge packages for `PATH`, such as `"ruby=3.3"` or `"go"`.',
    )

    @model_validator(mode="after")
    def _check_tools(self) -> Self:
        names = [*self.languages, *(each.partition("=")[0] for each in self.tools)]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"asks for {twice} twice; keep one version of it")
        if len({_postgres_version(each) for each in self.services} - {None}) > 1:
            raise ValueError(f"asks for {POSTGRES} twice; keep one version of it")
        return self

    @property
    def service_names(self) -> tuple[str, ...]:
        """The services without their versions."""
        return tuple(each.partition("=")[0] for each in self.services)

    @property
    def postgres_version(self) -> int | None:
        """The major version of the service postgres, or None without that service."""
        return next(filter(None, map(_postgres_version, self.services)), None)

    @property
    def languages(self) -> dict[str, str]:
        """The version of each conda-forge package that goes first on PATH."""
        versions = {"python": self.python, "nodejs": self.node}
        return {package: version for package, version in versions.items() if version}

    @property
    def shape(self) -> Shape:
        return Shape(image=self.image, cpus=self.cpus, memory=self.memory, disk=self.disk)


class Step(Section):
    run: values.Command = Field(description="The command.")
    dir: values.Folder = Field(default=".", description="Where it runs, inside the checkout.")
    env: values.Environment = Field(
        default={}, description="Variables for this step, over `[env]`."
    )
    watch: Patterns | None = Field(
        default=None, description="Patterns of the files whose changes make the step run again."
    )
    watch_env: tuple[values.VariableName, ...] = Field(
        default=(), max_length=200, description="Variables whose changes make the step run again."
    )
    timeout: Duration = Field(default=timedelta(minutes=15), description="How long it may run.")

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: object) -> object:
        return value if isinstance(value, dict | Step) else {"run": value}


class Process(Section):
    run: values.Command | None = Field(
        default=None, description="The command. Without it, something else must serve `port`."
    )
    port: values.Port | None = Field(
        default=None, description="The port it serves HTTP on, given to it as `PORT`. Not 22."
    )
    health: values.UrlPath | None = Field(
        default=None, description="A path that must answer before a deploy counts as done."
    )
    health_timeout: Duration = Field(
        default=HEALTH_TIMEOUT,
        description="How long it may take to become healthy. A deploy gives up sooner on a process "
        "that seems stuck, unless this is raised.",
    )
    path: values.PathPrefix | None = Field(
        default=None, description="Serve it under this path of the main URL, not its own host name."
    )
    host_header: values.HostHeader | None = Field(
        default=None,
        description="The `Host` it receives, for apps with a fixed list of hosts. `Origin`, "
        "`Referer` and redirects are changed to match, but URLs in its pages are not.",
    )
    dir: values.Folder = Field(default=".", description="Where it runs, inside the checkout.")
    env: values.Environment = Field(
        default={}, description="Variables for this process, over `[env]`."
    )
    watch: Patterns | None = Field(
        default=None,
        description="Patterns of its files. It keeps running through a push that changes none of "
        "them, no setting and no migration, and runs no step.",
    )
    schedule: values.Schedule | None = Field(
        default=None,
        description="When to run it, as five cron fields in UTC or a word such as `@daily`. Runs "
        "that fall while the preview sleeps are missed.",
    )

    @model_validator(mode="after")
    def _check_purpose(self) -> Self:
        if self.port is None:
            if self.run is None:
                raise ValueError("needs run, port or both")
            for key in ("health", "path", "host_header"):
                if getattr(self, key):
                    raise ValueError(f"has {key}, so it needs a port")
        if self.watch is not None and self.run is None:
            raise ValueError("has watch, so it needs run")
        if self.schedule and self.port:
            raise ValueError("has a schedule, so it cannot serve a port; remove one")
        return self


class PreviewOptions(Section):
    label: Annotated[values.Trimmed, Field(min_length=1, max_length=50)] | None = Field(
        default=None, description="Only pull requests with this label get a preview."
    )
    drafts: StrictBool = Field(default=False, description="Whether drafts get a preview.")
    paths: Annotated[Patterns, Field(min_length=1)] | None = Field(
        default=None, description="Only pull requests that touch these patterns get a preview."
    )
    branches: BranchPatterns = Field(
        default=(),
        description='Up to 20 patterns of branches that get a preview, such as `"release/*"`. '
        "`*` stops at a `/` and `**` does not. A leading `!` takes out what earlier ones match.",
    )
    forks: Annotated[Literal["approve", "auto", "never"], values.FOLDED] = Field(
        default="approve",
        description="Forks' commits: `approve` each, build at once (`auto`), or `never`.",
    )
    bots: Annotated[Literal["isolated", "trusted", "never"], values.FOLDED] = Field(
        default="isolated", description="Bots' pull requests: `isolated`, `trusted` or `never`."
    )
    access: Annotated[Literal["public", "collaborators"], values.FOLDED] | None = Field(
        default=None,
        description="`public` or `collaborators`. By default, public only if the repository is, "
        "and the preview has no secret and no dump.",
    )
    public_paths: tuple[values.PathPrefix, ...] = Field(
        default=(),
        max_length=100,
        description="Paths of a private preview that stay open, with all below them. Strangers do "
        "not get the body of a 5xx answer there.",
    )
    subdomains: StrictBool = Field(
        default=False,
        description="Whether any name below the preview's own reaches the app. Over HTTPS, the "
        "server needs `tls.dns` for that.",
    )
    serve_during_deploy: StrictBool = Field(
        default=False,
        description="Whether a copy of the last commit answers reads while the next deploys. "
        "Only for an app whose `GET` requests write nothing, since such a write would be lost, and "
        "whose pages need no network.",
    )
    note: Annotated[values.Trimmed, Field(max_length=1000)] | None = Field(
        default=None, description="Text for the comment, such as a demo login."
    )
    open: values.UrlPath = Field(
        default="/", description="The path that the comment's link points to."
    )
    migrations: Patterns | None = Field(
        default=None,
        description="Patterns of its migrations, in place of the recognised layouts. Leave out "
        "helper code, since an edit to a matching file rewinds the data.",
    )
    on_migration_edit: Annotated[Literal["rewind", "keep"], values.FOLDED] = Field(
        default="rewind",
        description="When an applied migration changes: `rewind` the data, or `keep` it.",
    )
    on_data_loss: Annotated[Literal["report", "fail"], values.FOLDED] = Field(
        default="report",
        description="Unless a migration keeps all values: `report` that, or also `fail` the check.",
    )
    sleep_after: Duration = Field(
        default=timedelta(minutes=10), description="How long it stays awake while nobody uses it."
    )
    expire_after: Duration = Field(
        default=timedelta(days=7),
        description="How long it keeps its machine after the last push, visit or command.",
    )


class ReviewOptions(Section):
    pages: tuple[values.UrlPath, ...] = Field(
        default=(), max_length=50, description="Up to 50 paths where a tour starts, besides `open`."
    )
    skip: Patterns = Field(
        default=(),
        description="Patterns of paths whose links it ignores, besides downloads and links that "
        "seem to log out, delete something or change the language.",
    )
    max_pages: StrictInt = Field(
        default=60, ge=1, le=200, description="How many pages it visits in all, from 1 to 200."
    )


class Source(Section):
    submodules: StrictBool = Field(
        default=True,
        description="Whether to check out submodules. A private one must be on the same code host "
        "and among the server's `submodules`, and only trusted previews get it. In a public "
        "repository, the default branch must also set `preview.access`.",
    )
    lfs: StrictBool = Field(
        default=True,
        description="Whether to fetch files from Git LFS. An upload gets only pointers.",
    )


class Egress(Section):
    allow: values.Hosts | None = Field(
        default=None, description="The hosts that the preview may reach."
    )


class Project(Section):
    machine: Machine = Field(default=Machine(), description="The hardware and its system packages.")
    source: Source = Field(default=Source(), description="What the checkout holds.")
    env: values.Environment = Field(default={}, description="Variables for every step and process.")
    steps: dict[values.StepName, Step] = Field(
        default={}, max_length=50, description="What a deploy runs, in file order."
    )
    processes: dict[values.ProcessName, Process] = Field(
        default={},
        max_length=20,
        validate_default=True,
        description="What keeps running. The first with a port gets the main URL.",
    )
    logins: dict[values.LoginName, values.Command] = Field(
        default={},
        max_length=10,
        description="For each role, a command that prints its `cookies`, `storage` or `path`.",
    )
    review: ReviewOptions | None = Field(
        default=None, description="With this table, each deploy's pages are compared with the base."
    )
    preview: PreviewOptions = Field(
        default=PreviewOptions(), description="Which pull requests get a preview, and its comment."
    )
    egress: Egress = Field(default=Egress(), description="Where the machine may connect.")

    @property
    def main_process(self) -> str:
        """The name of the first process with a port, which gets the main URL."""
        return next(name for name, process in self.processes.items() if process.port)

    @property
    def captures_mail(self) -> bool:
        return MAIL in self.machine.services

    @property
    def has_bucket(self) -> bool:
        return S3 in self.machine.services

    @property
    def endpoints(self) -> dict[str, Process]:
        """Everything that has a URL: the processes with a port, and the inbox of captured mail."""
        served = {name: process for name, process in self.processes.items() if process.port}
        return served | {MAIL: Process(port=INBOX_PORT)} if self.captures_mail else served

    @field_validator("processes")
    @classmethod
    def _leave_room_for_services(
        cls, processes: dict[str, Process], info: ValidationInfo
    ) -> dict[str, Process]:
        services = machine.services if (machine := info.data.get("machine")) else ()
        for service in (each for each in services if each in _RESERVED_PORTS):
            needs = f"the service {service} needs"
            for name, process in processes.items():
                if name == service:
                    raise ValueError(f"{needs} that name; rename the process")
                if process.port in _RESERVED_PORTS[service]:
                    raise ValueError(f"{needs} port {process.port}; move {name}")
                if service == S3 and f"{process.path}/".startswith(f"{BUCKET_PATH}/"):
                    raise ValueError(f"{needs} the path {BUCKET_PATH}; move {name}")
        return processes

    @field_validator("processes")
    @classmethod
    def _check_routes(cls, processes: dict[str, Process]) -> dict[str, Process]:
        main = next((name for name, process in processes.items() if process.port), None)
        if main is None:
            raise ValueError("one process needs a port, such as port = 8000 in [processes.web]")
        if processes[main].path:
            raise ValueError(
                f"{main} is the first with a port, so it gets the main URL; "
                f"remove processes.{main}.path or put another process first"
            )
        for (name, one), (other_name, other) in combinations(processes.items(), 2):
            pair = f"{name} and {other_name}"
            if name.replace("_", "-") == other_name.replace("_", "-"):
                raise ValueError(f"{pair} would share a host name; rename one")
            if one.run and other.run and one.port and one.port == other.port:
                raise ValueError(f"{pair} both listen on port {one.port}; change one")
            if one.path and one.path == other.path:
                raise ValueError(f"{pair} have the same path; change one")
        return processes


def parse_project(data: bytes) -> Project:
    return document.parse_document(Project, data, FILE_NAME)
