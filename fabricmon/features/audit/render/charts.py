"""Charts and the rail map, as inline SVG that prints in black and white too."""

import math
from itertools import groupby

from fabricmon.features.audit.render.wording import cell_text
from fabricmon.features.audit.report import Chart, RailMap
from fabricmon.features.reports.markup import Html, join, tag

WIDTH = 520
LONGEST_LABEL = 30
MAX_HOSTS_NAMED = 64  # with more, a host is a column of cells with no name
HOSTS_IN_A_BAND = 128
_COLOURS = ("#1f5fa8", "#c2570c", "#2e7d4f", "#7b3fa0", "#a3234d", "#55606b")
_DASHES = (None, "6 3", "2 3", "9 3 2 3", "12 4", "1 5")
_CELLS = {".": "no finding", "w": "warn", "f": "fail", "d": "down", "-": "no NIC"}
_SIGNS = {"w": "!", "f": "x", "d": "o"}


def highest(*charts: Chart) -> float:
    """A round top for the axis, which charts that stand side by side share."""
    values = [v for chart in charts for series in chart.series.values() for v in series if v]
    top = max([*values, *(chart.limit or 0 for chart in charts), 0]) or 1
    power = 10.0 ** math.floor(math.log10(top))
    return next(step * power for step in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10) if step * power >= top)


def draw(chart: Chart, top: float, caption: str) -> Html:
    body, height = _bars(chart, top) if chart.kind == "bars" else _lines(chart, top)
    picture = tag("svg", body, viewBox=f"0 0 {WIDTH} {height}", role="img", aria_label=caption)
    return tag("figure", tag("figcaption", caption), picture)


def _short(label: str) -> str:
    half = LONGEST_LABEL // 2
    return label if len(label) <= LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"


def _bars(chart: Chart, top: float) -> tuple[Html, int]:
    left, span, step = 185, 270, 16
    parts = []
    values = next(iter(chart.series.values()), [])
    for n, (label, value) in enumerate(zip(chart.labels, values, strict=False)):
        y, width = 14 + n * step, span * max(value or 0, 0) / top
        over = chart.limit is None or (value or 0) > chart.limit * 1.01
        parts += [
            tag("text", _short(label), x=left - 6, y=y + 10, text_anchor="end"),
            tag("rect", x=left, y=y, width=width, height=12, class_="over" if over else "bar"),
            tag("text", cell_text(value, chart.unit), x=WIDTH, y=y + 10, text_anchor="end"),
        ]
    height = 18 + step * len(values)
    if chart.limit is not None:
        x = left + span * chart.limit / top
        parts += [
            tag("line", x1=x, x2=x, y1=12, y2=height, class_="limit"),
            tag(
                "text",
                f"limit {cell_text(chart.limit, chart.unit)}",
                x=x,
                y=9,
                text_anchor="middle",
            ),
        ]
    return join(parts), height


def _lines(chart: Chart, top: float) -> tuple[Html, int]:
    left, span, floor, tall = 44, 450, 180, 170
    step = span / max(len(chart.labels) - 1, 1)
    parts = []
    for quarter in range(5):
        y = floor - tall * quarter / 4
        parts += [
            tag("line", x1=left, x2=left + span, y1=y, y2=y, class_="grid"),
            tag("text", f"{top * quarter / 4:.4g}", x=left - 6, y=y + 3, text_anchor="end"),
        ]
    for n in range(len(chart.labels) - 1, -1, -(len(chart.labels) // 8 + 1)):
        parts.append(
            tag("text", chart.labels[n], x=left + n * step, y=floor + 15, text_anchor="middle")
        )
    for n, (name, values) in enumerate(chart.series.items()):
        colour, dash = _COLOURS[n % len(_COLOURS)], _DASHES[n % len(_DASHES)]
        points = [
            (left + i * step, floor - tall * v / top) for i, v in enumerate(values) if v is not None
        ]
        path, y = " ".join(f"{x:.1f},{y:.1f}" for x, y in points), floor + 32 + 14 * n
        parts += [
            tag("polyline", points=path, fill="none", stroke=colour, stroke_dasharray=dash),
            *(tag("circle", cx=cx, cy=cy, r=1.8, fill=colour) for cx, cy in points),
            tag(
                "polyline",
                points=f"{left},{y} {left + 26},{y}",
                stroke=colour,
                stroke_dasharray=dash,
            ),
            tag("text", name, x=left + 32, y=y + 3),
        ]
    return join(parts), floor + 28 + 14 * len(chart.series)


def rail_map(rails: RailMap, caption: str) -> Html:
    """Hosts run across and rails down. A run of like cells is one shape, to keep the page small."""
    hosts = list(rails.hosts.items())
    named = len(hosts) <= MAX_HOSTS_NAMED
    size, left, parts, y = (14 if named else 7.5), 50, [], 2.0
    row_height = 14 if named else 10
    for first in range(0, len(hosts), HOSTS_IN_A_BAND):
        band = hosts[first : first + HOSTS_IN_A_BAND]
        for number, rail in enumerate(rails.rails):
            parts.append(
                tag("text", f"rail {rail}"[:9], x=left - 5, y=y + row_height - 3, text_anchor="end")
            )
            cells = [(name, letters[number : number + 1]) for name, letters in band]
            parts.append(_rail(cells, rail, left, y, size, row_height))
            y += row_height
        edges = "".join(
            f"M{left + n * size},{y}v{-row_height * len(rails.rails)}" for n in range(len(band))
        )
        parts.append(tag("path", d=edges, class_="edges"))
        parts.append(_host_names([name for name, _ in band], left, y, size, named))
        y += 12 + (5.5 * max(len(_short(name)) for name, _ in band) if named else 10)
    picture = tag("svg", parts, viewBox=f"0 0 1040 {y:.0f}", role="img", aria_label=caption)
    key = [
        tag("span", tag("i", _SIGNS.get(letter, ""), class_=_class(letter)), word)
        for letter, word in _CELLS.items()
    ]
    return tag(
        "figure", tag("figcaption", caption, tag("span", key, class_="key")), picture, class_="map"
    )


def _class(letter: str) -> str:
    return "cell-" + _CELLS.get(letter, "no NIC").replace(" ", "-")


def _rail(
    cells: list[tuple[str, str]], rail: str, x: float, y: float, size: float, tall: float
) -> Html:
    parts = []
    for letter, run in groupby(cells, key=lambda cell: cell[1]):
        names = [name for name, _ in run]
        for width, name in (
            [(size, n) for n in names] if letter in _SIGNS else [(size * len(names), None)]
        ):
            title = name and tag("title", f"{name}, rail {rail}: {_CELLS[letter]}")
            parts.append(
                tag("rect", title, x=x, y=y, width=width, height=tall - 1, class_=_class(letter))
            )
            if name:
                parts.append(
                    tag("text", _SIGNS[letter], x=x + size / 2, y=y + tall / 2 + 2.5, class_="sign")
                )
            x += width
    return join(parts)


def _host_names(names: list[str], left: float, y: float, size: float, every: bool) -> Html:
    if every:
        return join(
            tag(
                "text",
                _short(name),
                transform=f"translate({left + n * size + 4},{y + 4}) rotate(90)",
            )
            for n, name in enumerate(names)
        )
    return join(
        tag("text", names[n][-20:], x=left + n * size, y=y + 11) for n in range(0, len(names), 16)
    )
