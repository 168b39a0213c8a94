"""The periods by which history is kept: minutes, hours and days, in UTC."""

from typing import NamedTuple

MINUTE, HOUR, DAY = 60, 3600, 86400


class Piece(NamedTuple):
    span: int
    start: int
    end: int


def floor_to(time: float, span: int) -> int:
    return int(time // span) * span


def ceil_to(time: float, span: int) -> int:
    return -floor_to(-time, span)


def widen(start: float, end: float, span: int) -> tuple[int, int]:
    """Widen a window to whole spans. An empty window stays empty."""
    first = floor_to(start, span)
    return first, ceil_to(end, span) if end > start else first


def pieces(start: float, end: float, spans: tuple[int, ...]) -> list[Piece]:
    """Split a window into the coarsest pieces that fit.

    `spans` go from coarse to fine. The window is first widened to the finest.
    """
    start, end = widen(start, end, spans[-1])
    span, finer = spans[0], spans[1:]
    first, last = ceil_to(start, span), floor_to(end, span)
    if first >= last:
        return pieces(start, end, finer) if finer else []
    if not finer:
        return [Piece(span, first, last)]
    return [*pieces(start, first, finer), Piece(span, first, last), *pieces(last, end, finer)]
