"""`fabricmon doctor`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fabricmon.cli.asking import connect
from fabricmon.cli.options import ConfigFile, DataDir, Interval, SysfsRoot
from fabricmon.model.errors import InputError
from fabricmon.util.addresses import local_url
from fabricmon.util.errors import RunError
from fabricmon.web.terminal import Line, Styled, print_lines

if TYPE_CHECKING:
    from fabricmon.model.collector import Note

_INDENT = " " * 11


Format = Literal["text", "json"]


def doctor(
    config: ConfigFile = None,
    sysfs_root: SysfsRoot = None,
    data_dir: DataDir = None,
    interval: Interval = None,
    discover: Annotated[
        bool | None,
        typer.Option(
            help="Run ibnetdiscover once, to say what the ib_fabric collector would cost. "
            "By default it does if this host has an InfiniBand port.",
            show_default=False,
        ),
    ] = None,
    write_config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a starter config for this host.")
    ] = None,
    output: Annotated[Format, typer.Option("--format", case_sensitive=False)] = "text",
    url: Annotated[
        str | None,
        typer.Option(
            envvar="FABRICMON_URL",
            help="Also examine this hub's fleet; by default the one at the config's `listen`.",
        ),
    ] = None,
) -> None:
    """Say what can be watched from here, which rules are blind, and what would fix that."""
    from fabricmon.daemon.config import Config
    from fabricmon.features.doctor.examination import examine
    from fabricmon.features.doctor.starter_config import write_starter
    from fabricmon.util.config_file import load_config

    flags = {"sysfs_root": sysfs_root, "data_dir": data_dir, "interval": interval}
    settings = load_config(config, Config, flags)
    if not url and "listen" in settings.model_fields_set and not (settings.api.tls or settings.hub):
        url = local_url(settings.listen)
    found = examine(settings, discover, asks_hub=bool(url))
    if url:
        found.sections |= _ask_hub(url)
    if output == "json":
        notes = [{"section": title} | asdict(n) for title, ns in found.sections.items() for n in ns]
        print(json.dumps({"notes": notes}, indent=2))
    else:
        print_lines(_lines(found.sections))
    if write_config:
        write_starter(write_config, settings, found.readings)
        typer.echo(f"Wrote {write_config}. Next: fabricmon run --config {write_config}", err=True)
    if found.failed:
        raise typer.Exit(1)


def _ask_hub(url: str) -> dict[str, list["Note"]]:
    from pydantic import ValidationError

    from fabricmon.features.doctor.fleet import FleetSight, fleet_sections
    from fabricmon.model.collector import Note

    try:
        return fleet_sections(FleetSight.model_validate(connect(url).get("/api/v1/blind-spots")))
    except (InputError, RunError, ValidationError) as error:
        why = "what answers is not fabricmon" if isinstance(error, ValidationError) else error
        fix = "Start the hub, or give its address in --url."
        return {"Fleet": [Note("warning", f"The fleet was not examined: {why}", fix)]}


def _lines(sections: dict[str, list["Note"]]) -> Iterator[Line]:
    for number, (title, notes) in enumerate(sections.items()):
        yield from [Line()] * bool(number)
        yield Line(Styled(title, "bold"))
        for note in notes:
            yield Line(f"  {note.level:9}", note.message)
            if note.fix:
                yield Line(f"{_INDENT}fix: ", note.fix)
