"""Write rows as CSV, in which no text can become a formula."""

import csv
import io
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from fabricmon.util.text import printable

# A spreadsheet that splits on semicolons begins a cell after each, whatever the quotes say.
_START = r"""(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])"""
_FORMULA = re.compile(f"(^|[;,\t]){_START}")
_ESCAPED = re.compile(f"(?<=[;,])'{_START}")


def escape_formulas(text: str) -> str:
    """Put an apostrophe before anything that a spreadsheet would run as a formula."""
    return _FORMULA.sub(r"\1'", text) if _FORMULA.search(text) else text


def unescape_formulas(cell: str) -> str:
    """Undo `escape_formulas`, and `="text"`, the other way to keep a cell as text."""
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return _ESCAPED.sub("", cell).removeprefix("'") if "'" in cell else cell


def as_text(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={as_text(each)}" for key, each in value.items())
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    return str(value).lower() if isinstance(value, bool) else printable(value)


@lru_cache(maxsize=8192)
def _safe_text(text: str) -> str:
    return escape_formulas(printable(text))


def _cell(value: Any) -> Any:
    kind = type(value)
    if kind is str:
        return _safe_text(value)
    if value is None or kind is int or kind is float:
        return value
    return _safe_text.__wrapped__(as_text(value)) if value or kind is bool else None


def header(columns: list[str]) -> bytes:
    return (",".join(name.rpartition(".")[2] for name in columns) + "\r\n").encode()


def lines(columns: list[str], rows: Iterable[dict[str, Any]]) -> bytes:
    """Write rows. Nested columns, as `errors.crc_errors`, must be last, numeric and in one key."""
    own = [name for name in columns if "." not in name]
    within = columns[-1].partition(".")[0]
    nested = [name.partition(".")[2] for name in columns[len(own) :]]
    text = io.StringIO()
    csv.writer(text).writerows(
        [*[_cell(row[name]) for name in own], *(map(row[within].get, nested) if nested else ())]
        for row in rows
    )
    return text.getvalue().encode()
