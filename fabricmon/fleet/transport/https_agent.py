"""Send an agent's readings over HTTPS. It uses `http.client`, since httpx would add 7 MiB."""

import http.client
import logging
import socket
import ssl
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from fabricmon.fleet.settings import HubSettings
from fabricmon.fleet.transport.connection import ConnectionState
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.fleet.transport.wire import (
    CONTENT_TYPE,
    INGEST_PATH,
    Ack,
    Message,
    Route,
    UnusableError,
    decode,
    encode,
)
from fabricmon.util.tasks import Worker

log = logging.getLogger(__name__)

TIMEOUT = 10.0
MAX_ANSWER_BYTES = 4096
_CLOSED_WHILE_IDLE = (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError)


class _Connection(http.client.HTTPConnection):
    """Sends a request's headers and body in one write, which saves a packet and a TLS record."""

    _unsent = b""

    def send(self, data: Any) -> None:
        self._unsent += data

    def getresponse(self) -> http.client.HTTPResponse:
        request, self._unsent = self._unsent, b""
        super().send(request)
        return super().getresponse()


class _TlsConnection(_Connection, http.client.HTTPSConnection):
    """Does the same over TLS."""


class HttpsUplink:
    def __init__(self, settings: HubSettings, queue: SendQueue) -> None:
        self._settings, self._queue = settings, queue
        self.connection = ConnectionState(settings.url)
        self._forbidden: set[Route] = set()
        url = urlsplit(settings.url)
        self._path = url.path + INGEST_PATH
        self._http = (
            _TlsConnection(url.netloc, timeout=TIMEOUT, context=context)
            if (context := settings.tls_context())
            else _Connection(url.netloc, timeout=TIMEOUT)
        )

    async def run(self) -> None:
        self._queue.ask()
        worker = Worker()
        try:
            while True:
                for message in await self._queue.next_messages():
                    await self._send(message, worker)
        finally:
            worker.close()
            sock, self._http.auto_open = self._http.sock, 0
            if sock:
                with suppress(OSError):  # frees a thread that waits for a hub that hangs
                    sock.shutdown(socket.SHUT_RDWR)
                sock.close()

    def expect_stop(self) -> None:
        """Do nothing: over HTTPS the hub gets no status."""

    async def _send(self, message: Message, worker: Worker) -> None:
        try:
            status, body = await worker.run(partial(self._post, encode(message)))
            if status == 403:  # the other streams go on
                if message.route not in self._forbidden:
                    log.error("the hub refuses readings, which are kept: %s", _shown(body))
                self._forbidden.add(message.route)
                return
            if status not in (200, 204):
                raise http.client.HTTPException(f"HTTP {status} {_shown(body)}")
            if status == 200:
                self._queue.on_ack(decode(body, Ack))
        except (OSError, http.client.HTTPException, UnusableError) as error:
            await self.connection.failed(error)
            self._queue.ask()
        else:
            self.connection.succeeded()

    def _post(self, body: bytes) -> tuple[int, bytes]:
        if self._http.sock is not None:
            with suppress(*_CLOSED_WHILE_IDLE):  # the hub counts a repeat once
                return self._request(body)
        return self._request(body)

    def _request(self, body: bytes) -> tuple[int, bytes]:
        headers = {"Content-Type": CONTENT_TYPE}
        if token := self._settings.current_token():
            headers["Authorization"] = f"Bearer {token}"
        reusable = False
        try:
            self._http.request("POST", self._path, body, headers)
            response = self._http.getresponse()
            answer = response.read(MAX_ANSWER_BYTES)
            reusable = response.isclosed()
            return response.status, answer
        finally:
            if not reusable:
                self._http.close()


def _shown(body: bytes) -> str:
    return repr(body[:200].decode(errors="replace"))
