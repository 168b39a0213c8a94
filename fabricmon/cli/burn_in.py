"""`fabricmon burn-in`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fabricmon.cli import audit_options as shared
from fabricmon.cli.asking import FabricName, path_of
from fabricmon.cli.options import Url
from fabricmon.cli.output import moment, print_table, tell
from fabricmon.model.errors import InputError
from fabricmon.util.errors import RunError

if TYPE_CHECKING:
    from fabricmon.cli.client import Client
    from fabricmon.features.audit.benchmark_process import BenchmarkProcess

PATH = "/api/v1/burn-ins"
TICK_SECONDS = 0.2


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
    output: shared.Output = None,
    everything: shared.Everything = False,
    strict: shared.Strict = False,
    url: Url = None,
) -> None:
    """Watch a window, or a benchmark while it runs, and end with the audit of that window.

    With neither a duration nor a command, the window lasts until Ctrl-C.
    """
    from fabricmon.cli.client import Client
    from fabricmon.features.audit.report import decode_report

    if sum(map(bool, (command or duration, start, end, cancel, listing))) > 1:
        raise InputError(
            "--start, --end, --cancel and --list go alone, with no command or duration"
        )
    client = Client(url, shared.AUDIT_SECONDS)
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
    terms, failure = shared.request_body(plan, criteria, None), None
    del terms["fabric"]
    if end and client.get(_path(end))["ended_at"]:
        tell(f"Burn-in {end} has ended already. This is its report.")
        answer = client.request("GET", _path(end) + "/report")
    else:
        terms["logs"] = []
        if not end:
            end, failure, terms["logs"] = _watch(client, name, fabric, command, _seconds(duration))
        try:
            terms["logs"] += shared.log_attachments(logs or [])
            answer = client.request("POST", _path(end) + "/end", terms)
        except (InputError, RunError) as error:
            raise type(error)(f"{error}\nThe burn-in goes on; end it with --end {end}") from None
    report = decode_report(answer.text, client.url)
    shared.show(report, form, output, everything)
    if failure:
        raise RunError(failure)
    return shared.exit_by(report, strict)


def _path(id: str) -> str:
    return path_of("burn-ins", id)


def _seconds(duration: str | None) -> float | None:
    from fabricmon.model.duration import parse_duration

    try:
        return None if duration is None else parse_duration(duration)
    except ValueError as error:
        raise InputError(f"--duration: {error}") from None


def _list(client: "Client") -> None:
    rows = [
        (
            *(each["id"], moment(each["started_at"]), _clock(each["seconds"])),
            *(each["verdict"] or "running", each["name"]),
        )
        for each in client.pages(PATH, "burn_ins")
    ]
    print_table(("ID", "STARTED", "LENGTH", "VERDICT", "NAME"), rows, "No burn-ins.")


def _start(client: "Client", name: str, fabric: str | None) -> str:
    id: str = client.request("POST", PATH, {"name": name, "fabric": fabric}).json()["id"]
    return id


def _watch(
    client: "Client",
    name: str,
    fabric: str | None,
    command: list[str] | None,
    seconds: float | None,
) -> tuple[str, str | None, list[dict[str, str]]]:
    """Return the burn-in's id, how its command failed, and the command's log."""
    from fabricmon.features.audit.benchmark_process import BenchmarkProcess

    wrapped = BenchmarkProcess(command) if command else None
    watch = _Watch(client, _start(client, name, fabric), seconds)
    tell(f"Burn-in {watch.id} has started. Ctrl-C ends it with a report.")
    failure = None
    try:
        if wrapped:
            failure = _repeat(wrapped, watch)
        else:
            watch.wait(watch.is_over)
    except KeyboardInterrupt:
        tell("Ending early")
    finally:
        if wrapped:
            wrapped.stop()
    log = wrapped and wrapped.benchmark_log()
    return watch.id, failure, [shared.attachment(wrapped.name, log)] if wrapped and log else []


def _repeat(wrapped: "BenchmarkProcess", watch: "_Watch") -> str | None:
    while True:
        wrapped.start()
        watch.wait(lambda: wrapped.status is not None)
        if wrapped.status or watch.seconds is None or watch.is_over():
            break
    # The last seconds of the load are in readings that are still to come.
    watch.show()
    settled = time.monotonic() + watch.interval
    watch.wait(lambda: time.monotonic() >= settled)
    return f"the command failed with status {wrapped.status}" if wrapped.status else None


class _Watch:
    def __init__(self, client: "Client", id: str, seconds: float | None) -> None:
        self.id, self.seconds, self.interval = id, seconds, 1.0
        self._client, self._began = client, time.monotonic()
        self._next_shown = self._began

    def is_over(self) -> bool:
        return self.seconds is not None and time.monotonic() - self._began >= self.seconds

    def wait(self, done: Callable[[], bool]) -> None:
        while not done():
            if time.monotonic() >= self._next_shown:
                self.show()
            time.sleep(TICK_SECONDS)

    def show(self) -> None:
        """Ever more rarely, so that a burn-in of days stays readable."""
        elapsed = time.monotonic() - self._began
        try:
            progress = self._client.get(_path(self.id))["progress"]
            self.interval = progress["interval"] if progress else self.interval
            told = _progress_text(progress) if progress else "no progress is known"
        except RunError as error:  # the daemon may be restarting, which the burn-in outlasts
            told = str(error)
        tell(f"{_clock(elapsed)}{f' of {_clock(self.seconds)}' if self.seconds else ''}: {told}")
        self._next_shown = time.monotonic() + min(max(self.interval, 1, elapsed / 10), 600)


def _progress_text(progress: dict[str, Any]) -> str:
    return (
        "{loaded_ports:,} of {ports:,} ports under load; "
        "drops {drops:,}, errors {errors:,}, new alerts {alerts:,}"
    ).format(**progress)


def _clock(seconds: float) -> str:
    whole = int(seconds)
    return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}"
