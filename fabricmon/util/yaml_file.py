"""Read a YAML file within limits, and remember the line of each key."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from fabricmon.model.errors import InputError
from fabricmon.util.files import read_text

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 300_000  # these two count with every alias expanded
MAX_CHARACTERS = 16 * 2**20

KeyPath = tuple[str | int, ...]

_TAG = "tag:yaml.org,2002:"
_CURLY_QUOTED = re.compile("[\u201c\u201d\u201e].*[\u201c\u201d]|\u2018.*\u2019")
_HINTS = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^```", "remove the Markdown fence"),
    (r"\xa0", "replace the no-break space on this line or the one before with a plain one"),
    (r"[:-] +[@%*`]", "put a value that starts with a sign in quotes"),
    (r"^\w+ *= ", "write `key: value`, not `key = value`"),
    (r"^( *)\w+: +[^\s#&].*\n\1 +\w+:", "this line is indented under a key that has a value"),
)


class _Loader(yaml.CSafeLoader):
    """Converts only nulls, booleans and plain integers, and leaves other text to the key's type.

    YAML 1.1 would turn the password 0123 into 83, the firmware 1.10 into 1.1, and the name `no`
    into false.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


for _type, _pattern in {
    "null": "|~|null|Null|NULL",
    "bool": "(?i:true|false)",
    "int": "0|-?[1-9][0-9]{0,30}",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _type, re.compile(rf"(?:{_pattern})\Z"), None)


class YamlFile:
    """The content of a YAML file. No error quotes a value, since any value may be a secret."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data: Any = None
        self.lines: dict[KeyPath, int] = {}
        # Keys with no value inside braces. One may be the tail of a secret with a comma in it.
        self.bare_keys: set[KeyPath] = set()
        self._values = self._characters = 0
        text = read_text(path, MAX_BYTES)
        try:
            self._check_events(text)
            roots = [root for root in yaml.compose_all(text, _Loader) if root.value != ""]
            if len(roots) > 1:
                raise self._error(roots[1], "a second YAML document; only one is allowed")
            if roots:
                self._check_node(roots[0], (), 0)
                self.data = _Loader("").construct_document(roots[0])
        except yaml.MarkedYAMLError as error:
            raise InputError(f"{path}:{_explain(error, text)}") from None
        except yaml.YAMLError:
            raise InputError(f"{path}: not YAML: it holds control characters") from None

    def _error(self, item: Any, message: str) -> InputError:
        return InputError(f"{self.path}:{item.start_mark.line + 1}: {message}")

    def _check_events(self, text: str) -> None:
        """Check the nesting first, since the loader recurses in C and would overflow the stack."""
        depth = 0
        for count, event in enumerate(yaml.parse(text, _Loader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            self._check_limits(event, depth, count)
            if getattr(event, "tag", None) not in (None, _TAG + "str"):
                raise self._error(event, "put a value that starts with ! in quotes")

    def _check_limits(self, item: Any, depth: int, values: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(item, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MiB"
            raise self._error(item, f"past the limit of {limit}, with its aliases expanded")

    def _check_node(self, node: yaml.Node, at: KeyPath, depth: int) -> None:
        """Walk a node with its aliases expanded. Refuse what the loader would let through."""
        self._values += 1
        self._check_limits(node, depth, self._values)
        self.lines.setdefault(at, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            self._check_mapping(node, at, depth + 1)
        elif isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self._check_node(item, (*at, index), depth + 1)
        elif not getattr(node, "style", None) and _CURLY_QUOTED.fullmatch(node.value):
            raise self._error(node, "replace the curly quotes with straight ones")
        else:
            self._characters += len(node.value)

    def _check_mapping(self, node: yaml.MappingNode, at: KeyPath, depth: int) -> None:
        lines: dict[str, int] = {}
        merged: list[yaml.Node] = []
        for key, value in node.value:
            if not isinstance(name := key.value, str):
                raise self._error(key, "a key must be text; put a value with braces in quotes")
            if key.tag == _TAG + "merge":
                merged += value.value if isinstance(value, yaml.SequenceNode) else [value]
                continue
            if first := lines.get(name):
                raise self._error(key, f"duplicate key {name[:80]!r}, first given on line {first}")
            key.tag = _TAG + "str"  # even if it looks like a number
            lines[name] = key.start_mark.line + 1
            self.lines.setdefault((*at, name), lines[name])
            if node.flow_style and value.value == "":
                self.bare_keys.add((*at, name))
            self._check_node(value, (*at, name), depth)
        for source in merged:
            self._check_node(source, at, depth)


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    """Describe a syntax error as `LINE: problem`, with a hint if it is a common mistake."""
    line = error.problem_mark.line if error.problem_mark else 0
    message = f"{line + 1}: not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line != line:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    nearby = "\n".join(text.split("\n")[max(line - 1, 0) : line + 1])
    hints = [hint for pattern, hint in _HINTS if re.search(pattern, nearby, re.MULTILINE)]
    return "; ".join([message, *hints[:1]])
