"""Divide each link's time into up, slow, down, shut, planned and unwatched."""

import math

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.coverage import Coverage, Gaps
from fabricmon.features.reports.intervals import NONE, Intervals
from fabricmon.features.reports.speeds import Speeds
from fabricmon.storage.history.intervals import (
    DOWN,
    OUTAGE,
    SHUT,
    SLOW,
    SLOW_BY_PLAN,
    STATES,
    UNUSED,
)
from fabricmon.storage.tables import events, planned_downtime, silences


class Downtime:
    """The intervals of each state. A link's are owned by the member that `link_of` gives for it."""

    def __init__(
        self, connection: sa.Connection, catalog: Catalog, coverage: Coverage, link_of: Array
    ) -> None:
        self._catalog, self._coverage, self._link_of = catalog, coverage, link_of
        self._peers = np.array(
            [catalog.peers.get(port, 0) for port in coverage.ids.tolist()], np.intp
        )
        self._peers[self._peers >= catalog.size] = 0
        self._reports_state = np.zeros(catalog.size, bool)
        self._reports_state[[n for n, port in catalog.ports.items() if port.state]] = True
        kinds = (*STATES, OUTAGE, SLOW, SLOW_BY_PLAN)
        stored = dict.fromkeys(kinds, NONE) | coverage.load_intervals(connection, kinds)
        of_links, at_either_end = self.of_links, self._at_either_end

        # A state is known from the port itself, or else its far end, or else its device's restart.
        own = self._with_state(coverage.watched)
        borrowed = self._watched_at_far_end(connection) - own
        inferred = self._with_state(Gaps(connection, catalog, coverage).outages) & coverage.kept
        inferred = of_links((inferred - borrowed) - coverage.of_members(stored[UNUSED]))
        down, shut, unused = (
            of_links(
                (coverage.of_members(stored[kind]) & own)
                | (coverage.of_members(stored[kind], self._peers) & borrowed)
            )
            for kind in (DOWN, SHUT, UNUSED)
        )
        down |= inferred
        off = down | shut

        # These two are by member, as drops are.
        self.maintenance, announced = map(at_either_end, load_maintenance(connection, catalog))
        self.backdated = self.maintenance - announced
        planned = of_links(self.maintenance)
        on_purpose = (off - planned) & of_links(at_either_end(stored[SHUT]))
        unplanned = (off - planned) - on_purpose

        self.known = of_links(own | borrowed) | inferred
        self.in_service = (self.known - (off - unplanned)) - (unused - down)
        self.up = self.in_service - unplanned
        watched = of_links(own)
        self.seen_up = self.up & watched
        unseen = (of_links(self._since_first_seen()) - self.known) - planned
        self.expected = self.in_service | unseen

        slow = stored[SLOW] | Speeds(connection, catalog).below_own_past(connection)
        slow = of_links(at_either_end(slow) - at_either_end(stored[SLOW_BY_PLAN])) & self.up
        outage = of_links(at_either_end(stored[OUTAGE])) | inferred
        self.reported = {
            "down_seconds": unplanned,
            "planned_down_seconds": off & planned,
            "shut_seconds": on_purpose,
            "degraded_seconds": slow - planned,
            "outage_seconds": unplanned & outage,
            "inferred_outage_seconds": unplanned & inferred,
            "backdated_seconds": (off | slow) & of_links(self.backdated),
        }

    def of_links(self, by_member: Intervals) -> Intervals:
        return Intervals(self._link_of[by_member.owners], by_member.starts, by_member.ends) | NONE

    def _at_either_end(self, by_port: Intervals) -> Intervals:
        return self._coverage.of_members(by_port) | self._coverage.of_members(by_port, self._peers)

    def _with_state(self, by_member: Intervals) -> Intervals:
        return by_member.only(self._reports_state[self._coverage.ids[by_member.owners]])

    def _watched_at_far_end(self, connection: sa.Connection) -> Intervals:
        """Return when each member's far end was watched, since the two were cabled together."""
        catalog, coverage = self._catalog, self._coverage
        latest = sa.select(events.c.port_id, sa.func.max(events.c.time))
        latest = latest.filter_by(fabric=catalog.fabric, kind="recabled")
        latest = latest.where(events.c.time < coverage.end, events.c.port_id < catalog.size)
        cabled = np.full(catalog.size, -math.inf)
        for port, time in connection.execute(latest.group_by(events.c.port_id)):
            cabled[catalog.survivor(port)] = max(cabled[catalog.survivor(port)], time)
        far = coverage.of_members(coverage.by_port, self._peers * self._reports_state[self._peers])
        return far & self._since(np.maximum(cabled[coverage.ids], cabled[self._peers]))

    def _since_first_seen(self) -> Intervals:
        ports = map(self._catalog.ports.__getitem__, self._coverage.ids.tolist())
        return self._since(np.array([port.first_seen or math.inf for port in ports]))

    def _since(self, times: Array) -> Intervals:
        kept = self._coverage.kept
        return Intervals(kept.owners, np.maximum(kept.starts, times[kept.owners]), kept.ends) | NONE


def load_maintenance(connection: sa.Connection, catalog: Catalog) -> tuple[Intervals, Intervals]:
    """Return by port id the maintenance windows, and their part after each was entered."""
    (start, end), table = catalog.request.window, planned_downtime.c
    entered = sa.func.coalesce(silences.c.created_at, table.starts_at)
    query = sa.select(table.port_id, table.starts_at, table.ends_at, entered)
    query = query.outerjoin(silences, silences.c.id == table.silence_id)
    query = query.where(table.fabric == catalog.fabric, table.port_id < catalog.size)
    rows = connection.execute(query.where(table.ends_at > start, table.starts_at < end)).all()
    return (
        Intervals.of((port, first, last) for port, first, last, _ in rows),
        Intervals.of((port, max(first, made), last) for port, first, last, made in rows),
    )
