"""Open and close maintenance windows on the fabrics of this hub."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from fabricmon.detect.engine import Watched
from fabricmon.detect.view import View
from fabricmon.fabric.pace import overdue_after
from fabricmon.fabric.record import downs
from fabricmon.fabric.table import Array
from fabricmon.features.oncall import silences
from fabricmon.features.oncall.closing import Baseline, Closing, compare
from fabricmon.features.oncall.cover import Cover
from fabricmon.features.oncall.journal import Journal
from fabricmon.features.oncall.silences import Silence
from fabricmon.storage import log
from fabricmon.storage.sql import upsert
from fabricmon.storage.tables.oncall import maintenance, planned_downtime

LONGEST_SETTLING = 120.0
STEADY_FOR = 300.0  # a link that has dropped since then may really be flapping
# A window that is limited to any other kind plans no downtime.
_DOWNTIME_KINDS = (None, "device_down", "link_down", "link_flap")

Key = tuple[str, str]  # a silence's id, and a fabric


@dataclass
class Window:
    before: Baseline
    cover: Cover | None = None  # the one that `before` is up to date with
    settled_at: float | None = None


class Maintenance:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._open: dict[Key, Window] = {}
        self._closed: set[Key] = set()

    def restore(self, connection: sa.Connection, current: list[Silence]) -> None:
        ids = maintenance.c.silence_id.in_([each.id for each in current if each.maintenance])
        for row in connection.execute(maintenance.select().where(ids)):
            if row.closing:
                self._closed.add((row.silence_id, row.fabric))
            else:
                self._open[row.silence_id, row.fabric] = Window(Baseline.decode(row.before))

    def lingers(self, silence: Silence, fabric: str) -> bool:
        """A window holds until it is closed. One that was called off never opened."""
        began = silence.starts_at < silence.ends_at or (silence.id, fabric) in self._open
        return silence.maintenance and began and (silence.id, fabric) not in self._closed

    def advance(
        self, covers: Mapping[Key, Cover], watched: Mapping[str, Watched], now: float
    ) -> list[tuple[Silence, str, Closing]]:
        """Return the windows that have just closed on some link."""
        closed = []
        for key, cover in covers.items():
            silence = cover.silence
            if not silence.maintenance or key in self._closed:
                continue
            view = View(cover.fabric, now)
            window = self._take_in(key, cover, view)
            if now >= silence.ends_at:
                closing = self._settle(window, silence, view, watched[key[1]])
                if closing and self._close(key, silence, closing):
                    closed.append((silence, key[1], closing))
        return closed

    def _take_in(self, key: Key, cover: Cover, view: View) -> Window:
        """Note the ports that have come under the window, as they are now."""
        silence, window = cover.silence, self._open.get(key)
        if window and window.cover is cover:
            return window
        known = window.before.id if window else np.zeros(0, np.int64)
        rows = cover.rows[~np.isin(view.table.id[cover.rows], known)]
        new = Baseline.take(view, rows, silence.starts_at)
        window = self._open[key] = window or Window(Baseline.take(view, rows[:0], view.now))
        window.cover = cover
        if len(rows):
            before = window.before = window.before.join(new)
            self._journal.add(
                lambda connection: _store(connection, silence, key[1], before, new.id)
            )
        return window

    def _settle(
        self, window: Window, silence: Silence, view: View, watched: Watched
    ) -> Closing | None:
        """Before a link is listed, it gets one more reading in which to be back."""
        if window.settled_at is None:
            rows = window.before.rows(view)
            _excuse_drops(view, rows, silence)
            intervals = view.table.interval[rows[np.isfinite(view.table.heard[rows])]]
            wait = min(overdue_after(float(intervals.max(initial=0))), LONGEST_SETTLING)
            window.settled_at = view.now + wait
        elif view.now < window.settled_at:
            return None
        closing = compare(view, window.before, watched.tracker.active.values(), silence.starts_at)
        return closing if view.now >= window.settled_at or not closing.problems else None

    def _close(self, key: Key, silence: Silence, closing: Closing) -> bool:
        self._closed.add(key)
        if not len(self._open.pop(key).before.id):
            return False

        def apply(connection: sa.Connection) -> None:
            text = msgspec.json.encode(closing).decode()
            row = {"silence_id": silence.id, "fabric": key[1], "before": "", "closing": text}
            upsert(connection, maintenance, [row])
            silences.cut_downtime(connection, silence)
            detail: dict[str, Any] = {"fabric": key[1], "links": closing.links}
            detail.update(closing.counts.items())
            log.append(
                connection, closing.closed_at, log.SYSTEM, "maintenance.closed", key[0], **detail
            )

        self._journal.add(apply)
        return True


def _store(
    connection: sa.Connection, silence: Silence, fabric: str, before: Baseline, new_ids: Array
) -> None:
    key = {"silence_id": silence.id, "fabric": fabric}
    upsert(connection, maintenance, [key | {"before": before.encode()}])
    if silence.kind in _DOWNTIME_KINDS:
        span = {"starts_at": silence.starts_at, "ends_at": silence.ends_at}
        rows = [key | span | {"port_id": int(number)} for number in new_ids.tolist()]
        upsert(connection, planned_downtime, rows)


def _excuse_drops(view: View, rows: Array, silence: Silence) -> None:
    """A cable that was pulled three times in the window is no flapping link after it."""
    if silence.kind not in (None, "link_flap"):
        return
    for port in view.fabric.ports.at(rows[view.table.down_count[rows] > 0]):
        drops = [time for end in port.ends for time in end.downs]
        if drops and silence.starts_at <= min(drops) and max(drops) <= view.now - STEADY_FOR:
            downs.forget_downs(view.fabric, port)


def closings(connection: sa.Connection, ids: Iterable[str]) -> dict[Key, Closing | None]:
    """None for a window that is still open."""
    query = sa.select(maintenance.c.silence_id, maintenance.c.fabric, maintenance.c.closing)
    rows = connection.execute(query.where(maintenance.c.silence_id.in_(list(ids))))
    return {
        (silence_id, fabric): text and msgspec.json.decode(text, type=Closing)
        for silence_id, fabric, text in rows
    }
