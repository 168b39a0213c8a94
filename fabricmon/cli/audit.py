"""`fabricmon audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fabricmon.cli import audit_options as shared
from fabricmon.cli.asking import connect
from fabricmon.cli.options import ConfigFile, FabricName, OutputFile, Url
from fabricmon.cli.time_flags import From, To, as_query, parse_window
from fabricmon.model.errors import InputError

if TYPE_CHECKING:
    from fabricmon.detect.engine import EngineSettings
    from fabricmon.features.audit.site import SiteIntent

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
    output: OutputFile = None,
    compare: Annotated[
        Path | None, typer.Option(help="An earlier JSON report, to compare with this one.")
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
    from fabricmon.features.audit.files import audit_files, is_report, read_report, rereadable
    from fabricmon.features.audit.report import decode_report

    shared.check_writable(output)
    before = read_report(compare) if compare else None
    with rereadable(files or []) as paths:
        if daemon or not paths:
            if config:
                raise InputError("--config is for files; a daemon is audited with its own config")
            body = shared.request_body(plan, criteria) | as_query(parse_window(start, end))
            body |= {"fabric": fabric, "logs": shared.log_attachments(paths)}
            client = connect(url, shared.AUDIT_SECONDS)
            report = decode_report(client.request("POST", "/api/v1/audit", body).text, client.url)
        elif start or end:
            raise InputError("--from and --to are for a daemon; files are audited as a whole")
        elif len(paths) == 1 and is_report(paths[0]):
            if plan or criteria or fabric or config:
                raise InputError(
                    f"{paths[0]}: a saved report is shown as it is, and not judged again"
                )
            report = read_report(paths[0])
        else:
            report = audit_files(paths, *_configure(config, plan, criteria), fabric)
            report.sources = [str(path) for path in files or []]
    report.title = title or report.title
    shared.show(report, form, output, everything, before)
    shared.exit_by(report, strict)


def _configure(
    config: Path | None, plan: Path | None, criteria: Path | None
) -> "tuple[EngineSettings, SiteIntent]":
    from fabricmon.detect.engine import EngineSettings
    from fabricmon.features.audit.settings import AuditSettings, TopologySettings, read_criteria
    from fabricmon.features.audit.site import read_site

    settings, topology, configured = EngineSettings(), TopologySettings(), AuditSettings()
    if config:  # the model of the whole config is slow to import
        from fabricmon.daemon.config import Config
        from fabricmon.util.config_file import load_config

        settings = whole = load_config(config, Config)
        topology, configured = whole.topology, whole.audit
    topology = topology.model_copy(update={"plan": plan}) if plan else topology
    return settings, read_site(topology, read_criteria(criteria) if criteria else configured)
