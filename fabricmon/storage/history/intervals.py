"""Buffer and store the intervals that ports spent down, slow, or with a counter saturated.

An interval's kind is one of the constants here, or the name of the signal that was saturated.
"""

from collections.abc import Callable, Collection

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.totals import Increases
from fabricmon.fabric.health.limits import SPEED_TOLERANCE, is_slower
from fabricmon.fabric.observer import Event
from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.storage.sql import Step, storable
from fabricmon.storage.tables import port_intervals

DOWN, SHUT, UNUSED = STATES = ("down", "shut", "unused")
"""The kinds that a port's state gives. A port is `unused` until it first comes up."""
SLOW = "slow"
"""The rule `link_degraded` finds the port slower than the plan, its past or its siblings."""
SLOW_BY_PLAN = "slow_by_plan"
"""The port is slower than it was, or than its siblings are, but as fast as the plan asks."""
OUTAGE = "outage"
"""The port's device is down."""

MAX_WAITING = 400_000
FINDING_SECONDS = 300.0  # the rule waits out a link's training, and for the rails to be known
_STATE = "state"

_Changes = dict[tuple[int, str], list[tuple[float, str | None]]]
"""By port id and subject: each time that an interval ended, and the kind that then began."""


class IntervalBuffer:
    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self._changes: _Changes = {}
        self._waiting = 0
        self._saturated: dict[Column, set[int]] = {}  # port ids
        # When each open interval of these kinds began, by port id.
        self._open: dict[str, dict[int, float]] = {SLOW: {}, SLOW_BY_PLAN: {}, OUTAGE: {}}

    def restore(self, connection: sa.Connection) -> None:
        fabric, stored = self._fabric, port_intervals.c
        own = sa.select(stored.kind, stored.port_id, stored.starts_at)
        own = own.filter_by(fabric=storable(fabric.name), ends_at=None)
        for kind, port, start in connection.execute(own.where(stored.kind.in_([*self._open]))):
            self._open[kind][port] = start
        for column, counter in fabric.counters.items():
            full = counter.read(fabric.table.capacity, lambda each, at: each.saturated[at])
            self._saturated[column] = set(fabric.table.id[full].tolist())

    def note_event(self, event: Event) -> None:
        """Follow a change of state. End the intervals of a port that has merged or retired."""
        port, detail = event.port, event.detail
        if event.kind == "state" and (detail["was"] or detail["now"] != "up"):
            self._change(port.id, _STATE, event.time, self._kind_of_state(port, detail["now"]))
        elif event.kind == "unplugged" and port.state == "down":
            self._change(port.id, _STATE, event.time, UNUSED)
        elif event.kind in ("merged", "retired"):
            if port.state not in (None, "up"):
                self._change(port.id, _STATE, event.time, None)
            for column, ids in self._saturated.items():
                if port.id in ids:
                    ids.remove(port.id)
                    self._change(port.id, column.name, event.time, None)

    def _kind_of_state(self, port: Port, state: str) -> str | None:
        if state in ("up", "admin_down"):
            return None if state == "up" else SHUT
        table = self._fabric.table
        wanted = any(table.seen_up[end.row] or table.planned[end.row] for end in port.ends)
        return DOWN if wanted or state == "init" else UNUSED

    def note_saturation(self, increases: Increases) -> None:
        """Follow a counter's saturation. A signal is saturated while any of its indexes is."""
        column, name = increases.column, increases.column.name
        known = self._saturated.setdefault(column, set())
        if not known and not increases.saturated.any():
            return
        ids = self._fabric.table.id[increases.rows]
        was = np.isin(ids, np.fromiter(known, np.int64))
        for n in np.flatnonzero(was != increases.saturated):
            port = int(ids[n])
            known.symmetric_difference_update((port,))
            others = (c for c, full in self._saturated.items() if c != column and port in full)
            if all(other.name != name for other in others):
                self._change(port, name, float(increases.end[n]), None if was[n] else name)

    def note_judgement(self, slow: Collection[Port], now: float) -> bool:
        """Follow the slow ports and the devices that are down. Return whether any has changed."""
        fabric, table = self._fabric, self._fabric.table
        lowered = is_slower(table.speed_bps, table.best_speed_bps)
        lowered[[port.row for port in slow]] = True
        as_planned = lowered & (table.speed_bps >= SPEED_TOLERANCE * table.planned_speed_bps)
        by_plan = {p.id: self._changed_at(p) for p in fabric.ports.at(np.flatnonzero(as_planned))}
        found_slow = {port.id: self._changed_at(port, FINDING_SECONDS) for port in slow}
        down = (device for device in fabric.suspect_devices if device.health == "down")
        outages = {port.id: device.outage.start for device in down for port in device.ports}
        changed = self._follow(OUTAGE, outages, now, lambda port: min(port.device.outage.end, now))
        changed |= self._follow(SLOW, found_slow, now, self._changed_at)
        return changed | self._follow(SLOW_BY_PLAN, by_plan, now, self._changed_at)

    def _follow(
        self, kind: str, starts: dict[int, float], now: float, ended_at: Callable[[Port], float]
    ) -> bool:
        """Make the ports in `starts` the ones with an open interval of this kind."""
        lasting, by_id = self._open[kind], self._fabric.ports.by_id
        changed = lasting.keys() != starts.keys()
        for number in lasting.keys() - starts.keys():
            end = ended_at(by_id[number]) if number in by_id else now
            self._change(number, kind, max(end, lasting.pop(number)), None)
        for number in starts.keys() - lasting.keys():
            lasting[number] = starts[number] if np.isfinite(starts[number]) else now
            self._change(number, kind, lasting[number], kind)
        return changed

    def _changed_at(self, port: Port, delay: float = 0.0) -> float:
        """Return when its speed or state changed if that was just now, or else its last reading.

        So a change to the plan, or to the port's siblings, is not applied to the time before it.
        """
        table, row = self._fabric.table, port.row
        since, heard = max(table.speed_since[row], table.since[row]), table.heard[row]
        return float(since if heard - since <= delay + stale_after(table.interval[row]) else heard)

    def _change(self, port: int, subject: str, time: float, kind: str | None) -> None:
        """End the port's open interval on this subject, and begin one of `kind`, if given."""
        changes = self._changes.setdefault((port, subject), [])
        if changes:
            time = max(time, changes[-1][0])
        if changes and self._waiting >= MAX_WAITING:
            changes.pop()  # the latest must stay, or an interval would never end
        else:
            self._waiting += 1
        changes.append((time, kind))

    def drain(self) -> Step:
        fabric, changes = storable(self._fabric.name), self._changes
        self._changes, self._waiting = {}, 0
        return lambda connection: _write(connection, fabric, changes)


def _write(connection: sa.Connection, fabric: str, changes: _Changes) -> None:
    ended, begun = [], []
    for (port, subject), own in changes.items():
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
        match = {"fabric": fabric, "port_id": sa.bindparam("port"), "kind": sa.bindparam("was")}
        connection.execute(lasting.filter_by(**match).values(ends_at=sa.bindparam("at")), ended)
    if begun:
        connection.execute(port_intervals.insert(), begun)
