"""Turn a YAML file and command-line flags into settings, or say what is wrong and where."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fabricmon.model.collector import CollectorSettings
from fabricmon.model.errors import InputError
from fabricmon.util.plugins import collector_class, installed_collectors
from fabricmon.util.text import suggest
from fabricmon.util.yaml_file import KeyPath, YamlFile

T = TypeVar("T", bound=BaseModel)
MAX_PROBLEMS_SHOWN = 5
_MESSAGES = {
    "missing": "this key is required",
    "path_type": "expected a path",
    "string_type": "expected text",
    **dict.fromkeys(("model_type", "dict_type"), "expected keys and values"),
    **dict.fromkeys(("list_type", "tuple_type"), "expected a list, as [a, b] or lines with -"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "expected true or false"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "expected a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "expected a number, such as 0.5"),
}


def load_config(
    path: Path | None, model: type[T], overrides: Mapping[str, Any] = MappingProxyType({})
) -> T:
    """Read and validate the config file, or return the defaults if there is none.

    `overrides` are flags, by top-level key; those that are None were not given.
    Every relative `Path` in the file, and each `{file: PATH}`, starts from the file's folder.
    """
    document = YamlFile(path) if path else None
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
        config = model.model_validate(_absolute_secret_files(data, folder) | flags)
    except ValidationError as error:
        raise InputError(_report(error, model, document, flags)) from None
    resolved: T = _absolute_paths(config, folder)
    return resolved


def _absolute(path: Path, folder: Path) -> Path:
    try:
        return folder / path.expanduser()
    except RuntimeError:  # no such user, so the tilde is part of a name
        return folder / path


def _absolute_secret_files(value: Any, folder: Path) -> Any:
    match value:
        case {"file": str(name)} if len(value) == 1:
            return {"file": str(_absolute(Path(name), folder))}
        case dict():
            return {key: _absolute_secret_files(item, folder) for key, item in value.items()}
        case list():
            return [_absolute_secret_files(item, folder) for item in value]
    return value


def _absolute_paths(value: Any, folder: Path) -> Any:
    if isinstance(value, Path):
        return _absolute(value, folder)
    if isinstance(value, BaseModel):
        given = {key: getattr(value, key) for key in value.model_fields_set}
        return value.model_copy(update=_absolute_paths(given, folder))
    if isinstance(value, dict):
        return {key: _absolute_paths(item, folder) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_absolute_paths(item, folder) for item in value)
    return value


def _report(
    error: ValidationError,
    model: type[BaseModel],
    document: YamlFile | None,
    flags: Mapping[str, Any],
) -> str:
    # A misspelt key comes first, since it often explains a missing one.
    details = sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    places = [_key_path(detail, document) for detail in details]
    owners = {at[:depth] for at in places for depth in range(len(at))}
    messages: dict[KeyPath, dict[str, None]] = {}  # each member of a union has its own
    for detail, at in zip(details, places, strict=True):
        if at in owners and _is_secondary(detail):
            continue
        messages.setdefault(at, {})[_message(detail, model, at)] = None
        if len(messages) > MAX_PROBLEMS_SHOWN:
            break
    lines = []
    for at, texts in messages.items():
        is_flag = at and at[0] in flags
        place = f"--{str(at[0]).replace('_', '-')}" if is_flag else _place(at, document)
        lines.append(f"{place}: {_either(*texts)}")
    return "\n".join(lines[:MAX_PROBLEMS_SHOWN] + ["and more"] * (len(lines) > MAX_PROBLEMS_SHOWN))


def _is_secondary(detail: ErrorDetails) -> bool:
    """Return whether an error may only follow from another, as a list too short for a bad item."""
    return detail["type"] == "too_short" or detail["type"].endswith("_type")


def _either(first: str, *others: str) -> str:
    rest = (other.removeprefix("expected ") for other in others if other.startswith("expected "))
    return ", or ".join([first, *rest])


def _key_path(detail: ErrorDetails, document: YamlFile | None) -> KeyPath:
    """Return an error's key path, without the labels that Pydantic adds for unions."""
    at: KeyPath = ()
    for step in detail["loc"]:
        if not at or (document and (*at, step) in document.lines):
            at = (*at, step)
    # The key itself may be absent, or stand in another file.
    if detail["type"] in ("missing", "extra_forbidden") and at[-1:] != detail["loc"][-1:]:
        return (*at, detail["loc"][-1])
    return at


def _place(at: KeyPath, document: YamlFile | None) -> str:
    steps = [f"[{step}]" if isinstance(step, int) else f".{_printable(step)}" for step in at]
    if document is None:
        return "".join(steps).lstrip(".") or "settings"
    if at in document.bare_keys:
        steps[-1] = ".(a key with no value; put text that holds a comma in quotes)"
    line = document.lines.get(at) or document.lines.get(at[:-1], 1)
    return f"{document.path}:{line}: {''.join(steps).lstrip('.')}".removesuffix(": ")


def _printable(key: str) -> str:
    """Hide the value in `password:hunter2`, which YAML reads as one key, as it has no space."""
    return re.sub(r"[:=\x00-\x1f].*", "…", key[:80], flags=re.DOTALL)


def _message(detail: ErrorDetails, model: type[BaseModel], at: KeyPath) -> str:
    if detail["type"] == "extra_forbidden":
        return "unknown key" + _where_it_belongs(str(at[-1]), model, at[:-1])
    message = _MESSAGES.get(detail["type"]) or detail["msg"].removeprefix("Value error, ")
    if detail["type"] == "literal_error":
        return message.replace("Input should be", "expected")
    return re.sub(r"^\w+ should", "should", message).replace(" after validation", "")


def _where_it_belongs(key: str, model: type[BaseModel], section: KeyPath) -> str:
    """Return a hint for an unknown key. Often it is valid, but indented by the wrong amount."""
    known = _keys_at(model, section)
    if homes := sorted(each for each in known if key in _keys_at(model, (*section, each))):
        return f"; it belongs under {' or '.join(homes)}"
    if section and key in _keys_at(model, section[:-1]):
        return f"; it belongs beside {section[-1]}, not under it"
    return suggest(key, known)


def _keys_at(model: type[BaseModel], at: KeyPath) -> set[str]:
    """Return the keys that a section of the config file may hold."""
    kinds: list[Any] = [model]
    for step in at:
        kinds = [
            each
            for kind in kinds
            for inner in _child_types(kind, step)
            for each in _union_members(inner)
        ]
    if any(map(_is_collectors, kinds)):
        return set(installed_collectors())
    sections = [kind for kind in kinds if _is_model(kind)]
    keys = {field.alias or name for kind in sections for name, field in kind.model_fields.items()}
    return keys.union(*(getattr(kind, "hub_sections", ()) for kind in sections))


def _child_types(kind: Any, step: str | int) -> list[Any]:
    if _is_model(kind):
        return [f.annotation for name, f in kind.model_fields.items() if step in (name, f.alias)]
    if _is_collectors(kind) and step in installed_collectors():
        return [collector_class(str(step)).settings_model]
    return list(get_args(kind))


def _union_members(kind: Any) -> Iterator[Any]:
    if get_origin(kind) is Annotated:
        yield from _union_members(get_args(kind)[0])
    elif get_origin(kind) in (Union, UnionType):
        for member in get_args(kind):
            yield from _union_members(member)
    else:
        yield kind


def _is_collectors(kind: Any) -> bool:
    return get_args(kind) == (str, CollectorSettings)


def _is_model(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)
