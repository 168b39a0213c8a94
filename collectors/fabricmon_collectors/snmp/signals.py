"""Applies a profile: chooses the columns to walk, and computes signals from them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from fabricmon.model.signals import INDEX_RANGES, SIGNALS
from fabricmon_collectors.snmp.mib import TRUE, Tables
from fabricmon_collectors.snmp.profile import OidSource, SnmpProfile

# The total over all priorities is read only if the switch has no per-priority counters.
_PER_PRIORITY = {"pfc_rx_all_frames": "pfc_rx_frames", "pfc_tx_all_frames": "pfc_tx_frames"}


@dataclass(frozen=True)
class SignalValues:
    source: OidSource
    by_port: dict[str, Any]  # by ifIndex: a number, or numbers by priority, queue or lane


def signals_of(profile: SnmpProfile, kind: str) -> list[str]:
    return [name for name in profile.signals if SIGNALS[name].kind == kind]


def columns_for(names: Iterable[str], profile: SnmpProfile, tables: Tables) -> Iterator[str]:
    """Yield the columns to walk. The caller must walk each before it takes the next."""
    for name in sorted(names, key=_PER_PRIORITY.__contains__):
        for source in _candidates(name, profile, tables):
            yield from source.columns
            if _is_present(source, tables):
                if source.only_if:
                    yield source.only_if
                break


def measure(kind: str, profile: SnmpProfile, tables: Tables) -> dict[str, SignalValues]:
    """Compute the switch's counters or gauges. If a column failed, ports may be missing."""
    found = {}
    for name in signals_of(profile, kind):
        for source in _candidates(name, profile, tables):
            if _is_present(source, tables):
                found[name] = SignalValues(source, _values(name, source, tables))
                break
    return found


def _candidates(name: str, profile: SnmpProfile, tables: Tables) -> tuple[OidSource, ...]:
    better = profile.signals.get(_PER_PRIORITY.get(name, ""), ())
    if any(_is_present(source, tables) for source in better):
        return ()
    return profile.signals.get(name, ())


def _is_present(source: OidSource, tables: Tables) -> bool:
    """Treat a failed column as present, because a fallback would look like a reset or a jump."""
    return any(tables.columns.get(oid) or oid in tables.failed for oid in source.columns)


def _values(name: str, source: OidSource, tables: Tables) -> dict[str, Any]:
    adds_up = len(source.oid) > 1 or "*" in source.row or "|" in source.row
    if adds_up and tables.failed.intersection(source.oid):
        return {}  # part of a sum would look like a reset
    index = SIGNALS[name].index
    rows = _numbers(source.oid, source, tables, signed=SIGNALS[name].kind == "gauge")
    if not index and source.row == "port":
        return rows
    allowed = INDEX_RANGES[index] if index else range(1)
    by_port: dict[str, dict[str, Any]] = defaultdict(dict)
    columns = [(allowed.start, rows)]  # each with the index of rows that give none
    for number, oid in enumerate(source.oid_by_index):
        columns.append((number, _numbers((oid,), source, tables, signed=False)))
    for default, column in columns:
        places = _places(tuple(column), source.row, source.index_offset, allowed, default)
        for place, value in zip(places, column.values(), strict=True):
            if place:
                port, key = place
                values = by_port[port]
                values[key] = values[key] + value if key in values else value
    return dict(by_port) if index else {port: values["0"] for port, values in by_port.items()}


def _numbers(
    oids: Iterable[str], source: OidSource, tables: Tables, signed: bool
) -> dict[str, Any]:
    """Add the columns row by row, in the signal's unit."""
    total: dict[str, Any] = {}
    for oid in oids:
        rows = {
            row: value
            for row, value in tables.columns.get(oid, {}).items()
            if type(value) is int and (value >= 0 or signed)
        }
        if total:
            rows = total | {row: total.get(row, 0) + value for row, value in rows.items()}
        total = rows
    if source.only_if:
        enabled = tables.columns.get(source.only_if, {})
        default = None if source.only_if in tables.failed else TRUE
        total = {row: value for row, value in total.items() if enabled.get(row, default) == TRUE}
    if source.scale != 1:
        total = {row: round(value * source.scale, 9) for row, value in total.items()}
    return total


@lru_cache(maxsize=64)
def _places(
    rows: tuple[str, ...], layout: str, offset: int, allowed: range, default: int
) -> list[tuple[str, str] | None]:
    """Return each row's port and index. Cached, because the same rows come at every poll."""
    roles = layout.split(".")
    port_at = roles.index("port")
    index_at = roles.index("index") if "index" in roles else None
    fixed = [(at, role.split("|")) for at, role in enumerate(roles) if role[0].isdigit()]

    def place(parts: list[str]) -> tuple[str, str] | None:
        if len(parts) != len(roles) or any(parts[at] not in wanted for at, wanted in fixed):
            return None
        index = default if index_at is None else int(parts[index_at]) + offset
        return (parts[port_at], str(index)) if index in allowed else None

    return [place(row.split(".")) for row in rows]
