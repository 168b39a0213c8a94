"""The report of light, bias and heat over a module's lanes, and of errors that FEC corrected."""

import math
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.health.optics import HEAT, RX
from fabricmon.fabric.table import Array
from fabricmon.features.reports.definition import Columns, TimeChart, Window, cell
from fabricmon.features.reports.grouped import GroupRow, RowBatch
from fabricmon.features.reports.hourly import HourlyReport, MemberEntries
from fabricmon.features.reports.request import Row
from fabricmon.storage.history.summaries import FEC, GAUGES

RX_ALARM, HEAT_ALARM = "optic_rx_low_alarm_dbm", "optic_temperature_high_alarm_celsius"
MEASURES = {name: name.removeprefix("optic_") for name in GAUGES if "alarm" not in name}
_MARGINS = {"rx_margin_db": (RX, RX_ALARM), "temperature_margin_celsius": (HEAT_ALARM, HEAT)}


class OpticRow(GroupRow):
    samples: int
    rx_dbm_min: float | None
    rx_dbm_mean: float | None
    rx_dbm_max: float | None
    tx_dbm_min: float | None
    tx_dbm_mean: float | None
    tx_dbm_max: float | None
    bias_amperes_min: float | None
    bias_amperes_mean: float | None
    bias_amperes_max: float | None
    temperature_celsius_min: float | None
    temperature_celsius_mean: float | None
    temperature_celsius_max: float | None
    rx_margin_db: float | None
    """The least light above the module's own low alarm"""
    temperature_margin_celsius: float | None
    raw_ber: float | None
    """Corrected bits for each bit of the line, on the worst port"""
    fec_bit_errors: int | None
    fec_corrected_blocks: int | None
    fec_retried_blocks: int | None


def _range(name: str) -> Callable[[Row], str]:
    return lambda row: (
        "" if row[f"{name}_min"] is None else f"{row[f'{name}_min']:g} to {row[f'{name}_max']:g}"
    )


class Optics(HourlyReport):
    title = "Optics"
    row_model = OpticRow
    columns: ClassVar[Columns] = {
        "Light in, dBm": _range("rx_dbm"),
        "Margin, dB": cell("rx_margin_db"),
        "Light out, dBm": _range("tx_dbm"),
        "Hottest, °C": cell("temperature_celsius_max"),
        "Raw BER": cell("raw_ber", "{:.1e}".format),
    }
    chart = TimeChart("Hottest module, °C", max)
    shown_signals = (RX, RX_ALARM, "optic_tx_dbm", HEAT, "fec_bit_errors")
    hourly_signals = (*GAUGES, *FEC)
    signals = FEC

    @staticmethod
    def rank(row: Row) -> float | None:
        """The weakest light comes first, and ports that report none come last."""
        if row["rx_dbm_min"] is not None:
            return -float(row["rx_dbm_min"])
        return -1e9 if row["samples"] or row["raw_ber"] else None

    def chart_values(
        self, connection: sa.Connection, buckets: list[Window]
    ) -> Iterator[float | None]:
        for window in buckets:
            found = self.load_summaries(connection, range(len(self.groups)), window, [HEAT])
            highs = [values[1].max() for members, values in found.values() if len(members)]
            yield _rounded(max(highs) / GAUGES[HEAT]) if highs else None

    def figures(self, connection: sa.Connection, batch: RowBatch) -> None:
        super().figures(connection, batch)
        groups, rows = batch.groups, batch.rows
        blank = dict.fromkeys(self.fields(self.request))
        for row in rows.values():
            row.update(blank, samples=0)
        found = self.load_summaries(connection, groups, batch.window, self.wanted_signals)
        gauges = {
            name: self._by_member(name, found[key])
            for name in GAUGES
            if (key := Column(name)) in found
        }
        for name in MEASURES.keys() & gauges.keys():
            field, (low, high, total, count) = MEASURES[name], gauges[name]
            counts = self.by_group(count, groups)
            _fill(batch, f"{field}_min", self._least(low, groups))
            mean = self.by_group(total, groups) / np.where(counts, counts, np.nan)
            _fill(batch, f"{field}_mean", mean)
            _fill(batch, f"{field}_max", -self._least(-high, groups))
            for row, samples in zip(rows.values(), counts.tolist(), strict=True):
                row["samples"] += round(samples)
        for field, (upper, lower) in _MARGINS.items():
            if upper in gauges and lower in gauges:
                _fill(batch, field, self._least(gauges[upper][0] - gauges[lower][1], groups))
        self._fill_fec(batch, found)

    def _by_member(self, name: str, entries: MemberEntries) -> Array:
        """Return the minimum, maximum, sum and count. The first two are NaN without a sample."""
        merged = np.repeat([[np.nan], [np.nan], [0], [0]], len(self.members), axis=1)
        if np.bincount(entries[0]).max(initial=0) == 1:  # no module was swapped
            for row, values in zip(merged, entries[1], strict=True):
                row[entries[0]] = values
        else:
            for field, merge in enumerate((np.fmin, np.fmax, np.add, np.add)):
                merge.at(merged[field], entries[0], entries[1][field].astype(float))
        merged[:3] /= GAUGES[name]
        return merged

    def _least(self, values: Array, groups: range) -> Array:
        return np.fmin.reduceat(values, self.edges[:-1])[groups.start : groups.stop]

    def _fill_fec(self, batch: RowBatch, found: dict[Column, MemberEntries]) -> None:
        groups, window, rows, _ = batch
        counted = self.counted_seconds(window)
        corrected = np.zeros(len(self.members))
        for name, has in self.has.items():
            for number in np.flatnonzero(self.by_group(has * counted, groups)).tolist():
                rows[groups[number]][name] = 0
            if entries := found.get(Column(name)):
                for number, amount in self.totals(entries):
                    rows[number][name] = amount
                corrected += self.amounts(entries) * (name == "fec_bit_errors")
        bits = self.mean_speed_bps(window) * counted * self.has.get("fec_bit_errors", False)
        worst = -self._least(-corrected / np.where(bits > 0, bits, np.nan), groups)
        _fill(batch, "raw_ber", worst)


def _fill(batch: RowBatch, field: str, values: Array) -> None:
    batch.fill(field, map(_rounded, values.tolist()))


def _rounded(value: float) -> float | None:
    return None if math.isnan(value) else float(f"{value:.4g}")
