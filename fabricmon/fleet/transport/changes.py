"""Send a host's reading as its difference from an earlier one, which is called its key.

Only the time and the values may differ; any other change makes the reading a new key. A difference
is always from the key, never from the reading before, and names the key by a digest. So the hub
either rebuilds the whole reading exactly, or knows that it cannot and asks for it again. The hub's
side is `change_decoder`.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from fabricmon.collect.packed_values import (
    NotPackableError,
    pack_cells,
)
from fabricmon.fleet.transport.wire import (
    MAX_SOURCES,
    Change,
    as_json,
    deflate,
)
from fabricmon.model.reading import Reading

MAX_KEY_BYTES = 2**17  # as a line of a recording
MAX_RECORDS_KEPT = 128  # by an agent; an older backlog is sent whole, from the spool


def key_digest(line: bytes, cells: bytes) -> bytes:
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
            digest, packed = key_digest(line, cells), deflate(line)
            key = _AgentKey(reading.source, digest, packed, cells, outline)
            self._keys[reading.source] = key
        return _Difference(key, reading.time, deflate(_xor(cells, key.cells)))
