"""`fabricmon alerts`."""

import itertools
import sys
from typing import Annotated, Literal

import typer

from fabricmon.cli.alert_table import print_alert, print_alerts
from fabricmon.cli.asking import connect, path_of
from fabricmon.cli.options import Id, JobIds, Names, Tenants, Url
from fabricmon.cli.output import Output, print_json, print_stderr, time_text
from fabricmon.cli.repeats import Group
from fabricmon.cli.time_flags import From, To, as_query, parse_window
from fabricmon.cli.unwatched import warn_of_unwatched
from fabricmon.util.text import printable

State = Literal["firing", "resolved", "all"]

alerts = typer.Typer(cls=Group)


@alerts.callback(invoke_without_command=True)
def list_alerts(
    context: typer.Context,
    state: Annotated[
        State | None,
        typer.Option(case_sensitive=False, help="By default firing; with a window or job, all."),
    ] = None,
    kind: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    severity: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    fabric: Names = None,
    device: Names = None,
    job: JobIds = None,
    tenant: Tenants = None,
    start: From = None,
    end: To = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="List at most this many, the newest.")
    ] = None,
    output: Output = "table",
    url: Url = None,
) -> None:
    """List a running daemon's alerts; or show, acknowledge, comment on or close one."""
    if context.invoked_subcommand:  # these two may also stand before it
        defaults = {"url": url, "output": output}
        context.default_map = {context.invoked_subcommand: defaults}
        return
    state = state or ("all" if start or end or job else "firing")
    client = connect(url)
    pages = client.pages(
        "/api/v1/alerts",
        "alerts",
        state=None if state == "all" else state,
        kind=kind,
        severity=severity,
        fabric=fabric,
        device=device,
        job=job,
        tenant=tenant,
        brief=output == "table",
        **as_query(parse_window(start, end)),
    )
    found = list(itertools.islice(pages, min(limit or sys.maxsize, sys.maxsize)))
    if output == "json":
        print_json({"alerts": found})
    else:
        print_alerts(found, "No firing alerts." if state == "firing" else "No alerts.")
    warn_of_unwatched(client, fabric or (), device or (), found)


@alerts.command()
def show(alert_id: Id, output: Output = "table", url: Url = None) -> None:
    """Show an alert with its evidence, members by role, timeline and comments."""
    alert = connect(url).get(path_of("alerts", alert_id))
    if output == "json":
        print_json(alert)
    else:
        print_alert(alert)


@alerts.command()
def ack(alert_id: Id, comment: str | None = None, url: Url = None) -> None:
    """Acknowledge an alert. Only the first acknowledgement is kept."""
    path = path_of("alerts", alert_id) + "/acknowledge"
    first = connect(url).ask("POST", path, {"comment": comment})["acknowledged"]
    print(printable(f"Acknowledged by {first['by']} at {time_text(first['at'])}"))


@alerts.command()
def comment(alert_id: Id, text: str, url: Url = None) -> None:
    """Add a comment to an alert."""
    answer = connect(url).ask("POST", path_of("alerts", alert_id) + "/comments", {"text": text})
    print(f"Comment added; the alert now has {len(answer['comments'])}")


@alerts.command()
def close(
    alert_id: Id,
    reason: Annotated[str, typer.Option(help="Why. It goes into the timeline and the log.")],
    url: Url = None,
) -> None:
    """Close an alert by hand. If fresh data still shows the fault, a new alert opens."""
    answer = connect(url).ask("POST", path_of("alerts", alert_id) + "/close", {"reason": reason})
    print("Closed." if answer["state"] == "resolved" else "Stored; the alert's hub will close it.")
    print_stderr("If the fault is still there, a new alert opens. To mute a fault, use a silence.")
