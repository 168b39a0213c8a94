"""When the members of a report's groups were watched, and their spells."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.groups import ANY_PART, Member
from fabricmon.features.reports.intervals import Intervals
from fabricmon.storage.packing import unpack
from fabricmon.storage.tables.reports import port_intervals, watches


class Watch:
    """Its intervals are owned by positions in `members`."""

    def __init__(
        self, connection: sa.Connection, catalog: Catalog, members: Sequence[Member]
    ) -> None:
        self._catalog, self.size = catalog, len(members)
        self.ids = np.array([member.port.port_id for member in members], np.intp)
        self._heirs = np.arange(catalog.size)
        self._heirs[list(catalog.twins)] = list(map(catalog.heir, catalog.twins))
        edges = *catalog.request.window, *catalog.request.counted_window
        self.start, self.end = min(edges), max(edges)
        self.present = self._tenures(members)
        self.kept = Intervals(  # what retention has left of that
            self.present.owners,
            np.maximum(self.present.starts, catalog.kept_since),
            self.present.ends,
        )
        self.by_port = self._load_watches(connection)
        self.watched = self.of_members(self.by_port) & self.kept

    def _tenures(self, members: Sequence[Member]) -> Intervals:
        whole = np.flatnonzero([member.part == ANY_PART for member in members])
        times = (np.full(len(whole), time, float) for time in (self.start, self.end))
        always = Intervals(whole, *times)
        if len(whole) == len(members):
            return always
        return always | Intervals.of(
            (position, max(start, self.start), min(end, self.end))
            for position, (port, own) in enumerate(members)
            for part, start, end in self._catalog.tenures(port)
            if part == own
        )

    def _load_watches(self, connection: sa.Connection) -> Intervals:
        ended = sa.select(watches.c.data).filter_by(fabric=self._catalog.fabric)
        ended = ended.where(watches.c.ends_at > self.start, watches.c.starts_at < self.end)
        stored = [self._catalog.watching, *map(unpack, connection.scalars(ended))]
        found = Intervals.joined(watches_in(each, self._catalog) for each in stored)
        return found.only(found.ends >= self.start)

    def inherited(self, by_port: Intervals) -> Intervals:
        """Give the intervals of merged ports to the ports that they were merged into."""
        return Intervals(self._heirs[by_port.owners], by_port.starts, by_port.ends)

    def of_members(self, by_port: Intervals, ids: Array | None = None) -> Intervals:
        """Each member's share of intervals by port id: those of its own port, or of `ids`."""
        givers = self.ids if ids is None else ids
        return self.inherited(by_port).handed_to(givers, np.arange(self.size))

    def load_spells(
        self, connection: sa.Connection, kinds: Collection[str]
    ) -> dict[str, Intervals]:
        """By kind, and owned by port id."""
        own = sa.select(
            port_intervals.c.kind,
            port_intervals.c.port_id,
            port_intervals.c.starts_at,
            port_intervals.c.ends_at,
        )
        own = own.filter_by(fabric=self._catalog.fabric).where(
            port_intervals.c.kind.in_(list(kinds)),
            port_intervals.c.port_id < self._catalog.size,
            port_intervals.c.starts_at < self.end,
            port_intervals.c.ends_at.is_(None) | (port_intervals.c.ends_at > self.start),
        )
        found = defaultdict(list)
        for kind, port, start, end in connection.execute(own).all():
            found[kind].append((port, start, self.end if end is None else end))
        return {kind: Intervals.of(items) for kind, items in found.items()}


def watches_in(stored: dict[str, Any], catalog: Catalog) -> Intervals:
    """Return the watches of a stored row by port id, without ports newer than the catalog."""
    found = Intervals(stored["id"], stored["watched_since"], stored["heard"])
    return found.only((found.owners < catalog.size) & np.isfinite(found.ends))
