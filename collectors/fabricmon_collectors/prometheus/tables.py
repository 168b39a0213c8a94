"""Gives the other collectors' tables of names one interface, so that no name is listed twice."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from fabricmon.model.reading import Values
from fabricmon.model.signals import SIGNALS
from fabricmon_collectors.ethtool.stats import DRIVERS, EthtoolLayout, guess_driver
from fabricmon_collectors.gnmi import profile as gnmi
from fabricmon_collectors.gnmi.paths import parse_path
from fabricmon_collectors.host.counter_names import find_sources, gather
from fabricmon_collectors.prometheus.mapping import MetricMapping, TableName
from fabricmon_collectors.rdma.counters import RdmaLayout
from fabricmon_collectors.snmp import profile as snmp
from fabricmon_collectors.snmp.mib import OIDS
from fabricmon_collectors.ufm import table as ufm

_PER_QUEUE = re.compile(r"([rt]x|ch)_?(queue_)?\d+_")  # most of a NIC's thousands of counters
_OWN_METRICS = {signal.metric: signal for signal in SIGNALS.values()}
# For fields of UFM and gNMI that are no signal: what a mapping calls them.
_UFM_FIELDS = {
    **{name: name for name in ("raw_ber", "effective_ber", "symbol_ber", "state")},
    "temperature": "optic_temperature_celsius",
}
_GNMI_FACTS = {
    **{name: name for name in ("speed_bps", "type", "description", "peer_port")},
    **{"oper_status": "state", "admin_status": "admin_state", "peer_name": "peer_device"},
}
_YANG_MODULE = r"(?:(?:openconfig|arista)_[a-z_]+?_)?"  # some switches put it before an element


class Layout(NamedTuple):
    """Turns the counts of one port's counters, in the order of `names`, into signals."""

    names: Sequence[str] = ()
    values: Callable[[Any], Values] = lambda counts: {}
    saturated: Callable[[Any], tuple[str, ...]] = lambda counts: ()
    wraps: tuple[str, ...] = ()


@lru_cache(maxsize=256)
def layout_of(table: TableName | None, names: tuple[str, ...]) -> Layout:
    match table:
        case "rdma":
            rdma = RdmaLayout(names)
            return Layout(rdma.names, rdma.values, rdma.saturated, rdma.wraps)
        case "ethtool":
            driver = guess_driver(names)
            return Layout(names, EthtoolLayout(names, driver).values) if driver else Layout()
        case "ufm":
            return _ufm_layout(names)
        case "snmp":
            return _snmp_layout(names)
    return Layout()


def look_up(table: TableName, name: str) -> MetricMapping | None:
    """Return what a name may mean. A `counter` is only known once `find_signals` lists it."""
    match table:
        case "signals":
            own = _OWN_METRICS.get(name)
            return MetricMapping(to=own.name, index=own.index) if own else None
        case "gnmi":
            leaves = _gnmi_leaves() if "interface" in name else ()
            return next((leaf for pattern, leaf in leaves if pattern.search(name)), None)
        case "ufm":
            key = ufm.column_key(name)
            fields = (to for field, to in _UFM_FIELDS.items() if key in ufm.FIELDS[field])
            counter = MetricMapping(counter=key) if key in ufm.COUNTERS else None
            return counter or next((MetricMapping(to=to) for to in fields), None)
        case "snmp" if name in _snmp_names().transitions:
            return MetricMapping(to="link_transitions")
        case "snmp" if name not in OIDS:
            return None
    return None if _PER_QUEUE.match(name) else MetricMapping(counter=name)


def find_signals(table: TableName, names: Sequence[str]) -> dict[str, tuple[str, float]]:
    """Return the signal that each known counter adds to, and how much one count adds.

    A table is asked by giving it a count of 1 in one counter at a time. That is repeated without
    the counters found, since another port may have only a signal's second choice.
    """
    found: dict[str, tuple[str, float]] = {}
    while True:
        rest, before = tuple(name for name in names if name not in found), len(found)
        layouts = [layout_of(table, rest)]
        if table == "ethtool":  # hosts may differ in their drivers
            layouts = [Layout(rest, EthtoolLayout(rest, driver).values) for driver in DRIVERS]
        for layout in layouts:
            found |= dict(_probe(layout))
        if len(found) == before:
            return found


def _probe(layout: Layout) -> Iterator[tuple[str, tuple[str, float]]]:
    for name in layout.names:
        for signal, value in layout.values([int(each == name) for each in layout.names]).items():
            if amount := sum(value.values()) if isinstance(value, dict) else value:
                yield name, (signal, amount)
                break


def _ufm_layout(names: Sequence[str]) -> Layout:
    best: dict[str, str] = {}
    for name, column in ufm.COUNTERS.items():
        if name in names:
            best.setdefault(column.signal, name)
    columns = [ufm.COUNTERS[name] for name in best.values()]

    def values(counts: Sequence[int | None]) -> Values:
        pairs = zip(columns, counts, strict=True)
        return {c.signal: count * c.factor % 2**64 for c, count in pairs if count is not None}

    def saturated(counts: Sequence[int | None]) -> tuple[str, ...]:
        pairs = zip(columns, counts, strict=True)
        return tuple(column.signal for column, count in pairs if count and count == column.ceiling)

    return Layout(list(best.values()), values, saturated)


class _SnmpNames(NamedTuple):
    choices: dict[str, list[str]]  # a `CounterTable`
    narrow: set[str]  # of 32 bits
    transitions: set[str]


@cache
def _snmp_names() -> _SnmpNames:
    """Collect the columns that the built-in profiles read by ifIndex alone."""
    name_of, found = {oid: name for name, oid in OIDS.items()}, _SnmpNames({}, set(), set())
    for profile in snmp.resolve_profiles({}).values():
        for signal, sources in profile.signals.items():
            if SIGNALS[signal].index or SIGNALS[signal].kind != "counter":
                continue
            for source in sources:
                names = [name_of.get(oid, oid) for oid in source.oid]
                if source.transitions:
                    found.transitions.update(names)
                elif source.row == "port" and source.scale == 1:
                    found.choices.setdefault(signal, []).append(" + ".join(names))
                    found.narrow.update(names if source.counter32 else ())
    return found


def _snmp_layout(names: Sequence[str]) -> Layout:
    known = _snmp_names()
    sources = find_sources(names, known.choices)
    wraps = tuple(each.signal for each in sources if names[each.positions[0]] in known.narrow)
    return Layout(names, lambda counts: gather(sources, counts), wraps=wraps)


@cache
def _gnmi_leaves() -> list[tuple[re.Pattern[str], MetricMapping]]:
    """Spell the leaves of ports as gnmic does: `/a/b[k=*]/c` is the metric `a_b_c{b_k}`."""
    profiles, leaves = gnmi.resolve_profiles({}), []
    paths = {path: leaf for each in profiles.values() for path, leaf in each.paths().items()}
    for path, leaf in paths.items():
        elements = parse_path(path)
        words = [name.replace("-", "_") for name, _ in elements]
        keys = {v: f"{name}_{k}".replace("-", "_") for name, ks in elements for k, v in ks.items()}
        if "{port}" not in keys or not all(map(str.isidentifier, words)):
            continue
        signal = SIGNALS.get(leaf.to)
        meaning: dict[str, Any] = {"port": f"{{{keys['{port}']}}}"}
        if fact := _GNMI_FACTS.get(leaf.to):
            meaning |= {"facts": {fact: words[-1]}, "to": fact if "state" in fact else None}
        elif leaf.to == "link_transitions":
            meaning |= {"to": leaf.to}
        elif signal and signal.kind == "counter" and bool(signal.index) == ("{index}" in keys):
            meaning |= {"to": leaf.to, "scale": leaf.scale, "index": keys.get("{index}")}
        else:
            continue
        pattern = "(?:^|_)" + f"_{_YANG_MODULE}".join(words) + "$"
        leaves.append((re.compile(pattern), MetricMapping(**meaning)))
    return leaves


@lru_cache(maxsize=4096)
def role_by_name(table: TableName | None, port: str) -> str | None:
    """Return the role that a switch port's name shows, or None for an ordinary port."""
    if table not in ("snmp", "gnmi"):
        return None
    patterns = _openconfig()
    roles = {"virtual": patterns.ignore, "lag": patterns.lags, "management": patterns.management}
    return next((role for role, form in roles.items() if form and form.fullmatch(port)), None)


@cache
def _openconfig() -> gnmi.GnmiProfile:
    return gnmi.resolve_profiles({})[gnmi.FALLBACK]
