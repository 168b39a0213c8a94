"""Finds the unit of UFM's PortXmitDataExtended and PortRcvDataExtended from the sizes of packets.

InfiniBand defines them as words of 4 bytes, but NVIDIA's own dashboard for UFM reads them as bytes.
"""

from collections.abc import Iterable
from typing import Literal

DataUnit = Literal["bytes", "words"]

DEFAULT_UNIT: DataUnit = "bytes"
BYTES_IN: dict[DataUnit, int] = {"bytes": 1, "words": 4}

_MANAGEMENT_PACKET = 288  # bytes, always; an idle link carries nothing else
_MAX_PACKET = 4400  # bytes: the largest MTU, with room for headers
_MIN_PACKETS = 100
_MIN_SHARE = 0.01  # of the counters, so that a few damaged ones do not decide


def find_data_unit(counts: Iterable[tuple[int, int]]) -> DataUnit | None:
    """Return the unit that pairs of data and packet counts show, or None if there are too few.

    They are bytes if packets would be too large in words, or have a management packet's exact size.
    """
    usable = for_bytes = for_words = 0
    for data, packets in counts:
        if packets >= _MIN_PACKETS and 0 < data <= _MAX_PACKET * packets:
            usable += 1
            for_bytes += 4 * data > _MAX_PACKET * packets or _is_management(data, packets)
            for_words += _is_management(4 * data, packets)
    if not usable:
        return None
    return "bytes" if for_bytes > for_words and for_bytes >= _MIN_SHARE * usable else "words"


def _is_management(size: int, packets: int) -> bool:
    # The query that reads the counters may be in one of them, and not yet in the other.
    return abs(size - _MANAGEMENT_PACKET * packets) <= _MANAGEMENT_PACKET
