"""Polls through pysnmp. It is pure Python, so it runs anywhere but needs far more CPU."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from pyasn1.type import univ
from pysnmp.entity import config
from pysnmp.error import PySnmpError
from pysnmp.hlapi.v3arch import asyncio as hlapi
from pysnmp.proto import errind

from fabricmon_collectors.snmp.engine import (
    BadReplyError,
    Page,
    SnmpAuthError,
    SnmpEndpoint,
    SnmpError,
    SnmpTimeoutError,
)
from fabricmon_collectors.snmp.mib import Value
from fabricmon_collectors.snmp.settings import Login, V3User

_AUTH = {
    "md5": config.USM_AUTH_HMAC96_MD5,
    "sha1": config.USM_AUTH_HMAC96_SHA,
    "sha224": config.USM_AUTH_HMAC128_SHA224,
    "sha256": config.USM_AUTH_HMAC192_SHA256,
    "sha384": config.USM_AUTH_HMAC256_SHA384,
    "sha512": config.USM_AUTH_HMAC384_SHA512,
}
_PRIVACY = {"des": config.USM_PRIV_CBC56_DES, "aes128": config.USM_PRIV_CFB128_AES}
_EXPANDED = {
    ("aes192", "blumenthal"): config.USM_PRIV_CFB192_AES_BLUMENTHAL,
    ("aes256", "blumenthal"): config.USM_PRIV_CFB256_AES_BLUMENTHAL,
    ("aes192", "cisco"): config.USM_PRIV_CFB192_AES,
    ("aes256", "cisco"): config.USM_PRIV_CFB256_AES,
}
_AUTHORIZATION_ERROR = 16


def usm_arguments(login: V3User) -> dict[str, Any]:
    """Convert a v3 user to pysnmp's keyword arguments."""
    arguments: dict[str, Any] = {"userName": login.user.encode()}
    if login.auth_password:
        arguments["authProtocol"] = _AUTH[login.auth]
        arguments["authKey"] = login.auth_password.get_secret_value().encode()
    if login.privacy_password:
        expanded = _EXPANDED.get((login.privacy, login.key_expansion))
        arguments["privProtocol"] = expanded or _PRIVACY[login.privacy]
        arguments["privKey"] = login.privacy_password.get_secret_value().encode()
    return arguments


def plain_values(bindings: Any) -> list[tuple[str, Value]]:
    """Convert to Python values, leaving out nulls, noSuchObject and endOfMibView."""
    values: list[tuple[str, Value]] = []
    for oid, value in bindings:
        if isinstance(value, univ.Integer):
            values.append((str(oid), int(value)))
        elif isinstance(value, univ.ObjectIdentifier):
            values.append((str(oid), str(value)))
        elif isinstance(value, univ.OctetString) and not isinstance(value, univ.Null):
            values.append((str(oid), value.asOctets()))
    return values


@dataclass
class _SharedEngine:
    """Serves all switches that have the same login, because a pysnmp engine is slow to build."""

    auth: Any
    engine: Any = field(default_factory=hlapi.SnmpEngine)
    sessions: int = 0
    answered: set[SnmpEndpoint] = field(default_factory=set)
    retired: bool = False

    def close_if_unused(self) -> None:
        if self.retired and not self.sessions:
            self.engine.close_dispatcher()


class PysnmpBackend:
    def __init__(self) -> None:
        self._shared: dict[Login, _SharedEngine] = {}

    async def connect(self, endpoint: SnmpEndpoint) -> "PysnmpSession":
        kind = hlapi.Udp6TransportTarget if ":" in endpoint.ip else hlapi.UdpTransportTarget
        target = await kind.create((endpoint.ip, endpoint.port), endpoint.timeout, 0)
        login = endpoint.login
        if login not in self._shared or self._shared[login].retired:
            self._shared[login] = _SharedEngine(
                hlapi.UsmUserData(**usm_arguments(login))
                if isinstance(login, V3User)
                else hlapi.CommunityData("polling", login.get_secret_value().encode())
            )
        return PysnmpSession(self._shared[login], endpoint, target)

    def close(self) -> None:
        for shared in self._shared.values():
            shared.retired = True
            shared.close_if_unused()


class PysnmpSession:
    def __init__(self, shared: _SharedEngine, endpoint: SnmpEndpoint, target: Any) -> None:
        shared.sessions += 1
        self._shared = shared
        self._endpoint = endpoint
        self._target = target

    async def get(self, oids: list[str]) -> dict[str, Value]:
        return dict(await self._ask(hlapi.get_cmd, *map(_binding, oids)))

    def walk(self, column: str, page_size: int) -> Callable[[], Awaitable[Page]]:
        position = column

        async def next_page() -> Page:
            nonlocal position
            values = await self._ask(hlapi.bulk_cmd, 0, page_size, _binding(position))
            for count, (oid, _) in enumerate(values):
                if not oid.startswith(f"{column}."):
                    return values[:count], True
                position = oid
            return values, False

        return next_page

    def close(self) -> None:
        self._shared.sessions -= 1
        self._shared.close_if_unused()

    async def _ask(self, command: Any, *arguments: Any) -> list[tuple[str, Value]]:
        shared = self._shared
        where = shared.engine, shared.auth, self._target, hlapi.ContextData()
        try:
            problem, status, _, bindings = await command(
                *where, *arguments, lookupMib=False, ignoreNonIncreasingOid=True
            )
        except PySnmpError:  # its text may quote a key
            raise BadReplyError("pysnmp could not handle a request") from None
        if problem:
            # pysnmp caches a v3 agent's ID and clock, and ignores the agent once they go back.
            if isinstance(self._endpoint.login, V3User) and self._endpoint in shared.answered:
                shared.retired = True
            raise _translate(problem)
        shared.answered.add(self._endpoint)
        if status == _AUTHORIZATION_ERROR:
            raise SnmpAuthError("credentials refused")
        return [] if status else plain_values(bindings)


def _binding(oid: str) -> Any:
    return hlapi.ObjectType(hlapi.ObjectIdentity(oid))


def _translate(problem: Any) -> SnmpError:
    if isinstance(problem, errind.RequestTimedOut):
        return SnmpTimeoutError("no answer")
    if isinstance(problem, errind.EmptyResponse | errind.ParseError | errind.DataMismatch):
        return BadReplyError("a reply could not be decoded")
    return SnmpAuthError(f"credentials refused: {problem}")
