"""Sends and parses netlink messages. pyroute2 would add 25 MiB to the agent."""

import os
import socket
import struct
from collections.abc import Iterator

ROUTE, GENERIC, RDMA = 0, 16, 20
DUMP = 0x300
NESTED = 0x8000
RECEIVE_BYTES = 2**16

_HEADER = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_ERROR, _DONE = 2, 3
_REQUEST, _MULTIPART, _DUMP_INTERRUPTED = 0x1, 0x2, 0x10


def request(protocol: int, kind: int, payload: bytes, flags: int = 0) -> list[bytes]:
    """Return each reply's body. Raise `InterruptedError` if a list changed during its dump."""
    replies: list[bytes] = []
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol) as channel:
        channel.send(
            _HEADER.pack(_HEADER.size + len(payload), kind, _REQUEST | flags, 1, 0) + payload
        )
        while True:
            for reply_kind, reply_flags, body in messages(channel.recv(RECEIVE_BYTES)):
                if reply_flags & _DUMP_INTERRUPTED:
                    raise InterruptedError("the list kept changing")
                if reply_kind in (_ERROR, _DONE):
                    if code := -struct.unpack_from("=i", body)[0]:
                        raise OSError(code, os.strerror(code))
                    return replies
                replies.append(body)
                if not reply_flags & _MULTIPART:
                    return replies


def messages(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield the kind, flags and body of each message in a datagram."""
    at = 0
    while at + _HEADER.size <= len(data):
        length, kind, flags, _, _ = _HEADER.unpack_from(data, at)
        if length < _HEADER.size:
            return
        yield kind, flags, data[at + _HEADER.size : at + length]
        at += _aligned(length)


def attributes(data: bytes, at: int = 0) -> Iterator[tuple[int, bytes]]:
    while at + _ATTRIBUTE.size <= len(data):
        length, kind = _ATTRIBUTE.unpack_from(data, at)
        if length < _ATTRIBUTE.size:
            return
        yield kind & 0x3FFF, data[at + _ATTRIBUTE.size : at + length]
        at += _aligned(length)


def attribute(kind: int, value: bytes) -> bytes:
    length = _ATTRIBUTE.size + len(value)
    return (_ATTRIBUTE.pack(length, kind) + value).ljust(_aligned(length), b"\0")


def u32(value: bytes | None) -> int | None:
    return struct.unpack_from("=I", value)[0] if value else None


def text(value: bytes) -> str:
    return value.partition(b"\0")[0].decode(errors="replace")


def _aligned(length: int) -> int:
    return (length + 3) & ~3
