"""Traffic, and how much of it was held back or marked."""

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.table import Array
from fabricmon.features.reports.request import Request, Row
from fabricmon.features.reports.sheet import Window
from fabricmon.features.reports.summed import SummedSheet
from fabricmon.model.signals import SIGNALS
from fabricmon.storage.history.summaries import CONGESTION, TRAFFIC

# Each is a share of the time, from the highest of these signals and of their priorities.
SHARES = {
    "tx_utilisation": ("tx_bytes",),
    "rx_utilisation": ("rx_bytes",),
    "paused_share": ("pfc_rx_seconds", "pause_rx_seconds"),
    "pausing_share": ("pfc_tx_seconds", "pause_tx_seconds"),
    "wait_share": ("xmit_wait_ticks",),
}
_SHARE_OF = {signal: name for name, signals in SHARES.items() for signal in signals}


class Congestion(SummedSheet):
    fields = tuple(SHARES)
    signals = (*TRAFFIC, *CONGESTION)

    @classmethod
    def columns(cls, request: Request) -> list[str]:
        return [*super().columns(request), *(f"totals.{name}" for name in cls.signals)]

    def figures(
        self,
        connection: sa.Connection,
        rows: dict[int, Row],
        groups: range,
        window: Window,
        sure: Array,
    ) -> None:
        super().figures(connection, rows, groups, window, sure)
        counted = self.counted_seconds(window)
        for row in rows.values():
            row.update(dict.fromkeys(SHARES), totals={}, by_index={})
        for name, has in self.has.items():
            for number in np.flatnonzero(self.by_group(has * counted, groups)).tolist():
                rows[groups[number]]["totals"][name] = 0
        highest = {name: np.zeros(len(self.members)) for name in SHARES}
        for (signal, index), held in self.read(connection, groups, window, self.signals).items():
            for number, amount in self.totals(held):
                _add(rows[number]["totals"], signal, amount)
                if index is not None:
                    _add(rows[number]["by_index"].setdefault(signal, {}), str(index), amount)
            if share := _SHARE_OF.get(signal):
                np.maximum(highest[share], self.amounts(held), out=highest[share])
        for row in rows.values():
            _in_seconds(row)
        speed = self.mean_speed_bps(window)
        for name, amounts in highest.items():
            self._fill_share(rows, groups, name, amounts, counted, speed)

    def _fill_share(
        self,
        rows: dict[int, Row],
        groups: range,
        name: str,
        amounts: Array,
        counted: Array,
        speed: Array,
    ) -> None:
        signal = SIGNALS[SHARES[name][0]]
        if signal.unit == "seconds":
            a_second = np.full(len(speed), float(signal.scale))
        elif signal.unit == "bytes":
            a_second = speed / 8
        else:
            a_second = speed / np.array([member.port.wait_tick_bits for member in self.members])
        has = np.zeros(len(speed), bool)
        for each in SHARES[name]:
            has |= self.has.get(each, False)
        most = a_second * counted * has
        sums = (self.by_group(each, groups).tolist() for each in (amounts * (most > 0), most))
        for row, amount, whole in zip(rows.values(), *sums, strict=True):
            row[name] = round(min(amount / whole, 1.0), 6) if whole else None


def _add(totals: dict[str, int], key: str, amount: int) -> None:
    totals[key] = totals.get(key, 0) + amount


def _in_seconds(row: Row) -> None:
    """Time is counted in whole microseconds up to here."""
    for signal, amount in row["totals"].items():
        if (scale := SIGNALS[signal].scale) > 1:
            row["totals"][signal] = amount / scale
            for index, each in row["by_index"].get(signal, {}).items():
                row["by_index"][signal][index] = each / scale
