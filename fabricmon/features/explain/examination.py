"""Gather what one fabric's history says of a job."""

from collections.abc import Iterable

import sqlalchemy as sa

from fabricmon.features.explain.alerts import alert_clues
from fabricmon.features.explain.closeup import CloseUp
from fabricmon.features.explain.clues import Clue, Weight
from fabricmon.features.explain.drops import Drops
from fabricmon.features.explain.errors import find_bursts
from fabricmon.features.explain.first import first_host, first_rail
from fabricmon.features.explain.idle import idle_nics
from fabricmon.features.explain.neighbours import crowding
from fabricmon.features.explain.scope import Scope
from fabricmon.features.explain.stalls import stall_sources, stalling_nics
from fabricmon.features.explain.traffic import Change, Traffic
from fabricmon.storage.confinement import Confinement
from fabricmon.storage.history.periods import HOUR

MAX_CLOSE_UP = 3 * HOUR  # of a moment. A close-up holds every port of each period in memory


Moment = tuple[float, float]
"""A time in which a job may have come to harm. What is small counts only then."""


class Examination:
    """Has the `clues` about the fabric, and the `host_clues` that point away from it."""

    def __init__(
        self, connection: sa.Connection, scope: Scope, traffic: Traffic, within: Confinement
    ) -> None:
        self._within = within
        self._connection, self.scope, self.traffic = connection, scope, traffic
        self._drops = drops = Drops(connection, scope, traffic)
        self.failed_hosts = {clue.place.device for clue in drops.host_clues}
        self.clues, self.host_clues = list(drops.clues), list(drops.host_clues)
        self.rail_notes: dict[Change, str] = {}
        self._add(stalling_nics(scope, traffic))
        down = {link for clue in self.clues for link in clue.links}
        self._add(clue for clue in idle_nics(scope, traffic) if down.isdisjoint(clue.links))

    def look_at_change(self, change: Change) -> None:
        """Look at a change of this fabric's own traffic, and at where it began."""
        close, scope = self.look_at((change.earliest, change.latest)), self.scope
        if change.kind == "dipped":
            return
        if note := first_rail(scope, close):
            self.rail_notes[change] = note
        if change.kind == "slowed":
            self._add(
                filter(None, [crowding(self._connection, scope, close, change, self._within)])
            )
        host = first_host(scope, close, change) if change.kind == "stopped" else None
        if host and all(host.place != each.place for each in self.host_clues):
            self.host_clues.append(host)

    def look_at(self, moment: Moment) -> CloseUp:
        start, end = moment
        close = CloseUp(self._connection, self.scope, max(start, end - MAX_CLOSE_UP), end)
        self._add(stall_sources(self.scope, close))
        self._add(find_bursts(self._connection, self.scope, *moment, self._drops))
        return close

    def add_alerts(self) -> None:
        """Add the alerts. One that is about a known clue only gives that clue its id."""
        for alert in alert_clues(self._connection, self.scope, self.traffic):
            same = [
                clue
                for clue in self.clues
                if clue.links & alert.links
                and (clue.place.port is None) == (alert.place.port is None)
                and clue.overlaps(alert.start - self.scope.lag, alert.end)
                and not clue.alert
            ]
            for clue in same:
                clue.alert = alert.alert
            if alert.weight > Weight.NONE or not same:
                self.clues.append(alert)

    def _add(self, found: Iterable[Clue]) -> None:
        """Add clues, unless a moment that overlaps this one has given them already."""
        known = {(clue.place, clue.weight): clue for clue in self.clues}
        for clue in found:
            earlier = known.get((clue.place, clue.weight))
            if not earlier or not earlier.overlaps(clue.start, clue.end):
                self.clues.append(clue)
