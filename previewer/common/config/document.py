"""Reading a TOML file into a model, with an error that names each wrong key."""

import re
import tomllib
from typing import Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from previewer.common.config.errors import describe, summarise
from previewer.common.errors import Invalid

MAX_BYTES = 64 * 1024
MAX_KEY_DEPTH = 16

# tomllib needs memory quadratic in the length of a dotted key: gigabytes within MAX_BYTES.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}\.){{{MAX_KEY_DEPTH}}}", re.MULTILINE)

# Editors and pasting leave these characters behind, and the parser's error does not name them.
_STRAY_CHARACTERS = {
    "\r": "Lines end in a bare carriage return; save the file with LF or CRLF line endings.",
    "\N{NO-BREAK SPACE}": "There is a no-break space there; type an ordinary one.",
    "\N{LEFT DOUBLE QUOTATION MARK}": 'There is a curly quote there; type a straight one (").',
    "`": "There is a backtick there; remove any Markdown fence, and put text in quotes.",
}


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


T = TypeVar("T", bound=Section)


def matching(pattern: str, fault: str) -> AfterValidator:
    """Require the whole text to match, and say `fault` rather than show the expression."""
    expression = re.compile(pattern)

    def check(text: str) -> str:
        if not expression.fullmatch(text):
            raise ValueError(fault)
        return text

    return AfterValidator(check)


def parse_document(model: type[T], data: bytes, name: str, context: object = None) -> T:
    try:
        return model.model_validate(parse_toml(data, name), context=context)
    except ValidationError as error:
        raise summarise(name, describe(model, error)) from None


def parse_toml(data: bytes, name: str, limit: int = MAX_BYTES) -> dict[str, Any]:
    if len(data) > limit:
        raise Invalid(
            f"{name} is larger than {limit // 1024} KiB.",
            "Move long commands and values into files of their own.",
        )
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{name} is not UTF-8 text (at line {line}).", "Save it as UTF-8.") from None
    flatten = "No setting is more than four levels deep."
    if deep := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep.start()) + 1
        raise Invalid(f"{name} is nested too deeply (at line {line}).", flatten)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise Invalid(f"{name} is nested too deeply.", flatten) from None
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(name, text, error) from None
    except ValueError:
        raise Invalid(f"{name} holds a number with too many digits.", "Put it in quotes.") from None


def _syntax_error(name: str, text: str, error: tomllib.TOMLDecodeError) -> Invalid:
    # Before Python 3.14, the position is only in the message.
    reason, _, place = str(error).removesuffix(")").rpartition(" (at ")
    hint = 'Put text in quotes, even where it looks like a number ("0755"), and give each key once.'
    if position := re.fullmatch(r"line (\d+), column (\d+)", place):
        line, column = map(int, position.groups())
        found = text.split("\n")[line - 1].removesuffix("\r")[column - 1 : column]
        hint = _STRAY_CHARACTERS.get(found, hint)
    else:
        last_line = text.rstrip().count("\n") + 1
        place = f"line {last_line}, the end of the file"
    return Invalid(f"{name} is not valid TOML: {reason[:200]} (at {place}).", hint)
