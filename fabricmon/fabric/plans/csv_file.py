"""Read a table as spreadsheets save it: any separator, title rows, and columns in any order."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import islice

from fabricmon.model.errors import InputError
from fabricmon.util.files import check_lines
from fabricmon.util.spreadsheet import without_inner_marks
from fabricmon.util.text import printable

MAX_BYTES = 32 * 2**20
MAX_ROWS = 250_000
MAX_TITLE_ROWS = 50
MAX_PROBLEMS = 20
LONGEST_CELL = 255
_SEPARATORS = ",;\t|"
_BLANKS = {"-", "--", "—", "–", "n/a", "#n/a", "na", "none", "null"}  # noqa: RUF001
_SUMS = {"total", "total:", "totals", "grand total"}
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200c\u200d\u200e\u200f\u2060"))
_DASHES = dict.fromkeys(range(0x2010, 0x2016), "-")
_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f]")
# A spreadsheet may save port 7 as `7.0`, `7,00` or `7.00E+00`.
_WHOLE_NUMBERS = {"port", "port_a", "port_b", "unit", "unit_a", "unit_b"}
_SAVED_NUMBER = re.compile(r"\d{1,4}[.,]0+|\d([.,]\d+)?[eE]\+?0?[0-3]")
_RULE = re.compile(r"[-=:+ ]*")

Row = dict[str, str]
Naming = Callable[[list[str]], list[str | None]]
"""Given a row's cells in lower-case words, the column that each names; empty if it is no header."""


class Problems:
    """Collects what is wrong with a file, so that all of it can be mended in one go."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._lines: list[str] = []

    def add(self, line: int, text: str) -> None:
        self._lines.append(printable(f"{self.name}: line {line}: {text}"))
        if len(self._lines) == MAX_PROBLEMS:
            self._lines.append("and perhaps more")
            self.stop_if_any()

    def stop(self, line: int, text: str) -> None:
        self.add(line, text)
        self.stop_if_any()

    def stop_if_any(self) -> None:
        if self._lines:
            raise InputError("\n".join(self._lines))


def read_sheet(
    text: str, naming: Naming, wanted: str, problems: Problems
) -> Iterator[tuple[int, Row]]:
    """Each row with its line number. `wanted` says what a header should hold."""
    if text.startswith(("PK\x03\x04", "ÐÏ\x11à")):
        raise InputError(f"{problems.name}: this is a workbook; save the sheet as CSV")
    check_lines(text, problems.name)
    found = (_header(text, separator, naming) for separator in _SEPARATORS)
    best = max(found, key=lambda header: sum(map(bool, header[2])))
    separator, start, columns = best
    if not columns:
        raise InputError(f"{problems.name}: found no header row with {wanted}")
    if twice := next((c for c in columns if c and columns.count(c) > 1), None):
        problems.stop(start, f"two columns both mean {twice}; rename or remove one")
    try:
        for line, cells in _rows(text, separator):
            if line > MAX_ROWS:
                raise InputError(f"{problems.name}: longer than the limit of {MAX_ROWS:,} rows")
            if line > start and (row := _row(cells, columns, naming)):
                if any(cell.strip() for cell in cells[len(columns) :]):
                    problems.add(line, f"more cells than the header has; quote any {separator!r}")
                else:
                    yield line, row
    except csv.Error as error:
        raise InputError(f"{problems.name}: not readable as CSV: {error}") from None


def _header(text: str, separator: str, naming: Naming) -> tuple[str, int, list[str | None]]:
    try:
        for line, cells in islice(_rows(text[: 2**18], separator), MAX_TITLE_ROWS):
            if columns := naming(_words(cells)):
                return separator, line, columns
    except csv.Error:
        pass
    return separator, 0, []


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _words(cells: list[str]) -> list[str]:
    spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _clean(cell[:LONGEST_CELL])) for cell in cells)
    return [" ".join(re.findall(r"[^\W_]+", cell.casefold())) for cell in spaced]


def _row(cells: list[str], columns: list[str | None], naming: Naming) -> Row:
    """Empty for a row that is blank, a comment, a sum, a ruled line or the header again."""
    if cells and cells[0].strip().casefold() in _SUMS:
        return {}
    if not cells or (cells[0].startswith("#") and not cells[0][1:].strip().isdecimal()):
        return {}
    row = {name: _clean(cell) for name, cell in zip(columns, cells, strict=False) if name}
    row = {name: cell for name, cell in row.items() if cell and cell.casefold() not in _BLANKS}
    for name in row.keys() & _WHOLE_NUMBERS:
        if (
            _SAVED_NUMBER.fullmatch(row[name])
            and (number := float(row[name].replace(",", "."))) % 1 == 0
        ):
            row[name] = f"{number:.0f}"
    joined = "".join(row.values())
    if _RULE.fullmatch(joined) or (not re.search(r"\d", joined) and naming(_words(cells))):
        return {}
    return row


def _clean(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell.translate(_INVISIBLE | _DASHES))
    cell = " ".join((cell if cell.isprintable() else _CONTROLS.sub("", cell)).split())
    cell = without_inner_marks(cell)
    # Two ways to keep a spreadsheet from taking text for a number or a formula.
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell.removeprefix("'")
