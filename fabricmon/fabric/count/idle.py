"""Decide which counters of a batch are idle, and so need not be counted. See `counters`."""

import numpy as np

from fabricmon.fabric.count.baselines import Samples
from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array


def settle_idle(
    fabric: Fabric, source: str, rows: Array, given: dict[Column, Samples]
) -> tuple[Array, dict[Column, Array]]:
    """Return which of a batch's rows have a counter at zero, and on which each column is idle."""
    read_zero, idle = np.zeros(len(rows), bool), {}
    for column, samples in given.items():
        counter = fabric.counter(column)
        if not column.signal.steady:  # those keep windows even while they stand still
            zero = (samples.values == 0) & ~samples.saturated
            follows, switched = counter.settle(source, samples.rows, zero)
            read_zero |= _by_position(zero, samples, len(rows))
            if follows.any():
                idle[column] = _by_position(follows, samples, len(rows))
            if len(switched):
                fabric.observer.switched(column, switched)
    # A counter that is missing from a reading must not be taken for read.
    for column, counter in fabric.counters.items():
        complete = column in given and len(given[column].rows) == len(rows)
        if not complete and source in counter.totals.sources:
            following = read_zero & counter.idle(rows).get(source, False)
            if (missing := following & ~idle.get(column, np.False_)).any():
                fabric.observer.switched(column, counter.wake(rows[missing]))
    return read_zero, idle


def _by_position(flags: Array, samples: Samples, size: int) -> Array:
    """Spread a flag of each sample over all the ports of its batch."""
    if len(flags) == size and (flags.all() or not flags.any()):
        return flags
    spread = np.zeros(size, bool)
    spread[samples.positions] = flags
    return spread
