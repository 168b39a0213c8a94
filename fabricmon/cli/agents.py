"""`fabricmon agents`."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated

import typer

from fabricmon.cli import output as out
from fabricmon.cli.asking import connect
from fabricmon.cli.options import FabricName, Url
from fabricmon.cli.output import Output, Row
from fabricmon.util.text import counted

_WORST_FIRST = ("refused", "lost", "silent", "stopped", "catching_up", "online")


def agents(
    fabric: FabricName = None,
    host: Annotated[str | None, typer.Option(help="A name, glob or host list.")] = None,
    problems: Annotated[
        bool, typer.Option("--problems", help="Leave out the agents that work.")
    ] = False,
    output: Output = "table",
    url: Url = None,
) -> None:
    """List the hub's agents, those with a problem first."""
    found = list(connect(url).pages("/api/v1/agents", "agents", fabric=fabric, host=host))
    found.sort(key=lambda each: (_WORST_FIRST.index(each["status"]), not _has_problem(each)))
    shown = [each for each in found if _has_problem(each) or not problems]
    if output == "json":
        out.print_json({"agents": shown})
        return
    rows = [
        (a["fabric"], a["host"], a["status"], out.time_text(a["heard_at"]), f"{a['backlog']:,}")
        for a in shown
    ]
    empty = "No agent has a problem." if found else "No agents."
    heading = ("FABRIC", "HOST", "STATUS", "LAST HEARD", "BACKLOG")
    out.print_table(heading, rows, empty, [list(_notes(each)) for each in shown])
    if found:
        counts = Counter(each["status"] for each in found).items()
        print(f"\n{counted(len(found), 'agent')}: {', '.join(f'{n:,} {s}' for s, n in counts)}")


def _has_problem(agent: Row) -> bool:
    failing = agent["failing_collectors"] or agent["clock_error_seconds"]
    return agent["status"] != "online" or bool(failing)


def _notes(agent: Row) -> Iterator[str]:
    if agent["refusal"]:
        yield f"Its readings are refused: {agent['refusal']}"
    if agent["failing_collectors"]:
        yield f"Failing collectors: {', '.join(agent['failing_collectors'])}"
    if error := agent["clock_error_seconds"]:
        yield f"Its clock is {abs(error):,.0f} s {'ahead' if error > 0 else 'behind'}"
    if agent["dropped"]:
        yield f"It has had to drop {counted(agent['dropped'], 'reading')}"
