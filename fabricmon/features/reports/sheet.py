"""One fabric's share of a report, and what every row says of how well it was watched."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.groups import ANY_PART, LABELS, Group, labels, make_groups
from fabricmon.features.reports.request import HOURLY, Request, Row
from fabricmon.features.reports.stored import read_increases
from fabricmon.features.reports.watch import Watch
from fabricmon.storage.history.increases import RESETS
from fabricmon.storage.history.ports import load_port_signals
from fabricmon.util.times import rfc3339

Window = tuple[float, float]

CLEAN_COVERAGE = 0.99  # of each port in a row; below it, finding nothing proves nothing
COMMON = ("coverage", "watched_seconds", "resets", "saturated")
COUNTED = ("counted_from", "counted_to")


class Sheet:
    """A row for each group and bucket. A report adds its own `figures`."""

    fields: ClassVar[tuple[str, ...]] = ()
    signals: Sequence[str] = ()  # the counters that its figures rest on

    def __init__(self, connection: sa.Connection, catalog: Catalog) -> None:
        self.catalog, self.request = catalog, catalog.request
        self.groups = self.make_groups()
        self.members = [member for group in self.groups for member in group]
        sizes = [len(group) for group in self.groups]
        self.group_of = np.repeat(np.arange(len(sizes)), sizes)  # by position in `members`
        self._edges = np.cumsum([0, *sizes])
        self.positions: dict[tuple[int, int], list[int]] = defaultdict(list)
        for position, (port, part) in enumerate(self.members):
            self.positions[port.port_id, part].append(position)
        self.watch = watch = Watch(connection, catalog, self.members)
        self.watched, self.present = watch.watched, watch.present
        spells = watch.load_spells(connection, self.signals)
        self._saturated = {
            name: watch.of_members(spells[name]) & watch.watched for name in sorted(spells)
        }
        stored = load_port_signals(connection, catalog.fabric, list(self.signals))
        self.has: dict[str, Array] = {  # by member
            name: np.pad(stored[name], (0, catalog.size))[watch.ids]
            for name in self.signals
            if name in stored
        }

    @classmethod
    def columns(cls, request: Request) -> list[str]:
        """For CSV. `errors.crc_errors` is a key within a key."""
        times = ("from", "to") if request.by != "total" else ()
        counted = COUNTED if request.report in HOURLY else ()
        return ["fabric", *LABELS[request.group or "port"], *times, *COMMON, *cls.fields, *counted]

    def make_groups(self) -> list[Group]:
        return make_groups(self.catalog)

    def mark(self, number: int) -> str:
        """Names a group in a cursor, whatever groups come or go before it."""
        return self.groups[number][0].mark

    def find(self, mark: str) -> int | None:
        port, _, part = mark.partition(".")
        try:
            found = self.positions.get((self.catalog.heir(int(port)), int(part)))
        except ValueError:
            return None
        return int(self.group_of[found[0]]) if found else None

    def members_of(self, groups: range) -> range:
        return range(self._edges[groups.start], self._edges[groups.stop])

    def ids(self, groups: range) -> set[int]:
        members = self.members_of(groups)
        return set(self.watch.ids[members.start : members.stop].tolist())

    def holders(self, port: int, part: int) -> Sequence[int]:
        """The members that a port's figure belongs to."""
        return self.positions.get((port, ANY_PART)) or self.positions.get((port, part), ())

    def by_group(self, values: Array, groups: range) -> Array:
        """Add up values by member."""
        return np.bincount(self.group_of, values, len(self.groups))[groups.start : groups.stop]

    def rows(self, connection: sa.Connection, groups: range, window: Window) -> list[Row | None]:
        """None for a group that has no row."""
        rows = [self.labels(number) for number in groups]
        times = (
            {}
            if self.request.by == "total"
            else {"from": rfc3339(window[0]), "to": rfc3339(window[1])}
        )
        watched, present = (
            each.seconds(*window, self.watch.size) for each in (self.watched, self.present)
        )
        sure = self.by_group(watched < CLEAN_COVERAGE * present, groups) == 0
        totals = (self.by_group(each, groups).tolist() for each in (watched, present))
        for row, seen, whole in zip(rows, *totals, strict=True):
            row.update(times)
            row["coverage"] = share(seen, whole) or 0.0
            row["watched_seconds"], row["resets"], row["saturated"] = round(seen, 3), 0, []
        for name, spells in self._saturated.items():
            for n in np.flatnonzero(
                self.by_group(spells.seconds(*window, self.watch.size), groups)
            ):
                rows[n]["saturated"].append(name)
                sure[n] = False
        sure &= self.by_group(watched, groups) > 0
        self.figures(connection, dict(zip(groups, rows, strict=True)), groups, window, sure)
        return [row if self.shows(row) else None for row in rows]

    def labels(self, number: int) -> Row:
        return labels(self.catalog, self.groups[number])

    def shows(self, row: Row) -> bool:
        return self.request.selects("status", row.get("status"))

    def figures(
        self,
        connection: sa.Connection,
        rows: dict[int, Row],
        groups: range,
        window: Window,
        sure: Array,
    ) -> None:
        """Fill in the rows. `sure` says which were watched well enough to be called clean."""
        for found in read_increases(connection, self.catalog, self.ids(groups), window, [RESETS]):
            for _, row in self.rows_of(rows, found.port_id, found.part):
                row["resets"] += found.amount

    def rows_of(self, rows: dict[int, Row], port: int, part: int) -> Iterator[tuple[int, Row]]:
        """Each member that a port's figure belongs to, with its row."""
        for member in self.holders(port, part):
            if row := rows.get(self.group_of[member]):
                yield member, row

    def far_ends(self) -> Array:
        """For each member, the other end of its link if that is in the same group, or itself."""
        far = np.arange(len(self.members))
        if self.request.group == "port":
            return far
        groups, peers = self.group_of.tolist(), self.catalog.peers
        found = {(groups[n], port.port_id): n for n, (port, _) in enumerate(self.members)}
        for (group, port), position in found.items():
            far[position] = found.get((group, peers.get(port, 0)), position)
        return far

    def speaks_for_link(self, drops: Array) -> Array:
        """Both ends of a link count its drops. The one that saw more of them speaks for both."""
        far = self.far_ends()
        speaks: Array = (drops > drops[far]) | (
            (drops == drops[far]) & (np.arange(len(far)) <= far)
        )
        return speaks


def share(part: float, whole: float) -> float | None:
    """1 means all of it, but for an instant at the window's edge."""
    if whole < 1e-3:
        return None
    return 1.0 if whole - part < 1e-3 else min(round(part / whole, 6), 0.999999)
