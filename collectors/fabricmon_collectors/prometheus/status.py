"""Turns what series say about a port, in values and in labels, into the fields of its reading."""

import re
from typing import Any

from fabricmon.model.info import PORT_INFO
from fabricmon.model.reading import LinkLayer, PortState
from fabricmon.util.quantities import parse_speed
from fabricmon_collectors.ib_fabric.topology import LANE_BPS
from fabricmon_collectors.prometheus.mapping import ExporterMapping
from fabricmon_collectors.prometheus.naming import Namer, Place
from fabricmon_collectors.prometheus.tables import role_by_name
from fabricmon_collectors.snmp.ports import LINK_LAYERS

Status = dict[str, Any]
"""By the name of a field or fact: a number from a value, or text from a label."""

_STATES: dict[str, PortState] = {
    **dict.fromkeys(("up", "active", "active_defer"), "up"),
    **dict.fromkeys(("init", "initialize", "armed", "dormant", "testing"), "init"),
    **dict.fromkeys(("down", "lower_layer_down", "not_present"), "down"),
    "admin_down": "admin_down",
}
_LAYERS: dict[str, LinkLayer] = {"infiniband": "infiniband", "ether": "ethernet"}
_RATE = re.compile(r"(?:SPEED_)?([\d.]+ ?[GM]?)")  # as `SPEED_400GB` or `400 Gb/sec (4X NDR)`


def describe(mapping: ExporterMapping, place: Place, status: Status, namer: Namer) -> Status | None:
    """Return the fields of a `PortReading`, or None for an interface that has no cable."""
    role = role_by_name(mapping.table, place.port) or status.get("role")
    layer = _link_layer(status.get("link_layer") or status.get("type"))
    if role in ("virtual", "lag") or ("type" in status and not layer):
        return None
    info = {key: status[key] for key in PORT_INFO if key in status}
    if role or status.get("is_virtual") == "true":
        info["role"] = role or "virtual"
    state = _state(mapping, status.get("state"))
    if _state(mapping, status.get("admin_state")) == "down":
        state = "admin_down"
    netdev = (status["netdev"],) if "netdev" in status else ()
    fields: Status = {
        "name": place.port,
        "guid": place.guid,
        "link_layer": layer or mapping.link_layer,
        "state": state,
        "rail": status.get("rail"),
        "aliases": netdev + namer.netdevs.aliases(place.device.name, place.port),
        "info": info,
    }
    if state in ("down", "admin_down"):  # the speed of a link that is down means nothing
        return fields
    if "Aggregation Node" in status.get("peer_device", ""):
        info["role"] = "aggregation"
    else:
        fields["peer"] = namer.peer(status)
    width = _width(status.get("width"))
    return fields | {"speed_bps": _speed(status, width), "width": width}


def _state(mapping: ExporterMapping, said: float | str | None) -> PortState | None:
    if isinstance(said, str):
        return _STATES.get(said.rpartition(":")[2].strip().lower())
    return None if said is None else mapping.states.get(int(said))


def _link_layer(said: float | str | None) -> LinkLayer | None:
    """Read a link layer, or an interface's type."""
    if isinstance(said, str):
        return next((layer for word, layer in _LAYERS.items() if word in said.lower()), None)
    return None if said is None else LINK_LAYERS.get(int(said))


def _width(said: float | str | None) -> int | None:
    if isinstance(said, str):
        said = int(digits[0]) if (digits := re.match(r"[0-9]{1,2}", said)) else None
    return int(said) if said and 1 <= said <= 64 else None


def _speed(status: Status, width: int | None) -> float | None:
    speed = status.get("speed_bps")
    if isinstance(speed, str):
        rate = _RATE.match(speed.rpartition(":")[2])
        return parse_speed(rate[1]) if rate else None
    if width and (lane := status.get("lane_bps")):  # a signalling rate, such as 53.125 Gb/s
        speed = width * min(LANE_BPS.values(), key=lambda usual: abs(usual - lane))
    return speed if speed and 0 < speed <= 1e15 else None
