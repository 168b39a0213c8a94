"""Builds port readings from the stored leaves: state, counters, optics and LLDP neighbours."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from fabricmon.model.info import DEVICE_INFO, PORT_INFO
from fabricmon.model.reading import Peer, PortReading, PortState
from fabricmon.model.signals import DARK_DBM, INDEX_RANGES, SIGNALS
from fabricmon_collectors.gnmi.fields import mac
from fabricmon_collectors.gnmi.profile import GnmiProfile
from fabricmon_collectors.gnmi.qos import QosResolver
from fabricmon_collectors.gnmi.store import MAX_MISSED, MIN_SPACING, LeafRecord, LeafStore
from fabricmon_collectors.optics.limits import check_limits

_LAG = "ieee8023adlag"
_PORT_TYPES = (None, "ethernetcsmacd", "gigabitethernet", "fastether", _LAG)
_DOWN = ("down", "lower_layer_down", "not_present")
_PACKET_PARTS = (("unicast", "non_unicast"), ("unicast", "multicast", "broadcast"))

Facts = dict[str, Any]
_LANE_GAUGES = ("optic_rx_dbm", "optic_tx_dbm", "optic_bias_amperes")
_LIKE_A_PORT = re.compile(r"[A-Za-z]\S*\d\S*")


class PortBuilder:
    def __init__(self, store: LeafStore, profile: GnmiProfile, interval: float) -> None:
        self._store = store
        self._profile = profile
        self._interval = interval
        self._reported: dict[str, float] = {}

    def take(self, now: float) -> list[PortReading]:
        """Return the ports that changed, or were not yet reported in this interval."""
        records, aliases = self._by_port()
        peers = _peers(records)
        wanted = (name for name in records if not _matches(self._profile.ignore, name))
        qos = QosResolver(self._store, (part for name in wanted for part in records[name]))
        ports = []
        for name, parts in records.items():
            changed = any(part.counts or part.changed for part in parts)
            due = abs(now - self._reported.get(name, -math.inf)) >= MIN_SPACING * self._interval
            if (changed or due) and (port := self._port(name, parts, qos, now)):
                port.peer = peers.get(name)
                # One port's internal name can be the reported name of another.
                port.aliases = tuple(alias for alias in aliases[name] if alias not in records)
                ports.append(port)
        self._reported = {name: time for name, time in self._reported.items() if name in records}
        self._reported.update((port.name, now) for port in ports)
        self._store.mark_reported()
        return ports

    def device_info(self) -> dict[str, str]:
        facts: Facts = {}
        for (owner, _), record in self._store.records.items():
            if owner == "device":
                facts = facts | _facts([record])
            elif owner == "component" and record.fact("type") == "chassis":
                facts = _facts([record]) | facts
        return {key: facts[key] for key in DEVICE_INFO if key in facts}

    def _by_port(self) -> tuple[dict[str, list[LeafRecord]], dict[str, list[str]]]:
        records, aliases = defaultdict(list), defaultdict(list)
        for (owner, name), record in self._store.records.items():
            if owner in ("port", "interface") and (record.cells or record.counts):
                records[record.name or name].append(record)
                aliases[record.name or name].append(name)
        return records, aliases

    def _port(
        self, name: str, parts: list[LeafRecord], qos: QosResolver, now: float
    ) -> PortReading | None:
        facts = _facts(parts)
        if facts.get("type") not in _PORT_TYPES or _matches(self._profile.ignore, name):
            return None
        info = {key: "" for part in parts for key in part.blanks}
        info |= {key: facts[key] for key in PORT_INFO if key in facts}
        if role := self._role(name, facts):
            info["role"] = role
        else:
            info = qos.settings(parts, facts) | info
        port = PortReading(
            name=name,
            link_layer="ethernet",
            state=_state(facts),
            speed_bps=facts.get("speed_bps"),
            mac=facts.get("mac"),
            info=info,
        )
        module = self._store.records.get(("component", facts.get("transceiver", name)))
        if module and module.fact("present") != "not_present":
            port.values |= _gauges(module, now, facts.get("channels"))
            if module.fact("type") != "port":  # a port's part and serial are its board's
                info |= {k: v for k, v in _facts([module]).items() if k.startswith("module_")}
        for part in parts:
            port.values |= _gauges(part, now, None) | _counters(part, port.state)
        port.values, fault = check_limits(port.values)
        port.info |= fault
        return port

    def _role(self, name: str, facts: Facts) -> str | None:
        if facts.get("type") == _LAG or _matches(self._profile.lags, name):
            return "lag"
        if facts.get("management") == "true" or _matches(self._profile.management, name):
            return "management"
        return None


def _matches(pattern: re.Pattern[str] | None, name: str) -> bool:
    return bool(pattern and pattern.fullmatch(name))


def _facts(records: list[LeafRecord]) -> Facts:
    facts: Facts = {}
    for record in records:
        for (name, index), cell in record.cells.items():
            if index is None:
                facts["pfc_priorities" if name == "pfc_bitmap" else name] = cell.value
            elif name == "member_of":
                facts["lag"] = index
    return facts


def _state(facts: Facts) -> PortState | None:
    status = facts.get("oper_status")
    if facts.get("admin_status") == "down":
        return "admin_down"
    if status in ("dormant", "testing"):
        return "init"
    return "up" if status == "up" else "down" if status in _DOWN else None


def _counters(record: LeafRecord, state: PortState | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for (name, index), cell in record.counts.items():
        if index is None:
            values[name] = cell.value
        else:
            values.setdefault(name, {})[str(index)] = cell.value
    if "link_transitions" in values and ("link_downs", None) not in record.last_samples:
        values["link_downs"] = _link_downs(record, values["link_transitions"], state)
    for direction in ("rx", "tx"):
        if (f"{direction}_packets", None) in record.last_samples:
            continue
        for kinds in _PACKET_PARTS:
            parts = [values.get(f"{direction}_{kind}_packets") for kind in kinds]
            if None not in parts:
                values[f"{direction}_packets"] = sum(filter(None, parts)) % 2**64
                break
    return {name: value for name, value in values.items() if name in SIGNALS}


def _link_downs(record: LeafRecord, transitions: int, state: PortState | None) -> int:
    """Convert transitions to flaps. A flap is two transitions, and counts at the down."""
    if record.transitions and transitions >= record.transitions[0]:
        began_up = record.transitions[1]  # the state may be newer than the count
    else:
        began_up = int(state is not None and (state == "up") == (transitions % 2 == 0))
    record.transitions = transitions, began_up
    return (transitions + began_up) // 2


def _gauges(record: LeafRecord, now: float, channels: tuple[int, ...] | None) -> dict[str, Any]:
    """Return a record's gauges. `channels` selects one port's lanes from a breakout module."""
    values: dict[str, Any] = {}
    first_lane = 1
    for (name, index), cell in record.cells.items():
        if name not in SIGNALS:
            continue
        if index == 0:
            first_lane = 0
        period = cell.stream.period
        is_old = period and now - cell.received > MAX_MISSED * period
        if is_old and cell.rule.field.kind == "gauge":
            continue
        if index is None:
            values[name] = cell.value
        elif not channels or index in channels:
            values.setdefault(name, {})[index] = cell.value
    _number_lanes(values, 0 if channels and 0 in channels else first_lane)
    return values


def _number_lanes(values: dict[str, Any], first: int) -> None:
    """Number lanes from 1, and drop unused ones, which have no bias and no light."""
    rx, tx, bias = (values.pop(name, {}) for name in _LANE_GAUGES)
    unused = {
        lane
        for lane, amperes in bias.items()
        if amperes == 0 and rx.get(lane, DARK_DBM) == tx.get(lane, DARK_DBM) == DARK_DBM
    }
    for name, lanes in zip(_LANE_GAUGES, (rx, tx, bias), strict=True):
        for lane, value in lanes.items():
            if lane not in unused and lane + 1 - first in INDEX_RANGES["lane"]:
                values.setdefault(name, {})[str(lane + 1 - first)] = value


def _peers(ports: dict[str, list[LeafRecord]]) -> dict[str, Peer]:
    neighbours = {port: found for port, records in ports.items() if (found := _neighbour(records))}
    uses = Counter((device, description) for device, _, description in neighbours.values())
    peers = {}
    for port, (device, port_id, description) in neighbours.items():
        address = mac(port_id)
        # Beside a MAC or an index, the description is usually the port's name. But it is free
        # text, and one that several ports share would merge them.
        is_name = uses[device, description] == 1 and _LIKE_A_PORT.fullmatch(description)
        if is_name and (address or port_id.isdecimal()):
            aliases = (address or port_id,)
            peers[port] = Peer(device=device, port=description, mac=address, aliases=aliases)
        else:
            peers[port] = Peer(device=device, port=address or port_id, mac=address)
    return peers


def _neighbour(records: Iterable[LeafRecord]) -> tuple[str, str, str] | None:
    """Return the newest neighbour's device, port id and port description.

    Named neighbours win, because a NIC's firmware may also send LLDP, with no name or a product's.
    """
    entries: dict[str, dict[str, str]] = {}
    for record in records:
        for (name, entry), cell in record.cells.items():
            if isinstance(entry, str):
                entries.setdefault(entry, {})[name] = cell.value
    best, best_is_named = None, False
    for fields in entries.values():
        name, chassis = fields.get("peer_name", ""), fields.get("peer_chassis", "")
        is_named = bool(name) and " " not in name
        device = name if is_named else mac(chassis) or chassis
        if device and "peer_port" in fields and is_named >= best_is_named:
            best = device, fields["peer_port"], fields.get("peer_description", "")
            best_is_named = is_named
    return best
