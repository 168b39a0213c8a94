"""`fabricmon record`."""

from pathlib import Path
from typing import Annotated

import typer

from fabricmon.cli import prometheus_options as server
from fabricmon.cli.options import ConfigFile, Interval, SysfsRoot
from fabricmon.cli.time_flags import From, To, parse_seconds
from fabricmon.model.errors import InputError
from fabricmon.util.errors import RunError


def record(
    file: Annotated[Path, typer.Argument(help="Gzipped if it ends in .gz; - is standard output.")],
    config: ConfigFile = None,
    duration: Annotated[
        str | None, typer.Option(metavar="SECONDS", help="When to stop; by default at Ctrl-C.")
    ] = None,
    anonymize: Annotated[
        bool, typer.Option("--anonymize", help="Replace names, GUIDs, addresses and serials.")
    ] = False,
    sysfs_root: SysfsRoot = None,
    interval: Interval = None,
    url: server.PrometheusUrl = None,
    start: From = None,
    end: To = None,
    selector: server.Selector = None,
    plan: server.Plan = None,
    step: server.Step = "auto",
    token_file: server.TokenFile = None,
    username: server.Username = None,
    password_file: server.PasswordFile = None,
    ca_file: server.CaFile = None,
    headers: server.Headers = None,
) -> None:
    """Write what is collected as a recording, for `fabricmon replay`. With --from, a backtest."""
    import asyncio

    from fabricmon.collect.recorder import RecordingWriter, record_collectors
    from fabricmon.fleet.settings import AgentConfig
    from fabricmon.util.config_file import load_config

    flags = url, selector, token_file, username, password_file, ca_file, headers
    if any((start, end, plan, step != "auto", *flags)):
        from fabricmon.cli.backtest import Backtest, backtest_window
        from fabricmon.daemon.config import Config

        if duration or sysfs_root or interval:
            raise InputError("--duration, --interval and --sysfs-root are not for a backtest")
        window, whole = backtest_window(start, end), load_config(config, Config)
        backtest = Backtest(server.server_settings(whole, *flags), window, plan, step)
        with RecordingWriter(file, anonymize) as writer:
            backtest.run(whole, listener=writer.write)
    else:
        seconds = parse_seconds("--duration", duration)
        settings = load_config(
            config, AgentConfig, {"sysfs_root": sysfs_root, "interval": interval}
        )
        with RecordingWriter(file, anonymize) as writer:
            asyncio.run(record_collectors(settings, writer, seconds))
    if not writer.count:
        raise RunError(f"{file}: nothing was collected; `fabricmon doctor` says why")
    typer.echo(f"wrote {writer.count} readings to {file}", err=True)
