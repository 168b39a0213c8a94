"""Turn the `values` of many ports into one array for each signal and index."""

import logging
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, compress, groupby
from typing import Any, NamedTuple

import numpy as np

from fabricmon.collect.packed_values import Layout, PackedReading, row_format
from fabricmon.fabric.table import Array
from fabricmon.model.reading import Values
from fabricmon.model.signals import DARK_DBM, INDEX_RANGES, SIGNALS, Signal

log = logging.getLogger(__name__)

MAX_UNKNOWN_SIGNALS = 1000  # that the log names
MAX_NAME_LENGTH = 100


class Column(NamedTuple):
    """A signal with one of its indexes, such as a lane or a priority."""

    name: str
    index: int | None = None  # type: ignore[assignment]  # hides tuple.index, which nobody needs

    @property
    def signal(self) -> Signal:
        return SIGNALS[self.name]

    @property
    def is_error(self) -> bool:
        return self.signal.topic == "error"


LINK_DOWNS = Column("link_downs")
RX_BYTES = Column("rx_bytes")


class Numbers(NamedTuple):
    positions: Array  # which of the given ports have this column
    values: Array


class UnknownSignals:
    """Names each unknown signal in the log once, up to a limit."""

    def __init__(self) -> None:
        self._logged: set[str] = set()

    def report(self, name: object) -> None:
        if len(self._logged) > MAX_UNKNOWN_SIGNALS:
            return
        text = str(name)[:MAX_NAME_LENGTH]
        if text in self._logged:
            return
        self._logged.add(text)
        if len(self._logged) > MAX_UNKNOWN_SIGNALS:
            log.warning("More than %d signals are unknown; no more are named", MAX_UNKNOWN_SIGNALS)
        else:
            log.warning("Ignoring the unknown signal %r", text)


unknown_signals = UnknownSignals()  # one for the process, as there is one log


class Splitter:
    """Splits the values of ports into columns. It ignores unknown signals.

    Each port's values are packed into a row at once, while they are in the processor's cache.
    """

    def __init__(self) -> None:
        self.size = 0
        self.refused = 0  # values that were no usable number
        self._positions: dict[Layout, list[int]] = defaultdict(list)
        self._cells: dict[Layout, list[bytes]] = defaultdict(list)

    def add(self, values: Iterable[Values]) -> None:
        for each in values:
            self._add_rows(*self._pack(each), 1)

    def add_packed(self, reading: PackedReading) -> None:
        start = 0
        for layout, run in groupby(reading.layouts()):
            ports = len(list(run))
            end = start + ports * layout.size
            self._add_rows(layout, reading.cells[start:end], ports)
            start = end

    def _add_rows(self, layout: Layout, cells: bytes, ports: int) -> None:
        self._positions[layout] += range(self.size, self.size + ports)
        self._cells[layout].append(cells)
        self.size += ports

    def columns(self) -> dict[Column, Numbers]:
        parts = defaultdict(list)
        while self._cells:
            for column, numbers in self._split(*self._cells.popitem()):
                parts[column].append(numbers)
        return {column: _join(pieces) for column, pieces in parts.items()}

    def _pack(self, values: Values) -> tuple[Layout, bytes]:
        try:
            return _packer(tuple(values)).pack(values)
        except (KeyError, TypeError, OverflowError, struct.error):
            values = self._usable(values)
            return _packer(tuple(values)).pack(values)

    def _usable(self, values: Values) -> Values:
        """Return the values that can be packed, and count the others as refused."""
        usable: Values = {}
        for name, value in values.items():
            if not (signal := SIGNALS.get(name)):
                unknown_signals.report(name)
            elif signal.index and isinstance(value, dict):
                known = (key for key in value if key in _indexed_columns(name))
                cells = {key: _as_cell(signal, value[key]) for key in known}
                usable[name] = {key: each for key, each in cells.items() if each is not None}
                self.refused += len(value) - len(usable[name])
            elif not signal.index and (cell := _as_cell(signal, value)) is not None:
                usable[name] = cell
            else:
                self.refused += 1
        return usable

    def _split(self, layout: Layout, rows: list[bytes]) -> Iterator[tuple[Column, Numbers]]:
        positions = np.array(self._positions.pop(layout), np.intp)
        table = np.frombuffer(b"".join(rows), "<u8").reshape(len(positions), len(layout.codes))
        by_field = zip(layout.fields, layout.codes, table.T.copy(), strict=True)
        for (name, index), code, cells in by_field:
            if not (signal := SIGNALS.get(name)):
                unknown_signals.report(name)
                continue
            plain = Column(name) if index is None else None
            column = _indexed_columns(name).get(index) if signal.index else plain
            usable = _convert(signal, positions, cells.view("<" + code)) if column else None
            self.refused += len(positions) - (len(usable.values) if usable else 0)
            if column and usable and len(usable.values):
                yield column, usable


class _Packer:
    """Packs the values of ports that have these signals. Its loops all run in C.

    An unknown signal or index raises `KeyError`, so no cache holds a name that a device made up.
    """

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._is_indexed = [SIGNALS[name].index is not None for name in names]
        self._is_plain = [not each for each in self._is_indexed]

    def pack(self, values: Values) -> tuple[Layout, bytes]:
        indexed = list(compress(values.values(), self._is_indexed))
        layout, pack = _row_format(self, *map(tuple, map(dict.keys, indexed)))
        by_index = chain.from_iterable(map(dict.values, indexed))
        return layout, pack(*compress(values.values(), self._is_plain), *by_index)

    def columns(self, indexes: Iterable[tuple[str, ...]]) -> Iterator[Column]:
        yield from map(Column, compress(self._names, self._is_plain))
        for name, keys in zip(compress(self._names, self._is_indexed), indexes, strict=True):
            yield from (_indexed_columns(name)[key] for key in keys)


_packer = lru_cache(maxsize=256)(_Packer)


@lru_cache(maxsize=1024)
def _row_format(packer: _Packer, *indexes: tuple[str, ...]) -> tuple[Layout, Callable[..., bytes]]:
    return row_format(packer.columns(indexes))


def _as_cell(signal: Signal, item: Any) -> float | None:
    if not (isinstance(item, int | float) and -1e30 < item < 1e30):
        return None
    if signal.is_count:
        return int(item) if 0 <= item < 2**64 else None
    return item


@lru_cache
def _indexed_columns(name: str) -> dict[Any, Column]:
    index = SIGNALS[name].index
    assert index
    return {key: Column(name, n) for n in INDEX_RANGES[index] for key in (n, str(n))}


def _convert(signal: Signal, positions: Array, cells: Array) -> Numbers:
    if signal.is_count:
        if cells.dtype.kind == "u":
            return Numbers(positions, cells)
        sound = (cells >= 0) & (cells < 2.0**64)
        return Numbers(positions[sound], cells[sound].astype(np.uint64))
    floats = np.asarray(cells, float)
    if signal.kind == "counter":
        sound = (floats >= 0) & (floats < 2**63 / signal.scale)
        return Numbers(positions[sound], np.rint(floats[sound] * signal.scale).astype(np.uint64))
    if signal.unit == "dBm":
        floats = np.maximum(floats, DARK_DBM)
    sound = np.abs(floats) < 1e30
    return Numbers(positions[sound], floats[sound])


def _join(pieces: list[Numbers]) -> Numbers:
    if len(pieces) == 1:
        return pieces[0]
    return Numbers(*(np.concatenate(arrays) for arrays in zip(*pieces, strict=True)))
