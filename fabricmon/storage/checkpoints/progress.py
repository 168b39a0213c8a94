"""Store the devices of one fabric when they change, and with every commit when each was heard."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER
from fabricmon.storage.checkpoints import devices as snapshot
from fabricmon.storage.checkpoints.columns import (
    Tree,
    copy_read_times,
    restore_read_times,
    rows_by_id,
)
from fabricmon.storage.packing import pack, unpack
from fabricmon.storage.sql import storable, upsert
from fabricmon.storage.tables.ports import devices, fabrics


def _stored_key(key: str) -> str:
    """Unlike `storable`, it never gives two devices one key."""
    return json.dumps(key)[1:-1]


class Devices:
    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self._outlines: dict[str, Any] = {}  # of those that are stored

    def restore(self, connection: sa.Connection) -> None:
        fabric = self._fabric
        own = sa.select(devices.c.data).filter_by(fabric=storable(fabric.name))
        records = (unpack(data, arrays=False) for data in connection.scalars(own).all())
        snapshot.restore_devices(fabric, records)
        self._outlines = self._outline_all()

    def _outline_all(self) -> dict[str, Any]:
        fabric = self._fabric
        known = fabric.ports.devices.items()
        return {keys[0]: snapshot.outline(fabric, device) for device, keys in known}

    def drain(self, changed: set[Port]) -> Callable[[sa.Connection], None] | None:
        fabric, before = self._fabric, self._outlines
        self._outlines, owners = self._outline_all(), {port.device for port in changed}
        # A source may report a port under another device's name.
        owners.update(feed.source.device for port in changed for feed in port.feeds)
        records = {
            key: snapshot.copy_device(fabric, device)
            for device, (key, *_) in fabric.ports.devices.items()
            if device in owners or self._outlines[key] != before.get(key)
        }
        gone = [{"gone": _stored_key(key)} for key in before.keys() - self._outlines.keys()]
        name = storable(fabric.name)

        def write(connection: sa.Connection) -> None:
            if gone:
                one = devices.delete().filter_by(fabric=name, key=sa.bindparam("gone"))
                connection.execute(one, gone)
            rows = [
                {"fabric": name, "key": _stored_key(key), "data": pack(record, snapshot.plain)}
                for key, record in records.items()
            ]
            upsert(connection, devices, rows)

        return write if records or gone else None


def drain_pulse(fabric: Fabric, heard: float, now: float) -> Callable[[sa.Connection], None]:
    """All that moves with every reading, even one that changes nothing."""
    table = fabric.table
    watching = {
        name: getattr(table, name).copy() for name in ("id", "planned", *snapshot.WATCH_COLUMNS)
    }
    data = {
        "name": fabric.name,
        "now": now,
        "hearing": snapshot.copy_hearing(fabric),
        "read_times": copy_read_times(fabric),
    }

    def write(connection: sa.Connection) -> None:
        row = {"fabric": storable(fabric.name), "heard": heard if heard > NEVER else None}
        packed = {"watching": pack(watching), "data": pack(data, snapshot.plain)}
        upsert(connection, fabrics, [row | packed])

    return write


def restore_watching(fabric: Fabric, watching: Tree, data: Tree) -> None:
    """After the devices and the columns."""
    rows = rows_by_id(fabric)[watching["id"]]
    for name in snapshot.WATCH_COLUMNS:
        getattr(fabric.table, name)[rows[rows > 0]] = watching[name][rows > 0]
    restore_read_times(fabric, data["read_times"], rows)
