"""Which keys a place in the config file may hold."""

from collections.abc import Iterator
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from fabricmon.model.collector import CollectorSettings
from fabricmon.util.plugins import collector_class, installed_collectors
from fabricmon.util.yaml_file import KeyPath


def keys_at(model: type[BaseModel], at: KeyPath) -> set[str]:
    kinds: list[Any] = [model]
    for step in at:
        kinds = [each for kind in kinds for inner in _inside(kind, step) for each in _bare(inner)]
    if any(map(_is_collectors, kinds)):
        return set(installed_collectors())
    sections = [kind for kind in kinds if _is_model(kind)]
    keys = {field.alias or name for kind in sections for name, field in kind.model_fields.items()}
    return keys.union(*(getattr(kind, "hub_sections", ()) for kind in sections))


def _inside(kind: Any, step: str | int) -> list[Any]:
    if _is_model(kind):
        return [f.annotation for name, f in kind.model_fields.items() if step in (name, f.alias)]
    if _is_collectors(kind) and step in installed_collectors():
        return [collector_class(str(step)).settings_model]
    return list(get_args(kind))


def _bare(kind: Any) -> Iterator[Any]:
    if get_origin(kind) is Annotated:
        yield from _bare(get_args(kind)[0])
    elif get_origin(kind) in (Union, UnionType):
        for member in get_args(kind):
            yield from _bare(member)
    else:
        yield kind


def _is_collectors(kind: Any) -> bool:
    return get_args(kind) == (str, CollectorSettings)


def _is_model(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)
