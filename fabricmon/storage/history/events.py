"""What happened to ports, and the spells that they spent down or with a counter saturated."""

import json
import logging
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.counters import Increases
from fabricmon.fabric.health.limits import MAX_DROPS
from fabricmon.fabric.observer import Event
from fabricmon.fabric.ports import Port
from fabricmon.fabric.record import downs
from fabricmon.fabric.state import Fabric
from fabricmon.storage.sql import storable
from fabricmon.storage.tables.reports import events, port_intervals

log = logging.getLogger(__name__)

DOWN, SHUT, UNUSED = STATES = ("down", "shut", "unused")
"""The kinds of spell that a port's state gives. A port is `unused` until it first comes up."""
MAX_WAITING = 400_000
EXCUSE_SECONDS = 3600.0  # how long after a drop a shutdown or restart may turn out to explain it
_STATE = "state"


class Events:
    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self.dropped = 0  # while the database was away
        self._events: list[tuple[int, float, str, dict[str, Any]]] = []
        # By port id and by state or signal: when each spell began, or with None the last ended.
        self._turns: dict[tuple[int, str], list[tuple[float, str | None]]] = {}
        self._waiting_turns = 0
        self._saturated: dict[Column, set[int]] = {}
        self._unexcused: dict[Port, list[float]] = {}

    def restore(self) -> None:
        fabric = self._fabric
        for port in fabric.ports.at(np.flatnonzero(fabric.table.down_count)):
            self._unexcused[port] = list(port.downs)
        for column, counter in fabric.counters.items():
            full = counter.saturated[counter.slot_map(fabric.table.capacity)]
            self._saturated[column] = set(fabric.table.id[full].tolist())

    def add(self, event: Event) -> None:
        port, detail = event.port, event.detail
        if event.kind == "state" and (detail["was"] or detail["now"] != "up"):
            self.turn(port.id, _STATE, event.time, self._spell(port, detail["now"]))
        elif event.kind in ("merged", "retired"):
            self._end_spells(port, event.time)
        if event.kind == "state" and not detail["was"]:
            return  # first sight is no change
        if (
            self.note(port.id, event.time, event.kind, detail)
            and event.kind == "down"
            and not detail["excused"]
        ):
            earlier = self._unexcused.get(port, [])[-MAX_DROPS:]
            self._unexcused[port] = [*earlier, event.time]

    def note(self, port: int, time: float, kind: str, detail: dict[str, Any]) -> bool:
        """Return whether there was room."""
        if len(self._events) < MAX_WAITING:
            self._events.append((port, time, kind, detail))
            return True
        if not self.dropped:
            log.error("Too many events wait for the database; further ones are not kept")
        self.dropped += 1
        return False

    def _spell(self, port: Port, state: str) -> str | None:
        if state in ("up", "admin_down"):
            return None if state == "up" else SHUT
        table = self._fabric.table
        wanted = any(table.seen_up[end.row] or table.planned[end.row] for end in port.ends)
        return DOWN if wanted or state == "init" else UNUSED

    def _end_spells(self, port: Port, time: float) -> None:
        if port.state not in (None, "up"):
            self.turn(port.id, _STATE, time, None)
        for column, ids in self._saturated.items():
            if port.id in ids:
                ids.remove(port.id)
                self.turn(port.id, column.name, time, None)

    def note_saturation(self, counted: Increases) -> None:
        column = counted.column
        known = self._saturated.setdefault(column, set())
        if not known and not counted.saturated.any():
            return
        ids = self._fabric.table.id[counted.rows]
        was = np.isin(ids, np.fromiter(known, np.int64))
        for n in np.flatnonzero(was != counted.saturated):
            port = int(ids[n])
            known.symmetric_difference_update((port,))
            others = (c for c, full in self._saturated.items() if c != column and port in full)
            if all(other.name != column.name for other in others):
                self.turn(port, column.name, float(counted.end[n]), None if was[n] else column.name)

    def turn(self, port: int, subject: str, time: float, kind: str | None) -> None:
        """End the port's open spell on this subject, and begin one of `kind` unless it is None."""
        turns = self._turns.setdefault((port, subject), [])
        if turns:
            time = max(time, turns[-1][0])
        if turns and self._waiting_turns >= MAX_WAITING:
            turns.pop()  # the latest must stay, or a spell would never end
        else:
            self._waiting_turns += 1
        turns.append((time, kind))

    def drain(self, changed: Collection[Port], now: float) -> Callable[[sa.Connection], None]:
        fabric, excused = storable(self._fabric.name), self._newly_excused(changed, now)
        happened, turns = self._events, self._turns
        self._events, self._turns, self._waiting_turns = [], {}, 0

        def write(connection: sa.Connection) -> None:
            _write_events(connection, fabric, happened, excused)
            _write_spells(connection, fabric, turns)

        return write

    def _newly_excused(self, changed: Collection[Port], now: float) -> list[tuple[int, float]]:
        """The excuse for a drop often comes later, and from the other end."""
        fabric = self._fabric
        found: list[tuple[int, float]] = []
        for port, times in list(self._unexcused.items()):
            held = fabric.ports.holds(port)
            if held and (port in changed or port.peer in changed):
                excused = {time for time in times if downs.is_excused(fabric, port, time)}
                found += [(port.id, time) for time in excused]
                times = self._unexcused[port] = [time for time in times if time not in excused]
            if not held or not times or times[-1] < now - EXCUSE_SECONDS:
                del self._unexcused[port]
        return found


def _write_events(
    connection: sa.Connection,
    fabric: str,
    happened: list[tuple[int, float, str, dict[str, Any]]],
    excused: list[tuple[int, float]],
) -> None:
    rows = [
        {"fabric": fabric, "port_id": port, "time": time, "kind": kind}
        | {"excused": bool(detail.get("excused"))}
        | {"detail": json.dumps({key: detail[key] for key in detail if key != "excused"})}
        for port, time, kind, detail in happened
    ]
    if rows:
        connection.execute(events.insert(), rows)
    if excused:
        drop = {"kind": "down", "port_id": sa.bindparam("port"), "time": sa.bindparam("at")}
        excuse = events.update().filter_by(fabric=fabric, **drop).values(excused=True)
        connection.execute(excuse, [{"port": port, "at": time} for port, time in excused])


def _write_spells(
    connection: sa.Connection,
    fabric: str,
    turns: dict[tuple[int, str], list[tuple[float, str | None]]],
) -> None:
    ended, begun = [], []
    for (port, subject), own in turns.items():
        kinds = STATES if subject == _STATE else (subject,)
        ended += [{"port": port, "was": kind, "at": own[0][0]} for kind in kinds]
        ends = [*(time for time, _ in own[1:]), None]
        begun += [
            {"fabric": fabric, "port_id": port, "kind": kind, "starts_at": time, "ends_at": end}
            for (time, kind), end in zip(own, ends, strict=True)
            if kind
        ]
    if ended:
        lasting = port_intervals.update().where(port_intervals.c.ends_at.is_(None))
        own_spell = {"fabric": fabric, "port_id": sa.bindparam("port"), "kind": sa.bindparam("was")}
        connection.execute(lasting.filter_by(**own_spell).values(ends_at=sa.bindparam("at")), ended)
    if begun:
        connection.execute(port_intervals.insert(), begun)
