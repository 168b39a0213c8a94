"""`fabricmon backtest`."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fabricmon.cli import prometheus_options as server
from fabricmon.cli.alert_changes import Compare, change_lines, check_compare, find_changes
from fabricmon.cli.audit_options import check_writable
from fabricmon.cli.options import FORMAT_BY_SUFFIX, ConfigFile, OutputFile
from fabricmon.cli.output import format_by_suffix, print_stderr, warn, write, write_lines
from fabricmon.cli.time_flags import From, To, parse_window
from fabricmon.model.collector import CollectorSettings
from fabricmon.model.errors import InputError
from fabricmon.model.past import Past
from fabricmon.model.reading import Reading
from fabricmon.util.times import rfc3339

if TYPE_CHECKING:
    from fabricmon.daemon.config import Config
    from fabricmon.features.backtest.result import Result

Format = Literal["table", "json", "html"]
STEPS = {"raw": 0, "5m": 300, "15m": 900, "30m": 1800, "1h": 3600}
LOG_SECONDS = 30.0  # between lines of progress, where standard error is no terminal


def backtest(
    url: server.PrometheusUrl = None,
    start: From = None,
    end: To = None,
    selector: server.Selector = None,
    plan: server.Plan = None,
    step: server.Step = "auto",
    form: Annotated[Format | None, FORMAT_BY_SUFFIX] = None,
    output: OutputFile = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="Keep its history here. Another run goes on from its end.")
    ] = None,
    config: ConfigFile = None,
    compare: Compare = None,
    token_file: server.TokenFile = None,
    username: server.Username = None,
    password_file: server.PasswordFile = None,
    ca_file: server.CaFile = None,
    headers: server.Headers = None,
) -> None:
    """Run the rules over the past in a Prometheus server, and show what they find."""
    from fabricmon.daemon.config import Config
    from fabricmon.util.config_file import load_config

    window = backtest_window(start, end)
    check_writable(output)
    check_compare(compare, data_dir)
    shown_as = form or format_by_suffix(output, Format)
    if compare and shown_as == "html":
        raise InputError("--compare: the changes come as a table or as JSON")
    settings, earlier = load_config(config, Config), compare and load_config(compare, Config)
    login = token_file, username, password_file, ca_file, headers
    run = Backtest(server.server_settings(settings, url, selector, *login), window, plan, step).run
    result = run(settings, data_dir)
    if earlier:
        _show_changes(run(earlier, say=lambda text: None), result, shown_as, output)
    else:
        _show(result, shown_as, output)


def backtest_window(start: str | None, end: str | None) -> tuple[float, float]:
    first, last = parse_window(start, end)
    if first is None:
        raise InputError("give the start of the window, such as --from 30d")
    return first, time.time() if last is None else min(last, time.time())


@dataclass(frozen=True)
class Backtest:
    """What the flags of a backtest ask for."""

    prometheus: CollectorSettings
    window: tuple[float, float]
    plan: Path | None
    step: str

    def run(
        self,
        config: "Config",
        data_dir: Path | None = None,
        say: Callable[[str], None] = print_stderr,
        listener: Callable[[list[Reading]], None] = lambda readings: None,
    ) -> "Result":
        """Run it with a progress bar. With no `data_dir`, its history is not kept."""
        from fabricmon.daemon.backtest import run_backtest

        def on_readings(past: Past, readings: list[Reading]) -> None:
            listener(readings)
            advance(past, readings)

        if self.plan:
            topology = config.topology.model_copy(update={"plan": self.plan})
            config = config.model_copy(update={"topology": topology})
        with tempfile.TemporaryDirectory() as scratch, progress_bar() as advance:
            return run_backtest(
                self.prometheus,
                self.window,
                config,
                data_dir or Path(scratch),
                step=STEPS.get(self.step),
                warn=say,
                on_readings=on_readings,
            )


@contextmanager
def progress_bar() -> Iterator[Callable[[Past, list[Reading]], None]]:
    """Show how far a backtest is: as a bar on a terminal, and elsewhere as a line now and then."""
    from rich.console import Console
    from rich.progress import Progress

    logged = time.monotonic()
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Finding exporters", total=None)

        def advance(past: Past, readings: list[Reading]) -> None:
            nonlocal logged
            done, at = (readings[-1].time - past.start) / (past.end - past.start), readings[-1].time
            bar.update(task, description=rfc3339(int(at)), completed=done, total=1)
            if bar.disable and time.monotonic() - logged >= LOG_SECONDS:
                logged = time.monotonic()
                print_stderr(f"Read {done:.0%}, up to {rfc3339(int(at))}")

        yield advance


def _show(result: "Result", form: str, output: Path | None) -> None:
    from fabricmon.features.backtest.render import html_page, terminal_lines

    if form == "table":
        write_lines(output, terminal_lines(result))
    else:
        text = (
            html_page(result) if form == "html" else json.dumps(result.to_json(), indent=1) + "\n"
        )
        write(output, [text.encode()])


def _show_changes(earlier: "Result", result: "Result", form: str, output: Path | None) -> None:
    before, shown = earlier.to_json()["alerts"], result.to_json()
    if earlier.gaps or result.gaps:
        warn(["parts of the window could not be read, so some changes may come from that"])
    if form == "table":
        write_lines(output, change_lines(before, shown["alerts"]))
    else:
        shown["changes"] = find_changes(before, shown["alerts"])
        write(output, [json.dumps(shown, indent=1).encode() + b"\n"])
