"""Show reports to people: as one printable page, or as a table for a terminal."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version

import sqlalchemy as sa
from markupsafe import Markup

from fabricmon.features.reports.catalog import Catalog
from fabricmon.features.reports.definition import (
    ChartPoint,
    Columns,
    HistoryReport,
    TimeChart,
    label_columns,
)
from fabricmon.features.reports.definitions import REPORTS, definition_of
from fabricmon.features.reports.grouped import CLEAN_COVERAGE
from fabricmon.features.reports.request import (
    MAX_BUCKETS,
    Bucket,
    ReportRequest,
    Row,
    fabric_names,
    settle,
)
from fabricmon.features.reports.thresholds import in_force
from fabricmon.storage.history.periods import DAY, HOUR
from fabricmon.util.quantities import percent_text
from fabricmon.util.spreadsheet import as_text
from fabricmon.util.times import read_time, rfc3339
from fabricmon.web.charts import Period, time_chart
from fabricmon.web.pages import render_page
from fabricmon.web.terminal import Line, table

ROWS_ALONE, ROWS_IN_SUMMARY = 1000, 15
MAX_BARS = 450
MAX_EXAMPLES = 5  # of the rows that are unknown for one reason
_TIME_FORMATS = {"minute": "%H:%M", "hour": "%m-%d %H:00", "day": "%Y-%m-%d"}


def sections(request: ReportRequest, summary: bool) -> list[ReportRequest]:
    """Return a request for each section of a page. A summary's share its window and filters."""
    if not summary:
        return [request]
    definitions = {name: definition_of(name) for name in REPORTS}
    return [
        replace(request, report=name, group=each.summary_group or each.default_group)
        for name, each in definitions.items()
        if each.in_summary
    ]


def report_page(
    connection: sa.Connection,
    requests: Sequence[ReportRequest],
    now: float,
    warnings: Sequence[str] = (),
) -> bytes:
    """Render one section for each request. They must be settled, and share their window."""
    first, alone = requests[0], len(requests) == 1
    title = f"Fabric report: {first.definition.title.lower()}" if alone else "Fabric report"
    filters = (f"{name} {' or '.join(values)}" for name, values in first.filters.items())
    max_rows = ROWS_ALONE if alone else ROWS_IN_SUMMARY
    parts = [_Section(connection, request, max_rows) for request in requests]
    for fabric in fabric_names(connection, first):
        catalog = Catalog(connection, fabric, first)
        for section in parts:
            section.add_fabric(connection, catalog)
    return render_page(
        "features/reports/templates/report.html",
        title=title,
        start=first.start,
        end=first.end,
        now=now,
        when=lambda time: rfc3339(time)[:19].replace("T", " "),
        scope=", ".join(filters) or ("this token's fabrics" if first.within else "all fabrics"),
        warnings=warnings,
        version=version("fabricmon"),
        sections=[section.shown() for section in parts],
        threshold_changes=_threshold_changes(connection, first),
        clean_coverage=percent_text(CLEAN_COVERAGE),
    ).encode()


class _Ranking:
    """Keeps the rows with the highest scores. Of equal ones, the first are kept."""

    def __init__(self, columns: Columns, max_rows: int) -> None:
        self.columns, self.count, self._max_rows = columns, 0, max_rows
        self._heap: list[tuple[float, int, Row]] = []

    def offer(self, score: float, row: Row) -> None:
        self.count += 1
        push = heapq.heappush if len(self._heap) < self._max_rows else heapq.heappushpop
        push(self._heap, (score, -self.count, row))

    @property
    def rows(self) -> list[list[str]]:
        ranked = sorted(self._heap, reverse=True)
        return [[cell(row) for cell in self.columns.values()] for *_, row in ranked]


class _Totals:
    """Adds up each counter over all rows, also those that the page has no room for."""

    def __init__(self) -> None:
        self.amounts, self._rows, self._any = Counter[str](), Counter[str](), 0

    def add(self, amounts: Mapping[str, int]) -> None:
        self.amounts.update(amounts)
        self._rows.update(amounts.keys())
        self._any += 1

    @property
    def rows(self) -> list[tuple[str, int, int]]:
        each = [(name, amount, self._rows[name]) for name, amount in self.amounts.most_common()]
        return [*each, ("All counters", self.amounts.total(), self._any)] if each else []


class _UnknownRows:
    """Counts the rows that are not shown to be clean by the reason, and names a few of each."""

    def __init__(self, labels: Columns) -> None:
        self._labels = labels
        self._coverage: dict[str, list[float]] = defaultdict(list)
        self._examples: dict[str, list[str]] = defaultdict(list)

    def add(self, row: Row) -> None:
        reason = _why_unknown(row)
        self._coverage[reason].append(row["coverage"])
        if len(self._examples[reason]) < MAX_EXAMPLES:
            cells = (cell(row) for name, cell in self._labels.items() if name != "Far end")
            self._examples[reason].append(" ".join(cells))

    @property
    def rows(self) -> list[tuple[str, int, str, str]]:
        rows = []
        for reason, shares in self._coverage.items():
            watched = " to ".join(dict.fromkeys(map(percent_text, (min(shares), max(shares)))))
            more = [f"and {rest:,} more"] if (rest := len(shares) - MAX_EXAMPLES) > 0 else []
            rows.append((reason, len(shares), watched, "; ".join(self._examples[reason] + more)))
        return sorted(rows, key=lambda row: -row[1])


def _why_unknown(row: Row) -> str:
    if not row["watched_seconds"]:
        return "Never watched"
    if row["saturated"]:
        return "A counter was saturated"
    if row["coverage"] < CLEAN_COVERAGE:
        return "Not watched for part of the time"
    if row.get("cut_minute"):
        return "The window cuts a minute with errors"
    return "A port lacks the counters, or was watched too little"


class _Section:
    """One report's part of a page. It takes in one fabric after another."""

    def __init__(self, connection: sa.Connection, request: ReportRequest, max_rows: int) -> None:
        self._request, chart = request, request.definition.chart
        self._worst = _Ranking(request.definition.table_columns(request), max_rows)
        self._unknown, self._totals = _UnknownRows(label_columns(request)), _Totals()
        self._statuses: Counter[str] = Counter()
        self._count, self._coverage = 0, 0.0
        self._chart = None
        if chart and request.selects("status", chart.status):
            self._chart = _Chart(connection, request, chart)

    def add_fabric(self, connection: sa.Connection, catalog: Catalog) -> None:
        report = self._request.definition(connection, catalog.for_request(self._request))
        # Unpacking signals is most of the work of a long report.
        report.wanted_signals = report.shown_signals or report.hourly_signals
        for row in report.everything(connection):
            self._count += 1
            self._coverage += row.get("coverage", 0)
            if status := row.get("status"):
                self._statuses[status] += 1
            if status == "unknown":
                self._unknown.add(row)
            if (rank := report.rank(row)) is not None:
                self._worst.offer(rank, row)
            if amounts := report.amounts_to_total(row):
                self._totals.add(amounts)
        if self._chart:
            self._chart.add_fabric(connection, report)

    def shown(self) -> Row:
        """Return what the template shows."""
        request, report, count = self._request, self._request.definition, self._count
        noun = f"{request.group}s" if request.group else request.report
        noun = noun if request.by == "total" else "rows"
        tiles = {noun: f"{count:,}"}
        tiles |= {report.status_words.get(s, s): f"{n:,}" for s, n in self._statuses.most_common()}
        if count and request.group:
            tiles["of the time watched"] = percent_text(self._coverage / count)
        if self._totals.amounts:
            tiles["increase of all counters"] = f"{self._totals.amounts.total():,}"
        return {
            "title": report.title,
            "counted_window": request.counted_window,
            "tiles": tiles,
            "chart": self._chart.draw() if self._chart and count else None,
            "noun": noun,
            "totals": self._totals.rows,
            "order": report.order,
            "worst": self._worst,
            "unknown": self._unknown.rows,
        }


class _Chart:
    """Charts what the rows count, in buckets that suit the length of the window."""

    def __init__(self, connection: sa.Connection, request: ReportRequest, chart: TimeChart) -> None:
        start, end = request.window
        if end - start > MAX_BARS * DAY:  # leave out the years before there was any history
            earliest = settle(connection, replace(request, start=None, by="total"), end).window[0]
            start = max(start, min(earliest, end - MAX_BARS * DAY), end - MAX_BUCKETS * DAY)
        by_minute = end - start <= 3 * HOUR and not request.definition.hourly_signals
        by: Bucket = "minute" if by_minute else "hour" if end - start <= 5 * DAY else "day"
        self._chart, self._by = chart, by
        self._buckets = replace(request, start=start, by=by).buckets
        self._points: list[list[ChartPoint]] = []  # a list for each fabric

    def add_fabric(self, connection: sa.Connection, report: HistoryReport) -> None:
        if self._buckets and (points := report.chart_points(connection, self._buckets)):
            self._points.append(points)

    def draw(self) -> Markup | None:
        periods = []
        for (start, _), *points in zip(self._buckets, *self._points, strict=True):
            label = datetime.fromtimestamp(int(start), UTC).strftime(_TIME_FORMATS[self._by])
            values = [each.value for each in points if each.value is not None]
            shares = [each.coverage for each in points if each.coverage is not None]
            value = self._chart.combine(values) if values else None
            periods.append(Period(label, value, min(shares, default=None)))
        if all(period.value is None for period in periods):
            return None
        return time_chart(f"{self._chart.title}, by the {self._by}", periods)


def _threshold_changes(connection: sa.Connection, request: ReportRequest) -> list[tuple[str, ...]]:
    start = request.window[0]
    return [
        (each["since"], each["by"], name, str(change["was"]), str(change["now"]))
        for each in in_force(connection, *request.window, request.within)
        for name, change in each["changes"].items()
        if read_time(each["since"]) > start
    ]


def report_lines(
    request: ReportRequest, heading: Row, rows: Iterable[Row], everything: bool
) -> Iterator[Line]:
    """Lay out a report for a terminal. Rows with nothing to show are only counted, by default."""
    report = request.definition
    columns = report.table_columns(replace(request, group=heading["group"]))
    everything = everything or "status" in request.filters
    ranked, left_out = [], 0
    for row in rows:
        rank = report.rank(row)
        if everything or rank is not None or row.get("status") == "unknown":
            cells = [cell(row) for cell in columns.values()]
            ranked.append((-math.inf if rank is None else rank, cells))
        else:
            left_out += 1
    if request.by == "total":
        ranked.sort(key=lambda each: -each[0])
    title = f"{report.title} from {heading['from']} to {heading['to']}"
    if any(heading[end] != heading[f"counted_{end}"] for end in ("from", "to")):
        title += f", counted from {heading['counted_from']} to {heading['counted_to']}"
    yield Line(title)
    if ranked:
        yield from table(columns, (cells for _, cells in ranked))
    if left_out:
        more = "more " if ranked else ""
        yield Line(f"{left_out:,} {more}{report.unranked_rows}; --all lists them.")
    elif not ranked:
        yield Line("No rows.")


def log_lines(entries: Iterable[Row]) -> Iterator[Line]:
    """Lay out the log of changes, without empty details and the long list of thresholds."""
    names, rows = ("time", "actor", "action", "subject"), []
    for entry in entries:
        shown = {
            k: v for k, v in entry["detail"].items() if k != "thresholds" and v not in (None, {})
        }
        rows.append([*(entry[name] for name in names), as_text(shown)])
    return table((*names, "detail"), rows)
