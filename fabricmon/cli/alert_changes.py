"""Compare the alerts that two configs give for the same readings, for `--compare`."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from fabricmon.cli.output import Row, place_text, time_text
from fabricmon.model.errors import InputError
from fabricmon.util.group_by import group_by
from fabricmon.util.times import read_time
from fabricmon.web.terminal import Line, table

Compare = Annotated[
    Path | None,
    typer.Option(metavar="CONFIG", help="Run this earlier config too, and show what changes."),
]

_COMPARED = ("kind", "severity", "opened_at", "resolved_at")


def check_compare(compare: Path | None, data_dir: Path | None) -> None:
    if compare and data_dir:
        raise InputError("--compare: leave out --data-dir, as both runs must start from nothing")


def find_changes(before: Sequence[Row], after: Sequence[Row]) -> list[Row]:
    """Pair the alerts that are about one link or device at one time, and list what differs."""
    unpaired = group_by(before, _subject)
    changes = []
    for new in after:
        earlier = unpaired.get(_subject(new), [])
        candidates = (old for old in earlier if _overlap(old, new))
        old = min(candidates, key=lambda old: len(_differences(old, new)), default=None)
        if old:
            earlier.remove(old)
        if not old or _differences(old, new):
            changes.append({"change": "changed" if old else "added", "before": old, "after": new})
    gone = (old for alerts in unpaired.values() for old in alerts)
    changes += [{"change": "removed", "before": old, "after": None} for old in gone]
    return sorted(
        changes, key=lambda each: _seconds((each["after"] or each["before"])["opened_at"])
    )


def _subject(alert: Row) -> tuple[str, ...]:
    return alert["fabric"], *sorted(map(place_text, (alert["culprit"], alert["far_end"])))


def _seconds(time: str | None) -> float:
    return read_time(time) if time else math.inf


def _overlap(one: Row, other: Row) -> bool:
    start = max(_seconds(each["began_at"]) for each in (one, other))
    return start <= min(_seconds(each["resolved_at"]) for each in (one, other))


def _differences(old: Row, new: Row) -> list[str]:
    def shown(alert: Row, key: str) -> str:
        return str(alert[key] or "never")

    keys = (key for key in _COMPARED if old[key] != new[key])
    return [f"{key}: was {shown(old, key)}, now {shown(new, key)}" for key in keys]


def change_lines(before: Sequence[Row], after: Sequence[Row]) -> Iterator[Line]:
    """Write the changes as a table, with the pages and tickets of each config under it."""
    rows, notes = [], []
    for each in find_changes(before, after):
        old, new = each["before"], each["after"]
        alert = new or old
        where = alert["fabric"], place_text(alert["culprit"]), time_text(alert["opened_at"])
        rows.append((each["change"], alert["severity"], alert["kind"], *where))
        notes.append([alert["summary"], *(_differences(old, new) if old and new else ())])
    heading = ("CHANGE", "SEVERITY", "KIND", "FABRIC", "CULPRIT", "OPENED")
    yield from table(heading, rows, notes) if rows else [Line("No alert changes.")]
    yield Line()
    for noun, severity in (("Pages", "critical"), ("Tickets", "warning")):
        was, now = (sum(a["severity"] == severity for a in alerts) for alerts in (before, after))
        yield Line(f"{noun}: {was:,} before, {now:,} now")
