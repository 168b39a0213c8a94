"""Read a report a page at a time, one fabric after another."""

from collections.abc import Iterator

import sqlalchemy as sa

from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.definition import STREAM_ROWS, HistoryReport, Position
from fabricmon.features.reports.request import ReportRequest, Row, fabric_names
from fabricmon.util import spreadsheet


class Reader:
    """Reads the rows of a settled request. Between pages it keeps the current fabric loaded."""

    def __init__(self, request: ReportRequest) -> None:
        self.request = request
        self._report: HistoryReport | None = None

    def read(
        self, connection: sa.Connection, position: Position, limit: int
    ) -> tuple[list[Row], Position | None]:
        """Return up to `limit` rows, and the position of the next row, if there is one."""
        rows: list[Row] = []
        for fabric in fabric_names(connection, self.request):
            if fabric < position.fabric:
                continue
            first = position if fabric == position.fabric else Position(fabric)
            if len(rows) == limit:
                return rows, first
            if not self._report or self._report.catalog.fabric != fabric:
                self._report = None  # so that two fabrics are never in memory at once
                catalog = Catalog(connection, fabric, self.request)
                self._report = self.request.definition(connection, catalog)
            more, following = self._report.read(connection, first, limit - len(rows))
            rows += more
            if following:
                return rows, following
        return rows, None

    def read_csv(
        self, connection: sa.Connection, position: Position
    ) -> tuple[bytes, Position | None]:
        """Return the next piece of the CSV file. The first begins with the header."""
        rows, following = self.read(connection, position, STREAM_ROWS)
        heading, columns = self.request.heading(), self.request.definition.csv_columns(self.request)
        for row in rows:  # a file has no heading, so a row must say what time was counted
            row.update(counted_from=heading["counted_from"], counted_to=heading["counted_to"])
        header = spreadsheet.header(columns) if position == Position() else b""
        return header + spreadsheet.lines(columns, rows), following

    def everything(self, connection: sa.Connection) -> Iterator[Row]:
        for fabric in fabric_names(connection, self.request):
            catalog = Catalog(connection, fabric, self.request)
            yield from self.request.definition(connection, catalog).everything(connection)
