"""Polling through gufo_snmp, which encodes, decodes and encrypts in Rust."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import Any

from gufo import snmp
from gufo.snmp._fast import GetIter
from gufo.snmp.aio import SnmpSession
from gufo.snmp.user import KeyType

from fabricmon_collectors.snmp.engine import (
    BadReplyError,
    Endpoint,
    NoAnswerError,
    Page,
    RefusedError,
    SnmpError,
)
from fabricmon_collectors.snmp.settings import V3
from fabricmon_collectors.snmp.signatures import SignatureGate
from fabricmon_collectors.snmp.tables import Value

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


class GufoEngine:
    async def connect(self, endpoint: Endpoint) -> "GufoSession":
        """v3 discovers the agent's ID and clock each time, so nothing of them can go stale."""
        login = endpoint.login
        try:
            session = SnmpSession(
                endpoint.ip,
                endpoint.port,
                community="" if isinstance(login, V3) else login.get_secret_value(),
                user=_user(login) if isinstance(login, V3) else None,
                timeout=endpoint.timeout,
            )
            await session.refresh()
            gate = _gate(session, login) if isinstance(login, V3) else None
        except BaseException as error:
            raise _translate(error) from None
        return GufoSession(session._sock, endpoint.timeout, gate)

    def close(self) -> None:
        _user.cache_clear()


class GufoSession:
    """Drives gufo's socket itself: its iterator costs a coroutine for each value."""

    def __init__(self, sock: Any, timeout: float, gate: SignatureGate | None) -> None:
        self._sock = sock
        self._gate = gate
        self._descriptor = gate.outside.fileno() if gate else sock.get_fd()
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
        if self._gate:
            self._gate.close()
        # gufo closes a socket when it is dropped, so this must be the only reference to it.
        self._sock = self._waiting = None

    async def _ask(self, send: Callable[[], None], receive: Callable[[], Any]) -> Any:
        try:
            send()
            if self._gate:
                self._gate.pass_request()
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
            if self._gate:
                self._gate.pass_reply()
            reply.set_result(receive())
        except BlockingIOError:
            pass  # it answered an earlier request
        except BaseException as error:
            reply.set_exception(_translate(error))


def _gate(session: SnmpSession, login: V3) -> SignatureGate | None:
    if (master := _user(login).auth_key) is None:
        return None
    key = master.get_localized_key(master.key, session.get_engine_id())
    return SignatureGate(session._sock.get_fd(), login.auth, key)


def _expire(reply: asyncio.Future[Any]) -> None:
    if not reply.done():
        reply.set_exception(NoAnswerError("no answer"))


def _translate(error: BaseException) -> BaseException:
    if isinstance(error, snmp.SnmpAuthError):
        return RefusedError("credentials refused")
    if isinstance(error, TimeoutError):
        return NoAnswerError("no answer")
    if isinstance(error, OSError):
        return NoAnswerError(f"no answer: {error}")
    # Some damaged replies make the Rust side panic, which Python sees as a BaseException.
    if isinstance(error, snmp.SnmpError | RuntimeError) or type(error).__name__ == "PanicException":
        return BadReplyError("a reply could not be decoded")
    return SnmpError(str(error)) if isinstance(error, ValueError) else error


@lru_cache(maxsize=4096)
def _user(login: V3) -> snmp.User:
    """Cached, as a password becomes a key by hashing a megabyte."""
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
