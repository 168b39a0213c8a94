"""Keep the table of ports: their names, far ends, rails and modules, also once they have gone."""

import json
import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.observer import Event
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array
from fabricmon.storage.history.summaries import PART_BITS
from fabricmon.storage.packing import unpack
from fabricmon.storage.sql import execute_many, insert, storable
from fabricmon.storage.tables.reports import port_signals, ports

MAX_PARTS = 2**PART_BITS  # in one port; further ones share the last place


class Parts:
    """Which module was in each port when it was read."""

    def __init__(self) -> None:
        self.serials: dict[int, list[str]] = {}  # by port id, where there has been a swap
        self._swaps: dict[int, list[tuple[float, int]]] = {}  # with the part from then on
        self._ids = np.zeros(0, np.int64)

    def restore(self, port: Port, serials: list[str]) -> None:
        self.serials[port.id] = serials
        self._note(port.id, NEVER, port.info.get("module_serial", ""))

    def swap(self, event: Event) -> None:
        port = event.port.id
        if port not in self.serials:
            self.serials[port] = []
            self._note(port, NEVER, event.detail["was"])
        self._note(port, event.time, event.detail["now"])

    def _note(self, port: int, time: float, serial: str) -> None:
        serials, serial = self.serials[port], serial.strip()
        if serial not in serials:
            serials[MAX_PARTS - 1 :] = [serial]
        self._swaps[port] = [*self._swaps.get(port, [])[-8:], (time, serials.index(serial))]

    def at(self, ids: Array, times: Array, inclusive: bool) -> Array | int:
        """The reading that shows a new module has its gauges, but the old one's increases."""
        if not self._swaps:
            return 0
        if len(self._ids) != len(self._swaps):
            self._ids = np.fromiter(self._swaps, np.int64)
        parts = np.zeros(len(ids), np.int64)
        for n in np.flatnonzero(np.isin(ids, self._ids)):
            swaps, time = self._swaps[int(ids[n])], times[n]
            done = [part for at, part in swaps if at < time or (inclusive and at == time)]
            parts[n] = done[-1] if done else swaps[0][1]
        return parts


class Ports:
    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self.parts = Parts()
        self._gone: list[tuple[Any, ...]] = []
        self._reassigned: list[dict[str, int | None]] = []
        self._rails = fabric.rails
        self._rail_of: dict[int, str] = {}
        self._first_seen: dict[int, float] = {}

    def restore(self, connection: sa.Connection) -> None:
        columns = (ports.c.port_id, ports.c.rail, ports.c.first_seen, ports.c.serials)
        own = sa.select(*columns).filter_by(fabric=storable(self._fabric.name), retired_at=None)
        for number, rail, first_seen, serials in connection.execute(own):
            if rail is not None:
                self._rail_of[number] = rail
            if first_seen is not None:
                self._first_seen[number] = first_seen
            port = self._fabric.ports.by_id.get(number)
            if port and serials and len(known := json.loads(serials)) > 1:
                self.parts.restore(port, known)

    def first_seen(self, port: Port) -> float | None:
        """Call it before the port's first watch ends."""
        if port.id not in self._first_seen:
            since = float(self._fabric.table.watched_since[port.row])
            if since == NEVER:
                return None
            self._first_seen[port.id] = since
        return self._first_seen[port.id]

    def drop(self, event: Event) -> None:
        port = event.port
        heir = self._fabric.ports.by_id.get(event.detail.get("into", 0))
        overlap = self._overlap(port, heir) if heir else None
        self._gone.append(self._row(port, event.time, heir.id if heir else None, overlap))
        self._rail_of.pop(port.id, None)
        self._first_seen.pop(port.id, None)

    def reassign(self, merged_id: int, heir: Port | None) -> None:
        """Give the history of a merged port to another heir, or with None to no heir."""
        self._reassigned.append({"merged": merged_id, "heir": heir.id if heir else None})

    def _overlap(self, twin: Port, heir: Port) -> str | None:
        """Two sources may have read one port under two names. Only the heir's count stands."""
        since = self.first_seen(heir)
        if since is None or self.first_seen(twin) is None:
            return None
        until, signals = float(self._fabric.table.heard[heir.row]), set()
        for column, counter in self._fabric.counters.items():
            if counter.until[counter.slot(heir.row)] > NEVER:
                signals.add(column.name)
            for each in counter.sources.values():
                times = [float(each.time[each.slot(port.row)]) for port in (twin, heir)]
                if min(times) > NEVER:  # the heir's next increase will span the twin's time
                    until = max(until, *times)
        return json.dumps({"from": since, "to": until, "signals": sorted(signals)})

    def on_other_rails(self) -> list[Port]:
        """The ports whose rail has changed since the last call."""
        fabric = self._fabric
        if fabric.rails is self._rails:
            return []
        self._rails, before = fabric.rails, self._rail_of
        names = [storable(name) for name in fabric.rails.names]
        cells = fabric.rails.cells.items()
        self._rail_of = {port.peer.id: names[cell[1]] for port, cell in cells if port.peer}
        self._rail_of.update({port.id: names[cell[1]] for port, cell in cells})
        differing = {number for number, _ in before.items() ^ self._rail_of.items()}
        return [fabric.ports.by_id[number] for number in differing if number in fabric.ports.by_id]

    def _row(
        self, port: Port, ended: float | None, heir: int | None, overlap: str | None
    ) -> tuple[Any, ...]:
        table, row, info = self._fabric.table, port.row, port.info
        serials = self.parts.serials.get(port.id)
        if not serials and "module_serial" in info:
            serials = [info["module_serial"].strip()]
        speed = float(table.speed_bps[row])
        return (
            port.id,
            port.device.name,
            port.name,
            port.device.kind == "host",
            bool(table.is_cable[row]),
            port.observed,
            port.peer.id if port.peer else None,
            self._rail_of.get(port.id),
            info.get("description"),
            None if math.isnan(speed) else speed,
            float(table.wait_tick_bits[row]),
            port.state,
            list(serials or ()),
            self.first_seen(port),
            ended,
            heir,
            overlap,
        )

    def drain(self, changed: Collection[Port]) -> Callable[[sa.Connection], None]:
        fabric, holds = storable(self._fabric.name), self._fabric.ports.holds
        rows = [self._row(port, None, None, None) for port in changed if holds(port)] + self._gone
        reassigned, self._reassigned, self._gone = self._reassigned, [], []

        def write(connection: sa.Connection) -> None:
            new = insert(connection, ports)
            values = {name: new.excluded[name] for name in ports.columns.keys()[2:]}
            replacing = new.on_conflict_do_update(
                index_elements=list(ports.primary_key), set_=values
            )
            execute_many(connection, replacing, ports, [(fabric, *map(_stored, r)) for r in rows])
            if reassigned:
                merged = ports.update().filter_by(fabric=fabric, port_id=sa.bindparam("merged"))
                connection.execute(merged.values(merged_into=sa.bindparam("heir")), reassigned)

        return write


def _stored(value: Any) -> Any:
    if isinstance(value, list):
        return json.dumps(value) if value else None
    return storable(value) if isinstance(value, str) else value


def load_port_signals(connection: sa.Connection, fabric: str, names: list[str]) -> dict[str, Array]:
    """For each signal, whether each port id has it."""
    own = sa.select(port_signals.c.signal, port_signals.c.data).filter_by(fabric=fabric)
    found = connection.execute(own.where(port_signals.c.signal.in_(names)))
    return {name: unpack(data) for name, data in found}
