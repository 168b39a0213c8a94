"""A report, or two side by side, as one page that needs no other file and runs no script."""

import json
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files

from fabricmon.features.audit.comparison import CheckPair, Comparison
from fabricmon.features.audit.render import charts, wording
from fabricmon.features.audit.report import (
    WORST_FIRST,
    Cell,
    Chart,
    Check,
    Finding,
    Report,
    Table,
    Verdict,
)
from fabricmon.features.reports.markup import Content, Html, document, join, tag

MAX_FINDINGS = 200
MAX_ROWS = 20
MAX_EXAMPLES = 10


def report_page(report: Report) -> str:
    overview = [
        (tag("a", check.check, href=f"#{check.check}"), _verdict(check.verdict), check.summary)
        for check in report.checks
    ]
    return _page(
        report.title,
        tag("h1", report.title, " ", _verdict(report.verdict)),
        _facts(report),
        _table(("Check", "Verdict", "Summary"), overview),
        _rail_maps(report),
        (_section(report, check) for check in report.checks if check.verdict != "not_applicable"),
        tag("h2", "Criteria"),
        _table(("Of", "In force"), _criteria(report), "data"),
        tag(
            "div",
            (tag("p", f"{role}: name, date and signature") for role in ("Supplier", "Buyer")),
            class_="pair signatures",
        ),
    )


def comparison_page(comparison: Comparison) -> str:
    sides = {"Before": comparison.before, "After": comparison.after}
    headings = (
        tag("div", tag("h3", f"{side}: {report.title} ", _verdict(report.verdict)), _facts(report))
        for side, report in sides.items()
    )
    head = tag("thead", tag("tr", (tag("th", name) for name in ("Check", *sides, "Change"))))
    return _page(
        "Two audits compared",
        tag("h1", "Two audits compared"),
        tag("div", headings, class_="pair"),
        (tag("p", note) for note in comparison.notes),
        tag("table", head, tag("tbody", map(_pair_rows, comparison.checks))),
        (_rail_maps(report, f"{side}: ") for side, report in sides.items()),
        (_pair_section(comparison, pair) for pair in comparison.checks),
    )


def _page(title: str, *body: Content) -> str:
    return document(title, files(__package__).joinpath("page.css").read_text(), *body)


def _verdict(verdict: Verdict | None) -> Html:
    return tag("span", wording.verdict_text(verdict), class_=f"verdict {verdict or ''}")


def _facts(report: Report) -> Html:
    sources = report.sources[:MAX_EXAMPLES]
    more = f" and {len(report.sources) - len(sources)} more" * (sources != report.sources)
    origin = (
        f"{report.created_at}, by fabricmon {report.fabricmon}, from {', '.join(sources)}{more}"
    )
    return join(
        (tag("p", wording.fabric_text(fabric)) for fabric in report.fabrics),
        (tag("p", line, class_="quiet") for line in (origin, *report.notes)),
    )


def _rail_maps(report: Report, label: str = "") -> Html:
    return join(
        charts.rail_map(fabric.rail_map, f"{label}Rail map of {fabric.name}")
        for fabric in report.fabrics
        if fabric.rail_map
    )


def _section(report: Report, check: Check) -> Html:
    gaps = [wording.unjudged_text(report, gap, MAX_EXAMPLES) for gap in check.unjudged]
    drawn = [_chart(report, chart, charts.highest(chart)) for chart in check.charts]
    return tag(
        "section",
        tag("h2", check.check, " ", _verdict(check.verdict), id=check.check),
        tag("p", check.summary),
        (tag("p", tag("b", "Not judged: "), gap) for gap in gaps),
        (tag("p", note, class_="quiet") for note in check.notes),
        _findings(report, check.findings),
        tag("div", drawn, class_="pair"),
        (_data(report, table) for table in check.tables),
    )


def _chart(report: Report, chart: Chart, top: float, label: str = "") -> Html:
    unit = f", {chart.unit}" if chart.kind == "lines" else ""
    return charts.draw(
        chart, top, f"{label}{wording.prefix(report, chart.fabric)}{chart.title}{unit}"
    )


def _findings(report: Report, findings: list[Finding]) -> Content:
    rows = [
        (
            _verdict(f.verdict),
            wording.prefix(report, f.fabric) + f.message,
            f.expected,
            f.actual,
            f.fix,
        )
        for f in findings[:MAX_FINDINGS]
    ]
    table = _table(("", "Finding", "Expected", "Actual", "Fix"), rows, "findings")
    return [table, _rest(len(findings), len(rows))] if rows else None


def _data(report: Report, table: Table) -> Html:
    rows = table.rows[:MAX_ROWS]
    filled = [
        n for n in range(len(table.columns)) if any(r[n : n + 1] not in ([], [None]) for r in rows)
    ]
    return join(
        tag("h3", wording.prefix(report, table.fabric) + table.title),
        _table(
            [table.columns[n] for n in filled],
            [[r[n] for n in filled if n < len(r)] for r in rows],
            "data",
        ),
        _rest(len(table.rows), len(rows)),
    )


def _rest(count: int, shown: int) -> Content:
    told = f"The first {shown} of {count:,}. The JSON report has them all."
    return tag("p", told, class_="quiet") if count > shown else None


def _table(
    columns: Sequence[str], rows: Sequence[Sequence[Cell]], style: str | None = None
) -> Html:
    numbers = {n for row in rows for n, cell in enumerate(row) if isinstance(cell, int | float)}

    def cells(name: str, row: Iterable[Cell]) -> Iterator[Html]:
        for n, cell in enumerate(row):
            shown = next((_verdict(v) for v in WORST_FIRST if v == cell), wording.cell_text(cell))
            yield tag(name, shown, class_="number" if n in numbers else None)

    head, body = tag("tr", cells("th", columns)), (tag("tr", cells("td", row)) for row in rows)
    return tag(
        "div", tag("table", tag("thead", head), tag("tbody", body), class_=style), class_="scroll"
    )


def _criteria(report: Report) -> list[tuple[str, str]]:
    def text(value: object) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{k}: {told}" for k, v in value.items() if (told := text(v)))
        if isinstance(value, list):
            return "; ".join(map(text, value))
        return "" if value is None else value if isinstance(value, str) else json.dumps(value)

    return [(key, told) for key, value in report.criteria.items() if (told := text(value))]


def _pair_rows(pair: CheckPair) -> Iterator[Html]:
    def row(*cells: Content, trend: str, style: str | None = None) -> Html:
        mark = (
            tag("span", trend, class_=f"verdict {trend}") if trend in ("better", "worse") else None
        )
        return tag("tr", (tag("td", cell) for cell in (*cells, mark)), class_=style)

    yield row(tag("b", pair.check), _verdict(pair.before), _verdict(pair.after), trend=pair.trend)
    for figure in pair.figures:
        values = (wording.cell_text(value, figure.unit) for value in (figure.before, figure.after))
        yield row(figure.name, *values, trend=figure.trend, style="sub")


def _pair_section(comparison: Comparison, pair: CheckPair) -> Content:
    sides = {"Before: ": comparison.before, "After: ": comparison.after}
    drawn = {
        side: [
            chart for check in report.checks if check.check == pair.check for chart in check.charts
        ]
        for side, report in sides.items()
    }
    every = [chart for its in drawn.values() for chart in its]
    if not (every or pair.gone or pair.new):
        return None

    def column(side: str) -> Iterator[Html]:
        for chart in drawn[side]:
            top = charts.highest(*(other for other in every if other.title == chart.title))
            yield _chart(sides[side], chart, top, side)

    told = f"Findings: {len(pair.gone):,} only before, {len(pair.new):,} new, {pair.kept:,} in both"
    return [
        tag("h2", pair.check),
        tag("p", told),
        tag("div", (tag("div", column(side)) for side in sides), class_="pair"),
        [tag("h3", "Only before"), _findings(comparison.before, pair.gone)] if pair.gone else None,
        [tag("h3", "New"), _findings(comparison.after, pair.new)] if pair.new else None,
    ]
