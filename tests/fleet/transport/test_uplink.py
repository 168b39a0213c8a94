"""The agent's MQTT client in this process, against the real Mosquitto."""

import asyncio

import aiomqtt
import pytest

from fabricmon.fleet.settings import AgentConfig, MqttSettings
from fabricmon.fleet.transport import connection, mqtt_agent
from fabricmon.fleet.transport.mqtt_agent import MqttUplink
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.util.tasks import stop_tasks
from tests.collect.test_runner import JumpingLoop, now
from tests.support.mosquitto import Mosquitto
from tests.support.tls import Authority


@pytest.fixture
def outbox(tmp_path):
    outbox = SendQueue(AgentConfig(host="gpu-001", data_dir=tmp_path))
    yield outbox
    outbox.close()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


@pytest.mark.parametrize(
    ("ending", "status"), [("stop", b"stopped"), ("cancel", b"lost"), ("bug", b"lost")]
)
async def test_no_ending_leaves_the_status_online(tmp_path, outbox, monkeypatch, ending, status):
    with Mosquitto(tmp_path) as broker:
        uplink = MqttUplink(MqttSettings(url=broker.url), outbox)
        task = asyncio.create_task(uplink.run())
        await until(lambda: uplink.connection.connected)
        if ending == "stop":
            uplink.expect_stop()
        elif ending == "bug":
            monkeypatch.setattr(outbox.senders[outbox.home], "next_message", lambda now: 1 / 0)
            outbox.ask()
            with pytest.raises(ZeroDivisionError):
                await task
        await stop_tasks(task)
        async with aiomqtt.Client("127.0.0.1", broker.port) as hub:
            await hub.subscribe("fabricmon/default/status/gpu-001")
            assert (await anext(hub.messages)).payload == status


@pytest.mark.slow
async def test_a_broker_that_hangs_up_at_the_login_is_explained(
    tmp_path, outbox, caplog, monkeypatch
):
    monkeypatch.setattr("fabricmon.fleet.transport.mqtt_agent.ANSWER_TIMEOUT", 1)
    authority = Authority(tmp_path)
    with Mosquitto(tmp_path, authority=authority, client_certificates=True) as broker:
        uplink = MqttUplink(MqttSettings(url=broker.url, ca_file=authority.cert), outbox)
        task = asyncio.create_task(uplink.run())
        await until(lambda: caplog.messages)
        await stop_tasks(task)
    assert "it expects TLS or a certificate" in caplog.messages[0]


def test_the_keepalive_is_checked_only_once_the_broker_stops_confirming(monkeypatch):
    checks = []

    async def script():
        client = mqtt_agent._Client("127.0.0.1")
        monkeypatch.setattr(client._client, "loop_misc", lambda: checks.append(now()))
        task = asyncio.create_task(client._misc_loop())
        for _ in range(20):
            await asyncio.sleep(5)
            client.check_keepalive_at(now() + mqtt_agent.KEEPALIVE)
        await asyncio.sleep(55)
        await stop_tasks(task)

    with asyncio.Runner(loop_factory=JumpingLoop) as loop:
        loop.run(script())
    assert checks == [0, 130, 140, 150]


async def test_a_connection_that_never_lasts_is_tried_less_and_less_often(monkeypatch):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(connection.asyncio, "sleep", sleep)
    attempts = connection.ConnectionState("mqtt://broker")
    for _ in range(8):
        attempts.succeeded()
        await attempts.failed(ConnectionError())
    assert pauses[0] < 1 < pauses[-1]
