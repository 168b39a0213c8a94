"""The exact increase of every error counter."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.request import Request, Row
from fabricmon.features.reports.sheet import Sheet, Window
from fabricmon.features.reports.stored import Increase, cut_minutes, read_increases
from fabricmon.storage.history.increases import RESETS

DROPS = "link_downs"


class Errors(Sheet):
    fields = ("status", "across_gaps", "cut_minute")

    def __init__(self, connection: sa.Connection, catalog: Catalog) -> None:
        self.signals = catalog.request.signals
        super().__init__(connection, catalog)
        self._speaks = self._find_speakers(connection)
        self._blind = np.array([member.port.is_cable for member in self.members], bool)
        self._counting = np.zeros(len(self.members), bool)
        for has in self.has.values():
            self._counting |= has
        self._blind &= ~self._counting

    @classmethod
    def columns(cls, request: Request) -> list[str]:
        return [*super().columns(request), *(f"errors.{name}" for name in request.signals)]

    def _find_speakers(self, connection: sa.Connection) -> Array:
        drops = np.zeros(len(self.members))
        if self.request.group != "port":
            ids, window = self.ids(range(len(self.groups))), self.request.window
            for found in read_increases(connection, self.catalog, ids, window, [DROPS]):
                drops[list(self.holders(found.port_id, found.part))] += found.amount
        return self.speaks_for_link(drops)

    def figures(
        self,
        connection: sa.Connection,
        rows: dict[int, Row],
        groups: range,
        window: Window,
        sure: Array,
    ) -> None:
        sure = sure & (self.by_group(self._blind, groups) == 0)
        sure &= self.by_group(self._counting, groups) > 0
        for row, clean in zip(rows.values(), sure.tolist(), strict=True):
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
                elif each.signal != DROPS or self._speaks[member]:
                    _add(row, each)
        if self.request.zeros:
            self._add_zeros(rows, groups)

    def _add_zeros(self, rows: dict[int, Row], groups: range) -> None:
        """Few sets of counters occur, so each is made once."""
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
    """Without what cancels out, which merged ports give."""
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
