"""The facts of Python modules, of commands and of messages. `breaks.py` says what each means."""

import ast
import inspect
import json
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec
from pydantic import BaseModel, TypeAdapter

from tests.released.breaks import literal
from tests.released.schemas import BOTH, TAKES, parameter_facts, schema_facts

_PLAIN = {str: "string", int: "integer", float: "number", bool: "boolean", Any: "any"}
_PLAIN |= {None: "null", type(None): "null", inspect.Parameter.empty: "any"}


def module_facts(module):
    """Of the public names that it defines, not those that it imports."""
    found = {module.__name__: {}}
    for word in _defined(ast.parse(inspect.getsource(module)).body):
        name, value = f"{module.__name__} {word}", getattr(module, word)
        if inspect.isfunction(inspect.unwrap(value)):
            found |= _function_facts(name, value)
        elif inspect.isclass(value) and not get_origin(value):
            found |= _class_facts(name, value)
        else:
            found[name] = {"takes": _tokens(value)} if get_origin(value) else {}
    return found


def _defined(statements):
    for each in statements:
        targets = getattr(each, "targets", None) or [getattr(each, "target", each)]
        words = (getattr(target, "id", None) or getattr(target, "name", "_") for target in targets)
        yield from (word for word in words if not word.startswith("_"))


def _class_facts(name, kind):
    if issubclass(kind, BaseModel):
        kind.model_rebuild()  # until its first use, its signature is only `**data`
    found = {name: {}} | {f"{name} is:{base.__name__}": {} for base in _own_bases(kind)}
    if not issubclass(kind, Exception) or "__init__" in vars(kind):
        found |= _parameter_facts(name, inspect.signature(kind), BOTH)  # most are its fields too
    for word in _defined(ast.parse(inspect.getsource(kind)).body[0].body):
        member = inspect.getattr_static(kind, word, None)
        member = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if inspect.isfunction(member):
            found |= _function_facts(f"{name} .{word}", member)
        else:
            found[f"{name} .{word}"] = {}
    return found


def _own_bases(kind):
    packages = ("builtins", kind.__module__.partition(".")[0])
    return [base for base in kind.__mro__[1:-1] if base.__module__.partition(".")[0] in packages]


def _function_facts(name, function):
    signature = inspect.signature(function, eval_str=True)
    facts = {"gives": _tokens(signature.return_annotation)}
    facts["async"] = inspect.iscoroutinefunction(function)
    if getattr(function, "__isabstractmethod__", False):
        facts["required"] = True  # of a subclass
    return {name: facts} | _parameter_facts(name, signature, TAKES)


def _parameter_facts(name, signature, ways):
    found = {}
    for position, each in enumerate(signature.parameters.values()):
        facts = found[f"{name} ({each.name})"] = dict.fromkeys(ways, _tokens(each.annotation))
        if each.kind <= each.POSITIONAL_OR_KEYWORD:
            facts["position"] = position
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            facts["keyword"] = True
        if each.default is not each.empty:
            facts["default"] = getattr(each.default, "__name__", None) or repr(each.default)
        elif each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            facts["required"] = True
    return found


def _tokens(hint):
    origin, inner = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _tokens(inner[0])
    if origin is Literal:
        return sorted(map(literal, inner))
    if origin in (Union, UnionType):
        return sorted({token for each in inner for token in _tokens(each)})
    if isinstance(hint, list):  # the parameters of a Callable
        return [f"({', '.join('|'.join(_tokens(each)) for each in hint)})"]
    if origin:
        return [f"{origin.__name__}[{', '.join('|'.join(_tokens(each)) for each in inner)}]"]
    return [_PLAIN.get(hint) or getattr(hint, "__name__", str(hint))]


def command_facts(name, command):
    """Of a Typer command, and of those under it."""
    found = {name: {}}
    hints = get_type_hints(command.callback) if command.callback else {}
    arguments = 0
    for each in command.params:
        schema = TypeAdapter(hints[each.name]).json_schema()
        schema |= {"minimum": each.min, "maximum": each.max}
        if not each.required:
            schema["default"] = json.loads(json.dumps(each.default, default=str))
        words = [*each.opts, *each.secondary_opts]
        if each.param_type_name == "argument":
            words = [f"argument:{(arguments := arguments + 1)}"]
        for word in words:
            found |= parameter_facts(f"{name} {word}", schema, required=each.required)
            found[f"{name} {word}"] |= {"variable": each.envvar} if each.envvar else {}
    for word, inner in getattr(command, "commands", {}).items():
        found |= command_facts(f"{name} {word}", inner)
    return found


def message_facts(kind):
    """Of a struct whose fields go by position. Releases must read each other's."""
    found = {kind.__name__: {}}
    for position, field in enumerate(msgspec.structs.fields(kind)):
        name, schema = f"{kind.__name__} {field.name}", msgspec.json.schema(field.type)
        schema |= {} if field.default is msgspec.NODEFAULT else {"default": field.default}
        found |= schema_facts(name, schema, BOTH, required=field.required)
        found[name]["position"] = position
    return found
