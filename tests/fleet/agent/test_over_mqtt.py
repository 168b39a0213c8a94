"""A real agent process and the real Mosquitto."""

import re
import shutil
import subprocess

import pytest

from fabricmon.fleet.transport.wire import MAX_MESSAGE_BYTES, encode
from tests.fleet.transport.rig import message_of
from tests.support.agents import ROOT, AgentProcess, BareHub
from tests.support.counting import numbered
from tests.support.mosquitto import Mosquitto
from tests.support.needs import need_tool, wait_for
from tests.support.tls import Authority

SPOOLED = "fabricmon_agent_spool_readings"


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def hub(broker):
    with BareHub({"url": broker.url}) as hub:
        yield hub


def documented_acl():
    """The shipped ACL, with its example of a poller turned on, for a hub that logs in as `hub`."""
    text = (ROOT / "deploy/mosquitto/acl").read_text().replace("user fabricmon-hub", "user hub")
    return re.sub(r"^# (?=user |topic )", "", text, flags=re.MULTILINE)


def assert_whole(runs):
    assert runs
    assert runs == [list(range(1, len(run) + 1)) for run in runs]


def let_spool_grow(agent):
    wanted = agent.metric(SPOOLED) + 5
    wait_for(lambda: agent.metric(SPOOLED) >= wanted, "the spool to grow")


@pytest.mark.slow
def test_nothing_is_lost_or_doubled_when_broker_hub_and_agent_die_in_turn(tmp_path, broker, hub):
    with AgentProcess(tmp_path, mqtt={"url": broker.url}) as agent:
        hub.wait_for_more()
        broker.kill()
        let_spool_grow(agent)
        broker.start()
        hub.wait_for_more(15)

        hub.committing = False  # what it takes in from here dies with it
        let_spool_grow(agent)
        hub.stop()
        let_spool_grow(agent)
        collected = agent.metric("fabricmon_port_rx_packets_total")
        agent.kill()
        agent.start()
        hub.committing = True
        hub.start()
        wait_for(lambda: len(hub.numbers()) == 2, "the new process's readings")
        last = agent.metric("fabricmon_port_rx_packets_total")
        assert agent.stop() == 0

    first_run, second_run = hub.numbers()
    assert_whole([first_run, second_run])
    assert len(first_run) >= collected
    assert len(second_run) >= last
    assert not list(agent.folder.rglob("*.seg")), "SIGTERM flushes the spool"
    assert "Traceback" not in agent.log


@pytest.mark.slow
def test_a_wiped_spool_and_a_wiped_database_both_carry_on(tmp_path, broker, hub):
    with AgentProcess(tmp_path, mqtt={"url": broker.url}) as agent:
        hub.wait_for_more()
        agent.kill()
        shutil.rmtree(agent.folder / "data")
        agent.start()
        wait_for(lambda: len(hub.numbers()) == 2, "readings from the new spool")
        assert_whole(hub.numbers())

        hub.stop()
        stored = hub.numbers()[1][-1]
        hub.readings.clear()
        hub.positions.clear()
        let_spool_grow(agent)
        hub.start()
        hub.wait_for_more(10)
    [run] = hub.numbers()
    assert run[0] <= stored + 1
    assert run == list(range(run[0], run[-1] + 1))


@pytest.mark.slow
def test_a_returning_hub_is_served_without_waiting_for_the_next_sweep(tmp_path, broker):
    with AgentProcess(tmp_path, mqtt={"url": broker.url}, interval=3600) as agent:
        wait_for(lambda: agent.metric("fabricmon_agent_connected"), "the broker")
        with BareHub({"url": broker.url}) as hub:
            wait_for(lambda: hub.numbers() == [[1]], "the only reading")
    assert hub.batches[-1].message.health["counting"].success


@pytest.mark.slow
def test_the_last_will_tells_a_lost_agent_from_a_stopped_one(tmp_path, broker, hub):
    def wait_for_status(status):
        wait_for(lambda: hub.statuses == {("default", "gpu-001"): status}, status)

    with AgentProcess(tmp_path, mqtt={"url": broker.url}) as agent:
        wait_for_status("online")
        agent.kill()
        wait_for_status("lost")
        agent.start()
        wait_for_status("online")
        hub.wait_for_more(1)
        agent.stop()
    hub.stop()
    hub.statuses.clear()
    hub.start()
    wait_for_status("stopped")


@pytest.mark.slow
def test_the_documented_acl_confines_agents_that_log_in_over_tls(tmp_path):
    authority = Authority(tmp_path)
    users = {name: f"{name}-secret" for name in ("hub", "gpu-001", "mgmt-01")}

    def login(name):
        trust = {"url": broker.url, "ca_file": str(authority.cert)}
        return trust | {"username": name, "password": users[name]}

    def polling(*switches):
        return {"counting": {"switches": list(switches)}}

    with (
        Mosquitto(tmp_path, users=users, acl=documented_acl(), authority=authority) as broker,
        BareHub(login("hub")) as hub,
        AgentProcess(tmp_path, mqtt=login("gpu-001"), collectors=polling("leaf-09")) as agent,
        AgentProcess(tmp_path, "gpu-002", mqtt=login("gpu-001")) as impostor,
        AgentProcess(tmp_path, "mgmt-01", mqtt=login("mgmt-01"), collectors=polling("leaf-01")),
    ):
        wait_for(lambda: impostor.metric("fabricmon_agent_connected"), "the impostor's login")
        hub.wait_for_more(10)
        hub.wait_for_more(10, "leaf-01")
        assert agent.metric(SPOOLED, scope="poller") >= 10
    assert {reading.device for reading in hub.readings} == {"gpu-001", "mgmt-01", "leaf-01"}
    assert_whole(hub.numbers("leaf-01"))


@pytest.mark.slow
def test_a_client_certificate_is_a_login(tmp_path):
    authority = Authority(tmp_path)

    def login(name):
        identity = authority.client(name)
        files = {"ca_file": authority.cert, "cert_file": identity.cert, "key_file": identity.key}
        return {"url": broker.url} | {key: str(path) for key, path in files.items()}

    options = {"acl": documented_acl(), "authority": authority, "client_certificates": True}
    with (
        Mosquitto(tmp_path, **options) as broker,
        BareHub(login("hub")) as hub,
        AgentProcess(tmp_path, mqtt=login("gpu-001")),
    ):
        hub.wait_for_more()
    assert_whole(hub.numbers())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrong", "complaint"), [("password", "not authorized"), ("ca_file", "as `ca_file`")]
)
def test_a_failed_login_says_why_and_keeps_the_password_out(tmp_path, wrong, complaint):
    authority = Authority(tmp_path)
    with Mosquitto(tmp_path, users={"gpu-001": "hunter2"}, authority=authority) as broker:
        mqtt = {"url": broker.url, "username": "gpu-001", "password": "hunter2"}
        bad = {"password": "hunter3", "ca_file": str(Authority(tmp_path, "other").cert)}
        mqtt |= {"ca_file": str(authority.cert), wrong: bad[wrong]}
        with AgentProcess(tmp_path, mqtt=mqtt) as agent:
            wait_for(lambda: complaint in agent.log, complaint)
            let_spool_grow(agent)
            assert agent.stop() == 0
    assert "hunter" not in agent.log
    assert "Traceback" not in agent.log


@pytest.mark.slow
def test_a_shard_takes_only_its_fabrics_whatever_their_names(tmp_path, broker):
    odd = "pod/+#é"
    with (
        BareHub({"url": broker.url}, fabrics=[odd]) as shard,
        BareHub({"url": broker.url}, fabrics=["default"]) as other,
        AgentProcess(tmp_path, mqtt={"url": broker.url}, collectors={"counting": {"fabric": odd}}),
    ):
        shard.wait_for_more()
        wait_for(lambda: other.batches, "the heartbeat in the agent's own fabric")
    assert {reading.fabric for reading in shard.readings} == {odd}
    assert other.readings == []


def test_unusable_messages_are_counted_and_dropped(broker, hub):
    def publish(topic, payload):
        command = [need_tool("mosquitto_pub"), "-h", "127.0.0.1", "-p", str(broker.port), "-s"]
        subprocess.run([*command, "-t", topic], input=payload, check=True)

    topic = "fabricmon/default/host/gpu-001"
    wait_for(lambda: publish(topic, encode(message_of())) or hub.batches, "the subscription")
    publish(topic, b"{}")
    publish(topic, bytes(MAX_MESSAGE_BYTES + 1))
    publish(topic, encode(message_of(numbered(1, "gpu-002"), host="gpu-002")))
    publish(topic, encode(message_of(numbered(1, "gpu-002"))))
    publish("fabricmon/default/status/gpu-001", b"asleep")
    expected = {"malformed": 2, "oversized": 1, "uncovered": 2}
    wait_for(lambda: hub.receiver.dropped == expected, "each to be counted")
    assert hub.readings == []
