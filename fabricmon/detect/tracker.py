"""Keep the ids and timelines of one fabric's alerts. The correlator says what happens to them."""

from collections import deque
from collections.abc import Callable, Collection, Iterator

from msgspec.structs import replace

from fabricmon.detect.active import ActiveAlert, Tracking, Update
from fabricmon.detect.alert import Alert, Change, Impact, Resolution, TimelineEvent

MAX_REMEMBERED = 5000  # resolved alerts, which serve as the earlier alerts of their links
MAX_CHANGES = 200

_NEWS = ("opened", "escalated", "sharpened", "grew")  # receivers are notified of these at once
GROWTH_FACTOR = 2
MIN_NEW_VICTIMS = 4
SETTLE_SECONDS = 120.0  # after the last news; the readings of one event take a while to arrive

ImpactOf = Callable[[Alert, float], Impact | None]
"""Returns an alert's impact up to a time."""


class Tracker:
    def __init__(self, impact_of: ImpactOf = lambda alert, now: alert.impact) -> None:
        self.active: dict[str, ActiveAlert] = {}  # by id, oldest first
        self._impact_of = impact_of
        self._resolved: deque[tuple[Alert, frozenset[int]]] = deque(maxlen=MAX_REMEMBERED)
        self._updates: list[Update] = []

    def restore(self, alert: Alert, tracking: Tracking) -> None:
        """Take up a stored alert under its id."""
        if alert.state == "resolved":
            self._remember(alert, tracking)
            return
        if tracking.announced_victims is None:
            tracking.announced_victims = alert.affected_count
        self.active[alert.id] = ActiveAlert(alert, tracking)

    def open(self, active: ActiveAlert) -> None:
        self.active[active.alert.id] = active
        self.report(active, active.alert.opened_at, "opened", active.alert.summary)

    def report(
        self, active: ActiveAlert, now: float, event: TimelineEvent | None = None, text: str = ""
    ) -> None:
        """Queue the alert's present state to be stored. An `event` also enters its timeline."""
        alert = active.alert
        change = Change(time=now, event=event, text=text) if event else None
        if change:
            alert.timeline = [*alert.timeline[:1], *alert.timeline[1:][-MAX_CHANGES:], change]
        if event in _NEWS:
            active.tracking.announced_victims = alert.affected_count
        alert.updated_at = active.reported_at = now
        alert.impact = self._impact_of(alert, now)
        self._updates.append(active.as_update(change))

    def report_growth(self, now: float) -> None:
        """Announce each alert whose victims have doubled since its last news."""
        for active in self.active.values():
            alert, before = active.alert, active.tracking.announced_victims
            count = alert.affected_count
            if before is None or count < max(GROWTH_FACTOR * before, before + MIN_NEW_VICTIMS):
                continue
            news = (change.time for change in alert.timeline if change.event in _NEWS)
            if now - max(news, default=alert.opened_at) >= SETTLE_SECONDS:
                self.report(active, now, "grew", f"It affects {count:,} ports, up from {before:,}")

    def close(self, active: ActiveAlert, now: float, resolution: Resolution, text: str) -> None:
        alert = active.alert
        alert.state, alert.resolved_at, alert.stale = "resolved", now, False
        alert.resolution = resolution
        del self.active[alert.id]
        self._remember(alert, active.tracking)
        self.report(active, now, "superseded" if resolution == "superseded" else "resolved", text)

    def supersede(self, active: ActiveAlert, now: float, by: ActiveAlert) -> None:
        active.alert.superseded_by = by.alert.id
        self.close(active, now, "superseded", f"The same fault as alert {by.alert.id}")

    def earlier_alerts(self, port_ids: Collection[int]) -> list[Alert]:
        """Return the resolved alerts of these ports, oldest first."""
        return [alert for alert, ids in self._resolved if not ids.isdisjoint(port_ids)]

    def update_impact(self, now: float) -> Iterator[Update]:
        """Bring the impact of each alert up to `now`, and yield those that changed."""
        for active in self.active.values():
            alert = active.alert
            if (impact := self._impact_of(alert, now)) != alert.impact:
                alert.impact, alert.updated_at = impact, max(now, alert.updated_at)
                yield active.as_update()

    def take_updates(self) -> list[Update]:
        updates, self._updates = self._updates, []
        return updates

    def _remember(self, alert: Alert, tracking: Tracking) -> None:
        if not alert.superseded_by:
            brief = replace(alert, evidence=[], members=[], affected=[], hosts=[], timeline=[])
            self._resolved.append((brief, frozenset(tracking.port_ids[:16])))
