"""The format of a spool's files: records one after another, each with its own checksum."""

import struct
import zlib
from typing import NamedTuple

from fabricmon.fleet.transport.wire import Packed

_MAGIC = b"FMS1"
_CHECKSUM = struct.Struct("<I")
_FIELDS = struct.Struct("<QIII")  # number, readings, unpacked size, packed size


class Record(NamedTuple):
    seq: int
    packed: Packed


def encode_record(record: Record) -> bytes:
    data, readings, size = record.packed
    body = _FIELDS.pack(record.seq, readings, size, len(data)) + data
    return _MAGIC + _CHECKSUM.pack(zlib.crc32(body)) + body


def decode_records(content: bytes) -> tuple[list[Record], int]:
    """Return the sound records, and how many damaged stretches lay between them."""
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
