"""Draw charts as inline SVG that also prints in black and white.

Each function prepares the data for its macro in `templates/charts.html`, which places the shapes.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from markupsafe import Markup

from fabricmon.util.quantities import percent_text, scaled_text
from fabricmon.web.pages import templates

MAX_LABEL_LENGTH = 30
MAX_AXIS_LABELS = 8
MAX_NAMED_HOSTS = 64  # a rail map of more hosts names only some of them
HOSTS_PER_BAND = 128
# Each letter of a rail map, with its meaning and the sign that is drawn in its cell.
_RAIL_CELLS = {
    ".": ("no finding", ""),
    "w": ("warn", "!"),
    "f": ("fail", "x"),
    "d": ("down", "o"),
    "-": ("no NIC", ""),
}


class Bar(NamedTuple):
    label: str
    value: float
    text: str  # the value as it is written beside the bar


class Period(NamedTuple):
    """One bar of a chart over time."""

    label: str
    value: float | None
    coverage: float | None  # the share of the period that was watched


def axis_top(values: Iterable[float | None]) -> float:
    """Return a round number at or above every value."""
    top = max((value for value in values if value and value > 0), default=1)
    power = 10.0 ** math.floor(math.log10(top))
    return next(step * power for step in (1, 1.2, 1.6, 2, 4, 6, 8, 10, 12) if step * power >= top)


def bar_chart(caption: str, bars: Sequence[Bar], top: float, limit: Bar | None) -> Markup:
    """Draw horizontal bars. Those over the limit stand out; with no limit, all do."""
    short = [bar._replace(label=_shorten(bar.label)) for bar in bars]
    return _draw("bar_chart", caption, short, top, limit)


def line_chart(
    caption: str, labels: Sequence[str], series: Mapping[str, Sequence[float | None]], top: float
) -> Markup:
    """Draw a line for each series, which has a value or None for each label."""
    points = {
        name: [(n, value / top) for n, value in enumerate(values) if value is not None]
        for name, values in series.items()
    }
    return _draw("line_chart", caption, labels, _label_step(labels), points, _ticks(top, 4))


def time_chart(caption: str, periods: Sequence[Period]) -> Markup:
    """Draw a bar for each period, above a strip that shows when nobody was watching."""
    top = axis_top(period.value for period in periods)
    step = _label_step(periods)
    return _draw("time_chart", caption, periods, step, top, _ticks(top, 2), percent_text)


def rail_map(caption: str, rails: Sequence[str], hosts: Mapping[str, str]) -> Markup:
    """Draw hosts across and rails down. A host has one of the letters above for each rail."""
    names, bands = list(hosts), []
    for first in range(0, len(names), HOSTS_PER_BAND):
        band = names[first : first + HOSTS_PER_BAND]
        rows = [_runs([hosts[name][n : n + 1] for name in band]) for n in range(len(rails))]
        bands.append((band, [_shorten(name) for name in band], rows))
    return _draw("rail_map", caption, rails, bands, len(names) <= MAX_NAMED_HOSTS, _RAIL_CELLS)


def _runs(letters: Sequence[str]) -> list[tuple[int, int, str, str]]:
    """Return the first column, length, meaning and sign of each shape in a row of a rail map.

    Equal cells without a sign become one shape, which keeps the page small.
    """
    runs, column = [], 0
    for letter, run in groupby(letters):
        length, (meaning, sign) = len(list(run)), _RAIL_CELLS.get(letter, _RAIL_CELLS["-"])
        step = 1 if sign else length
        runs += [(at, step, meaning, sign) for at in range(column, column + length, step)]
        column += length
    return runs


def _ticks(top: float, steps: int) -> list[tuple[float, str]]:
    return [(n / steps, scaled_text(top * n / steps)) for n in range(steps + 1)]


def _label_step(labels: Sequence[object]) -> int:
    return math.ceil(len(labels) / MAX_AXIS_LABELS) or 1


def _shorten(label: str) -> str:
    half = MAX_LABEL_LENGTH // 2
    return label if len(label) <= MAX_LABEL_LENGTH else f"{label[: half - 1]}…{label[-half:]}"


def _draw(macro: str, *arguments: Any) -> Markup:
    macros = templates.get_template("web/templates/charts.html").module
    return Markup(getattr(macros, macro)(*arguments))
