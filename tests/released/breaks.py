"""Tell a break from an addition.

A snapshot maps each promised name to its facts. A name is words between spaces, and belongs to the
name without its last word. Facts are:

| `takes`, `gives`        | The types, and the `=literal` values, that it accepts or produces |
| `required`, `always`    | A caller must give it; a reader may count on it                   |
| `min...`, `max...`      | Bounds on what it accepts, by JSON Schema's keywords              |
| `pattern`, `closed`     | Other checks on what it accepts, which may go but not come        |
| any other, as `default` | Must stay as it is                                                |
"""

import json

LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
CHECKED_TYPES = {
    **dict.fromkeys((*LOWER_BOUNDS[:2], *UPPER_BOUNDS[:2]), ("integer", "number")),
    **dict.fromkeys(("minLength", "maxLength", "pattern"), ("string",)),
    **dict.fromkeys(("minItems", "maxItems"), ("array",)),
    "closed": ("object",),
}
_JUDGED = {"takes", "gives", "required", "always", *CHECKED_TYPES}
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


def literal(value):
    return "null" if value is None else f"={json.dumps(value)}"


def breaks(old, new):
    """A line for each way in which a program written against `old` could fail on `new`."""
    new = json.loads(json.dumps(new))
    found = [f"{name}: is gone" for name in old if name not in new]
    for name, facts in new.items():
        if name in old:
            found += (f"{name}: {what}" for what in _changes(old[name], facts))
        elif facts.get("required") and _had_members(old.get(name.rpartition(" ")[0])):
            found.append(f"{name}: is new and required")
    return sorted(found)


def _had_members(owner):
    return owner is not None and "object" in owner.get("takes", ["object"])


def _changes(old, new):
    yield from _changed_types(old, new)
    yield from _tighter_checks(old, new)
    if new.get("required") and not old.get("required"):
        yield "is now required"
    if old.get("always") and not new.get("always"):
        yield "may now be absent"
    for fact in old.keys() - _JUDGED:
        if new.get(fact, "nothing") != old[fact]:
            yield f"{fact} was {old[fact]!r}, and is {new.get(fact, 'nothing')!r}"


def _changed_types(old, new):
    for each in old.get("takes", ()):
        if not _covers(new.get("takes", ()), each):
            yield f"no longer takes {each}"
    # An answer may gain a value, as alerts gain kinds, but not a type.
    gave, gives = old.get("gives", ()), new.get("gives", ())
    for each in gave:
        if each.startswith("=") and not _covers(gives, each):
            yield f"no longer gives {each}"
    for each in {*map(_type_of, gives)} if gave else ():
        if not _covers({*map(_type_of, gave)}, each):
            yield f"may now give {each}"


def _tighter_checks(old, new):
    for fact, types in CHECKED_TYPES.items():
        before, now = old.get(fact), new.get(fact)
        if now in (None, before) or not {"any", *types} & {*old.get("takes", ["any"])}:
            continue
        if before is None or fact == "pattern" or (now > before) == (fact in LOWER_BOUNDS):
            yield f"{fact} was {before!r}, and is {now!r}"


def _type_of(token):
    return _TYPES[type(json.loads(token[1:]))] if token.startswith("=") else token


def _covers(tokens, token):
    kind = _type_of(token)
    return bool({"any", token, kind, "number" if kind == "integer" else kind} & {*tokens})
