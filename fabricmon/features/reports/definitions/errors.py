"""The report of the exact increase of every error counter."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar, Literal, get_args

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.definition import Columns, TimeChart, Window, cell
from fabricmon.features.reports.grouped import GroupedReport, GroupRow, RowBatch
from fabricmon.features.reports.queries import Increase, cut_minutes, read_increases
from fabricmon.features.reports.request import ERRORS, ReportRequest, Row
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.storage.history.increases import RESETS

DROPS = "link_downs"


Status = Literal["errors", "clean", "unknown"]


class ErrorRow(GroupRow):
    status: Status
    errors: dict[str, int]
    across_gaps: dict[str, int]
    """The part of `errors` that rose at an unknown time within a gap"""
    by_index: dict[str, dict[str, int]]
    """By priority or queue"""
    cut_minute: bool
    """An end of the window lies between two increases of one minute, which count at the first"""


def _increases_text(row: Row) -> str:
    largest = sorted(row["errors"].items(), key=lambda item: -item[1])
    gaps = row["across_gaps"]
    parts = [
        f"{name} {amount:,}" + (f" ({gaps[name]:,} across a gap)" if name in gaps else "")
        for name, amount in largest
        if amount
    ]
    return ", ".join(parts + ["the window cuts a minute with errors"] * row["cut_minute"])


class Errors(GroupedReport):
    title = "Errors"
    row_model = ErrorRow
    nested_fields = ("errors", "by_index")
    filters: ClassVar = {"signal": ERRORS, "status": get_args(Status)}
    flags: ClassVar = {"zeros": "Also list the counters that did not rise. CSV always does"}
    columns: ClassVar[Columns] = {"Status": cell("status"), "Increases": _increases_text}
    chart = TimeChart("Increase of all error counters", status="errors")
    unranked_rows = "clean"
    status_words: ClassVar = {"errors": "with errors"}
    summary_group = "link"

    def __init__(self, connection: sa.Connection, catalog: Catalog) -> None:
        self.signals = catalog.request.signals
        super().__init__(connection, catalog)
        self._counts_drops = self._find_drop_counters(connection)
        self._counting = self.has_any(self.signals)
        self._uncounted = np.array([m.port.is_cable for m in self.members], bool) & ~self._counting

    @staticmethod
    def rank(row: Row) -> float | None:
        return sum(row["errors"].values()) or None

    @staticmethod
    def amounts_to_total(row: Row) -> Mapping[str, int]:
        return {name: amount for name, amount in row["errors"].items() if amount}

    @classmethod
    def csv_columns(cls, request: ReportRequest) -> list[str]:
        return [*super().csv_columns(request), *(f"errors.{name}" for name in request.signals)]

    def _find_drop_counters(self, connection: sa.Connection) -> Array:
        drops = np.zeros(len(self.members))
        if self.request.group != "port":
            ids, window = self.all_ids(), self.request.window
            for found in read_increases(connection, self.catalog, ids, window, [DROPS]):
                drops[list(self.members_for(found.port_id, found.part))] += found.amount
        return self.counts_drops(drops)

    def _counts(self, member: int, signal: str) -> bool:
        """Return whether a member's increase counts. A drop does so at one end of its link."""
        return signal != DROPS or bool(self._counts_drops[member])

    def chart_values(self, connection: sa.Connection, buckets: list[Window]) -> Iterator[float]:
        ids, signals = self.all_ids(), self.signals if self.request.signal else None
        for window in buckets:
            check_cancelled()
            yield sum(
                each.amount
                for each in read_increases(connection, self.catalog, ids, window, signals)
                for member in self.members_for(each.port_id, each.part)
                if each.signal != RESETS and self._counts(member, each.signal)
            )

    def figures(self, connection: sa.Connection, batch: RowBatch) -> None:
        groups, window, rows, well_watched = batch
        well_watched = well_watched & (self.by_group(self._uncounted, groups) == 0)
        well_watched &= self.by_group(self._counting, groups) > 0
        for row, clean in zip(rows.values(), well_watched.tolist(), strict=True):
            row["status"] = "clean" if clean else "unknown"
            row["errors"], row["across_gaps"], row["by_index"] = {}, {}, {}
            row["cut_minute"] = False
        signals = [*self.signals, RESETS] if self.request.signal else None
        ids = self.ids(groups)
        for port, part in cut_minutes(connection, self.catalog, ids, window, self.signals):
            for _, row in self.rows_of(rows, port, part):
                row["status"], row["cut_minute"] = "unknown", True
        found = read_increases(connection, self.catalog, ids, window, signals)
        for each in _net(found) if self.catalog.overlaps else found:
            for member, row in self.rows_of(rows, each.port_id, each.part):
                if each.signal == RESETS:
                    row["resets"] += each.amount
                elif self._counts(member, each.signal):
                    _add(row, each)
        if self.request.zeros:
            self._add_zeros(rows, groups)

    def _add_zeros(self, rows: dict[int, Row], groups: range) -> None:
        """Add a 0 for each counter that did not rise. Ports share a few sets of counters."""
        sets = np.zeros(len(groups), np.int64)
        for bit, has in enumerate(self.has.values()):
            sets |= (self.by_group(has, groups) > 0).astype(np.int64) << bit
        zeros = {
            bits: {name: 0 for bit, name in enumerate(self.has) if bits >> bit & 1}
            for bits in np.unique(sets).tolist()
        }
        for row, bits in zip(rows.values(), sets.tolist(), strict=True):
            if row["watched_seconds"]:
                row["errors"] = zeros[bits] | row["errors"]


def _net(found: Iterable[Increase]) -> list[Increase]:
    """Sum the increases, dropping those that a merged port cancels out."""
    amounts: Counter[tuple[int, int, str, int]] = Counter()
    gaps = amounts.copy()
    for each in found:
        amounts[each[:4]] += each.amount
        gaps[each[:4]] += each.across_gap
    return [Increase(*key, amount, gaps[key]) for key, amount in amounts.items() if amount]


def _add(row: Row, found: Increase) -> None:
    _, _, signal, index, amount, across_gap = found
    row["status"] = "errors"
    row["errors"][signal] = row["errors"].get(signal, 0) + amount
    if across_gap:
        row["across_gaps"][signal] = row["across_gaps"].get(signal, 0) + across_gap
    if index >= 0:
        indexes = row["by_index"].setdefault(signal, {})
        indexes[str(index)] = indexes.get(str(index), 0) + amount
