"""The commands that print a document: a tenant's report, an RMA report and a work order."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, cast

import typer

from fabricmon.cli.asking import REPORT_TIMEOUT_SECONDS, connect
from fabricmon.cli.options import FORMAT_BY_SUFFIX, ConfigFile, DataDir, FabricName, OutputFile, Url
from fabricmon.cli.output import format_by_suffix, print_stderr, warn, write, write_lines
from fabricmon.cli.time_flags import From, To, as_query, parse_window

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from fabricmon.web.documents import Document

D = TypeVar("D", bound="Document")
Format = Literal["table", "json", "csv", "html"]
FormatOption = Annotated[Format | None, FORMAT_BY_SUFFIX]
Known = Annotated[
    bool | None, typer.Option("--known/--new", help="Only those with, or without, a mark.")
]


def tenant(
    name: Annotated[str | None, typer.Argument(help="By default the token's own tenant.")] = None,
    month: Annotated[str | None, typer.Option(help="As 2026-01; by default the last.")] = None,
    start: From = None,
    to: To = None,
    form: FormatOption = None,
    output: OutputFile = None,
    url: Url = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """Availability, incidents and GPU-hours of one tenant's jobs in a month."""
    from fabricmon.features.reports.tenant.document import TenantReport
    from fabricmon.features.reports.tenant.report import tenant_report
    from fabricmon.features.reports.tenant.window import report_window

    given, now = parse_window(start, to), time.time()
    window = report_window(month, given, now)
    if config or data_dir:
        if not name:
            raise typer.BadParameter("say which tenant the report is for")
        found = _read(config, data_dir, lambda db: tenant_report(db, name, window, now))
    else:
        found = _ask(
            url, "reports/tenant", TenantReport, tenant=name, month=month, **as_query(given)
        )
    _show(found, form, output)


def rma(
    serial: str,
    start: From = None,
    to: To = None,
    form: FormatOption = None,
    output: OutputFile = None,
    url: Url = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """One module or cable: its vendor, part number, firmware, and history in each port."""
    from fabricmon.features.reports.rma import RmaReport, rma_report

    window = parse_window(start, to)
    if config or data_dir:
        found = _read(config, data_dir, lambda db: rma_report(db, serial, window, time.time()))
    else:
        found = _ask(url, "reports/rma", RmaReport, serial=serial, **as_query(window))
    _show(found, form, output)


def work_order(
    fabric: FabricName = None,
    known: Known = None,
    form: FormatOption = None,
    output: OutputFile = None,
    url: Url = None,
) -> None:
    """List the repairs by rack, with both ends, labels and parts."""
    from fabricmon.features.oncall.work_order import WorkOrder

    _show(_ask(url, "repairs/work-order", WorkOrder, fabric=fabric, known=known), form, output)


def _ask(url: str | None, path: str, model: type[D], **query: Any) -> D:
    answer = connect(url, REPORT_TIMEOUT_SECONDS).get(f"/api/v1/{path}", **query)
    return model.model_validate(answer)


def _read(config: Path | None, data_dir: Path | None, work: "Callable[[Connection], D]") -> D:
    from fabricmon.daemon.config import Config
    from fabricmon.storage.database import transact
    from fabricmon.storage.errors import failing_as
    from fabricmon.storage.read_only import open_history
    from fabricmon.util.config_file import load_config

    settings = load_config(config, Config, {"data_dir": data_dir})
    with (
        open_history(settings.data_dir, settings.history) as database,
        failing_as("cannot use the database"),
    ):
        document = transact(database, work)
    warn(document.warnings)
    return document


def _show(document: "Document", form: Format | None, output: Path | None) -> None:
    chosen = form or cast(Format, format_by_suffix(output, Format))
    if chosen == "table":
        write_lines(output, document.lines())
    else:
        write(output, [document.encode(chosen)])
    if output:
        print_stderr(f"Wrote {output}.")
