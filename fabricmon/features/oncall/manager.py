"""Apply what people have asked for to the firing alerts of this hub.

Whichever hub a person reaches writes the request to the database. Every hub reads it from there.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import sqlalchemy as sa

from fabricmon.detect.active import Tracking, Update
from fabricmon.detect.alert import Alert
from fabricmon.features.oncall import (
    alert_actions,
    known_issues,
    silences,
    verifications,
    window_plans,
)
from fabricmon.features.oncall.alert_actions import Acknowledgement, Closure
from fabricmon.features.oncall.journal import Journal
from fabricmon.features.oncall.known_issues import KnownIssue
from fabricmon.features.oncall.maintenance import ClosedWindow, Maintenance
from fabricmon.features.oncall.muting import Muting
from fabricmon.features.oncall.silence_matcher import SilenceMatcher, devices_of, others_at_fault
from fabricmon.features.oncall.window_plans import WindowPlans
from fabricmon.fleet.hub.core import Core

T = TypeVar("T")

DATABASE_TIMEOUT = 5.0
# A fault that is already over when its silence ends gets this long to resolve, and pages nobody.
UNMUTE_GRACE = 120.0
SIMULATED_LAG = 30.0  # the rules are this far behind the clock only while the demo plays its past


@dataclass
class AlertStatus:
    """An alert, and what people have done about it."""

    alert: Alert
    muted_by: str | None = None
    acknowledged: Acknowledgement | None = None
    other_devices: set[str] = field(default_factory=set)  # at fault beside the culprit's


@dataclass(frozen=True)
class OperatorState:
    """The requests in the database that still hold."""

    silences: list[silences.Silence]
    known_issues: list[KnownIssue]
    acknowledged: dict[str, Acknowledgement]
    verifications: list[verifications.Verification]
    closures: list[Closure]
    plans: WindowPlans


def _read_state(
    connection: sa.Connection, known: list[KnownIssue], plans: WindowPlans, now: float
) -> OperatorState:
    return OperatorState(
        silences.current(connection, now),
        known_issues.refresh(connection, known, now),
        alert_actions.acknowledgements_of_firing(connection),
        verifications.running(connection, now),
        alert_actions.waiting_closures(connection),
        window_plans.refresh(connection, plans, now),
    )


class OnCallManager:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.journal = Journal(core.commit_soon)
        self.muting, self._maintenance = Muting(self.journal), Maintenance(self.journal)
        self._verifier = verifications.Verifier(self.journal)
        self.firing: dict[str, AlertStatus] = {}
        self.plans = WindowPlans()
        # `notify` takes what is in these two, and empties them.
        self.changed: dict[str, AlertStatus] = {}
        self.closed_windows: list[ClosedWindow] = []
        self._unmuting_since: dict[str, float] = {}
        self._closures: list[Closure] = []
        self._reads_begun = self._read_loaded = 0

    @property
    def in_simulated_past(self) -> bool:
        core = self.core
        return not core.ready and core.engine.now < core.clock() - SIMULATED_LAG

    def restore(self, connection: sa.Connection) -> None:
        muted = alert_actions.muted_now(connection)
        self.firing = {a.id: AlertStatus(a, muted.get(a.id)) for a in self.core.engine.firing}
        self.changed |= self.firing
        state = _read_state(connection, [], self.plans, self.core.clock())
        self._load(state)
        self._maintenance.restore(connection, state.silences)

    async def refresh(self) -> None:
        """Read the requests from the database. Of two reads that overlap, the later one wins."""
        number = self._reads_begun = self._reads_begun + 1
        known, plans, now = self.muting.issues, self.plans, self.core.clock()
        state = await self.core.query(lambda c: _read_state(c, known, plans, now))
        if number > self._read_loaded:
            self._read_loaded = number
            self._load(state)

    async def write(self, work: Callable[[sa.Connection], T]) -> T:
        """Store a request, and act on it at once. Once it is stored, an error only delays it."""
        result = await self.core.query(work)
        if self.core.active:
            with suppress(sa.exc.SQLAlchemyError, TimeoutError):
                async with asyncio.timeout(DATABASE_TIMEOUT):
                    await self.refresh()
                    self.core.publish([])
                    await self.core.commit()
        return result

    def _load(self, state: OperatorState) -> None:
        self.muting.load(state.silences, state.known_issues)
        self._verifier.load(state.verifications)
        self._closures, self.plans = state.closures, state.plans
        for key, acknowledgement in state.acknowledged.items():
            if (status := self.firing.get(key)) and not status.acknowledged:
                status.acknowledged, self.changed[key] = acknowledgement, status

    def add_updates(self, updates: Iterable[Update]) -> None:
        for alert in (update.alert for update in updates):
            status = self.firing.setdefault(alert.id, AlertStatus(alert))
            status.alert, self.changed[alert.id] = alert, status
            if alert.state != "firing":
                del self.firing[alert.id]
                self._unmuting_since.pop(alert.id, None)

    def review(self, now: float) -> None:
        """Mute and unmute alerts, advance windows and verifications, and close alerts."""
        watched = self.core.engine.watched
        self._review_muting(now)
        self._verifier.advance(watched, now)
        for closure in self._closures:
            for each in watched.values():
                each.close_alert(closure.alert_id, f"Closed by {closure.by}: {closure.reason}", now)

    def _review_muting(self, now: float) -> None:
        watched, limits = self.core.engine.watched, self.core.engine.settings.limits_for
        fabrics = {name: each.fabric for name, each in watched.items()}
        all_due = self.muting.advance(fabrics, self._maintenance.is_unclosed, now)
        self.closed_windows += self._maintenance.advance(
            self.muting.matchers, self.plans.windows, watched, limits, now
        )
        all_due |= self.muting.advance(fabrics, self._maintenance.is_unclosed, now)
        for key in list(self.firing if all_due else {*self.changed, *self._unmuting_since}):
            status = self.firing.get(key)
            if status and (active := watched[status.alert.fabric].tracker.active.get(key)):
                self._mute(status, active.tracking, now)

    def _mute(self, status: AlertStatus, tracking: Tracking, now: float) -> None:
        alert = status.alert
        others = others_at_fault(self.core.engine.watched[alert.fabric].fabric, alert)
        status.other_devices = {device.name for each in others for device in devices_of(each)}
        reason = self.muting.reason(alert, others, now)
        clearing = status.muted_by and not reason and tracking.quiet_since is not None
        if clearing and now - self._unmuting_since.setdefault(alert.id, now) < UNMUTE_GRACE:
            return
        self._unmuting_since.pop(alert.id, None)
        if reason != status.muted_by:
            status.muted_by, self.changed[alert.id] = reason, status
            self.muting.record(alert.id, reason, now)

    def partly_covered(self, matcher: SilenceMatcher) -> Iterator[str]:
        """Yield the alerts that stay unmuted because the silence covers only some of the fault."""
        fabric = matcher.fabric
        for key, status in self.firing.items():
            alert = status.alert
            if alert.fabric != fabric.name or status.muted_by:
                continue
            others = others_at_fault(fabric, alert)
            covered = [matcher.covers_culprit(alert, fabric.ports.find(alert.culprit), others)]
            covered += (matcher.covers(alert, each) for each in others)
            if any(covered) and not all(covered):
                yield key
