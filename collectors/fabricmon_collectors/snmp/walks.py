"""Read a saved SNMP walk of one switch through the same profiles as a live one."""

from bisect import bisect_left
from collections.abc import Iterable

from fabricmon.model.errors import InputError
from fabricmon.model.reading import FORMAT_VERSION, PortReading, Reading
from fabricmon.model.saved import Parsed
from fabricmon_collectors.snmp.entities import device_info
from fabricmon_collectors.snmp.mib import OIDS, oid_order
from fabricmon_collectors.snmp.ports import MAP_COLUMNS, map_ports
from fabricmon_collectors.snmp.profile import choose_profile, resolve_profiles
from fabricmon_collectors.snmp.readings import fast_columns, read_fast, read_slow, slow_columns
from fabricmon_collectors.snmp.tables import Tables, Value, text
from fabricmon_collectors.snmp.walk_text import is_walk_line, parse_walk

_SAMPLE_CHARACTERS = 8000


def recognise(text: str) -> bool:
    sample = text[:_SAMPLE_CHARACTERS].lstrip("\ufeff").splitlines()
    lines = [line.replace("\xa0", " ").strip() for line in sample if line.strip()]
    return 3 * sum(map(is_walk_line, lines)) > len(lines)


def parse_saved(text: str) -> Parsed:
    walk = parse_walk(text)
    parsed = Parsed(skipped=walk.skipped)
    if walk.conflicts:
        parsed.warnings.append(
            f"{walk.conflicts} OIDs appear again with another value, and the first was kept: "
            "save one walk of one switch in each file"
        )
    parsed.readings.append(_reading(walk.values, parsed.warnings))
    return parsed


def _reading(values: dict[str, Value], warnings: list[str]) -> Reading:
    description, object_id, name = (
        text(values.get(OIDS[scalar] + ".0")) for scalar in ("sysDescr", "sysObjectID", "sysName")
    )
    profiles = resolve_profiles({})
    profile = profiles[choose_profile(profiles, object_id, description)]
    tables = Tables()
    for columns in (MAP_COLUMNS, fast_columns(profile, tables), slow_columns(profile, tables)):
        _fill(tables, columns, values)
    port_map = map_ports(tables, profile)
    if not port_map.ports:
        raise InputError("this SNMP walk names no port: it must include ifName or ifDescr")
    ports = read_fast(tables, port_map, profile).ports
    slow = read_slow(tables, port_map, profile, {})
    for index, port in slow.ports.items():
        _merge(ports[index], port)
    if slow.unplaced_sensors:
        warnings.append(f"{slow.unplaced_sensors} light sensors name no port, and were left out")
    return Reading(
        v=FORMAT_VERSION,
        time=0,  # a walk does not say when it was taken
        source="snmp",
        device=name or "switch",
        kind="switch",
        ports=list(ports.values()),
        info=device_info(description, tables, profile),
    )


def _fill(tables: Tables, columns: Iterable[str], values: dict[str, Value]) -> None:
    oids = sorted(values)
    for column in columns:
        below = oids[bisect_left(oids, f"{column}.") : bisect_left(oids, f"{column}/")]
        rows = {oid[len(column) + 1 :]: values[oid] for oid in below}
        tables.columns[column] = {row: rows[row] for row in sorted(rows, key=oid_order)}


def _merge(port: PortReading, slow: PortReading) -> None:
    port.peer = slow.peer
    port.aliases = slow.aliases or port.aliases
    port.values |= slow.values
    port.info |= slow.info
