"""A report, or two side by side, as tables in a terminal."""

from typing import TextIO

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fabricmon.features.audit.comparison import Comparison
from fabricmon.features.audit.render import wording
from fabricmon.features.audit.report import Check, Finding, Report, Verdict
from fabricmon.util.text import printable

MAX_FINDINGS = 10
PIPED_WIDTH = 200
_STYLES = {"fail": "bold red", "warn": "yellow", "insufficient_data": "cyan", "pass": "green"}
_STYLES |= {"better": "green", "worse": "bold red"}


def print_report(report: Report, file: TextIO, everything: bool = False) -> None:
    console = _console(file)
    _heading(console, report)
    table = _table("Check", "Verdict", "Summary")
    for check in report.checks:
        remedies = dict.fromkeys(gap.reason for gap in check.unjudged if not _has_details(check))
        summary = _text(". ".join([check.summary, *remedies]))
        table.add_row(_text(check.check), _verdict(check.verdict), summary)
    _print_table(console, table)
    for check in report.checks:
        if _has_details(check):
            _details(console, report, check, None if everything else MAX_FINDINGS)
    console.print(Text.assemble("\nVerdict: ", _verdict(report.verdict)))


def print_comparison(comparison: Comparison, file: TextIO, everything: bool = False) -> None:
    console, before, after = _console(file), comparison.before, comparison.after
    _heading(console, before, "Before: ")
    _heading(console, after, "After: ")
    table = _table("Check", "Before", "After", "")
    for pair in comparison.checks:
        table.add_row(
            _text(pair.check, "bold"),
            _verdict(pair.before),
            _verdict(pair.after),
            _trend(pair.trend),
        )
        for figure in pair.figures:
            values = (
                _text(wording.cell_text(v, figure.unit)) for v in (figure.before, figure.after)
            )
            table.add_row(_text(f"  {figure.name}"), *values, _trend(figure.trend))
    _print_table(console, table)
    most = None if everything else MAX_FINDINGS
    for pair in comparison.checks:
        for word, report, findings in (
            ("only before", before, pair.gone),
            ("new", after, pair.new),
        ):
            if findings:
                console.print(_text(""), _text(f"{pair.check}, {word}", "bold"), sep="\n")
                _findings(console, report, findings, most)
    for note in comparison.notes:
        console.print(_text(note))
    console.print(
        Text.assemble("\nVerdict: ", _verdict(before.verdict), ", then ", _verdict(after.verdict))
    )


def _console(file: TextIO) -> Console:
    return Console(file=file, highlight=False, width=None if file.isatty() else PIPED_WIDTH)


def _heading(console: Console, report: Report, label: str = "") -> None:
    console.print(_text(f"{label}{report.title}, {report.created_at}", "bold"))
    for line in (*map(wording.fabric_text, report.fabrics), *report.notes):
        console.print(_text(line))


def _table(*columns: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    return table


def _print_table(console: Console, table: Table) -> None:
    with console.capture() as captured:
        console.print(table)
    console.file.writelines(f"{line.rstrip()}\n" for line in ["", *captured.get().splitlines()])


def _has_details(check: Check) -> bool:
    return bool(check.findings or check.notes or any(gap.count for gap in check.unjudged))


def _details(console: Console, report: Report, check: Check, most: int | None) -> None:
    console.print(Text.assemble("\n", _text(check.check, "bold"), ": ", _verdict(check.verdict)))
    _findings(console, report, check.findings, most)
    for gap in check.unjudged:
        told = wording.unjudged_text(report, gap, 3 if most else len(gap.examples))
        _indented(console, _text(f"Not judged: {told}"), 2)
    for note in check.notes:
        _indented(console, _text(note, "dim"), 2)


def _findings(console: Console, report: Report, findings: list[Finding], most: int | None) -> None:
    for each in findings[:most]:
        message = _text(f" {wording.prefix(report, each.fabric)}{each.message}")
        _indented(console, Text.assemble(_verdict(each.verdict), message), 2)
        _indented(console, _text(f"Expected {each.expected}; actual {each.actual}. {each.fix}"), 7)
    if most and len(findings) > most:
        _indented(console, _text(f"and {len(findings) - most:,} more, which --all shows"), 2)


def _indented(console: Console, text: Text, by: int) -> None:
    if console.is_terminal:
        console.print(Padding(text, (0, 0, 0, by), expand=False))
    else:  # one line each, for grep
        console.file.write(f"{' ' * by}{text.plain}\n")


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _verdict(verdict: Verdict | None) -> Text:
    return Text(wording.verdict_text(verdict), _STYLES.get(verdict or "", "dim"))


def _trend(trend: str) -> Text:
    return Text(trend, _STYLES[trend]) if trend in _STYLES else Text("")
