"""`fabricmon retire`."""

from typing import Annotated

import typer

from fabricmon.cli import output as out
from fabricmon.cli.asking import connect, device_pattern, given, with_unit
from fabricmon.cli.options import DeviceFile, FabricName, Url
from fabricmon.cli.output import Output, Row
from fabricmon.model.errors import InputError
from fabricmon.util.text import counted

_PATH = "/api/v1/retirements"


def retire(
    devices: Annotated[
        list[str] | None, typer.Argument(help="Hosts or switches: names, globs or host lists.")
    ] = None,
    device_file: DeviceFile = None,
    rack: Annotated[str | None, typer.Option(help="Every device in this rack.")] = None,
    fabric: FabricName = None,
    comment: Annotated[str | None, typer.Option(help="Why, for the log.")] = None,
    grace: Annotated[
        str | None, typer.Option(help="How long they may still run; 24h by default.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list what would be retired.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take them back into service.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List the retired devices.")] = False,
    output: Output = "table",
    url: Url = None,
) -> None:
    """Take hosts, switches or racks out of service. Their alerts end, and their history stays."""
    device = device_pattern(",".join(devices or ()) or None, device_file)
    if dry_run + undo + listing > 1 or ((undo or listing) and (rack or grace)):
        raise InputError("--list and --undo take only devices and --fabric")
    if not (device or rack or listing):
        raise InputError("name the devices, or give --device-file or --rack")
    client, body = connect(url), given(fabric=fabric, device=device)
    if listing:
        answer = {"retirements": list(client.pages(_PATH, "retirements", **body))}
    elif undo:
        answer = client.ask("POST", f"{_PATH}/undo", body)
    else:
        body |= given(rack=rack, grace=with_unit("--grace", grace), dry_run=dry_run)
        answer = client.ask("POST", _PATH, body | {"comment": comment or "no reason given"})
    found = answer["retirements"]
    out.print_json(answer) if output == "json" else _print_retirements(found)
    count = counted(len(found), "device")
    if undo:
        out.print_stderr(f"Took {count} back into service.")
    elif dry_run:
        out.print_stderr(f"This would retire {count}. Nothing was changed.")
    elif not listing:
        ended = counted(len(answer["ended_alerts"]), "alert")
        out.print_stderr(f"Retired {count}, and ended {ended}.")


def _print_retirements(found: list[Row]) -> None:
    rows = [
        (
            *(each["fabric"], each["device"], out.time_text(each["retired_at"])),
            *(out.time_text(each["grace_until"]), f"{each['retired_by']}: {each['comment']}"),
        )
        for each in found
    ]
    out.print_table(("FABRIC", "DEVICE", "RETIRED", "MAY RUN UNTIL", "WHY"), rows, "No devices.")
