"""The messages between agent and hub, which are the same over MQTT and HTTPS.

Fields are known by position. A later release may append fields that have defaults, and either
side skips those that it does not know. Any other change takes a new version.
"""

import json
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Meta, Struct

from fabricmon.collect.health import CollectorHealth
from fabricmon.model.reading import Name, Reading

VERSION = 1
INGEST_PATH = "/api/v1/ingest"
CONTENT_TYPE = "application/octet-stream"
MAX_MESSAGE_BYTES = 2**20
MAX_UNPACKED_BYTES = 2 * 2**20  # of all the records in a message
MAX_RECORDS = 1024
MAX_FORMER_HOSTS = 4
MAX_SOURCES = 16  # of one stream whose readings are sent as changes
RECORD_BYTES = 2**19  # agents fill a record, and a message, to this size before packing

_MAGIC = b"FM"
_HEAD = _MAGIC + bytes([VERSION])

Scope = Literal["host", "poller"]
"""Whom readings may be about: the agent's own host, or the other devices that it polls."""
MAX_SEQ = 2**63 - 1
Seq = Annotated[int, Meta(ge=0, le=MAX_SEQ)]
Epoch = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
Reason = Literal["malformed", "oversized", "version", "uncovered", "limit"]


class Route(NamedTuple):
    fabric: str
    scope: Scope
    host: str

    @property
    def path(self) -> str:
        return f"{escape(self.fabric)}/{self.scope}/{escape(self.host)}"


@lru_cache(maxsize=2**16)
def escape(name: str) -> str:
    """Make a name safe as one level of a topic or of a path."""
    escaped = quote(name, safe="")
    return "%2E" + escaped[1:] if escaped.startswith(".") else escaped


class Change(Struct, array_like=True, gc=False):
    """A reading, as its difference from an earlier one. See `changes`."""

    key: bytes  # the digest of that earlier reading
    time: float
    cells: bytes  # the XOR of the two readings' values, deflated
    line: bytes | None = None  # the earlier reading, deflated, unless it has been sent before


Changes = Annotated[list[Change], Meta(max_length=MAX_SOURCES)]


class Message(Struct, array_like=True, gc=False):
    """What an agent sends. One without records is a heartbeat, and asks for the hub's position."""

    fabric: Name
    scope: Scope
    host: Name
    epoch: Epoch  # names the spool, so that one that was wiped starts a new stream
    after: Seq  # the agent holds nothing between this number and the first record
    attempt: Seq  # changes each time that the agent starts a resend
    wants_ack: bool
    sent_at: Annotated[float, Meta(gt=-1e12, lt=1e12)]
    backlog: Seq  # readings that wait behind this message
    dropped: Seq
    health: Annotated[dict[Name, CollectorHealth], Meta(max_length=64)]
    records: Annotated[list[tuple[Seq, bytes]], Meta(max_length=MAX_RECORDS)]
    # The host names that this agent had before, each with its epoch as the proof.
    former_hosts: Annotated[tuple[tuple[Name, Epoch], ...], Meta(max_length=MAX_FORMER_HOSTS)] = ()
    # In place of `records`, if the hub takes them. One that does not sees a gap, and asks again.
    changes: Annotated[list[tuple[Seq, Changes]], Meta(max_length=MAX_RECORDS)] = []

    @property
    def record_count(self) -> int:
        return len(self.records) + len(self.changes)

    @property
    def route(self) -> Route:
        return Route(self.fabric, self.scope, self.host)


class Ack(Struct, array_like=True, gc=False):
    """The hub's answer to a message."""

    epoch: Epoch
    attempt: Seq  # of the message that it answers
    received: Seq  # in the hub's memory
    committed: Seq  # in its database: the agent may now forget these
    resend: bool = False  # everything after `received`
    busy: bool = False  # and wait a little first
    takes_changes: bool = False


class UnusableError(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason: Reason = reason


T = TypeVar("T", Message, Ack)


def encode(item: Message | Ack) -> bytes:
    return _HEAD + msgspec.msgpack.encode(item)


def decode(data: bytes, kind: type[T]) -> T:
    if len(data) > MAX_MESSAGE_BYTES:
        raise UnusableError("oversized", f"larger than {MAX_MESSAGE_BYTES >> 20} MiB")
    if not data.startswith(_HEAD):
        if data.startswith(_MAGIC) and len(data) > len(_MAGIC):
            raise UnusableError("version", f"wire version {data[2]}; this release reads {VERSION}")
        raise UnusableError("malformed", "not a fabricmon message")
    try:
        return msgspec.msgpack.decode(memoryview(data)[len(_HEAD) :], type=kind)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise UnusableError("malformed", str(error)[:200]) from None


class Packed(NamedTuple):
    """Lines of a recording, deflated. The spool and the wire carry them unchanged."""

    data: bytes
    readings: int
    size: int  # before packing


def pack(readings: Iterable[Reading]) -> Iterator[Packed]:
    lines: list[bytes] = []
    size = 0
    for line in (line for reading in readings for line in _lines(reading)):
        if lines and size + len(line) > RECORD_BYTES:
            yield _record(lines)
            lines, size = [], 0
        lines.append(line)
        size += len(line) + 1
    if lines:
        yield _record(lines)


def _lines(reading: Reading) -> Iterator[bytes]:
    """Encode a reading. One that is too large for a record is split by its ports."""
    line = as_json(reading)
    if len(line) <= RECORD_BYTES or len(reading.ports) < 2:
        yield line
        return
    half = len(reading.ports) // 2
    for ports in (reading.ports[:half], reading.ports[half:]):
        yield from _lines(msgspec.structs.replace(reading, ports=ports))


def as_json(reading: Reading) -> bytes:
    try:
        return msgspec.json.encode(reading)
    except UnicodeError:  # a name that came from the system in another encoding
        text = json.dumps(msgspec.to_builtins(reading), ensure_ascii=False)
        return text.encode(errors="replace")


def _record(lines: list[bytes]) -> Packed:
    text = b"\n".join(lines)
    return Packed(deflate(text), len(lines), len(text))


def deflate(data: bytes) -> bytes:
    # Small tables are quick to set up, and enough: a port mostly repeats the one before it.
    deflater = zlib.compressobj(1, wbits=13, memLevel=5)
    return deflater.compress(data) + deflater.flush()


def unpack(data: bytes, limit: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        text = inflater.decompress(data, limit + 1)
    except zlib.error:
        raise UnusableError("malformed", "a record does not unpack") from None
    if len(text) > limit:
        raise UnusableError("oversized", f"more than {MAX_UNPACKED_BYTES >> 20} MiB unpacked")
    if not inflater.eof:
        raise UnusableError("malformed", "a record is cut short")
    return text
