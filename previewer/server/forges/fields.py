"""The kinds of value in code hosts' JSON, each with the bounds that the server relies on."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, Field

Id = Annotated[int, Field(ge=0, lt=2**63)]
# A time with a zone, so that it can be compared with ours, and late enough that a margin can be
# subtracted.
Time = Annotated[AwareDatetime, Field(ge=datetime.fromtimestamp(0, UTC))]
Number = Annotated[int, Field(ge=1, lt=2**31)]
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]
# Neither part is `.` or `..`, which would lead out of the repository's place in a URL.
_PART = r"(?:\.{0,2}[\w-]|\.{3})[\w.-]*"
FullName = Annotated[str, Field(pattern=rf"^{_PART}/{_PART}$", max_length=200)]
BranchName = Annotated[str, Field(max_length=1000)]


class Identified(BaseModel):
    id: Id


class Label(BaseModel):
    name: str


class ChangedFile(BaseModel):
    filename: str
    previous_filename: str | None = None

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.previous_filename, self.filename) if path]
