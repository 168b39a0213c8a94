"""Turn a gNMI notification into the leaves and deletes that a profile knows."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from fabricmon_collectors.gnmi.fields import shortest
from fabricmon_collectors.gnmi.paths import Captures, Node, Position, Rule, advance

# YANG modules are in lower case, which keeps SONiC's `PortChannel1:Ethernet0` whole.
_MODULE = re.compile(r"^[a-z][a-z0-9_.-]*:(?=[A-Za-z])")
_QUOTES = "\\\"'"
_AS_THEY_ARE = {"uint_val", "int_val", "string_val", "bool_val", "double_val", "bytes_val"}
_MAX_KNOWN_PATHS = 20_000
_known_paths: dict[bytes, tuple[str, ...]] = {}


@dataclass
class Changes:
    """Deletes apply first, as the specification says."""

    deletes: Position = field(default_factory=list)
    replaced: Position = field(default_factory=list)  # under these, `leaves` is all that there is
    leaves: list[tuple[Rule, Captures, Any]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def decode(notification: Any, root: Node) -> Changes:
    changes = Changes()
    start: Position = [(root, {})]
    base = advance(start, _tokens(notification.prefix)) or _without_keys(notification, start)
    if not base:
        return changes
    if notification.atomic and notification.update:
        changes.replaced = base
    for path in notification.delete:
        changes.deletes += advance(base, _tokens(path))
    for update in notification.update:
        if position := advance(base, _tokens(update.path)):
            try:
                _walk(position, _value(update.val), changes)
            except (ValueError, RecursionError) as error:
                path = "/".join(_tokens(notification.prefix) + _tokens(update.path))
                changes.problems.append(f"{path[:200]!r}: {error}")
    return changes


def _tokens(path: Any) -> tuple[str, ...]:
    """Paths come again with every sample, and serialising one is cheaper than walking it."""
    packed = path.SerializeToString()
    tokens = _known_paths.get(packed)
    if tokens is None:
        tokens = tuple(token for element in path.elem for token in _element_tokens(element))
        if len(_known_paths) >= _MAX_KNOWN_PATHS:
            _known_paths.clear()
        if len(packed) < 1024:
            _known_paths[packed] = tokens
    return tokens


def _element_tokens(element: Any) -> list[str]:
    return [_bare(element.name), *(element.key[key].strip(_QUOTES) for key in sorted(element.key))]


def _bare(name: str) -> str:
    return _MODULE.sub("", name) if ":" in name else name


def _without_keys(notification: Any, position: Position) -> Position:
    """Some switches leave a list's key out of the prefix, and send it as a leaf instead."""
    for element in notification.prefix.elem:
        position = advance(position, _element_tokens(element))
        keys = {(key,) for node, _ in position for key in node.keys}
        if keys:
            sent = (u.val.string_val for u in notification.update if _tokens(u.path) in keys)
            name = next(sent, "").strip(_QUOTES)
            position = advance(position, [name]) if name and not element.key else []
        if not position:
            break
    return position


def _value(typed: Any) -> Any:
    encoding = typed.WhichOneof("value")
    if encoding in _AS_THEY_ARE:
        return getattr(typed, encoding)
    match encoding:
        case "json_val" | "json_ietf_val":
            return json.loads(getattr(typed, encoding))
        case "float_val":
            return shortest(typed.float_val)
        case "decimal_val":
            return float(f"{typed.decimal_val.digits}e-{typed.decimal_val.precision}")
        case "leaflist_val":
            return [_value(element) for element in typed.leaflist_val.element]
        case "ascii_val":
            return typed.ascii_val.strip()
        case None:
            return None
    raise ValueError(f"a value in {encoding} needs the vendor's own schema")


def _walk(position: Position, value: Any, changes: Changes) -> None:
    """Descend only where the profile does, which also bounds the depth."""
    if isinstance(value, dict):
        if not value:  # how SONiC says that a key is gone
            changes.deletes += position
        for name, child in value.items():
            if below := advance(position, (_bare(name),)):
                _walk(below, child, changes)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for below, entry in _entries(position, value):
            _walk(below, entry, changes)
    else:
        for node, captures in position:
            if node.rule:
                changes.leaves.append((node.rule, captures, value))


def _entries(position: Position, entries: list[Any]) -> Iterator[tuple[Position, Any]]:
    """The entries of a YANG list in JSON, where the keys are among the members."""
    names = sorted({key for node, _ in position for key in node.keys})
    for entry in entries:
        if not isinstance(entry, dict):
            continue
        leaves = {_bare(k): v for k, v in entry.items() if not isinstance(v, dict | list)}
        # In OpenConfig's style an entry's only leaves are its keys, whatever they are called.
        keys = [name for name in names if name in leaves] or sorted(leaves)
        if keys and (below := advance(position, (str(leaves[key]) for key in keys))):
            yield below, entry
