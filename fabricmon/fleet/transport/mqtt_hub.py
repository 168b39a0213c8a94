"""Receive agents' readings over MQTT, with QoS 0: the hub asks again for what the broker loses."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Literal, get_args
from urllib.parse import unquote

from fabricmon.fleet.settings import MqttSettings
from fabricmon.fleet.transport.connection import ConnectionState
from fabricmon.fleet.transport.mqtt import Topics
from fabricmon.fleet.transport.stream_receiver import StreamReceiver
from fabricmon.fleet.transport.subscriber import Subscriber, connect
from fabricmon.fleet.transport.wire import Message, Route, UnusableError, decode, encode, escape

log = logging.getLogger(__name__)

AgentStatus = Literal["online", "stopped", "lost"]
"""`stopped` is a clean exit. `lost` is the last will: the broker no longer hears the agent."""
_STATUSES: dict[bytes, AgentStatus] = {name.encode(): name for name in get_args(AgentStatus)}


class MqttIngest:
    """Feeds `receiver` from the broker while `run` runs. `on_status` gets fabric, host, status."""

    def __init__(
        self,
        settings: MqttSettings,
        receiver: StreamReceiver,
        on_status: Callable[[str, str, AgentStatus], None],
        on_connect: Callable[[], None],
    ) -> None:
        self._settings = settings
        self._receiver = receiver
        self._on_status = on_status
        self._on_connect = on_connect
        self._tls = settings.tls_context()
        self._topics = Topics(settings.topic_prefix)
        self.connection = ConnectionState(settings.url)

    def reload_certificates(self) -> None:
        """Read the certificates again, for the next connection."""
        self._tls = self._settings.tls_context()

    async def run(self) -> None:
        fabrics = [escape(name) for name in sorted(self._receiver.fabrics)]
        topics = [
            f"{self._topics.prefix}/{fabric}/{kind}/+"
            for fabric in fabrics or ["+"]
            for kind in ("host", "poller", "status")
        ]
        while True:
            try:
                async with connect(self._settings, self._tls) as broker:
                    self._on_connect()
                    broker.subscribe(topics)
                    broker.publish(self._topics.hubs, b"online")
                    await broker.listen(
                        self.connection.succeeded, partial(self._on_message, broker)
                    )
            except OSError as error:
                await self.connection.failed(error)
            finally:
                self.connection.connected = False

    def _on_message(self, broker: Subscriber, topic: str, payload: bytes) -> None:
        sender = None
        try:
            fabric, kind, host = topic.rsplit("/", 3)[1:]
            if kind == "status":
                self._take_status(unquote(fabric), unquote(host), payload)
                return
            sender = Route(unquote(fabric), "host", unquote(host))
            message = decode(payload, Message)
            if message.route.path != f"{fabric}/{kind}/{host}":
                raise UnusableError("uncovered", f"a message for {message.route.path}")
            if ack := self._receiver.receive(message):
                broker.publish(f"{self._topics.prefix}/{fabric}/ack/{host}", encode(ack))
        except UnusableError as error:
            self._receiver.drop(topic, error, sender)
        except Exception:
            log.exception("could not handle a message on %r", topic)

    def _take_status(self, fabric: str, host: str, payload: bytes) -> None:
        status = _STATUSES.get(payload)
        if status and 0 < len(fabric) <= 255 and 0 < len(host) <= 255:
            self._on_status(fabric, host, status)
        elif payload:  # an empty one clears a retired host's status from the broker
            raise UnusableError("malformed", "not an agent's status")
