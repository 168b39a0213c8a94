"""Checks the signatures of SNMPv3 replies (RFC 3414, RFC 7860), which gufo_snmp does not."""

import hmac
import os
import socket

from fabricmon_collectors.snmp.engine import BadReplyError, RefusedError

_SIGNATURE_BYTES = {"md5": 12, "sha1": 12, "sha224": 16, "sha256": 24, "sha384": 32, "sha512": 48}
_LARGEST_DATAGRAM = 2**16
# The way to msgAuthenticationParameters: into the message, over its version and header, into the
# security parameters and their sequence, and over the engine's ID, boots and time and the user.
_STEPS = ("into", "over", "over", "into", "into", "over", "over", "over", "over")


def check_signature(message: bytes, protocol: str, key: bytes) -> None:
    """`key` is the user's, localised to the agent's engine ID."""
    start, end = _find_signature(message)
    if start == end:  # an agent cannot sign its report that a user or password is wrong
        raise RefusedError("credentials refused")
    blanked = message[:start] + bytes(end - start) + message[end:]
    expected = hmac.digest(key, blanked, protocol)[: _SIGNATURE_BYTES[protocol]]
    if not hmac.compare_digest(message[start:end], expected):
        raise RefusedError("a reply has a wrong signature")


def _find_signature(message: bytes) -> tuple[int, int]:
    at = 0
    for step in _STEPS:
        start, end = _content(message, at)
        at = start if step == "into" else end
    return _content(message, at)


def _content(message: bytes, at: int) -> tuple[int, int]:
    """Where the content of the BER element at `at` starts and ends."""
    start, length = at + 2, int.from_bytes(message[at + 1 : at + 2])
    if length & 0x80:  # the rest of the byte counts the bytes that hold the length
        start += length & 0x7F
        length = int.from_bytes(message[at + 2 : start])
    if start + length > len(message):
        raise BadReplyError("a reply could not be decoded")
    return start, start + length


class SignatureGate:
    """Stands between gufo_snmp and its agent, and lets only signed replies in.

    gufo's descriptor becomes one end of a local pair. A peek at its own socket would not do: after
    a reply that it does not want, gufo reads on.
    """

    def __init__(self, descriptor: int, protocol: str, key: bytes) -> None:
        self._protocol, self._key = protocol, key
        self.outside = socket.socket(fileno=os.dup(descriptor))
        self._inside, theirs = socket.socketpair(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        with theirs:
            os.dup2(theirs.fileno(), descriptor, inheritable=False)

    def pass_request(self) -> None:
        self.outside.send(self._inside.recv(_LARGEST_DATAGRAM))

    def pass_reply(self) -> None:
        message = self.outside.recv(_LARGEST_DATAGRAM)
        check_signature(message, self._protocol, self._key)
        self._inside.send(message)

    def close(self) -> None:
        self.outside.close()
        self._inside.close()
