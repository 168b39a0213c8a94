"""Read a YAML file within limits, and remember the line of each key."""

import re
from pathlib import Path
from typing import Any

import yaml

from fabricmon.model.errors import InputError
from fabricmon.util.files import read_text

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 300_000  # these two count with every alias expanded
MAX_CHARACTERS = 16 * 2**20

Location = tuple[str | int, ...]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")
_DECIMAL = re.compile(r"-?[0-9]{1,30}\.[0-9]{1,30}")
_CURLY_QUOTED = re.compile("[\u201c\u201d\u201e].*[\u201c\u201d]|\u2018.*\u2019")
_NULLS = ("", "~", "null", "Null", "NULL")
_HINTS = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^```", "remove the Markdown fence"),
    (r"\xa0", "replace the no-break space on this line or the one before with a plain one"),
    (r"[:-] +[@%*`]", "put a value that starts with a sign in quotes"),
    (r"^\w+ *= ", "write `key: value`, not `key = value`"),
    (r"^( *)\w+: +[^\s#&].*\n\1 +\w+:", "this line is indented under a key that has a value"),
)


class Document:
    """No message of this class quotes a value, since any value may be a secret."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Location, int] = {}
        # Keys with no value inside braces. One may be the tail of a secret with a comma in it.
        self.bare_keys: set[Location] = set()
        self._values = self._characters = 0
        root = self._compose(read_text(path, MAX_BYTES))
        self.data = None if root is None else self._build(root, (), 0)

    def _error(self, mark: Any, message: str) -> InputError:
        return InputError(f"{self.path}:{mark.line + 1}: {message}")

    def _compose(self, text: str) -> yaml.Node | None:
        try:
            self._check_events(text)
            roots = [root for root in yaml.compose_all(text, Loader=_LOADER) if root.value != ""]
        except yaml.MarkedYAMLError as error:
            raise self._error(error.problem_mark, _explain(error, text)) from None
        except yaml.YAMLError:
            raise InputError(f"{self.path}: not YAML: it holds control characters") from None
        if len(roots) > 1:
            raise self._error(roots[1].start_mark, "a second YAML document; only one is allowed")
        return roots[0] if roots else None

    def _check_events(self, text: str) -> None:
        """The composer recurses in C, so depth is checked before it runs."""
        depth = 0
        for count, event in enumerate(yaml.parse(text, Loader=_LOADER)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            self._check_limits(event.start_mark, depth, count)
            if getattr(event, "tag", None) not in (None, _TAG + "str"):
                raise self._error(event.start_mark, "put a value that starts with ! in quotes")

    def _check_limits(self, mark: Any, depth: int, values: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(mark, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MiB"
            raise self._error(mark, f"past the limit of {limit}, with its aliases expanded")

    def _build(self, node: yaml.Node, at: Location, depth: int) -> Any:
        self._values += 1
        self._check_limits(node.start_mark, depth, self._values)
        self.lines.setdefault(at, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._build_mapping(node, at, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._build(item, (*at, n), depth + 1) for n, item in enumerate(node.value)]
        self._characters += len(node.value)
        if not getattr(node, "style", None) and _CURLY_QUOTED.fullmatch(node.value):
            raise self._error(node.start_mark, "replace the curly quotes with straight ones")
        return node.value if node.tag == _TAG + "str" else _plain_value(node.value)

    def _build_mapping(self, node: yaml.MappingNode, at: Location, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: list[Any] = []
        for key_node, value_node in node.value:
            mark, key = key_node.start_mark, key_node.value
            if not isinstance(key, str):
                raise self._error(mark, "a key must be text; put a value with braces in quotes")
            if key_node.tag == _TAG + "merge":
                is_list = isinstance(value_node, yaml.SequenceNode)
                merged += value_node.value if is_list else [value_node]
                continue
            if key in own:
                first = self.lines[(*at, key)]
                raise self._error(mark, f"duplicate key {key[:80]!r}, first given on line {first}")
            self.lines.setdefault((*at, key), mark.line + 1)
            if node.flow_style and value_node.value == "":
                self.bare_keys.add((*at, key))
            own[key] = self._build(value_node, (*at, key), depth)
        for source in merged:
            if not isinstance(source, yaml.MappingNode):
                raise self._error(source.start_mark, "<< can merge only keys and values")
            own = self._build(source, at, depth) | own
        return own


def _plain_value(text: str) -> Any:
    """Convert only what converts back, and leave the rest to the key's type.

    YAML 1.1 would change the password 0123 to 83, the firmware 1.10 to 1.1 and the name `no`
    to false.
    """
    if text in _NULLS:
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return text


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    problem = error.problem or "syntax error"
    if _LOADER is yaml.SafeLoader:  # the parser written in Python quotes the input
        problem = re.sub(r"""\s*['"].*['"]""", "", problem)
    message = f"not valid YAML: {problem}"
    line = error.problem_mark.line if error.problem_mark else 0
    if error.context_mark and error.context_mark.line != line:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    nearby = "\n".join(text.split("\n")[max(line - 1, 0) : line + 1])
    hints = [hint for pattern, hint in _HINTS if re.search(pattern, nearby, re.MULTILINE)]
    return "; ".join([message, *hints[:1]])
