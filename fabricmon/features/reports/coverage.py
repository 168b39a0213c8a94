"""Find when a report's ports were watched, and what happened in the gaps."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.groups import ANY_PART, GroupMember
from fabricmon.features.reports.intervals import NONE, Intervals
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.storage.packing import unpack
from fabricmon.storage.tables import events, port_intervals, watches

RESTART_SLACK = 60.0  # the source that tells of a restart may report later than the others
_INSTANT = 1e-5  # the length given to a watch of one reading


class Coverage:
    """When each member was present and watched. Intervals are owned by its index in `members`."""

    def __init__(
        self, connection: sa.Connection, catalog: Catalog, members: Sequence[GroupMember]
    ) -> None:
        self._catalog, self.size = catalog, len(members)
        self.ids = np.array([member.port.port_id for member in members], np.intp)
        self.survivors = np.arange(catalog.size)
        self.survivors[list(catalog.merged)] = list(map(catalog.survivor, catalog.merged))
        edges = *catalog.request.window, *catalog.request.counted_window
        self.start, self.end = min(edges), max(edges)
        self.present = self._presence(members)
        self.kept = Intervals(  # what retention has left of that
            self.present.owners,
            np.maximum(self.present.starts, catalog.kept_since),
            self.present.ends,
        )
        self.by_port = self._load_watches(connection)
        self.watched = self.of_members(self.by_port) & self.kept

    def _presence(self, members: Sequence[GroupMember]) -> Intervals:
        whole = np.flatnonzero([member.part == ANY_PART for member in members])
        times = (np.full(len(whole), time, float) for time in (self.start, self.end))
        always = Intervals(whole, *times)
        if len(whole) == len(members):
            return always
        return always | Intervals.of(
            (position, max(start, self.start), min(end, self.end))
            for position, (port, own) in enumerate(members)
            for part, start, end in self._catalog.module_periods(port)
            if part == own
        )

    def _load_watches(self, connection: sa.Connection) -> Intervals:
        ended = sa.select(watches.c.data).filter_by(fabric=self._catalog.fabric)
        ended = ended.where(watches.c.ends_at > self.start, watches.c.starts_at < self.end)
        stored = [self._catalog.watching, *map(unpack, connection.scalars(ended))]
        found = Intervals.joined(_watches_in(each, self._catalog) for each in stored)
        return found.only(found.ends >= self.start)

    def inherited(self, by_port: Intervals) -> Intervals:
        """Give the intervals of merged ports to the ports that they were merged into."""
        return Intervals(self.survivors[by_port.owners], by_port.starts, by_port.ends)

    def of_members(self, by_port: Intervals, ids: Array | None = None) -> Intervals:
        """Give each member the intervals of its own port, or of its entry in `ids`."""
        givers = self.ids if ids is None else ids
        return self.inherited(by_port).handed_to(givers, np.arange(self.size))

    def load_intervals(
        self, connection: sa.Connection, kinds: Collection[str]
    ) -> dict[str, Intervals]:
        """Load the stored intervals of each kind, owned by port id."""
        table = port_intervals.c
        query = sa.select(table.kind, table.port_id, table.starts_at, table.ends_at)
        query = query.filter_by(fabric=self._catalog.fabric).where(
            table.kind.in_(list(kinds)),
            table.port_id < self._catalog.size,
            table.starts_at < self.end,
            table.ends_at.is_(None) | (table.ends_at > self.start),
        )
        found = defaultdict(list)
        for kind, port, start, end in connection.execute(query).all():
            found[kind].append((port, start, self.end if end is None else end))
        return {kind: Intervals.of(items) for kind, items in found.items()}


def _watches_in(stored: dict[str, Any], catalog: Catalog) -> Intervals:
    """Return the watches of a stored row by port id, without ports newer than the catalog."""
    found = Intervals(stored["id"], stored["watched_since"], stored["heard"])
    return found.only((found.owners < catalog.size) & np.isfinite(found.ends))


class Gaps:
    """The gaps between the readings of each member, and when its device was off in them.

    A gap is kept whole, even if it began before the window.
    """

    def __init__(self, connection: sa.Connection, catalog: Catalog, coverage: Coverage) -> None:
        self._coverage = coverage
        restarts = coverage.inherited(_load_restarts(connection, catalog, coverage.start))
        seen = _joined(coverage, coverage.by_port)
        seen |= _joined(coverage, _load_earlier(connection, catalog, coverage, seen))
        seen |= _joined(coverage, _load_later(connection, catalog, coverage, seen, restarts))
        inner = seen.owners[1:] == seen.owners[:-1]
        gaps = Intervals(seen.owners[1:][inner], seen.ends[:-1][inner], seen.starts[1:][inner])
        self._gaps = coverage.of_members(gaps)
        self.outages = coverage.of_members(_outages(gaps, seen, restarts))

    def counted_seconds(self, start: float, end: float) -> Array:
        """Return the time in which the increases that were read in a window rose.

        A counter runs on through a gap, and its increase counts at the reading that ends the gap.
        """
        seconds: Array = self._coverage.watched.seconds(start, end, self._coverage.size)
        ended = self._ended(start, end)
        return seconds + self._total(ended - self.outages) if len(ended.owners) else seconds

    def outage_seconds(self, start: float, end: float) -> Array:
        """Return how long each member's device was off, in the gaps that ended in a window."""
        return self._total(self._ended(start, end) & self.outages)

    def _ended(self, start: float, end: float) -> Intervals:
        coverage, gaps = self._coverage, self._gaps
        gaps = gaps.only((gaps.ends >= start) & (gaps.ends < end))
        if not len(gaps.owners):
            return NONE
        # The reading that shows a new module has the old one's increases.
        just_before = np.maximum(gaps.ends - _INSTANT, coverage.start)
        return gaps.only(coverage.kept.hold(gaps.owners, just_before))

    def _total(self, intervals: Intervals) -> Array:
        return intervals.seconds(-math.inf, math.inf, self._coverage.size)


def _outages(gaps: Intervals, seen: Intervals, restarts: Intervals) -> Intervals:
    """Return each gap up to the last restart in it, except while fabricmon itself was blind."""
    if not len(restarts.owners):
        return NONE
    # Complex numbers sort by their real part first.
    keys = np.sort(restarts.owners + 1j * restarts.starts)
    last = keys[np.searchsorted(keys, gaps.owners + 1j * (gaps.ends + RESTART_SLACK), "right") - 1]
    restarted = (last.real == gaps.owners) & (last.imag > gaps.starts)
    restarted &= last.imag <= gaps.ends + RESTART_SLACK
    off = Intervals(gaps.owners, gaps.starts, np.minimum(gaps.ends, last.imag)).only(restarted)
    # If nothing was heard, even from devices that kept running, then silence proves nothing.
    blind = gaps.only(~restarted).pooled() - seen.pooled()
    ports = np.unique(off.owners)
    return off - blind.handed_to(np.zeros_like(ports), ports)


def _joined(coverage: Coverage, stored: Intervals) -> Intervals:
    return (
        coverage.inherited(Intervals(stored.owners, stored.starts, stored.ends + _INSTANT)) | NONE
    )


def _load_restarts(connection: sa.Connection, catalog: Catalog, start: float) -> Intervals:
    query = sa.select(events.c.port_id, events.c.time)
    query = query.filter_by(fabric=catalog.fabric, kind="restart")
    query = query.where(events.c.time >= start, events.c.port_id < catalog.size)
    return Intervals.of((port, time, time) for port, time in connection.execute(query))


def _load_earlier(
    connection: sa.Connection, catalog: Catalog, coverage: Coverage, seen: Intervals
) -> Intervals:
    """Return the last earlier reading of each port that is in a gap when the window starts."""
    late = (np.diff(seen.owners, prepend=-1) != 0) & (seen.starts >= coverage.start)
    ports = [catalog.ports[n] for n in seen.owners[late].tolist() if n in catalog.ports]
    first_seen = {port.port_id: port.first_seen or math.inf for port in ports}
    ids = np.array([n for n, time in first_seen.items() if time < coverage.start], np.intp)
    if not len(ids):
        return NONE
    heard = np.full(catalog.size, -math.inf)
    heard[ids] = [first_seen[n] for n in ids.tolist()]
    query = sa.select(watches.c.ends_at, watches.c.data).filter_by(fabric=catalog.fabric)
    query = query.where(watches.c.starts_at < coverage.start).order_by(watches.c.ends_at.desc())
    with connection.execute(query.execution_options(yield_per=16)) as rows:
        for ends_at, data in rows:
            check_cancelled()
            if ends_at <= heard[ids].min():
                break
            found = coverage.inherited(_watches_in(unpack(data), catalog))
            found = found.only(found.ends < coverage.start)
            np.maximum.at(heard, found.owners, found.ends)
    return Intervals(ids, heard[ids], heard[ids])


def _load_later(
    connection: sa.Connection,
    catalog: Catalog,
    coverage: Coverage,
    seen: Intervals,
    restarts: Intervals,
) -> Intervals:
    """Return the later watches of ports that end the window in a gap, and restart after it."""
    ids = np.unique(restarts.owners[restarts.starts >= coverage.end])
    ids = ids[~seen.hold(ids, np.full(len(ids), coverage.end))]
    if not len(ids):
        return NONE
    query = sa.select(watches.c.data).filter_by(fabric=catalog.fabric)
    query = query.where(watches.c.starts_at >= coverage.end).execution_options(yield_per=16)
    later = []
    for data in connection.scalars(query):
        check_cancelled()
        found = coverage.inherited(_watches_in(unpack(data), catalog))
        later.append(found.only(np.isin(found.owners, ids)))
    return Intervals.joined(later)
