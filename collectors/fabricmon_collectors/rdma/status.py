"""The text of the status files in sysfs. A host has few distinct texts, so they are cached."""

import re
from functools import lru_cache

from fabricmon.model.reading import PortState

_STATE_NUMBERS: dict[bytes, PortState] = {
    b"1": "down",
    b"2": "init",
    b"3": "init",  # armed
    b"4": "up",
    b"5": "up",  # active, with an error deferred
}
_STATE_NAMES: dict[bytes, PortState] = {b"DOWN": "down", b"INIT": "init", b"ACTIVE": "up"}
_RATE = re.compile(rb"(\d{1,5}(?:\.\d+)?) Gb/sec(?: \((1|2|4|8|12)X)?")
_PCIE_SPEED = re.compile(rb"(\d{1,4}(?:\.\d+)?) ?GT/s")


@lru_cache(maxsize=64)
def parse_state(text: bytes) -> PortState | None:
    """From `4: ACTIVE`."""
    head = text.partition(b":")[0].strip()
    return _STATE_NUMBERS.get(head) or _STATE_NAMES.get(head)


@lru_cache(maxsize=64)
def parse_rate(text: bytes) -> tuple[float | None, int | None]:
    """Bits a second and lanes, from `400 Gb/sec (4X NDR)`."""
    match = _RATE.match(text)
    if not match or not float(match[1]):
        return None, None
    return float(match[1]) * 1e9, int(match[2]) if match[2] else None


@lru_cache(maxsize=64)
def parse_pcie_speed(text: bytes) -> float | None:
    """Transfers a second, from `32.0 GT/s PCIe`. It may also read `Unknown`."""
    match = _PCIE_SPEED.match(text)
    return float(match[1]) * 1e9 if match else None


@lru_cache(maxsize=64)
def parse_pcie_width(text: bytes) -> int | None:
    """A function with no link of its own reads 0, and one that has left the bus 63 or 255."""
    lanes = int(text) if re.fullmatch(rb"\d{1,3}\s*", text) else 0
    return lanes if 1 <= lanes <= 32 else None
