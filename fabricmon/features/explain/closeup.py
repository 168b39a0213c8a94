"""Compare every port just before a change of a job's traffic with how it was during it."""

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.explain.periods import Period, read_periods
from fabricmon.features.explain.scope import Scope
from fabricmon.storage.history.periods import MINUTE

USUAL_SECONDS = 5 * MINUTE


class CloseUp:
    """The periods from `start` to `end`, and a few before and after. Arrays are by port id."""

    def __init__(self, connection: sa.Connection, scope: Scope, start: float, end: float) -> None:
        self.start, self.end, self._ids = start, end, np.arange(scope.catalog.size)
        first, last = max(start - USUAL_SECONDS, scope.start), min(end + USUAL_SECONDS, scope.end)
        periods = list(read_periods(connection, scope, first, last))
        self.before = [each for each in periods if each.end <= start]
        self.during = [each for each in periods if each.end > start and each.start < end]
        self.after = [each for each in periods if each.start >= end]

    def rates(self, name: str, periods: list[Period]) -> Array:
        """Return a row for each period. It is NaN where neither end of a link counted."""
        return np.reshape([each.at(name, self._ids) for each in periods], (-1, len(self._ids)))

    def median(self, name: str, periods: list[Period]) -> Array:
        rates = np.fmax(self.rates(name, periods), 0)
        return np.median(rates, axis=0) if periods else np.zeros(len(self._ids))

    def extra_seconds(self, name: str) -> Array:
        """Return for how much longer than usual each port was `held`, or `holding` its peer."""
        extra = np.fmax(self.rates(name, self.during) - self.median(name, self.before), 0)
        seconds: Array = np.array([each.span for each in self.during], float) @ extra
        return seconds
