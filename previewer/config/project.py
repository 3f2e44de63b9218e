"""`previewer.toml`: how a repository is built and run."""

from datetime import timedelta

from pydantic import Field, model_validator

from previewer.config.document import Table, parse_document
from previewer.config.units import Duration, Size
from previewer.protocol import GIB, Shape

FILE_NAME = "previewer.toml"
MAX_BYTES = 64 * 1024


class Machine(Table):
    image: str = "default"
    cpus: int = 1
    memory: Size = GIB
    disk: Size = 10 * GIB
    packages: tuple[str, ...] = ()

    @property
    def shape(self) -> Shape:
        return Shape(image=self.image, cpus=self.cpus, memory=self.memory, disk=self.disk)


class Step(Table):
    run: str
    dir: str = "."
    env: dict[str, str] = Field(default={})
    watch: tuple[str, ...] | None = None
    watch_env: tuple[str, ...] = ()
    timeout: Duration = timedelta(minutes=15)

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: object) -> object:
        return value if isinstance(value, dict) else {"run": value}


class Process(Table):
    run: str | None = None
    port: int | None = None
    health: str | None = None
    health_timeout: Duration = timedelta(minutes=2)
    path: str | None = None
    host_header: str | None = None
    dir: str = "."
    env: dict[str, str] = Field(default={})


class PreviewOptions(Table):
    label: str | None = None
    drafts: bool = False
    paths: tuple[str, ...] | None = None
    note: str | None = None
    open: str = "/"


class Project(Table):
    machine: Machine = Machine()
    env: dict[str, str] = Field(default={})
    steps: dict[str, Step] = Field(default={})
    processes: dict[str, Process]
    preview: PreviewOptions = PreviewOptions()

    @property
    def main_process(self) -> str:
        return next(name for name, process in self.processes.items() if process.port)


def parse_project(data: bytes) -> Project:
    return parse_document(Project, data, FILE_NAME)
