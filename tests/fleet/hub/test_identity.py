"""Which machine an agent speaks for, from its spool through each transport to the reports."""

import shutil

import pytest

from fabricmon.fleet.hub.component import Hub
from fabricmon.fleet.settings import AgentConfig
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.fleet.transport.wire import INGEST_PATH, Ack, Message, decode, encode
from tests.fabric.hosts import counted, error_rows, host, nic, swept
from tests.support.agents import AgentProcess
from tests.support.daemon import START, DaemonProcess, Rig
from tests.support.mosquitto import Mosquitto
from tests.support.needs import wait_for

NAMES = ("gpu-1", "gpu-7", "node-7", "localhost")
TOKENS = [{"name": n, "role": "ingest", "token": n.ljust(16, "x"), "hosts": [n]} for n in NAMES]


async def over_https(rig, message):
    headers = {"Authorization": f"Bearer {message.host.ljust(16, 'x')}"}
    answer = await rig.http.post(INGEST_PATH, content=encode(message), headers=headers)
    assert answer.is_success, answer.text
    return decode(answer.content, Ack) if answer.content else None


async def from_a_broker(rig, message):
    return rig.core.component(Hub).ingester.receiver.receive(decode(encode(message), Message))


class Agent:
    """An agent's outbox, whose messages the test carries to the hub."""

    def __init__(self, rig, carry, folder, name):
        self.rig, self.carry = rig, carry
        self.outbox = SendQueue(AgentConfig(host=name, data_dir=folder), lambda: rig.now)

    async def send(self, *readings):
        self.rig.now = max(self.rig.now, *(each.time for each in readings))
        self.outbox.add(list(readings))
        for sender in self.outbox.senders.values():
            while sender.spool.readings and (message := sender.next_message(self.rig.now)):
                if ack := await self.carry(self.rig, message):
                    sender.on_ack(ack, self.rig.now)
        self.rig.core.inbox.flush()
        await self.rig.feed([])


@pytest.fixture
async def rig(tmp_path):
    api = {"tokens": TOKENS, "anonymous": "viewer"}
    async with Rig(tmp_path / "hub", api=api, rules={"link_errors": {"enabled": False}}) as rig:
        yield rig


@pytest.fixture(params=[over_https, from_a_broker])
def start(request, rig, tmp_path):
    agents = []

    def start(name, folder=None):
        agents.append(Agent(rig, request.param, tmp_path / (folder or name), name))
        return agents[-1]

    yield start
    for agent in agents:
        agent.outbox.close()


@pytest.mark.parametrize("victim_until", [20, 999], ids=["silent", "reporting"])
async def test_another_hosts_guid_and_boot_id_book_nothing_to_it(rig, start, victim_until):
    victim, other = start("gpu-1"), start("gpu-7")
    for time in range(0, 130, 10):
        if time < victim_until:
            await victim.send(host(time, "gpu-1", nic(1, link_downs=0), boot="b" * 36))
        if time >= 30:
            claim = nic(1, link_downs=time // 10, peer=("gpu-1", "mlx5_0/1"))
            await other.send(host(time + 1, "gpu-7", claim, boot="b" * 36))
    assert await counted(rig, "link_downs") == {"gpu-7": 9}
    assert sorted(row["device"] for row in await error_rows(rig)) == ["gpu-1", "gpu-7"]
    [alert] = await rig.alerts(kind="link_flap")
    assert alert["hosts"] == ["gpu-7"]


@pytest.mark.slow
@pytest.mark.parametrize("copied", [False, True], ids=["own spools", "a cloned spool"])
async def test_two_agents_with_one_name(rig, start, tmp_path, copied):
    first = start("localhost")
    if copied:
        shutil.copytree(tmp_path / "localhost", tmp_path / "clone")
    second = start("localhost", "clone")
    for time in range(0, 110, 10):
        await first.send(host(time, "localhost", nic(1, crc_errors=time // 10)))
        await second.send(host(time + 4, "localhost", nic(2, crc_errors=9000 + time), boot="b"))
    assert await counted(rig) == {"localhost": 10}
    assert [alert["kind"] for alert in await rig.alerts()] == ["duplicate_name"]


@pytest.mark.slow
async def test_a_renamed_agent_proves_its_former_name_with_its_spool(rig, start):
    agent = start("node-7", "data")
    for time in range(0, 40, 10):
        await agent.send(host(time, "node-7", nic(1, crc_errors=time // 10)))
    agent.outbox.close()
    agent = start("gpu-1", "data")
    for time in range(40, 130, 10):
        await agent.send(host(time, "gpu-1", nic(1, crc_errors=time // 10)))
        if time == 80:
            await rig.crash()
    assert await counted(rig) == {"gpu-1": 12}
    assert [each["host"] for each in (await rig.get("/api/v1/agents"))["agents"]] == ["gpu-1"]
    assert not await rig.alerts()


async def test_a_backlog_across_a_restart_and_a_wiped_spool_are_one_machine(rig, start):
    agent = start("gpu-1")
    await agent.send(host(0, "gpu-1", nic(1, crc_errors=50)))
    before = [host(time, "gpu-1", nic(1, crc_errors=52)) for time in (10, 20)]
    after = [host(time, "gpu-1", nic(1, crc_errors=3), boot="b") for time in range(30, 200, 10)]
    await agent.send(*before, *after)
    agent = start("gpu-1", "wiped")
    for time in range(200, 260, 10):
        await agent.send(host(time, "gpu-1", nic(1, crc_errors=4), boot="b"))
    assert await counted(rig) == {"gpu-1": 6}
    assert not await rig.alerts(kind="duplicate_name")


async def test_an_agent_that_the_broker_lets_poll_is_not_confined(rig, tmp_path):
    agent = Agent(rig, from_a_broker, tmp_path / "agent", "gpu-1")
    for time in (0, 10, 20):
        await agent.send(swept(time, "gpu-1", nic(1)), swept(time, "gpu-7", nic(7)))
    agent.outbox.close()
    assert rig.core.engine.fabrics[0].ports.find_device("gpu-1").heard == START + 20


@pytest.mark.slow
def test_clones_with_one_spool_raise_an_alert_through_mosquitto(tmp_path):
    with Mosquitto(tmp_path) as broker:
        mqtt = {"url": broker.url}
        first, second = (AgentProcess(tmp_path / n, "localhost", mqtt=mqtt) for n in "ab")
        image = SendQueue(AgentConfig(host="localhost", data_dir=first.folder / "data"))
        image.close()
        shutil.copytree(first.folder / "data", second.folder / "data")
        with DaemonProcess(tmp_path / "hub", mqtt=mqtt) as hub, first, second:
            wait_for(lambda: hub.alerts(kind="duplicate_name"), "the alert", 90)
            assert "starting a new stream" in first.log + second.log
