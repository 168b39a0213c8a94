"""Read a table as spreadsheets save it: any separator, title rows, and columns in any order."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import islice

from fabricmon.fabric.plans.plan import MAX_NAME_LENGTH, MAX_ROWS, Problems
from fabricmon.model.errors import InputError
from fabricmon.util.files import check_lines
from fabricmon.util.spreadsheet import unescape_formulas

MAX_TITLE_ROWS = 50
_SEPARATORS = ",;\t|"
_BLANKS = {"", "-", "--", "—", "–", "n/a", "#n/a", "na", "none", "null"}  # noqa: RUF001
_COMMENT_OR_TOTAL = re.compile(r"#(?! *\d+$).*|(grand )?totals?:?", re.IGNORECASE)
_NUMBERED = {"port", "port_a", "port_b", "unit", "unit_a", "unit_b"}
# A spreadsheet may save port 7 as `7.0`, `7,00` or `7.00E+00`.
_SAVED_NUMBER = re.compile(r"\d{1,4}[.,]0+|\d([.,]\d+)?E\+0[0-3]", re.IGNORECASE)

Row = dict[str, str]
HeaderParser = Callable[[list[str]], list[str | None]]
"""Takes a row's cells in lower case. Returns each one's column, or [] if the row is no header."""


class NoHeaderError(InputError):
    """None of the first rows is the header that was looked for."""


def read_rows(
    text: str, parse_header: HeaderParser, expected: str, problems: Problems
) -> Iterator[tuple[int, Row]]:
    """Yield each row with its line number. `expected` describes the header, for an error."""
    if text.startswith("PK\x03\x04"):
        raise InputError(f"{problems.name}: this is a workbook; save the sheet as CSV")
    check_lines(text, problems.name)
    try:
        headers = [
            (separator, line, parse_header(_words(cells)))
            for separator in _SEPARATORS
            for line, cells in islice(_records(text[: 2**16], separator), MAX_TITLE_ROWS)
        ]
        if not (headers := [header for header in headers if header[2]]):
            raise NoHeaderError(f"{problems.name}: found no header row with {expected}")
        separator, start, columns = min(headers, key=lambda header: header[1])
        if twice := next((c for c in columns if c and columns.count(c) > 1), None):
            problems.stop(start, f"two columns both mean {twice}; rename or remove one")
        for line, cells in _records(text, separator):
            if line > MAX_ROWS:
                raise InputError(f"{problems.name}: longer than the limit of {MAX_ROWS:,} rows")
            if line > start and (row := _row(cells, columns, parse_header)):
                if any(cell.strip() for cell in cells[len(columns) :]):
                    problems.add(line, f"more cells than the header has; quote any {separator!r}")
                else:
                    yield line, row
    except csv.Error as error:
        raise InputError(f"{problems.name}: not readable as CSV: {error}") from None


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _words(cells: list[str]) -> list[str]:
    spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell[:MAX_NAME_LENGTH]) for cell in cells)
    return [" ".join(re.findall(r"[^\W_]+", cell.casefold())) for cell in spaced]


def _row(cells: list[str], columns: list[str | None], parse_header: HeaderParser) -> Row:
    """Name a row's cells. A blank row, a comment, a total or a repeated header gives nothing."""
    if not cells or _COMMENT_OR_TOTAL.fullmatch(cells[0].strip()):
        return {}
    row = {name: _text(cell) for name, cell in zip(columns, cells, strict=False) if name}
    row = {name: cell for name, cell in row.items() if cell.casefold() not in _BLANKS}
    for name in row.keys() & _NUMBERED:
        if _SAVED_NUMBER.fullmatch(row[name]):
            row[name] = f"{float(row[name].replace(',', '.')):g}"
    is_header = not re.search(r"\d", "".join(row.values())) and parse_header(_words(cells))
    return {} if is_header else row


def _text(cell: str) -> str:
    """Return a cell as a person sees it, without invisible characters or extra spaces."""
    cell = " ".join(unicodedata.normalize("NFKC", cell).split())
    return unescape_formulas(cell if cell.isprintable() else "".join(filter(str.isprintable, cell)))
