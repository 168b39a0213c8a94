"""The base class of config sections, and the types of their keys."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

from fabricmon.model.duration import parse_duration

TYPE_NAME_KEY = "x-type-name"
_MAX_SECRET_BYTES = 2**20


class Settings(BaseModel):
    """A config section. The docstring under each field becomes its reference entry."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_section(cls, value: Any) -> Any:
        """Accept a section with nothing under it, which YAML reads as null."""
        return {} if value is None else value


def _read_secret(path: Path) -> str:
    """Read a secret's file. It is never unpacked, since a secret may start with any letters."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_SECRET_BYTES + 1)
        if len(data) > _MAX_SECRET_BYTES:
            raise ValueError(f"{path} is larger than the limit of {_MAX_SECRET_BYTES >> 20} MiB")
        return data.decode(json.detect_encoding(data)).strip()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 or UTF-16 text") from None


def _resolve_secret(value: Any) -> Any:
    match value:
        case {"env": str(name)} if len(value) == 1:
            if name not in os.environ:
                raise ValueError(f"the environment variable {name} is not set")
            return os.environ[name]
        case {"file": str(path)} if len(value) == 1:
            return _read_secret(Path(path))
        case str() if re.fullmatch(r"\$\{\w+\}", value):
            raise ValueError("a variable is not expanded in text; write {env: NAME}")
        case dict():
            raise ValueError("expected text, {env: NAME} or {file: PATH}")
    return value


def type_name(name: str) -> Any:
    """Name a type for the config reference, where a ratio would otherwise look like a duration."""
    return Field(json_schema_extra={TYPE_NAME_KEY: name})


Seconds = Annotated[
    float,
    Field(gt=0),
    BeforeValidator(parse_duration, json_schema_input_type=float | str),
    type_name("duration"),
]
Share = Annotated[float, Field(gt=0, le=1)]
Secret = Annotated[
    SecretStr,
    BeforeValidator(_resolve_secret, json_schema_input_type=str | dict[str, str]),
    type_name("secret"),
]
"""A secret is given as text, `{env: NAME}` or `{file: PATH}`. It prints as stars."""
