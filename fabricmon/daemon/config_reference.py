"""Write the config's JSON Schema and docs/configuration.md. `make generate` runs this."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic import create_model

from fabricmon.daemon.config import Config
from fabricmon.model.duration import format_duration
from fabricmon.model.settings import TYPE_NAME_KEY, Settings
from fabricmon.util.plugins import collector_class, installed_collectors

Schema = dict[str, Any]

MIN_SHARED_KEYS = 4
_IN_INTRODUCTION = re.compile(r"collectors\.\w+\.(interval|fabric)|rules\.\w+\.enabled")
_TYPE_WORDS = {"array": "list", "object": "keys", "boolean": "boolean", "path": "path"}
_TYPE_WORDS |= {"integer": "integer", "number": "number", "regex": "regex"}

INTRODUCTION = """\
# Configuration

<!-- Generated from the code by `make generate`. -->

One YAML file, given with `--config`, serves every command; flags override it. Every key is
optional unless it says otherwise. `fabricmon doctor --write-config FILE` writes a starter file.

```yaml
fabric: pod-a
rules:
  link_flap: {warning_window: 12h}
```

- A duration is seconds, or text such as `90s`, `10m`, `10 min`, `24h` or `7d`.
- A ratio is a number, or text such as `3:2`. A size is bytes, or text such as `64KiB` or `8GiB`.
- A secret is text, `{env: NAME}` or `{file: PATH}`.
- A relative path starts from the file's folder.
- An unknown key or a bad value exits with 2, and names the line and the nearest right key.
- Every collector also takes its own `interval` and `fabric`.
- Every rule also takes `enabled: false`, which turns it off.

In the tables, `[]` stands for each item of a list, and `NAME` for a name that you choose.
"""


def config_schema() -> Schema:
    """Return the config's JSON Schema, with the settings of each installed collector."""
    sections: dict[str, Any] = {
        name: (collector_class(name).settings_model | None, None)
        for name in sorted(installed_collectors())
    }
    collectors = create_model("Collectors", __base__=Settings, **sections)
    whole = create_model("Config", __base__=Config, collectors=(collectors | None, None))
    schema = whole.model_json_schema()
    description = Config.model_fields["collectors"].description
    schema["properties"]["collectors"]["description"] = description
    return schema


def config_keys() -> Iterator[tuple[str, Schema, bool]]:
    """Yield each key's path, schema and whether it is required. A section precedes its keys."""
    schema = config_schema()
    return _keys(schema, schema["$defs"], "")


def _keys(section: Schema, known: Schema, prefix: str) -> Iterator[tuple[str, Schema, bool]]:
    for name, key in section["properties"].items():
        inner = list(_sections(key, known, prefix + name))
        yield prefix + name, key | {"section": bool(inner)}, name in section.get("required", ())
        for path, each in inner:
            yield from _keys(each, known, f"{path}.")


def _sections(schema: Schema, known: Schema, path: str) -> Iterator[tuple[str, Schema]]:
    if "$ref" in schema:
        schema = known[schema["$ref"].rpartition("/")[2]]
    if "properties" in schema:
        yield path, schema
    for choice in schema.get("anyOf", ()):
        yield from _sections(choice, known, path)
    for holder, mark in (("items", "[]"), ("additionalProperties", ".NAME")):
        if isinstance(schema.get(holder), dict):
            yield from _sections(schema[holder], known, path + mark)


def _choices(key: Schema) -> list[Schema]:
    """Return the members of a union. A type with a name of its own counts as one."""
    members = () if TYPE_NAME_KEY in key else key.get("anyOf", ())
    return [each for member in members for each in _choices(member)] or [key]


def _type_of(key: Schema) -> str:
    words = (_word_for(each) for each in _choices(key) if each.get("type") != "null")
    return " or ".join(dict.fromkeys(words))


def _word_for(choice: Schema) -> str:
    if "const" in choice:
        return f"`{choice['const']}`"
    kind = choice.get("format") or choice.get("type", "object")
    return choice.get(TYPE_NAME_KEY) or _TYPE_WORDS.get(kind, "text")


def _default_of(key: Schema) -> str:
    default, kind = key.get("default"), _type_of(key)
    if default in (None, "", [], {}) or key["section"] or kind == "secret":
        return ""
    if kind == "duration":
        return f"`{format_duration(default)}`"
    if isinstance(default, float) and default.is_integer():
        default = int(default)
    return f"`{json.dumps(default)}`"


def _meaning(key: Schema) -> str:
    choices = next((each["enum"] for each in _choices(key) if "enum" in each), ())
    text = " ".join(key.get("description", "").split("\n\n")[0].split()).replace("|", "\\|")
    if any(f"`{each}`" not in text for each in choices):
        text += f" One of {', '.join(f'`{each}`' for each in choices)}."
    return text


def _table(cells: dict[str, str]) -> Iterator[str]:
    """Write a table of keys. Keys that repeat an earlier section's share one row."""
    first: dict[tuple[str, str], str] = {}
    shared: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    places = {}
    for path, text in cells.items():
        section, _, name = path.rpartition(".")
        place = places[path] = section, first.setdefault((name, text), section)
        shared[place].append(name)
    yield from ("| Key | Type, default | Meaning |", "|---|---|---|")
    for path, (section, earlier) in places.items():
        names = shared[section, earlier]
        if section == earlier or len(names) < MIN_SHARED_KEYS:
            yield f"| `{path}` | {cells[path]} |"
        elif path == f"{section}.{names[0]}":
            listed = ", ".join(f"`{name}`" for name in names)
            where = f"in `{earlier}`" if earlier else "above"
            yield f"| `{section}.…` | | As {where}: {listed}. |"


def page() -> str:
    tables: dict[str, dict[str, str]] = {"Top level": {}}
    for path, key, required in config_keys():
        if _IN_INTRODUCTION.fullmatch(path) and key.get("default") in (None, True):
            continue
        parts = path.split(".")
        depth = 2 if parts[0] == "collectors" else 1
        if len(parts) == 1 or len(parts) > depth:
            title = f"`{'.'.join(parts[:depth])}`" if len(parts) > 1 else "Top level"
            default = "required" if required else _default_of(key)
            cells = (", ".join(filter(None, (_type_of(key), default))), _meaning(key))
            tables.setdefault(title, {})[".".join(parts[depth:]) or path] = " | ".join(cells)
    sections = ("\n".join([f"## {title}", "", *_table(rows), ""]) for title, rows in tables.items())
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    print(page(), end="")
