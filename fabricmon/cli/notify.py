"""`fabricmon notify`."""

import itertools
from pathlib import Path
from typing import Annotated, Literal

import typer

from fabricmon.cli import output as out
from fabricmon.cli.asking import connect, tidy_id
from fabricmon.cli.options import FabricName, Limit, Url
from fabricmon.cli.output import Output, Row
from fabricmon.cli.unwatched import warn_of_unwatched

TEST_SECONDS = 660.0  # two requests, each with the longest timeout

notify = typer.Typer(help="Test the receivers, and see what they were sent.", no_args_is_help=True)


Severity = Literal["info", "warning", "critical"]
State = Literal["pending", "sent", "shadow", "refused", "dropped"]


@notify.command()
def test(
    config: Annotated[
        Path | None, typer.Option(help="Send from here with this file, and not by the daemon.")
    ] = None,
    receiver: Annotated[
        str | None, typer.Option(help="A name, or a service such as slack; by default all.")
    ] = None,
    severity: Annotated[Severity, typer.Option(case_sensitive=False)] = "warning",
    keep_open: Annotated[
        bool, typer.Option("--keep-open", help="Leave PagerDuty's incident for you to resolve.")
    ] = False,
    output: Output = "table",
    url: Url = None,
) -> None:
    """Send a test message. Exits with 1 if a receiver did not take it."""
    asked = {"receiver": receiver, "severity": severity, "keep_open": keep_open}
    if config:
        results = _send_from_here(config, asked)
    else:
        answer = connect(url, TEST_SECONDS).ask("POST", "/api/v1/notifications/test", asked)
        results = answer["results"]
    if output == "json":
        out.print_json({"results": results})
    else:
        rows = [(each["receiver"], each["error"] or "sent") for each in results]
        out.print_table(("RECEIVER", "RESULT"), rows, "No receivers.")
    if any(each["error"] for each in results):
        raise typer.Exit(1)


def _send_from_here(path: Path, asked: Row) -> list[Row]:
    import asyncio
    import time

    from fabricmon.daemon.config import Config
    from fabricmon.features.notify.messages import Site
    from fabricmon.features.notify.receivers import Test, receivers, send_tests
    from fabricmon.util.config_file import load_config

    config = load_config(path, Config)
    configured, test = receivers(config.notify).values(), Test.model_construct(**asked)
    results = asyncio.run(send_tests(test, config.host, configured, Site.of(config), time.time))
    return [each.model_dump() for each in results]


@notify.command()
def status(output: Output = "table", url: Url = None) -> None:
    """Show how each receiver is doing."""
    answer = connect(url).get("/api/v1/receivers")
    if output == "json":
        out.print_json(answer)
        return
    rows = [
        (
            *(each["name"], each["service"], str(each["waiting"]), str(each["in_digest"])),
            out.time_text(each["last_success"]),
            each["trouble"] or ("shadow" if each["shadow"] else "ok"),
        )
        for each in answer["receivers"]
    ]
    heading = ("RECEIVER", "SERVICE", "WAITING", "IN DIGEST", "LAST SUCCESS", "STATE")
    out.print_table(heading, rows, "No receivers, or this hub is a standby.")


@notify.command()
def log(
    state: Annotated[State | None, typer.Option(case_sensitive=False)] = None,
    receiver: str | None = None,
    fabric: FabricName = None,
    alert: Annotated[str | None, typer.Option(help="Only those about this alert.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Whole messages, not first lines.")] = False,
    limit: Limit = 100,
    output: Output = "table",
    url: Url = None,
) -> None:
    """List what was sent, what waits, and what shadow mode would have sent; newest first."""
    filters = {"receiver": receiver, "fabric": fabric, "alert_id": alert and tidy_id(alert)}
    client = connect(url)
    pages = client.pages("/api/v1/notifications", "notifications", state=state, **filters)
    if not (found := list(itertools.islice(pages, limit))):
        warn_of_unwatched(client, [fabric])
    if output == "json":
        out.print_json({"notifications": found})
        return
    rows = [
        (out.time_text(each["time"]), each["receiver"], each["type"], each["state"])
        for each in found
    ]
    notes = [
        each["text"].split("\n")[: None if full else 1]
        + ([f"Error: {each['error']}"] if each["error"] else [])
        for each in found
    ]
    out.print_table(("TIME", "RECEIVER", "TYPE", "STATE"), rows, "No notifications.", notes)
