"""Send an agent's readings over MQTT. Sessions are clean, since the spool keeps what is missed."""

import asyncio
import logging
import math
import random
import socket
from contextlib import suppress
from functools import cached_property

import aiomqtt

from fabricmon.fleet.settings import MqttSettings
from fabricmon.fleet.transport.connection import ConnectionState
from fabricmon.fleet.transport.mqtt import (
    KEEPALIVE,
    NO_BROKER,
    SILENT_BROKER,
    Topics,
    broker_address,
    refusal,
)
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.fleet.transport.wire import Ack, UnusableError, decode, encode
from fabricmon.util.tasks import run_until_one_ends

log = logging.getLogger(__name__)

GREETING_SPREAD = 2.0  # seconds over which a fleet answers a hub that has just arrived
MAX_UNREAD_ANSWERS = 256
ANSWER_TIMEOUT = 10.0
# paho reports in MQTT 5's reason codes, whichever version it speaks.
_REASONS = {
    0x80: "the connection was lost",
    0x8D: SILENT_BROKER,
    0x84: refusal(1),
    0x85: refusal(2),
    0x88: refusal(3),
    0x86: refusal(4),
    0x87: refusal(5),
}


class _Client(aiomqtt.Client):
    _timer: asyncio.TimerHandle | None = None

    @cached_property
    def _check_due(self) -> asyncio.Event:
        return asyncio.Event()

    def check_keepalive_at(self, time: float) -> None:
        """Move the next check of the keep-alive to this time of the event loop."""
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_at(time, self._check_due.set)

    async def _misc_loop(self) -> None:
        # This overrides a private method because no option sets the period. aiomqtt checks the
        # keep-alive every second, which would add two thirds to the agent's CPU time. Heartbeats
        # satisfy the broker, so a ping only has to expose a broker that is gone.
        while not self._client.loop_misc():
            self._check_due.clear()
            self.check_keepalive_at(asyncio.get_running_loop().time() + KEEPALIVE / 3)
            await self._check_due.wait()


class _SocketErrors(logging.Handler):
    """Captures why a socket failed, such as a TLS alert. paho only logs that, at every attempt."""

    def __init__(self) -> None:
        super().__init__()
        self.latest = ""
        self.logger = logging.Logger("paho", logging.ERROR)
        self.logger.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self.latest = record.getMessage()


class MqttUplink:
    def __init__(self, settings: MqttSettings, queue: SendQueue) -> None:
        self._settings = settings
        self._queue = queue
        self._tls = settings.tls_context()
        self._topics = Topics(settings.topic_prefix)
        self.connection = ConnectionState(settings.url)
        self._final_status = b"lost"

    async def run(self) -> None:
        while True:
            socket_errors, logged_in = _SocketErrors(), False
            try:
                async with self._new_client(socket_errors.logger) as client:
                    logged_in = True
                    await self._run_session(client)
            except (aiomqtt.MqttError, OSError) as error:
                task = asyncio.current_task()
                if task and task.cancelling():  # the error came from disconnecting
                    raise asyncio.CancelledError from None
                problem = _explain(error.__cause__ or error, logged_in)
                detail = f" ({socket_errors.latest})" if socket_errors.latest else ""
                await self.connection.failed(ConnectionError(problem + detail))

    def expect_stop(self) -> None:
        self._final_status = b"stopped"

    @property
    def _status_topic(self) -> str:
        return self._topics.of(self._queue.home.fabric, "status", self._queue.home.host)

    def _new_client(self, logger: logging.Logger) -> _Client:
        settings, queue = self._settings, self._queue
        return _Client(
            *broker_address(settings),
            username=settings.username,
            password=settings.password.get_secret_value() if settings.password else None,
            # The same name after a restart ends the old session at once, and with it its will.
            # A broker need take no more than 23 letters and digits.
            identifier="fabricmon" + queue.senders[queue.home].spool.epoch[:14],
            logger=logger,
            will=aiomqtt.Will(self._status_topic, b"lost", qos=1, retain=True),
            keepalive=KEEPALIVE,
            timeout=ANSWER_TIMEOUT,
            max_queued_incoming_messages=MAX_UNREAD_ANSWERS,
            tls_context=self._tls,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )

    async def _run_session(self, client: _Client) -> None:
        try:
            await run_until_one_ends(self._send(client), self._listen(client))
        finally:
            # aiomqtt always disconnects in good order, and then the broker discards the will.
            with suppress(aiomqtt.MqttError):
                await client.publish(self._status_topic, self._final_status, 1, True, timeout=1)

    async def _send(self, client: _Client) -> None:
        await _subscribe(client, self._topics.hubs)
        await client.publish(self._status_topic, b"online", qos=1, retain=True)
        self.connection.succeeded()
        self._queue.ask()
        now = asyncio.get_running_loop().time
        listening: set[tuple[str, str]] = set()
        while True:
            for message in await self._queue.next_messages():
                fabric, scope, host = message.route
                if (fabric, host) not in listening:
                    await _subscribe(client, self._topics.of(fabric, "ack", host))
                    listening.add((fabric, host))
                # The keepalive ends a dead connection; a timeout here would cost a task each time.
                topic, sent_at = self._topics.of(fabric, scope, host), now()
                await client.publish(topic, encode(message), qos=1, timeout=math.inf)
                client.check_keepalive_at(sent_at + KEEPALIVE)  # no ping is due before

    async def _listen(self, client: aiomqtt.Client) -> None:
        async for message in client.messages:
            if message.topic.value == self._topics.hubs:
                self._queue.ask(within=random.uniform(0, GREETING_SPREAD))
                continue
            try:
                self._queue.on_ack(decode(message.payload, Ack))
            except UnusableError as error:
                log.warning("ignored an answer on %r: %s", message.topic.value, error)


async def _subscribe(client: aiomqtt.Client, topic: str) -> None:
    if any(getattr(code, "is_failure", False) for code in await client.subscribe(topic)):
        log.error("the broker refuses a subscription to %s; check its ACL", topic)


def _explain(error: BaseException, logged_in: bool) -> str:
    code = getattr(getattr(error, "rc", None), "value", None)
    if code in _REASONS:
        return _REASONS[code]
    # aiomqtt waits in vain for an answer when the broker hangs up during the login.
    if not logged_in and str(error) == "Operation timed out":
        return NO_BROKER
    return str(error) or type(error).__name__
