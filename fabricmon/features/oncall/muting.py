"""Decide what mutes each alert: a silence, a maintenance window, or a known issue."""

from collections.abc import Callable, Mapping

import sqlalchemy as sa

from fabricmon.detect.alert import Alert
from fabricmon.detect.finding import Subject
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.features.oncall import known_issues
from fabricmon.features.oncall.condition import LINK_KINDS, worsening
from fabricmon.features.oncall.journal import Journal
from fabricmon.features.oncall.known_issues import KnownIssue
from fabricmon.features.oncall.silence_matcher import SilenceMatcher
from fabricmon.features.oncall.silences import Silence
from fabricmon.storage import log
from fabricmon.storage.sql import upsert
from fabricmon.storage.tables import muted_alerts

IssueIndex = dict[tuple[str, Place | None], KnownIssue]  # by fabric and place


class Muting:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.silences: list[Silence] = []
        self.issues: list[KnownIssue] = []
        self.matchers: dict[tuple[str, str], SilenceMatcher] = {}  # by silence and fabric
        self._by_fabric: dict[str, list[SilenceMatcher]] = {}
        self._by_end: IssueIndex = {}
        self._by_shared_link: IssueIndex = {}  # the links that shared a known link's alert
        self._indexed: tuple[object, ...] = ()
        self._worsened: set[str] = set()  # ended here, and perhaps not yet in the database

    def load(self, silences: list[Silence], issues: list[KnownIssue]) -> None:
        unchanged = {each: each for each in self.silences}  # these have parsed their patterns
        self.silences, self.issues = [unchanged.get(each, each) for each in silences], issues
        self._worsened &= {issue.id for issue in issues}

    def active_issues(self, now: float) -> list[KnownIssue]:
        return [i for i in self.issues if i.expires_at > now and i.id not in self._worsened]

    def advance(
        self, fabrics: Mapping[str, Fabric], is_unclosed: Callable[[Silence, str], bool], now: float
    ) -> bool:
        """Bring the matchers up to date, and return whether any alert may be muted differently.

        A maintenance window stays in force past its end, while it `is_unclosed` on a fabric.
        """
        matchers = {}
        for silence in self.silences:
            for name in filter(silence.fabrics.allows, fabrics) if silence.starts_at <= now else ():
                if now < silence.ends_at or is_unclosed(silence, name):
                    matcher = self.matchers.get((silence.id, name))
                    if not matcher or matcher.silence != silence or matcher.outdated:
                        matcher = SilenceMatcher(silence, fabrics[name])
                    matchers[silence.id, name] = matcher
        changed, self.matchers = matchers != self.matchers, matchers
        if changed:
            self._by_fabric = {}
            for (_, name), matcher in matchers.items():
                self._by_fabric.setdefault(name, []).append(matcher)
        return self._index(self.active_issues(now), fabrics) or changed

    def _index(self, issues: list[KnownIssue], fabrics: Mapping[str, Fabric]) -> bool:
        layouts = [fabric.layout for fabric in fabrics.values()] if issues else []
        state = ([issue.id for issue in issues], layouts)
        if state == self._indexed:
            return False
        self._indexed, self._by_end, self._by_shared_link = state, {}, {}
        for issue in issues:
            self._by_end[issue.fabric, issue.place] = issue
            if fabric := fabrics.get(issue.fabric):
                port = fabric.ports.find_port(issue.device, issue.port) if issue.port else None
                for end in port.ends if port else ():
                    self._by_end[issue.fabric, end.place] = issue
                for shared in filter(None, map(fabric.ports.by_id.get, issue.condition.port_ids)):
                    self._by_shared_link[issue.fabric, shared.place] = issue
        return True

    def reason(self, alert: Alert, others: list[Subject], now: float) -> str | None:
        """Return what mutes an alert, if anything. The `others` at fault must all be covered."""
        matchers = self._by_fabric.get(alert.fabric, [])
        culprit = matchers[0].fabric.ports.find(alert.culprit) if matchers else None
        matcher = next((m for m in matchers if m.covers_culprit(alert, culprit, others)), None)
        issue = self._issue_at(alert, alert.culprit) or self._issue_at(alert, alert.far_end)
        issue = issue or self._inherited_issue(alert)
        if not (matcher or issue):
            return None
        unknown = (each for each in others if not self._is_known(alert, each, issue))
        left = next((s for s in unknown if not any(m.covers(alert, s) for m in matchers)), None)
        # A silence comes first: what happens to a known link during work on it is no worsening.
        if matcher:
            return None if left else matcher.silence.reason
        assert issue
        how = f"it has spread to {left.place}" if left else worsening(issue.condition, alert)
        if not how:
            return issue.reason
        self._worsened.add(issue.id)
        because = f"worsened: {how}"
        self._journal.add(lambda c: known_issues.end(c, issue.id, because, log.SYSTEM, now))
        return None

    def _issue_at(self, alert: Alert, place: Place | None) -> KnownIssue | None:
        issue = self._by_end.get((alert.fabric, place)) if alert.kind in LINK_KINDS else None
        return issue if issue and issue.id not in self._worsened else None

    def _inherited_issue(self, alert: Alert) -> KnownIssue | None:
        """Find the issue of a link that is mended, and whose alert now names another link."""
        issue = self._by_shared_link.get((alert.fabric, alert.culprit))
        same_alert = issue and alert.opened_at <= issue.created_at
        return self._issue_at(alert, issue.place) if issue and same_alert else None

    def _is_known(self, alert: Alert, subject: Subject, issue: KnownIssue | None) -> bool:
        """Return whether it has its own issue, or was at fault when the culprit's was made."""
        ends = subject.ends if isinstance(subject, Port) else []
        before = issue.condition.port_ids if issue else []
        return bool(self._issue_at(alert, subject.place)) or any(end.id in before for end in ends)

    def record(self, alert_id: str, reason: str | None, now: float) -> None:
        """Store what now mutes an alert, and log the change."""

        def apply(connection: sa.Connection) -> None:
            if reason:
                upsert(connection, muted_alerts, [{"alert_id": alert_id, "reason": reason}])
                log.append(connection, now, log.SYSTEM, "alert.muted", alert_id, by=reason)
            else:
                connection.execute(muted_alerts.delete().where(muted_alerts.c.alert_id == alert_id))
                log.append(connection, now, log.SYSTEM, "alert.unmuted", alert_id)

        self._journal.add(apply)
