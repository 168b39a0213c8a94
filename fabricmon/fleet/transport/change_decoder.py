"""Rebuild an agent's readings from their differences from a key. `changes` describes those."""

from collections import OrderedDict
from collections.abc import Callable

import numpy as np
from msgspec.structs import asdict, replace
from zlib_ng import zlib_ng

from fabricmon.collect.packed_values import (
    Layout,
    NotPackableError,
    PackedReading,
    layout_of,
    pack_cells,
)
from fabricmon.fleet.transport.changes import MAX_KEY_BYTES, key_digest
from fabricmon.fleet.transport.wire import (
    MAX_SOURCES,
    MAX_UNPACKED_BYTES,
    Change,
    UnusableError,
    unpack,
)
from fabricmon.model.reading import MAX_TIME, Reading
from fabricmon.util.sharing import compact

IDLE_SECONDS = 3600.0  # after which a hub forgets a stream's keys


class UnknownKeyError(Exception):
    """The hub does not have the key, as after its restart."""


class _Key:
    """A reading from which later ones differ only in their time and values."""

    __slots__ = ("reading", "size")

    def __init__(self, reading: Reading, cells: bytes, layouts: list[Layout], size: int) -> None:
        ports = list(map(compact, reading.ports, layouts))
        # Most bytes of the cells are zero, and a hub holds a key for every port.
        packed = PackedReading(**asdict(reading), cells=zlib_ng.compress(cells, 2))
        self.reading, self.size = replace(packed, ports=ports), size

    def rebuild(self, change: Change) -> Reading:
        cells = zlib_ng.decompress(self.reading.cells)
        moved = unpack(change.cells, len(cells))
        if len(moved) != len(cells) or not 0 <= change.time < MAX_TIME:
            raise UnusableError("malformed", "a change does not fit its key")
        cells = (np.frombuffer(cells, np.uint64) ^ np.frombuffer(moved, np.uint64)).tobytes()
        return replace(self.reading, time=change.time, cells=cells)


class ChangeDecoder:
    """Holds the latest key of each source of each stream, in memory only."""

    def __init__(self) -> None:
        # When each stream was last heard, and its keys by digest. The longest idle is first.
        self._streams: OrderedDict[str, tuple[float, dict[bytes, _Key]]] = OrderedDict()

    def decode(
        self, stream: str, changes: list[Change], read: Callable[[bytes], Reading], now: float
    ) -> list[Reading]:
        """Rebuild the readings. `read` decodes and checks the line of a new key."""
        keys = self._keys_of(stream, now)
        readings, room = [], MAX_UNPACKED_BYTES
        for change in changes:
            if change.key not in keys:
                _add_key(keys, change, read)
            key = keys[change.key]
            if (room := room - key.size) < 0:
                raise UnusableError("oversized", f"more than {MAX_UNPACKED_BYTES >> 20} MiB")
            readings.append(key.rebuild(change))
        return readings

    def _keys_of(self, stream: str, now: float) -> dict[bytes, _Key]:
        _, keys = self._streams.pop(stream, (now, {}))
        self._streams[stream] = now, keys
        while now - next(iter(self._streams.values()))[0] > IDLE_SECONDS:
            self._streams.popitem(last=False)
        return keys


def _add_key(keys: dict[bytes, _Key], change: Change, read: Callable[[bytes], Reading]) -> None:
    if change.line is None:
        raise UnknownKeyError
    line = unpack(change.line, MAX_KEY_BYTES)
    reading = read(line)
    try:
        rows = [pack_cells([port.values]) for port in reading.ports]
    except NotPackableError:
        raise UnusableError("malformed", "a key holds a value that is no number") from None
    cells = b"".join(row for row, _, _ in rows)
    if key_digest(line, cells) != change.key:
        raise UnusableError("malformed", "a key does not match its digest")
    for digest in [each for each, key in keys.items() if key.reading.source == reading.source]:
        del keys[digest]
    if len(keys) >= MAX_SOURCES:
        del keys[next(iter(keys))]
    layouts = [layout_of(codes, tuple(shape)) for _, codes, shape in rows]
    keys[change.key] = _Key(reading, cells, layouts, len(line))
