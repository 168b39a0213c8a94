"""Defines the interface that hides which SNMP library is in use."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol

from fabricmon.model.collector import CollectorError
from fabricmon_collectors.snmp.mib import Value
from fabricmon_collectors.snmp.settings import Login


class SnmpError(Exception):
    """A request failed. The message is shown to operators, so it must hold no secret."""


class SnmpTimeoutError(SnmpError):
    pass


class SnmpAuthError(SnmpError):
    """The agent says that the credentials are wrong."""


class BadReplyError(SnmpError):
    pass


@dataclass(frozen=True)
class SnmpEndpoint:
    ip: str
    port: int
    login: Login
    timeout: float


Page = tuple[list[tuple[str, Value]], bool]
"""A reply's OIDs and values within a column, and whether it went past the column's end."""


class SnmpSession(Protocol):
    """Sends the requests of one poll, one at a time and without retries."""

    async def get(self, oids: list[str]) -> dict[str, Value]:
        """Read scalars. Those that the agent lacks are left out."""

    def walk(self, column: str, page_size: int) -> Callable[[], Awaitable[Page]]:
        """Return a function that gets the next page. An empty page means error or end of MIB."""

    def close(self) -> None: ...


class SnmpBackend(Protocol):
    async def connect(self, endpoint: SnmpEndpoint) -> SnmpSession: ...

    def close(self) -> None: ...


def load_engine(name: str) -> type[SnmpBackend]:
    """Import only the chosen library, because pysnmp alone takes 25 MiB."""
    has_gufo = bool(find_spec("gufo") and find_spec("gufo.snmp"))
    if name == "gufo" and not has_gufo:
        raise CollectorError("gufo_snmp is not installed", "install it, or set engine: pysnmp")
    if name != "pysnmp" and has_gufo:
        from fabricmon_collectors.snmp.gufo_engine import GufoBackend

        return GufoBackend
    from fabricmon_collectors.snmp.pysnmp_engine import PysnmpBackend

    return PysnmpBackend
