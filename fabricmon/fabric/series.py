"""The last minutes of one port's signal, for a chart."""

from dataclasses import dataclass

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.counters import Counter
from fabricmon.fabric.count.windows import BurstWindow
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER


@dataclass(frozen=True)
class ChartLine:
    """One column of one port, as points for a chart."""

    column: Column
    unit: str
    points: list[tuple[float, float]]  # the start of each half minute, and its rate or mean

    @property
    def label(self) -> str:
        index = self.column.signal.index
        return f"{self.column.name} {index} {self.column.index}" if index else self.column.name


def series(fabric: Fabric, port: Port, signal: str, since: float) -> list[ChartLine]:
    """Return a signal's last minutes on one port, as one line for each index that the port has."""
    lines = []
    for column, counter in fabric.counters.items():
        if column.name == signal and counter.minutes and counter.at(port.row).until > NEVER:
            points = _rates(fabric, counter, port, since)
            lines.append(ChartLine(column, f"{column.signal.unit}/s", points))
    for column, gauge in fabric.gauges.items():
        if column.name == signal and gauge.minutes and gauge.slot(port.row):
            buckets = zip(*gauge.minutes.buckets(port.row, since), strict=True)
            points = [(float(start), _short(mean)) for start, mean, count in buckets if count]
            lines.append(ChartLine(column, column.signal.unit, points))
    return sorted((line for line in lines if line.points), key=lambda line: line.column)


def _rates(fabric: Fabric, counter: Counter, port: Port, since: float) -> list[tuple[float, float]]:
    window = counter.minutes
    assert window
    read = window.buckets_read if isinstance(window, BurstWindow) else window.buckets
    buckets = {
        float(start): (amount, seconds)
        for start, amount, seconds in zip(*read(port.row, since), strict=True)
        if seconds
    }
    rates = {start: _short(amount / seconds) for start, (amount, seconds) in buckets.items()}
    # A port gets its window when the counter first moves. Until then, the watch showed zero.
    count = counter.at(port.row)
    last = count.until
    kept_since = last - window.width * (window.count - 1)
    first = max(since, kept_since, float(fabric.table.watched_since[port.row]))
    if not counter.column.signal.steady and not count.saturated and first <= last:
        # The first reading gives no rate, and a slow poll's span reaches back over empty buckets.
        until = min(
            (start - float(seconds) for start, (_, seconds) in buckets.items()), default=last
        )
        if first < until:
            numbers = range(int(first / window.width), int(until / window.width) + 1)
            rates = {number * window.width: 0.0 for number in numbers} | rates
    return sorted(rates.items())


def _short(value: float) -> float:
    return float(f"{value:.5g}")
