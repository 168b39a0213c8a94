"""Copy a live fabric a little at a time, so that an audit can work on another thread."""

import asyncio
import copy
from typing import TypeVar

import numpy as np

from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Table

PORTS_AT_A_TIME = 2000
T = TypeVar("T", bound=Table)


async def copy_fabric(fabric: Fabric) -> Fabric:
    """Copy all but the counters. Ports keep their rows and ids, and the cabling at the start."""
    clone = Fabric(fabric.name)
    clone.table = clone.ports.table = _copy_table(fabric.table)
    clone.retired = fabric.retired
    clone.subnets = {name: copy.copy(state) for name, state in fabric.subnets.items()}
    clone.ports.by_row = [None] * len(fabric.ports.by_row)
    ids, copied = clone.table.id.tolist(), 0
    for device, keys in list(fabric.ports.devices.items()):
        ports = [p for p in device.ports if p.row < len(clone.ports.by_row) and ids[p.row] == p.id]
        _add_device(clone, device, keys, [p for p in ports if p.id not in clone.ports.by_id])
        if (copied := copied + len(ports) + 1) >= PORTS_AT_A_TIME:
            copied = 0
            await asyncio.sleep(0)
    peers = clone.table.peer.tolist()
    for port in clone.ports:
        port.peer = clone.ports.by_row[peers[port.row]]
    for column, gauge in list(fabric.gauges.items()):
        clone.gauges[column] = _copy_table(gauge)
        clone.gauges[column].minutes = None
        await asyncio.sleep(0)
    return clone


def _copy_table(table: T) -> T:
    clone = copy.copy(table)
    vars(clone).update({k: v.copy() for k, v in vars(table).items() if isinstance(v, np.ndarray)})
    return clone


def _add_device(fabric: Fabric, original: Device, keys: list[str], ports: list[Port]) -> None:
    device = Device(original.name, original.kind, original.authority, dict(original.info))
    device.heard, device.outage = original.heard, original.outage
    device.health = original.health
    for key in keys:
        fabric.ports.add_device_name(device, key)
    clones = {}
    for each in ports:
        port = clones[each] = Port(each.id, each.row, device, each.name, each.authority)
        port.link_layer, port.state = each.link_layer, each.state
        port.declared_rail = each.declared_rail
        port.info, port.module_serial, port.downs = each.info, each.module_serial, each.downs
        port.shut = each.shut
        fabric.ports.by_row[port.row] = fabric.ports.by_id[port.id] = port
    device.ports = list(clones.values())
    device.names = {key: clones[port] for key, port in original.names.items() if port in clones}
