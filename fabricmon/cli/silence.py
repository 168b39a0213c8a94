"""`fabricmon silence`."""

from pathlib import Path
from typing import Annotated

import typer

from fabricmon.cli import output as out
from fabricmon.cli.asking import connect, device_pattern, given, path_of, poll, with_unit
from fabricmon.cli.options import DeviceFile, Ended, FabricName, Id, Url
from fabricmon.cli.output import Format, Output, Row
from fabricmon.model.errors import InputError
from fabricmon.util.selector import shorten
from fabricmon.util.text import counted, printable

CLOSING_SECONDS = 150.0  # a window waits up to two minutes for its links' next readings
_SELECTORS = ("fabric", "device", "port", "rail", "kind")
_PLAN_ENDS = {None: "", "dropped": "; it was dropped", "replaced": "; the config's has replaced it"}

silence = typer.Typer(help="Mute alerts, and plan maintenance.", no_args_is_help=True)


@silence.command()
def add(
    comment: Annotated[str, typer.Option(help="Why the alerts are muted.")],
    fabric: FabricName = None,
    device: Annotated[
        str | None, typer.Option(help="At either end; a name, glob or host list.")
    ] = None,
    device_file: DeviceFile = None,
    port: str | None = None,
    rail: str | None = None,
    kind: str | None = None,
    duration: Annotated[
        str | None, typer.Option("--for", "--duration", help="Such as 2h or 7d.")
    ] = None,
    start: Annotated[str | None, typer.Option("--from", help="RFC 3339; by default now.")] = None,
    until: Annotated[str | None, typer.Option(help="RFC 3339, in place of --for.")] = None,
    maintenance: Annotated[
        bool,
        typer.Option(
            "--maintenance", help="Planned work: mute its symptoms too, and check the links after."
        ),
    ] = False,
    plan: Annotated[
        Path | None, typer.Option(help="The whole cabling plan, as it should be after the work.")
    ] = None,
    output: Output = "table",
    url: Url = None,
) -> None:
    """Mute the alerts that match every selector, and print the silence's id."""
    if (duration is None) == (until is None):
        raise InputError("give either --for or --until")
    device = device_pattern(device, device_file)
    body = given(fabric=fabric, device=device, port=port, rail=rail, kind=kind)
    body |= given(duration=with_unit("--for", duration), starts_at=start, ends_at=until)
    body |= {"comment": comment, "maintenance": maintenance}
    if plan:
        from fabricmon.fabric.plans.plan import MAX_BYTES
        from fabricmon.util.files import read_text

        body["plan"] = {"name": plan.name, "text": read_text(plan, MAX_BYTES)}
    made = connect(url).ask("POST", "/api/v1/silences", body)
    out.print_json(made) if output == "json" else print(made["id"])
    span = f"from {out.time_text(made['starts_at'])} to {out.time_text(made['ends_at'])}"
    warning = "Warning: it matches no port now; check the names. " if made["ports"] == 0 else ""
    out.print_stderr(f"{warning}It holds {span}.")
    out.print_stderr(*_plan_lines(made))
    if made["ports"] and (unknown := made["unknown_devices"]):
        out.warn([f"no device is known as {shorten(','.join(unknown), 20)}."])
    for key in made["partly_covered"]:
        out.warn([f"alert {key} stays unmuted, as more is at fault than this covers."])


@silence.command("list")
def list_silences(
    everything: Ended = False,
    output: Output = "table",
    url: Url = None,
) -> None:
    """List silences and maintenance windows, newest first."""
    state = None if everything else "open"
    found = list(connect(url).pages("/api/v1/silences", "silences", state=state))
    out.print_json({"silences": found}) if output == "json" else _print_silences(found)


@silence.command()
def show(silence_id: Id, output: Output = "table", url: Url = None) -> None:
    """Show one, with the links that did not come back from it."""
    _print_one(connect(url).get(path_of("silences", silence_id)), output)


@silence.command()
def end(
    silence_id: Id,
    wait: Annotated[
        bool, typer.Option(help="Wait for the check of a maintenance window's links.")
    ] = True,
    drop_plan: Annotated[
        bool, typer.Option("--drop-plan", help="The work was undone: go back to the earlier plan.")
    ] = False,
    output: Output = "table",
    url: Url = None,
) -> None:
    """End one now. Exits with 1 if a window's links are not all back as they were."""
    client, path = connect(url), path_of("silences", silence_id)
    if drop_plan:
        client.ask("DELETE", f"{path}/plan")
    ended = client.ask("DELETE", path)
    if wait and not _is_closed(ended):
        out.print_stderr("Waiting for the links' next readings.")
        ended = poll(lambda: client.get(path), _is_closed, CLOSING_SECONDS)
    _print_one(ended, output)
    if any(each["problems"] for each in ended["closings"]) or (wait and not _is_closed(ended)):
        raise typer.Exit(1)


def _is_closed(one: Row) -> bool:
    return all(each["closed_at"] for each in one["closings"])


def _plan_lines(one: Row) -> list[str]:
    return [
        f"It brings the plan {each['name']}, with {counted(each['links'], 'link')} of "
        f"{each['fabric']}{_PLAN_ENDS[each['ended']]}."
        for each in one["plans"]
    ]


def _print_silences(found: list[Row]) -> None:
    rows = [
        (
            *(each["id"], "maintenance" if each["maintenance"] else "silence", each["state"]),
            *(out.time_text(each["starts_at"]), out.time_text(each["ends_at"])),
            " ".join(f"{name}={shorten(each[name])}" for name in _SELECTORS if each[name]),
        )
        for each in found
    ]
    notes = [[f"{each['created_by']}: {each['comment']}", *_plan_lines(each)] for each in found]
    heading = ("ID", "TYPE", "STATE", "FROM", "UNTIL", "MATCHES")
    out.print_table(heading, rows, "No silences.", notes)


def _print_one(one: Row, output: Format) -> None:
    if output == "json":
        out.print_json(one)
        return
    _print_silences([one])
    for closing in one["closings"]:
        fabric = printable(closing["fabric"])
        if not closing["closed_at"]:
            print(f"\nFabric {fabric}: not closed yet.")
            continue
        counts = ", ".join(f"{count} {outcome}" for outcome, count in closing["counts"].items())
        print(f"\nFabric {fabric}: {closing['links']} links; {counts}")
        rows = [
            (each["outcome"], *map(out.place_text, (each["end"], each["far_end"])), each["text"])
            for each in closing["problems"]
        ]
        out.print_table(("OUTCOME", "END", "FAR END", "WHAT"), rows, "All are back as they were.")
