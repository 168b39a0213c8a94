"""`fabricmon record`."""

from pathlib import Path
from typing import Annotated

import typer

from fabricmon.cli.options import ConfigFile, Interval, SysfsRoot
from fabricmon.cli.time_flags import parse_seconds
from fabricmon.util.errors import RunError


def record(
    file: Annotated[Path, typer.Argument(help="Gzipped if it ends in .gz; - is standard output.")],
    config: ConfigFile = None,
    duration: Annotated[
        str | None, typer.Option(metavar="SECONDS", help="When to stop; by default at Ctrl-C.")
    ] = None,
    sysfs_root: SysfsRoot = None,
    interval: Interval = None,
) -> None:
    """Write what is collected as a recording, which `fabricmon replay` can run."""
    import asyncio

    from fabricmon.collect.recorder import RecordingWriter, record_collectors
    from fabricmon.fleet.settings import AgentConfig
    from fabricmon.util.config_file import load_config

    seconds = parse_seconds("--duration", duration)
    settings = load_config(config, AgentConfig, {"sysfs_root": sysfs_root, "interval": interval})
    with RecordingWriter(file) as writer:
        asyncio.run(record_collectors(settings, writer, seconds))
    if not writer.count:
        raise RunError(f"{file}: nothing was collected; `fabricmon doctor` says why")
    typer.echo(f"wrote {writer.count} readings to {file}", err=True)
