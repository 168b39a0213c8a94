"""What `audit`, `burn-in` and `plan` share: flags, what they send the daemon, and their output."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fabricmon.cli import output as out
from fabricmon.cli.options import FORMAT_BY_SUFFIX
from fabricmon.model.errors import InputError
from fabricmon.util.files import read_output, read_text
from fabricmon.util.text import printable

if TYPE_CHECKING:
    from fabricmon.features.audit.report import Report

AUDIT_SECONDS = 600  # that the daemon may take


Format = Literal["table", "json", "html"]
PlanFile = Annotated[
    Path | None,
    typer.Option("--plan", help="The cabling plan: CSV, NetBox's export, DOT or ibnetdiscover."),
]
CriteriaFile = Annotated[Path | None, typer.Option("--criteria", help="The acceptance criteria.")]
FormatOption = Annotated[Format | None, FORMAT_BY_SUFFIX]
Everything = Annotated[bool, typer.Option("--all", help="List every finding in a table.")]
Strict = Annotated[
    bool, typer.Option("--strict", help="Exit 1 on a warning or too little data as well.")
]


def request_body(plan: Path | None, criteria: Path | None) -> dict[str, Any]:
    """Read the plan and criteria for the daemon. A mistake shows before a burn-in, not after."""
    from fabricmon.fabric.plans.loader import parse_plan
    from fabricmon.fabric.plans.plan import MAX_BYTES
    from fabricmon.features.audit.settings import read_criteria

    body: dict[str, Any] = {}
    if criteria:
        body["criteria"] = read_criteria(criteria).model_dump(mode="json", exclude_unset=True)
    if plan:
        text = read_text(plan, MAX_BYTES)
        parse_plan(text, str(plan))
        body["plan"] = attachment(str(plan), text)
    return body


def attachment(name: str, text: str) -> dict[str, str]:
    return {"name": printable(name)[-255:], "text": text.replace("\0", "")}


def log_attachments(paths: Sequence[Path]) -> list[dict[str, str]]:
    from fabricmon.features.audit.benchmark_logs import parse_log, without_debug_lines

    texts = {str(path): without_debug_lines(read_output(path)) for path in paths}
    return [attachment(name, text) for name, text in texts.items() if parse_log(text, name)]


def check_writable(path: Path | None) -> None:
    if path and (path.is_dir() or not path.absolute().parent.is_dir()):
        raise InputError(f"--output: cannot write {path}")


def write(path: Path | None, text: str) -> None:
    out.write(path, [text.encode(errors="replace")])  # UTF-8, whatever the locale


def show(
    report: "Report",
    form: Format | None,
    output: Path | None,
    everything: bool = False,
    before: "Report | None" = None,
) -> None:
    """Print or write a report, or its comparison with `before`."""
    from fabricmon.features.audit import render
    from fabricmon.features.audit.comparison import compare
    from fabricmon.features.audit.report import to_json

    chosen = form or out.format_by_suffix(output, Format)
    comparison = before and compare(before, report)
    if chosen == "json":
        write(output, to_json(comparison or report, indent=1) + "\n")
    elif chosen == "html":
        page = render.comparison_page(comparison) if comparison else render.report_page(report)
        write(output, page)
    elif comparison:
        out.write_lines(output, render.comparison_lines(comparison, everything))
    else:
        out.write_lines(output, render.report_lines(report, everything))
    if output:
        out.print_stderr(f"Verdict: {render.verdict_text(report.verdict)}; wrote {output}")


def exit_by(report: "Report", strict: bool) -> None:
    if report.verdict == "fail" or (strict and report.verdict != "pass"):
        raise typer.Exit(1)
