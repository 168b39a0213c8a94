"""Read a file of device names: a plain list, Slurm's host lists, or a column of a table."""

import re
from pathlib import Path

from fabricmon.fabric.plans.csv_file import NoHeaderError, read_rows
from fabricmon.fabric.plans.locations import DEVICE_HEADINGS
from fabricmon.fabric.plans.plan import Problems
from fabricmon.model.errors import InputError
from fabricmon.util import hostlist
from fabricmon.util.files import read_text
from fabricmon.util.selector import split

MAX_BYTES = 2**22
_HEADINGS = DEVICE_HEADINGS | {"hosts", "nodes", "devices", "switches", "node name", "nodelist"}


def read_devices(path: Path) -> list[str]:
    """Return each name in the file once, with its host lists written out."""
    text, problems = read_text(path, MAX_BYTES), Problems(str(path))
    names: list[str] = []
    for line, entry in _table_entries(text, problems) or _plain_entries(text, problems):
        try:
            names += hostlist.expand(entry, hostlist.MAX_HOSTS - len(names))
        except ValueError as error:
            problems.add(line, str(error))
    problems.stop_if_any()
    if not names:
        raise InputError(f"{path}: names no device")
    return list(dict.fromkeys(names))


def _table_entries(text: str, problems: Problems) -> list[tuple[int, str]] | None:
    """Return the cells of the column of devices, or None if the file has no such heading."""
    try:
        rows = list(read_rows(text, _columns, "a column of devices", problems))
    except NoHeaderError:
        return None
    for line, row in rows:
        if re.search(r"[^,] ", row["device"]):
            problems.add(line, f"{row['device'][:80]!r} has a space; put commas between names")
    return [(line, row["device"]) for line, row in rows] or [(0, "")]


def _columns(cells: list[str]) -> list[str | None]:
    first = next((at for at, cell in enumerate(cells) if cell in _HEADINGS), None)
    return [] if first is None else ["device" if at == first else None for at in range(len(cells))]


def _plain_entries(text: str, problems: Problems) -> list[tuple[int, str]]:
    """Return the lines that hold names, without comments, a title or a hostfile's `slots=8`."""
    lines = (re.sub(r"""#.*|\S+=\S*|["']""", " ", line) for line in text.split("\n"))
    cells = (re.sub(r" *[;\t|] *", ",", line).strip(", ") for line in lines)
    entries = [(number, line) for number, line in enumerate(cells, 1) if line]
    several = [" " in line for _, line in entries]
    title = several.index(False) if False in several else 0
    is_prose = all(re.search(r"(^|\s)[^\W\d]+:?(\s|$)", line) for _, line in entries[:title])
    entries = entries[title:] if is_prose else entries
    widths = {len(split(line)) for _, line in entries}
    if len(entries) > 1 and len(widths) == 1 and widths != {1}:  # another column may name switches
        problems.stop(entries[0][0], "this looks like a table; name its column of devices `host`")
    return entries
