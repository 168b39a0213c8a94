"""Reads a saved walk of one switch, from `snmpwalk` or snmprec, with the built-in profiles."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from fabricmon.model.errors import InputError
from fabricmon.model.reading import FORMAT_VERSION, Reading
from fabricmon.model.saved import Parsed
from fabricmon_collectors.snmp.entities import device_info
from fabricmon_collectors.snmp.mib import OIDS, Tables, Value, oid_order, text, to_oid
from fabricmon_collectors.snmp.ports import MAP_COLUMNS, map_ports
from fabricmon_collectors.snmp.profile import choose_profile, resolve_profiles
from fabricmon_collectors.snmp.readings import fast_columns, read_fast, read_slow, slow_columns

_NAME = r"(?:\.?(?:[01]|iso)(?:\.\d+){5,}|[A-Za-z][\w-]*::[\w-]+\S*|[a-z]\w+(?:\.\d+)+)"
_SNMPREC = re.compile(r"(\.?[01](?:\.\d+){5,})\|(\d+)([xe]?)(:\w+)?\|(.*)", re.ASCII)
_SNMPWALK = re.compile(rf"({_NAME})\s+=(?:\s+(.*))?", re.ASCII)
_TYPED = re.compile(r"(?:Wrong Type \([^)]*\): )?([A-Za-z][\w -]{1,20}):\s*(.*)", re.DOTALL)
_HEX_LINE = re.compile(r"(?:[0-9A-Fa-f]{2}(?:\s+|$))+")
_NUMBER = re.compile(r"(?:[\w-]*\()?(-?\d{1,20})(?:\)|\s|$)")
_CLOCK = re.compile(r"(\d{1,3}):(\d+):(\d\d):(\d\d)\.(\d\d)")
_ESCAPE = re.compile(r'\\(["\\])')
_NO_VALUE = ("No Such ", "No more variables", "NULL")
_NUMBER_TYPES = {"integer", "counter32", "counter64", "gauge32", "timeticks", "unsigned32"}
_SNMPREC_NUMBERS = {"2", "65", "66", "67", "70"}
_SNMPREC_STRING, _SNMPREC_OID = "4", "6"
_SAMPLE_CHARACTERS = 8000
_FACTORY_NAME = "switch"


@dataclass
class Walk:
    values: dict[str, Value] = field(default_factory=dict)  # by OID
    skipped: list[tuple[int, str]] = field(default_factory=list)
    conflicts: set[str] = field(default_factory=set)  # OIDs that came again with another value


def is_walk_line(line: str) -> bool:
    return bool(_SNMPREC.fullmatch(line) or _SNMPWALK.fullmatch(line))


def parse_walk(content: str) -> Walk:
    """Parse a walk. Unknown MIB names are ignored, and damaged lines are listed in `skipped`."""
    walk = Walk()
    for number, record in _records(content):
        try:
            oid, value = _parse_record(record)
        except ValueError:
            walk.skipped.append((number, record.partition("\n")[0]))
            continue
        if oid and value is not None and value not in (walk.values.setdefault(oid, value), b""):
            walk.conflicts.add(oid)
    return walk


def _records(content: str) -> Iterator[tuple[int, str]]:
    """Yield each record with its line number. A string or hex dump may span several lines."""
    first, lines = 0, [""]
    for number, raw in enumerate(content.split("\n"), 1):
        line = raw.replace("\xa0", " ").strip()  # as pasted from a web page
        if not line or line.startswith("#") or line == "End of MIB":
            continue
        if not is_walk_line(line) and _continues(lines, line):
            lines.append(line)
            continue
        if first:
            yield first, "\n".join(lines)
        first, lines = number, [line]
    if first:
        yield first, "\n".join(lines)


def _continues(lines: list[str], line: str) -> bool:
    if "= Hex-STRING:" in lines[0]:
        return bool(_HEX_LINE.fullmatch(line))
    if '= STRING: "' in lines[0]:
        return not _ESCAPE.sub("", lines[-1]).removesuffix('STRING: "').endswith('"')
    return "sysDescr.0 = STRING:" in lines[0]  # unquoted, where snmpwalk has the MIB


def _parse_record(record: str) -> tuple[str | None, Value | None]:
    if match := _SNMPREC.fullmatch(record):
        if match[4]:
            raise ValueError("a simulator's formula, not a value")
        return to_oid(match[1]), _snmprec_value(match[2], match[3], match[5])
    line, newline, rest = record.partition("\n")
    if match := _SNMPWALK.fullmatch(line):
        oid = to_oid(match[1])
        return oid, _snmpwalk_value((match[2] or "") + newline + rest) if oid else None
    raise ValueError("not a line of a walk")


def _snmprec_value(tag: str, encoding: str, given: str) -> Value | None:
    if tag in _SNMPREC_NUMBERS:
        return _number(given)
    if tag == _SNMPREC_OID:
        return to_oid(given)
    if tag != _SNMPREC_STRING:
        return None
    if encoding == "e":
        return given.encode().decode("unicode_escape").encode("latin-1")
    return bytes.fromhex(given) if encoding else given.encode()


def _snmpwalk_value(given: str) -> Value | None:
    if given.startswith(_NO_VALUE):
        return None
    match = _TYPED.fullmatch(given)
    if not match:  # with -OQ or -Ot there is no type
        return _untyped(given)
    kind, rest = match[1].lower(), match[2]
    if kind in _NUMBER_TYPES:
        return _number(rest)
    if kind == "oid":
        return to_oid(rest)
    if kind == "hex-string":
        return bytes.fromhex(rest)
    if kind == "bits":
        digits = _HEX_LINE.match(rest)
        return bytes.fromhex(digits[0]) if digits else b""
    return _unquote(rest) if kind == "string" else None


def _untyped(given: str) -> Value:
    if not given or given.startswith('"'):
        return _unquote(given)
    if clock := _CLOCK.fullmatch(given):
        days, hours, minutes, seconds, ticks = map(int, clock.groups())
        return (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 100 + ticks
    if given.startswith((".", "iso.")) and (oid := to_oid(given)):
        return oid
    return _number(given)


def _number(given: str) -> int:
    """Read `7`, `up(1)`, `(1200) 0:00:12.00` or `25 seconds`."""
    match = _NUMBER.match(given)
    if not match or not -(2**31) <= int(match[1]) < 2**64:
        raise ValueError("not a number")
    return int(match[1])


def _unquote(given: str) -> bytes:
    if given.startswith('"'):
        if len(given) < 2 or not given.endswith('"'):
            raise ValueError("cut short")
        given = _ESCAPE.sub(r"\1", given[1:-1])
    return given.encode()


def recognise(content: str) -> bool:
    sample = content[:_SAMPLE_CHARACTERS].splitlines()
    lines = [line.replace("\xa0", " ").strip() for line in sample if line.strip()]
    return 3 * sum(map(is_walk_line, lines)) > len(lines)


def parse_saved(content: str) -> Parsed:
    walk = parse_walk(content)
    parsed = Parsed(skipped=walk.skipped)
    parsed.readings.append(_reading(walk, parsed.warnings))
    return parsed


def _reading(walk: Walk, warnings: list[str]) -> Reading:
    values = walk.values
    used = [OIDS[scalar] + ".0" for scalar in ("sysDescr", "sysObjectID", "sysName")]
    description, object_id, name = (text(values.get(oid)) for oid in used)
    profiles = resolve_profiles({})
    profile = profiles[choose_profile(profiles, object_id, description)]
    tables, oids = Tables(), sorted(values)
    for column in chain(MAP_COLUMNS, fast_columns(profile, tables), slow_columns(profile, tables)):
        below = oids[bisect_left(oids, f"{column}.") : bisect_left(oids, f"{column}/")]
        rows = {oid[len(column) + 1 :]: values[oid] for oid in below}
        tables.columns[column] = {row: rows[row] for row in sorted(rows, key=oid_order)}
        used += below
    # Some agents repeat rows of their own tables within one walk. Only what is read matters.
    if conflicts := walk.conflicts.intersection(used):
        warnings.append(
            f"{len(conflicts)} OIDs appear again with another value, and the first was kept: "
            "save one walk of one switch in each file"
        )
    port_map = map_ports(tables, profile)
    if not port_map.ports:
        raise InputError("this SNMP walk names no port: it must include ifName or ifDescr")
    ports = read_fast(tables, port_map, profile).ports
    slow = read_slow(tables, port_map, profile, {})
    for index, more in slow.ports.items():
        port = ports[index]
        port.peer, port.aliases = more.peer, more.aliases or port.aliases
        port.values |= more.values
        port.info |= more.info
    if slow.unplaced_sensors:
        warnings.append(f"{slow.unplaced_sensors} optical sensors match no port, and were left out")
    return Reading(
        v=FORMAT_VERSION,
        time=0,  # a walk does not say when it was taken
        source="snmp",
        device="" if name == _FACTORY_NAME else name,  # `inspect` then uses the file's name
        kind="switch",
        ports=list(ports.values()),
        info=device_info(description, tables, profile),
    )
