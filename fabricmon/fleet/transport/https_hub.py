"""The hub's end over HTTPS, apart from any web framework."""

from typing import NamedTuple

from fabricmon.fleet.transport.receiver import Receiver
from fabricmon.fleet.transport.wire import (
    Message,
    UnusableError,
    decode,
    encode,
)
from fabricmon.web.settings import Grant


class Response(NamedTuple):
    status: int
    body: bytes


def handle_ingest(receiver: Receiver, grant: Grant, body: bytes, client: str = "") -> Response:
    """Answer a POST by the holder of `grant`. `client` is for the log."""
    try:
        message = decode(body, Message)
        route = message.route
        if not grant.covers(route.fabric, route.host, polled=route.scope != "host"):
            raise UnusableError("uncovered", f"the token does not cover {message.route.path}")
        if not receiver.takes(message.fabric):
            raise UnusableError("uncovered", f"this hub does not take {message.route.path}")
        ack = receiver.receive(message, grant.confined_to)
    except UnusableError as error:
        receiver.drop(client or "HTTPS", error)
        status = {"oversized": 413, "uncovered": 403, "limit": 403}.get(error.reason, 400)
        return Response(status, str(error).encode(errors="replace"))
    return Response(200, encode(ack)) if ack else Response(204, b"")
