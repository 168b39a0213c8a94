"""Read a report a page at a time: fabric by fabric, then bucket by bucket, then group by group."""

import bisect
from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from fabricmon.features.reports import events
from fabricmon.features.reports.alerts import Alerts
from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.congestion import Congestion
from fabricmon.features.reports.errors import Errors
from fabricmon.features.reports.flaps import Flaps
from fabricmon.features.reports.optics import Optics
from fabricmon.features.reports.request import HOURLY, Request, Row, fabric_names
from fabricmon.features.reports.sheet import COUNTED, Sheet
from fabricmon.model.errors import InputError
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.util import spreadsheet

SHEETS: dict[str, type[Sheet]] = {
    "errors": Errors,
    "flaps": Flaps,
    "congestion": Congestion,
    "optics": Optics,
    "alerts": Alerts,
}
STREAM_ROWS = 20_000
MAX_BUCKETS_A_PAGE = 1000  # each costs a query or two, so a page may end short of its limit
_BAD_CURSOR = "cursor: its row is no longer in the report; start again without it"


class Position(NamedTuple):
    """Of the next row."""

    fabric: str = ""
    time: float = 0.0
    mark: str = ""


class Reader:
    def __init__(self, request: Request) -> None:
        """The request must be settled."""
        self.request = request
        self._catalog: Catalog | None = None
        self._sheet: Sheet | None = None

    def csv(self, rows: list[Row], with_header: bool) -> bytes:
        """A file has no heading, so each row says what time the report has counted."""
        request, heading = self.request, self.request.heading()
        sheet = SHEETS.get(request.report)
        columns = sheet.columns(request) if sheet else events.COLUMNS
        counted = {name: heading[name] for name in COUNTED if request.report in HOURLY}
        for row in rows:
            row.update(counted)
        return spreadsheet.header(columns) * with_header + spreadsheet.lines(columns, rows)

    def read(
        self, connection: sa.Connection, position: Position, limit: int
    ) -> tuple[list[Row], Position | None]:
        rows: list[Row] = []
        for fabric in fabric_names(connection, self.request):
            if fabric < position.fabric:
                continue
            first = position if fabric == position.fabric else Position(fabric)
            if len(rows) == limit:
                return rows, first
            if not self._catalog or self._catalog.fabric != fabric:
                self._catalog, self._sheet = Catalog(connection, fabric, self.request), None
            read = self._events if self.request.report == "events" else self._groups
            more, following = read(connection, self._catalog, first, limit - len(rows))
            rows += more
            if following:
                return rows, following
        return rows, None

    def everything(self, connection: sa.Connection) -> Iterator[Row]:
        position: Position | None = Position()
        while position:
            rows, position = self.read(connection, position, STREAM_ROWS)
            yield from rows

    def _events(
        self, connection: sa.Connection, catalog: Catalog, first: Position, limit: int
    ) -> tuple[list[Row], Position | None]:
        mark = first.mark or "0"
        if not (mark.isascii() and mark.isdigit() and len(mark) < 19):
            raise InputError(_BAD_CURSOR)
        rows, following = events.read_events(connection, catalog, (first.time, int(mark)), limit)
        return rows, following and Position(catalog.fabric, following[0], str(following[1]))

    def _groups(
        self, connection: sa.Connection, catalog: Catalog, first: Position, limit: int
    ) -> tuple[list[Row], Position | None]:
        sheet = self._sheet = self._sheet or SHEETS[self.request.report](connection, catalog)
        number = sheet.find(first.mark) if first.mark else 0
        if number is None:
            raise InputError(_BAD_CURSOR)
        buckets, count = self.request.buckets, len(sheet.groups)
        skipped = bisect.bisect_left(buckets, (first.time,))
        rows: list[Row] = []
        for done, window in enumerate(buckets[skipped:]):
            while number < count:
                check_cancelled()
                if len(rows) == limit or done == MAX_BUCKETS_A_PAGE:
                    return rows, Position(catalog.fabric, float(window[0]), sheet.mark(number))
                # A filter on the rows may leave few of them, so then more are worked out at once.
                size = STREAM_ROWS if "status" in self.request.filters else limit - len(rows)
                for row in sheet.rows(connection, range(number, min(count, number + size)), window):
                    if len(rows) == limit:
                        break
                    number += 1
                    if row:
                        rows.append(row)
            number = 0
        return rows, None
