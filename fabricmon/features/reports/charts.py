"""A bar chart over time as inline SVG, with a strip that shows when nobody was watching."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from fabricmon.features.reports.digest import percent, scaled
from fabricmon.features.reports.markup import Html, tag

WIDTH, LEFT, RIGHT, TOP, PLOT, STRIP = 900, 64, 40, 8, 120, 8
MAX_TIME_LABELS = 8
_KEY = {"watched": "watched", "partly": "partly watched", "unwatched": "not watched"}


class Bar(NamedTuple):
    start: float
    value: float | None
    coverage: float | None


def _round_up(value: float) -> float:
    """To a number that halves well."""
    if value <= 0:
        return 2
    size = 10.0 ** math.floor(math.log10(value))
    return next(step * size for step in (2, 4, 6, 8, 10) if step * size >= value)


def _text(x: float, y: float, text: str, anchor: str) -> Html:
    return tag("text", text, x=x, y=y, text_anchor=anchor)


def _box(kind: str, x: float, y: float, width: float, height: float, tip: str) -> Html:
    return tag("rect", tag("title", tip), class_=kind, x=x, y=y, width=width, height=height)


def time_chart(title: str, bars: Sequence[Bar], time_format: str) -> Html:
    top, base = _round_up(max((bar.value or 0 for bar in bars), default=0)), TOP + PLOT
    step, shapes = (WIDTH - LEFT - RIGHT) / max(len(bars), 1), []
    for share in (0, 0.5, 1):
        y = base - PLOT * share
        shapes.append(tag("line", x1=LEFT, x2=WIDTH - RIGHT, y1=y, y2=y))
        shapes.append(_text(LEFT - 6, y + 4, scaled(top * share), "end"))
    for number, bar in enumerate(bars):
        x, when = LEFT + number * step, datetime.fromtimestamp(bar.start, UTC).strftime(time_format)
        if bar.value:
            height, width = max(PLOT * max(bar.value, 0) / top, 1), min(step * 0.8, 60)
            tip = f"{when}: {bar.value:,.10g}"
            shapes.append(_box("bar", x + (step - width) / 2, base - height, width, height, tip))
        if bar.coverage is not None:
            kind = "watched" if bar.coverage >= 0.99 else "partly" if bar.coverage else "unwatched"
            tip = f"{when}: {percent(bar.coverage)} watched"
            shapes.append(_box(kind, x, base + 5, step + 0.1, STRIP, tip))
        if number % math.ceil(len(bars) / MAX_TIME_LABELS) == 0:
            shapes.append(_text(x + step / 2, base + 30, when, "middle"))
    key = [(tag("span", class_=f"key {kind}"), word) for kind, word in _KEY.items()]
    has_strip = any(bar.coverage is not None for bar in bars)
    return tag(
        "figure",
        tag("figcaption", tag("b", title), key if has_strip else None),
        tag("svg", shapes, role="img", aria_label=title, viewBox=f"0 0 {WIDTH} {base + 36}"),
    )
