"""Decide what mutes each alert: a silence, a maintenance window, or a known link."""

from collections.abc import Callable, Mapping

import sqlalchemy as sa

from fabricmon.detect.alert import Alert
from fabricmon.detect.finding import Subject
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.features.oncall import known
from fabricmon.features.oncall.condition import LINK_KINDS, worsening
from fabricmon.features.oncall.cover import Cover, applies_to
from fabricmon.features.oncall.journal import Journal
from fabricmon.features.oncall.known import Mark
from fabricmon.features.oncall.silences import Silence
from fabricmon.storage import log
from fabricmon.storage.sql import upsert
from fabricmon.storage.tables.oncall import muted_alerts


class Muting:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.silences: list[Silence] = []
        self.marks: list[Mark] = []
        self.covers: dict[tuple[str, str], Cover] = {}  # by silence and fabric; those in force
        self._by_fabric: dict[str, list[Cover]] = {}
        self._by_end: dict[tuple[str, Place | None], Mark] = {}
        self._by_sharer: dict[tuple[str, Place | None], Mark] = {}  # links in a marked one's alert
        self._indexed: tuple[object, ...] = ()
        self._worsened: set[str] = set()  # ended here, and perhaps not yet in the database

    def load(self, silences: list[Silence], marks: list[Mark]) -> None:
        unchanged = {each: each for each in self.silences}  # these have parsed their patterns
        self.silences, self.marks = [unchanged.get(each, each) for each in silences], marks
        self._worsened &= {mark.id for mark in marks}

    def active_marks(self, now: float) -> list[Mark]:
        return [m for m in self.marks if m.expires_at > now and m.id not in self._worsened]

    def advance(
        self, fabrics: Mapping[str, Fabric], lingers: Callable[[Silence, str], bool], now: float
    ) -> bool:
        """Return whether any alert may be muted differently. An ended silence may `linger`."""
        covers = {}
        for silence in self.silences:
            for name in fabrics if silence.starts_at <= now else ():
                if (now < silence.ends_at or lingers(silence, name)) and applies_to(silence, name):
                    cover = self.covers.get((silence.id, name))
                    usable = cover and cover.silence == silence and not cover.outdated
                    covers[silence.id, name] = (usable and cover) or Cover(silence, fabrics[name])
        changed, self.covers = covers != self.covers, covers
        if changed:
            self._by_fabric = {}
            for (_, name), cover in covers.items():
                self._by_fabric.setdefault(name, []).append(cover)
        return self._index(self.active_marks(now), fabrics) or changed

    def _index(self, marks: list[Mark], fabrics: Mapping[str, Fabric]) -> bool:
        layouts = [fabric.layout for fabric in fabrics.values()] if marks else []
        state = ([mark.id for mark in marks], layouts)
        if state == self._indexed:
            return False
        self._indexed, self._by_end, self._by_sharer = state, {}, {}
        for mark in marks:
            fabric = fabrics.get(mark.fabric)
            port = fabric.ports.find_port(mark.device, mark.port) if fabric and mark.port else None
            for place in (mark.place, *(end.place for end in (port.ends if port else ()))):
                self._by_end[mark.fabric, place] = mark
            for number in mark.condition.port_ids:
                if fabric and (sharer := fabric.ports.by_id.get(number)):
                    self._by_sharer[mark.fabric, sharer.place] = mark
        return True

    def reason(self, alert: Alert, others: list[Subject], now: float) -> str | None:
        """The `others` at fault must each be covered too, by whichever silence or mark."""
        covers = self._by_fabric.get(alert.fabric, [])
        culprit = covers[0].fabric.ports.find(alert.culprit) if covers else None
        cover = next((c for c in covers if c.takes_culprit(alert, culprit, others)), None)
        mark = self._mark(alert, alert.culprit) or self._mark(alert, alert.far_end)
        mark = mark or self._inherited_mark(alert)
        if not (cover or mark):
            return None
        unknown = (each for each in others if not self._is_known(alert, each, mark))
        left = next((s for s in unknown if not any(c.takes(alert, s) for c in covers)), None)
        # A silence comes first: what happens to a known link during work on it is no worsening.
        if cover:
            return None if left else cover.silence.reason
        assert mark
        how = f"it has spread to {left.place}" if left else worsening(mark.condition, alert)
        if not how:
            return mark.reason
        self._worsened.add(mark.id)
        self._journal.add(lambda c: known.end(c, mark.id, f"worsened: {how}", log.SYSTEM, now))
        return None

    def _mark(self, alert: Alert, place: Place | None) -> Mark | None:
        mark = self._by_end.get((alert.fabric, place))
        return mark if mark and alert.kind in LINK_KINDS and mark.id not in self._worsened else None

    def _inherited_mark(self, alert: Alert) -> Mark | None:
        """Once the marked link is mended, its alert names another that shared it."""
        mark = self._by_sharer.get((alert.fabric, alert.culprit))
        same_alert = mark and alert.opened_at <= mark.created_at
        return self._mark(alert, mark.place) if mark and same_alert else None

    def _is_known(self, alert: Alert, subject: Subject, mark: Mark | None) -> bool:
        """It has a mark of its own, or was at fault already when the culprit got its `mark`."""
        ends = subject.ends if isinstance(subject, Port) else []
        before = mark.condition.port_ids if mark else []
        return bool(self._mark(alert, subject.place)) or any(end.id in before for end in ends)

    def record(self, alert_id: str, reason: str | None, now: float) -> None:
        def apply(connection: sa.Connection) -> None:
            if reason:
                upsert(connection, muted_alerts, [{"alert_id": alert_id, "reason": reason}])
                log.append(connection, now, log.SYSTEM, "alert.muted", alert_id, by=reason)
            else:
                connection.execute(muted_alerts.delete().where(muted_alerts.c.alert_id == alert_id))
                log.append(connection, now, log.SYSTEM, "alert.unmuted", alert_id)

        self._journal.add(apply)
