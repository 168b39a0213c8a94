"""The gaps between a port's watches, and the part of them for which its device was off."""

import math

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.intervals import NONE, Intervals
from fabricmon.features.reports.watch import Watch, watches_in
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.storage.packing import unpack
from fabricmon.storage.tables.reports import events, watches

RESTART_SLACK = 60.0  # the source that tells of a restart may report later than the others
_INSTANT = 1e-5  # the length given to a watch of one reading


class Gaps:
    """Its intervals are owned by members. Each is whole, even where it began before the window."""

    def __init__(self, connection: sa.Connection, catalog: Catalog, watch: Watch) -> None:
        self._watch = watch
        restarts = watch.inherited(_load_restarts(connection, catalog, watch.start))
        seen = _joined(watch, watch.by_port)
        seen |= _joined(watch, _load_earlier(connection, catalog, watch, seen))
        seen |= _joined(watch, _load_later(connection, catalog, watch, seen, restarts))
        inner = seen.owners[1:] == seen.owners[:-1]
        gaps = Intervals(seen.owners[1:][inner], seen.ends[:-1][inner], seen.starts[1:][inner])
        self._gaps = watch.of_members(gaps)
        self.outages = watch.of_members(_outages(gaps, seen, restarts))

    def counted_seconds(self, start: float, end: float) -> Array:
        """Return the time in which the increases that were read in a window rose.

        A counter runs on through a gap, and its increase counts at the reading that ends the gap.
        """
        seconds: Array = self._watch.watched.seconds(start, end, self._watch.size)
        return seconds + self._total(self._ended(start, end) - self.outages)

    def outage_seconds(self, start: float, end: float) -> Array:
        """Return how long each member's device was off, in the gaps that ended in a window."""
        return self._total(self._ended(start, end) & self.outages)

    def _ended(self, start: float, end: float) -> Intervals:
        watch, gaps = self._watch, self._gaps
        gaps = gaps.only((gaps.ends >= start) & (gaps.ends < end))
        # The reading that shows a new module has the old one's increases.
        just_before = np.maximum(gaps.ends - _INSTANT, watch.start)
        return gaps.only(watch.kept.hold(gaps.owners, just_before))

    def _total(self, intervals: Intervals) -> Array:
        return intervals.seconds(-math.inf, math.inf, self._watch.size)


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


def _joined(watch: Watch, stored: Intervals) -> Intervals:
    return watch.inherited(Intervals(stored.owners, stored.starts, stored.ends + _INSTANT)) | NONE


def _load_restarts(connection: sa.Connection, catalog: Catalog, start: float) -> Intervals:
    own = sa.select(events.c.port_id, events.c.time)
    own = own.filter_by(fabric=catalog.fabric, kind="restart")
    own = own.where(events.c.time >= start, events.c.port_id < catalog.size)
    return Intervals.of((port, time, time) for port, time in connection.execute(own))


def _load_earlier(
    connection: sa.Connection, catalog: Catalog, watch: Watch, seen: Intervals
) -> Intervals:
    """Return the last reading before the window of each port that it finds in a gap."""
    late = (np.diff(seen.owners, prepend=-1) != 0) & (seen.starts >= watch.start)
    ports = [catalog.ports[n] for n in seen.owners[late].tolist() if n in catalog.ports]
    first_seen = {port.port_id: port.first_seen or math.inf for port in ports}
    ids = np.array([n for n, time in first_seen.items() if time < watch.start], np.intp)
    if not len(ids):
        return NONE
    heard = np.full(catalog.size, -math.inf)
    heard[ids] = [first_seen[n] for n in ids.tolist()]
    own = sa.select(watches.c.ends_at, watches.c.data).filter_by(fabric=catalog.fabric)
    own = own.where(watches.c.starts_at < watch.start).order_by(watches.c.ends_at.desc())
    with connection.execute(own.execution_options(yield_per=16)) as rows:
        for ends_at, data in rows:
            check_cancelled()
            if ends_at <= heard[ids].min():
                break
            found = watch.inherited(watches_in(unpack(data), catalog))
            found = found.only(found.ends < watch.start)
            np.maximum.at(heard, found.owners, found.ends)
    return Intervals(ids, heard[ids], heard[ids])


def _load_later(
    connection: sa.Connection, catalog: Catalog, watch: Watch, seen: Intervals, restarts: Intervals
) -> Intervals:
    """Return the later watches of the ports that the window leaves in a gap, and that restart."""
    ids = np.unique(restarts.owners[restarts.starts >= watch.end])
    ids = ids[~seen.hold(ids, np.full(len(ids), watch.end))]
    if not len(ids):
        return NONE
    own = sa.select(watches.c.data).filter_by(fabric=catalog.fabric)
    own = own.where(watches.c.starts_at >= watch.end).execution_options(yield_per=16)
    later = []
    for data in connection.scalars(own):
        check_cancelled()
        found = watch.inherited(watches_in(unpack(data), catalog))
        later.append(found.only(np.isin(found.owners, ids)))
    return Intervals.joined(later)
