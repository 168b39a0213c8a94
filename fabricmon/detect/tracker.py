"""Open, escalate and resolve the alerts of one fabric, as its faults come and go."""

import copy
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from fabricmon.detect import evidence, growth
from fabricmon.detect.active import ActiveAlert, Tracking, Update
from fabricmon.detect.alert import SEVERITY_ORDER, Alert, Change, Impact, Resolution
from fabricmon.detect.correlation.describe import add_failed_requests, describe, track
from fabricmon.detect.correlation.failed_requests import find_cause
from fabricmon.detect.correlation.grouping import Fault, join
from fabricmon.detect.correlation.members import add_victims, clear_link, victims_of
from fabricmon.detect.finding import Finding
from fabricmon.detect.onsets import TOGETHER_SECONDS, Onsets
from fabricmon.detect.registry import KINDS, rank
from fabricmon.detect.resolution import can_see_recovery, has_retired_ports, is_dismissed
from fabricmon.detect.rules import retries_exceeded
from fabricmon.detect.rules.pause_storm import STORMS
from fabricmon.detect.view import View
from fabricmon.fabric.count.windows import MINUTES_KEPT
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Port
from fabricmon.util.ids import new_id

REFRESH_SECONDS = 30.0  # how often the figures of an alert that only goes on are brought up to date
RELAPSE_SECONDS = 600.0  # a storm that is back this soon must then stay away for as long
EASE_SECONDS = 120.0  # a fault that hovers at a limit would otherwise page each time it crossed
MAX_EARLIER = 5
MAX_REMEMBERED = 5000
MAX_ABSORBED = 256
MAX_CHANGES = 200
_CHRONIC = {"congestion", "rail_asymmetry"}  # one back-pressure, told apart only by its shape

ImpactOf = Callable[[Alert, float], Impact | None]
"""Returns an alert's impact up to a time."""


class Tracker:
    def __init__(self, impact_of: ImpactOf = lambda alert, now: alert.impact) -> None:
        self._impact_of = impact_of
        self.active: dict[str, ActiveAlert] = {}  # those that are firing, oldest first
        self.onsets = Onsets()
        self._resolved: deque[tuple[Alert, frozenset[int]]] = deque(maxlen=MAX_REMEMBERED)
        self._waiting: dict[str, float] = {}  # since when each key has had a fault but no alert
        self._dismissed: dict[str, float] = {}  # `Tracking.dismissed`, of all alerts
        self._updates: list[Update] = []

    def restore(self, stored: Iterable[tuple[Alert, Tracking]]) -> None:
        """Take up stored alerts, oldest first. Resolved ones serve as a link's earlier alerts."""
        for alert, tracking in stored:
            for key, time in tracking.dismissed.items():
                self._dismissed[key] = max(time, self._dismissed.get(key, time))
            if alert.state == "firing":
                tracking.quiet_since = None
                if tracking.announced_victims is None:
                    tracking.announced_victims = alert.affected_count
                ports = [*tracking.port_ids, *tracking.victim_ids]
                self.onsets.restore(alert.kind, ports, alert.began_at)
                if alert.kind in _CHRONIC:  # the minutes of signal behind it died with the daemon
                    tracking.clear_after = max(tracking.clear_after, MINUTES_KEPT)
                self.active[alert.id] = ActiveAlert(alert, tracking)
            else:
                self._remember(alert, tracking)

    def adopt(self, update: Update, now: float, late: bool) -> Update:
        """Take up an alert that another process could not store, and return what to store.

        If it comes `late`, this tracker may have raised its own alert for the fault. That one goes
        on, since it is the one that people have been able to see and acknowledge.
        """
        alert, keys, change = update.alert, set(update.tracking.keys), None
        self.active.pop(alert.id, None)
        rivals = (c.alert.id for c in self.active.values() if keys.intersection(c.tracking.keys))
        if late and alert.state == "firing" and (own := next(rivals, None)):
            change = Change(time=now, event="superseded", text=f"The same fault as alert {own}")
            alert.state, alert.superseded_by, alert.stale = "resolved", own, False
            alert.resolved_at, alert.updated_at, alert.resolution = now, now, "superseded"
            alert.timeline = [*alert.timeline, change]
        self.restore([(alert, update.tracking)])
        return Update(copy.copy(alert), copy.copy(update.tracking), change)

    def update(self, view: View, faults: list[Fault]) -> list[Update]:
        by_key: dict[str, list[ActiveAlert]] = defaultdict(list)
        for active in self.active.values():
            for key in active.tracking.keys:
                by_key[key].append(active)
        faults = [each for each in faults if not self._put_under_cause(view, each, by_key)]
        faults = _rejoin(faults, by_key)
        own = _match(faults, by_key)
        unmatched = set(self.active.values()).difference(*own.values())
        absorbing = [active for active in self.active.values() if active.tracking.absorbed]
        waited, self._waiting = self._waiting, {}
        upheld: set[ActiveAlert] = set()
        handled: set[ActiveAlert] = set()
        for fault in sorted(faults, key=lambda fault: fault.cause is not None):
            open_alerts = own[fault] | self._mistaken(fault, own, unmatched)
            open_alerts = {
                active for active in open_alerts - handled if active.alert.state == "firing"
            }
            if open_alerts:
                active = self._merge(view, fault, open_alerts)
                handled.add(active)
                if self._follow(view, active, fault):
                    upheld.add(active)
            elif self._is_news(view, fault, absorbing) and self._has_waited(view, fault, waited):
                upheld.add(self._open(view, fault))
        for active in list(self.active.values()):
            if active not in upheld:
                self._fade(view, active)
        for active in self.active.values():
            if growth.has_grown(active, view.now):
                before, count = active.tracking.announced_victims, active.alert.affected_count
                self._tell(view, active, "grew", f"It affects {count:,} ports, up from {before:,}")
        return self.take_updates()

    def update_impact(self, now: float) -> Iterator[Update]:
        """Bring the impact of each alert up to `now`, and yield those that changed."""
        for active in self.active.values():
            alert = active.alert
            if (impact := self._impact_of(alert, now)) != alert.impact:
                alert.impact, alert.updated_at = impact, max(now, alert.updated_at)
                yield Update(copy.copy(alert), copy.copy(active.tracking), None)

    def take_updates(self) -> list[Update]:
        updates, self._updates = self._updates, []
        return updates

    def close_by_hand(self, view: View, active: ActiveAlert, text: str) -> None:
        """End an alert on an operator's word. Data that still shows its fault raises a new one."""
        self._dismiss(active, active.tracking.keys, view.now)
        self._close(view, active, "manual", text)

    def link_verified(self, view: View, port: Port, text: str) -> None:
        """End the alert of a link that has passed a test, unless other links still share it."""
        proven = {end.id for end in port.ends}
        for active in list(self.active.values()):
            at_fault = active.tracking.port_ids
            if KINDS[active.alert.kind].family != "link" or proven.isdisjoint(at_fault):
                continue
            if others := [number for number in at_fault if number not in proven]:
                active.tracking.port_ids = others
                clear_link(active, port)
                self._tell(view, active, None, "")
            else:
                self._close(view, active, "mended", text)

    def _dismiss(self, active: ActiveAlert, keys: Iterable[str], now: float) -> None:
        dismissed = dict.fromkeys(keys, now)
        active.tracking.dismissed = active.tracking.dismissed | dismissed
        self._dismissed |= dismissed

    def _put_under_cause(
        self, view: View, fault: Fault, by_key: dict[str, list[ActiveAlert]]
    ) -> bool:
        """Record failed requests in the alert that explains them. Return whether there is one."""
        head = fault.head
        if head.kind != retries_exceeded.KIND or head.last_event_at is None or not head.opens:
            return False
        own = {c for key in fault.keys for c in by_key.get(key, ()) if c.alert.id in self.active}
        own = {active for active in own if active.tracking.quiet_since is None}
        # Failures that already have an alert are not explained by what happens while they go on.
        times = [head.began_at] if own else [head.last_event_at, head.began_at]
        causes = (find_cause(view, head.victims, time, self.active.values()) for time in times)
        if not (cause := next(filter(None, causes), None)):
            return False
        for active in own:
            self._supersede(view, active, cause)
        if not is_dismissed(view, fault, cause.tracking.dismissed):
            self._dismiss(cause, fault.keys, view.now)
            add_failed_requests(cause, view, head)
            self._tell(view, cause, None, "")
        return True

    def _supersede(self, view: View, active: ActiveAlert, by: ActiveAlert) -> None:
        active.alert.superseded_by = by.alert.id
        self._close(view, active, "superseded", f"The same fault as alert {by.alert.id}")

    def _mistaken(
        self, fault: Fault, own: dict[Fault, set[ActiveAlert]], rest: set[ActiveAlert]
    ) -> set[ActiveAlert]:
        """Alerts that were raised for what now proves to be a symptom of this fault."""
        if fault.cause or not fault.head.opens:
            return set()
        open_alerts = {active for symptom in fault.symptoms for active in own[symptom]}
        if yielding := [active for active in rest if fault.head.kind in active.tracking.yields_to]:
            reach = {port.id for port in fault.reach}
            open_alerts.update(c for c in yielding if not reach.isdisjoint(c.tracking.port_ids))
        began = min([fault.began_at, *(active.alert.began_at for active in own[fault])])
        # What began well before it is a fault of its own.
        return {
            active for active in open_alerts if active.alert.began_at >= began - TOGETHER_SECONDS
        }

    def _is_news(self, view: View, fault: Fault, absorbing: list[ActiveAlert]) -> bool:
        """What an alert has once taken over stays its own, though the link between them fades."""
        if fault.cause or not fault.head.opens or is_dismissed(view, fault, self._dismissed):
            return False
        marks, severity = _marks(fault.head.kind, fault.keys), SEVERITY_ORDER[fault.head.severity]
        return not any(
            not marks.isdisjoint(active.tracking.absorbed)
            and SEVERITY_ORDER[active.alert.current_severity] >= severity
            for active in absorbing
        )

    def _has_waited(self, view: View, fault: Fault, waited: dict[str, float]) -> bool:
        since = min(waited.get(key, view.now) for key in fault.keys)
        self._waiting.update(dict.fromkeys(fault.keys, since))
        return view.now - since >= min(each.wait for each in fault.findings if each.opens)

    def _open(self, view: View, fault: Fault) -> ActiveAlert:
        head, now = fault.head, view.now
        ports = {port.id for port in head.ports}
        earlier = [alert for alert, ids in self._resolved if not ports.isdisjoint(ids)]
        alert = Alert(
            id=new_id(now),
            kind=head.kind,
            severity=head.severity,
            current_severity=head.severity,
            began_at=min(fault.began_at, self._waiting[min(fault.keys)]),
            opened_at=now,
            updated_at=now,
            fabric=view.fabric.name,
            culprit=head.culprit.place,
            summary=head.summary,
            action=head.action,
            evidence=evidence.of_earlier(earlier[-MAX_EARLIER:]),
        )
        active = self.active[alert.id] = ActiveAlert(alert, Tracking(), worst_at=now)
        describe(active, view, fault, head)
        track(active, fault, head)
        self._tell(view, active, "opened", alert.summary)
        return active

    def _merge(self, view: View, fault: Fault, open_alerts: set[ActiveAlert]) -> ActiveAlert:
        """If several alerts prove to be one fault, the first keeps it."""
        first, *later = sorted(
            open_alerts, key=lambda active: (active.alert.opened_at, active.alert.id)
        )
        for active in later if fault.head.opens else ():
            _absorb(first, _marks(active.alert.kind, active.tracking.keys))
            self._supersede(view, active, first)
        return first

    def _follow(self, view: View, active: ActiveAlert, fault: Fault) -> bool:
        """Return whether the fault still is what the alert says."""
        alert, head = active.alert, _speaker(active.alert, fault)
        if head is None:
            return False
        active.tracking.quiet_since = None
        if not head.opens:
            return True
        if (_says_less(alert, head) and not alert.stale) or _is_a_lull(active, fault, view.now):
            add_victims(active, view, victims_of(fault))  # it keeps its words, but may still spread
            return True
        # Minutes of back-pressure show for some readings after their cause has gone.
        for symptom in (each for each in fault.symptoms if each.head.kind in _CHRONIC):
            _absorb(active, _marks(symptom.head.kind, symptom.keys))
        head, severity = _keeping_culprit(alert, head), fault.head.severity
        event = None
        if (head.kind, head.culprit.place) != (alert.kind, alert.culprit):
            event = "sharpened"
        if SEVERITY_ORDER[severity] > SEVERITY_ORDER[alert.current_severity]:
            event = "escalated"
        elif severity != alert.current_severity:
            event = event or "eased"
        alert.current_severity = severity
        alert.severity = max(alert.severity, severity, key=SEVERITY_ORDER.__getitem__)
        stale = (
            not any(view.knows(*basis) for basis in head.inputs) and head.kind != "monitoring_gap"
        )
        grown = not fault.keys.issubset(active.tracking.keys)
        if event or grown or stale != alert.stale or view.now - active.told_at >= REFRESH_SECONDS:
            alert.stale = stale
            describe(active, view, fault, head)
            track(active, fault, head)
            self._tell(view, active, event, alert.summary)
        return True

    def _fade(self, view: View, active: ActiveAlert) -> None:
        """Follow an alert whose fault is not found. Only fresh data can show it mended."""
        tracking = active.tracking
        stale = bool(tracking.rests_on) and not can_see_recovery(view, active)
        if stale and has_retired_ports(view, active):
            self._close(view, active, "expired", "Its data stopped for good; nobody saw it mended")
            return
        if stale != active.alert.stale:
            active.alert.stale = stale
            self._tell(view, active, None, "")
        if stale:
            tracking.quiet_since = None
            return
        tracking.quiet_since = tracking.quiet_since or view.now
        quiet = view.now - tracking.quiet_since
        if quiet < tracking.clear_after:
            return
        if quiet >= RELAPSE_SECONDS or not self._is_relapse(active.alert):
            self._close(view, active, "mended", "The fault has cleared")

    def _is_relapse(self, alert: Alert) -> bool:
        """A storm that comes and goes would otherwise page each time."""
        return alert.kind in STORMS and any(
            (earlier.kind, earlier.culprit) == (alert.kind, alert.culprit)
            and alert.opened_at - (earlier.resolved_at or 0) <= RELAPSE_SECONDS
            for earlier, _ in self._resolved
        )

    def _close(self, view: View, active: ActiveAlert, resolution: Resolution, text: str) -> None:
        alert = active.alert
        alert.state, alert.resolved_at, alert.stale = "resolved", view.now, False
        alert.resolution = resolution
        del self.active[alert.id]
        self._remember(alert, active.tracking)
        self._tell(view, active, "superseded" if resolution == "superseded" else "resolved", text)

    def _remember(self, alert: Alert, tracking: Tracking) -> None:
        if not alert.superseded_by:
            brief = copy.copy(alert)
            brief.evidence, brief.affected, brief.hosts, brief.timeline = [], [], [], []
            brief.members = []
            self._resolved.append((brief, frozenset(tracking.port_ids[:16])))

    def _tell(self, view: View, active: ActiveAlert, event: Any, text: str) -> None:
        alert = active.alert
        change = Change(time=view.now, event=event, text=text) if event else None
        if change:
            alert.timeline = [*alert.timeline[:1], *alert.timeline[1:][-MAX_CHANGES:], change]
        if event in growth.NEWS:
            active.tracking.announced_victims = alert.affected_count
        alert.updated_at = active.told_at = view.now
        alert.impact = self._impact_of(alert, view.now)
        self._updates.append(Update(copy.copy(alert), copy.copy(active.tracking), change))


def _rejoin(faults: list[Fault], by_key: dict[str, list[ActiveAlert]]) -> list[Fault]:
    """The parts of a shared fault keep their one alert while they are mended one by one.

    Back-pressure is different: where it comes apart, it has proved to have several sources.
    """
    parts: dict[ActiveAlert | Fault, list[Fault]] = {}
    merged: dict[
        ActiveAlert, ActiveAlert
    ] = {}  # a fault that spans two alerts joins the parts of both
    for fault in faults:
        kind = fault.head.kind
        open_alerts = [c for key in fault.keys for c in by_key.get(key, ()) if c.alert.kind == kind]
        if not open_alerts or fault.cause or KINDS[kind].family == "pressure":
            parts[fault] = [fault]
            continue
        first, *others = dict.fromkeys(merged.get(active, active) for active in open_alerts)
        parts.setdefault(first, []).append(fault)
        for other in others:
            parts[first] += parts.pop(other, [])
            merged = {c: first if to is other else to for c, to in merged.items()} | {other: first}
    return [join(each) if len(each) > 1 else each[0] for each in parts.values()]


def _match(
    faults: list[Fault], by_key: dict[str, list[ActiveAlert]]
) -> dict[Fault, set[ActiveAlert]]:
    """Return each fault's alerts. Of two of a kind with different onsets, the earlier keeps one."""
    own = {fault: {c for key in fault.keys for c in by_key.get(key, ())} for fault in faults}
    earliest: dict[tuple[ActiveAlert, str], float] = {}
    for fault in sorted((f for f in faults if own[f] and f.head.opens), key=lambda f: f.began_at):
        kind, began = fault.head.kind, fault.began_at
        own[fault] = {
            active
            for active in own[fault]
            if began - earliest.setdefault((active, kind), began) <= TOGETHER_SECONDS
        }
    return own


def _marks(kind: str, keys: Iterable[str]) -> set[str]:
    return {f"{kind} {key}" for key in keys}


def _absorb(active: ActiveAlert, marks: set[str]) -> None:
    active.tracking.absorbed = sorted({*active.tracking.absorbed, *marks})[:MAX_ABSORBED]


def _is_a_lull(active: ActiveAlert, fault: Fault, now: float) -> bool:
    """Whether the same trouble looks milder, but not yet for long enough to say so."""
    milder = SEVERITY_ORDER[fault.head.severity] < SEVERITY_ORDER[active.alert.current_severity]
    if active.worst_at is None or not milder:
        active.worst_at = now
    return milder and fault.head.kind == active.alert.kind and now - active.worst_at < EASE_SECONDS


def _says_less(alert: Alert, head: Finding) -> bool:
    """As back-pressure ebbs, the last of a device's ports to show it is no better culprit."""
    on_device = alert.culprit == Place(head.culprit.place.device) != head.culprit.place
    ebbing = on_device and KINDS[head.kind].family == "pressure"
    return head.kind == alert.kind and (head.vague or ebbing)


def _keeping_culprit(alert: Alert, head: Finding) -> Finding:
    """Where many are alike at fault, the worst changes with every reading."""
    if head.kind == alert.kind and head.interchangeable:
        alike = head.ports if isinstance(head.culprit, Port) else head.devices
        named = next((each for each in alike if each.place == alert.culprit), None)
        return replace(head, culprit=named) if named else head
    return head


def _speaker(alert: Alert, fault: Fault) -> Finding | None:
    """The finding that gives the alert its words, or None if what is left is another matter.

    A link that is back from an outage at half speed gets a new alert. One that is back but goes
    on flapping keeps its own.
    """
    head = fault.head
    same = [each for each in fault.findings if each.kind == alert.kind]
    if not head.opens:
        return head if same or {head.kind, alert.kind} == _CHRONIC else None
    if same and rank(head.severity, head.kind) <= rank(alert.severity, alert.kind):
        equals = [
            each
            for each in same
            if (each.opens, len(each.also)) >= (same[0].opens, len(same[0].also))
        ]
        return next((each for each in equals if each.culprit.place == alert.culprit), same[0])
    new, old = rank(head.severity, head.kind), rank(alert.severity, alert.kind)
    return head if new[0] >= old[0] or new[1] >= old[1] else None
