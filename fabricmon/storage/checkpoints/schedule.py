"""Decide when each counter and gauge is stored, and store it with its summaries.

Every commit stores the ports whose error counters have changed. The other signals move on all ports
all the time, so they take turns at being stored whole. After a crash such a counter goes on from
its older baseline, and its next increase makes up for the readings since.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.counters import Counter
from fabricmon.fabric.count.gauges import Gauge
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array, SparseTable
from fabricmon.model.signals import SIGNALS
from fabricmon.storage.checkpoints.columns import (
    ChangeFinder,
    Tree,
    copy_column,
    restore_column,
    rows_by_id,
)
from fabricmon.storage.history.ports import store_port_signals
from fabricmon.storage.history.summaries import (
    SUMMARISED,
    Entries,
    SummaryBuffer,
    stored_index,
    summarised_as,
    write_summaries,
)
from fabricmon.storage.packing import pack, unpack
from fabricmon.storage.sql import Step, storable, upsert
from fabricmon.storage.tables import checkpoints

# A cell is one column on one port. These set the cost, and how long a commit holds the loop.
CELLS_PER_SECOND = 10_000
CELLS_PER_COMMIT = 200_000
MAX_CELLS_PER_COMMIT = 1_000_000  # when commits are far apart, as in a replay
SHORTEST_ROUND, LONGEST_ROUND = 60.0, 900.0


@dataclass
class _Copy:
    column: Column
    number: int  # 0 holds all ports, and replaces the earlier ones
    data: Tree | bytes
    ids: Array
    summary: Entries | None


class ColumnCheckpoints:
    def __init__(self, fabric: Fabric, summaries: SummaryBuffer) -> None:
        self._fabric, self._summaries = fabric, summaries
        self.read: set[Column] = set()  # since each was last stored whole
        self.wanted: set[Column] = set()  # to be stored before their turn
        self.invalid_rows: set[int] = set()  # port rows whose checkpoints no longer hold
        # The rows on which a counter has become idle, or has ceased to be. They cannot wait for
        # their turn, as an idle counter is restored with the time of its source's latest reading.
        self.switched: dict[Column, list[Array]] = defaultdict(list)
        self._changes: dict[Column, ChangeFinder] = {}
        self._stored_at: dict[Column, float] = {}
        self._numbers: dict[Column, int] = {}
        self._drained_at = NEVER

    def _series(self) -> dict[Column, Counter | Gauge]:
        return {**self._fabric.counters, **self._fabric.gauges}

    def restore(self, connection: sa.Connection, now: float) -> None:
        row_of = rows_by_id(self._fabric)
        own = sa.select(checkpoints).where(checkpoints.c.fabric == storable(self._fabric.name))
        ordered = own.order_by(*checkpoints.primary_key).execution_options(yield_per=8)
        for _, signal, index, number, data in connection.execute(ordered):
            if signal in SIGNALS:
                column = Column(signal, None if index < 0 else index)
                restore_column(self._fabric, column, unpack(data), row_of)
                self._numbers[column], self._stored_at[column] = number, now
        self._changed_errors()

    def want_all(self) -> None:
        self.wanted.update(self._series())

    def drain(self, now: float, last: bool, news: bool) -> Step | None:
        """Copy the columns that are due, and return the step that stores them.

        The `last` commit stores all that has been read. Without `news`, no counter has changed.
        """
        series, changed = self._series(), self._changed_errors() if news else {}
        whole = self.read | self.wanted if last else self._due(series, now)
        invalid_rows = np.fromiter(self.invalid_rows, np.intp)
        copies = []
        for column, each in series.items():
            pieces = [invalid_rows, changed.get(column, ()), *self.switched.pop(column, ())]
            if column in whole:
                copies.append(self._copy(each, None, packed=last))
                self._stored_at[column] = now
            elif any(map(len, pieces)):
                rows = np.unique(np.concatenate(pieces)).astype(np.intp)
                if _has_any(each, rows):
                    copies.append(self._copy(each, rows, packed=False))
        self.read -= whole
        self.wanted -= whole
        self.invalid_rows, self._drained_at = set(), now
        name = storable(self._fabric.name)
        return (lambda connection: _write(connection, name, copies)) if copies else None

    def _changed_errors(self) -> dict[Column, Array]:
        for column, counter in self._fabric.counters.items():
            if column.is_error and column not in self._changes:
                self._changes[column] = ChangeFinder(counter.totals)
        size = self._fabric.table.capacity
        return {column: changes.take(size) for column, changes in self._changes.items()}

    def _due(self, series: dict[Column, Counter | Gauge], now: float) -> set[Column]:
        cells = sum(_table(each).used for each in series.values())
        round_ = min(max(cells / CELLS_PER_SECOND, SHORTEST_ROUND), LONGEST_ROUND)
        elapsed = now - self._drained_at if self._drained_at > NEVER else 0.0
        room = min(max(cells * elapsed / round_, CELLS_PER_COMMIT), MAX_CELLS_PER_COMMIT)
        waiting = [
            column
            for column in self.read - self.wanted
            if not now < self._stored_at.get(column, NEVER) + round_
            # An error counter with no changes on top of its checkpoint is stored in full.
            and not (column.is_error and self._numbers.get(column) == 0)
        ]
        due = set()
        for column in [*self.wanted, *sorted(waiting, key=self._urgency)]:
            if room <= 0:
                break
            due.add(column)
            room -= _table(series[column]).used
        # A summary is stored together with the checkpoints of all the columns that it covers.
        summaries = set(map(summarised_as, due))
        return {column for column in series if summarised_as(column) in summaries}

    def _urgency(self, column: Column) -> tuple[bool, float]:
        return not self._summaries.has_closed(column), self._stored_at.get(column, NEVER)

    def _copy(self, series: Counter | Gauge, rows: Array | None, packed: bool) -> _Copy:
        column = series.column
        tree = copy_column(self._fabric, series, rows)
        ids = tree["own"]["ids"]
        if isinstance(series, Counter):  # a row that has passed to another port keeps its slot
            ids = ids[tree["own"]["arrays"]["until"] > NEVER]
            ids = np.concatenate([ids, *tree["idle"].values()])
        self._numbers[column] = 0 if rows is None else self._numbers.get(column, 0) + 1
        summary = self._summaries.take(column, rows)
        # Copies of all columns at once would be large, so those are packed one by one.
        return _Copy(column, self._numbers[column], pack(tree) if packed else tree, ids, summary)


def _table(series: Counter | Gauge) -> SparseTable:
    return series.totals if isinstance(series, Counter) else series


def _has_any(series: Counter | Gauge, rows: Array) -> bool:
    is_idle = isinstance(series, Counter) and series.idle(rows)
    return bool(is_idle or _table(series).slots(rows).any())


def _write(connection: sa.Connection, fabric: str, copies: list[_Copy]) -> None:
    ids: dict[str, list[Array]] = defaultdict(list)
    summaries: dict[Column, list[Entries]] = defaultdict(list)
    rows = []
    for copy in copies:
        name, index = copy.column.name, stored_index(copy.column)
        key = {"fabric": fabric, "signal": name, "signal_index": index}
        if copy.number == 0:
            connection.execute(checkpoints.delete().filter_by(**key))
        if not isinstance(copy.data, bytes):
            copy.data = pack(copy.data)
        rows.append(key | {"number": copy.number, "data": copy.data})
        if copy.column.signal.kind == "counter" and (copy.column.is_error or name in SUMMARISED):
            ids[name].append(copy.ids)
        if copy.summary:
            summaries[summarised_as(copy.column)].append(copy.summary)
    upsert(connection, checkpoints, rows)
    for column, entries in summaries.items():
        write_summaries(connection, fabric, column, entries)
    store_port_signals(connection, fabric, ids)
