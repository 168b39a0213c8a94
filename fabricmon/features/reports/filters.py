"""Find the filters that match nothing, so that a mistyped name never passes for a healthy one."""

import difflib
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice

import sqlalchemy as sa

from fabricmon.features.reports.catalog import parse_serials
from fabricmon.features.reports.request import SELECTORS, ReportRequest
from fabricmon.storage.tables import alerts, fabrics, ports
from fabricmon.util.selector import is_pattern

MAX_WARNINGS = 10


def filter_warnings(connection: sa.Connection, request: ReportRequest) -> list[str]:
    """Return a sentence for each name or pattern that matches nothing in the history."""
    return list(islice(_warnings(connection, request), MAX_WARNINGS))


def _warnings(connection: sa.Connection, request: ReportRequest) -> Iterator[str]:
    asked = [name for name in SELECTORS if name in request.filters]
    for name in asked:
        known = _known_names(connection, request, name)
        for value in request.filters[name]:
            if not SELECTORS[name](value).matches(*known):
                yield f"{name}: nothing in the history matches {value[:64]!r}{_hint(value, known)}"
                asked = []
    if {*asked} - {"fabric"} and request.definition.needs_ports:
        yield from _combined_warnings(connection, request)


def _known_names(connection: sa.Connection, request: ReportRequest, name: str) -> set[str]:
    own = partial(request.within.condition, connection)
    if name == "fabric":
        return set(connection.scalars(sa.select(fabrics.c.fabric).where(own(fabrics.c.fabric))))
    column = ports.c["serials" if name == "serial" else name]
    query = sa.select(column).where(ports.c.merged_into.is_(None), own(ports.c.fabric))
    found = set(filter(None, connection.scalars(query.distinct())))
    if name == "serial":
        return {serial for each in found for serial in parse_serials(each) if serial}
    if name == "device" and not request.definition.needs_ports:
        found.update(
            connection.scalars(sa.select(alerts.c.device).where(own(alerts.c.fabric)).distinct())
        )
    return found


def _hint(value: str, known: Collection[str]) -> str:
    near = [] if is_pattern(value) else difflib.get_close_matches(value[:64], known, 1, 0.8)
    return f"; did you mean {near[0][:64]!r}?" if near else ""


def _combined_warnings(connection: sa.Connection, request: ReportRequest) -> Iterator[str]:
    """Explain an empty report whose filters each match something."""
    names = ("fabric", "device", "port", "rail")
    query = sa.select(ports.c.first_seen, ports.c.serials, *(ports.c[name] for name in names))
    query = query.where(request.within.condition(connection, ports.c.fabric))
    matched = False
    for first_seen, serials, *values in connection.execute(query.filter_by(merged_into=None)).all():
        if all(map(request.selects, names, values)) and any(
            request.selects("serial", each) for each in parse_serials(serials)
        ):
            if first_seen is not None:
                return
            matched = True
    if matched:
        yield "no port that matches has ever been watched; ask for the far end of its link"
    else:
        yield "no port matches all of these filters at once"
