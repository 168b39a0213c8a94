"""When the members of a report's groups were watched, and their spells."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.history.packing import unpack
from fabricmon.history.tables.reports import spells, watches
from fabricmon.reports.catalog import Catalog
from fabricmon.reports.groups import ANY_PART, Member
from fabricmon.reports.intervals import Intervals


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
        self._start, self._end = min(edges), max(edges)
        self.present = self._tenures(members)
        kept = Intervals(
            self.present.owners,
            np.maximum(self.present.starts, catalog.kept_since),
            self.present.ends,
        )
        self.watched = self.of_members(self._load_watches(connection)) & kept
        self._first_seen = np.array([m.port.first_seen or math.inf for m in members], float)

    def _tenures(self, members: Sequence[Member]) -> Intervals:
        whole = np.flatnonzero([member.part == ANY_PART for member in members])
        times = (np.full(len(whole), time, float) for time in (self._start, self._end))
        always = Intervals(whole, *times)
        if len(whole) == len(members):
            return always
        return always | Intervals.of(
            (position, max(start, self._start), min(end, self._end))
            for position, (port, own) in enumerate(members)
            for part, start, end in self._catalog.tenures(port)
            if part == own
        )

    def _load_watches(self, connection: sa.Connection) -> Intervals:
        ended = sa.select(watches.c.data).filter_by(fabric=self._catalog.fabric)
        ended = ended.where(watches.c.ends_at > self._start, watches.c.starts_at < self._end)
        stored = [self._catalog.watching, *map(unpack, connection.scalars(ended))]
        ids, starts, ends = (
            np.concatenate([each[name] for each in stored])
            for name in ("id", "watched_since", "heard")
        )
        known = (ids < self._catalog.size) & (ends > self._start)
        return Intervals(ids[known], starts[known], ends[known])

    def of_members(self, by_port: Intervals, ids: Array | None = None) -> Intervals:
        """Each member's share of intervals by port id: those of its own port, or of `ids`."""
        inherited = Intervals(self._heirs[by_port.owners], by_port.starts, by_port.ends)
        return inherited.handed_to(self.ids if ids is None else ids, np.arange(self.size))

    def load_spells(
        self, connection: sa.Connection, kinds: Collection[str]
    ) -> dict[str, Intervals]:
        """By kind, and owned by port id."""
        own = sa.select(spells.c.kind, spells.c.port_id, spells.c.starts_at, spells.c.ends_at)
        own = own.filter_by(fabric=self._catalog.fabric).where(
            spells.c.kind.in_(list(kinds)),
            spells.c.port_id < self._catalog.size,
            spells.c.starts_at < self._end,
            spells.c.ends_at.is_(None) | (spells.c.ends_at > self._start),
        )
        found = defaultdict(list)
        for kind, port, start, end in connection.execute(own).all():
            found[kind].append((port, start, self._end if end is None else end))
        return {kind: Intervals.of(items) for kind, items in found.items()}

    def counted_seconds(self, start: float, end: float) -> Array:
        """The time that the increases read in a window stand for: it includes the gaps before."""
        owners, starts, ends = self.watched.owners, self.watched.starts, self.watched.ends
        tenure_began = np.full(self.size, math.inf)
        np.minimum.at(tenure_began, self.present.owners, self.present.starts)
        began = np.maximum(self._first_seen, tenure_began)[owners]
        follows = np.diff(owners, prepend=-1) == 0
        gaps = np.maximum(starts - np.where(follows, np.roll(ends, 1), began), 0)
        closed = np.bincount(owners, gaps * ((starts >= start) & (starts < end)), self.size)
        seconds: Array = self.watched.seconds(start, end, self.size) + closed
        return seconds
