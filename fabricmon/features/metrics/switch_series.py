"""The switches, and the links between switches, that are down or at fault."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from fabricmon.detect.engine import Watched
from fabricmon.fabric.health.state import is_down, link_states
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.words import near_end
from fabricmon.features.metrics.alert_series import urgency
from fabricmon.features.metrics.port_series import PORT
from fabricmon.features.metrics.text_format import Family, Sample

MAX_LISTED = 500  # in each fabric
_REASON = "`reason` is the kind of its worst alert, or else `down`"
SWITCH = Family(
    "fabricmon_switch_trouble",
    f"1 for each of up to {MAX_LISTED} switches that are down, or at fault as a whole or by a "
    f"port. {_REASON}",
    ("fabric", "device", "reason"),
)
UPLINK = Family(
    "fabricmon_uplink_trouble",
    f"1 for each of up to {MAX_LISTED} links between switches that are down or at fault. {_REASON}",
    (*PORT, "peer_device", "peer_port", "reason"),
)
FAMILIES = (SWITCH, UPLINK)

Causes = list[tuple[Device | Port, str]]  # each with the kind of its alert


def render_switches(fabrics: Sequence[Watched], now: float) -> Iterator[bytes]:
    causes = [(watched, _causes(watched)) for watched in fabrics]
    yield SWITCH.text(sample for each in causes for sample in _switches(*each))
    yield UPLINK.text(sample for each in causes for sample in _uplinks(*each, now))


def _causes(watched: Watched) -> Causes:
    """Return what the firing alerts find at fault, the worst first."""
    alerts = sorted((active.alert for active in watched.tracker.active.values()), key=urgency)
    named = ((member, alert) for alert in alerts for member in alert.with_role("cause"))
    found = ((watched.fabric.ports.find(member.place), alert.kind) for member, alert in named)
    return [(subject, kind) for subject, kind in found if subject]


def _switches(watched: Watched, causes: Causes) -> Iterator[Sample]:
    fabric, reasons = watched.fabric, dict[str, str]()
    down = [each for each in fabric.suspect_devices if each.health == "down"]
    # That a switch is down says more than an older alert on one of its ports.
    whole = [(each, kind) for each, kind in causes if isinstance(each, Device)]
    by_port = ((each.device, kind) for each, kind in causes if isinstance(each, Port))
    for device, reason in chain(whole, ((each, "down") for each in down), by_port):
        if device.kind != "host":
            reasons.setdefault(device.name, reason)
    return (((fabric.name, *each), 1) for each in islice(reasons.items(), MAX_LISTED))


def _uplinks(watched: Watched, causes: Causes, now: float) -> Iterator[Sample]:
    fabric, table = watched.fabric, watched.fabric.table
    between = table.is_cable & (table.peer > 0) & ~table.on_host & ~table.on_host[table.peer]
    rows = np.flatnonzero(between)
    down = fabric.ports.at(rows[is_down(link_states(fabric, rows, now))][: 4 * MAX_LISTED])
    # A dead switch explains its own links, so they are the first to be left out.
    down.sort(key=lambda port: any(end.device.health == "down" for end in port.ends))
    at_fault = ((p, kind) for p, kind in causes if isinstance(p, Port) and between[p.row])
    reasons: dict[tuple[str, ...], str] = {}
    for port, reason in chain(at_fault, ((each, "down") for each in down)):
        names = (name for end in near_end(port).ends for name in (end.device.name, end.name))
        reasons.setdefault((fabric.name, *names), reason)
    return (((*names, reason), 1) for names, reason in islice(reasons.items(), MAX_LISTED))
