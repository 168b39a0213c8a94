"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[Path | None, typer.Option("--config", help="The config file.")]
DataDir = Annotated[Path | None, typer.Option(help="Where history is kept.")]
SysfsRoot = Annotated[Path | None, typer.Option(help="Where sysfs is mounted.")]
Listen = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="By default 127.0.0.1:9743.")]
Interval = Annotated[
    str | None, typer.Option(metavar="SECONDS", help="Time between collections; 10 by default.")
]
Names = Annotated[
    list[str] | None, typer.Option(help="A name, glob or host list; may be repeated.")
]
JobIds = Annotated[list[str] | None, typer.Option(metavar="ID", help="Only what touched this job.")]
Tenants = Annotated[list[str] | None, typer.Option(help="Only what touched this tenant's jobs.")]
DeviceFile = Annotated[
    Path | None, typer.Option(help="A file of names or host lists; - is standard input.")
]
Url = Annotated[
    str | None,
    typer.Option(envvar="FABRICMON_URL", help="The daemon; by default http://127.0.0.1:9743."),
]
FabricName = Annotated[str | None, typer.Option("--fabric", help="Only this fabric.")]
OutputFile = Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")]
FORMAT_BY_SUFFIX = typer.Option(
    "--format", case_sensitive=False, help="By default from --output's suffix, or a table."
)
Id = Annotated[str, typer.Argument(metavar="ID")]
Limit = Annotated[int | None, typer.Option(min=1, max=10**9, help="List at most this many.")]
Ended = Annotated[bool, typer.Option("--all", help="Also those that have ended.")]
