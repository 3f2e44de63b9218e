"""The names, paths and commands in `previewer.toml`, each safe for the place where it ends up."""

import posixpath
import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictInt,
    StringConstraints,
    WithJsonSchema,
)

from previewer.common.config.document import matching
from previewer.common.config.schedule import check_schedule
from previewer.common.config.services import SERVICES, check_service
from previewer.common.guest import SSH_PORT
from previewer.common.protocol import HOST_PATTERN, MAX_HOSTS


def _not_reserved(name: str) -> str:
    if name == "PORT" or name.startswith("PREVIEW_"):
        raise ValueError("PORT and PREVIEW_* are set by previewer; remove or rename this variable")
    return name


def _inside_checkout(folder: str) -> str:
    normal = posixpath.normpath(folder)
    if normal.partition("/")[0] in ("", "..") or "\\" in normal or not normal.isprintable():
        raise ValueError('must be a folder inside the repository, such as "apps/web"')
    return normal


def _not_ssh(port: int) -> int:
    if port == SSH_PORT:
        raise ValueError(f"{SSH_PORT} is the machine's SSH port; choose another")
    return port


def _not_blank(command: str) -> str:
    if not command.strip():
        raise ValueError("must not be empty")
    return command


FOLDED = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
Trimmed = Annotated[str, StringConstraints(strip_whitespace=True)]
Text = Annotated[str, matching(r"[^\x00]*", "must not hold a NUL character")]
Command = Annotated[Text, AfterValidator(_not_blank)]
Folder = Annotated[Trimmed, Field(max_length=256), AfterValidator(_inside_checkout)]
Schedule = Annotated[str, Field(max_length=200), AfterValidator(check_schedule)]
Port = Annotated[StrictInt, Field(ge=1, le=65535), AfterValidator(_not_ssh)]

VariableName = Annotated[
    str,
    matching(
        r"[A-Za-z_][A-Za-z0-9_]{0,127}",
        "a variable's name is up to 128 letters, digits and underscores, with no digit first",
    ),
]
OwnVariable = Annotated[VariableName, AfterValidator(_not_reserved)]
Environment = Annotated[dict[OwnVariable, Text], Field(max_length=200)]
Host = Annotated[
    str,
    FOLDED,
    Field(max_length=260),
    matching(
        HOST_PATTERN,
        'must be a host name with no scheme or path, such as "api.example.com", '
        '"*.example.com" or "db.example.com:5432"',
    ),
]
Hosts = Annotated[tuple[Host, ...], Field(max_length=MAX_HOSTS)]

ImageName = Annotated[
    Trimmed,
    matching(r"[a-z0-9][a-z0-9-]{0,62}", "must be up to 63 lower-case letters, digits and hyphens"),
]
Version = Annotated[
    Trimmed, matching(r"[0-9]{1,3}(\.[0-9]{1,3}){0,2}", 'must be a version, such as "3.12" or "22"')
]
_ONE_EQUALS_SIGN = BeforeValidator(
    lambda text: re.sub(" *=+ *", "=", text) if isinstance(text, str) else text
)
ServiceEntry = Annotated[
    str,
    FOLDED,
    _ONE_EQUALS_SIGN,
    AfterValidator(check_service),
    WithJsonSchema(
        {"type": "string", "anyOf": [{"enum": [*SERVICES]}, {"pattern": "^postgres=[1-9][0-9]$"}]}
    ),
]
Tool = Annotated[
    str,
    FOLDED,
    _ONE_EQUALS_SIGN,
    matching(
        r"[a-z0-9][a-z0-9_.-]{0,63}(=[0-9][0-9a-z.]{0,31})?",
        'must be a conda-forge package with an optional version, such as "go" or "ruby=3.3"',
    ),
]
PackageName = Annotated[
    Trimmed,
    # apt reads a final hyphen as "remove this package".
    matching(
        r"[a-z0-9][a-z0-9+.-]{0,98}[a-z0-9+]",
        'must be the name of one Debian package, in lower case, such as "libpq5"',
    ),
]
StepName = Annotated[
    str,
    matching(
        r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}",
        'a step\'s name is up to 64 letters, digits and "_.:-", with a letter or digit first',
    ),
]
ProcessName = Annotated[
    str,
    matching(
        r"(?=.{1,20}\Z)[a-z0-9]+([_-][a-z0-9]+)*",
        "a process's name is up to 20 lower-case letters and digits, "
        "with single hyphens or underscores between them",
    ),
]
LoginName = Annotated[
    str,
    matching(
        r"[a-z0-9][a-z0-9_-]{0,29}",
        "a login's name is up to 30 lower-case letters, digits, hyphens and underscores",
    ),
]

UrlPath = Annotated[
    Trimmed,
    Field(max_length=1024),
    matching(
        r"/(?!/)[A-Za-z0-9._~!$&'()*+,;=:@%/?#\[\]-]*",
        'must be a path that starts with one "/", with spaces and non-ASCII text percent-encoded',
    ),
]
PathPrefix = Annotated[
    Trimmed,
    Field(max_length=256),
    matching(
        r"(/(?!\.\.?(/|\Z))[A-Za-z0-9._~-]+)+/*",
        'must be a path below "/" made of letters, digits and "._~-", such as "/api"',
    ),
    AfterValidator(lambda path: path.rstrip("/")),
]
HostHeader = Annotated[
    Trimmed,
    Field(max_length=255),
    matching(
        r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?",
        'must be a host name with an optional port, such as "localhost:3000"',
    ),
]
