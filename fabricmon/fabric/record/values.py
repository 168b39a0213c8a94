"""Record what a batch of values shows: which ports were watched, and when links dropped."""

import numpy as np

from fabricmon.fabric.count.batch import Batch
from fabricmon.fabric.count.columns import LINK_DOWNS
from fabricmon.fabric.count.totals import Increases
from fabricmon.fabric.health.limits import MAX_DROPS
from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.ports import UNKNOWN
from fabricmon.fabric.record import downs
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER
from fabricmon.model.info import is_hidden


def record_watch(fabric: Fabric, batch: Batch) -> None:
    """Extend the time for which each port has been watched, or start it anew after a gap.

    Only a source that gives a port's state watches it. A slow poll of the optics does not.
    """
    table, (rows, times, interval, _) = fabric.table, batch.arrays
    watching = np.fromiter(map(bool, batch.details.state), bool)
    for n in np.flatnonzero(~watching & (table.state[rows] == UNKNOWN)):
        port = fabric.ports.by_row[rows[n]]  # no source has given its state, so any will do
        watching[n] = not (port and is_hidden(port.info))
    watching &= times > table.heard[rows]
    rows, times, interval = rows[watching], times[watching], interval[watching]
    # `fresh_until` won't do here: the source's interval may have been unknown when it was set.
    lapsed = times - table.heard[rows] > stale_after(interval)
    if lapsed.any():
        ended = rows[lapsed & (table.heard[rows] > NEVER)]
        fabric.observer.watch_ended(ended, table.watched_since[ended], table.heard[ended])
        table.watched_since[rows[lapsed]] = times[lapsed]
    table.heard[rows], table.interval[rows] = times, interval
    table.fresh_until[rows] = times + stale_after(interval)


def record_increases(fabric: Fabric, batch: Batch, increases: Increases) -> None:
    """Hand one counter's increases to the observer. Those of `link_downs` become drops first."""
    if increases.column == LINK_DOWNS:
        _record_drops(fabric, batch, increases)
    fabric.observer.counted(increases)


def _record_drops(fabric: Fabric, batch: Batch, increases: Increases) -> None:
    for n in np.flatnonzero(increases.amount):
        if not (port := fabric.ports.by_row[increases.rows[n]]):
            continue
        start, end = float(increases.start[n]), float(increases.end[n])
        count, exact = int(increases.amount[n]), batch.details.down_times[increases.positions[n]]
        times = sorted(time for time in exact if start < time <= end)[-count:]
        untimed = min(count, MAX_DROPS) - len(times)
        gap = bool(increases.gap[n]) and untimed > 0
        # Drops that a restart caused are counted when the device is back.
        earliest = gap and not downs.is_excused(fabric, port, end)
        times = sorted(times + [start if earliest else end] * untimed)
        downs.add_downs(fabric, port, times, count, gap)
        fabric.table.training_until[port.row] = end + downs.TRAINING_SECONDS
