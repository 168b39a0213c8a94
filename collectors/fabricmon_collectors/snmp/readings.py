"""Turns walked columns into port readings, for both live switches and saved walks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fabricmon.model.reading import PortReading, PortState
from fabricmon_collectors.optics.limits import check_limits
from fabricmon_collectors.snmp.entities import ENTITY_COLUMNS, Entities
from fabricmon_collectors.snmp.lldp import LLDP_COLUMNS, advertised_names, read_peers
from fabricmon_collectors.snmp.mib import OIDS, TRUE, Tables
from fabricmon_collectors.snmp.optics import (
    drop_placeholders,
    place_sensors,
    read_sensors,
    sensor_columns,
)
from fabricmon_collectors.snmp.ports import PortMap
from fabricmon_collectors.snmp.profile import SnmpProfile
from fabricmon_collectors.snmp.signals import columns_for, measure, signals_of

UP, DOWN = 1, 2  # ifAdminStatus and ifOperStatus
_STATES: dict[int, PortState] = {UP: "up", DOWN: "down", 3: "init", 5: "init", 6: "down", 7: "down"}
_SATURATED_SPEED = 2**32 - 1
_PAUSE_MODES = {1: "off", 2: "tx", 3: "rx", 4: "on"}
_PFC_ENABLED = "lldpXdot1dcbxLocPFCEnableEnabled"
_APPLICATIONS = "lldpXdot1dcbxLocApplicationPriorityAEPriority"
_BY_DSCP = "5"  # an application's selector; the others go by EtherType or port number
_TRUST = {2: "pcp", 4: "dscp"}


@dataclass
class FastPorts:
    ports: dict[str, PortReading]  # by ifIndex
    # The column that counts flaps, by ifIndex; None if it could not be read this time.
    flap_column: dict[str, int] | None


@dataclass
class SlowPorts:
    ports: dict[str, PortReading]  # by ifIndex
    unplaced_sensors: int


def fast_columns(profile: SnmpProfile, tables: Tables) -> Iterator[str]:
    """Yield the columns of each poll. The caller must walk each before it takes the next."""
    # Read transitions before state, or a link that comes up in between would add a flap.
    yield from columns_for(["link_downs"], profile, tables)
    yield from (OIDS[name] for name in ("ifOperStatus", "ifAdminStatus", "ifLastChange"))
    yield from columns_for(signals_of(profile, "counter"), profile, tables)
    yield OIDS["ifCounterDiscontinuityTime"]
    yield OIDS["ifHighSpeed"]
    if not all(tables.rows("ifHighSpeed").values()) or not tables.rows("ifHighSpeed"):
        yield OIDS["ifSpeed"]


def slow_columns(profile: SnmpProfile, tables: Tables) -> Iterator[str]:
    yield from LLDP_COLUMNS
    yield from (OIDS[name] for name in ("ifOperStatus", "dot3PauseOperMode", _PFC_ENABLED))
    yield from (OIDS[name] for name in (_APPLICATIONS, "csqIfTrustState"))
    yield from columns_for(signals_of(profile, "gauge"), profile, tables)
    yield from sensor_columns(profile, tables)
    yield from ENTITY_COLUMNS


def port_state(admin: int | None, oper: int | None) -> PortState | None:
    return "admin_down" if admin == DOWN and oper != UP else _STATES.get(oper or 0)


def read_fast(tables: Tables, port_map: PortMap, profile: SnmpProfile) -> FastPorts:
    """Read state, speed and counters."""
    measured = measure("counter", profile, tables)
    states, speeds = _states(tables), _speeds(tables)
    columns = [(name, each.by_port) for name, each in measured.items()]
    wraps = [name for name, each in measured.items() if each.source.counter32]
    ports = {}
    for index, port in port_map.ports.items():
        own = columns if port.has_counters else ()
        values = {name: by_port[index] for name, by_port in own if index in by_port}
        ports[index] = PortReading(
            name=port.name,
            link_layer=port.link_layer,
            state=states.get(index),
            speed_bps=speeds.get(index),
            mac=port.mac,
            aliases=port.aliases,
            values=values,
            wraps=tuple([name for name in wraps if name in values]),
            info=port.info,
        )
    flaps = measured.get("link_downs")
    if flaps is None:
        return FastPorts(ports, {})
    if flaps.source.transitions:
        _halve_transitions(ports)
    failed = tables.failed.intersection(flaps.source.columns)
    return FastPorts(ports, None if failed else flaps.by_port)


def _states(tables: Tables) -> dict[str, PortState | None]:
    admin = tables.numbers("ifAdminStatus")
    unsure = tables.has_failed("ifAdminStatus")  # then a port that was shut would look broken
    return {
        index: port_state(admin.get(index), oper)
        for index, oper in tables.numbers("ifOperStatus").items()
        if oper == UP or index in admin or not unsure
    }


def _speeds(tables: Tables) -> dict[str, float]:
    low, high = tables.numbers("ifSpeed"), tables.numbers("ifHighSpeed")
    speeds = {index: float(bps) for index, bps in low.items() if 0 < bps < _SATURATED_SPEED}
    return speeds | {index: mbps * 1e6 for index, mbps in high.items() if 0 < mbps <= 10**9}


def _halve_transitions(ports: dict[str, PortReading]) -> None:
    """Convert transitions to flaps. A flap is two transitions, and counts at the down."""
    for port in ports.values():
        transitions = port.values.pop("link_downs", None)
        if transitions is not None and port.state:
            port.values["link_downs"] = (transitions + (port.state != "up")) // 2


def read_slow(
    tables: Tables, port_map: PortMap, profile: SnmpProfile, switches: Mapping[str, str]
) -> SlowPorts:
    """Read neighbours, optics and settings, for the ports that have any."""
    entities = Entities(tables, port_map, profile)
    optics, unplaced = place_sensors(read_sensors(tables, profile), entities)
    for name, gauge in measure("gauge", profile, tables).items():
        for index, value in gauge.by_port.items():
            optics[index][name] = value
    peers, names = read_peers(tables, port_map, switches), advertised_names(tables, port_map)
    modules, settings = entities.modules(), _flow_control(tables) | _classification(tables)
    states = tables.rows("ifOperStatus")
    ports = {}
    for index, port in port_map.cabled().items():
        values = drop_placeholders(optics[index], states.get(index) == UP, profile.zero_is_blank)
        values, info = check_limits(values)
        info |= {"medium": "optical"} if "optic_rx_dbm" in values else {}
        info |= modules.get(index, {})
        info |= {key: texts[index] for key, texts in settings.items() if index in texts}
        aliases = (*port.aliases, names[index]) if index in names else ()
        if values or info or aliases or index in peers:
            ports[index] = PortReading(
                name=port.name, aliases=aliases, peer=peers.get(index), values=values, info=info
            )
    return SlowPorts(ports, unplaced)


def _classification(tables: Tables) -> dict[str, dict[str, str]]:
    """Read trust and DSCP map by ifIndex. A partial map is dropped: it would look like drift."""
    maps: dict[str, dict[int, int]] = {}
    if not tables.has_failed(_APPLICATIONS):
        for row, priority in tables.numbers(_APPLICATIONS).items():
            index, *entry = row.split(".")
            if len(entry) == 2 and entry[0] == _BY_DSCP and int(entry[1]) < 64:
                maps.setdefault(index, {})[int(entry[1])] = priority
    modes = tables.numbers("csqIfTrustState")
    return {
        "trust": {index: _TRUST[mode] for index, mode in modes.items() if mode in _TRUST},
        "dscp_map": {
            index: ",".join(f"{dscp}:{to}" for dscp, to in sorted(each.items()))
            for index, each in maps.items()
        },
    }


def _flow_control(tables: Tables) -> dict[str, dict[str, str]]:
    """Read PFC priorities and global pause by ifIndex."""
    priorities: dict[str, list[str]] = {}
    if not tables.has_failed(_PFC_ENABLED):
        for row, enabled in tables.numbers(_PFC_ENABLED).items():
            index, _, priority = row.partition(".")
            priorities.setdefault(index, []).extend([priority] if enabled == TRUE else [])
    states = tables.rows("ifOperStatus")
    return {
        "pfc_priorities": {index: ",".join(each) or "none" for index, each in priorities.items()},
        "global_pause": {
            index: _PAUSE_MODES[mode]
            for index, mode in tables.numbers("dot3PauseOperMode").items()
            if mode in _PAUSE_MODES and states.get(index) == UP  # a link that is down says `off`
        },
    }
