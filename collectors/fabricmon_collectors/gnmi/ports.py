"""Join a switch's records into port readings."""

import math
import re
from collections import defaultdict
from typing import Any

from fabricmon.model.info import DEVICE_INFO, PORT_INFO
from fabricmon.model.reading import PortReading, PortState
from fabricmon.model.signals import SIGNALS
from fabricmon_collectors.gnmi.lldp import far_ends
from fabricmon_collectors.gnmi.optics import gauges
from fabricmon_collectors.gnmi.pacing import DUE
from fabricmon_collectors.gnmi.profile import Profile
from fabricmon_collectors.gnmi.qos import Qos
from fabricmon_collectors.gnmi.store import Record, Store

_LAG = "ieee8023adlag"
_PORT_TYPES = (None, "ethernetcsmacd", "gigabitethernet", "fastether", _LAG)
_DOWN = ("down", "lower_layer_down", "not_present")
_PACKET_PARTS = (("unicast", "non_unicast"), ("unicast", "multicast", "broadcast"))

Facts = dict[str, Any]


class Ports:
    def __init__(self, store: Store, profile: Profile, interval: float) -> None:
        self._store = store
        self._profile = profile
        self._interval = interval
        self._reported: dict[str, float] = {}

    def take(self, now: float) -> list[PortReading]:
        """The ports that have news, or have not been reported in this interval."""
        records, aliases = self._by_port()
        peers = far_ends(records)
        wanted = (name for name in records if not _matches(self._profile.ignore, name))
        qos = Qos(self._store, (part for name in wanted for part in records[name]))
        ports = []
        for name, parts in records.items():
            news = any(part.counts or part.changed for part in parts)
            due = abs(now - self._reported.get(name, -math.inf)) >= DUE * self._interval
            if (news or due) and (port := self._port(name, parts, qos, now)):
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

    def _by_port(self) -> tuple[dict[str, list[Record]], dict[str, list[str]]]:
        records, aliases = defaultdict(list), defaultdict(list)
        for (owner, name), record in self._store.records.items():
            if owner in ("port", "interface") and (record.cells or record.counts):
                records[record.name or name].append(record)
                aliases[record.name or name].append(name)
        return records, aliases

    def _port(self, name: str, parts: list[Record], qos: Qos, now: float) -> PortReading | None:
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
            values={},
            info=info,
        )
        module = self._store.records.get(("component", facts.get("transceiver", name)))
        if module and module.fact("present") != "not_present":
            port.values |= gauges(module, now, facts.get("channels"))
            if module.fact("type") != "port":  # whose part and serial would be its board's
                info |= {k: v for k, v in _facts([module]).items() if k.startswith("module_")}
        for part in parts:
            port.values |= gauges(part, now, None) | _counters(part, port.state)
        return port

    def _role(self, name: str, facts: Facts) -> str | None:
        if facts.get("type") == _LAG or _matches(self._profile.lags, name):
            return "lag"
        if facts.get("management") == "true" or _matches(self._profile.management, name):
            return "management"
        return None


def _matches(pattern: re.Pattern[str] | None, name: str) -> bool:
    return bool(pattern and pattern.fullmatch(name))


def _facts(records: list[Record]) -> Facts:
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


def _counters(record: Record, state: PortState | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for (name, index), cell in record.counts.items():
        if index is None:
            values[name] = cell.value
        else:
            values.setdefault(name, {})[str(index)] = cell.value
    if "link_transitions" in values and ("link_downs", None) not in record.paces:
        values["link_downs"] = _link_downs(record, values["link_transitions"], state)
    for way in ("rx", "tx"):
        for kinds in _PACKET_PARTS if (f"{way}_packets", None) not in record.paces else ():
            parts = [values.get(f"{way}_{kind}_packets") for kind in kinds]
            if None not in parts:
                values[f"{way}_packets"] = sum(filter(None, parts)) % 2**64
                break
    return {name: value for name, value in values.items() if name in SIGNALS}


def _link_downs(record: Record, transitions: int, state: PortState | None) -> int:
    """A flap is two transitions. Count it at the down, whichever way the count began."""
    if record.transitions and transitions >= record.transitions[0]:
        began_up = record.transitions[1]  # the state may since have run ahead of the count
    else:
        began_up = int(state is not None and (state == "up") == (transitions % 2 == 0))
    record.transitions = transitions, began_up
    return (transitions + began_up) // 2
