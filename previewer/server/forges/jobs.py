"""The tokens with which a code host's CI jobs prove who they are."""

from typing import Protocol

from pydantic import BaseModel, Field

from previewer.server.model import Repository


class Claims(BaseModel):
    repository: str = Field(pattern=r"^[\w.-]+/[\w.-]+$")
    repository_id: str
    event_name: str
    workflow_ref: str
    actor: str
    run_attempt: int = 1


class Jobs(Protocol):
    def lacks_key_for(self, token: str) -> bool: ...

    def fetch_keys(self) -> None:
        """Download the issuer's keys, unless that was just tried.

        This is the only method that blocks. Tokens with known keys are verified meanwhile.
        """

    def verify(self, token: str) -> Claims: ...

    def check_workflow(self, claims: Claims, repository: Repository) -> int | None:
        """Refuse a workflow that may not use this server.

        Return the pull request that the workflow's file came from, if it came from one.
        """
