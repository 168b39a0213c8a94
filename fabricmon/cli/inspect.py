"""`fabricmon inspect`: read the saved output of other tools."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer

from fabricmon.collect.saved_output import device_names, read_saved
from fabricmon.features.doctor.inspect.port_table import table_lines
from fabricmon.features.doctor.inspect.problems import LimitsOf
from fabricmon.model.errors import InputError
from fabricmon.model.reading import Reading
from fabricmon.model.saved import Parsed
from fabricmon.util.text import counted, printable
from fabricmon.web.terminal import print_lines

SKIPPED_LINES_SHOWN = 10
_LONGEST_SHOWN = 200


Format = Literal["table", "jsonl"]


def inspect(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="Saved output, plain or compressed; - is standard input.",
            readable=False,  # an unreadable file is reported along with the others' results
        ),
    ],
    output: Annotated[
        Format,
        typer.Option("--format", help="A table, or a recording.", case_sensitive=False),
    ] = "table",
) -> None:
    """Read saved output of other tools, and show what looks wrong first."""
    readings: list[Reading] = []
    failures = []
    names = device_names(files)
    for path, device in names.items():
        try:
            name, parsed = read_saved(path, device)
        except InputError as error:
            failures.append(printable(error))
            continue
        _report(path, name, parsed)
        readings += parsed.readings
    if len(failures) < len(names):
        print_readings(readings, output)
    if failures:
        raise InputError("\n".join(failures))


def _report(path: Path, name: str, parsed: Parsed) -> None:
    ports = counted(len({(r.device, p.name) for r in parsed.readings for p in r.ports}), "port")
    lines = [f"{path}: {name}, {ports}, {counted(len(parsed.skipped), 'line')} skipped"]
    lines += [f"  {warning}" for warning in parsed.warnings + parsed.unread]
    shown = parsed.skipped[:SKIPPED_LINES_SHOWN]
    lines += [f"  line {number}: {text[:_LONGEST_SHOWN]}" for number, text in shown]
    if hidden := len(parsed.skipped) - len(shown):
        lines.append(f"  and {hidden:,} more")
    print(*map(printable, lines), sep="\n", file=sys.stderr)


def print_readings(
    readings: list[Reading], output: Format, limits_of: LimitsOf | None = None
) -> None:
    if output == "table":
        print_lines(table_lines(readings, limits_of))
        return
    for reading in sorted(readings, key=lambda reading: reading.time):
        # As ASCII, so that no control character of a device's reaches the terminal.
        print(json.dumps(msgspec.to_builtins(reading), separators=(",", ":")))
