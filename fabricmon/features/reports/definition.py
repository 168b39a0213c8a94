"""What a report defines: its rows, its filters, and how a page or a terminal shows it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict

from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.request import Grouping, ReportRequest, Row, newest_reading
from fabricmon.util.spreadsheet import as_text

STREAM_ROWS = 20_000
STALE_CURSOR = "cursor: its row is no longer in the report; start again without it"

Window = tuple[float, float]
Columns = dict[str, Callable[[Row], str]]
"""The columns of a table for people: each heading, with the function that writes its cell."""


class RowLabels(BaseModel):
    """What a row is about. Which of these fields it has depends on `group`."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    fabric: str
    device: str | None = None
    port: str | None = None
    peer_device: str | None = None
    peer_port: str | None = None
    rail: str | None = None
    serial: str | None = None
    peer_serial: str | None = None
    description: str | None = None
    places: list[str] = []
    """The ports that a module has been in"""


class Position(NamedTuple):
    """Where the next row of a report is. A cursor holds it."""

    fabric: str = ""
    time: float = 0.0
    key: str = ""


class TimeChart(NamedTuple):
    """Describes a report's chart, which has a value for each minute, hour or day."""

    title: str
    combine: Callable[[list[float]], float] = sum  # the values of several fabrics
    status: str | None = None  # of the rows that have a value; without them there is no chart


class ChartPoint(NamedTuple):
    """One fabric's figure for one bucket of a chart, and the share of it that was watched."""

    value: float | None
    coverage: float | None = None


class HistoryReport(ABC):
    """The class describes a report. An instance reads its rows for one fabric."""

    title: ClassVar[str]
    row_model: ClassVar[Any]
    # Besides the filters on names, which all reports have: each filter with its values.
    filters: ClassVar[Mapping[str, Sequence[str]]] = {}
    flags: ClassVar[Mapping[str, str]] = {}  # those of `ReportRequest` that it takes, with help
    needs_ports: ClassVar[bool] = True  # an alert may name a device that has no known port
    can_group: ClassVar[bool] = False
    default_group: ClassVar[Grouping | None] = None
    # The signals that it reads from the hourly summaries. With any, it counts whole hours.
    hourly_signals: ClassVar[Collection[str]] = ()

    columns: ClassVar[Columns]
    shown_signals: ClassVar[Collection[str]] = ()  # the hourly signals that they and `rank` need
    chart: ClassVar[TimeChart | None] = None
    order: ClassVar[str] = "Worst first"
    unranked_rows: ClassVar[str] = "without data"  # as in "12 more without data"
    status_words: ClassVar[Mapping[str, str]] = {}  # as in "3 with errors"
    in_summary: ClassVar[bool] = True  # whether the page of all reports has it
    summary_group: ClassVar[Grouping | None] = None  # if it is not the default

    def __init__(self, connection: sa.Connection, catalog: Catalog) -> None:
        self.catalog, self.request = catalog, catalog.request
        self.wanted_signals = self.hourly_signals  # without the others, their fields are wrong

    @abstractmethod
    def read(
        self, connection: sa.Connection, first: Position, limit: int
    ) -> tuple[list[Row], Position | None]:
        """Return up to `limit` rows from `first` on, and the position of the next row, if any."""

    def everything(self, connection: sa.Connection) -> Iterator[Row]:
        """Yield all rows, with only a batch of them in memory at a time."""
        position: Position | None = Position(self.catalog.fabric)
        while position:
            rows, position = self.read(connection, position, STREAM_ROWS)
            yield from rows

    def chart_points(self, connection: sa.Connection, buckets: list[Window]) -> list[ChartPoint]:
        """Return what all rows together count in each of these adjacent buckets, if it has rows."""
        return []

    @staticmethod
    def amounts_to_total(row: Row) -> Mapping[str, int]:
        """Return the amounts of a row that a page adds up, by name."""
        return {}

    @staticmethod
    @abstractmethod
    def rank(row: Row) -> float | None:
        """Return how bad a row is, the worst highest; or None if it has nothing to show."""

    @classmethod
    @abstractmethod
    def csv_columns(cls, request: ReportRequest) -> list[str]:
        """Name the columns of the CSV. `errors.crc_errors` is a key within a key."""

    @classmethod
    def table_columns(cls, request: ReportRequest) -> Columns:
        return label_columns(request) | cls.columns

    @classmethod
    def newest_data(cls, connection: sa.Connection, request: ReportRequest) -> float:
        """Return the time of the last thing that the report could show, or 0."""
        return newest_reading(connection, request)


def own_fields(model: type[BaseModel], base: type[BaseModel]) -> list[str]:
    return [name for name in model.model_fields if name not in base.model_fields]


def cell(name: str, show: Callable[[Any], str] = as_text) -> Callable[[Row], str]:
    """Make a column from one field of the rows. A null is left blank."""
    return lambda row: "" if row.get(name) is None else show(row[name])


def label_columns(request: ReportRequest) -> Columns:
    """Return the columns that say what a row is about."""
    port = {"Port": _place("device", "port")}
    by_group: dict[str, Columns] = {
        "port": port,
        "link": port | {"Far end": _place("peer_device", "peer_port")},
        "device": {"Device": cell("device")},
        "rail": {"Rail": lambda row: row["rail"] or "none"},
        "serial": {"Serial": lambda row: row["serial"] or "unknown", "In": _places},
        "fabric": {},
    }
    columns = {"Fabric": cell("fabric")} | by_group[request.group or "port"]
    return columns if request.by == "total" else columns | {"From": cell("from")}


def _place(device: str, port: str) -> Callable[[Row], str]:
    return lambda row: " ".join(filter(None, (row[device], row[port])))


def _places(row: Row) -> str:
    return as_text(row["places"][:4]) + (", ..." if len(row["places"]) > 4 else "")
