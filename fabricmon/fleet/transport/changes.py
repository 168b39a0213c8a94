"""Send a host's reading as its difference from an earlier one, which is called its key.

Only the time and the values may differ; any other change makes the reading a new key. A difference
is always from the key, never from the reading before, and names the key by a digest. So the hub
either rebuilds the whole reading exactly, or knows that it cannot and asks for it again.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from fabricmon.collect.packed_values import (
    CELL_BYTES,
    NotPackableError,
    PackedValues,
    layout_of,
    pack_cells,
)
from fabricmon.fleet.transport.wire import (
    MAX_SOURCES,
    MAX_UNPACKED_BYTES,
    Change,
    UnusableError,
    as_json,
    deflate,
    unpack,
)
from fabricmon.model.reading import MAX_TIME, PortReading, Reading, Values
from fabricmon.util.sharing import shared

MAX_KEY_BYTES = 2**17  # as a line of a recording
MAX_RECORDS_KEPT = 128  # by an agent; an older backlog is sent whole, from the spool
IDLE_SECONDS = 3600.0  # after which a hub forgets a stream's keys


class UnknownKeyError(Exception):
    """The hub does not have the key, as after its restart."""


def _digest(line: bytes, cells: bytes) -> bytes:
    return hashlib.blake2b(line + cells, digest_size=12).digest()


def _xor(one: bytes, other: bytes) -> bytes:
    return (int.from_bytes(one) ^ int.from_bytes(other)).to_bytes(len(one))


@dataclass(frozen=True, slots=True)
class _AgentKey:
    source: str
    digest: bytes
    line: bytes  # deflated
    cells: bytes
    outline: tuple[object, ...]  # all but the time and the numbers


class _Difference(NamedTuple):
    key: _AgentKey
    time: float
    cells: bytes


class ChangeEncoder:
    """Holds the latest records of an agent's stream as differences, beside the spool."""

    def __init__(self) -> None:
        self._keys: dict[str, _AgentKey] = {}  # by source
        self._records: dict[int, list[_Difference]] = {}
        self._at_hub: dict[str, bytes] = {}  # the digest of each source's key, as last sent

    def add(self, seq: int, readings: Sequence[Reading]) -> None:
        """Note the readings of a new record, unless one of them can only be sent whole."""
        if len(readings) > MAX_SOURCES:
            return
        try:
            self._records[seq] = [self._difference(reading) for reading in readings]
        except NotPackableError:
            return
        if len(self._records) > MAX_RECORDS_KEPT:
            del self._records[next(iter(self._records))]

    def holds(self, seq: int) -> bool:
        return seq in self._records

    def encode(self, seq: int) -> list[Change]:
        """Return a record's changes, with each key that has not been sent before."""
        changes = []
        for key, time, cells in self._records[seq]:
            known = self._at_hub.get(key.source) == key.digest
            self._at_hub[key.source] = key.digest
            changes.append(Change(key.digest, time, cells, None if known else key.line))
        return changes

    def send_keys_again(self) -> None:
        self._at_hub.clear()

    def release(self, seq: int) -> None:
        self._records = {number: each for number, each in self._records.items() if number > seq}

    def _difference(self, reading: Reading) -> _Difference:
        cells, codes, shape = pack_cells(port.values for port in reading.ports)
        bare = replace(reading, time=0, ports=[replace(port, values={}) for port in reading.ports])
        outline = as_json(bare), codes, shape
        key = self._keys.get(reading.source)
        if key is None or key.outline != outline:
            line = as_json(reading)
            if len(line) > MAX_KEY_BYTES or (key is None and len(self._keys) >= MAX_SOURCES):
                raise NotPackableError
            digest, packed = _digest(line, cells), deflate(line)
            key = _AgentKey(reading.source, digest, packed, cells, outline)
            self._keys[reading.source] = key
        return _Difference(key, reading.time, deflate(_xor(cells, key.cells)))


class _HubKey:
    __slots__ = ("cells", "layouts", "reading", "size")

    def __init__(self, reading: Reading, cells: bytes, size: int) -> None:
        self.cells, self.size = cells, size
        self.layouts = [layout_of(port.values) for port in reading.ports]
        self.reading = replace(reading, ports=list(map(_without_values, reading.ports)))

    def rebuild(self, change: Change) -> Reading:
        moved = unpack(change.cells, len(self.cells))
        if len(moved) != len(self.cells) or not 0 <= change.time < MAX_TIME:
            raise UnusableError("malformed", "a change does not fit its key")
        cells, ports, end = _xor(moved, self.cells), [], 0
        for port, layout in zip(self.reading.ports, self.layouts, strict=True):
            start, end = end, end + CELL_BYTES * len(layout.codes)
            ports.append(replace(port, values=cast(Values, PackedValues(layout, cells[start:end]))))
        return replace(self.reading, time=change.time, ports=ports)


_NO_VALUES: Values = {}


def _without_values(port: PortReading) -> PortReading:
    texts: dict[str, Any] = {
        name: shared(getattr(port, name)) for name in ("name", "aliases", "wraps", "info")
    }
    return replace(port, values=_NO_VALUES, **texts)


class ChangeDecoder:
    """Holds the latest key of each source of each stream, in memory only."""

    def __init__(self) -> None:
        # When each stream was last heard, and its keys by digest. The longest idle is first.
        self._streams: OrderedDict[str, tuple[float, dict[bytes, _HubKey]]] = OrderedDict()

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

    def _keys_of(self, stream: str, now: float) -> dict[bytes, _HubKey]:
        _, keys = self._streams.pop(stream, (now, {}))
        self._streams[stream] = now, keys
        while now - next(iter(self._streams.values()))[0] > IDLE_SECONDS:
            self._streams.popitem(last=False)
        return keys


def _add_key(keys: dict[bytes, _HubKey], change: Change, read: Callable[[bytes], Reading]) -> None:
    if change.line is None:
        raise UnknownKeyError
    line = unpack(change.line, MAX_KEY_BYTES)
    reading = read(line)
    try:
        cells, _, _ = pack_cells(port.values for port in reading.ports)
    except NotPackableError:
        raise UnusableError("malformed", "a key holds a value that is no number") from None
    if _digest(line, cells) != change.key:
        raise UnusableError("malformed", "a key does not match its digest")
    for digest in [each for each, key in keys.items() if key.reading.source == reading.source]:
        del keys[digest]
    if len(keys) >= MAX_SOURCES:
        del keys[next(iter(keys))]
    keys[change.key] = _HubKey(reading, cells, len(line))
