"""The report of flaps, downtime and availability. Planned downtime is counted apart."""

import json
from collections.abc import Iterable
from typing import ClassVar, Literal, get_args

import numpy as np
import sqlalchemy as sa

from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.definition import Columns, TimeChart, Window, cell
from fabricmon.features.reports.downtime import Downtime
from fabricmon.features.reports.grouped import (
    CLEAN_COVERAGE,
    GroupedReport,
    GroupRow,
    RowBatch,
    edges_of,
    share,
)
from fabricmon.features.reports.groups import Group
from fabricmon.features.reports.queries import among, with_merged
from fabricmon.features.reports.request import Row
from fabricmon.model.duration import format_duration
from fabricmon.storage.tables import events
from fabricmon.util.quantities import percent_text

# A link seen up for less of its time is not said to have 100%.
MIN_SEEN_FOR_FULL_AVAILABILITY = 0.95

Status = Literal["flaps", "down", "degraded", "clean", "unused", "unknown"]


class FlapRow(GroupRow):
    status: Status
    availability: float | None
    """The share of the known time that the link was up; null if 100% would be a guess"""
    flaps: int
    flaps_across_gaps: int
    planned_flaps: int
    """Within a maintenance window"""
    excused_flaps: int
    """Caused by a shutdown of the port, a part swap, or an outage or restart of a device"""
    down_seconds: float
    planned_down_seconds: float
    shut_seconds: float
    degraded_seconds: float
    """Up, but slower than the plan, its own past or its siblings"""
    outage_seconds: float
    """The part of `down_seconds` for which the device at either end was down"""
    inferred_outage_seconds: float
    """The part of `outage_seconds` that is known only from a silence that ended in a restart"""
    min_availability: float | None
    """The availability, if the link was down whenever it was unwatched"""
    backdated: bool
    """A maintenance window that was entered after the fact has changed this row"""
    backdated_flaps: int
    backdated_seconds: float


def _availability_text(row: Row) -> str:
    """Show a range where unwatched time leaves the answer open."""
    least, seen = row["min_availability"], row["availability"]
    if least is None or (seen is not None and seen - least <= 1 - CLEAN_COVERAGE):
        return percent_text(seen, 3)
    return f"{percent_text(least)} to {percent_text(1 if seen is None else seen)}"


class Flaps(GroupedReport):
    """Counts a link once if a group has both of its ends. Watching either end is enough."""

    title = "Flaps and availability"
    row_model = FlapRow
    filters: ClassVar = {"status": get_args(Status)}
    columns: ClassVar[Columns] = {
        "Status": cell("status"),
        "Flaps": cell("flaps"),
        "Down": cell("down_seconds", format_duration),
        "Device off": cell("outage_seconds", format_duration),
        "Degraded": cell("degraded_seconds", format_duration),
        "Available": _availability_text,
        "Planned flaps": cell("planned_flaps"),
        "Excused": cell("excused_flaps"),
        "Planned down": cell("planned_down_seconds", format_duration),
        "Shut": cell("shut_seconds", format_duration),
        "Backdated": lambda row: "yes" * row["backdated"],
    }
    chart = TimeChart("Unplanned flaps", status="flaps")
    unranked_rows = "clean or unused"
    status_words: ClassVar = {
        "flaps": "with flaps",
        "down": "with downtime",
        "degraded": "below their speed",
    }
    summary_group = "link"
    signals = ("link_downs",)

    def __init__(self, connection: sa.Connection, catalog: Catalog) -> None:
        super().__init__(connection, catalog)
        link_of = np.minimum(np.arange(len(self.members)), self.far_ends())
        self._time = time = Downtime(connection, catalog, self.coverage, link_of)
        self.watched, self.present = map(time.of_links, (self.watched, self.present))
        self._load_drops(connection)

    @staticmethod
    def rank(row: Row) -> float | None:
        """Rank by downtime, with a minute for each flap. Planned outages only break ties."""
        unplanned: float = row["flaps"] * 60 + row["down_seconds"] + row["degraded_seconds"] / 2
        planned: float = row["planned_flaps"] + row["excused_flaps"] + row["planned_down_seconds"]
        planned += row["shut_seconds"] + row["backdated_seconds"]
        return unplanned + planned / 1e9 or None

    def make_groups(self) -> list[Group]:
        groups = ([m for m in group if m.port.is_cable] for group in super().make_groups())
        return list(filter(None, groups))

    def _load_drops(self, connection: sa.Connection) -> None:
        catalog, (start, end) = self.catalog, self.request.window
        ids = with_merged(catalog, self.coverage.ids.tolist())
        query = sa.select(events.c.port_id, events.c.time, events.c.excused, events.c.detail)
        query = query.filter_by(fabric=catalog.fabric, kind="down").where(
            among(events.c.port_id, ids)
        )
        query = query.where(events.c.time >= max(start, catalog.kept_since), events.c.time < end)
        drops = []
        for port, time, excused, text in connection.execute(query).all():
            overlap = catalog.overlaps.get(port)
            if port in ids and not (overlap and overlap.start <= time <= overlap.end):
                detail, known = json.loads(text), catalog.ports[catalog.survivor(port)]
                part = catalog.part_at(known, time)
                facts = time, detail["count"], excused, detail["gap"]
                drops += [(member, *facts) for member in self.members_for(known.port_id, part)]
        members, self._times, counts, excused, gap = np.array(drops, float).reshape(-1, 5).T
        self._members = members = members.astype(np.intp)
        counts *= self.counts_drops(np.bincount(members, counts, len(self.members)))[members]
        in_window = self._time.maintenance.hold(members, self._times)
        flaps = ~in_window & (excused == 0)
        self._counts = {
            "flaps": counts * flaps,
            "flaps_across_gaps": counts * (flaps & (gap > 0)),
            "planned_flaps": counts * in_window,
            "excused_flaps": counts * (~in_window & ~flaps),
            "backdated_flaps": counts * self._time.backdated.hold(members, self._times),
        }

    def chart_values(self, connection: sa.Connection, buckets: list[Window]) -> Iterable[float]:
        flaps, _ = np.histogram(self._times, edges_of(buckets), weights=self._counts["flaps"])
        return map(round, flaps.tolist())

    def figures(self, connection: sa.Connection, batch: RowBatch) -> None:
        super().figures(connection, batch)
        groups, window, rows, well_watched = batch
        time, size = self._time, len(self.members)
        within = (self._times >= window[0]) & (self._times < window[1])
        blank = dict.fromkeys(self.fields(self.request))
        for row in rows.values():
            row.update(blank)
        for name, counts in self._counts.items():
            sums = self.by_group(np.bincount(self._members, counts * within, size), groups)
            batch.fill(name, map(round, sums.tolist()))
        for name, spans in time.reported.items():
            batch.fill(name, (round(s, 3) for s in self.seconds(spans, groups, window).tolist()))
        totals = (
            self.seconds(spans, groups, window).tolist()
            for spans in (time.known, time.in_service, time.up, time.expected, time.seen_up)
        )
        for row, clean, known, in_service, up, expected, seen_up in zip(
            rows.values(), well_watched, *totals, strict=True
        ):
            row["availability"] = share(up, in_service)
            row["backdated"] = bool(row["backdated_flaps"] or row["backdated_seconds"])
            row["status"] = _status(row, clean and known > 0)
            if row["availability"] is not None:
                row["min_availability"] = least = share(seen_up, expected) or 0.0
                if row["availability"] == 1 and least < MIN_SEEN_FOR_FULL_AVAILABILITY:
                    row["availability"] = None


def _status(row: Row, well_watched: bool) -> str:
    if row["flaps"] or row["down_seconds"]:
        return "flaps" if row["flaps"] else "down"
    if row["degraded_seconds"]:
        return "degraded"
    if not well_watched:
        return "unknown"
    return "unused" if row["availability"] is None else "clean"
