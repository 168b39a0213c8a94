"""Format numbers and untrusted text for messages and terminals."""

import difflib
from collections.abc import Iterable, Mapping

from fabricmon.model.reading import PortReading


def printable(text: object) -> str:
    """Spell out escapes, line breaks and direction marks instead of obeying them."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: float, noun: str) -> str:
    """Write a count with its noun, as `1 link` or `1,200 links`. A fraction is rounded."""
    whole = round(count)
    return f"{whole:,} {noun}" + ("" if whole == 1 else "es" if noun.endswith("ch") else "s")


def link_text(port: PortReading) -> str:
    """Write a link's speed and width, as `400G 4X`."""
    speed = f"{port.speed_bps / 1e9:g}G" if port.speed_bps else ""
    width = f"{port.width}X" if port.width else ""
    return f"{speed} {width}".strip()


def number_text(value: float) -> str:
    """Write a number. A counter keeps every digit, to match the tool's own output."""
    return str(value) if isinstance(value, int) else f"{value:.10g}"


def signal_texts(signal: str, lanes: Mapping[str, float]) -> list[str]:
    """Write each index of a signal that is not zero, as `pfc_rx_frames[3]=696`."""
    return [
        f"{signal}{f'[{index}]' if index else ''}={number_text(value)}"
        for index, value in lanes.items()
        if value
    ]


def suggest(wrong: str, names: Iterable[str]) -> str:
    """Return the end of a message about a wrong name: the nearest right one, or all of them."""
    names = sorted(names)
    if nearest := difflib.get_close_matches(wrong[:80].lower(), names, n=1):
        return f"; did you mean {nearest[0]!r}?"
    return f"; expected one of {', '.join(names)}" if names else ""
