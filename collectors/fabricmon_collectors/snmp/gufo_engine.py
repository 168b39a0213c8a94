"""Polls through gufo_snmp, which is fast, and checks the SNMPv3 signatures that it does not."""

import asyncio
import hmac
import os
import socket
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import Any

from gufo import snmp
from gufo.snmp._fast import GetIter
from gufo.snmp.aio import SnmpSession
from gufo.snmp.user import KeyType

from fabricmon_collectors.snmp.engine import (
    BadReplyError,
    Page,
    SnmpAuthError,
    SnmpEndpoint,
    SnmpError,
    SnmpTimeoutError,
)
from fabricmon_collectors.snmp.mib import Value
from fabricmon_collectors.snmp.settings import V3User

_AUTH: dict[str, type[snmp.BaseAuthKey]] = {
    "md5": snmp.Md5Key,
    "sha1": snmp.Sha1Key,
    "sha224": snmp.Sha224Key,
    "sha256": snmp.Sha256Key,
    "sha384": snmp.Sha384Key,
    "sha512": snmp.Sha512Key,
}
_PRIVACY: dict[str, type[snmp.BasePrivKey]] = {
    "des": snmp.DesKey,
    "aes128": snmp.Aes128Key,
    "aes192": snmp.Aes192Key,
    "aes256": snmp.Aes256Key,
}
_EXPANSIONS = {"blumenthal": snmp.KeyExpansion.Blumenthal, "cisco": snmp.KeyExpansion.Cisco}
_SIGNATURE_BYTES = {"md5": 12, "sha1": 12, "sha224": 16, "sha256": 24, "sha384": 32, "sha512": 48}
_MAX_DATAGRAM = 2**16
# The path to msgAuthenticationParameters: into the message, over its version and header, into the
# security parameters and their sequence, and over the engine's ID, boots and time and the user.
_STEPS = ("into", "over", "over", "into", "into", "over", "over", "over", "over")


def check_signature(message: bytes, protocol: str, key: bytes) -> None:
    """Verify a reply (RFC 3414, RFC 7860). `key` is localised to the agent's engine ID."""
    start, end = _find_signature(message)
    if start == end:  # an agent cannot sign its report that a user or password is wrong
        raise SnmpAuthError("credentials refused")
    blanked = message[:start] + bytes(end - start) + message[end:]
    expected = hmac.digest(key, blanked, protocol)[: _SIGNATURE_BYTES[protocol]]
    if not hmac.compare_digest(message[start:end], expected):
        raise SnmpAuthError("a reply has a wrong signature")


def _find_signature(message: bytes) -> tuple[int, int]:
    at = 0
    for step in _STEPS:
        start, end = _content(message, at)
        at = start if step == "into" else end
    return _content(message, at)


def _content(message: bytes, at: int) -> tuple[int, int]:
    """Return where the content of the BER element at `at` starts and ends."""
    start, length = at + 2, int.from_bytes(message[at + 1 : at + 2])
    if length & 0x80:  # the rest of the byte counts the bytes that hold the length
        start += length & 0x7F
        length = int.from_bytes(message[at + 2 : start])
    if start + length > len(message):
        raise BadReplyError("a reply could not be decoded")
    return start, start + length


class SignatureRelay:
    """Relays datagrams between gufo_snmp and the agent, and rejects badly signed replies.

    gufo's socket is replaced by one end of a socket pair. Peeking at its socket would be unsafe:
    after discarding one reply, gufo reads the next unchecked.
    """

    def __init__(self, descriptor: int, protocol: str, key: bytes) -> None:
        self._protocol, self._key = protocol, key
        self.agent_socket = socket.socket(fileno=os.dup(descriptor))
        self._gufo_socket, theirs = socket.socketpair(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        with theirs:
            os.dup2(theirs.fileno(), descriptor, inheritable=False)

    def pass_request(self) -> None:
        self.agent_socket.send(self._gufo_socket.recv(_MAX_DATAGRAM))

    def pass_reply(self) -> None:
        message = self.agent_socket.recv(_MAX_DATAGRAM)
        check_signature(message, self._protocol, self._key)
        self._gufo_socket.send(message)

    def close(self) -> None:
        self.agent_socket.close()
        self._gufo_socket.close()


class GufoBackend:
    async def connect(self, endpoint: SnmpEndpoint) -> "GufoSession":
        """Open a session. SNMPv3 discovers the engine ID and time anew, so they are never stale."""
        login = endpoint.login
        try:
            session = SnmpSession(
                endpoint.ip,
                endpoint.port,
                community="" if isinstance(login, V3User) else login.get_secret_value(),
                user=_user(login) if isinstance(login, V3User) else None,
                timeout=endpoint.timeout,
            )
            await session.refresh()
            relay = _signature_relay(session, login) if isinstance(login, V3User) else None
        except BaseException as error:
            raise _translate(error) from None
        return GufoSession(session._sock, endpoint.timeout, relay)

    def close(self) -> None:
        _user.cache_clear()


class GufoSession:
    """Uses gufo's socket directly, because gufo's iterator costs a coroutine for each value."""

    def __init__(self, sock: Any, timeout: float, relay: SignatureRelay | None) -> None:
        self._sock = sock
        self._relay = relay
        self._descriptor = relay.agent_socket.fileno() if relay else sock.get_fd()
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._waiting: tuple[asyncio.Future[Any], Callable[[], Any]] | None = None
        self._loop.add_reader(self._descriptor, self._on_readable)

    async def get(self, oids: list[str]) -> dict[str, Value]:
        values: dict[str, Value] = await self._ask(
            lambda: self._sock.send_get_many(oids), lambda: self._sock.recv_get_many()
        )
        return values

    def walk(self, column: str, page_size: int) -> Callable[[], Awaitable[Page]]:
        position = GetIter(column, page_size)

        def receive() -> Page:
            try:
                rows = self._sock.recv_get_bulk(position)
            except StopAsyncIteration:
                return [], False
            return (rows[:-1], True) if rows[-1] is None else (rows, False)

        return partial(self._ask, lambda: self._sock.send_get_bulk(position), receive)

    def close(self) -> None:
        if self._sock:
            self._loop.remove_reader(self._descriptor)
        if self._relay:
            self._relay.close()
        # gufo closes a socket when it is dropped, so this must be the only reference to it.
        self._sock = self._waiting = None

    async def _ask(self, send: Callable[[], None], receive: Callable[[], Any]) -> Any:
        try:
            send()
            if self._relay:
                self._relay.pass_request()
        except (OSError, snmp.SnmpError) as error:
            raise _translate(error) from None
        reply = self._loop.create_future()
        self._waiting = reply, receive
        timer = self._loop.call_later(self._timeout, _expire, reply)
        try:
            return await reply
        finally:
            timer.cancel()

    def _on_readable(self) -> None:
        if not self._waiting or self._waiting[0].done():
            return  # a late reply, which the next request discards
        reply, receive = self._waiting
        try:
            if self._relay:
                self._relay.pass_reply()
            reply.set_result(receive())
        except BlockingIOError:
            pass  # it answered an earlier request
        except BaseException as error:
            reply.set_exception(_translate(error))


def _signature_relay(session: SnmpSession, login: V3User) -> SignatureRelay | None:
    if (master := _user(login).auth_key) is None:
        return None
    key = master.get_localized_key(master.key, session.get_engine_id())
    return SignatureRelay(session._sock.get_fd(), login.auth, key)


def _expire(reply: asyncio.Future[Any]) -> None:
    if not reply.done():
        reply.set_exception(SnmpTimeoutError("no answer"))


def _translate(error: BaseException) -> BaseException:
    if isinstance(error, snmp.SnmpAuthError):
        return SnmpAuthError("credentials refused")
    if isinstance(error, TimeoutError):
        return SnmpTimeoutError("no answer")
    if isinstance(error, OSError):
        return SnmpTimeoutError(f"no answer: {error}")
    # Some damaged replies make the Rust side panic, which Python sees as a BaseException.
    if isinstance(error, snmp.SnmpError | RuntimeError) or type(error).__name__ == "PanicException":
        return BadReplyError("a reply could not be decoded")
    return SnmpError(str(error)) if isinstance(error, ValueError) else error


@lru_cache(maxsize=4096)
def _user(login: V3User) -> snmp.User:
    """Derive the user's keys. This is cached, because each derivation hashes a megabyte."""
    auth = _AUTH[login.auth]
    auth_key = privacy_key = None
    if login.auth_password:
        master = auth.get_master_key(login.auth_password.get_secret_value().encode())
        auth_key = auth(master, key_type=KeyType.Master)
    if login.privacy_password:
        master = auth.get_master_key(login.privacy_password.get_secret_value().encode())
        privacy_key = _PRIVACY[login.privacy](master, key_type=KeyType.Master)
    expansion = _EXPANSIONS[login.key_expansion]
    return snmp.User(login.user, auth_key=auth_key, priv_key=privacy_key, key_expansion=expansion)
