"""A repository, and the rules that it gives its previews."""

from datetime import datetime

from pydantic import Field

from previewer.common.config.project import Project
from previewer.server.model.origin import REPOSITORY_ORIGIN
from previewer.server.model.record import Record


class Repository(Record):
    """A repository on the code host. Its id is that host's, and survives renames and transfers."""

    full_name: str
    clone_url: str
    default_branch: str
    private: bool
    # When `private` was learned. An answer to an older question must not undo it.
    private_as_of: datetime | None = None
    # Whether the last live answer, and all since, said that only invited people can read it.
    surely_private: bool = False
    installation_id: int | None = None
    # The name under which the settings admitted it, so that a rename does not lock it out.
    first_name: str = Field(default_factory=lambda fields: fields["full_name"])

    @property
    def origin(self) -> str:
        return REPOSITORY_ORIGIN + self.id

    @property
    def web_url(self) -> str:
        return self.clone_url.removesuffix(".git")


class CodeHost(Record):
    """The code host that the database's ids and logins come from. Its id is its table's name."""

    url: str | None


class DefaultBranch(Record):
    """An origin's default branch as last read. Its id is the origin."""

    # None if the default branch has no previewer.toml.
    project: Project | None = None


class Allowlist(Record):
    """The hosts that an origin's default branch needs to build. Its id is the origin."""

    hosts: tuple[str, ...]
