"""`fabricmon report`."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fabricmon.cli import documents, repeats
from fabricmon.cli.asking import tidy_id
from fabricmon.cli.options import (
    FORMAT_BY_SUFFIX,
    ConfigFile,
    DataDir,
    Id,
    JobIds,
    Names,
    OutputFile,
    Tenants,
    Url,
)
from fabricmon.cli.output import format_by_suffix, print_stderr, print_table, write, write_lines
from fabricmon.cli.time_flags import From, To, parse_window
from fabricmon.features.reports.definitions import REPORTS
from fabricmon.model.errors import InputError
from fabricmon.util.errors import RunError

if TYPE_CHECKING:
    from fabricmon.cli.report_sources import DaemonReports
    from fabricmon.features.reports.offline import OfflineReports
    from fabricmon.features.reports.request import Row

Format = Literal["table", "json", "csv", "html"]
LogFormat = Literal["table", "json", "csv"]
Group = Literal["port", "link", "device", "rail", "serial", "fabric"]
By = Literal["total", "minute", "hour", "day"]


report = typer.Typer(
    cls=repeats.Group,
    help="Report on the history. It asks the daemon, or with --data-dir or --config the database. "
    "With no command it shows errors, or as HTML all reports on one page. "
    "Any filter may be repeated.",
)


def _show(
    context: typer.Context,
    start: From = None,
    to: To = None,
    group: Annotated[Group | None, typer.Option(case_sensitive=False)] = None,
    by: Annotated[By, typer.Option(case_sensitive=False)] = "total",
    fabric: Names = None,
    device: Names = None,
    port: Names = None,
    rail: Names = None,
    serial: Names = None,
    signal: Annotated[list[str] | None, typer.Option(help="Error counters.")] = None,
    status: Annotated[list[str] | None, typer.Option(help="Such as clean or unknown.")] = None,
    kind: Annotated[list[str] | None, typer.Option(help="The kind of alert or event.")] = None,
    severity: Annotated[list[str] | None, typer.Option(help="The severity of an alert.")] = None,
    job: JobIds = None,
    tenant: Tenants = None,
    form: Annotated[Format | None, FORMAT_BY_SUFFIX] = None,
    output: OutputFile = None,
    every: Annotated[bool, typer.Option("--all", help="Put clean rows in the table too.")] = False,
    seal: Annotated[
        bool, typer.Option("--seal", help="Store it permanently, and print its hash.")
    ] = False,
    url: Url = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    if context.invoked_subcommand:
        others = (value for name, value in context.params.items() if name not in ("by", "url"))
        if by != "total" or any(others):
            raise InputError(f"put the options after `{context.invoked_subcommand}`")
        context.default_map = {context.invoked_subcommand: {"url": url}}
        return
    from fabricmon.features.reports.render import report_lines
    from fabricmon.features.reports.request import ReportRequest

    name = context.info_name if context.info_name in REPORTS else None
    filters = fabric, device, port, rail, serial, signal, status, kind, severity, job, tenant
    values: Any = ([_storable(v) for v in each] if each else None for each in filters)
    request = ReportRequest(name or "errors", *parse_window(start, to), group, by, *values)
    chosen = form or format_by_suffix(output, Format)
    with _source(url, config, data_dir, output) as source:
        if seal:
            write(output, [_seal_text(source.seal(request), chosen).encode()])
        elif chosen == "html":
            whole = not (name or group or signal or status or kind or severity) and by == "total"
            write(output, [source.html(request, summary=whole)])
        elif chosen == "csv":
            write(output, source.csv(request))
        elif chosen == "json":
            heading, rows = source.rows(request)
            write(output, _json(heading | {"next": None}, "rows", rows))
        else:
            write_lines(output, report_lines(request, *source.rows(request), every))


report.callback(invoke_without_command=True)(_show)
for _name, _help in REPORTS.items():
    report.command(_name, help=f"{_help}.")(_show)
report.command()(documents.tenant)
report.command()(documents.rma)


@report.command()
def seals(url: Url = None, config: ConfigFile = None, data_dir: DataDir = None) -> None:
    """List the sealed reports."""
    with _source(url, config, data_dir) as source:
        found = source.seals()
    names = ("id", "report", "from", "to", "sealed_by", "sha256")
    rows = [(*(each[name] for name in names), str(len(each["amendments"]))) for each in found]
    print_table([name.replace("_", " ") for name in (*names, "amendments")], rows, "No seals.")


@report.command()
def sealed(
    seal: Id,
    amendment: Annotated[int, typer.Option(min=0, max=10**9, help="0 is the original.")] = 0,
    output: OutputFile = None,
    url: Url = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """Print a sealed report, exactly as it was hashed."""
    with _source(url, config, data_dir, output) as source:
        write(output, [source.content(_storable(tidy_id(seal)), amendment)])


@report.command()
def verify(
    seal: Id,
    sha256: str,
    url: Url = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """Check a seal against the hash that you kept. The exit status is 1 if they differ."""
    if not re.fullmatch("[0-9a-fA-F]{64}", sha256 := sha256.strip()):
        raise InputError("SHA256: expected 64 hexadecimal digits")
    with _source(url, config, data_dir) as source:
        found = source.verify(_storable(tidy_id(seal)), sha256)
    if not found["matches"]:
        raise RunError(f"seal {seal} does NOT have that hash")
    if not found["intact"]:
        raise RunError(f"that hash matches, but another version of seal {seal} has been altered")
    which = f"Amendment {found['amendment']} of seal" if found["amendment"] else "Seal"
    print(f"{which} {seal} has that hash. Amendments: {found['amendments']}.")


@report.command()
def log(
    start: From = None,
    to: To = None,
    actor: str | None = None,
    action: Annotated[str | None, typer.Option(help="As alert.opened, or alert.")] = None,
    subject: str | None = None,
    form: Annotated[LogFormat, typer.Option("--format", case_sensitive=False)] = "table",
    output: OutputFile = None,
    url: Url = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """List who changed what, and when."""
    from fabricmon.features.reports.render import log_lines
    from fabricmon.storage.log import COLUMNS
    from fabricmon.util import spreadsheet

    given = {"actor": actor, "action": action, "subject": subject}
    filters = {name: _storable(value) if value else None for name, value in given.items()}
    with _source(url, config, data_dir, output) as source:
        entries = source.log(parse_window(start, to), filters)
        if form == "json":
            write(output, _json({"next": None}, "entries", entries))
        elif form == "csv":
            write(output, [spreadsheet.header(COLUMNS), spreadsheet.lines(COLUMNS, entries)])
        else:
            write_lines(output, log_lines(entries))


@contextmanager
def _source(
    url: str | None, config: Path | None, data_dir: Path | None, output: Path | None = None
) -> "Iterator[DaemonReports | OfflineReports]":
    """Open the daemon or the database. Afterwards, say which file was written."""
    from fabricmon.cli.report_sources import open_source

    with open_source(url, config, data_dir) as source:
        yield source
    if output:
        print_stderr(f"Wrote {output}.")


def _storable(text: str) -> str:
    from fabricmon.storage.sql import storable

    return storable(text)


def _json(heading: "Row", key: str, rows: Iterable["Row"]) -> Iterator[bytes]:
    yield f'{json.dumps(heading)[:-1]}, "{key}": ['.encode()
    for number, row in enumerate(rows):
        yield f"{',' if number else ''}\n{json.dumps(row)}".encode()
    yield b"\n]}\n"


def _seal_text(seal: "Row", form: str) -> str:
    if form == "json":
        return f"{json.dumps(seal, indent=1)}\n"
    what = f"{seal['rows']:,} rows of {seal['report']} from {seal['from']} to {seal['to']}"
    return f"Sealed {what}. Keep these:\nid      {seal['id']}\nsha256  {seal['sha256']}\n"
