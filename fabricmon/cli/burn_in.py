"""`fabricmon burn-in`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fabricmon.cli import audit_options as shared
from fabricmon.cli.asking import connect, path_of
from fabricmon.cli.options import FabricName, OutputFile, Url
from fabricmon.cli.output import print_stderr, print_table, time_text
from fabricmon.cli.time_flags import parse_seconds
from fabricmon.features.audit.burn_in_client import BenchmarkProcess, BurnInTimer, clock_text
from fabricmon.model.errors import InputError
from fabricmon.util.errors import RunError

if TYPE_CHECKING:
    from fabricmon.cli.client import Client

PATH = "/api/v1/burn-ins"


def burn_in(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="A benchmark to run.", show_default=False),
    ] = None,
    duration: Annotated[
        str | None, typer.Option(help="As 30m or 3d. A command is repeated for this long.")
    ] = None,
    name: Annotated[str, typer.Option(help="The report's title.")] = "Burn-in",
    start: Annotated[bool, typer.Option("--start", help="Only start, and print the id.")] = False,
    end: Annotated[
        str | None, typer.Option(metavar="ID", help="End one, or show its report.")
    ] = None,
    cancel: Annotated[str | None, typer.Option(metavar="ID", help="Drop one that runs.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="List burn-ins.")] = False,
    logs: Annotated[
        list[Path] | None, typer.Option("--log", help="A benchmark log to add.")
    ] = None,
    plan: shared.PlanFile = None,
    criteria: shared.CriteriaFile = None,
    fabric: FabricName = None,
    form: shared.FormatOption = None,
    output: OutputFile = None,
    everything: shared.Everything = False,
    strict: shared.Strict = False,
    url: Url = None,
) -> None:
    """Watch a window, or a benchmark while it runs, and end with the audit of that window.

    With neither a duration nor a command, the window lasts until Ctrl-C.
    """
    from fabricmon.features.audit.report import decode_report

    if sum(map(bool, (command or duration, start, end, cancel, listing))) > 1:
        raise InputError(
            "--start, --end, --cancel and --list go alone, with no command or duration"
        )
    client = connect(url, shared.AUDIT_SECONDS)
    if listing:
        return _list(client)
    if cancel:
        client.request("DELETE", _path(cancel))
        return None
    if start:
        if plan or criteria or logs:
            raise InputError("give --plan, --criteria and --log with --end")
        return print(_start(client, name, fabric))
    shared.check_writable(output)
    body, failure = shared.request_body(plan, criteria), None
    if end and client.get(_path(end))["ended_at"]:
        print_stderr(f"Burn-in {end} has ended already. This is its report.")
        answer = client.request("GET", _path(end) + "/report")
    else:
        body["logs"] = []
        if not end:
            seconds = parse_seconds("--duration", duration)
            benchmark = BenchmarkProcess(command) if command else None
            end = _start(client, name, fabric)
            failure = _watch(client, end, seconds, benchmark)
            if benchmark and (log := benchmark.benchmark_log()):
                body["logs"].append(shared.attachment(benchmark.name, log))
        try:
            body["logs"] += shared.log_attachments(logs or [])
            answer = client.request("POST", _path(end) + "/end", body)
        except (InputError, RunError) as error:
            raise type(error)(f"{error}\nThe burn-in goes on; end it with --end {end}") from None
    report = decode_report(answer.text, client.url)
    shared.show(report, form, output, everything)
    if failure:
        raise RunError(failure)
    return shared.exit_by(report, strict)


def _path(id: str) -> str:
    return path_of("burn-ins", id)


def _list(client: "Client") -> None:
    rows = [
        (
            *(each["id"], time_text(each["started_at"]), clock_text(each["seconds"])),
            *(each["verdict"] or "running", each["name"]),
        )
        for each in client.pages(PATH, "burn_ins")
    ]
    print_table(("ID", "STARTED", "LENGTH", "VERDICT", "NAME"), rows, "No burn-ins.")


def _start(client: "Client", name: str, fabric: str | None) -> str:
    id: str = client.request("POST", PATH, {"name": name, "fabric": fabric}).json()["id"]
    return id


def _watch(
    client: "Client", id: str, seconds: float | None, benchmark: BenchmarkProcess | None
) -> str | None:
    """Wait for the end of a burn-in. Return how its benchmark failed, if it did."""
    print_stderr(f"Burn-in {id} has started. Ctrl-C ends it with a report.")
    timer = BurnInTimer(seconds, lambda: client.get(_path(id))["progress"], print_stderr)
    return timer.run(benchmark)
