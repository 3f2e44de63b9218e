"""Asking the db_reader, and what it answers. A guest can forge that, so it is bounded."""

import json
from collections.abc import Callable, Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from previewer.common.errors import PreviewerError
from previewer.common.protocol import GIB, MIB
from previewer.server.deploy.programs import pack_program

# A larger database gets only its schema and its rows counted.
MAX_DATABASE = 2 * GIB
MAX_ANSWER = 16 * MIB
TELLING_WIDTH = 4

Side = Literal["before", "after"]
SIDES: tuple[Side, Side] = ("before", "after")
Output = Callable[[bytes], None]
# A function that runs the db_reader with a request, and passes on what it prints.
Ask = Callable[[Mapping[str, object], Output], None]
Name = Annotated[str, Field(max_length=4096)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Hash = Annotated[int, Field(ge=-(2**63), lt=2**63)]


class Unmeasured(PreviewerError):
    """The data could not be measured, and trying again would not help."""


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)


class Sums(_Part):
    # The number of values that are not NULL, with their mean and greatest length.
    values: Count
    width: Count
    longest: Count
    uniform: bool
    # Whether some of the values begin as JSON's objects and arrays do.
    documents: bool = False
    # The digests of the column's values, and of those together with their rows' keys.
    digest: int
    row_digest: int


class Column(_Part):
    name: Name
    type: str
    # One of those in db_reader/kinds.py, or `other`.
    kind: Name = "other"
    # The most characters, and the digits after the point, if its type limits them.
    length: Count | None = None
    scale: int | None = Field(default=None, ge=0, le=1000)
    # The hashes of the rest of its definition, and of an enum's labels.
    options: int
    labels: list[Hash] = Field(default=[])
    # PostgreSQL's number for it, which a rename keeps.
    id: int | None = None
    # Whether the engine computes it from other columns, numbers it, or sets it at each update.
    derived: bool = False
    serial: bool = False
    stamped: bool = False
    sums: Sums | None

    @property
    def values(self) -> int:
        return self.sums.values if self.sums else 0

    @property
    def is_telling(self) -> bool:
        """Whether its values are unlikely to equal others by chance, as flags and counts do."""
        return self.sums is not None and self.sums.width >= TELLING_WIDTH and not self.sums.uniform


class Reference(_Part):
    columns: list[Name]
    table: Name
    to: list[Name]


class Table(_Part):
    name: Name
    # A `derived` table shows other tables' data, and a `history` holds rows' earlier versions. An
    # `opaque` one holds data in a form that is not understood, and an `unread` one cannot be read.
    role: Literal["data", "derived", "history", "opaque", "unread"] = "data"
    rows: Count
    key: list[Name]
    references: list[Reference] = Field(default=[], max_length=2000)
    indexes: dict[Name, int]
    constraints: dict[Name, int]
    columns: list[Column] = Field(max_length=2000)
    # Only PostgreSQL tells these: the table's number, its size, the file of each of its partitions,
    # which a rewrite changes, and the things that were made under a lock against its writes.
    id: Name | None = None
    bytes: Count | None = None
    files: dict[Name, Name] = Field(default={})
    write_locks: frozenset[Name] = frozenset()


class Database(_Part):
    engine: Literal["postgres", "mariadb", "sqlite", "other"]
    name: Name
    unreadable: bool = False
    too_large: bool = False
    position: str | None = Field(default=None, pattern=r"^[0-9A-F]{1,8}/[0-9A-F]{1,8} \d{1,10}$")
    locked: frozenset[Name] | None = None
    tables: list[Table] = Field(default=[], max_length=5000)


class Survey(_Part):
    databases: list[Database] = Field(max_length=200)
    skipped: list[Name] = Field(max_length=200)


def program(request: Mapping[str, object]) -> bytes:
    """Return a zip file from which `python3 -m db_reader` answers this request."""
    packages = {"previewer.server.comparisons.db_reader": "db_reader"}
    return pack_program(packages, {"request.json": json.dumps(request)})


def take_survey(ask: Ask, earlier: Survey | None) -> Survey:
    answer = bytearray()

    def collect(data: bytes) -> None:
        answer.extend(data)
        if len(answer) > MAX_ANSWER:
            raise Unmeasured(f"Its schema's description is over {MAX_ANSWER // MIB} MiB.")

    databases = earlier.databases if earlier else []
    positions = {each.name: each.position for each in databases if each.position}
    ask({"max_bytes": MAX_DATABASE, "positions": positions}, collect)
    try:
        return Survey.model_validate_json(answer)
    except ValidationError:
        raise Unmeasured("The machine gave no sound description of its databases.") from None
