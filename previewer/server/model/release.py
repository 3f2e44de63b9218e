"""What a machine or a snapshot holds."""

import re

from pydantic import Field

from previewer.common.config.project import Project
from previewer.common.config.services import DATABASES
from previewer.common.names import process_label
from previewer.server.model.record import Value


class Release(Value):
    """A commit as it stands on a machine."""

    sha: str
    project: Project
    # For each step that ran, a digest of the inputs that it ran with.
    step_keys: dict[str, str] = Field(default_factory=dict)
    # A digest of the inputs that each process with `watch` was started with.
    process_keys: dict[str, str] = Field(default_factory=dict)
    # The migrations that its database has had: each path, and the id of its content.
    migrations: dict[str, str] = Field(default_factory=dict)
    # The migrations that are meant to be edited and run again, and so never call for a rewind.
    repeatable: dict[str, str] = Field(default_factory=dict)
    # The commit at each submodule's path.
    submodules: dict[str, str] = Field(default_factory=dict)
    # The preview's own variables, as its processes were started with them. None if unknown.
    env: dict[str, str] | None = None
    # The domain of the URLs that its processes were started with. None if unknown.
    domain: str | None = None
    # The major version of a PostgreSQL cluster that the disk still holds, though the project no
    # longer names that service.
    unused_postgres: int | None = None

    @property
    def postgres(self) -> int | None:
        """The major version of the PostgreSQL data on the disk, if there is any."""
        return self.project.machine.postgres_version or self.unused_postgres

    def has_other_postgres(self, project: Project) -> bool:
        """Whether the project's version of PostgreSQL could not open the data on the disk."""
        wanted = project.machine.postgres_version
        return bool(wanted and self.postgres and wanted != self.postgres)

    def has_data_in_docker(self, project: Project) -> bool:
        """Whether the project would leave its data in Docker's volumes, and start with none."""
        before, after = (set(each.machine.service_names) for each in (self.project, project))
        has_data = after & DATABASES or "migrate" in project.steps
        return bool("docker" in before - after and has_data and not before & DATABASES)

    def strands_data(self, project: Project) -> bool:
        """Whether the project could not open the data on the disk."""
        return self.has_other_postgres(project) or self.has_data_in_docker(project)

    @property
    def applied(self) -> dict[str, str]:
        """All applied migrations. If none are recognised, the step `migrate` stands for them."""
        step = {"": self.step_keys["migrate"]} if "migrate" in self.step_keys else {}
        return (self.migrations | self.repeatable) or step

    def labels(self, name: str) -> list[str]:
        """Return the first label of each host name that the release has in the named preview."""
        labels = (process_label(name, self.project, key) for key in self.project.endpoints)
        return list(dict.fromkeys(labels))

    def answers_on(self, name: str, label: str) -> bool:
        """Whether the label is one of `labels`, or a tenant's."""
        is_tenant = re.fullmatch(rf"([a-z0-9_-]+\.)+{name}", label)
        return label in self.labels(name) or bool(is_tenant and self.project.preview.subdomains)


class Start(Value):
    """Another machine's snapshot, for a new machine to be cloned from."""

    snapshot_id: str
    release: Release
