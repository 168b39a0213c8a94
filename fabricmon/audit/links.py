"""A fabric's cabling as it is."""

from collections.abc import Iterator

import numpy as np

from fabricmon.fabric.intent import PlannedLink
from fabricmon.fabric.names import natural_order
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric

_DARK = ("down", "admin_down")


def links_of(fabric: Fabric) -> Iterator[PlannedLink]:
    """The links that are up, in an order that keeps two saved plans easy to compare."""
    speeds = np.nan_to_num(fabric.table.speed_bps).tolist()
    for port in sorted(fabric.ports, key=_order):
        far = port.peer
        if far and _order(port) < _order(far) and is_linked(fabric, port):
            speed = speeds[port.row] or speeds[far.row] or None
            label = port.location.get("cable") or far.location.get("cable", "")
            yield PlannedLink(port.place, far.place, 0, speed, label, fabric.name)


def _order(port: Port) -> tuple[object, ...]:
    return port.device.kind != "host", natural_order(port.device.name), natural_order(port.name)


def is_linked(fabric: Fabric, port: Port) -> bool:
    far, is_cable = port.peer or port, fabric.table.is_cable
    dark = port.state in _DARK or far.state in _DARK
    return not dark and bool(is_cable[port.row] and is_cable[far.row])
