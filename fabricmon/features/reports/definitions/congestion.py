"""The report of traffic, and of how much of it was held back or marked."""

from functools import cached_property
from typing import ClassVar

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.reports.definition import Columns, TimeChart, cell
from fabricmon.features.reports.grouped import GroupRow, RowBatch
from fabricmon.features.reports.hourly import HourlyReport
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
_SHARE_OF = {signal: name for name, signals in SHARES.items() for signal in signals}
_HELD_BACK = (*SHARES["paused_share"], *SHARES["wait_share"])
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
    shares = [row[name] for name in ("paused_share", "wait_share") if row[name] is not None]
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
    chart = TimeChart(
        "Time held back by pauses or lack of credit, %", _held_back_percent, max, signals=_HELD_BACK
    )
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

    def figures(self, connection: sa.Connection, batch: RowBatch) -> None:
        super().figures(connection, batch)
        groups, window, rows, _ = batch
        counted = self.counted_seconds(window)
        for row in rows.values():
            row.update(dict.fromkeys(SHARES), totals={}, by_index={})
        for name, has in self.has.items():
            for number in np.flatnonzero(self.by_group(has * counted, groups)).tolist():
                rows[groups[number]]["totals"][name] = 0
        highest = {name: np.zeros(len(self.members)) for name in SHARES}
        for (signal, index), entries in self.load_summaries(connection, batch).items():
            for number, amount in self.totals(entries):
                _add(rows[number]["totals"], signal, amount)
                if index is not None:
                    _add(rows[number]["by_index"].setdefault(signal, {}), str(index), amount)
            if share := _SHARE_OF.get(signal):
                np.maximum(highest[share], self.amounts(entries), out=highest[share])
        for row in rows.values():
            _in_seconds(row)
        speed = self.mean_speed_bps(window)
        for name, amounts in highest.items():
            if any(signal in self.wanted_signals for signal in SHARES[name]):
                self._fill_share(batch, name, amounts, counted, speed)

    @cached_property
    def _wait_tick_bits(self) -> Array:
        return np.array([member.port.wait_tick_bits for member in self.members])

    def _fill_share(
        self, batch: RowBatch, name: str, amounts: Array, counted: Array, speed: Array
    ) -> None:
        signal = SIGNALS[SHARES[name][0]]
        if signal.unit == "seconds":
            a_second = np.full(len(speed), float(signal.scale))
        elif signal.unit == "bytes":
            a_second = speed / 8
        else:
            a_second = speed / self._wait_tick_bits
        most = a_second * counted * self.has_any(SHARES[name])
        sums = (self.by_group(each, batch.groups).tolist() for each in (amounts * (most > 0), most))
        for row, amount, whole in zip(batch.rows.values(), *sums, strict=True):
            row[name] = round(min(amount / whole, 1.0), 6) if whole else None


def _add(totals: dict[str, int], key: str, amount: int) -> None:
    totals[key] = totals.get(key, 0) + amount


def _in_seconds(row: Row) -> None:
    """Convert the signals that are stored in microseconds to seconds."""
    for signal, amount in row["totals"].items():
        if (scale := SIGNALS[signal].scale) > 1:
            row["totals"][signal] = amount / scale
            for index, each in row["by_index"].get(signal, {}).items():
                row["by_index"][signal][index] = each / scale
