"""`fabricmon plan`."""

from pathlib import Path
from typing import Annotated

import typer

from fabricmon.cli import audit_options as shared
from fabricmon.cli.asking import FabricName
from fabricmon.cli.options import Url
from fabricmon.cli.output import tell, warn
from fabricmon.model.errors import InputError

plan = typer.Typer(
    help="Save or check a cabling plan.", no_args_is_help=True, rich_markup_mode=None
)


@plan.command()
def save(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Dumps or recordings; with none, the daemon."),
    ] = None,
    output: shared.Output = None,
    fabric: FabricName = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that exists.")] = False,
    url: Url = None,
) -> None:
    """Write today's cabling as a plan in CSV, with down links, and slow ones at full speed."""
    shared.check_writable(output)
    if output and output.is_file() and not force:
        raise InputError(f"{output} exists; give --force to replace it")
    if files:
        text = _from_files(files, fabric)
    else:
        from fabricmon.cli.client import Client

        text = (
            Client(url, shared.AUDIT_SECONDS).request("GET", "/api/v1/cabling", fabric=fabric).text
        )
    if (links := text.count("\n") - 1) < 1:
        raise InputError("no link with both of its ends is known; on Ethernet, turn LLDP on")
    shared.write(output, text)
    tell(f"Links in the plan: {links:,}")


def _from_files(files: list[Path], fabric: str | None) -> str:
    from fabricmon.detect.engine import EngineSettings
    from fabricmon.fabric.plans.cable_list import write_table
    from fabricmon.features.audit.cabling import plan_links
    from fabricmon.features.audit.files import read_files, subjects_of
    from fabricmon.features.audit.settings import AuditSettings
    from fabricmon.features.audit.site import SiteIntent

    with shared.rereadable(files) as paths, shared.building_fabrics():
        contents = read_files(paths)
        subjects = subjects_of(contents, EngineSettings(), SiteIntent(AuditSettings()), fabric)
    tell(*contents.notes)
    links, warnings = plan_links(subjects)
    warn(warnings)
    return write_table(links)


@plan.command()
def check(file: Annotated[Path, typer.Argument(help="A plan in any form.")]) -> None:
    """Read a plan, and print it as CSV; or say which lines are wrong."""
    from fabricmon.fabric.plans.cable_list import write_table
    from fabricmon.fabric.plans.loader import read_plan

    found = read_plan(file)
    shared.write(None, write_table(found.links))
    tell(*found.notes, f"Links in the plan: {len(found.links):,}")
