"""Turns the rows of one port's table into its readings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from fabricmon.model.reading import PortReading, PortState, Values
from fabricmon.model.signals import SIGNALS
from fabricmon_collectors.prometheus.exporters import Exporter
from fabricmon_collectors.prometheus.mapping import STATUS
from fabricmon_collectors.prometheus.naming import Namer, Place
from fabricmon_collectors.prometheus.samples import SAMPLE_TIME, Column, Table
from fabricmon_collectors.prometheus.series import Floats
from fabricmon_collectors.prometheus.status import Status, describe
from fabricmon_collectors.prometheus.tables import layout_of

MAX_SAMPLE_AGE = 900.0  # an older `sample_time` is that of a port which nobody reads any more
FASTEST_BYTES_PER_SECOND = 1e12
_TRANSITIONS = Column(field="link_transitions")


@dataclass(slots=True)
class PortMemory:
    """What a port's next reading depends on."""

    taken: dict[Column, float] = field(default_factory=dict)  # see `line_up`
    skipped_to: float = -math.inf  # the time of its latest snapshot
    heard: float = -math.inf
    speed_bps: float = 0.0
    state: PortState | None = None
    latest: PortReading | None = None
    values: Values = field(default_factory=dict)  # the latest of each signal
    status: Status = field(default_factory=dict)  # each field as it was last said
    before_wraps: dict[Column, tuple[int, int]] = field(default_factory=dict)  # value, and added


class PortRows:
    """One port's table, of raw samples or of snapshots."""

    def __init__(
        self, exporter: Exporter, namer: Namer, place: Place, table: Table, memory: PortMemory
    ) -> None:
        self.place, self.table, self.memory = place, table, memory
        self._mapping, self._meanings = exporter.mapping, exporter.meanings.values()
        self._namer = namer
        position = {column: at for at, column in enumerate(table.columns)}
        own = {column.counter: at for column, at in position.items() if column.counter}
        implied = _omitted_counters(exporter) if self._mapping.omits_zeros else []
        self._layout = layout_of(self._mapping.table, tuple(sorted({*own, *implied})))
        # The row gets a last cell, for the counters that have no column.
        self._counters = [own.get(name, -1) for name in self._layout.names]
        self._implied = [at for at, name in enumerate(self._layout.names) if name in implied]
        self._signals = [
            (at, c, _is_whole(c.field)) for c, at in position.items() if c.field in SIGNALS
        ]
        self._status = [at for c, at in position.items() if c.facts or c.field in STATUS]
        self._time, self._transitions = position.get(SAMPLE_TIME), position.get(_TRANSITIONS)
        self._said: list[float | None] | None = None
        self._fields: Status | None = None
        self._saturated: tuple[str, ...] = ()

    def in_order(self) -> Iterator[tuple[float, PortReading, bool]]:
        """Yield each row's time and reading, and whether the link has dropped unseen before it."""
        memory = self.memory
        values: Values = {}
        for number in range(len(self.table.times)):
            if not (found := self._row(number)):
                continue
            time, row = found
            was_up, changed_at = memory.state == "up", memory.status.get("last_change", math.inf)
            if (said := [row[at] for at in self._status]) != self._said:
                self._said = said
                self._update_status(row)
            if port := self._reading(row):
                values |= port.values
                memory.latest, memory.values = port, values
                again = was_up and port.state == "up" and "link_downs" not in port.values
                yield time, port, again and memory.status.get("last_change", 0) > changed_at

    def at(self, time: float) -> tuple[float, PortReading] | None:
        """Return the time and the reading of a snapshot. What it lacks has not changed."""
        number, memory = int(self.table.times.searchsorted(time - 0.001)), self.memory
        if number == len(self.table.times) or self.table.times[number] > time + 0.001:
            return None
        if not memory.latest or not (found := self._row(number)):
            return None
        memory.skipped_to, (values, saturated) = found[0], self._values(found[1])
        saturated += tuple(name for name in memory.latest.saturated if name not in values)
        changes = {"values": memory.values | values, "saturated": saturated, "state": memory.state}
        return found[0], replace(memory.latest, **changes)

    def column(self, wanted: str) -> Floats | None:
        """Return the first column that feeds a signal, in that signal's unit."""
        for meaning in (each for each in self._meanings if each.field == wanted):
            counter = meaning.metric.counter
            column = Column(counter=counter) if counter else Column(field=wanted)
            if column in self.table.columns:
                cells = self.table.values[:, self.table.columns.index(column)]
                return np.multiply(cells, meaning.factor / meaning.metric.scale, dtype=np.float64)
        return None

    def _row(self, number: int) -> tuple[float, list[Any]] | None:
        """Return a row's time and cells, unless it only repeats an earlier sample."""
        row = [cell if cell == cell else None for cell in self.table.values[number].tolist()]
        row.append(None)
        time = scraped = float(self.table.times[number])
        if self._time is not None and (sampled := row[self._time]) is not None:
            time = min(sampled, scraped)
        if time <= self.memory.heard or time < scraped - MAX_SAMPLE_AGE:
            return None
        if self._mapping.wraps_at:
            self._unwrap(row, self._mapping.wraps_at, time - self.memory.heard)
        self.memory.heard = time
        return time, row

    def _reading(self, row: list[Any]) -> PortReading | None:
        if (fields := self._fields) is None:
            return None
        values, saturated = self._values(row)
        if self._mapping.table == "ethtool" and not values:  # a NIC of a driver with no table
            return None
        if values.get("xmit_wait_ticks") and not fields["link_layer"]:
            fields["link_layer"] = self.memory.status["link_layer"] = "infiniband"
        return PortReading(**fields, values=values, saturated=saturated, wraps=self._layout.wraps)

    def _values(self, row: list[Any]) -> tuple[Values, tuple[str, ...]]:
        """Return a row's signals, and those of them that are saturated."""
        cells = [row[at] for at in self._counters]
        counts = [None if cell is None or cell < 0 else int(cell) for cell in cells]
        for at in self._implied:
            counts[at] = counts[at] or 0
        values = self._layout.values(counts)
        self._add_signals(values, row)
        return values, self._layout.saturated(counts) + self._saturated

    def _add_signals(self, values: Values, row: list[Any]) -> None:
        for at, column, whole in self._signals:
            if (cell := row[at]) is None or (whole and cell < 0):
                continue
            value = int(cell) if whole else cell
            if column.index is None:
                values[column.field] = value
            else:
                values.setdefault(column.field, {})[column.index] = value
        if self._transitions is not None and (changes := row[self._transitions]) is not None:
            values.setdefault("link_downs", max(int(changes), 0) // 2)

    def _update_status(self, row: list[Any]) -> None:
        """Take in what the row says. A state counts only for the row that has it."""
        status, saturated = self.memory.status, []
        status.pop("state", None)
        for at in (at for at in self._status if row[at] is not None):
            column = self.table.columns[at]
            said = dict(column.facts) if column.facts else {column.field: row[at]}
            saturated += [said.pop("saturated")] if "saturated" in said else []
            status |= said
        self._saturated = tuple(map(str, saturated))
        self._fields = describe(self._mapping, self.place, status, self._namer)
        if self._fields and self._fields["state"]:
            self.memory.state = self._fields["state"]
        if self._fields and self._fields.get("speed_bps"):
            self.memory.speed_bps = self._fields["speed_bps"]

    def _unwrap(self, row: list[Any], limit: int, seconds: float) -> None:
        """Let a counter that the exporter has wrapped go on rising."""
        for at in (at for at in self._counters if row[at] is not None):
            column, value = self.table.columns[at], int(row[at])
            if value < limit // 2 and column not in self.memory.before_wraps:
                continue
            before, added = self.memory.before_wraps.get(column, (0, 0))
            if value < before:
                wrapped = value + limit - before <= FASTEST_BYTES_PER_SECOND * seconds
                added = added + limit if wrapped else 0
            self.memory.before_wraps[column] = value, added
            row[at] = value + added


def _is_whole(signal: str) -> bool:
    return SIGNALS[signal].kind == "counter" and SIGNALS[signal].scale == 1


def _omitted_counters(exporter: Exporter) -> list[str]:
    return [
        counter
        for meaning in exporter.meanings.values()
        if (counter := meaning.metric.counter) and SIGNALS[meaning.field].topic != "traffic"
    ]
