"""Turn the `values` of many ports into one array for each signal and index."""

import logging
import math
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np

from fabricmon.collect.packed_values import Layout, PackedValues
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
    """Splits the values of ports into columns, a chunk at a time. It ignores unknown signals."""

    def __init__(self) -> None:
        self.size = 0
        self.refused = 0  # values that were no usable number
        self._parts: dict[Column, list[Numbers]] = defaultdict(list)
        self._packed: dict[Layout, dict[int, bytes]] = defaultdict(dict)  # cells by position

    def add(self, values: Sequence[Values | PackedValues]) -> None:
        dicts = {}
        for position, each in enumerate(values, self.size):
            if type(each) is PackedValues:
                self._packed[each.layout][position] = each.cells
            else:
                dicts[position] = cast(Values, each)
        self.size += len(values)
        for name, positions, items in _by_key([*dicts.values()], np.fromiter(dicts, np.intp)):
            if signal := SIGNALS.get(name):
                for column, where, numbers in _by_index(signal, positions, items):
                    self._keep(column, where, numbers)
            else:
                unknown_signals.report(name)

    def columns(self) -> dict[Column, Numbers]:
        while self._packed:
            self._add_packed(*self._packed.popitem())
        return {column: _join(pieces) for column, pieces in self._parts.items()}

    def _add_packed(self, layout: Layout, rows: dict[int, bytes]) -> None:
        positions = np.fromiter(rows, np.intp)
        table = np.frombuffer(b"".join(rows.values()), "<u8").reshape(len(rows), len(layout.codes))
        by_field = zip(layout.fields, layout.codes, table.T.copy(), strict=True)
        for (name, index), code, cells in by_field:
            if not (signal := SIGNALS.get(name)):
                unknown_signals.report(name)
                continue
            plain = Column(name) if index is None else None
            column = _indexed_columns(name).get(index) if signal.index else plain
            self._keep(column, positions, cells.view("<" + code))

    def _keep(self, column: Column | None, positions: Array, items: Sequence[Any] | Array) -> None:
        """Keep a column's usable numbers. The column is None where the index is not valid."""
        usable = _convert(column.signal, positions, items) if column else None
        self.refused += len(positions) - (len(usable.values) if usable else 0)
        if column and usable and len(usable.values):
            self._parts[column].append(usable)


def _by_key(
    dicts: Sequence[dict[Any, Any]], positions: Array
) -> Iterator[tuple[Any, Array, Sequence[Any]]]:
    """Transpose dicts. Those of one size nearly always have the same keys, so loops run in C."""
    sizes = np.fromiter(map(len, dicts), np.intp, len(dicts))
    for size in np.flatnonzero(np.bincount(sizes)):
        alike = sizes == size
        group = dicts if alike.all() else list(compress(dicts, alike.tolist()))
        where, done = positions[alike], set[Any]()
        for key in group[0]:
            try:
                items = list(map(itemgetter(key), group))
            except KeyError:
                yield from _other_keys(group, where, done)
                break
            done.add(key)
            yield key, where, items


def _other_keys(
    dicts: Sequence[dict[Any, Any]], positions: Array, done: set[Any]
) -> Iterator[tuple[Any, Array, Sequence[Any]]]:
    by_shape: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for number, shape in enumerate(map(tuple, dicts)):
        by_shape[shape].append(number)
    for shape, numbers in by_shape.items():
        group, where = [dicts[number] for number in numbers], positions[numbers]
        for key in shape:
            if key not in done:
                yield key, where, list(map(itemgetter(key), group))


def _by_index(
    signal: Signal, positions: Array, items: Sequence[Any]
) -> Iterator[tuple[Column | None, Array, Sequence[Any]]]:
    """Split a signal's values by index. The column is None where the index is not valid."""
    if signal.index is None:
        yield Column(signal.name), positions, items
        return
    if set(map(type, items)) != {dict}:
        nested = np.array([isinstance(item, dict) for item in items])
        yield None, positions[~nested], ()
        positions, items = positions[nested], [item for item in items if isinstance(item, dict)]
    for key, where, numbers in _by_key(items, positions):
        yield _indexed_columns(signal.name).get(key), where, numbers


@lru_cache
def _indexed_columns(name: str) -> dict[Any, Column]:
    index = SIGNALS[name].index
    assert index
    return {key: Column(name, n) for n in INDEX_RANGES[index] for key in (n, str(n))}


def _convert(signal: Signal, positions: Array, items: Sequence[Any] | Array) -> Numbers:
    if signal.kind == "counter" and signal.scale == 1:
        if isinstance(items, np.ndarray):
            if items.dtype.kind == "u":
                return Numbers(positions, items)
            items = items.tolist()
        try:
            return Numbers(positions, np.frombuffer(array("Q", items), np.uint64))
        except (TypeError, OverflowError):
            usable = [_is_number(item) and 0 <= item < 2**64 for item in items]
            counts = [int(item) for item, ok in zip(items, usable, strict=True) if ok]
            return Numbers(positions[usable], np.array(counts, np.uint64))
    try:
        floats = np.asarray(items if isinstance(items, np.ndarray) else array("d", items), float)
    except (TypeError, OverflowError):
        floats = np.array([item if _is_number(item) else math.nan for item in items], float)
    if signal.kind == "counter":
        sound = (floats >= 0) & (floats < 2**63 / signal.scale)
        return Numbers(positions[sound], np.rint(floats[sound] * signal.scale).astype(np.uint64))
    if signal.unit == "dBm":
        floats = np.maximum(floats, DARK_DBM)
    sound = np.abs(floats) < 1e30
    return Numbers(positions[sound], floats[sound])


def _is_number(item: Any) -> bool:
    return isinstance(item, int | float) and -1e30 < item < 1e30


def _join(pieces: list[Numbers]) -> Numbers:
    if len(pieces) == 1:
        return pieces[0]
    return Numbers(*(np.concatenate(arrays) for arrays in zip(*pieces, strict=True)))
