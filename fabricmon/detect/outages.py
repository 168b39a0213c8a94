"""Work out when a device's outage began, and how far it reaches where nobody is left to report.

When a pod loses power, its live neighbours see only its edge go down. The devices inside just
fall silent, as they would if the management network had failed.
"""

from collections import deque

from fabricmon.detect.onsets import TOGETHER_SECONDS
from fabricmon.detect.view import View
from fabricmon.fabric.pace import overdue_after
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.table import NEVER


def links_of(view: View, device: Device) -> list[Port]:
    """Return the device's physical ports that are in use."""
    in_use = (p for p in device.ports if p.peer or view.table.seen_up[p.row])
    return [port for port in in_use if view.table.is_cable[port.row]]


def is_running(view: View, device: Device) -> bool:
    """Return whether the device itself reports that it has lost links."""
    down = (port for port in device.ports if port.state == "down" and view.fresh[port.row])
    return any(view.table.seen_up[port.row] for port in down) and not is_silent(view, device)


def is_silent(view: View, device: Device) -> bool:
    """Return whether the device has reported the state of its ports, and is now overdue."""
    sources = [each for each in device.sources.values() if each.gives_state]
    return bool(sources) and all(
        view.now > max(each.heard, view.started) + overdue_after(each.interval) for each in sources
    )


def began_at(view: View, device: Device) -> float:
    """Return when a device went down. If its neighbours were away too, its silence says when."""
    table = view.table
    far = (p.peer.row for p in device.ports if p.peer and p.peer.state == "down")
    unseen = device.health != "down" or any(table.since[r] <= table.watched_since[r] for r in far)
    if unseen and device.heard > NEVER and is_silent(view, device):
        return device.heard
    return device.outage.start


def dark_devices(view: View) -> dict[Device, Device]:
    """Return the devices that fell silent with a neighbour that is down, or with one of these.

    Each is given with the device that was seen to go down.
    """
    down = (each for each in view.fabric.suspect_devices if each.health == "down")
    off = sorted((d for d in down if not is_running(view, d)), key=lambda device: device.name)
    found: dict[Device, Device] = {}
    queue, seen = deque((each, each, began_at(view, each)) for each in off), set[Device]()
    while queue:
        device, witness, began = queue.popleft()
        for port in device.ports:
            far = port.peer.device if port.peer else None
            if not far or far in seen or far.health == "down":
                continue
            if abs(far.heard - began) > TOGETHER_SECONDS + view.interval(port):
                continue
            seen.add(far)
            if is_silent(view, far) and not _is_seen_up(view, far):
                found[far] = witness
                queue.append((far, witness, began))
    return found


def _is_seen_up(view: View, device: Device) -> bool:
    """Return whether a neighbour that still reports has a working link to the device."""
    far = (port.peer for port in device.ports if port.peer and port.peer.state == "up")
    return any(view.fresh[end.row] and not is_silent(view, end.device) for end in far)
