"""Show benchmark results as a table, a chart and a line of summary."""

import statistics
from collections.abc import Iterator

import numpy as np

from fabricmon.features.audit.checks.base import (
    Outcome,
    rounded,
)
from fabricmon.features.audit.report import AuditTable, Cell, Chart
from fabricmon.features.audit.result_sets import ResultSet
from fabricmon.util.quantities import size_text

MAX_CURVES = 6


def results_table(result_sets: list[ResultSet]) -> AuditTable:
    rows = [row for series in result_sets for row in _rows(series)]
    columns = ["Log", "Test", "Where", "Bytes", "Result", "In place", "Unit", "Share of line rate"]
    rows.sort(key=lambda row: -int(row[3] or 0))
    return AuditTable(title="Results", columns=columns, rows=rows)


def _rows(series: ResultSet) -> Iterator[list[Cell]]:
    for run in series.runs:
        for point in run.points:
            rate, line_rate = run.bytes_per_second(point), series.line_rate
            share = rounded(rate / line_rate) if rate is not None and line_rate else None
            facts = (point.size, point.value, point.in_place, run.unit, share)
            yield [run.source, run.test or "collective", series.where, *facts]


def summarise(kinds: dict[str, list[ResultSet]], outcome: Outcome) -> str:
    """Add the figures and the chart to the outcome, and return its summary."""
    parts = []
    curves: dict[str, dict[int, float]] = {}
    for kind, alike in kinds.items():
        sizes = sorted({size for series in alike for size in series.rates})
        curve = curves[kind] = {
            size: statistics.median(each.median(size) for each in alike if size in each.rates)
            for size in sizes
        }
        parts.append(f"{kind}: {alike[0].rate_text(curve[sizes[-1]])}")
        if alike[0].first.unit in ("MB/s", "MiB/s"):  # so that it can be found in the log
            parts[-1] += f" ({curve[sizes[-1]] / 2**20:.2f} {alike[0].first.unit})"
        for size in sizes[:-8:-3]:
            name, value = f"{kind} at {size_text(size)}", round(curve[size] / 1e9, 2)
            outcome.figure(name, value, "GB/s", better="higher")
            if line_rate := alike[0].line_rate:
                share = rounded(100 * curve[size] / line_rate)
                outcome.figure(f"{name}, of line rate", share, "%", better="higher")
    if curves:
        outcome.charts.append(_chart(dict(list(curves.items())[:MAX_CURVES])))
    return "; ".join(parts[:4]) + f"; and {len(parts) - 4} more" * (len(parts) > 4)


def _chart(curves: dict[str, dict[int, float]]) -> Chart:
    """Chart the bandwidth by message size, rounded to the nearest power of two."""
    by_power = {
        kind: {round(np.log2(size)): round(rate / 1e9, 2) for size, rate in curve.items()}
        for kind, curve in curves.items()
    }
    known = [power for curve in by_power.values() for power in curve]
    powers = range(min(known), max(known) + 1)
    return Chart(
        kind="lines",
        title="Bus bandwidth by message size",
        unit="GB/s",
        labels=[size_text(2**power) for power in powers],
        series={kind: [curve.get(power) for power in powers] for kind, curve in by_power.items()},
    )
