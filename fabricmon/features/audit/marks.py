"""The counters of a fabric at one moment. Two such marks give a window with exact edges."""

from collections.abc import Collection
from typing import TypedDict

import numpy as np

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER, Array
from fabricmon.features.audit.usage import ERROR_SIGNALS, SIGNALS, WATCH_SIGNALS, Usage


class CounterMark(TypedDict):
    """It is stored. Its arrays are indexed alike."""

    signal: str
    index: int | None
    ids: Array
    total: Array
    until: Array
    saturated: Array


def take_mark(
    fabric: Fabric, fresh_at: float = NEVER, signals: Collection[str] = SIGNALS
) -> list[CounterMark]:
    """A counter that was stale at `fresh_at` is left out: what it next adds may be older."""
    marks, ids = [], fabric.table.id
    for column, counter in fabric.counters.items():
        if column.name in signals:
            slots = counter.slot_map(len(ids))
            rows = np.flatnonzero((counter.fresh_until[slots] > fresh_at) & (ids > 0))
            slots = slots[rows]
            marks.append(
                CounterMark(
                    signal=column.name,
                    index=column.index,
                    ids=ids[rows],
                    total=counter.total[slots],
                    until=counter.until[slots],
                    saturated=counter.saturated[slots],
                )
            )
    return marks


def usage_between(
    first: list[CounterMark], last: list[CounterMark], ids: Array, start: float, end: float
) -> Usage | None:
    """`ids` has the port of each row. None if no counter was read in between."""
    earlier = {Column(mark["signal"], mark["index"]): mark for mark in first}
    watched, saturated, totals = np.full(len(ids), np.nan), np.zeros(len(ids), bool), {}
    spans = {}
    for now in last:
        column = Column(now["signal"], now["index"])
        if (then := earlier.get(column)) is None or not (len(then["ids"]) and len(now["ids"])):
            continue
        (was, in_first), (at, in_last) = _find(then["ids"], ids), _find(now["ids"], ids)
        seconds = np.where(in_first & in_last, now["until"][at] - then["until"][was], 0)
        known, spans[column] = seconds > 0, seconds
        amount = (now["total"][at] - then["total"][was]).astype(np.int64) / column.signal.scale
        totals[column] = np.where(known & (amount >= 0), amount, np.nan)
        if column.name in WATCH_SIGNALS:
            watched = np.fmin(watched, np.where(known, seconds, np.nan))
        if column.name in ERROR_SIGNALS:
            saturated |= in_last & now["saturated"][at]
    if np.isnan(watched).all() or end <= start:
        return None
    return Usage(start, end, np.nan_to_num(watched), saturated, totals, spans)


def _find(marked: Array, ids: Array) -> tuple[Array, Array]:
    """Where each id is among the marked ones, and whether it is there at all."""
    positions = np.full(max(marked.max(), ids.max()) + 1, -1)
    positions[marked] = np.arange(len(marked))
    return positions[ids], positions[ids] >= 0
