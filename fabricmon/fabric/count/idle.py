"""Decide which counters of a batch are idle, and so need not be counted. See `counters`."""

import numpy as np

from fabricmon.fabric.count.baselines import Samples
from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.counters import NO_ROLE
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import Array


def settle_idle(
    fabric: Fabric, source: str, rank: int, rows: Array, given: dict[Column, Samples]
) -> tuple[Array, dict[Column, Array]]:
    """Return which of a batch's rows have a counter at zero, and the source's roles on them.

    The roles are given for each column that is idle on some of the rows.
    """
    read_zero, idle = np.zeros(len(rows), bool), {}
    for column, samples in given.items():
        counter = fabric.counter(column)
        if not column.signal.steady:  # those keep windows even while they stand still
            zero = (samples.values == 0) & ~samples.saturated
            switched = counter.settle(source, rank, samples, zero)
            read_zero |= _by_position(zero, samples, len(rows))
            if (roles := counter.roles(source, samples.rows)).any():
                idle[column] = _by_position(roles, samples, len(rows))
            if len(switched):
                fabric.observer.switched(column, switched)
    # A counter that is missing from a reading must not be taken for read.
    for column, counter in fabric.counters.items():
        complete = column in given and len(given[column].rows) == len(rows)
        if not complete and source in counter.totals.sources:
            following = read_zero & (counter.roles(source, rows) != NO_ROLE)
            if (missing := following & (idle.get(column, NO_ROLE) == NO_ROLE)).any():
                fabric.observer.switched(column, counter.wake(rows[missing]))
    return read_zero, idle


def _by_position(values: Array, samples: Samples, size: int) -> Array:
    """Spread a value of each sample over all the ports of its batch. The other ports get zero."""
    if len(values) == size and (values == values[0]).all():
        return values
    spread = np.zeros(size, values.dtype)
    spread[samples.positions] = values
    return spread
