"""Matches gNMI notifications against a profile's path patterns, and decodes their values.

A path is a flat list of tokens: each element's name, then its key values. So the protobuf path
`/a/b[name=x]/c` and the JSON `{"a": {"b": {"x": {"c": 1}}}}` match the same pattern.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from fabricmon_collectors.gnmi.fields import LeafField, round_float32

OWNERS = ("port", "interface", "component", "qos")
_ELEMENT = re.compile(r"/([^/\[\]]+)((?:\[[^=\[\]]+=[^\]]+\])*)")
_KEY = re.compile(r"\[([^=]+)=([^\]]+)\]")
CAPTURE = re.compile(r"\{([^{}]*)\}")

Element = tuple[str, dict[str, str]]
Captures = dict[str, str]
# YANG modules are in lower case, which keeps SONiC's `PortChannel1:Ethernet0` whole.
_MODULE = re.compile(r"^[a-z][a-z0-9_.-]*:(?=[A-Za-z])")
_QUOTES = "\\\"'"
_PLAIN_TYPES = {"uint_val", "int_val", "string_val", "bool_val", "double_val", "bytes_val"}
_MAX_KNOWN_PATHS = 20_000
_known_paths: dict[bytes, tuple[str, ...]] = {}


def parse_path(path: str) -> list[Element]:
    """Split `/a/b[k=v]/c` into names and keys. A key's value may hold slashes."""
    whole = "/" + path.strip().strip("/")
    found = list(_ELEMENT.finditer(whole))
    if "".join(element[0] for element in found) != whole:
        raise ValueError(f"{path!r} is not a path such as /interfaces/interface[name=*]/state")
    return [(element[1], dict(_KEY.findall(element[2]))) for element in found]


@dataclass(frozen=True, eq=False, slots=True)
class LeafRule:
    """Maps one leaf to a field. If two leaves feed one field, the higher `rank` wins."""

    to: str
    field: LeafField
    scale: float
    rank: int
    owner: str  # one of OWNERS, or "device"
    when_true: str | None = None


@dataclass(eq=False, slots=True)
class PathNode:
    literals: dict[str, "PathNode"] = field(default_factory=dict)
    patterns: dict[re.Pattern[str], "PathNode"] = field(default_factory=dict)
    rule: LeafRule | None = None
    below: set[LeafRule] = field(default_factory=set)  # what deleting this path removes
    keys: set[str] = field(default_factory=set)  # if it is a list, the names of its keys

    def add(self, elements: list[Element], rule: LeafRule) -> None:
        node = self
        node.below.add(rule)
        for name, keys in elements:
            node = node._child(name, rule)
            node.keys.update(keys)
            for key in sorted(keys):
                node = node._child(keys[key], rule)
        node.rule = rule

    def _child(self, token: str, rule: LeafRule) -> "PathNode":
        if "*" in token or "{" in token:
            child = self.patterns.setdefault(_compile(token, rule), PathNode())
        else:
            child = self.literals.setdefault(token, PathNode())
        child.below.add(rule)
        return child


def _compile(token: str, rule: LeafRule) -> re.Pattern[str]:
    # Inside a name, match only digits, or `PFC_{index}_RX` would match `PFC_3_ON2OFF_RX`.
    digits = token != "{index}" and isinstance(rule.field.index, range)
    matches = {"index": "[0-9]+" if digits else ".+"}
    parts = CAPTURE.split(token)
    parts[::2] = [re.escape(part).replace(r"\*", ".*") for part in parts[::2]]
    parts[1::2] = [f"(?P<{name}>{matches.get(name, '.+')})" for name in parts[1::2]]
    return re.compile("".join(parts))


Position = list[tuple[PathNode, Captures]]
"""The tree nodes that match the tokens so far. If empty, nothing below is wanted."""


def advance(position: Position, tokens: Iterable[str]) -> Position:
    for token in tokens:
        reached = []
        for node, captures in position:
            if child := node.literals.get(token):
                reached.append((child, captures))
            for pattern, child in node.patterns.items():
                if match := pattern.fullmatch(token):
                    reached.append((child, captures | match.groupdict()))
        if not reached:
            return reached
        position = reached
    return position


@dataclass
class LeafChanges:
    """Holds one decoded notification. Its deletes apply first, as the specification says."""

    deletes: Position = field(default_factory=list)
    replaced: Position = field(default_factory=list)  # atomic: `leaves` replaces all below these
    leaves: list[tuple[LeafRule, Captures, Any]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def decode(notification: Any, root: PathNode) -> LeafChanges:
    changes = LeafChanges()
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
    """Split a path into tokens. Cached, because the same paths come in every sample."""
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
    """Match a prefix that lacks a list's key, which some switches send as a leaf instead."""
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
    if encoding in _PLAIN_TYPES:
        return getattr(typed, encoding)
    match encoding:
        case "json_val" | "json_ietf_val":
            return json.loads(getattr(typed, encoding))
        case "float_val":
            return round_float32(typed.float_val)
        case "decimal_val":
            return float(f"{typed.decimal_val.digits}e-{typed.decimal_val.precision}")
        case "leaflist_val":
            return [_value(element) for element in typed.leaflist_val.element]
        case "ascii_val":
            return typed.ascii_val.strip()
        case None:
            return None
    raise ValueError(f"a value in {encoding} needs the vendor's own schema")


def _walk(position: Position, value: Any, changes: LeafChanges) -> None:
    """Collect the leaves of a JSON value. It follows only known paths, which bounds the depth."""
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
    """Yield the entries of a YANG list in JSON, where the keys are members of each entry."""
    names = sorted({key for node, _ in position for key in node.keys})
    for entry in entries:
        if not isinstance(entry, dict):
            continue
        leaves = {_bare(k): v for k, v in entry.items() if not isinstance(v, dict | list)}
        # In OpenConfig's style an entry's only leaves are its keys, whatever they are called.
        keys = [name for name in names if name in leaves] or sorted(leaves)
        if keys and (below := advance(position, (str(leaves[key]) for key in keys))):
            yield below, entry
