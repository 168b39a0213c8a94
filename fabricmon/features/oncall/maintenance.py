"""Open and close maintenance windows on the fabrics of this hub."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from fabricmon.detect.engine import Watched
from fabricmon.detect.view import View
from fabricmon.fabric.health.port_limits import LimitsFor
from fabricmon.fabric.pace import overdue_after
from fabricmon.fabric.ports import DOWN_STATES, Port
from fabricmon.fabric.record import downs
from fabricmon.fabric.table import Array
from fabricmon.features.oncall import silences
from fabricmon.features.oncall.journal import Journal
from fabricmon.features.oncall.post_check import Baseline, PostCheck, compare
from fabricmon.features.oncall.silence_matcher import SilenceMatcher
from fabricmon.features.oncall.silences import Silence
from fabricmon.features.oncall.window_plans import Key
from fabricmon.storage import log
from fabricmon.storage.sql import upsert
from fabricmon.storage.tables import maintenance, planned_downtime

MAX_SETTLING = 120.0
STEADY_FOR = 300.0  # a link that has dropped since then may really be flapping
# A window that is limited to any other kind plans no downtime.
_DOWNTIME_KINDS = (None, "device_down", "link_down", "link_flap")


@dataclass(frozen=True)
class ClosedWindow:
    silence: Silence
    fabric: str
    post_check: PostCheck

    def store(self, connection: sa.Connection) -> None:
        key, check = self.silence.id, self.post_check
        row = {"silence_id": key, "fabric": self.fabric, "before": ""}
        upsert(connection, maintenance, [row | {"closing": msgspec.json.encode(check).decode()}])
        silences.cut_downtime(connection, self.silence)
        detail: dict[str, Any] = {"fabric": self.fabric, "links": check.links}
        detail.update(check.counts.items())
        log.append(connection, check.closed_at, log.SYSTEM, "maintenance.closed", key, **detail)


@dataclass
class MaintenanceWindow:
    before: Baseline
    matcher: SilenceMatcher | None = None  # the one that `before` is up to date with
    settled_at: float | None = None
    unplugged: set[Port] = field(default_factory=set)  # as its plan has removed their links


class Maintenance:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._open: dict[Key, MaintenanceWindow] = {}
        self._closed: set[Key] = set()

    def restore(self, connection: sa.Connection, current: list[Silence]) -> None:
        ids = maintenance.c.silence_id.in_([each.id for each in current if each.maintenance])
        for row in connection.execute(maintenance.select().where(ids)):
            if row.closing:
                self._closed.add((row.silence_id, row.fabric))
            else:
                self._open[row.silence_id, row.fabric] = MaintenanceWindow(
                    Baseline.decode(row.before)
                )

    def is_unclosed(self, silence: Silence, fabric: str) -> bool:
        """Return whether a window still has to be closed. One that was called off never opened."""
        began = silence.starts_at < silence.ends_at or (silence.id, fabric) in self._open
        return silence.maintenance and began and (silence.id, fabric) not in self._closed

    def advance(
        self,
        matchers: Mapping[Key, SilenceMatcher],
        with_plan: Container[Key],
        watched: Mapping[str, Watched],
        limits_for: LimitsFor,
        now: float,
    ) -> list[ClosedWindow]:
        """Open and close windows. Return those that have just closed and covered some link."""
        closed = []
        for key, matcher in matchers.items():
            silence = matcher.silence
            if not silence.maintenance or key in self._closed:
                continue
            view = View(matcher.fabric, now)
            window = self._update_baseline(key, matcher, view)
            if now >= silence.ends_at:
                post_check = self._settle(
                    window, silence, key in with_plan, view, watched[key[1]], limits_for
                )
                if post_check:
                    self._closed.add(key)
                    if len(self._open.pop(key).before.id):
                        closed.append(ClosedWindow(silence, key[1], post_check))
                        self._journal.add(closed[-1].store)
        return closed

    def _update_baseline(self, key: Key, matcher: SilenceMatcher, view: View) -> MaintenanceWindow:
        """Note the ports that have come under the window, as they are now."""
        silence, window = matcher.silence, self._open.get(key)
        if window and window.matcher is matcher:
            return window
        known = window.before.id if window else np.zeros(0, np.int64)
        rows = matcher.rows[~np.isin(view.table.id[matcher.rows], known)]
        new = Baseline.take(view, rows, silence.starts_at)
        window = self._open[key] = window or MaintenanceWindow(
            Baseline.take(view, rows[:0], view.now)
        )
        window.matcher = matcher
        if len(rows):
            before = window.before = window.before.join(new)
            self._journal.add(
                lambda connection: _store(connection, silence, key[1], before, new.id)
            )
        return window

    def _settle(
        self,
        window: MaintenanceWindow,
        silence: Silence,
        has_plan: bool,
        view: View,
        watched: Watched,
        limits_for: LimitsFor,
    ) -> PostCheck | None:
        """Return the post-check once it is final. A link gets one more reading to come back."""
        if window.settled_at is None:
            rows = window.before.rows(view)
            _forget_planned_drops(view, rows, silence)
            intervals = view.table.interval[rows[np.isfinite(view.table.heard[rows])]]
            wait = min(overdue_after(float(intervals.max(initial=0))), MAX_SETTLING)
            window.settled_at = view.now + wait
        elif view.now < window.settled_at:
            return None
        before = window.before
        if has_plan:
            rows = before.rows(view)
            dark = _left_out(view, rows[before.in_use > 0])
            if removed := [port for port in dark if port not in window.unplugged]:
                window.unplugged.update(end for port in removed for end in port.ends)
                watched.unplug(removed, "The new plan has no such link", view.now)
            still_wanted = (view.table.seen_up | view.far(view.table.seen_up))[rows]
            in_use = ((before.in_use > 0) & still_wanted) | view.table.planned[rows]
            before = replace(before, in_use=in_use)
        alerts, limits = watched.tracker.active.values(), limits_for(view.fabric)
        post_check = compare(view, before, alerts, silence.starts_at, limits, has_plan)
        return post_check if view.now >= window.settled_at or not post_check.problems else None


def _store(
    connection: sa.Connection, silence: Silence, fabric: str, before: Baseline, new_ids: Array
) -> None:
    key = {"silence_id": silence.id, "fabric": fabric}
    upsert(connection, maintenance, [key | {"before": before.encode()}])
    if silence.kind in _DOWNTIME_KINDS:
        span = {"starts_at": silence.starts_at, "ends_at": silence.ends_at}
        rows = [key | span | {"port_id": int(number)} for number in new_ids.tolist()]
        upsert(connection, planned_downtime, rows)


def _left_out(view: View, rows: Array) -> list[Port]:
    """Return the dark ports that the plan leaves out, although it covers their switch."""
    planned = view.table.planned
    switches = {port.device for port in view.ports(planned & ~view.table.on_host)}
    return [
        port
        for port in view.fabric.ports.at(rows)
        if port.state in DOWN_STATES and not any(planned[end.row] for end in port.ends)
        if any(end.device in switches for end in port.ends)
    ]


def _forget_planned_drops(view: View, rows: Array, silence: Silence) -> None:
    """Forget the drops within a window, so that the work does not count as flapping."""
    if silence.kind not in (None, "link_flap"):
        return
    for port in view.fabric.ports.at(rows[view.table.down_count[rows] > 0]):
        drops = [time for end in port.ends for time in end.downs]
        if drops and silence.starts_at <= min(drops) and max(drops) <= view.now - STEADY_FOR:
            downs.forget_downs(view.fabric, port)


def post_checks(connection: sa.Connection, ids: Iterable[str]) -> dict[Key, PostCheck | None]:
    """Return each window's post-check on each fabric, or None where it is still open."""
    query = sa.select(maintenance.c.silence_id, maintenance.c.fabric, maintenance.c.closing)
    rows = connection.execute(query.where(maintenance.c.silence_id.in_(list(ids))))
    return {
        (silence_id, fabric): text and msgspec.json.decode(text, type=PostCheck)
        for silence_id, fabric, text in rows
    }
