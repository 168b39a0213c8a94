"""Shows the result of a backtest on a terminal, or as one HTML page."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import NamedTuple

from fabricmon.detect.alert import SEVERITY_ORDER
from fabricmon.fabric.names import Place
from fabricmon.features.backtest.result import Result
from fabricmon.features.reports.request import Row
from fabricmon.model.duration import format_duration
from fabricmon.util.group_by import group_by
from fabricmon.util.quantities import percent_text
from fabricmon.util.text import counted
from fabricmon.util.times import rfc3339
from fabricmon.web.pages import render_page
from fabricmon.web.terminal import Line, Styled, table

MAX_GAPS_SHOWN = 10


class Section(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: list[tuple[str, ...]]
    notes: list[tuple[str, ...]]  # for each row
    lines: list[str]  # under the table


def terminal_lines(result: Result) -> Iterator[Line]:
    yield Line(
        Styled(f"From {_when(result.start)} to {_when(result.end)}: {_headline(result)}", "bold")
    )
    for section in _sections(result):
        yield Line("")
        yield Line(Styled(section.title, "bold"))
        if section.rows:
            yield from table(section.columns, section.rows, section.notes)
        yield from map(Line, section.lines)


def html_page(result: Result) -> str:
    tiles = {
        "would have paged": f"{result.pages:,}",
        "would have made a ticket": f"{result.tickets:,}",
        "still firing at the end": f"{result.firing:,}",
        "ports": f"{result.coverage.ports:,}",
        "of the time watched": percent_text(result.coverage.watched),
    }
    return render_page(
        "features/backtest/templates/backtest.html",
        window=f"{_when(result.start)} to {_when(result.end)}",
        tiles=tiles,
        sections=_sections(result),
        version=version("fabricmon"),
    )


def _when(time: float) -> str:
    return rfc3339(int(time))


def _headline(result: Result) -> str:
    alerts = counted(len(result.alerts), "alert")
    return f"{alerts}; {result.pages:,} would have paged, and {result.firing:,} still firing."


def _sections(result: Result) -> list[Section]:
    return [_alerts(result), _links(result), _exporters(result), _blind_rules(result)]


def _alerts(result: Result) -> Section:
    """List the firing alerts first, and the most severe of them first."""
    alerts = sorted(
        result.alerts, key=lambda a: (a.state, -SEVERITY_ORDER[a.severity], a.opened_at)
    )
    rows: list[tuple[str, ...]] = [
        (
            *(
                each.severity,
                each.state,
                each.kind,
                each.fabric,
                str(each.culprit),
                _when(each.began_at),
            ),
            format_duration(round((each.resolved_at or result.end) - each.began_at)),
        )
        for each in alerts
    ]
    notes = [(a.summary, *([f"Next: {a.action}"] if a.state == "firing" else [])) for a in alerts]
    columns = ("Severity", "State", "Kind", "Fabric", "Culprit", "Began", "Lasted")
    return Section("Alerts", columns, rows, notes, [] if rows else ["No alerts."])


def _links(result: Result) -> Section:
    rows: list[tuple[str, ...]] = [
        (
            _end(row, ""),
            _end(row, "peer_"),
            percent_text(row["coverage"]),
            f"{row['flaps']:,}",
            _errors(row),
        )
        for row in result.worst_links
    ]
    lines = [] if rows else ["No link flapped or had errors while it was watched."]
    return Section(
        "Worst links", ("Port", "Far end", "Watched", "Flaps", "Increases"), rows, [], lines
    )


def _end(row: Row, side: str) -> str:
    return str(Place(row[f"{side}device"], row[f"{side}port"])) if row[f"{side}device"] else "-"


def _errors(row: Row) -> str:
    largest = sorted(row["errors"].items(), key=lambda item: -item[1])
    return ", ".join(
        f"{name} {'at least ' * (name in row['saturated'])}{amount:,}" for name, amount in largest
    )


def _exporters(result: Result) -> Section:
    rows: list[tuple[str, ...]] = [
        (
            *(each.exporter, f"{each.hosts:,}", f"{each.switches:,}", f"{each.ports:,}"),
            format_duration(each.scrape_seconds) if each.scrape_seconds else "-",
        )
        for each in result.exporters
    ]
    columns = ("Exporter", "Hosts", "Switches", "Ports", "Scraped every")
    return Section("Coverage", columns, rows, [], list(_coverage_lines(result)))


def _coverage_lines(result: Result) -> Iterator[str]:
    coverage = result.coverage
    yield f"On average, a port was watched for {percent_text(coverage.watched)} of the time."
    if (first := coverage.first_reading) and first - result.start > 0.01 * (
        result.end - result.start
    ):
        yield f"The server has no data from before {_when(first)}."
    if poor := coverage.poorly_watched_ports:
        yield f"On {counted(poor, 'port')}, gaps in the data may hide a fault."
    if full := coverage.saturated_ports:
        yield f"On {counted(full, 'port')}, a counter stood at its ceiling, and may hide errors."
    for gap in result.gaps[:MAX_GAPS_SHOWN]:
        yield f"Not read from {_when(gap.start)} to {_when(gap.end)}: {gap.cause}"
    if more := len(result.gaps[MAX_GAPS_SHOWN:]):
        yield f"The JSON lists {counted(more, 'more gap')}."
    if not result.step:
        yield "Every sample was read."
    else:
        step = format_duration(result.step)
        yield f"Every sample was read where something moved, and one every {step} elsewhere."
    if result.weakened_rules:
        yield (
            f"So these rules may miss a short or slight fault: {', '.join(result.weakened_rules)}. "
            "`--step raw` reads everything."
        )
    yield from (f"Warning: {text}" for text in result.warnings)


def _blind_rules(result: Result) -> Section:
    """List the rules that lack the same thing together."""
    alike = group_by(result.blind_rules, lambda each: (each.lacks, each.ports, each.fix))
    rows: list[tuple[str, ...]] = [
        (
            lacks,
            "all" if ports >= result.coverage.ports else f"{ports:,}",
            ", ".join(r.rule for r in rules),
        )
        for (lacks, ports, _), rules in alike.items()
    ]
    lines = [] if rows else ["Every rule had its inputs."]
    return Section(
        "Blind rules", ("Missing", "Ports", "Rules"), rows, [(fix,) for *_, fix in alike], lines
    )
