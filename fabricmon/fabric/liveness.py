"""Tell a device that is down from one that has only lost some links."""

import math
from collections import defaultdict

import numpy as np

from fabricmon.fabric.pace import overdue_after
from fabricmon.fabric.ports import DOWN, INIT, Device, Port, Span
from fabricmon.fabric.record import downs
from fabricmon.fabric.state import Fabric

# A device is down when this share of its links is: a BMC or standby supply may keep a port lit.
DEAD_SHARE = 0.8
CLOCK_SLACK = 2.0
MAX_OUTAGES = 8  # remembered for each device


def judge_devices(fabric: Fabric, now: float) -> None:
    """Set the `health` of each device that has lost links, or that had lost some before."""
    table = fabric.table
    fresh = table.fresh_until >= now
    # A subnet manager puts the links of a device that has stopped answering back into Init.
    hung = (table.state == INIT) & ~fresh[table.peer] & table.seen_up[table.peer]
    lost = ((table.state == DOWN) | hung) & table.is_cable & fresh
    dropped: dict[Device, dict[Port, float]] = defaultdict(dict)
    for port in fabric.ports.at(np.flatnonzero(lost & (table.seen_up | (table.peer > 0)))):
        if not any(end.state == "admin_down" for end in port.ends) and _was_up(fabric, port):
            for end in port.ends:
                known = dropped[end.device].get(end, math.inf)
                dropped[end.device][end] = min(known, float(table.since[port.row]))
    for device in fabric.suspect_devices | dropped.keys():
        if device in dropped:
            _judge_device(fabric, device, dropped[device], now)
        elif device.health != "down" or _has_a_live_link(fabric, device, now):
            _set_alive(fabric, device, now)


def _was_up(fabric: Fabric, port: Port) -> bool:
    return any(fabric.table.seen_up[end.row] for end in port.ends)


def _has_a_live_link(fabric: Fabric, device: Device, now: float) -> bool:
    """Return whether a link of the device is freshly seen in any state but down."""
    ends = (end for port in device.ports for end in port.ends)
    return any(fabric.table.fresh_until[end.row] >= now and end.state != "down" for end in ends)


def _judge_device(fabric: Fabric, device: Device, dropped: dict[Port, float], now: float) -> None:
    """Weigh a device's lost links against those that were seen up since, or may yet be."""
    table = fabric.table
    latest = max(dropped.values())
    confirmed = awaited = 0
    for port in device.ports:
        if port in dropped or not table.is_cable[port.row] or port.info.get("role") == "management":
            continue
        rows = [end.row for end in port.ends if end.state in ("up", "init")]
        if any(table.heard[r] > latest + table.interval[r] / 2 + CLOCK_SLACK for r in rows):
            confirmed += 1
        elif any(now <= table.heard[r] + overdue_after(table.interval[r]) for r in rows):
            awaited += 1
    silent = device.observed and device.heard < latest + CLOCK_SLACK
    overdue = silent and all(
        now > source.heard + overdue_after(source.interval)
        for source in device.sources.values()
        if source.gives_state
    )
    needed = 1 if overdue else 2 if silent or not device.observed else 3
    # A device that still reports is alive if even one of its links is.
    lit = math.inf if confirmed and device.observed and not silent else confirmed
    lost = _count_lost_links(dropped) if confirmed else len(dropped)
    if lost >= needed and lost >= DEAD_SHARE * (lost + lit + awaited):
        _set_down(fabric, device, float(np.median(list(dropped.values()))))
    elif not confirmed and (awaited or (silent and not overdue)) and device.health != "down":
        device.health = "doubtful"
        fabric.suspect_devices.add(device)
    elif confirmed or device.health != "down":
        _set_alive(fabric, device, now)


def _count_lost_links(dropped: dict[Port, float]) -> int:
    """Count lost links. Those that only one confined agent reports count as one."""
    return len(
        {
            port.peer.device if port.peer and port.peer.device.confined and not port.feeds else port
            for port in dropped
        }
    )


def _set_down(fabric: Fabric, device: Device, since: float) -> None:
    fabric.suspect_devices.add(device)
    if device.health != "down":
        device.health, device.outage = "down", Span(since, math.inf)
        downs.drop_excused(fabric, device.ports)
        for port in device.ports:
            fabric.observer.changed(port)


def _set_alive(fabric: Fabric, device: Device, now: float) -> None:
    if device.health == "down":
        device.outage = Span(device.outage.start, now)
        device.ended_outages = [*device.earlier_outages, Span(device.outage.start, now)]
        del device.ended_outages[:-MAX_OUTAGES]
        for port in device.ports:
            fabric.observer.changed(port)
    device.health = "alive"
    fabric.suspect_devices.discard(device)
