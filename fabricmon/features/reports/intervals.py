"""Set operations on intervals of time, for many ports at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fabricmon.fabric.table import Array


@dataclass(frozen=True)
class Intervals:
    """Intervals that each have an owner, such as a port.

    The results of `|`, `&` and `-` are sorted, and one owner's intervals never touch or overlap.
    """

    owners: Array
    starts: Array
    ends: Array

    @staticmethod
    def of(items: Iterable[tuple[int, float, float]]) -> "Intervals":
        owners, starts, ends = np.array(list(items), float).reshape(-1, 3).T
        return Intervals(owners.astype(np.intp), starts, ends)

    @staticmethod
    def joined(parts: Iterable["Intervals"]) -> "Intervals":
        columns = zip(*((p.owners, p.starts, p.ends) for p in (NONE, *parts)), strict=True)
        return Intervals(*map(np.concatenate, columns))

    def only(self, mask: Array) -> "Intervals":
        return Intervals(self.owners[mask], self.starts[mask], self.ends[mask])

    def pooled(self) -> "Intervals":
        """Return the time that any owner has, as owner 0's."""
        return Intervals(np.zeros_like(self.owners), self.starts, self.ends) | NONE

    def __or__(self, other: "Intervals") -> "Intervals":
        return _sweep(self, other, np.logical_or)

    def __and__(self, other: "Intervals") -> "Intervals":
        return _sweep(self, other, np.logical_and)

    def __sub__(self, other: "Intervals") -> "Intervals":
        return _sweep(self, other, np.greater)

    def handed_to(self, givers: Array, takers: Array) -> "Intervals":
        """Give each of the `takers` all the intervals of the giver at the same index."""
        order = np.argsort(self.owners, kind="stable")
        first, last = (np.searchsorted(self.owners[order], givers, side) for side in _SIDES)
        counts = last - first
        picked = order[np.arange(counts.sum()) + np.repeat(last - counts.cumsum(), counts)]
        return Intervals(np.repeat(takers, counts), self.starts[picked], self.ends[picked]) | NONE

    def seconds(self, start: float, end: float, owners: int) -> Array:
        """Return the seconds that each owner has within a window."""
        own = self.only(np.flatnonzero((self.ends > start) & (self.starts < end)))
        lengths = np.minimum(own.ends, end) - np.maximum(own.starts, start)
        return np.bincount(own.owners, np.maximum(lengths, 0), owners).astype(float)

    def total_seconds(self, edges: Array) -> Array:
        """Return the seconds of all owners together, between each two of some rising times."""

        def seconds_after(times: Array) -> Array:
            times = times.clip(edges[0], edges[-1])
            bucket = np.searchsorted(edges[1:-1], times, "right")
            counts = np.bincount(bucket, minlength=len(edges) - 1)
            own = np.bincount(bucket, edges[bucket + 1] - times, len(counts))
            return np.array([own, (counts.cumsum() - counts) * np.diff(edges)])

        # Subtracting like from like keeps the rounding errors small.
        parts = seconds_after(self.starts) - seconds_after(np.maximum(self.starts, self.ends))
        seconds: Array = parts.sum(axis=0)
        return seconds

    def hold(self, owners: Array, times: Array) -> Array:
        """Return whether each time lies in an interval of its owner. `self` must be sorted."""
        if not len(self.owners):
            return np.zeros(len(times), bool)
        # Complex numbers sort by their real part first.
        found = np.searchsorted(self.owners + 1j * self.starts, owners + 1j * times, "right") - 1
        inside: Array = (found >= 0) & (self.owners[found] == owners) & (times < self.ends[found])
        return inside


NONE = Intervals.of(())
_SIDES: tuple[Literal["left"], Literal["right"]] = ("left", "right")


def _is_disjoint(each: Intervals) -> bool:
    """Return whether the intervals are sorted, and none is empty or touches another."""
    steps = np.diff(each.owners)
    apart = (steps > 0) | ((steps == 0) & (each.starts[1:] > each.ends[:-1]))
    return bool(apart.all() and (each.ends > each.starts).all())


def _sweep(a: Intervals, b: Intervals, keep: np.ufunc) -> Intervals:
    """Walk along all edges, counting how deep inside each set we are."""
    for only, other, is_kept in ((a, b, keep(True, False)), (b, a, keep(False, True))):
        if not len(other.owners):  # as with most kinds of interval, in most windows
            if not is_kept:
                return NONE
            if _is_disjoint(only):
                return only
    owners = np.concatenate([a.owners, a.owners, b.owners, b.owners])
    times = np.concatenate(
        [a.starts, np.maximum(a.starts, a.ends), b.starts, np.maximum(b.starts, b.ends)]
    )
    sizes = [len(a.owners)] * 2 + [len(b.owners)] * 2
    # As complex numbers they sort by owner, then time; and the sorted runs in them cost little.
    order = np.argsort(
        np.column_stack([owners, times]).astype(float).view(complex)[:, 0], kind="stable"
    )
    owners, times = owners[order], times[order]
    depths = (np.repeat(steps, sizes)[order].cumsum() for steps in ([1, -1, 0, 0], [0, 0, 1, -1]))
    inside = keep(*(depth[:-1] > 0 for depth in depths)) & (times[1:] > times[:-1])
    owners, starts, ends = owners[:-1][inside], times[:-1][inside], times[1:][inside]
    begins = np.ones(len(owners), bool)
    begins[1:] = (owners[1:] != owners[:-1]) | (starts[1:] > ends[:-1])
    return Intervals(owners[begins], starts[begins], ends[np.roll(begins, -1)])
