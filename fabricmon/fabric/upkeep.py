"""What changes in a fabric by time alone: devices found dead or back, and ports that retire."""

import math
from collections import defaultdict

import numpy as np

from fabricmon.fabric import downs
from fabricmon.fabric.directory import reported_names
from fabricmon.fabric.pace import overdue_after
from fabricmon.fabric.ports import DOWN, INIT, Device, Feed, Port, Span
from fabricmon.fabric.renames import forget_name
from fabricmon.fabric.state import Fabric

# A port that a BMC or a standby supply keeps lit does not make its device alive.
DEAD_SHARE = 0.8
CLOCK_SLACK = 2.0
VIRTUAL_PORT_SECONDS = 3600.0
MAX_SPARE_NAMES = 2  # of one port: those that only a neighbour, or a merged port, has given it


def judge_devices(fabric: Fabric, now: float) -> None:
    """Tell a device that is off from one that has lost some links."""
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
    for device in fabric.troubled | dropped.keys():
        if device in dropped:
            _judge(fabric, device, dropped[device], now)
        elif device.health != "down" or _has_a_live_link(fabric, device, now):
            _set_alive(fabric, device, now)


def _was_up(fabric: Fabric, port: Port) -> bool:
    return any(fabric.table.seen_up[end.row] for end in port.ends)


def _has_a_live_link(fabric: Fabric, device: Device, now: float) -> bool:
    """Without news, a dead device stays dead. Links shut on purpose are news too."""
    ends = (end for port in device.ports for end in port.ends)
    return any(fabric.table.fresh_until[end.row] >= now and end.state != "down" for end in ends)


def _judge(fabric: Fabric, device: Device, dropped: dict[Port, float], now: float) -> None:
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
        now > origin.heard + overdue_after(origin.interval)
        for origin in device.origins.values()
        if origin.gives_state
    )
    enough = 1 if overdue else 2 if silent or not device.observed else 3
    lit = confirmed if silent or not device.observed else confirmed * math.inf if confirmed else 0
    lost = _witnesses(dropped) if confirmed else len(dropped)
    if lost >= enough and lost >= DEAD_SHARE * (lost + lit + awaited):
        _set_down(fabric, device, float(np.median(list(dropped.values()))))
    elif not confirmed and (awaited or (silent and not overdue)) and device.health != "down":
        device.health = "doubtful"
        fabric.troubled.add(device)
    elif confirmed or device.health != "down":
        _set_alive(fabric, device, now)


def _witnesses(dropped: dict[Port, float]) -> int:
    """Count lost links. Those that only one confined agent speaks of count as one."""
    return len(
        {
            port.peer.device if port.peer and port.peer.device.confined and not port.feeds else port
            for port in dropped
        }
    )


def _set_down(fabric: Fabric, device: Device, since: float) -> None:
    fabric.troubled.add(device)
    if device.health != "down":
        device.health, device.outage = "down", Span(since, math.inf)
        downs.drop_excused(fabric, device.ports)
        for port in device.ports:
            fabric.observer.changed(port)


def _set_alive(fabric: Fabric, device: Device, now: float) -> None:
    if device.health == "down":
        device.outage.end = now
        device.ended_outage = Span(device.outage.start, now)
        for port in device.ports:
            fabric.observer.changed(port)
    device.health = "alive"
    fabric.troubled.discard(device)


def retire(fabric: Fabric, now: float, after: float) -> None:
    """Forget the sources, ports and names that nobody has spoken of for `after` seconds."""
    horizon = now - after
    for device in list(fabric.ports.devices):
        for origin in device.origins.values():
            for feed in [each for each in origin.feeds.values() if _is_over(each, horizon)]:
                fabric.ports.detach(feed)
        device.origins = {name: o for name, o in device.origins.items() if o.heard > horizon}
        device.duplicates = [each for each in device.duplicates if each.heard > horizon]
        for former in [each for each in device.former_names if each.heard <= horizon]:
            forget_name(fabric, device, former)
    for port in list(fabric.ports):
        peer = port.peer
        remembered = peer and peer.feeds and (peer.names_peer or not port.observed)
        if not port.feeds and not remembered and not fabric.table.planned[port.row]:
            fabric.drop(port, now)
    shed_names(fabric)
    for device in list(fabric.ports.devices):
        fabric.drop_if_empty(device)
    fabric.subnets = {name: s for name, s in fabric.subnets.items() if s.heard > horizon}
    fabric.free_dropped_rows()


def _is_over(feed: Feed, horizon: float) -> bool:
    """A virtual function that its device has stopped reporting is gone, not unwatched."""
    if feed.port.info.get("role") == "virtual":
        horizon = max(horizon, feed.origin.heard - VIRTUAL_PORT_SECONDS)
    return feed.time <= horizon or feed.origin.heard <= horizon


def shed_names(fabric: Fabric) -> None:
    """Keep the names that sources use, and of the others only each port's latest few."""
    for device in fabric.ports.devices:
        for origin in device.origins.values():
            # Release 0.1 kept a feed for every name that a source had given a port.
            latest = {f.port: f for f in sorted(origin.feeds.values(), key=lambda f: f.time)}
            for feed in [each for each in origin.feeds.values() if latest[each.port] is not each]:
                fabric.ports.detach(feed)
        if len(device.names) <= len(device.ports):
            continue
        keys: dict[Port, list[str]] = defaultdict(list)
        for key, port in device.names.items():
            keys[port].append(key)
        for port, names in keys.items():
            spare = MAX_SPARE_NAMES if fabric.table.is_cable[port.row] else 0
            if len(names) > spare + 1:
                used = reported_names(device, port)
                unused = [name for name in reversed(names) if name not in used]
                for name in unused[spare:]:
                    del device.names[name]
    fabric.ports.rebuild_indexes()
