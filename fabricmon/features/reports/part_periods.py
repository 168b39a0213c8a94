"""Work out when a module or cable was in which port.

An empty port reports no serial, so the history knows only of swaps. That a part has left a port
empty, or was put into an empty one, follows from the states of the links.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from fabricmon.features.reports.catalog import Catalog, StoredPort
from fabricmon.features.reports.queries import among
from fabricmon.storage.history.intervals import STATES
from fabricmon.storage.tables import port_intervals

# A link comes up before its new module is read. For this long, it still has the old one's serial.
SERIAL_LAG_SECONDS = 900.0

Window = tuple[float, float]


class Period(NamedTuple):
    catalog: Catalog
    port: StoredPort
    start: float
    end: float


class _Holder(NamedTuple):
    """A period for which a port had the part's serial, and the times at which it had no link."""

    period: Period
    dark: list[Window]


def find_periods(connection: sa.Connection, catalogs: list[Catalog]) -> list[Period]:
    """Return the periods of the part that the catalogs' request selects, oldest first."""
    waiting = [each for catalog in catalogs for each in _holders(connection, catalog)]
    found = list[_Holder]()
    while waiting:
        waiting.sort(key=lambda each: each.period.start)
        arrival = waiting.pop(0)
        for number, holder in enumerate(found):
            if (back_at := _left_for(holder, arrival.period)) is not None:
                period = holder.period
                found[number] = holder._replace(period=period._replace(end=arrival.period.start))
                if back_at < period.end - SERIAL_LAG_SECONDS:
                    waiting.append(holder._replace(period=period._replace(start=back_at)))
        found.append(arrival)
    start, end = catalogs[0].request.window
    periods = (p._replace(start=max(p.start, start), end=min(p.end, end)) for p, _ in found)
    return [each for each in periods if each.start < each.end]


def _left_for(holder: _Holder, arrival: Period) -> float | None:
    """If the part left this port for another, return when this port next had a link."""
    period = holder.period
    is_other_end = period.catalog is arrival.catalog and (
        period.catalog.peer(period.port) == arrival.port
    )
    if is_other_end or not period.start < arrival.start < period.end:
        return None
    return _dark_until(holder.dark, arrival.start)


def _holders(connection: sa.Connection, catalog: Catalog) -> Iterator[_Holder]:
    held = [
        (port, since, min(until, port.retired_at or math.inf))
        for port in catalog.ports.values()
        if port.serials
        for part, since, until in catalog.module_periods(port)
        if catalog.request.selects("serial", port.modules[part])
    ]
    dark = _dark_times(connection, catalog, {port.port_id for port, _, _ in held})
    for port, since, end in held:
        start = max(since, port.first_seen or -math.inf)
        # A port that had no link when it was first watched may have been empty until it got one.
        up_at = _dark_until(dark[port.port_id], start) if since == -math.inf else None
        start = up_at if up_at is not None and up_at < end - SERIAL_LAG_SECONDS else start
        yield _Holder(Period(catalog, port, start, end), dark[port.port_id])


def _dark_times(
    connection: sa.Connection, catalog: Catalog, ids: set[int]
) -> dict[int, list[Window]]:
    """Return the times at which each port's link was not up, oldest first."""
    column, found = port_intervals.c, defaultdict[int, list[Window]](list)
    query = sa.select(column.port_id, column.starts_at, column.ends_at)
    query = query.filter_by(fabric=catalog.fabric).order_by(column.starts_at)
    query = query.where(among(column.port_id, ids), column.kind.in_(STATES))
    for port, start, end in connection.execute(query):
        found[port].append((start, math.inf if end is None else end))
    return found


def _dark_until(dark: list[Window], time: float) -> float | None:
    """Return when the link came up, if it was not up at this time."""
    until = time
    for start, end in dark:
        until = end if start <= until < end else until
    return until if until > time else None
