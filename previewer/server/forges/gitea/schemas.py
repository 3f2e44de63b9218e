"""The parts of Gitea's JSON that previewer reads. Anything else in it is ignored."""

from datetime import datetime
from fnmatch import fnmatchcase
from typing import Literal

from pydantic import BaseModel, Field

from previewer.common.config.gitea import GiteaSettings
from previewer.server.forges import reader
from previewer.server.forges.fields import (
    BranchName,
    FullName,
    Identified,
    Label,
    Number,
    Sha,
    Time,
)
from previewer.server.model import Repository

# The author of whatever a deleted account wrote.
_GHOST_ID = -1


class User(BaseModel):
    # Gitea's own accounts, such as that of Actions, have negative ids.
    id: int
    login: str = Field(max_length=200)
    # Only a site's admin is told this.
    prohibit_login: bool = False

    def is_bot(self, settings: GiteaSettings) -> bool:
        listed = any(fnmatchcase(self.login.lower(), each.lower()) for each in settings.bots)
        return listed or self.id < _GHOST_ID


class Rights(BaseModel):
    admin: bool = False


class Repo(Identified):
    full_name: FullName
    default_branch: BranchName
    private: bool
    created_at: Time
    # Those of the account that asked.
    permissions: Rights | None = None

    @property
    def path(self) -> str:
        return f"/repos/{self.full_name}"

    @property
    def lasting_id(self) -> str:
        """An id that no other repository gets. A reinstalled or restored Gitea reuses its own."""
        return f"{self.id}.{self.created_at.timestamp():.0f}"

    def record(self, settings: GiteaSettings, as_of: datetime) -> Repository:
        return Repository(
            id=self.lasting_id,
            full_name=self.full_name,
            # The token goes to this address, so it is the operator's and not an answer's.
            clone_url=f"{settings.web_url}/{self.full_name}.git",
            default_branch=self.default_branch,
            private=self.private,
            private_as_of=as_of,
        )


class Head(BaseModel):
    # Empty if Gitea has lost the commit.
    sha: Sha | Literal[""]
    # The branch. It is empty for a commit that was pushed to `refs/for/`, as any reader may do.
    label: str = ""
    # Null once a fork is deleted.
    repo: Identified | None = None


class Base(BaseModel):
    ref: str


class Pull(BaseModel):
    number: Number
    title: str = ""
    state: Literal["open", "closed"]
    head: Head
    base: Base
    draft: bool = False
    labels: list[Label] | None = None
    updated_at: Time
    user: User | None = None


class Target(BaseModel):
    sha: Sha


class Ref(BaseModel):
    ref: str
    object: Target


class Comment(Identified):
    body: str = ""
    user: User | None = None
    created_at: Time
    updated_at: Time

    def as_comment(self, settings: GiteaSettings) -> reader.Comment:
        user = self.user if self.user and self.user.id != _GHOST_ID else None
        return reader.Comment(
            id=self.id,
            body=self.body,
            author=user.login if user else None,
            bot=user is not None and user.is_bot(settings),
            created_at=self.created_at,
            edited=self.created_at != self.updated_at,
        )


class Permission(BaseModel):
    permission: str
    user: User


class Team(Identified):
    name: str
    # The level that the team has on the whole, and those on each part of a repository.
    permission: str
    units_map: dict[str, str] | None = None


class HookTarget(BaseModel):
    url: str = ""


class Hook(Identified):
    active: bool
    config: HookTarget
    events: list[str] | None = None
    authorization_header: str = Field(default="", repr=False)
