"""Reports as one printable HTML page, which needs no script and no other file."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from importlib.metadata import version
from importlib.resources import files

import sqlalchemy as sa

from fabricmon.features.reports import digest
from fabricmon.features.reports.charts import Bar, time_chart
from fabricmon.features.reports.markup import Content, Html, document, tag
from fabricmon.features.reports.reader import Reader
from fabricmon.features.reports.request import SPANS, Bucket, Request, Row
from fabricmon.features.reports.sheet import CLEAN_COVERAGE
from fabricmon.storage.history.periods import DAY, HOUR
from fabricmon.storage.thresholds import in_force
from fabricmon.util.times import rfc3339

ROWS_ALONE, ROWS_IN_SUMMARY = 1000, 15
MAX_BARS = 450
_SUMMARY = {
    "errors": "link",
    "flaps": "link",
    "congestion": "port",
    "optics": "port",
    "alerts": None,
}
_FOOTER = (
    "Times are UTC. "
    f"Clean means that nothing was found, that each port was watched for {CLEAN_COVERAGE:.0%} of "
    "the time or more, and that no counter was saturated. The CSV and JSON forms have every row."
)


def summary_requests(request: Request) -> list[Request]:
    """Every report, for one window and filter."""
    return [replace(request, report=name, group=group) for name, group in _SUMMARY.items()]  # type: ignore[arg-type]


def render(
    connection: sa.Connection, requests: Sequence[Request], now: float, warnings: Sequence[str] = ()
) -> bytes:
    """The requests must be settled, and share their window."""
    first, alone = requests[0], len(requests) == 1
    title = f"Fabric report: {digest.digest_of(first).title.lower()}" if alone else "Fabric report"
    start, end = (_when(time) for time in first.window)
    filters = (f"{name} {' or '.join(values)}" for name, values in first.filters.items())
    scope = ", ".join(filters) or "all fabrics"
    most = ROWS_ALONE if alone else ROWS_IN_SUMMARY
    style = files(__package__).joinpath("page.css").read_text()
    return document(
        f"{title}, {start} to {end}",
        style,
        tag("h1", title),
        tag("p", f"From {start} to {end} UTC, for {scope}."),
        (tag("p", tag("b", "Warning: "), each) for each in warnings),
        tag("p", f"Made {_when(now)} UTC by fabricmon {version('fabricmon')}.", class_="note"),
        (_section(connection, request, most) for request in requests),
        _threshold_changes(connection, first),
        tag("footer", _FOOTER),
    ).encode()


def _when(time: float) -> str:
    return rfc3339(time)[:19].replace("T", " ")


def _table(head: Iterable[str], rows: Iterable[Iterable[str]]) -> Html:
    names = tag("tr", (tag("th", name) for name in head))
    lines = (tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("thead", names), tag("tbody", lines))


class _Worst:
    """The few rows with the highest scores; of equals, the first."""

    def __init__(self, most: int) -> None:
        self.count, self._most = 0, most
        self._heap: list[tuple[float, int, Row]] = []

    def offer(self, score: float, row: Row) -> None:
        self.count += 1
        push = heapq.heappush if len(self._heap) < self._most else heapq.heappushpop
        push(self._heap, (score, -self.count, row))

    def html(self, heading: str, columns: dict[str, digest.Cell]) -> Content:
        if not self.count:
            return None
        rows = [row for *_, row in sorted(self._heap, reverse=True)]
        cut = f" ({len(rows):,} of {self.count:,})" if len(rows) < self.count else ""
        cells = ([cell(row) for cell in columns.values()] for row in rows)
        return tag("h3", heading, cut), _table(columns, cells)


def _section(connection: sa.Connection, request: Request, most: int) -> Content:
    own, worst, unsure = digest.digest_of(request), _Worst(most), _Worst(most)
    statuses: Counter[str] = Counter()
    count, coverage = 0, 0.0
    for row in Reader(request).everything(connection):
        count, coverage = count + 1, coverage + row.get("coverage", 0)
        statuses.update([row["status"]] if "status" in row else [])
        if (badness := own.badness(row)) is not None:
            worst.offer(badness, row)
        if row.get("status") == "unknown":
            unsure.offer(-row["coverage"], row)
    noun = f"{request.group}s" if request.group else request.report
    noun = noun if request.by == "total" else "rows"
    tiles = {noun: f"{count:,}"} | {
        _STATUS_WORDS.get(s, s): f"{n:,}" for s, n in statuses.most_common()
    }
    if count and request.group:
        tiles["of the time watched"] = digest.percent(coverage / count)
    unknown = digest.label_columns(request) | digest.watch_columns(request)
    heading = "In order of time" if request.report == "events" else "Worst first"
    return (
        tag("h2", own.title),
        _counted(request),
        tag("div", (tag("div", tag("b", n), name) for name, n in tiles.items()), class_="tiles"),
        _chart(connection, request) if own.charted and count else None,
        worst.html(heading, digest.all_columns(request)) or tag("p", "Nothing was recorded."),
        unsure.html("Not shown to be clean: unwatched, saturated or without counters", unknown),
    )


def _counted(request: Request) -> Content:
    if request.counted_window == request.window:
        return None
    start, end = map(_when, request.counted_window)
    return tag("p", f"Counted from {start} to {end} UTC.", class_="note")


_STATUS_WORDS = {
    "errors": "with errors",
    "flaps": "with flaps",
    "down": "with downtime",
    "degraded": "below their speed",
}


def _chart(connection: sa.Connection, request: Request) -> Content:
    """Of all that the filters select. Of several fabrics it shows the sum, or else the worst."""
    start, end = request.window
    start = max(start, end - MAX_BARS * DAY)
    fine = end - start <= 3 * HOUR and request.report in ("errors", "flaps", "alerts")
    by: Bucket = "minute" if fine else "hour" if end - start <= 5 * DAY else "day"
    over_time = replace(request, start=start, group="fabric", by=by, status=None)
    own, span = digest.digest_of(request), SPANS[by]
    found: dict[float, list[Row]] = {at // span: [] for at, _ in over_time.buckets}
    for row in Reader(over_time).everything(connection):
        found.setdefault(datetime.fromisoformat(row["from"]).timestamp() // span, []).append(row)
    merge = max if request.report in ("congestion", "optics") else sum
    bars = []
    for number, rows in found.items():
        values = [value for row in rows if (value := own.amount(row)) is not None]
        coverage = min((row["coverage"] for row in rows), default=None)
        watched = None if request.report == "alerts" else coverage
        bars.append(Bar(number * span, merge(values) if values else None, watched))
    if not any(bar.value is not None for bar in bars):
        return None
    time_format = {"minute": "%H:%M", "hour": "%m-%d %H:%M", "day": "%Y-%m-%d"}[by]
    return time_chart(f"{own.charted}, by the {by}", bars, time_format)


def _threshold_changes(connection: sa.Connection, request: Request) -> Content:
    start = request.window[0]
    rows = [
        (each["since"], each["by"], name, str(change["was"]), str(change["now"]))
        for each in in_force(connection, *request.window)
        for name, change in each["changes"].items()
        if datetime.fromisoformat(each["since"]).timestamp() > start
    ]
    head = ("Time", "By", "Threshold", "Was", "Now")
    return (tag("h2", "Changes to thresholds"), _table(head, rows)) if rows else None
