"""Match each evaluation's faults with the open alerts, so that one fault keeps one alert."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fabricmon.detect.active import ActiveAlert, Tracking, Update, renamed
from fabricmon.detect.alert import SEVERITY_ORDER, Alert, Resolution, TimelineEvent
from fabricmon.detect.correlation import describe, members
from fabricmon.detect.correlation.failed_requests import find_cause
from fabricmon.detect.correlation.grouping import Fault, find_faults, join
from fabricmon.detect.correlation.shared_causes import inhibitors
from fabricmon.detect.finding import Finding, Subject
from fabricmon.detect.onsets import SPREADING_SECONDS, TOGETHER_SECONDS, Onsets
from fabricmon.detect.registry import KINDS, rank
from fabricmon.detect.subjects import (
    HARDWARE,
    SubjectStates,
    condition,
    has_fresh_input,
    subject_keys,
)
from fabricmon.detect.tracker import Tracker
from fabricmon.detect.view import View
from fabricmon.fabric.count.windows import MINUTES_KEPT
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Device, FormerName, Port

REFRESH_SECONDS = 30.0  # how often the figures of an alert that only goes on are brought up to date
EASE_SECONDS = 120.0  # a fault that hovers at a limit would otherwise page each time it crossed
MAX_ABSORBED = 256

ByKey = dict[str, list[ActiveAlert]]


class Correlator:
    """Turns the findings of one fabric into what its tracker is to open, change and close."""

    def __init__(self, tracker: Tracker) -> None:
        self.onsets = Onsets()
        self._tracker, self._states = tracker, SubjectStates()

    def update(self, view: View, findings: list[Finding]) -> None:
        by_key: ByKey = defaultdict(list)
        for active in self._tracker.active.values():
            for key in active.tracking.keys:
                by_key[key].append(active)
        findings = [each for each in findings if not self._file_under_cause(view, each, by_key)]
        self._states.advance(view, findings)
        for active in self._tracker.active.values():
            if KINDS[active.alert.kind].family in HARDWARE:
                findings += self._states.out_of_sight(view, active.tracking.keys)
        upheld, waiting = self._place(view, _rejoin(find_faults(view, findings), by_key), by_key)
        for active in list(self._tracker.active.values()):
            if active in upheld:
                self._states.hold(active.alert.kind, active.tracking.keys)
            else:
                self._fade(active, view.now)
        alerted = {key for each in self._tracker.active.values() for key in each.tracking.keys}
        self._states.settle(alerted, waiting)
        self._tracker.report_growth(view.now)

    def restore(self, stored: Iterable[tuple[Alert, Tracking]]) -> None:
        """Take up stored alerts, oldest first."""
        for alert, tracking in stored:
            self._tracker.restore(alert, tracking)
            self._states.dismiss(tracking.dismissed)
            if alert.state == "firing":
                tracking.quiet_since = None
                ports = [*tracking.port_ids, *tracking.victim_ids]
                self.onsets.restore(alert.kind, ports, alert.began_at)
                for last in (each for each in tracking.subjects if KINDS[each.kind].chronic):
                    # The minutes of signal behind it died with the daemon.
                    last.clear_after = max(last.clear_after, MINUTES_KEPT)
                self._states.restore(tracking.subjects, alert.opened_at)
            elif alert.resolved_at and not alert.superseded_by:
                self._states.note_end(alert.kind, tracking.keys, alert.resolved_at)

    def adopt(self, alert: Alert, tracking: Tracking, now: float, late: bool) -> list[Update]:
        """Take up an alert that another process could not store, and return what to store.

        If it comes `late`, this process may have raised its own alert for the fault. That one goes
        on, since it is the one that people have been able to see and acknowledge.
        """
        tracker, keys = self._tracker, set(tracking.keys)
        tracker.active.pop(alert.id, None)
        rivals = (each for each in tracker.active.values() if keys.intersection(each.tracking.keys))
        if late and alert.state == "firing" and (own := next(rivals, None)):
            tracker.restore(alert, tracking)
            tracker.supersede(tracker.active[alert.id], now, own)
            return tracker.take_updates()
        self.restore([(alert, tracking)])
        return [ActiveAlert(alert, tracking).as_update()]

    def follow_rename(self, device: Device, former: FormerName, now: float) -> None:
        """Keep the alerts of a renamed device. The next update sees their new culprit."""
        for active in self._tracker.active.values():
            if (tracking := renamed(active.tracking, device, former)) != active.tracking:
                active.tracking = tracking
                self._states.restore(tracking.subjects, active.alert.opened_at)
                self._tracker.report(active, now)

    def close_by_hand(self, active: ActiveAlert, text: str, now: float) -> None:
        """End an alert on an operator's word. Data that still shows its fault raises a new one."""
        self._dismiss(active, active.tracking.keys, now)
        self._close(active, now, "manual", text)

    def link_verified(self, port: Port, text: str, now: float) -> None:
        """End the alert of a link that has passed a test, unless other links still share it."""
        proven = {end.id for end in port.ends}
        for active in list(self._tracker.active.values()):
            tracking = active.tracking
            if KINDS[active.alert.kind].family != "link" or proven.isdisjoint(tracking.port_ids):
                continue
            if others := [number for number in tracking.port_ids if number not in proven]:
                tracking.port_ids = others
                members.clear_link(active, port)
                self._tracker.report(active, now)
            else:
                self._close(active, now, "mended", text)

    def _place(
        self, view: View, faults: list[Fault], by_key: ByKey
    ) -> tuple[set[ActiveAlert], set[str]]:
        """Give each fault to its alert. Return those upheld, and the keys that wait for one."""
        own = _match(faults, by_key)
        unmatched = set(self._tracker.active.values()).difference(*own.values())
        absorbing = [each for each in self._tracker.active.values() if each.tracking.absorbed]
        upheld, handled, waiting = set[ActiveAlert](), set[ActiveAlert](), set[str]()
        for fault in sorted(faults, key=lambda fault: fault.cause is not None):
            matched = (own[fault] | _mistaken(fault, own, unmatched)) - handled
            firing = [each for each in matched if each.alert.state == "firing"]
            if firing and all(_is_overtaken(each.alert, fault) for each in firing):
                active = self._open(view, fault, fault.head.began_at)
                upheld.add(active)
                for each in firing:
                    self._tracker.supersede(each, view.now, active)
            elif firing:
                active = self._merge(fault, firing, view.now)
                handled.add(active)
                if self._follow(view, active, fault):
                    upheld.add(active)
            elif self._is_news(view, fault, absorbing):
                since = self._states.pending_since(fault.keys, view.now)
                if view.now - since >= min(each.wait for each in fault.findings if each.opens):
                    upheld.add(self._open(view, fault, min(fault.began_at, since)))
                else:
                    waiting |= fault.keys
        return upheld, waiting

    def _file_under_cause(self, view: View, finding: Finding, by_key: ByKey) -> bool:
        """Record a momentary failure in the alert that explains it. Return whether there is one."""
        if not (KINDS[finding.kind].momentary and finding.opens and finding.last_event_at):
            return False
        keys, firing = subject_keys(finding), self._tracker.active
        own = {each for key in keys for each in by_key.get(key, ()) if each.alert.id in firing}
        own = {each for each in own if each.tracking.quiet_since is None}
        # Failures that already have an alert are not explained by what happens while they go on.
        times = [finding.began_at] if own else [finding.last_event_at, finding.began_at]
        causes = (find_cause(view, finding, time, firing.values()) for time in times)
        if not (cause := next(filter(None, causes), None)):
            return False
        for active in own:
            self._tracker.supersede(active, view.now, cause)
        if any(cause.tracking.dismissed.get(key, 0) < finding.last_event_at for key in keys):
            self._dismiss(cause, keys, view.now)
            describe.add_failure(cause.alert, finding)
            members.add_victims(cause, view, finding.victims)
            self._tracker.report(cause, view.now)
        return True

    def _dismiss(self, active: ActiveAlert, keys: Iterable[str], now: float) -> None:
        active.tracking.dismissed = active.tracking.dismissed | dict.fromkeys(keys, now)
        self._states.dismiss(active.tracking.dismissed)

    def _is_news(self, view: View, fault: Fault, absorbing: list[ActiveAlert]) -> bool:
        """Return whether a fault needs a new alert. What one has absorbed stays with that one."""
        if fault.cause or not fault.head.opens:
            return False
        marks, severity = _marks(fault.head.kind, fault.keys), SEVERITY_ORDER[fault.head.severity]
        return not self._states.is_dismissed(view, fault.findings, fault.keys) and not any(
            not marks.isdisjoint(active.tracking.absorbed)
            and SEVERITY_ORDER[active.alert.current_severity] >= severity
            for active in absorbing
        )

    def _open(self, view: View, fault: Fault, began_at: float) -> ActiveAlert:
        earlier = self._tracker.earlier_alerts({port.id for port in fault.head.ports})
        alert = describe.new_alert(view, fault.head, began_at, earlier)
        active = ActiveAlert(alert, Tracking(), worst_at=view.now)
        self._rewrite(view, active, fault, fault.head)
        self._tracker.open(active)
        return active

    def _merge(self, fault: Fault, firing: list[ActiveAlert], now: float) -> ActiveAlert:
        """Return the first of the alerts that prove to be one fault. It supersedes the others."""
        first, *later = sorted(firing, key=lambda each: (each.alert.opened_at, each.alert.id))
        for active in later if fault.head.opens else ():
            _absorb(first, _marks(active.alert.kind, active.tracking.keys))
            self._tracker.supersede(active, now, first)
        return first

    def _follow(self, view: View, active: ActiveAlert, fault: Fault) -> bool:
        """Bring an alert up to date. Return whether the fault still is what the alert says."""
        alert, head = active.alert, _lead_finding(active.alert, fault)
        if head is None:
            return False
        active.tracking.quiet_since = None
        if not head.opens:
            return True
        if (_says_less(alert, head) and not alert.stale) or _is_a_lull(active, fault, view.now):
            members.add_victims(active, view, members.victims_of(fault))  # it may still spread
            return True
        # Minutes of back-pressure show for some readings after their cause has gone.
        for symptom in (each for each in fault.symptoms if KINDS[each.head.kind].chronic):
            _absorb(active, _marks(symptom.head.kind, symptom.keys))
        head, severity = _keeping_culprit(alert, head), fault.head.severity
        event: TimelineEvent | None = None
        if (head.kind, head.culprit.place) != (alert.kind, alert.culprit):
            event = "sharpened"
        if SEVERITY_ORDER[severity] > SEVERITY_ORDER[alert.current_severity]:
            event = "escalated"
        elif severity != alert.current_severity:
            event = event or "eased"
        alert.current_severity = severity
        alert.severity = max(alert.severity, severity, key=SEVERITY_ORDER.__getitem__)
        # A monitoring gap is about missing data, so that does not make it stale.
        stale = KINDS[head.kind].family != "watch" and not has_fresh_input(view, head)
        grown = not fault.keys.issubset(active.tracking.keys)
        if (
            event
            or grown
            or stale != alert.stale
            or view.now - active.reported_at >= REFRESH_SECONDS
        ):
            alert.stale = stale
            self._rewrite(view, active, fault, head)
            self._tracker.report(active, view.now, event, alert.summary)
        return True

    def _rewrite(self, view: View, active: ActiveAlert, fault: Fault, head: Finding) -> None:
        """Write the fault as it is now into the alert, and into what is stored beside it."""
        describe.describe(active.alert, view, fault, head)
        members.assign_roles(active, view, fault, head)
        tracking, findings = active.tracking, fault.findings
        tracking.keys = sorted(fault.keys)
        tracking.subjects = self._states.checkpoint(tracking.keys)
        tracking.port_ids = sorted({port.id for each in findings for port in each.ports})
        tracking.devices = sorted({device.name for each in findings for device in each.devices})
        tracking.inhibited_by = list(inhibitors(head))
        sharing = {
            frozenset(subject.place for subject in _hardware(each))
            for each in findings
            if each.opens
        }
        if KINDS[head.kind].family in HARDWARE and len(sharing) > 1:
            names = (place.device for places in sharing for place in places)
            tracking.ever_shared = sorted({*tracking.ever_shared, *names})

    def _fade(self, active: ActiveAlert, now: float) -> None:
        """Have an alert whose fault is not found follow the states of its subjects."""
        alert, tracking = active.alert, active.tracking
        phase = self._states.phase(alert.kind, tracking.keys)
        if phase == "expired":
            self._close(active, now, "expired", "Its data stopped for good; nobody saw it mended")
            return
        quiet = phase in ("clearing", "mended")
        tracking.quiet_since = (tracking.quiet_since or now) if quiet else None
        if phase == "mended":
            self._close(active, now, "mended", "The fault has cleared")
        elif alert.stale != (phase == "stale"):
            alert.stale = phase == "stale"
            self._tracker.report(active, now)

    def _close(self, active: ActiveAlert, now: float, resolution: Resolution, text: str) -> None:
        self._states.note_end(active.alert.kind, active.tracking.keys, now)
        self._tracker.close(active, now, resolution, text)


def _rejoin(faults: list[Fault], by_key: ByKey) -> list[Fault]:
    """Join the faults that are left of a shared one, so that they keep its alert.

    Back-pressure is different: where it comes apart, it has proved to have several sources.
    """
    groups: dict[ActiveAlert | Fault, list[Fault]] = {}
    merged: dict[ActiveAlert, ActiveAlert] = {}  # a fault that spans two alerts joins their groups
    for fault in faults:
        kind = fault.head.kind
        alerts = [a for key in fault.keys for a in by_key.get(key, ()) if a.alert.kind == kind]
        if not alerts or fault.cause or KINDS[kind].family == "pressure":
            groups[fault] = [fault]
            continue
        first, *others = dict.fromkeys(merged.get(each, each) for each in alerts)
        groups.setdefault(first, []).append(fault)
        for other in others:
            groups[first] += groups.pop(other, [])
            merged = {a: first if to is other else to for a, to in merged.items()} | {other: first}
    return [join(each) if len(each) > 1 else each[0] for each in groups.values()]


def _match(faults: list[Fault], by_key: ByKey) -> dict[Fault, set[ActiveAlert]]:
    """Return each fault's alerts. Of two of a kind with different onsets, the earlier keeps one."""
    own = {fault: {a for key in fault.keys for a in by_key.get(key, ())} for fault in faults}
    earliest: dict[tuple[ActiveAlert, str], float] = {}
    for fault in sorted((f for f in faults if own[f] and f.head.opens), key=lambda f: f.began_at):
        kind, began = fault.head.kind, fault.began_at
        own[fault] = {
            active
            for active in own[fault]
            if began - earliest.setdefault((active, kind), began) <= TOGETHER_SECONDS
        }
    return own


def _mistaken(
    fault: Fault, own: dict[Fault, set[ActiveAlert]], unmatched: set[ActiveAlert]
) -> set[ActiveAlert]:
    """Return the alerts that were raised for what now proves to be a symptom of this fault."""
    if fault.cause or not fault.head.opens:
        return set()
    found = {active for symptom in fault.symptoms for active in own[symptom]}
    if inhibited := [a for a in unmatched if fault.head.kind in a.tracking.inhibited_by]:
        reach = {port.id for port in fault.reach}
        found.update(a for a in inhibited if not reach.isdisjoint(a.tracking.port_ids))
    began = min([fault.began_at, *(active.alert.began_at for active in own[fault])])
    # What began well before it is a fault of its own.
    return {active for active in found if active.alert.began_at >= began - TOGETHER_SECONDS}


def _is_overtaken(alert: Alert, fault: Fault) -> bool:
    """Return whether a sudden fault has struck ports that have long had a chronic alert.

    It needs an alert of its own, since people have already judged the old one, or silenced it.
    """
    head = fault.head
    if fault.cause or not head.opens or head.wait or KINDS[head.kind].chronic:
        return False
    return KINDS[alert.kind].chronic and head.began_at - alert.opened_at > SPREADING_SECONDS


def _hardware(finding: Finding) -> Sequence[Subject]:
    return finding.ports or finding.devices


def _marks(kind: str, keys: Iterable[str]) -> set[str]:
    return {f"{kind} {key}" for key in keys}


def _absorb(active: ActiveAlert, marks: set[str]) -> None:
    active.tracking.absorbed = sorted({*active.tracking.absorbed, *marks})[:MAX_ABSORBED]


def _is_a_lull(active: ActiveAlert, fault: Fault, now: float) -> bool:
    """Return whether the same fault looks milder, but not yet for long enough to say so."""
    milder = SEVERITY_ORDER[fault.head.severity] < SEVERITY_ORDER[active.alert.current_severity]
    if active.worst_at is None or not milder:
        active.worst_at = now
    return milder and fault.head.kind == active.alert.kind and now - active.worst_at < EASE_SECONDS


def _says_less(alert: Alert, head: Finding) -> bool:
    """Return whether the finding names a worse culprit than the alert has.

    As back-pressure ebbs, the last of a device's ports to show it is no better than the device.
    """
    on_device = alert.culprit == Place(head.culprit.place.device) != head.culprit.place
    ebbing = on_device and KINDS[head.kind].family == "pressure"
    return head.kind == alert.kind and (head.vague or ebbing)


def _keeping_culprit(alert: Alert, head: Finding) -> Finding:
    """Keep the alert's culprit where many are alike, since the worst changes with every reading."""
    if head.kind == alert.kind and head.interchangeable:
        alike = head.ports if isinstance(head.culprit, Port) else head.devices
        named = next((each for each in alike if each.place == alert.culprit), None)
        return replace(head, culprit=named) if named else head
    return head


def _lead_finding(alert: Alert, fault: Fault) -> Finding | None:
    """Return the finding that gives the alert its words, or None if what is left is another matter.

    A link that is back from an outage at half speed gets a new alert. One that is back but goes
    on flapping keeps its own.
    """
    head = fault.head
    same = [each for each in fault.findings if each.kind == alert.kind]
    if not head.opens:
        return head if same or condition(head.kind) == condition(alert.kind) else None
    new, old = rank(head.severity, head.kind), rank(alert.severity, alert.kind)
    if same and new <= old:
        best = same[0].opens, len(same[0].also)
        equals = (each for each in same if (each.opens, len(each.also)) >= best)
        return next((each for each in equals if each.culprit.place == alert.culprit), same[0])
    return head if new[0] >= old[0] or new[1] >= old[1] else None
