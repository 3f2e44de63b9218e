"""What a login's command prints. No error here repeats any of it, since it holds a session."""

import json
import re
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from previewer.common.errors import Invalid
from previewer.common.proxy.headers import is_our_cookie

MAX_BYTES = 64 * 1024
MAX_COOKIES = 20
# A browser ignores a cookie whose name and value are longer together.
MAX_COOKIE_BYTES = 4096
EXAMPLE = 'It must end with JSON such as {"cookies": {"session": "…"}}.'

_COOKIE = re.compile(r"[!#-'*+.0-9A-Z^-z|~\[\]:@-]+=[ -:<-~]*")


def _check_cookies(cookies: dict[str, str]) -> dict[str, str]:
    for cookie in map("=".join, cookies.items()):
        if not _COOKIE.fullmatch(cookie):
            raise ValueError("one has a character that a cookie cannot hold, so percent-encode it")
        if len(cookie) > MAX_COOKIE_BYTES:
            raise ValueError(f"one is longer than {MAX_COOKIE_BYTES} bytes")
        if is_our_cookie(cookie):
            raise ValueError("one has a name that previewer keeps for its own")
    return cookies


def _as_text(value: object) -> str:
    """Return a value as a browser's storage holds it, which is as JSON unless it is text."""
    return value if isinstance(value, str) else json.dumps(value)


class Login(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    cookies: Annotated[dict[str, str], AfterValidator(_check_cookies)] = Field(
        default={}, max_length=MAX_COOKIES
    )
    storage: dict[str, Annotated[str, BeforeValidator(_as_text)]] = {}
    path: str | None = None

    @model_validator(mode="after")
    def _check_use(self) -> Self:
        if not (self.cookies or self.storage or self.path):
            raise ValueError("it has no cookies, storage or path")
        return self


def parse_login(printed: bytes) -> Login:
    """Read the JSON that begins at the last line with `{` first, since frameworks print more."""
    if len(printed) > MAX_BYTES:
        raise Invalid(f"Its command printed more than {MAX_BYTES // 1024} KiB.", EXAMPLE)
    text = printed.decode("utf-8-sig", errors="replace").strip()
    try:
        return Login.model_validate_json(text[text.rfind("\n{") + 1 :])
    except ValidationError as error:
        fault = error.errors()[0]
        raise Invalid(f"Its command printed {_describe(fault)}.", EXAMPLE) from None


def _describe(fault: ErrorDetails) -> str:
    if fault["type"] in ("json_invalid", "model_type"):
        return "no JSON object"
    if fault["type"] == "extra_forbidden":
        return "a key other than cookies, storage and path"
    reason = fault["msg"].removeprefix("Value error, ")
    return f"wrong {fault['loc'][0] if fault['loc'] else 'JSON'}: {reason[0].lower()}{reason[1:]}"
