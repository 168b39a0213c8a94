"""Read the traffic, stalls and marks of a window: by the minute, or by the hour if it is older."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.explain.scope import Scope
from fabricmon.features.reports.queries import read_summaries
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.storage.history.activity import MEASURES, first_minute, read_minutes, unit_of
from fabricmon.storage.history.periods import HOUR, MINUTE, floor_to, widen
from fabricmon.storage.history.summaries import PART_BITS

_AT_FAR_END = {"sent": "received", "received": "sent", "held": "holding", "holding": "held"}


class Period:
    """A minute or an hour. `read` gives a measure for every port id, with NaN where unknown."""

    def __init__(self, scope: Scope, start: int, span: int, read: Callable[[str], Array]) -> None:
        self.start, self.end, self.span = start, start + span, span
        self._scope, self._read = scope, read
        self._rates: dict[str, Array] = {}

    def of_ports(self, name: str) -> Array:
        """Return a measure by port id, as each port counted it."""
        if name not in self._rates:
            rates = self._rates[name] = self._read(name)
            if self._scope.catalog.merged:
                merged = np.array(list(self._scope.catalog.merged), np.intp)
                np.fmax.at(rates, self._scope.coverage.survivors[merged], rates[merged])
        return self._rates[name]

    def at(self, name: str, ids: Array) -> Array:
        """Return a measure of some ports. What a port does not count, its far end may."""
        rates: Array = self.of_ports(name)[ids]
        # A port that counts no time in pause is stored with zero.
        unknown = ~(rates > 0) if name in ("held", "holding") else np.isnan(rates)
        if name in _AT_FAR_END and unknown.any():
            far = self.of_ports(_AT_FAR_END[name])[self._scope.peer[ids]]
            rates = np.where(unknown & ~np.isnan(far), far, rates)
        return rates


def read_periods(
    connection: sa.Connection, scope: Scope, start: float, end: float
) -> Iterator[Period]:
    """Yield the periods that touch a window, in order."""
    catalog = scope.catalog
    fine = first_minute(connection, catalog.fabric)
    coarse_until = end if fine is None else min(end, floor_to(fine, HOUR))
    if (first := max(start, scope.history_since)) < coarse_until:
        for hour in range(*widen(first, coarse_until, HOUR), HOUR):
            yield Period(scope, hour, HOUR, partial(_read_hour, connection, scope, hour))
    for minute in read_minutes(connection, catalog.fabric, start, end, catalog.size):
        check_cancelled()
        yield Period(scope, minute.start, MINUTE, minute.rates)


def _read_hour(connection: sa.Connection, scope: Scope, hour: int, name: str) -> Array:
    catalog, window = scope.catalog, (hour, hour + HOUR)
    amounts = np.zeros(catalog.size)
    found = read_summaries(connection, catalog, catalog.ports, window, MEASURES[name].signals)
    for column, (keys, values) in found.items():
        ports = [catalog.ports[number] for number in (keys >> PART_BITS).tolist()]
        tick_bits = np.array([port.wait_tick_bits for port in ports])
        speed_bps = np.array([port.speed_bps or 0.0 for port in ports])
        unit = unit_of(column.name, column.signal.scale, tick_bits, speed_bps)
        np.add.at(amounts, keys >> PART_BITS, values[0] * unit)
    watches = scope.coverage.inherited(scope.coverage.by_port)
    seconds = watches.seconds(*window, catalog.size)
    known = (seconds > 0) & bool(found)
    rates: Array = np.divide(amounts, seconds, out=np.full(catalog.size, np.nan), where=known)
    return rates
