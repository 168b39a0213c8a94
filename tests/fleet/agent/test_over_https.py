"""A real agent process, and uvicorn with TLS. The life of the process is tested here too."""

import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.fleet.agent.test_over_mqtt import assert_whole, let_spool_grow
from tests.support.agents import AgentProcess, BareHub
from tests.support.needs import free_port, need_tool, wait_for
from tests.support.tls import Authority

TOKENS = {"for-anyone": {}, "for-gpu-001": {"hosts": ["gpu-001"]}}


@pytest.fixture
def hub(tmp_path):
    authority = Authority(tmp_path)
    with BareHub(tokens=TOKENS, identity=authority.server()) as hub:
        hub.login = {"url": hub.url, "ca_file": str(authority.cert), "token": "for-gpu-001"}
        yield hub


@pytest.mark.slow
def test_nothing_is_lost_to_a_hub_that_restarts_or_has_no_room(tmp_path, hub):
    with AgentProcess(tmp_path, hub=hub.login) as agent:
        hub.wait_for_more()
        hub.committing = False
        let_spool_grow(agent)
        hub.stop()
        let_spool_grow(agent)
        hub.committing, hub.has_room = True, False
        hub.start()
        wait_for(lambda: hub.receiver.messages["refused"], "a refusal")
        collected = agent.metric("fabricmon_port_rx_packets_total")
        hub.has_room = True
        hub.wait_for_more()
        assert agent.stop() == 0
    assert_whole(hub.numbers())
    assert len(hub.readings) >= collected
    assert not list(agent.folder.rglob("*.seg"))
    assert "Traceback" not in agent.log


@pytest.mark.slow
def test_a_reload_mends_a_wrong_token_and_a_bad_config_changes_nothing(tmp_path, hub):
    polling = {"counting": {"switches": ["leaf-01"]}}
    with AgentProcess(tmp_path, hub=hub.login | {"token": "hunter2"}, collectors=polling) as agent:

        def reload(expected, **config):
            agent.configure(**config)
            agent.process.send_signal(signal.SIGHUP)
            wait_for(lambda: expected in agent.log, expected)

        wait_for(lambda: "HTTP 401" in agent.log, "the hub's refusal")
        reload("the token does not cover default/poller/gpu-001", hub=hub.login)
        hub.wait_for_more()
        reload("keeping the old config: ca_file", hub=hub.login | {"ca_file": "missing.pem"})
        reload("interval: should be greater than 0", interval=-1)
        hub.wait_for_more()
        assert hub.numbers("leaf-01") == []
        reload("reloaded", interval=0.1, hub=hub.login | {"token": "for-anyone"})
        hub.wait_for_more(device="leaf-01")
    assert_whole(hub.numbers())
    assert_whole(hub.numbers("leaf-01"))
    assert "hunter2" not in agent.log


@pytest.mark.slow
def test_systemd_hears_of_readiness_the_watchdog_reloads_and_the_stop(tmp_path, hub):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        name = f"fabricmon-test-{hub.port}"
        systemd.bind("\0" + name)
        systemd.settimeout(60)

        def hear(state):
            while systemd.recv(100).split(b"\n")[0] != state:
                pass
            return True

        env = {"NOTIFY_SOCKET": "@" + name, "WATCHDOG_USEC": "600000"}
        with AgentProcess(tmp_path, hub=hub.login, env=env) as agent:
            assert hear(b"READY=1") and hear(b"WATCHDOG=1") and hear(b"WATCHDOG=1")
            agent.process.send_signal(signal.SIGHUP)
            assert hear(b"RELOADING=1") and hear(b"READY=1")
            assert agent.stop() == 0
            assert hear(b"STOPPING=1")


def test_the_agent_serves_valid_metrics_and_loads_nothing_heavy(tmp_path, hub):
    with AgentProcess(tmp_path, hub=hub.login, env={"PYTHONPROFILEIMPORTTIME": "1"}) as agent:
        hub.wait_for_more(1)
        with socket.create_connection(("127.0.0.1", int(agent.address.split(":")[1]))) as junk:
            junk.sendall(b"\xff \xff \xff HTTP/1.1\r\n\r\n")
            assert junk.recv(100).startswith(b"HTTP/1.0 400")
        text = agent.get("/metrics").text
        assert "fabricmon_port_" not in agent.get("/metrics?ports=false").text
        assert [agent.get(path).status_code for path in ("/readyz", "/x")] == [200, 404]
    subprocess.run([need_tool("promtool"), "check", "metrics"], input=text.encode(), check=True)
    assert 'fabricmon_collector_up{collector="counting"} 1.0\n' in text
    assert 'fabricmon_port_up{device="gpu-001",fabric="default",port="mlx5_0/1"} 1.0\n' in text
    loaded = {line.rpartition("|")[2].strip() for line in agent.log.splitlines()}
    assert "msgspec" in loaded
    assert not loaded & {"numpy", "fastapi", "sqlalchemy", "httpx"}


@pytest.mark.slow
def test_sigterm_ends_an_agent_whose_hub_hangs_and_keeps_its_spool(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with AgentProcess(tmp_path, hub={"url": url}) as agent:
            let_spool_grow(agent)
            assert agent.stop() == 0
    assert list(agent.folder.rglob("*.seg"))
    assert "Traceback" not in agent.log


@pytest.mark.slow
def test_what_keeps_an_agent_from_starting_is_one_clear_line(tmp_path):
    def failure(host, **config):
        with AgentProcess(tmp_path, host, **config) as agent:
            status = agent.process.wait(60)
        [line] = agent.log.splitlines()
        return status, line

    hub = {"url": f"http://127.0.0.1:{free_port()}"}
    with AgentProcess(tmp_path, hub=hub) as first:
        let_spool_grow(first)
        spool_taken = failure("a", hub=hub, data_dir=str(first.folder / "data"))
        port_taken = failure("b", hub=hub, agent={"listen": first.address})
    assert spool_taken[0] == 1 and "another agent is using" in spool_taken[1]
    assert port_taken[0] == 1 and "Address already in use" in port_taken[1]
    status, line = failure("c", hub=hub, data_dir=str(Path(__file__)))
    assert status == 2 and "Not a directory" in line
    status, line = failure("d")
    assert status == 2 and "mqtt.url" in line
