"""A port's values as a row of 8-byte cells, which a hub counts without a Python object for each."""

import struct
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

from msgspec.structs import asdict, replace

from fabricmon.model.reading import PortReading, Reading, Values
from fabricmon.model.signals import SIGNALS

CELL_BYTES = 8
_CODES = {int: "Q", float: "d"}


class NotPackableError(ValueError):
    """A value is neither a count that fits 64 bits nor a finite float."""


@dataclass(frozen=True, eq=False)
class Layout:
    """Says what each cell of a row holds. Ports that report the same signals share one."""

    fields: tuple[tuple[str, Any], ...]  # the signal, and its index or None
    codes: str  # of the `struct` module

    @property
    def size(self) -> int:
        return CELL_BYTES * len(self.codes)

    def __contains__(self, signal: object) -> bool:
        return any(name == signal for name, _ in self.fields)

    def unpack(self, cells: bytes, offset: int) -> Values:
        values: Values = {}
        numbers = struct.unpack_from("<" + self.codes, cells, offset)
        for (name, index), number in zip(self.fields, numbers, strict=True):
            if index is None:
                values[name] = number
            else:
                values.setdefault(name, {})[index] = number
        return values


def row_format(fields: Iterable[tuple[str, Any]]) -> tuple[Layout, Callable[..., bytes]]:
    """Return the layout for these signals and indexes, and the function that packs a row of it."""
    fields = tuple(fields)
    codes = "".join("Q" if SIGNALS[name].is_count else "d" for name, _ in fields)
    return Layout(fields, codes), struct.Struct("<" + codes).pack


@lru_cache(maxsize=256)
def layout_of(codes: str, shape: tuple[Any, ...]) -> Layout:
    """Return the layout of one port, from what `pack_cells` says of it."""
    names, *rest = shape
    indexed = deque(zip(rest[::2], rest[1::2], strict=True))  # each first cell, and the indexes
    fields: list[tuple[str, Any]] = []
    for name in names:
        is_indexed = indexed and indexed[0][0] == len(fields)
        fields += ((name, index) for index in (indexed.popleft()[1] if is_indexed else (None,)))
    return Layout(tuple(fields), codes)


def pack_cells(ports: Iterable[Values]) -> tuple[bytes, str, list[Any]]:
    """Return the cells of these ports' values, their `struct` codes, and their shape.

    Two results with equal codes and shapes have the same signal in each cell.
    """
    numbers: list[Any] = []
    shape: list[Any] = []
    for values in ports:
        shape.append(tuple(values))
        if dict not in map(type, values.values()):
            numbers += values.values()
            continue
        for value in values.values():
            if type(value) is dict:
                shape += len(numbers), tuple(value)
                numbers += value.values()
            else:
                numbers.append(value)
    try:
        codes = "".join(map(_CODES.__getitem__, map(type, numbers)))
        cells = struct.pack("<" + codes, *numbers)
    except (KeyError, struct.error):
        raise NotPackableError from None
    if sum(numbers) * 0 != 0:  # NaN or infinite
        raise NotPackableError
    return cells, codes, shape


class PackedReading(Reading, kw_only=True, gc=False):
    """A reading whose numbers are all in `cells`, port after port.

    The `values` of each port is only its `Layout`, so many readings can share their ports.
    """

    cells: bytes = b""

    def layouts(self) -> list[Layout]:
        return cast(list[Layout], [port.values for port in self.ports])

    def unpacked(self) -> Reading:
        """Return the same reading with ordinary values."""
        ports, offset = [], 0
        for port, layout in zip(self.ports, self.layouts(), strict=True):
            plain = PortReading(**asdict(port))  # a decoder's ports are of a subclass
            ports.append(replace(plain, values=layout.unpack(self.cells, offset)))
            offset += layout.size
        fields = {name: getattr(self, name) for name in Reading.__struct_fields__}
        return replace(Reading(**fields), ports=ports)


def unpacked(reading: Reading) -> Reading:
    return reading.unpacked() if isinstance(reading, PackedReading) else reading
