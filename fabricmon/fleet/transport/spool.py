"""Keep one stream's records on disk until the hub has committed them.

A segment file holds records one after another, each with its own checksum.
"""

import bisect
import io
import logging
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from fabricmon.fleet.transport.wire import Epoch, Packed, Seq
from fabricmon.util.data_folder import make_private_folder, private_opener

log = logging.getLogger(__name__)

SEGMENT_BYTES = 2**17
# Each start numbers its records from a new multiple of this. So a number is never used twice,
# even when a power cut takes records that the hub has seen, and no append has to wait for fsync.
RUN_SPAN = 2**32
MAX_UNWRITTEN_BYTES = 2**22  # kept in memory while the disk is full


_MAGIC = b"FMS1"
_CHECKSUM = struct.Struct("<I")
_FIELDS = struct.Struct("<QIII")  # number, readings, unpacked size, packed size


class Record(NamedTuple):
    seq: int
    packed: Packed


class _State(msgspec.Struct):
    epoch: Epoch
    base: Seq = 0  # the latest start's records follow this number
    released: Seq = 0
    dropped: Seq = 0


@dataclass(eq=False, slots=True)
class _Segment:
    """A summary of one file. Its records stay on disk, so a long outage takes little memory."""

    name: str
    last: int
    size: int = 0
    readings: int = 0  # that are not yet released
    records: list[Record] | None = None  # while it is the tail, or is not whole on disk


class Spool:
    """A queue of records on disk. Readings lost to a full or damaged disk are counted."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.size = 0
        self.readings = 0
        self._segments: list[_Segment] = []
        self._file: io.FileIO | None = None
        self._tail: _Segment | None = None  # the segment that is being written
        self._unwritten: list[_Segment] = []
        self._failing = False
        self._state = self._read_state()
        for path in sorted(folder.glob("*.seg")):
            self._scan(path)
        highest = max(self._state.base, self._state.released, *(s.last for s in self._segments))
        self.last = self._state.base = (highest // RUN_SPAN + 1) * RUN_SPAN
        if not self._save_state():  # the next start would reuse these numbers
            self._state.epoch = _new_epoch()

    @property
    def epoch(self) -> str:
        return self._state.epoch

    @property
    def dropped(self) -> int:
        """The number of readings that were lost before the hub had committed them."""
        return self._state.dropped

    def append(self, packed: Packed) -> None:
        self.last += 1
        if self._tail is None or self._tail.size >= SEGMENT_BYTES:
            self._end_tail()
            self._tail = _Segment(f"{self.last:016x}.seg", self.last, records=[])
            self._segments.append(self._tail)
        record = Record(self.last, packed)
        data = _encode_record(record)
        assert self._tail.records is not None
        self._tail.records.append(record)
        self._tail.last = self.last
        self._tail.size += len(data)
        self._tail.readings += packed.readings
        self.size += len(data)
        self.readings += packed.readings
        self._write(self._tail, data)

    def after(self, seq: int) -> Iterator[Record]:
        """Yield the records after `seq`. Any other call to the spool invalidates the iterator."""
        for segment in self._segments[self._index_after(seq) :]:
            yield from (record for record in self._records(segment) if record.seq > seq)

    def readings_after(self, seq: int) -> int:
        later = self._segments[self._index_after(seq) :]
        if not later:
            return 0
        first = sum(each.packed.readings for each in self._records(later[0]) if each.seq > seq)
        return first + sum(segment.readings for segment in later[1:])

    def release(self, seq: int) -> None:
        """Forget everything up to `seq`, which the hub has committed."""
        if seq <= self._state.released:
            return
        while self._segments and self._segments[0].last <= seq:
            self._remove_oldest()
        if self._segments:
            oldest = self._segments[0]
            done = sum(each.packed.readings for each in self._records(oldest) if each.seq <= seq)
            oldest.readings -= done
            self.readings -= done
        self._state.released = seq

    def drop_oldest(self) -> None:
        self._state.dropped += self._segments[0].readings
        self._remove_oldest()
        self._save_state()

    def count_dropped(self, readings: int) -> None:
        self._state.dropped += readings

    def renew(self) -> None:
        """Take a new epoch, so that hubs treat the spool as a new stream."""
        self._state.epoch = _new_epoch()
        self._save_state()

    def close(self) -> None:
        with suppress(OSError):
            self._write_unwritten()
        if self._file:
            with suppress(OSError):
                os.fsync(self._file)
        self._end_tail()
        self._save_state()

    def _index_after(self, seq: int) -> int:
        return bisect.bisect_right(self._segments, seq, key=lambda segment: segment.last)

    def _records(self, segment: _Segment) -> list[Record]:
        if segment.records is not None:
            return [record for record in segment.records if record.seq > self._state.released]
        records, _ = self._read(self.folder / segment.name)
        lost = segment.readings - sum(record.packed.readings for record in records)
        if lost > 0:
            log.warning("%s: %d readings are no longer there", self.folder / segment.name, lost)
            segment.readings -= lost
            self.readings -= lost
            self._state.dropped += lost
        return records

    def _read(self, path: Path) -> tuple[list[Record], int]:
        try:
            records, damaged = _decode_records(path.read_bytes())
        except OSError:
            return [], 1
        return [record for record in records if record.seq > self._state.released], damaged

    def _scan(self, path: Path) -> None:
        records, damaged = self._read(path)
        if damaged:
            log.warning("%s is damaged; %d records in it are intact", path, len(records))
            self._state.dropped += damaged  # each stretch held a reading at least
        if not records:
            with suppress(OSError):
                path.unlink()
            return
        if damaged:
            with suppress(OSError):  # so that the next start does not count it again
                _write_atomically(path, b"".join(map(_encode_record, records)))
        readings = sum(record.packed.readings for record in records)
        self._segments.append(_Segment(path.name, records[-1].seq, path.stat().st_size, readings))
        self.size += self._segments[-1].size
        self.readings += readings

    def _write(self, segment: _Segment, data: bytes) -> None:
        try:
            if self._failing:
                self._keep_in_memory(segment)
                self._write_unwritten()
                return
            if self._file is None:
                if not self.folder.is_dir():
                    make_private_folder(self.folder)
                self._file = io.FileIO(self.folder / segment.name, "a", opener=private_opener)
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            if not self._failing:
                text = "cannot write to %s: %s; readings are still sent, and wait in memory"
                log.error(text, self.folder, error.strerror)
            self._failing = True
            self._close_file()
            self._keep_in_memory(segment)

    def _keep_in_memory(self, tail: _Segment) -> None:
        if tail not in self._unwritten:
            self._unwritten.append(tail)
        while sum(segment.size for segment in self._unwritten[:-1]) > MAX_UNWRITTEN_BYTES:
            self._unwritten.pop(0).records = None  # `_records` will count them as dropped

    def _write_unwritten(self) -> None:
        """Write what waits in memory, or raise `OSError`."""
        while self._unwritten:
            segment = self._unwritten[0]
            make_private_folder(self.folder)
            _write_atomically(
                self.folder / segment.name, b"".join(map(_encode_record, segment.records or ()))
            )
            del self._unwritten[0]
            if segment is not self._tail:
                segment.records = None
        if self._failing and self._save_state():
            log.info("%s can be written again", self.folder)
            self._failing = False

    def _close_file(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
        self._file = None

    def _end_tail(self) -> None:
        self._close_file()
        if self._tail and self._tail not in self._unwritten:
            self._tail.records = None
        self._tail = None

    def _remove_oldest(self) -> None:
        segment = self._segments.pop(0)
        if segment is self._tail:
            self._end_tail()
        if segment in self._unwritten:
            self._unwritten.remove(segment)
        with suppress(OSError):
            (self.folder / segment.name).unlink()
        self.size -= segment.size
        self.readings -= segment.readings

    def _read_state(self) -> _State:
        path = self.folder / "state.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=_State)
        except FileNotFoundError:
            pass
        except (OSError, ValueError, msgspec.MsgspecError):
            log.warning("%s is damaged; the spool goes on as a new stream", path)
        return _State(_new_epoch())

    def _save_state(self) -> bool:
        try:
            make_private_folder(self.folder)
            _write_atomically(self.folder / "state.json", msgspec.json.encode(self._state))
        except OSError:
            return False
        return True


def _encode_record(record: Record) -> bytes:
    data, readings, size = record.packed
    body = _FIELDS.pack(record.seq, readings, size, len(data)) + data
    return _MAGIC + _CHECKSUM.pack(zlib.crc32(body)) + body


def _decode_records(content: bytes) -> tuple[list[Record], int]:
    """Return the intact records, and how many damaged stretches lay between them."""
    records = []
    at = damaged = 0
    while at < len(content):
        if found := _record_at(content, at):
            record, at = found
            records.append(record)
            continue
        damaged += 1
        at = content.find(_MAGIC, at + 1)
        if at < 0:
            break
    return records, damaged


def _record_at(content: bytes, at: int) -> tuple[Record, int] | None:
    body = at + len(_MAGIC) + _CHECKSUM.size
    data = body + _FIELDS.size
    if not content.startswith(_MAGIC, at) or data > len(content):
        return None
    seq, readings, size, length = _FIELDS.unpack_from(content, body)
    end = data + length
    if (zlib.crc32(content[body:end]),) != _CHECKSUM.unpack_from(content, at + len(_MAGIC)):
        return None
    return Record(seq, Packed(content[data:end], readings, size)), end


def _new_epoch() -> str:
    return os.urandom(8).hex()


def _write_atomically(path: Path, content: bytes) -> None:
    """Replace a file so that a power cut leaves either its old content or the new."""
    draft = path.with_suffix(".new")
    try:
        with open(draft, "wb", opener=private_opener) as file:
            file.write(content)
            file.flush()
            os.fsync(file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)  # on a full disk, half of one would take the last room
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
