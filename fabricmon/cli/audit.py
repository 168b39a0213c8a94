"""`fabricmon audit`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fabricmon.cli import audit_options as shared
from fabricmon.cli.asking import FabricName
from fabricmon.cli.options import ConfigFile, Url
from fabricmon.cli.window import From, To, as_query, parse_window
from fabricmon.model.errors import InputError

if TYPE_CHECKING:
    from fabricmon.detect.engine import EngineSettings
    from fabricmon.features.audit.report import Report
    from fabricmon.features.audit.settings import AuditSettings, TopologySettings

Files = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[FILE]...",
        help="Recordings, saved output and benchmark logs, or one JSON report. With none, the "
        "running daemon is audited.",
        readable=False,
        show_default=False,
    ),
]


def audit(
    files: Files = None,
    plan: shared.PlanFile = None,
    criteria: shared.CriteriaFile = None,
    form: shared.FormatOption = None,
    output: shared.Output = None,
    compare: Annotated[
        Path | None, typer.Option(help="An earlier JSON report, to set beside this one.")
    ] = None,
    daemon: Annotated[
        bool, typer.Option("--daemon", help="Audit the daemon, with FILEs as benchmark logs.")
    ] = False,
    start: From = None,
    end: To = None,
    fabric: FabricName = None,
    title: Annotated[str | None, typer.Option(help="The report's title.")] = None,
    everything: shared.Everything = False,
    strict: shared.Strict = False,
    config: ConfigFile = None,
    url: Url = None,
) -> None:
    """Check a fabric's cabling, settings, links and benchmarks. Exits 1 if it fails."""
    from fabricmon.features.audit.files import is_report

    shared.check_writable(output)
    before = _saved_report(compare) if compare else None
    with shared.rereadable(files or []) as paths, shared.building_fabrics():
        if daemon or not paths:
            if config:
                raise InputError("--config is for files; a daemon is audited with its own config")
            body = shared.request_body(plan, criteria, fabric) | as_query(parse_window(start, end))
            report = _ask_daemon(url, body | {"logs": shared.log_attachments(paths)})
        elif start or end:
            raise InputError("--from and --to are for a daemon; files are audited as a whole")
        elif len(paths) == 1 and is_report(paths[0]):
            if plan or criteria or fabric or config:
                raise InputError(
                    f"{paths[0]}: a saved report is shown as it is, and not judged again"
                )
            report = _saved_report(paths[0])
        else:
            report = _audit_files(paths, plan, criteria, config, fabric)
            report.sources = [str(path) for path in files or []]
    report.title = title or report.title
    shared.show(report, form, output, everything, before)
    shared.exit_by(report, strict)


def _saved_report(path: Path) -> "Report":
    from fabricmon.features.audit.report import decode_report
    from fabricmon.util.files import check_values, read_text

    check_values(text := read_text(path), str(path))
    return decode_report(text, str(path))


def _ask_daemon(url: str | None, body: dict[str, object]) -> "Report":
    from fabricmon.cli.client import Client
    from fabricmon.features.audit.report import decode_report

    client = Client(url, shared.AUDIT_SECONDS)
    return decode_report(client.request("POST", "/api/v1/audit", body).text, client.url)


def _configured(path: Path | None) -> "tuple[EngineSettings, TopologySettings, AuditSettings]":
    """The whole config's model is slow to import, so it is loaded only for a file."""
    from fabricmon.detect.engine import EngineSettings
    from fabricmon.features.audit.settings import AuditSettings, TopologySettings

    if path is None:
        return EngineSettings(), TopologySettings(), AuditSettings()
    from fabricmon.daemon.config import Config
    from fabricmon.util.config_file import load_config

    config = load_config(path, Config)
    return config, config.topology, config.audit


def _audit_files(
    paths: list[Path],
    plan: Path | None,
    criteria: Path | None,
    config: Path | None,
    fabric: str | None,
) -> "Report":
    from fabricmon.features.audit.files import read_files, subjects_of
    from fabricmon.features.audit.runner import run_audit
    from fabricmon.features.audit.site import read_site

    settings, topology, configured = _configured(config)
    topology = topology.model_copy(update={"plan": plan}) if plan else topology
    site = read_site(topology, shared.read_criteria(criteria) if criteria else configured)
    contents = read_files(paths)
    subjects = subjects_of(contents, settings, site, fabric)
    report = run_audit(subjects, contents.runs, site.criteria, now=time.time(), sources=[])
    return replace(report, notes=contents.notes + report.notes)
