"""Observe one fabric, and give each commit the fabric's history together with its state."""

from collections.abc import Collection

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric import retirement
from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.totals import Increases
from fabricmon.fabric.health import optics
from fabricmon.fabric.observer import Event, Observer
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array
from fabricmon.storage.checkpoints import progress
from fabricmon.storage.checkpoints.columns import Tree
from fabricmon.storage.checkpoints.devices import DeviceCheckpoints
from fabricmon.storage.checkpoints.schedule import ColumnCheckpoints
from fabricmon.storage.history.activity import MEASURE_OF, ActivityBuffer
from fabricmon.storage.history.events import EventBuffer
from fabricmon.storage.history.increases import RESETS, IncreaseBuffer
from fabricmon.storage.history.intervals import IntervalBuffer
from fabricmon.storage.history.periods import MINUTE
from fabricmon.storage.history.ports import PortBuffer
from fabricmon.storage.history.summaries import SUMMARISED, SummaryBuffer
from fabricmon.storage.history.watches import WatchBuffer
from fabricmon.storage.sql import Step, storable


class Recorder(Observer):
    """Passes what a fabric reports on to the buffers of the history and the checkpoints."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric
        self.summaries = SummaryBuffer(fabric.table)
        self.checkpoints = ColumnCheckpoints(fabric, self.summaries)
        self.events, self.activity = EventBuffer(fabric), ActivityBuffer(fabric.table)
        self._intervals = IntervalBuffer(fabric)
        self._increases, self._watches = IncreaseBuffer(), WatchBuffer()
        self._ports, self._devices = PortBuffer(fabric), DeviceCheckpoints(fabric)
        self._changed: set[Port] = set()
        self._news = False
        self._waited = False  # the last commit held readings that were waiting to be admitted
        self._heard: list[float] = []  # of each source, at the last commit
        self._last_id, self._planned = 0, b""
        self._reset_at, self._reset_event_at = np.zeros(0), np.zeros(0)  # by port row

    def restore(self, connection: sa.Connection, watching: Tree, data: Tree) -> None:
        self._devices.restore(connection)
        progress.restore_sources(self.fabric, data["hearing"])
        self._heard, self._last_id = self._heard_times(), self.fabric.ports.last_id
        self.checkpoints.restore(connection, max(self._heard, default=NEVER))
        progress.restore_watches(self.fabric, watching, data)
        self._intervals.restore(connection)
        self._ports.restore(connection)
        self.events.restore()
        retirement.prune_names(self.fabric)

    def counted(self, increases: Increases) -> None:
        column, rows = increases.column, increases.rows
        self._news = True
        self.checkpoints.read.add(column)
        if increases.reset.any():
            self._note_resets(rows[increases.reset], increases.end[increases.reset])
        error = column.is_error
        if not error and column.name not in SUMMARISED:
            return
        self._intervals.note_saturation(increases)
        if column.name in MEASURE_OF:
            self.activity.add(increases, self.fabric.ports.last_id)
        if not (moving := np.count_nonzero(increases.amount)):
            return
        moved = slice(None) if moving == len(rows) else np.flatnonzero(increases.amount)
        rows, times, amounts = rows[moved], increases.end[moved], increases.amount[moved]
        ids = self.fabric.table.id[rows]
        parts = self._ports.modules.at(ids, times, inclusive=False)
        if error:
            self._increases.add(column, ids, parts, times, amounts, increases.gap[moved])
        else:
            self.summaries.add_increases(column, rows, parts, times, amounts)

    def _note_resets(self, rows: Array, times: Array) -> None:
        """Record counter resets. A reading that finds several counters cleared is one reset."""
        self.checkpoints.invalid_rows.update(rows.tolist())
        if extra := self.fabric.table.capacity - len(self._reset_at):
            self._reset_at = np.pad(self._reset_at, (0, extra))
            self._reset_event_at = np.pad(self._reset_event_at, (0, extra))
        new = self._reset_at[rows] != times
        rows, times = rows[new], times[new]
        # A counter that keeps starting over gives one event a minute.
        due = np.abs(times - self._reset_event_at[rows]) >= MINUTE
        self._reset_at[rows], self._reset_event_at[rows[due]] = times, times[due]
        for port, time in zip(self.fabric.table.id[rows[due]], times[due], strict=True):
            self.events.note(int(port), float(time), "reset", {})
        ids, ones = self.fabric.table.id[rows], np.ones(len(rows), np.int64)
        parts = self._ports.modules.at(ids, times, inclusive=False)
        self._increases.add(Column(RESETS), ids, parts, times, ones, ones * 0)

    def switched(self, column: Column, rows: Array) -> None:
        self._news = True
        self.checkpoints.switched[column].append(rows)

    def measured(self, column: Column, rows: Array, times: Array, values: Array) -> None:
        self._news = True
        self.checkpoints.read.add(column)
        if column.name not in SUMMARISED:
            return
        if column.signal.index == "lane":  # a summary merges the lanes, so no report could do this
            kept = ~optics.is_off_and_unused(self.fabric, column, rows, times, values)
            rows, times, values = rows[kept], times[kept], values[kept]
        if len(rows):
            parts = self._ports.modules.at(self.fabric.table.id[rows], times, inclusive=True)
            self.summaries.add_values(column, rows, parts, times, values)

    def judged(self, slow: Collection[Port], now: float) -> None:
        self._news |= self._intervals.note_judgement(slow, now)

    def watch_ended(self, rows: Array, starts: Array, ends: Array) -> None:
        for port in self.fabric.ports.at(rows):
            self._ports.first_seen(port)
        self._watches.add(self.fabric.table.id[rows], starts, ends)

    def forgot_counts(self, port: Port) -> None:
        self._news = True
        self.checkpoints.invalid_rows.add(port.row)

    def happened(self, event: Event) -> None:
        port, table = event.port, self.fabric.table
        self._news = True
        self.events.add(event)
        self._intervals.note_event(event)
        if event.kind in ("restart", "part_swap"):
            self.checkpoints.invalid_rows.update(end.row for end in port.ends)
        if event.kind == "part_swap" and event.detail["part"] == "module":
            self._ports.note_module(port)  # it still has the facts of the old one
            self._ports.modules.swap(event)
        if event.kind in ("merged", "retired"):
            self._ports.drop(event)
            if table.heard[port.row] > NEVER:
                row = [port.row]
                self._watches.add(table.id[row], table.watched_since[row], table.heard[row])
            self._changed.add(self.fabric.ports.by_id.get(event.detail.get("into", 0), port))

    def reassigned(self, merged_id: int, survivor: Port | None) -> None:
        self._news = True
        self._ports.reassign(merged_id, survivor)

    def changed(self, port: Port) -> None:
        self._changed.add(port)

    def store_all_again(self) -> None:
        """Store the whole state again, because a commit was given up and has left holes."""
        self._changed.update(self.fabric.ports)
        self.checkpoints.want_all()

    def _heard_times(self) -> list[float]:
        devices = self.fabric.ports.devices
        return [source.heard for device in devices for source in device.sources.values()]

    def drain(self, now: float, last: bool) -> list[Step]:
        """Return the steps of the next commit. There are none while nothing has changed."""
        fabric, name = self.fabric, storable(self.fabric.name)
        changed, self._changed = self._changed, set()
        added = map(fabric.ports.by_id.get, range(self._last_id + 1, fabric.ports.last_id + 1))
        changed.update(filter(None, added))
        heard, planned = self._heard_times(), fabric.table.planned.tobytes()
        news = self._news or changed or (heard, planned) != (self._heard, self._planned)
        waited, self._waited = self._waited, bool(fabric.waiting)
        news = news or waited or self._waited
        self._news, self._heard, self._planned = False, heard, planned
        self._last_id = fabric.ports.last_id
        newest = max(heard, default=NEVER)
        steps = list(filter(None, (self._devices.drain(changed), self._ports.drain_rails())))
        if steps or news or last:
            steps += [
                progress.drain_progress(fabric, newest, now),
                self._ports.drain(changed),
                self._increases.drain(name),
                self.events.drain(changed, newest),
                self._intervals.drain(),
                self._watches.drain(name),
            ]
        now = max(now, newest)
        later = self.checkpoints.drain(now, last, bool(news)), self.activity.drain(name, now, last)
        return [*steps, *filter(None, later)]
