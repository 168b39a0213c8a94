"""The hub's own MQTT client, against the real Mosquitto."""

import asyncio
import signal

import aiomqtt
import pytest

from fabricmon.fleet.settings import MqttSettings
from fabricmon.fleet.transport import subscriber
from fabricmon.fleet.transport.wire import MAX_MESSAGE_BYTES
from fabricmon.util.tasks import stop_tasks
from tests.support.mosquitto import Mosquitto
from tests.support.tls import Authority


async def test_payloads_of_every_size_arrive_and_an_oversized_one_is_cut(tmp_path):
    sizes = [0, 1, 122, 123, 124, 16_379, 16_380, MAX_MESSAGE_BYTES, 9 * MAX_MESSAGE_BYTES, 5]
    heard, subscribed = asyncio.Queue(), asyncio.Event()
    with Mosquitto(tmp_path) as broker:
        async with (
            subscriber.connect(MqttSettings(url=broker.url), None) as hub,
            aiomqtt.Client("127.0.0.1", broker.port) as agent,
        ):
            hub.subscribe(["+"])
            task = asyncio.create_task(hub.listen(subscribed.set, lambda *m: heard.put_nowait(m)))
            await subscribed.wait()
            for size in sizes:
                await agent.publish("é", b"\x80" * size, qos=1)
            messages = [await heard.get() for _ in sizes]
            hub.publish("own", b"x" * 20_000)
            await agent.publish("wake", b"")
            assert {(await heard.get())[0] for _ in range(2)} == {"own", "wake"}
            await stop_tasks(task)
    _, cut = messages.pop(-2)
    assert MAX_MESSAGE_BYTES < len(cut) < 2 * MAX_MESSAGE_BYTES
    assert messages == [("é", b"\x80" * size) for size in sizes if size <= MAX_MESSAGE_BYTES]


@pytest.mark.slow
async def test_pings_keep_a_quiet_connection_and_expose_a_frozen_broker(tmp_path, monkeypatch):
    monkeypatch.setattr(subscriber, "KEEPALIVE", 2)
    with Mosquitto(tmp_path, lines=["log_type all"]) as broker:
        async with subscriber.connect(MqttSettings(url=broker.url), None) as hub:
            task = asyncio.create_task(hub.listen(print, print))
            while broker.log.read_text().count("Sending PINGRESP") < 2:
                assert not task.done()
                await asyncio.sleep(0.1)
            broker.process.send_signal(signal.SIGSTOP)
            with pytest.raises(TimeoutError, match="stopped answering"):
                await task


@pytest.mark.parametrize(("tls", "complaint"), [(False, "not authorized"), (True, "expects TLS")])
async def test_a_refused_login_says_why(tmp_path, tls, complaint):
    authority = Authority(tmp_path) if tls else None
    with Mosquitto(tmp_path, users={"hub": "right"}, authority=authority) as broker:
        settings = MqttSettings(url=f"mqtt://127.0.0.1:{broker.port}", username="hub", password="x")
        with pytest.raises(ConnectionError, match=complaint):
            async with subscriber.connect(settings, None):
                pass
