"""`fabricmon plan`."""

from pathlib import Path
from typing import Annotated

import typer

from fabricmon.cli import audit_options as shared
from fabricmon.cli.asking import connect
from fabricmon.cli.options import FabricName, OutputFile, Url
from fabricmon.cli.output import print_stderr, warn
from fabricmon.model.errors import InputError

plan = typer.Typer(help="Save or check a cabling plan.", no_args_is_help=True)


@plan.command()
def save(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Dumps or recordings; with none, the daemon."),
    ] = None,
    output: OutputFile = None,
    fabric: FabricName = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that exists.")] = False,
    url: Url = None,
) -> None:
    """Write today's cabling as a plan in CSV, with down links, and slow ones at full speed."""
    shared.check_writable(output)
    if output and output.is_file() and not force:
        raise InputError(f"{output} exists; give --force to replace it")
    if files:
        from fabricmon.fabric.plans.cable_list import write_table
        from fabricmon.features.audit.files import plan_from_files, rereadable

        with rereadable(files) as paths:
            planned, warnings = plan_from_files(paths, fabric)
        warn(warnings)
        text = write_table(planned)
    else:
        client = connect(url, shared.AUDIT_SECONDS)
        text = client.request("GET", "/api/v1/cabling", fabric=fabric).text
    if (links := text.count("\n") - 1) < 1:
        raise InputError("no link with both of its ends is known; on Ethernet, turn LLDP on")
    shared.write(output, text)
    print_stderr(f"Links in the plan: {links:,}")


@plan.command()
def check(file: Annotated[Path, typer.Argument(help="A plan in any form.")]) -> None:
    """Read a plan, and print it as CSV; or say which lines are wrong."""
    from fabricmon.fabric.plans.cable_list import write_table
    from fabricmon.fabric.plans.loader import read_plan

    found = read_plan(file)
    shared.write(None, write_table(found.links))
    print_stderr(*found.notes, f"Links in the plan: {len(found.links):,}")
