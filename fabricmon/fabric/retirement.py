"""Forget the sources, ports and names that are no longer reported."""

from fabricmon.fabric.directory import reported_names
from fabricmon.fabric.identify.renames import forget_name
from fabricmon.fabric.ports import Feed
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
