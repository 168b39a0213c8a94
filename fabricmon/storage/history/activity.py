"""Buffer, store and read each port's traffic, stalls and marks by the minute, for the last week.

A value is the mean rate of a minute in one byte, on a logarithmic scale that is right to 3%. So a
port costs at most six bytes a minute. The exact totals are in the hourly summaries.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.totals import Increases
from fabricmon.fabric.health.traffic import TIME, WAIT
from fabricmon.fabric.ports import PortTable
from fabricmon.fabric.table import Array
from fabricmon.storage.history.periods import DAY, MINUTE, floor_to, widen
from fabricmon.storage.packing import pack, unpack
from fabricmon.storage.sql import Step, upsert
from fabricmon.storage.tables import activity

KEPT_SECONDS = 7 * DAY
LONGEST_SPAN = 900.0  # readings that are further apart say too little about any one minute
SETTLE_SECONDS = 90.0  # after a minute's end, for the readings that cover it to arrive
MAX_WAITING_BYTES = 100_000_000
_STEPS_PER_DOUBLING = 12


class Measure(NamedTuple):
    """The sum of some signals. Stored rows depend on `least`, so it must never change."""

    signals: tuple[str, ...]
    least: float  # a lower rate is stored as zero


MEASURES = {
    "sent": Measure(("tx_bytes",), 2e5),  # bytes a second
    "received": Measure(("rx_bytes",), 2e5),
    "held": Measure((WAIT, *TIME[0]), 1e-4),  # the share of time that its peer held the port back
    "holding": Measure(TIME[1], 1e-4),  # and that it held its peer back
    "pauses": Measure(("pfc_rx_frames", "pfc_rx_all_frames", "pause_rx_frames"), 1),  # a second
    "marks": Measure(("ecn_marked_rx_packets", "ecn_marked_tx_packets"), 10),
}
MEASURE_OF = {signal: name for name, each in MEASURES.items() for signal in each.signals}
_WATCHED = "seconds"  # of a minute, for which the port's `tx_bytes` was counted

Sums = dict[str, Array]
"""One minute's amount of each measure, and `_WATCHED`, by port id."""


def unit_of(signal: str, scale: int, tick_bits: Array, speed_bps: Array) -> Array | float:
    """Return what one count of a signal is in its measure's unit, for each of some ports."""
    if signal != WAIT:
        return 1 / scale
    return np.divide(tick_bits, speed_bps, out=np.zeros(len(speed_bps)), where=speed_bps > 0)


class ActivityBuffer:
    """Holds the minutes that readings may still add to."""

    def __init__(self, table: PortTable) -> None:
        self._table = table
        self._minutes: dict[int, Sums] = defaultdict(dict)
        self._unstored: set[int] = set()
        self._drained_in = 0  # the minute of the last drain
        self.wanted = False  # the next drain also stores the minutes that have not settled

    def add(self, increases: Increases, last_id: int) -> None:
        """Spread each increase evenly over the time since the reading before it."""
        signal, table = increases.column.signal, self._table
        spans = increases.end - increases.start
        usable = ~increases.gap & (spans > 0) & (spans <= LONGEST_SPAN)
        is_clock = signal.name == "tx_bytes"
        if not (usable := usable if is_clock else usable & (increases.amount > 0)).any():
            return
        rows, starts, ends = increases.rows[usable], increases.start[usable], increases.end[usable]
        speed = np.where(
            table.speed_bps[rows] > 0, table.speed_bps[rows], table.best_speed_bps[rows]
        )
        unit = unit_of(signal.name, signal.scale, table.wait_tick_bits[rows], speed)
        ids, rates = table.id[rows], increases.amount[usable] * unit / spans[usable]
        for minute in _minutes_of(starts, ends):
            seconds = (np.minimum(ends, minute + MINUTE) - np.maximum(starts, minute)).clip(0)
            self._sums(minute, MEASURE_OF[signal.name], last_id)[ids] += rates * seconds
            if is_clock:
                self._sums(minute, _WATCHED, last_id)[ids] += seconds
            self._unstored.add(minute)
        # The database has long been unavailable. Those minutes will read as not watched.
        while len(self._minutes) * 4 * last_id * (len(MEASURES) + 1) > MAX_WAITING_BYTES:
            del self._minutes[min(self._minutes)]

    def _sums(self, minute: int, name: str, last_id: int) -> Array:
        sums = self._minutes[minute]
        if (missing := last_id + 1 - len(known := sums.get(name, np.zeros(0, np.float32)))) > 0:
            sums[name] = np.pad(known, (0, missing))
        return sums[name]

    def drain(self, fabric: str, now: float, last: bool) -> Step | None:
        """Return the step that stores the settled minutes. There is one at most once a minute."""
        everything, self.wanted = last or self.wanted, False
        if not self._minutes or not (everything or floor_to(now, MINUTE) != self._drained_in):
            return None
        self._drained_in = floor_to(now, MINUTE)
        due = {}
        for minute, sums in list(self._minutes.items()):
            if settled := abs(now - minute - MINUTE) > SETTLE_SECONDS:
                del self._minutes[minute]
            if minute in self._unstored and (settled or everything):
                due[minute] = sums if settled else {name: a.copy() for name, a in sums.items()}
        self._unstored = (self._unstored & self._minutes.keys()) - due.keys()
        return (lambda connection: _write(connection, fabric, due)) if due else None


def _minutes_of(starts: Array, ends: Array) -> Iterator[int]:
    """Yield each minute that one of the spans touches. One wrong clock adds only its own."""
    first, after = widen(starts.min(), ends.max(), MINUTE)
    if after - first <= 2 * LONGEST_SPAN:
        yield from range(first, after, MINUTE)
        return
    spans = np.unique([starts // MINUTE, np.ceil(ends / MINUTE)], axis=1).astype(int).T.tolist()
    yield from sorted({minute * MINUTE for span in spans for minute in range(*span)})


def _write(connection: sa.Connection, fabric: str, minutes: Mapping[int, Sums]) -> None:
    for start, sums in minutes.items():
        stored = sa.select(activity.c.measure, activity.c.data).filter_by(
            fabric=fabric, start=start
        )
        before = {name: unpack(data) for name, data in connection.execute(stored)}
        rows = []
        for name in sums.keys() - {_WATCHED}:
            size = max(len(sums[name]), len(before.get(name, ())))
            codes = _encode(name, _sized(sums[name], size), _sized(sums.get(_WATCHED), size))
            # Late readings of other ports fill a minute in.
            codes = np.where(codes > 0, codes, _sized(before.get(name), size)).astype(np.uint8)
            rows.append({"fabric": fabric, "start": start, "measure": name, "data": _packed(codes)})
        upsert(connection, activity, rows)


def _packed(codes: Array) -> bytes:
    """Compress the codes only if that halves them. Noise saves little, and is slow to unpack."""
    data = pack(codes)
    return data if 2 * len(data) <= codes.nbytes else pack(codes, compress=False)


def _sized(values: Array | None, size: int) -> Array:
    if values is None:
        return np.zeros(size, np.uint8)
    return values[:size] if len(values) >= size else np.pad(values, (0, size - len(values)))


def _encode(name: str, amounts: Array, seconds: Array) -> Array:
    """Return 0 for a port that was not watched, 1 for zero, and from 2 on a step of the scale."""
    ratios = amounts / np.where(seconds > 0, seconds, MINUTE) / MEASURES[name].least
    steps = np.rint(_STEPS_PER_DOUBLING * np.log2(np.maximum(ratios, 1))).clip(0, 253)
    return np.where(ratios >= 1, steps + 2, seconds > 0)


_RATES = {
    name: np.array(
        [math.nan, 0, *(each.least * 2 ** (n / _STEPS_PER_DOUBLING) for n in range(254))],
        np.float32,
    )
    for name, each in MEASURES.items()
}


class StoredMinute:
    """One minute of a fabric. A measure is unpacked when it is first asked for."""

    def __init__(self, start: int, packed: Mapping[str, bytes], size: int) -> None:
        self.start, self._packed, self._size = start, packed, size

    def rates(self, name: str) -> Array:
        """Return a measure by port id. It is NaN where nothing was counted."""
        codes = unpack(self._packed[name]) if name in self._packed else None
        if codes is None and name == "received" and "sent" in self._packed:
            codes = np.minimum(unpack(self._packed["sent"]), 1)  # the whole fabric was quiet
        return _RATES[name].take(_sized(codes, self._size))


def first_minute(connection: sa.Connection, fabric: str) -> int | None:
    query = sa.select(sa.func.min(activity.c.start)).filter_by(fabric=fabric)
    first: int | None = connection.scalar(query)
    return first


def read_minutes(
    connection: sa.Connection, fabric: str, start: float, end: float, size: int
) -> Iterator[StoredMinute]:
    """Yield the stored minutes that touch a window, in order, for the port ids below `size`."""
    first, after = widen(start, end, MINUTE)
    query = sa.select(activity.c.start, activity.c.measure, activity.c.data).filter_by(
        fabric=fabric
    )
    query = query.where(activity.c.start >= first, activity.c.start < after)
    rows = connection.execute(query.order_by(activity.c.start).execution_options(yield_per=64))
    for minute, own in groupby(rows, lambda row: row.start):
        yield StoredMinute(minute, {row.measure: row.data for row in own}, size)
