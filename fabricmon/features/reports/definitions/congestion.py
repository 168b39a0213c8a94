"""The report of traffic, and of how much of it was held back or marked."""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.table import Array
from fabricmon.features.reports.definition import Columns, TimeChart, Window, cell
from fabricmon.features.reports.grouped import GroupRow, RowBatch
from fabricmon.features.reports.hourly import HourlyReport, MemberEntries
from fabricmon.features.reports.request import ReportRequest, Row
from fabricmon.model.signals import SIGNALS
from fabricmon.storage.history.summaries import CONGESTION, TRAFFIC
from fabricmon.util.quantities import percent_text, scaled_text

# Each is a share of the time, from the highest of these signals and of their priorities.
SHARES = {
    "tx_utilisation": ("tx_bytes",),
    "rx_utilisation": ("rx_bytes",),
    "paused_share": ("pfc_rx_seconds", "pause_rx_seconds"),
    "pausing_share": ("pfc_tx_seconds", "pause_tx_seconds"),
    "wait_share": ("xmit_wait_ticks",),
}
_HELD_SHARES = ("paused_share", "wait_share")
_HELD_BACK = tuple(signal for name in _HELD_SHARES for signal in SHARES[name])
_ECN = tuple(name for name in CONGESTION if name.startswith("ecn_"))


class CongestionRow(GroupRow):
    tx_utilisation: float | None
    rx_utilisation: float | None
    paused_share: float | None
    pausing_share: float | None
    wait_share: float | None
    totals: dict[str, int | float]
    by_index: dict[str, dict[str, int | float]]


def _held_back_percent(row: Row) -> float | None:
    shares = [row[name] for name in _HELD_SHARES if row[name] is not None]
    return 100 * max(shares) if shares else None


def _ecn_marks_text(row: Row) -> str:
    known = [n for name, n in row["totals"].items() if name in _ECN]
    return scaled_text(sum(known)) if known else ""


class Congestion(HourlyReport):
    title = "Congestion"
    row_model = CongestionRow
    nested_fields = ("totals", "by_index")
    columns: ClassVar[Columns] = {
        "Sent": lambda row: scaled_text(row["totals"].get("tx_bytes"), "B"),
        "Load": cell("tx_utilisation", percent_text),
        "Paused": lambda row: percent_text(row["paused_share"], 2),
        "Pausing": lambda row: percent_text(row["pausing_share"], 2),
        "No credit": lambda row: percent_text(row["wait_share"], 2),
        "ECN marks": _ecn_marks_text,
    }
    chart = TimeChart("Time held back by pauses or lack of credit, %", max)
    shown_signals = ("tx_bytes", *_HELD_BACK, *SHARES["pausing_share"], *_ECN)
    signals = hourly_signals = (*TRAFFIC, *CONGESTION)

    @staticmethod
    def rank(row: Row) -> float | None:
        """The ports that were held back most come first, and then the busiest."""
        if not row["totals"]:
            return None
        return (_held_back_percent(row) or 0) + (row["tx_utilisation"] or 0) / 1e7

    @classmethod
    def csv_columns(cls, request: ReportRequest) -> list[str]:
        return [*super().csv_columns(request), *(f"totals.{name}" for name in cls.signals)]

    def chart_values(
        self, connection: sa.Connection, buckets: list[Window]
    ) -> Iterator[float | None]:
        for window in buckets:
            found = self.load_summaries(connection, range(len(self.groups)), window, _HELD_BACK)
            counted, speed = self.counted_seconds(window), self.mean_speed_bps(window)
            row = {}
            for name in _HELD_SHARES:
                amounts, most = self._amounts_and_most(name, found, counted, speed)
                row[name] = _share(float(amounts.sum()), float(most.sum()))
            yield _held_back_percent(row)

    def figures(self, connection: sa.Connection, batch: RowBatch) -> None:
        super().figures(connection, batch)
        groups, window, rows, _ = batch
        counted = self.counted_seconds(window)
        for row in rows.values():
            row.update(dict.fromkeys(SHARES), totals={}, by_index={})
        for name, has in self.has.items():
            for number in np.flatnonzero(self.by_group(has * counted, groups)).tolist():
                rows[groups[number]]["totals"][name] = 0
        found = self.load_summaries(connection, groups, window, self.wanted_signals)
        for (signal, index), entries in found.items():
            for number, amount in self.totals(entries):
                _add(rows[number]["totals"], signal, amount)
                if index is not None:
                    _add(rows[number]["by_index"].setdefault(signal, {}), str(index), amount)
        for row in rows.values():
            _in_seconds(row)
        speed = self.mean_speed_bps(window)
        for name in SHARES:
            both = self._amounts_and_most(name, found, counted, speed)
            batch.fill(name, map(_share, *(self.by_group(each, groups).tolist() for each in both)))

    @cached_property
    def _wait_tick_bits(self) -> Array:
        return np.array([member.port.wait_tick_bits for member in self.members])

    def _amounts_and_most(
        self, name: str, found: dict[Column, MemberEntries], counted: Array, speed: Array
    ) -> tuple[Array, Array]:
        """Return what each member counted for a share, and the most that it could have."""
        amounts = np.zeros(len(self.members))
        for column, entries in found.items():
            if column.name in SHARES[name]:
                np.maximum(amounts, self.amounts(entries), out=amounts)
        signal = SIGNALS[SHARES[name][0]]
        if signal.unit == "seconds":
            a_second = np.full(len(speed), float(signal.scale))
        elif signal.unit == "bytes":
            a_second = speed / 8
        else:
            a_second = speed / self._wait_tick_bits
        most = a_second * counted * self.has_any(SHARES[name])
        return amounts * (most > 0), most


def _share(amount: float, most: float) -> float | None:
    return round(min(amount / most, 1.0), 6) if most else None


def _add(totals: dict[str, int], key: str, amount: int) -> None:
    totals[key] = totals.get(key, 0) + amount


def _in_seconds(row: Row) -> None:
    """Convert the signals that are stored in microseconds to seconds."""
    for signal, amount in row["totals"].items():
        if (scale := SIGNALS[signal].scale) > 1:
            row["totals"][signal] = amount / scale
            for index, each in row["by_index"].get(signal, {}).items():
                row["by_index"][signal][index] = each / scale
