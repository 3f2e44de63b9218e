"""Branches that `preview.branches` names."""

from previewer.server.model.pull import Posted, PullRequest
from previewer.server.model.record import Record


class Branch(Record):
    """A branch as last listed, and what its commits have been told."""

    repository_id: str
    name: str
    # Chosen once, so that the URL outlasts a removal and a rename of the repository.
    preview_name: str
    # Whether it exists, and a pattern matches it.
    open: bool
    head_sha: str
    # Why its head is not deployed.
    refusal: str | None = None
    refusal_is_fault: bool = False
    # The head at which a person removed its preview. Only a push brings it back.
    dismissed_sha: str | None = None
    # The head's check, and those of earlier commits that still await their conclusion.
    checks: tuple[Posted, ...] = ()


# What a preview follows on the code host.
Head = PullRequest | Branch


def branch_id(repository_id: str, name: str) -> str:
    return f"{repository_id}:{name}"


def branch_name_in(id: str) -> str:
    return id.partition(":")[2]
