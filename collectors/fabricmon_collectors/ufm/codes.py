"""Reads UFM's speed, width and FEC, which an endpoint gives as words or as numbers.

The numbers are those of NVIDIA's PDDR register, from which UFM takes these fields. They differ
from PortInfo's, where a width of 2 means four lanes.
"""

import re
from typing import NamedTuple

_SPEED = re.compile(r"FDR10|[SDQFEHNX]DR")
_WIDTH = re.compile(r"\b(1|2|4|8|12)X\b")
_SPEEDS: dict[int | None, str] = {
    1 << bit: name
    for bit, name in enumerate(("SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR", "NDR", "XDR"))
}


class FecMode(NamedTuple):
    name: str | None = None  # as in the info key `fec`
    loses_blocks: bool = False  # it is known not to resend what it cannot correct (PLR)


_FEC_MODES: dict[int | None, FecMode] = {
    0: FecMode("none", True),
    1: FecMode("firecode", True),
    2: FecMode("rs528", True),
    3: FecMode("rs", True),
    **dict.fromkeys((4, 6, 7), FecMode("rs544", True)),
    **dict.fromkeys((9, 10), FecMode("rs272", True)),
    **dict.fromkeys((11, 12), FecMode("rs544")),
    **dict.fromkeys((14, 15), FecMode("rs272")),
    **dict.fromkeys((5, 8, 13, 16, 17, 18), FecMode("rs")),
}


def parse_speed(text: str) -> str:
    """Return a speed's name, such as `NDR`, or "" if it is unknown."""
    word = _SPEED.search(text.upper())
    return word[0] if word else _SPEEDS.get(_code(text), "")


def parse_width(text: str) -> int | None:
    if word := _WIDTH.search(text.upper()):
        return int(word[1])
    return code if (code := _code(text)) in (1, 2, 4) else None


def parse_fec(text: str) -> FecMode:
    if (code := _code(text)) is not None:
        return _FEC_MODES.get(code, FecMode())
    loses_blocks = "FEC" in text and "PLR" not in text
    if length := re.search(r"\((528|544|272)", text):
        return FecMode(f"rs{length[1]}", loses_blocks)
    words = re.sub(r"[^a-z]", "", text.lower())
    marks = {"nofec": "none", "firecode": "firecode", "rs": "rs", "llfec": "rs"}
    return FecMode(
        next((name for mark, name in marks.items() if mark in words), None), loses_blocks
    )


def _code(text: str) -> int | None:
    """Read `128`, `128.0` or `0x80`."""
    if number := re.fullmatch(r"([0-9]{1,5})(?:\.0+)?|0[xX]([0-9a-fA-F]{1,8})", text):
        return int(number[1]) if number[1] else int(number[2], 16)
    return None
