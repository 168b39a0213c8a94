"""The hub's MQTT 3.1.1 client: QoS 0 and a clean session, nothing more.

aiomqtt takes about five times the CPU for each message, since paho makes four system calls and
waits a turn of the event loop for each. It also holds an oversized message in memory whole.
"""

import asyncio
import os
import ssl
import struct
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from fabricmon.fleet.settings import MqttSettings
from fabricmon.fleet.transport.mqtt import (
    KEEPALIVE,
    NO_BROKER,
    SILENT_BROKER,
    broker_address,
    refusal,
)
from fabricmon.fleet.transport.wire import MAX_MESSAGE_BYTES

_CONNECT, _CONNACK, _PUBLISH, _SUBSCRIBE, _SUBACK, _PINGREQ = 0x10, 0x20, 0x30, 0x82, 0x90, 0xC0
_FAILURE = 0x80

CONNECT_TIMEOUT = 10.0
MAX_PACKET_BYTES = MAX_MESSAGE_BYTES + 2**16 + 3  # with the longest topic, and one byte too many
MAX_UNSENT_BYTES = 2**23
READ_BYTES = 2**18
GATHER_SECONDS = 0.05  # messages cost less in bulk, so let some gather between reads
TURN_SECONDS = 0.02  # the longest that they keep the event loop

OnMessage = Callable[[str, bytes], None]


class Subscriber:
    """One connection to the broker. Every failure is an `OSError`."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._buffer = bytearray()
        self._to_skip = 0
        self._unsent: list[bytes] = []

    async def log_in(self, settings: MqttSettings) -> None:
        flags, payload = 0x02, _text(f"fabricmonhub{os.urandom(5).hex()}")
        if settings.username:
            flags, payload = flags | 0x80, payload + _text(settings.username)
        if settings.password:
            flags, payload = flags | 0x40, payload + _text(settings.password.get_secret_value())
        header = _text("MQTT") + struct.pack(">BBH", 4, flags, KEEPALIVE)
        self._writer.write(_packet(_CONNECT, header + payload))
        answer = b""
        with suppress(asyncio.IncompleteReadError, ConnectionResetError):
            answer = await self._reader.readexactly(4)
        if not answer or answer[0] != _CONNACK:
            raise ConnectionError(NO_BROKER)
        if answer[3]:
            raise ConnectionError(refusal(answer[3]))

    def subscribe(self, topics: list[str]) -> None:
        filters = b"".join(_text(topic) + b"\0" for topic in topics)
        self._unsent.append(_packet(_SUBSCRIBE, b"\0\1" + filters))

    def publish(self, topic: str, payload: bytes) -> None:
        self._unsent.append(_packet(_PUBLISH, _text(topic) + payload))

    async def listen(self, on_subscribed: Callable[[], None], on_message: OnMessage) -> None:
        """Run until the connection fails. An oversized payload is cut to just over the limit."""
        now = asyncio.get_running_loop().time
        ping_at = now() + KEEPALIVE / 2
        silent = False
        while True:
            if now() >= ping_at:
                self._unsent.append(_packet(_PINGREQ, b""))
                ping_at = now() + KEEPALIVE / 2
            self.flush()
            heard = await self._read(until=ping_at)
            if silent and not heard:
                raise TimeoutError(SILENT_BROKER)
            silent = not heard
            await self._handle_packets(on_subscribed, on_message)

    def flush(self) -> None:
        # An agent asks again for an answer that it misses, so they are dropped if the broker lags.
        if self._unsent and self._writer.transport.get_write_buffer_size() < MAX_UNSENT_BYTES:
            self._writer.write(b"".join(self._unsent))
        self._unsent.clear()

    async def _read(self, until: float) -> bool:
        try:
            async with asyncio.timeout_at(until) as timeout:
                data = await self._reader.read(READ_BYTES)
        except TimeoutError:
            if not timeout.expired():
                raise
            return False
        if not data:
            raise ConnectionError("the broker closed the connection")
        skipped = min(self._to_skip, len(data))
        self._to_skip -= skipped
        self._buffer += data[skipped:]
        if len(data) < READ_BYTES // 16:
            await self._let_more_gather()
        return True

    async def _let_more_gather(self) -> None:
        transport = self._writer.transport
        if isinstance(transport, asyncio.ReadTransport) and not transport.is_closing():
            transport.pause_reading()
            await asyncio.sleep(GATHER_SECONDS)
            if not transport.is_closing():
                transport.resume_reading()

    async def _handle_packets(
        self, on_subscribed: Callable[[], None], on_message: OnMessage
    ) -> None:
        now = asyncio.get_running_loop().time
        turn_ends = now() + TURN_SECONDS
        while packet := self._take_packet():
            kind, body = packet
            if kind & 0xF0 == _PUBLISH:
                end = 2 + int.from_bytes(body[:2])
                on_message(body[2:end].decode(errors="replace"), body[end:])
            elif kind == _SUBACK:
                if _FAILURE in body[2:]:
                    raise ConnectionError("the broker refuses a subscription; check its ACL")
                on_subscribed()
            if now() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = now() + TURN_SECONDS
        await asyncio.sleep(0)

    def _take_packet(self) -> tuple[int, bytes] | None:
        buffer, length = self._buffer, 0
        for at in range(1, 5):  # the length comes 7 bits to a byte
            if at >= len(buffer):
                return None
            length |= (buffer[at] & 0x7F) << 7 * (at - 1)
            if buffer[at] < 0x80:
                break
        else:
            raise ConnectionError("the broker sent something that is not MQTT")
        start = at + 1
        kept_end = start + min(length, MAX_PACKET_BYTES)
        if len(buffer) < kept_end:
            return None
        packet = buffer[0], bytes(buffer[start:kept_end])
        self._to_skip = max(start + length - len(buffer), 0)
        del buffer[: start + length]
        return packet


@asynccontextmanager
async def connect(settings: MqttSettings, tls: ssl.SSLContext | None) -> AsyncIterator[Subscriber]:
    async with asyncio.timeout(CONNECT_TIMEOUT):
        address = broker_address(settings)
        reader, writer = await asyncio.open_connection(*address, ssl=tls, limit=READ_BYTES)
    try:
        subscriber = Subscriber(reader, writer)
        async with asyncio.timeout(CONNECT_TIMEOUT):
            await subscriber.log_in(settings)
        yield subscriber
    finally:
        writer.transport.abort()


def _text(text: str) -> bytes:
    data = text.encode()
    return struct.pack(">H", len(data)) + data


def _packet(kind: int, body: bytes) -> bytes:
    header, length = bytearray([kind]), len(body)
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    header.append(length)
    return bytes(header) + body
