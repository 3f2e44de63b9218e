"""Reads a TOML file into a model."""

import tomllib
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from previewer.errors import Invalid


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


T = TypeVar("T", bound=Table)


def parse_document(model: type[T], data: bytes, name: str, context: object = None) -> T:
    try:
        return model.model_validate(tomllib.loads(data.decode("utf-8-sig")), context=context)
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, ValidationError) as error:
        raise Invalid(f"{name}: {error}") from None
