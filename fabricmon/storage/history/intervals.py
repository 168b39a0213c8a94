"""Keep, as spells, the times for which a port was judged slow or its device was judged down."""

from collections.abc import Callable, Collection

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.health.limits import SPEED_TOLERANCE, is_slower
from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.storage.history.events import Events
from fabricmon.storage.sql import storable
from fabricmon.storage.tables.reports import port_intervals

SLOW = "slow"
"""The rule `link_degraded` finds it below the plan, its past or its siblings."""
SLOW_BY_PLAN = "slow_by_plan"
"""It is slower than it was, or than its siblings are, but as fast as the plan asks."""
OUTAGE = "outage"
"""Its device is down."""
FINDING_SECONDS = 300.0  # the rule waits out a link's training, and for the rails to be known


class Conditions:
    def __init__(self, fabric: Fabric, events: Events) -> None:
        self._fabric, self._events = fabric, events
        # When each open spell began, by kind and port id.
        self._open: dict[str, dict[int, float]] = {SLOW: {}, SLOW_BY_PLAN: {}, OUTAGE: {}}

    def restore(self, connection: sa.Connection) -> None:
        own = sa.select(port_intervals.c.kind, port_intervals.c.port_id, port_intervals.c.starts_at)
        own = own.filter_by(fabric=storable(self._fabric.name), ends_at=None)
        for kind, port, start in connection.execute(
            own.where(port_intervals.c.kind.in_([*self._open]))
        ):
            self._open[kind][port] = start

    def update(self, slow: Collection[Port], now: float) -> bool:
        """Begin and end spells. Return whether there was any to."""
        fabric, table = self._fabric, self._fabric.table
        lowered = is_slower(table.speed_bps, table.best_speed_bps)
        lowered[[port.row for port in slow]] = True
        as_planned = lowered & (table.speed_bps >= SPEED_TOLERANCE * table.planned_speed_bps)
        by_plan = fabric.ports.at(np.flatnonzero(as_planned))
        down = [
            p for device in fabric.suspect_devices if device.health == "down" for p in device.ports
        ]
        starts = {
            SLOW: {port.id: self._changed_at(port, FINDING_SECONDS) for port in slow},
            SLOW_BY_PLAN: {port.id: self._changed_at(port) for port in by_plan},
            OUTAGE: {port.id: port.device.outage.start for port in down},
        }
        changed = self._turn(OUTAGE, starts[OUTAGE], now, lambda p: min(p.device.outage.end, now))
        for kind in (SLOW, SLOW_BY_PLAN):
            changed |= self._turn(kind, starts[kind], now, self._changed_at)
        return changed

    def _turn(
        self, kind: str, starts: dict[int, float], now: float, ended_at: Callable[[Port], float]
    ) -> bool:
        lasting, by_id = self._open[kind], self._fabric.ports.by_id
        changed = lasting.keys() != starts.keys()
        for number in lasting.keys() - starts.keys():
            end = ended_at(by_id[number]) if number in by_id else now
            self._events.turn(number, kind, max(end, lasting.pop(number)), None)
        for number in starts.keys() - lasting.keys():
            lasting[number] = starts[number] if np.isfinite(starts[number]) else now
            self._events.turn(number, kind, lasting[number], kind)
        return changed

    def _changed_at(self, port: Port, delay: float = 0.0) -> float:
        """Return when its speed or state changed if that was just now, or else its last reading.

        So a change to the plan or to its siblings says nothing of the time before.
        """
        table, row = self._fabric.table, port.row
        since, heard = max(table.speed_since[row], table.since[row]), table.heard[row]
        return float(since if heard - since <= delay + stale_after(table.interval[row]) else heard)
