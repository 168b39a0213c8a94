"""`fabricmon repair`."""

import itertools
import math
from typing import Annotated

import typer

from fabricmon.cli import documents
from fabricmon.cli import output as out
from fabricmon.cli.asking import connect, given, path_of, poll, with_unit
from fabricmon.cli.options import Ended, FabricName, Limit, Url
from fabricmon.cli.output import Format, Output, Row
from fabricmon.cli.unwatched import warn_of_unwatched
from fabricmon.model.errors import InputError

LINKS_IN_A_REQUEST = 100

repair = typer.Typer(
    help="Rank bad links, mark them as known, and verify their repair.", no_args_is_help=True
)


@repair.command("list")
def list_repairs(
    fabric: FabricName = None,
    known: documents.Known = None,
    limit: Limit = None,
    output: Output = "table",
    url: Url = None,
) -> None:
    """List the links that need repair, worst first."""
    client = connect(url)
    pages = client.pages("/api/v1/repairs", "links", fabric=fabric, known=known)
    if not (links := list(itertools.islice(pages, limit))):
        warn_of_unwatched(client, [fabric])
    if output == "json":
        out.print_json({"links": links})
        return
    rows = [
        (
            *(str(link["rank"]), link["severity"] if link["firing"] else "recurring", link["kind"]),
            *(link["fabric"], out.place_text(link["end"]), out.place_text(link["far_end"])),
            *(str(link["alerts"]), link["known"]["ticket"] if link["known"] else "-"),
        )
        for link in links
    ]
    notes = [(link["measure"] or link["summary"], f"Next: {link['action']}") for link in links]
    heading = ("RANK", "SEVERITY", "KIND", "FABRIC", "END", "FAR END", "ALERTS", "TICKET")
    out.print_table(heading, rows, "No link to list.", notes)


repair.command("work-order")(documents.work_order)


@repair.command("known")
def mark_known(
    ticket: Annotated[str, typer.Option(help="Where the repair is tracked.")],
    device: Annotated[str | None, typer.Argument(help="At either end of the link.")] = None,
    port: Annotated[str | None, typer.Argument(help="Its port.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every link on the repair list that has no mark.")
    ] = False,
    fabric: FabricName = None,
    duration: Annotated[
        str | None, typer.Option("--for", "--duration", help="Such as 14d.")
    ] = None,
    until: Annotated[str | None, typer.Option(help="RFC 3339, in place of --for.")] = None,
    comment: str | None = None,
    output: Output = "table",
    url: Url = None,
) -> None:
    """Mute a link until it worsens, or its mark expires."""
    if everything == (device is not None):
        raise InputError("give either a device and port, or --all")
    if (duration is None) == (until is None):
        raise InputError("give either --for or --until")
    client = connect(url)
    links = [{"fabric": fabric, "device": device, "port": port}]
    if everything:
        listed = client.pages("/api/v1/repairs", "links", fabric=fabric, known=False)
        links = [{"fabric": link["fabric"], **link["end"]} for link in listed]
    terms = given(ticket=ticket, expires_at=until, comment=comment)
    terms |= given(duration=with_unit("--for", duration))
    marks = []
    for start in range(0, len(links), LINKS_IN_A_REQUEST):
        body = terms | {"links": links[start : start + LINKS_IN_A_REQUEST]}
        marks += client.ask("POST", "/api/v1/known-links", body)["known_links"]
    _print_marks(marks, output)


@repair.command()
def marks(
    everything: Ended = False,
    output: Output = "table",
    url: Url = None,
) -> None:
    """List the links that are marked as known."""
    state = "all" if everything else "active"
    found = connect(url).pages("/api/v1/known-links", "known_links", state=state)
    _print_marks(list(found), output)


@repair.command()
def forget(
    mark_id: Annotated[str, typer.Argument(metavar="ID", help="From `fabricmon repair marks`.")],
    output: Output = "table",
    url: Url = None,
) -> None:
    """Take a link's mark away. If its alert still fires, a notification is sent."""
    _print_marks([connect(url).ask("DELETE", path_of("known-links", mark_id))], output)


@repair.command()
def verify(
    device: str,
    port: str,
    fabric: FabricName = None,
    duration: Annotated[
        str | None, typer.Option("--for", "--duration", help="By default 10m.")
    ] = None,
    least_load: Annotated[
        float | None,
        typer.Option(help="The share of its line rate that it must carry; by default 0.05."),
    ] = None,
    wait: Annotated[bool, typer.Option(help="Wait for the verdict.")] = True,
    output: Output = "table",
    url: Url = None,
) -> None:
    """Watch a repaired link while you run traffic over it. Exits with 0 only if it passes."""
    if least_load is not None and not 0 < least_load <= 1:
        raise InputError("--least-load: expected a share above 0 and up to 1, such as 0.05")
    client = connect(url)
    body = given(fabric=fabric, device=device, port=port)
    body |= given(duration=duration, least_load=least_load)
    one = client.ask("POST", "/api/v1/verifications", body)
    if wait:
        out.print_stderr(f"Watching for {one['duration']:.0f} s. Run traffic over the link.")
        path = path_of("verifications", one["id"])
        one = poll(lambda: client.get(path), lambda answer: answer["verdict"], math.inf)
    out.print_json(one) if output == "json" else _print_verifications([one])
    if one["verdict"] not in ("pass", None):
        raise typer.Exit(1)


@repair.command()
def verifications(
    limit: Limit = 50,
    output: Output = "table",
    url: Url = None,
) -> None:
    """List verifications and their verdicts, newest first."""
    pages = connect(url).pages("/api/v1/verifications", "verifications")
    found = list(itertools.islice(pages, limit))
    if output == "json":
        out.print_json({"verifications": found})
    else:
        _print_verifications(found)


def _print_marks(found: list[Row], output: Format) -> None:
    if output == "json":
        out.print_json({"known_links": found})
        return
    rows = [
        (
            *(each["id"], each["fabric"], out.place_text(each), each["ticket"]),
            *(out.time_text(each["expires_at"]), each["created_by"]),
            each["ended_because"] or each["state"],
        )
        for each in found
    ]
    heading = ("ID", "FABRIC", "LINK", "TICKET", "EXPIRES", "BY", "STATE")
    out.print_table(heading, rows, "No marks.")


def _print_verifications(found: list[Row]) -> None:
    rows = [
        (
            *(each["verdict"] or "running", each["fabric"], out.place_text(each)),
            *(out.time_text(each["created_at"]), each["created_by"], each["id"]),
        )
        for each in found
    ]
    heading = ("VERDICT", "FABRIC", "LINK", "STARTED", "BY", "ID")
    out.print_table(heading, rows, "No verifications.", [each["reasons"] for each in found])
