"""The facts of a JSON Schema, and of an OpenAPI document. `breaks.py` says what each means."""

from functools import reduce

from tests.released.breaks import CHECKED_TYPES, LOWER_BOUNDS, literal

TAKES, GIVES, BOTH = ("takes",), ("gives",), ("takes", "gives")
# Pydantic leaves a bound that it puts on a union under its own keyword.
_SYNONYMS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def schema_facts(name, schema, ways, *, required=False, root=None, seen=()):
    """Of `name` and everything in it. A `$ref` leads into `root`, by default the schema itself."""
    root = root or schema
    choices = list(_choices(schema, root, seen))
    facts = {way: sorted({token for each in choices for token in _tokens(each)}) for way in ways}
    if "takes" in ways:
        facts |= _checks(choices) | ({"required": True} if required else {})
        facts |= {"default": schema["default"]} if "default" in schema else {}
    if "gives" in ways:
        formats = sorted({each["format"] for each in choices if "format" in each})
        facts |= ({"format": formats} if formats else {}) | ({"always": True} if required else {})
    found = {name: facts}
    seen = (*seen, *(each["followed"] for each in choices if "followed" in each))
    for word, (inner, needed) in _members(choices).items():
        found |= schema_facts(f"{name} {word}", inner, ways, required=needed, root=root, seen=seen)
    return found


def parameter_facts(name, schema, *, required=False, root=None):
    """Of a flag or query parameter. One that may be repeated may still be given once."""
    found = schema_facts(name, schema, TAKES, required=required, root=root)
    found[name]["takes"] += found.get(f"{name} []", {}).get("takes", [])
    return found


def _choices(schema, root, seen):
    """The members of a union, each with the keywords that stood around it."""
    schema = {_SYNONYMS.get(key, key): value for key, value in schema.items()}
    if schema.get("additionalProperties") is False:
        schema["closed"] = True
    if reference := schema.pop("$ref", None):
        target = reduce(dict.get, reference.split("/")[1:], root)
        if reference in seen:  # a type that holds itself
            yield {"type": "object"}
        else:
            yield from _choices(target | schema | {"followed": reference}, root, seen)
    elif members := schema.pop("anyOf", None) or schema.pop("oneOf", None):
        for member in members:
            yield from _choices(member | schema, root, seen)
    else:
        yield schema


def _tokens(choice):
    values = [choice["const"]] if "const" in choice else choice.get("enum")
    return map(literal, values) if values else [choice.get("type", "any")]


def _checks(choices):
    """A value need pass only one member of a union, so the loosest check counts."""
    checks = {}
    for keyword, types in CHECKED_TYPES.items():
        values = [each.get(keyword) for each in choices if each.get("type") in types]
        if values and None not in values:
            checks[keyword] = min(values) if keyword in LOWER_BOUNDS else max(values)
    return checks


def _members(choices):
    """Each member's schema, and whether every form of its owner has it."""
    members = {}
    for choice in choices:
        inner = choice.get("properties", {}) | dict(enumerate(choice.get("prefixItems", ())))
        named = [*choice.get("patternProperties", {}).values(), choice.get("additionalProperties")]
        inner |= {"[]": choice.get("items"), "*": named[0]}
        for word, schema in inner.items():
            if isinstance(schema, dict):
                members.setdefault(word, []).append(schema)
    objects = [each for each in choices if each.get("type") == "object"]
    return {
        word: (
            schemas[0] if len(schemas) == 1 else {"anyOf": schemas},
            bool(objects) and all(word in each.get("required", ()) for each in objects),
        )
        for word, schemas in members.items()
    }


def openapi_facts(document):
    found = {}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            found |= _operation_facts(f"{method.upper()} {path}", operation, document)
    return found


def _operation_facts(route, operation, root):
    found = {route: {"role": operation.get("x-role")}}
    for each in operation.get("parameters", ()):
        name, required = f"{route} {each['in']}:{each['name']}", each.get("required", False)
        found |= parameter_facts(name, each["schema"], required=required, root=root)
    bodies = {code: (body, GIVES) for code, body in operation["responses"].items()}
    if "requestBody" in operation:
        bodies["body"] = operation["requestBody"], TAKES
    for word, (body, ways) in bodies.items():
        found[f"{route} {word}"] = {"required": True} if body.get("required") else {}
        for kind, content in body.get("content", {}).items():
            name = f"{route} {word} {kind}"
            found |= schema_facts(name, content.get("schema", {}), ways, root=root)
    if "requestBody" in operation and "x-max-body-bytes" in operation:
        found[f"{route} body"]["maxLength"] = operation["x-max-body-bytes"]
    return found
