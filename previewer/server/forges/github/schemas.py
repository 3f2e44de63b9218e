"""The parts of GitHub's JSON that previewer reads. Anything else in it is ignored."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from previewer.server.forges import reader
from previewer.server.forges.fields import BranchName, FullName, Identified, Label, Sha, Time
from previewer.server.model import Repository


class User(BaseModel):
    login: str = Field(max_length=200)
    type: str = "User"


class App(Identified):
    slug: str
    html_url: str = ""
    permissions: dict[str, str] = Field(default={})
    events: tuple[str, ...] = ()


class NewApp(App):
    owner: User
    client_id: str
    client_secret: str = Field(repr=False)
    webhook_secret: str = Field(repr=False)
    pem: str = Field(repr=False)


class HookDelivery(Identified):
    event: str
    status: str
    status_code: int

    @property
    def arrived(self) -> bool:
        return 200 <= self.status_code < 300


class AccessToken(BaseModel):
    token: str = Field(repr=False)
    expires_at: Time


class Repo(Identified):
    full_name: FullName
    clone_url: str = Field(max_length=2000)
    default_branch: BranchName
    private: bool

    def record(self, installation_id: int | None, as_of: datetime) -> Repository:
        """Return the repository as a record for the store.

        An unknown installation is left unset, so that storing the record keeps a known one.
        """
        known = {} if installation_id is None else {"installation_id": installation_id}
        return Repository.model_validate(
            self.model_dump()
            | known
            | {"id": str(self.id), "private_as_of": as_of, "surely_private": self.private}
        )


class Head(BaseModel):
    sha: Sha
    ref: str = ""
    # Null once a fork is deleted.
    repo: Identified | None = None


class Base(BaseModel):
    ref: str
    repo: Repo


class Pull(BaseModel):
    number: int
    title: str = ""
    state: Literal["open", "closed"]
    head: Head
    base: Base
    draft: bool = False
    labels: list[Label]
    updated_at: Time
    user: User | None = None


class Comment(Identified):
    body: str = ""
    user: User | None = None
    created_at: Time | None = None
    updated_at: Time | None = None

    def as_comment(self) -> reader.Comment:
        return reader.Comment(
            id=self.id,
            body=self.body,
            author=self.user.login if self.user else None,
            bot=self.user is not None and self.user.type == "Bot",
            created_at=self.created_at,
            edited=self.created_at != self.updated_at,
        )


class Permission(BaseModel):
    permission: str


class CheckRun(Identified):
    external_id: str | None = None


class CheckRuns(BaseModel):
    check_runs: list[CheckRun]


class Deployment(Identified):
    payload: object = None
