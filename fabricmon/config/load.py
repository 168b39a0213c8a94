"""Turn a YAML file and command-line flags into settings, or say what is wrong and where."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fabricmon.config.collectors import collector_class, installed_collectors
from fabricmon.model.collector import CollectorSettings
from fabricmon.model.document import Document, Location
from fabricmon.model.errors import InputError

T = TypeVar("T", bound=BaseModel)
MAX_PROBLEMS_SHOWN = 5


def load_config(
    path: Path | None, model: type[T], overrides: Mapping[str, Any] = MappingProxyType({})
) -> T:
    """`overrides` are flags, by top-level key; those that are None were not given.

    Every relative `Path` in the file, and each `{file: PATH}`, starts from the file's folder.
    """
    document = Document(path) if path else None
    data = {} if document is None or document.data is None else document.data
    if not isinstance(data, dict):
        raise InputError(f"{path}:1: expected keys and values, such as `interval: 10`")
    flags = {
        key: value.absolute() if isinstance(value, Path) else value
        for key, value in overrides.items()
        if value is not None
    }
    folder = path.absolute().parent if path else Path()
    try:
        config = model.model_validate(_anchor_secret_files(data, folder) | flags)
    except ValidationError as error:
        raise InputError(_report(error, model, document, flags)) from None
    anchored: T = _anchor_paths(config, folder)
    return anchored


def _anchor(path: Path, folder: Path) -> Path:
    try:
        return folder / path.expanduser()
    except RuntimeError:  # no such user, so the tilde is part of a name
        return folder / path


def _anchor_secret_files(value: Any, folder: Path) -> Any:
    match value:
        case {"file": str(name)} if len(value) == 1:
            return {"file": str(_anchor(Path(name), folder))}
        case dict():
            return {key: _anchor_secret_files(item, folder) for key, item in value.items()}
        case list():
            return [_anchor_secret_files(item, folder) for item in value]
    return value


def _anchor_paths(value: Any, folder: Path) -> Any:
    if isinstance(value, Path):
        return _anchor(value, folder)
    if isinstance(value, BaseModel):
        given = value.model_fields_set
        return value.model_copy(update={k: _anchor_paths(getattr(value, k), folder) for k in given})
    if isinstance(value, dict):
        return {key: _anchor_paths(item, folder) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_anchor_paths(item, folder) for item in value)
    return value


def _report(
    error: ValidationError,
    model: type[BaseModel],
    document: Document | None,
    flags: Mapping[str, Any],
) -> str:
    # A misspelt key comes first, since it often explains a missing one.
    details = sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    problems: dict[Location, str] = {}
    for detail in details:
        at = _written_part(detail, document)
        if at in problems:  # each member of a union complains about the same value
            continue
        if len(problems) == MAX_PROBLEMS_SHOWN:
            return "\n".join([*problems.values(), "and more"])
        if at and at[0] in flags:
            problems[at] = f"--{str(at[0]).replace('_', '-')}: {_complaint(detail, model, at)}"
        else:
            problems[at] = f"{_place(at, document)}: {_complaint(detail, model, at)}"
    return "\n".join(problems.values())


def _written_part(detail: ErrorDetails, document: Document | None) -> Location:
    """Pydantic's location, without the labels that it adds for unions and validators."""
    at: Location = ()
    for step in detail["loc"]:
        if not at or (document and (*at, step) in document.lines):
            at = (*at, step)
    if detail["type"] == "missing" and len(detail["loc"]) > 1:
        return (*at, detail["loc"][-1])
    return at


def _place(at: Location, document: Document | None) -> str:
    steps = [f"[{step}]" if isinstance(step, int) else f".{_printable(step)}" for step in at]
    if document is None:
        return "".join(steps).lstrip(".") or "settings"
    if at in document.bare_keys:
        steps[-1] = ".(a key with no value; put text that holds a comma in quotes)"
    line = document.lines.get(at) or document.lines.get(at[:-1], 1)
    return f"{document.path}:{line}: {''.join(steps).lstrip('.')}".removesuffix(": ")


def _printable(key: str) -> str:
    """Cut `password:hunter2`, which YAML reads as one key for want of a space."""
    return re.sub(r"[:=\x00-\x1f].*", "…", key[:80], flags=re.DOTALL)


def _complaint(detail: ErrorDetails, model: type[BaseModel], at: Location) -> str:
    match detail["type"]:
        case "extra_forbidden":
            return "unknown key" + suggest(str(at[-1]), _keys_at(model, at[:-1]))
        case "missing":
            return "this key is required"
        case "model_type" | "dict_type":
            return "expected keys and values"
        case "list_type" | "tuple_type":
            return "expected a list, such as [a, b]"
        case "path_type":
            return "expected a path"
    message = detail["msg"].removeprefix("Value error, ")
    return re.sub(r"^(Input|String|Value) should", "should", message)


def suggest(wrong: str, names: Iterable[str]) -> str:
    """The end of a message about a wrong name."""
    names = sorted(names)
    if nearest := difflib.get_close_matches(wrong[:80].lower(), names, n=1):
        return f"; did you mean {nearest[0]!r}?"
    return f"; expected one of {', '.join(names)}" if names else ""


def _keys_at(model: type[BaseModel], at: Location) -> set[str]:
    kinds: list[Any] = [model]
    for step in at:
        kinds = [each for kind in kinds for inner in _inside(kind, step) for each in _bare(inner)]
    sections = [kind for kind in kinds if _is_model(kind)]
    keys = {field.alias or name for kind in sections for name, field in kind.model_fields.items()}
    return keys.union(*(getattr(kind, "hub_sections", ()) for kind in sections))


def _inside(kind: Any, step: str | int) -> list[Any]:
    if _is_model(kind):
        return [f.annotation for name, f in kind.model_fields.items() if step in (name, f.alias)]
    members = list(get_args(kind))
    if members == [str, CollectorSettings] and step in installed_collectors():
        return [collector_class(str(step)).settings_model]
    return members


def _bare(kind: Any) -> Iterator[Any]:
    if get_origin(kind) is Annotated:
        yield from _bare(get_args(kind)[0])
    elif get_origin(kind) in (Union, UnionType):
        for member in get_args(kind):
            yield from _bare(member)
    else:
        yield kind


def _is_model(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)
