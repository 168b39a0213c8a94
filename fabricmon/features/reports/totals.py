"""Sum a window's history for each port, for the audit."""

from collections import Counter
from dataclasses import dataclass

import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.coverage import Gaps
from fabricmon.features.reports.definitions.errors import Errors
from fabricmon.features.reports.queries import read_increases, read_summaries
from fabricmon.features.reports.request import ReportRequest, fabric_names
from fabricmon.storage.history.increases import RESETS
from fabricmon.storage.history.periods import MINUTE, widen
from fabricmon.storage.history.summaries import GAUGES, PART_BITS, SUMMARISED
from fabricmon.storage.sql import storable


@dataclass
class PortTotals:
    watched_seconds: float
    counted_seconds: float  # in which the increases rose, so with the gaps that they span
    outage_seconds: float  # in those gaps, for which the device was off and counted nothing
    saturated: list[str]  # error counters
    increases: Counter[Column]  # in each signal's stored unit, without zeros


def port_totals(
    connection: sa.Connection, fabric: str, start: float, end: float
) -> dict[int, PortTotals]:
    """Return the totals by port id. Every minute or hour that the window touches counts."""
    request = ReportRequest("errors", start, end, group="port")
    if storable(fabric) not in fabric_names(connection, request):
        return {}
    catalog, window = Catalog(connection, storable(fabric), request), request.window
    errors = Errors(connection, catalog)
    rows = errors.rows(connection, range(len(errors.groups)), window)
    gaps = Gaps(connection, catalog, errors.coverage)
    times = gaps.counted_seconds(*window).tolist(), gaps.outage_seconds(*window).tolist()
    totals = {
        member.port.port_id: PortTotals(
            row["watched_seconds"], counted, outage, row["saturated"], Counter()
        )
        for member, row, counted, outage in zip(errors.members, rows, *times, strict=True)
        if row
    }
    for found in read_increases(connection, catalog, totals, widen(*window, MINUTE)):
        if found.signal != RESETS:
            index = None if found.signal_index < 0 else found.signal_index
            totals[found.port_id].increases[Column(found.signal, index)] += found.amount
    signals = sorted(SUMMARISED - GAUGES.keys())
    for column, entries in read_summaries(connection, catalog, totals, window, signals).items():
        ports, amounts = (entries.keys >> PART_BITS).tolist(), entries.values[0].tolist()
        for port, amount in zip(ports, amounts, strict=True):
            totals[port].increases[column] += amount
    return totals
