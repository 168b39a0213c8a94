"""Show an audit, or a comparison of two: as a printable page, as CSV, or on a terminal."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

from markupsafe import Markup

from fabricmon.features.audit.comparison import AuditComparison
from fabricmon.features.audit.report import (
    WORST_FIRST,
    AuditedFabric,
    AuditFinding,
    Cell,
    Chart,
    Check,
    Report,
    Unjudged,
    Verdict,
)
from fabricmon.util import spreadsheet
from fabricmon.util.text import counted
from fabricmon.web import charts, terminal
from fabricmon.web.pages import render_page
from fabricmon.web.terminal import Line, Styled

MAX_FINDINGS = 10  # of one check on a terminal, without --all
MAX_EXAMPLES = 3
_CSV_COLUMNS = ["check", "row", *(each.name for each in fields(AuditFinding))]
_LINK_LAYERS = {"infiniband": "InfiniBand", "ethernet": "Ethernet"}
_VERDICT_STYLES = {
    "fail": "bold red",
    "warn": "yellow",
    "insufficient_data": "cyan",
    "pass": "green",
}
_TRENDS = {"better": Styled("better", "green"), "worse": Styled("worse", "bold red")}


def verdict_text(verdict: Verdict | None) -> str:
    return (verdict or "not run").replace("_", " ")


def _cell_text(value: Cell, unit: str = "") -> str:
    if value is None or isinstance(value, str):
        return value or ""
    plain = isinstance(value, int) or (0.001 <= abs(value) < 1e9) or not value
    text = f"{value:,.12g}" if plain else f"{value:.1e}"
    return text + (unit if unit in ("", "%", "x", ":1") else f" {unit}")


def _fabric_text(fabric: AuditedFabric) -> str:
    parts = [
        _LINK_LAYERS.get(fabric.link_layer or ""),
        counted(fabric.hosts, "host"),
        f"{fabric.switches:,} switch{'es' * (fabric.switches != 1)}",
        counted(fabric.links, "link"),
        f"from {fabric.window.start} to {fabric.window.end}" if fabric.window else None,
    ]
    return f"{fabric.name}: {', '.join(filter(None, parts))}"


def _unjudged_text(report: Report, gap: Unjudged, max_examples: int | None) -> str:
    shown = gap.examples[:max_examples]
    rest = f"; and {gap.count - len(shown):,} more" if gap.count > len(shown) else ""
    listed = f" ({gap.count:,}): {'; '.join(shown)}{rest}" if shown else ""
    return f"{_prefix(report, gap.fabric)}{gap.reason}{listed}"


def _prefix(report: Report, fabric: str) -> str:
    """Name the fabric, if the report has several."""
    return f"{fabric}: " if fabric and len(report.fabrics) > 1 else ""


def report_page(report: Report) -> str:
    criteria = [(key, text) for key, value in report.criteria.items() if (text := _flat(value))]
    return _page("report.html", report=report, criteria=criteria)


def report_csv(report: Report) -> bytes:
    """Write a row for each check, for each of its findings, and for what it left unjudged."""
    rows: list[dict[str, Any]] = []
    for check in report.checks:
        own = dict.fromkeys(_CSV_COLUMNS) | {"check": check.check}
        rows.append(own | {"row": "check", "verdict": check.verdict, "message": check.summary})
        rows += [own | {"row": "finding"} | vars(each) for each in check.findings]
        for gap in check.unjudged:
            said = {"fabric": gap.fabric, "message": _unjudged_text(report, gap, None)}
            rows.append(own | {"row": "unjudged", "verdict": "insufficient_data"} | said)
    return spreadsheet.header(_CSV_COLUMNS) + spreadsheet.lines(_CSV_COLUMNS, rows)


def comparison_page(comparison: AuditComparison) -> str:
    return _page("comparison.html", comparison=comparison)


def _page(template: str, **values: object) -> str:
    return render_page(
        f"features/audit/templates/{template}",
        **values,
        VERDICTS=WORST_FIRST,
        verdict_text=verdict_text,
        cell_text=_cell_text,
        fabric_text=_fabric_text,
        unjudged_text=_unjudged_text,
        prefix=_prefix,
        without_empty_columns=_without_empty_columns,
        charts_of=_charts_of,
        draw=_draw,
        rail_map=charts.rail_map,
    )


def _flat(value: object) -> str:
    """Write nested criteria on one line, without those that are not set."""
    if isinstance(value, dict):
        return ", ".join(f"{key}: {text}" for key, each in value.items() if (text := _flat(each)))
    if isinstance(value, list):
        return "; ".join(map(_flat, value))
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _without_empty_columns(
    columns: list[str], rows: list[list[Cell]]
) -> tuple[list[str], list[list[Cell]]]:
    filled = {n for row in rows for n, cell in enumerate(row) if cell is not None}
    kept = [[cell for n, cell in enumerate(row) if n in filled] for row in rows]
    return [name for n, name in enumerate(columns) if n in filled], kept


def _charts_of(report: Report, name: str) -> list[Chart]:
    return [chart for check in report.checks if check.check == name for chart in check.charts]


def _draw(report: Report, chart: Chart, label: str = "", others: Sequence[Chart] = ()) -> Markup:
    """Draw a chart, on the same scale as those of the `others` that have its title."""
    alike = [chart, *(other for other in others if other.title == chart.title)]
    values = [value for each in alike for series in each.series.values() for value in series]
    top = charts.axis_top(values + [each.limit for each in alike])
    caption = f"{label}{_prefix(report, chart.fabric)}{chart.title}"
    if chart.kind == "lines":
        return charts.line_chart(f"{caption}, {chart.unit}", chart.labels, chart.series, top)

    def bar(name: str, value: float | None) -> charts.Bar:
        return charts.Bar(name, value or 0, _cell_text(value, chart.unit))

    bars = list(map(bar, chart.labels, next(iter(chart.series.values()), [])))
    limit = None if chart.limit is None else bar("limit", chart.limit)
    return charts.bar_chart(caption, bars, top, limit)


def report_lines(report: Report, everything: bool = False) -> Iterator[Line]:
    yield from _heading(report)
    rows = []
    for check in report.checks:
        remedies = dict.fromkeys(gap.reason for gap in check.unjudged if not _has_details(check))
        rows.append((check.check, _verdict(check.verdict), ". ".join([check.summary, *remedies])))
    yield from (Line(), *terminal.table(("Check", "Verdict", "Summary"), rows))
    for check in filter(_has_details, report.checks):
        yield from (Line(), Line(Styled(check.check, "bold"), ": ", _verdict(check.verdict)))
        yield from _findings(report, check.findings, everything)
        for gap in check.unjudged:
            text = _unjudged_text(report, gap, None if everything else MAX_EXAMPLES)
            yield Line("  ", f"Not judged: {text}")
        yield from (Line("  ", Styled(note, "dim")) for note in check.notes)
    yield from (Line(), Line("Verdict: ", _verdict(report.verdict)))


def comparison_lines(comparison: AuditComparison, everything: bool = False) -> Iterator[Line]:
    before, after = comparison.before, comparison.after
    yield from (*_heading(before, "Before: "), *_heading(after, "After: "))
    rows: list[tuple[terminal.Cell, ...]] = []
    for pair in comparison.checks:
        verdicts = _verdict(pair.before), _verdict(pair.after)
        rows.append((Styled(pair.check, "bold"), *verdicts, _TRENDS.get(pair.trend, "")))
        for figure in pair.figures:
            values = (_cell_text(value, figure.unit) for value in (figure.before, figure.after))
            rows.append((f"  {figure.name}", *values, _TRENDS.get(figure.trend, "")))
    yield from (Line(), *terminal.table(("Check", "Before", "After", "Change"), rows))
    for pair in comparison.checks:
        for word, report, found in (("only before", before, pair.gone), ("new", after, pair.new)):
            if found:
                yield from (Line(), Line(Styled(f"{pair.check}, {word}", "bold")))
                yield from _findings(report, found, everything)
    yield from (*map(Line, comparison.notes), Line())
    yield Line("Verdict: ", _verdict(before.verdict), ", then ", _verdict(after.verdict))


def _heading(report: Report, label: str = "") -> Iterator[Line]:
    yield Line(Styled(f"{label}{report.title}, {report.created_at}", "bold"))
    yield from map(Line, (*map(_fabric_text, report.fabrics), *report.notes))


def _has_details(check: Check) -> bool:
    return bool(check.findings or check.notes or any(gap.count for gap in check.unjudged))


def _findings(report: Report, findings: list[AuditFinding], everything: bool) -> Iterator[Line]:
    shown = findings if everything else findings[:MAX_FINDINGS]
    for each in shown:
        yield Line("  ", _verdict(each.verdict), " ", _prefix(report, each.fabric) + each.message)
        yield Line(" " * 7, f"Expected {each.expected}; actual {each.actual}. {each.fix}")
    if len(findings) > len(shown):
        yield Line("  ", f"and {len(findings) - len(shown):,} more, which --all shows")


def _verdict(verdict: Verdict | None) -> Styled:
    return Styled(verdict_text(verdict), _VERDICT_STYLES.get(verdict or "", "dim"))
