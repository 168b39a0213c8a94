"""Light, bias and heat over all of a module's lanes, and the errors that FEC corrected."""

import math

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.table import Array
from fabricmon.features.reports.request import Row
from fabricmon.features.reports.sheet import Window
from fabricmon.features.reports.summed import Held, SummedSheet
from fabricmon.storage.history.summaries import FEC, GAUGES

RX, HEAT = "optic_rx_dbm", "optic_temperature_celsius"
RX_ALARM, HEAT_ALARM = "optic_rx_low_alarm_dbm", "optic_temperature_high_alarm_celsius"
MEASURES = {name: name.removeprefix("optic_") for name in GAUGES if "alarm" not in name}
_MARGINS = ("rx_margin_db", "temperature_margin_celsius")


class Optics(SummedSheet):
    fields = (
        "samples",
        *(f"{name}_{figure}" for name in MEASURES.values() for figure in ("min", "mean", "max")),
        *_MARGINS,
        "raw_ber",
        *FEC,
    )
    signals = FEC

    def figures(
        self,
        connection: sa.Connection,
        rows: dict[int, Row],
        groups: range,
        window: Window,
        sure: Array,
    ) -> None:
        super().figures(connection, rows, groups, window, sure)
        for row in rows.values():
            row.update(dict.fromkeys(self.fields), samples=0)
        found = self.read(connection, groups, window, [*GAUGES, *FEC])
        gauges = {name: self._by_member(name, found.get(Column(name))) for name in GAUGES}
        for name, field in MEASURES.items():
            low, high, total, count = gauges[name]
            counts = self.by_group(count, groups)
            self._fill(rows, f"{field}_min", self._least(low, groups))
            self._fill(
                rows,
                f"{field}_mean",
                self.by_group(total, groups) / np.where(counts, counts, np.nan),
            )
            self._fill(rows, f"{field}_max", -self._least(-high, groups))
            for row, samples in zip(rows.values(), counts.tolist(), strict=True):
                row["samples"] += round(samples)
        margins = gauges[RX][0] - gauges[RX_ALARM][1], gauges[HEAT_ALARM][0] - gauges[HEAT][1]
        for field, margin in zip(_MARGINS, margins, strict=True):
            self._fill(rows, field, self._least(margin, groups))
        self._fill_fec(rows, groups, window, found)

    def _by_member(self, name: str, held: Held | None) -> Array:
        """Lowest, highest, sum and count. The first two are NaN where there is no sample."""
        merged = np.repeat([[np.nan], [np.nan], [0], [0]], len(self.members), axis=1)
        if held:
            for field, merge in enumerate((np.fmin, np.fmax, np.add, np.add)):
                merge.at(merged[field], held[0], held[1][field].astype(float))
        merged[:3] /= GAUGES[name]
        return merged

    def _least(self, values: Array, groups: range) -> Array:
        least = np.full(len(self.groups), np.nan)
        np.fmin.at(least, self.group_of, values)
        return least[groups.start : groups.stop]

    def _fill(self, rows: dict[int, Row], field: str, values: Array) -> None:
        for row, value in zip(rows.values(), values.tolist(), strict=True):
            row[field] = None if math.isnan(value) else float(f"{value:.4g}")

    def _fill_fec(
        self,
        rows: dict[int, Row],
        groups: range,
        window: Window,
        found: dict[Column, Held],
    ) -> None:
        counted = self.counted_seconds(window)
        corrected = np.zeros(len(self.members))
        for name, has in self.has.items():
            for number in np.flatnonzero(self.by_group(has * counted, groups)).tolist():
                rows[groups[number]][name] = 0
            if held := found.get(Column(name)):
                for number, amount in self.totals(held):
                    rows[number][name] = amount
                corrected += self.amounts(held) * (name == "fec_bit_errors")
        bits = self.mean_speed_bps(window) * counted * self.has.get("fec_bit_errors", False)
        worst = -self._least(-corrected / np.where(bits > 0, bits, np.nan), groups)
        self._fill(rows, "raw_ber", worst)
