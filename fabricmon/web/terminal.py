"""Lay out tables and indented text for every command.

In a pipe or a file each line is plain and whole, so that grep finds it. A terminal also gets
colours, and long text is wrapped. Text is never read as markup or as an escape sequence.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from fabricmon.util.text import printable

MAX_COLUMN_WIDTH = 120  # a longer cell shifts the rest of its own row, and no other
MIN_WRAP_WIDTH = 30  # with less room, an id would be split


class Styled(NamedTuple):
    """Text with one of Rich's styles, such as `bold red`."""

    text: str
    style: str = ""


Cell = str | Styled


class Line:
    """One line of output. On a terminal its last cell wraps, and the others indent it."""

    def __init__(self, *cells: Cell) -> None:
        self.cells = [_printable(cell) for cell in cells]

    def __str__(self) -> str:
        return "".join(cell.text for cell in self.cells).rstrip()


def _printable(cell: Cell) -> Styled:
    text, style = cell if isinstance(cell, Styled) else (cell, "")
    return Styled(printable(text), style)


def table(
    heading: Iterable[str],
    rows: Iterable[Iterable[Cell]],
    notes: Sequence[Iterable[str | Line]] = (),
) -> Iterator[Line]:
    """Align the rows under their heading. `notes` has the lines that go under each row.

    Rich's own table has no rows that span its columns, and is too slow for a row for each port.
    """
    titles = [Styled(title.upper(), "bold") for title in heading]
    grid = [titles, *([_printable(cell) for cell in row] for row in rows)]
    widths = [
        min(max(cell_len(cell.text) for cell in column), MAX_COLUMN_WIDTH)
        for column in zip(*grid, strict=True)
    ]
    for row, under in zip(grid, [(), *(notes or [()] * (len(grid) - 1))], strict=True):
        padded = (
            Styled(text + " " * (max(width - cell_len(text), 0) + 2), style)
            for (text, style), width in zip(row[:-1], widths, strict=False)
        )
        yield Line(*padded, row[-1])
        yield from (note if isinstance(note, Line) else Line("  ", note) for note in under)


def print_lines(lines: Iterable[Line]) -> None:
    if not sys.stdout.isatty():
        sys.stdout.writelines(f"{line}\n" for line in lines)
        return
    console = Console(highlight=False)
    for line in lines:
        indent, last = Text.assemble(*line.cells[:-1]), Text.assemble(*line.cells[-1:])
        room = console.width - indent.cell_len
        if MIN_WRAP_WIDTH <= room < last.cell_len:
            grid = Table.grid(Column(width=indent.cell_len), Column(width=room, overflow="fold"))
            grid.add_row(indent, last)
            console.print(grid)
        else:
            console.print(indent + last, soft_wrap=True)
