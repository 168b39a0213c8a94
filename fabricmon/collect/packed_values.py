"""A port's values as a row of 8-byte cells, which a hub counts without a Python object for each."""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from fabricmon.model.reading import Values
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


_shared_layout = lru_cache(maxsize=256)(Layout)


def row_format(fields: Iterable[tuple[str, Any]]) -> tuple[Layout, Callable[..., bytes]]:
    """Return the layout for these signals and indexes, and the function that packs a row of it."""
    fields = tuple(fields)
    codes = "".join("Q" if SIGNALS[name].is_count else "d" for name, _ in fields)
    return Layout(fields, codes), struct.Struct("<" + codes).pack


def layout_of(values: Values) -> Layout:
    fields = tuple(
        (name, index)
        for name, value in values.items()
        for index in (value if type(value) is dict else (None,))
    )
    return _shared_layout(fields, pack_cells([values])[1])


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


class PackedValues(Mapping[str, Any]):
    """Reads like the `values` of a port, though slowly. Counting takes the cells as they are."""

    __slots__ = ("cells", "layout")

    def __init__(self, layout: Layout, cells: bytes) -> None:
        self.layout, self.cells = layout, cells

    def unpack(self) -> Values:
        values: Values = {}
        numbers = struct.unpack("<" + self.layout.codes, self.cells)
        for (name, index), number in zip(self.layout.fields, numbers, strict=True):
            if index is None:
                values[name] = number
            else:
                values.setdefault(name, {})[index] = number
        return values

    def __getitem__(self, name: str) -> Any:
        return self.unpack()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.unpack())

    def __len__(self) -> int:
        return len(self.unpack())
