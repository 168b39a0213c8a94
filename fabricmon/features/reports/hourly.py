"""The base of reports that read the hourly summaries."""

from collections.abc import Collection, Iterator

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.table import Array
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.coverage import Gaps
from fabricmon.features.reports.definition import Window
from fabricmon.features.reports.grouped import GroupedReport
from fabricmon.features.reports.groups import ANY_PART
from fabricmon.features.reports.queries import read_summaries
from fabricmon.features.reports.speeds import Speeds
from fabricmon.storage.history.periods import HOUR, widen
from fabricmon.storage.history.summaries import PART_BITS

MemberEntries = tuple[Array, Array]
"""The member that each entry belongs to, and a row for each of the entries' fields."""


class HourlyReport(GroupedReport):
    def __init__(self, connection: sa.Connection, catalog: Catalog) -> None:
        super().__init__(connection, catalog)
        self._gaps = Gaps(connection, catalog, self.coverage)
        self._speed_bps = np.array([member.port.speed_bps or 0.0 for member in self.members])
        self._at_speed = {
            speed: self.coverage.of_members(times) & self.watched
            for speed, times in Speeds(connection, catalog).by_speed().items()
        }
        whole = np.flatnonzero([member.part == ANY_PART for member in self.members])
        self._member_of = np.full(catalog.size, -1)
        self._member_of[self.coverage.ids[whole]] = whole
        self._by_part = len(whole) < len(self.members)

    def counted_seconds(self, window: Window) -> Array:
        return self._gaps.counted_seconds(*widen(*window, HOUR))

    def mean_speed_bps(self, window: Window) -> Array:
        """Return each member's speed in the window, which may differ from its speed today."""
        bits, seconds = np.zeros((2, len(self.members)))
        for speed, times in self._at_speed.items():
            lasted = times.seconds(*widen(*window, HOUR), len(self.members))
            bits, seconds = bits + speed * lasted, seconds + lasted
        mean: Array = np.divide(bits, seconds, out=self._speed_bps.copy(), where=seconds > 0)
        return mean

    def load_summaries(
        self, connection: sa.Connection, groups: range, window: Window, signals: Collection[str]
    ) -> dict[Column, MemberEntries]:
        found = read_summaries(connection, self.catalog, self.ids(groups), window, list(signals))
        wanted, entries = self.members_of(groups), {}
        for column, (keys, values) in found.items():
            members = self._member_of[keys >> PART_BITS]
            for n in np.flatnonzero(members < 0) if self._by_part else ():
                members[n] = next(iter(self.members_for(*divmod(int(keys[n]), 1 << PART_BITS))), -1)
            own = (members >= wanted.start) & (members < wanted.stop)
            entries[column] = (members, values) if own.all() else (members[own], values[:, own])
        return entries

    def amounts(self, entries: MemberEntries) -> Array:
        """Return a counter's increase for each member, as a float."""
        return np.bincount(entries[0], entries[1][0], len(self.members)).astype(float)

    def totals(self, entries: MemberEntries) -> Iterator[tuple[int, int]]:
        """Yield each group in which a counter rose, with the exact increase, even past 64 bits."""
        halves = np.zeros((2, len(self.groups)), np.int64)
        for sums, half in zip(halves, np.divmod(entries[1][0], 1 << 32), strict=True):
            np.add.at(sums, self.group_of[entries[0]], half)
        moved = np.flatnonzero(halves.any(axis=0))
        for group, high, low in zip(moved.tolist(), *halves[:, moved].tolist(), strict=True):
            yield group, (high << 32) + low
