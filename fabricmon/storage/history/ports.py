"""Buffer and store the table of ports: names, peers, rails and modules, also of retired ports."""

import json
import math
from collections.abc import Collection
from typing import Any

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.observer import Event
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array
from fabricmon.model.info import MODULE_FACTS
from fabricmon.storage.history.summaries import PART_BITS
from fabricmon.storage.packing import pack, unpack
from fabricmon.storage.sql import Step, batches, execute_many, replacing, storable, upsert
from fabricmon.storage.tables import modules, port_signals, ports
from fabricmon.util.group_by import group_by

MAX_PARTS = 2**PART_BITS  # in one port; further ones share the last place


class ModuleSwaps:
    """Knows which module was in each port at a given time."""

    def __init__(self) -> None:
        self.serials: dict[int, list[str]] = {}  # by port id, where there has been a swap
        self._swaps: dict[int, list[tuple[float, int]]] = {}  # with the part from then on

    def restore(self, port: Port, serials: list[str]) -> None:
        self.serials[port.id] = serials
        self._note(port.id, NEVER, port.module_serial or "")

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
        """Return each port's `part` at these times: the position of its module in `serials`.

        The reading that shows a new module has that module's gauges (`inclusive`), but the
        increases of the old one.
        """
        if not self._swaps:
            return 0
        parts = np.zeros(len(ids), np.int64)
        for n in np.flatnonzero(np.isin(ids, np.fromiter(self._swaps, np.int64))):
            swaps, time = self._swaps[int(ids[n])], times[n]
            done = [part for at, part in swaps if at < time or (inclusive and at == time)]
            parts[n] = done[-1] if done else swaps[0][1]
        return parts


class PortBuffer:
    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self.modules = ModuleSwaps()
        self._gone: list[tuple[Any, ...]] = []
        self._module_facts: dict[tuple[int, str], str] = {}  # by port id and serial, to be stored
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
                self.modules.restore(port, known)
        noted = sa.select(modules.c.port_id).filter_by(fabric=storable(self._fabric.name))
        for number in self._fabric.ports.by_id.keys() - connection.scalars(noted):
            self.note_module(self._fabric.ports.by_id[number])  # an earlier release kept no facts

    def note_module(self, port: Port) -> None:
        """Keep the facts of the module that is in a port, and of the adapter or switch."""
        if serial := port.module_serial:
            known = port.device.info | port.all_info
            facts = {
                k: _stored(known[k].strip())
                for k in (*MODULE_FACTS, "model", "firmware")
                if k in known
            }
            self._module_facts[port.id, storable(serial.strip())] = json.dumps(facts)

    def first_seen(self, port: Port) -> float | None:
        """Return when the port was first watched. It must be called before that watch ends."""
        if port.id not in self._first_seen:
            since = float(self._fabric.table.watched_since[port.row])
            if since == NEVER:
                return None
            self._first_seen[port.id] = since
        return self._first_seen[port.id]

    def drop(self, event: Event) -> None:
        port = event.port
        survivor = self._fabric.ports.by_id.get(event.detail.get("into", 0))
        overlap = self._overlap(port, survivor) if survivor else None
        self._gone.append(self._row(port, event.time, survivor.id if survivor else None, overlap))
        self._rail_of.pop(port.id, None)
        self._first_seen.pop(port.id, None)

    def reassign(self, merged_id: int, survivor: Port | None) -> None:
        """Give the history of a merged port to another survivor, or with None to nobody."""
        survivor_id = survivor.id if survivor else None
        self._reassigned.append({"merged": merged_id, "survivor": survivor_id})

    def _overlap(self, merged: Port, survivor: Port) -> str | None:
        """Describe what both ports counted, if two sources read one port under two names.

        For that time and those signals, reports take only the survivor's count.
        """
        since = self.first_seen(survivor)
        if since is None or self.first_seen(merged) is None:
            return None
        until, signals = float(self._fabric.table.heard[survivor.row]), set()
        for column, counter in self._fabric.counters.items():
            if counter.at(survivor.row).until > NEVER:
                signals.add(column.name)
            for source in counter.totals.sources:
                times = [counter.read_at(port.row, source) for port in (merged, survivor)]
                if min(times) > NEVER:  # the survivor's next increase covers this time too
                    until = max(until, *times)
        return json.dumps({"from": since, "to": until, "signals": sorted(signals)})

    def drain_rails(self) -> Step | None:
        """Return the step that stores the rails of the ports whose rail has changed."""
        fabric = self._fabric
        if fabric.rails is self._rails:
            return None
        self._rails, before = fabric.rails, self._rail_of
        names = [storable(name) for name in fabric.rails.names]
        cells = fabric.rails.cells.items()
        self._rail_of = {port.peer.id: names[cell[1]] for port, cell in cells if port.peer}
        self._rail_of.update((port.id, names[cell[1]]) for port, cell in cells)
        rail_of = self._rail_of.get
        moved = group_by((n for n in fabric.ports.by_id if rail_of(n) != before.get(n)), rail_of)
        own = ports.update().filter_by(fabric=storable(fabric.name))

        def write(connection: sa.Connection) -> None:
            for rail, numbers in moved.items():
                for batch in batches(numbers):
                    connection.execute(own.where(ports.c.port_id.in_(batch)).values(rail=rail))

        return write if moved else None

    def _row(
        self, port: Port, ended: float | None, survivor: int | None, overlap: str | None
    ) -> tuple[Any, ...]:
        table, row, info = self._fabric.table, port.row, port.info
        self.note_module(port)
        serials = self.modules.serials.get(port.id)
        if not serials and port.module_serial:
            serials = [port.module_serial.strip()]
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
            json.dumps(serials) if serials else None,
            self.first_seen(port),
            ended,
            survivor,
            overlap,
        )

    def drain(self, changed: Collection[Port]) -> Step:
        fabric, holds = storable(self._fabric.name), self._fabric.ports.holds
        rows = [self._row(port, None, None, None) for port in changed if holds(port)] + self._gone
        reassigned, self._reassigned, self._gone = self._reassigned, [], []
        facts, self._module_facts = self._module_facts, {}

        def write(connection: sa.Connection) -> None:
            statement = replacing(connection, ports, ports.columns.keys())
            execute_many(connection, statement, ports, ((fabric, *map(_stored, r)) for r in rows))
            statement = replacing(connection, modules, modules.columns.keys())
            execute_many(
                connection, statement, modules, [(fabric, *k, v) for k, v in facts.items()]
            )
            if reassigned:
                merged = ports.update().filter_by(fabric=fabric, port_id=sa.bindparam("merged"))
                connection.execute(merged.values(merged_into=sa.bindparam("survivor")), reassigned)

        return write


def _stored(value: Any) -> Any:
    return storable(value) if isinstance(value, str) else value


def load_port_signals(connection: sa.Connection, fabric: str, names: list[str]) -> dict[str, Array]:
    """Return, for each signal, an array that says whether each port id has it."""
    own = sa.select(port_signals.c.signal, port_signals.c.data).filter_by(fabric=fabric)
    found = connection.execute(own.where(port_signals.c.signal.in_(names)))
    return {name: unpack(data) for name, data in found}


def store_port_signals(
    connection: sa.Connection, fabric: str, found: dict[str, list[Array]]
) -> None:
    """Store that the ports with these ids have these signals."""
    stored = load_port_signals(connection, fabric, list(found)) if found else {}
    rows = []
    for name, pieces in found.items():
        ids, has = np.concatenate(pieces), stored.get(name, np.zeros(0, bool))
        has = np.pad(has, (0, max(0, ids.max(initial=0) + 1 - len(has))))
        if not has[ids].all():
            has[ids] = True
            rows.append({"fabric": fabric, "signal": name, "data": pack(has)})
    upsert(connection, port_signals, rows)
