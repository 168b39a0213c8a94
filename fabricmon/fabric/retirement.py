"""Forget what is no longer reported, and take out the cables and devices that people removed."""

from collections.abc import Iterable

from fabricmon.fabric.directory import reported_names
from fabricmon.fabric.identify.renames import forget_name
from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.ports import Device, Feed, Port
from fabricmon.fabric.record.downs import forget_downs
from fabricmon.fabric.state import Fabric
from fabricmon.util.group_by import group_by

VIRTUAL_PORT_SECONDS = 3600.0
MAX_SPARE_NAMES = 2  # of one port: those that only a neighbour, or a merged port, has given it


def retire(fabric: Fabric, now: float, after: float) -> None:
    """Forget the sources, ports and names that nobody has reported for `after` seconds."""
    horizon = now - after
    for device in list(fabric.ports.devices):
        for source in device.sources.values():
            for feed in [each for each in source.feeds.values() if _is_over(each, horizon)]:
                fabric.ports.detach(feed)
        device.sources = {name: o for name, o in device.sources.items() if o.heard > horizon}
        device.duplicates = [each for each in device.duplicates if each.heard > horizon]
        for former in [each for each in device.former_names if each.heard <= horizon]:
            forget_name(fabric, device, former)
    for port in list(fabric.ports):
        peer = port.peer
        remembered = peer and peer.feeds and (peer.names_peer or not port.observed)
        if not port.feeds and not remembered and not fabric.table.planned[port.row]:
            fabric.drop(port, now)
    prune_names(fabric)
    for device in list(fabric.ports.devices):
        fabric.drop_if_empty(device)
    fabric.subnets = {name: s for name, s in fabric.subnets.items() if s.heard > horizon}
    fabric.free_dropped_rows()


def _is_over(feed: Feed, horizon: float) -> bool:
    """Return whether a feed has ended. A virtual function ends soon after its host omits it."""
    if feed.port.info.get("role") == "virtual":
        horizon = max(horizon, feed.source.heard - VIRTUAL_PORT_SECONDS)
    return feed.time <= horizon or feed.source.heard <= horizon


def retired_devices(fabric: Fabric) -> set[Device]:
    """Return the devices that people have retired, and that have not yet been removed."""
    names = fabric.retired
    return set(fabric.cached("retired", (names, fabric.layout), lambda: _find_all(fabric, names)))


def _find_all(fabric: Fabric, names: Iterable[str]) -> list[Device]:
    return list(filter(None, map(fabric.ports.find_device, names)))


def is_running(fabric: Fabric, device: Device, now: float) -> bool:
    """Return whether the device still reports, or a neighbour has lately seen a link to it."""
    far_ends = (port.peer for port in device.ports if port.peer)
    return any(now <= s.heard + stale_after(s.interval) for s in device.sources.values()) or any(
        far.state in ("up", "init") and fabric.table.fresh_until[far.row] >= now for far in far_ends
    )


def remove_absent(fabric: Fabric, now: float, started: float) -> None:
    """Remove the retired devices that are gone. The ports that faced them become spares."""
    retired = retired_devices(fabric)
    for device in retired:
        far_ends = [p.peer for p in device.ports if p.peer and p.peer.device not in retired]
        quiet_for = now - max(device.heard, started)
        if any(quiet_for <= stale_after(source.interval) for source in device.sources.values()):
            continue
        if any(far.state in ("up", "init") for far in far_ends):
            continue
        device.sources.clear()
        for port in list(device.ports):
            fabric.drop(port, now)
        fabric.drop_if_empty(device)
        unplug(fabric, far_ends, now)
        fabric.layout += 1
    fabric.free_dropped_rows()


def unplug(fabric: Fabric, ports: Iterable[Port], now: float) -> None:
    """Make spares of both ends of these links. An end that no source reports is forgotten."""
    for end in dict.fromkeys(end for port in ports for end in port.ends):
        forget_downs(fabric, end)
        fabric.connect(end, None)
        fabric.table.seen_up[end.row] = end.names_peer = False
        if not end.feeds:
            fabric.drop(end, now)
        else:
            fabric.record("unplugged", end, now)


def prune_names(fabric: Fabric) -> None:
    """Keep the names that sources use, and of the others only each port's latest few."""
    for device in fabric.ports.devices:
        for source in device.sources.values():
            # Release 0.1 kept a feed for every name that a source had given a port.
            latest = {f.port: f for f in sorted(source.feeds.values(), key=lambda f: f.time)}
            for feed in [each for each in source.feeds.values() if latest[each.port] is not each]:
                fabric.ports.detach(feed)
        if len(device.names) <= len(device.ports):
            continue
        for port, names in group_by(device.names, device.names.__getitem__).items():
            spare = MAX_SPARE_NAMES if fabric.table.is_cable[port.row] else 0
            if len(names) > spare + 1:
                used = reported_names(device, port)
                unused = [name for name in reversed(names) if name not in used]
                for name in unused[spare:]:
                    del device.names[name]
    fabric.ports.rebuild_indexes()
