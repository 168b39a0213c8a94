"""How often links dropped, and how long they were down or slow. What was planned stands apart."""

import json

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.downtime import Downtime
from fabricmon.features.reports.groups import Group
from fabricmon.features.reports.request import Row
from fabricmon.features.reports.sheet import Sheet, Window, share
from fabricmon.features.reports.stored import among, with_twins
from fabricmon.storage.tables.reports import events

FULL_AVAILABILITY_PROOF = 0.95  # a link seen up for less of its time is not said to have 100%


class Flaps(Sheet):
    """Where a group has both ends of a link, they are taken as one, and either may watch it."""

    fields = (
        *("status", "availability", "flaps", "flaps_across_gaps", "planned_flaps", "excused_flaps"),
        *("down_seconds", "planned_down_seconds", "shut_seconds", "degraded_seconds"),
        *("outage_seconds", "inferred_outage_seconds", "min_availability"),
        *("backdated", "backdated_flaps", "backdated_seconds"),
    )
    signals = ("link_downs",)

    def __init__(self, connection: sa.Connection, catalog: Catalog) -> None:
        super().__init__(connection, catalog)
        link_of = np.minimum(np.arange(len(self.members)), self.far_ends())
        self._time = time = Downtime(connection, catalog, self.watch, link_of)
        self.watched, self.present = map(time.of_links, (self.watched, self.present))
        self._load_drops(connection)

    def make_groups(self) -> list[Group]:
        groups = ([m for m in group if m.port.is_cable] for group in super().make_groups())
        return list(filter(None, groups))

    def _load_drops(self, connection: sa.Connection) -> None:
        catalog, (start, end) = self.catalog, self.request.window
        ids = with_twins(catalog, self.watch.ids.tolist())
        own = sa.select(events.c.port_id, events.c.time, events.c.excused, events.c.detail)
        own = own.filter_by(fabric=catalog.fabric, kind="down").where(among(events.c.port_id, ids))
        own = own.where(events.c.time >= max(start, catalog.kept_since), events.c.time < end)
        drops = []
        for port, time, excused, text in connection.execute(own).all():
            overlap = catalog.overlaps.get(port)
            if port in ids and not (overlap and overlap.start <= time <= overlap.end):
                detail, known = json.loads(text), catalog.ports[catalog.heir(port)]
                part = catalog.part_at(known, time)
                facts = time, detail["count"], excused, detail["gap"]
                drops += [(member, *facts) for member in self.holders(known.port_id, part)]
        members, self._times, counts, excused, gap = np.array(drops, float).reshape(-1, 5).T
        self._members = members = members.astype(np.intp)
        counts *= self.speaks_for_link(np.bincount(members, counts, len(self.members)))[members]
        in_window = self._time.maintenance.hold(members, self._times)
        flaps = ~in_window & (excused == 0)
        self._counts = {
            "flaps": counts * flaps,
            "flaps_across_gaps": counts * (flaps & (gap > 0)),
            "planned_flaps": counts * in_window,
            "excused_flaps": counts * (~in_window & ~flaps),
            "backdated_flaps": counts * self._time.backdated.hold(members, self._times),
        }

    def figures(
        self,
        connection: sa.Connection,
        rows: dict[int, Row],
        groups: range,
        window: Window,
        sure: Array,
    ) -> None:
        super().figures(connection, rows, groups, window, sure)
        time, size = self._time, len(self.members)
        within = (self._times >= window[0]) & (self._times < window[1])
        for row in rows.values():
            row.update(dict.fromkeys(self.fields))
        for name, counts in self._counts.items():
            sums = self.by_group(np.bincount(self._members, counts * within, size), groups)
            for row, count in zip(rows.values(), sums.tolist(), strict=True):
                row[name] = round(count)
        for name, spans in time.reported.items():
            sums = self.by_group(spans.seconds(*window, size), groups)
            for row, seconds in zip(rows.values(), sums.tolist(), strict=True):
                row[name] = round(seconds, 3)
        totals = (
            self.by_group(spans.seconds(*window, size), groups).tolist()
            for spans in (time.known, time.in_service, time.up, time.expected, time.seen_up)
        )
        for row, clean, known, in_service, up, expected, seen_up in zip(
            rows.values(), sure, *totals, strict=True
        ):
            row["availability"] = share(up, in_service)
            row["backdated"] = bool(row["backdated_flaps"] or row["backdated_seconds"])
            row["status"] = _status(row, clean and known > 0)
            if row["availability"] is not None:
                row["min_availability"] = least = share(seen_up, expected) or 0.0
                if row["availability"] == 1 and least < FULL_AVAILABILITY_PROOF:
                    row["availability"] = None


def _status(row: Row, sure: bool) -> str:
    if row["flaps"] or row["down_seconds"]:
        return "flaps" if row["flaps"] else "down"
    if row["degraded_seconds"]:
        return "degraded"
    if not sure:
        return "unknown"
    return "unused" if row["availability"] is None else "clean"
