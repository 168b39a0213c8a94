"""The hub's end over HTTPS, apart from any web framework."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from fabricmon.model.settings import Settings
from fabricmon.transport.receiver import Receiver
from fabricmon.transport.wire import (
    Message,
    Route,
    UnusableError,
    decode,
    encode,
)


class Grant(Settings):
    """What a token may write about, as a broker's ACL would say it."""

    fabrics: tuple[str, ...] = ("*",)
    """Patterns for the fabrics that it may write to."""
    hosts: tuple[str, ...] = ("*",)
    """Patterns for the hosts that may use it, such as `gpu-0*`."""
    poller: bool = False
    """Whether those hosts may report on other devices. A token for every host always may."""

    def covers(self, route: Route) -> bool:
        return (
            any(fnmatchcase(route.fabric, pattern) for pattern in self.fabrics)
            and any(fnmatchcase(route.host, pattern) for pattern in self.hosts)
            and (route.scope == "host" or self.confined_to is None)
        )

    @property
    def confined_to(self) -> tuple[str, ...] | None:
        """The patterns of the hosts that it may speak for, or None if it may for any device."""
        return None if self.poller or "*" in self.hosts else self.hosts


class Response(NamedTuple):
    status: int
    body: bytes


def handle_ingest(receiver: Receiver, grant: Grant, body: bytes, client: str = "") -> Response:
    """Answer a POST by the holder of `grant`. `client` is for the log."""
    try:
        message = decode(body, Message)
        if not grant.covers(message.route):
            raise UnusableError("uncovered", f"the token does not cover {message.route.path}")
        if not receiver.takes(message.fabric):
            raise UnusableError("uncovered", f"this hub does not take {message.route.path}")
        ack = receiver.receive(message, grant.confined_to)
    except UnusableError as error:
        receiver.drop(client or "HTTPS", error)
        status = {"oversized": 413, "uncovered": 403, "limit": 403}.get(error.reason, 400)
        return Response(status, str(error).encode(errors="replace"))
    return Response(200, encode(ack)) if ack else Response(204, b"")
