"""Read the part of DOT that a PTM topology file uses: `"leaf1":swp1 -- "host1":eth0`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fabricmon.fabric.intent import PlannedLink
from fabricmon.fabric.names import Place
from fabricmon.fabric.plans.plan import MAX_ROWS, Plan, Problems

MAX_TOKENS = 12 * MAX_ROWS  # a link takes 11
_START = re.compile(r"^[ \t]*(strict[ \t]+)?(di)?graph\b[^{,;]{0,300}\{", re.I | re.M)
# `|(?!)` never matches. Without it, Debian 12's Python keeps a part of a failed possessive repeat.
_TOKEN = re.compile(
    r"""(?P<skip> \s+ | //[^\n]* | \#[^\n]* | /\*.*?(?:\*/|\Z) )
      | "(?P<quoted> (?:[^"\\\n]|\\.)*+ )"
      | (?P<edge> -- | -> )
      | (?P<word> (?:[\w./]|-(?![->])|(?!))++ )
      | (?P<sign> . )""",
    re.VERBOSE | re.DOTALL,
)


class _Token(NamedTuple):
    kind: str  # `name`, `--`, or the sign itself
    text: str
    line: int


def is_dot(text: str) -> bool:
    return bool(_START.search(text[: 2**16]))


def read_dot(text: str, problems: Problems) -> Plan:
    plan = Plan(problems.name)
    ends: list[list[_Token]] = [[]]  # of the statement that is being read
    for token in _tokens(text, problems):
        joined = bool(ends[-1]) and ends[-1][-1].kind == ":"
        if token.kind == "--":
            ends.append([])
        elif token.kind == ":" or (token.kind == "name" and (joined or not ends[-1])):
            ends[-1].append(token)
        else:
            _add(plan, ends, token.line, problems)
            ends = [[token] if token.kind == "name" else []]
        if token.kind == '"':
            problems.add(token.line, "a quote is not closed")
        if len(plan.links) > MAX_ROWS:
            problems.stop(token.line, f"past the limit of {MAX_ROWS:,} links")
    if text.count("{") > text.count("}"):
        problems.add(text.count("\n") + 1, "the file ends before its closing brace")
    return plan


def _add(plan: Plan, ends: list[list[_Token]], line: int, problems: Problems) -> None:
    if len(ends) == 1:
        return
    line = ends[0][0].line if ends[0] else line
    places = [_place([token.text for token in end if token.kind == "name"]) for end in ends]
    if len(places) == 2 and places[0] and places[1]:
        plan.links.append(PlannedLink(places[0], places[1], line))
    else:
        problems.add(line, 'expected two ends, each with its port: "leaf1":swp1 -- "host1":eth0')


def _place(names: list[str]) -> Place | None:
    device, *rest = names[0].split(":", 1) if len(names) == 1 else names or [""]
    return Place(device.strip(), ":".join(rest).strip()) if device and any(rest) else None


def _tokens(text: str, problems: Problems) -> Iterator[_Token]:
    """Split DOT into tokens, leaving out comments and the attributes in square brackets."""
    line, in_brackets = 1, False
    for count, match in enumerate(_TOKEN.finditer(text.replace("“", '"').replace("”", '"'))):
        if count == MAX_TOKENS:
            problems.stop(line, f"past the limit of {MAX_TOKENS:,} words, signs and spaces")
        group = match.lastgroup or "skip"
        value = match[group]
        if group == "sign" and value in "[]":
            in_brackets = value == "["
            yield _Token(";", value, line)
        elif group != "skip" and not in_brackets:
            kind = {"edge": "--", "sign": value}.get(group, "name")
            yield _Token(kind, value.replace('\\"', '"'), line)
        line += value.count("\n")
