"""Buffer and store the events of ports, such as drops, restarts and part swaps."""

import json
import logging
from collections.abc import Collection
from typing import Any

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.health.limits import MAX_DROPS
from fabricmon.fabric.observer import Event
from fabricmon.fabric.ports import Port
from fabricmon.fabric.record import downs
from fabricmon.fabric.state import Fabric
from fabricmon.storage.sql import Step, storable
from fabricmon.storage.tables import events

log = logging.getLogger(__name__)

MAX_WAITING = 400_000
EXCUSE_SECONDS = 3600.0  # how long after a drop a shutdown or restart may turn out to explain it


class EventBuffer:
    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self.dropped = 0  # while the database was unavailable
        self._events: list[tuple[int, float, str, dict[str, Any]]] = []
        self._unexcused: dict[Port, list[float]] = {}  # the times of recent drops

    def restore(self) -> None:
        for port in self._fabric.ports.at(np.flatnonzero(self._fabric.table.down_count)):
            self._unexcused[port] = list(port.downs)

    def add(self, event: Event) -> None:
        port, detail = event.port, event.detail
        if event.kind == "state" and not detail["was"]:
            return  # first sight is no change
        kept = self.note(port.id, event.time, event.kind, detail)
        if kept and event.kind == "down" and not detail["excused"]:
            self._unexcused[port] = [*self._unexcused.get(port, [])[-MAX_DROPS:], event.time]

    def note(self, port: int, time: float, kind: str, detail: dict[str, Any]) -> bool:
        """Add an event by port id. Return whether there was room for it."""
        if len(self._events) < MAX_WAITING:
            self._events.append((port, time, kind, detail))
            return True
        if not self.dropped:
            log.error("Too many events wait for the database; further ones are not kept")
        self.dropped += 1
        return False

    def drain(self, changed: Collection[Port], now: float) -> Step:
        fabric, excused = storable(self._fabric.name), self._newly_excused(changed, now)
        happened, self._events = self._events, []

        def write(connection: sa.Connection) -> None:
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
                connection.execute(excuse, excused)

        return write

    def _newly_excused(self, changed: Collection[Port], now: float) -> list[dict[str, float]]:
        """Return the port ids and times of the drops that a shutdown or restart now explains."""
        fabric = self._fabric
        found: list[dict[str, float]] = []
        for port, times in list(self._unexcused.items()):
            held = fabric.ports.holds(port)
            if held and (port in changed or port.peer in changed):
                excused = {time for time in times if downs.is_excused(fabric, port, time)}
                found += [{"port": port.id, "at": time} for time in excused]
                times = self._unexcused[port] = [time for time in times if time not in excused]
            if not held or not times or times[-1] < now - EXCUSE_SECONDS:
                del self._unexcused[port]
        return found
