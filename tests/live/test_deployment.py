"""The shipped configs, in the real Prometheus, Alertmanager and Mosquitto."""

import configparser
import getpass
import json
import os
import re
import shlex
import signal
import socket
import ssl
import subprocess
from contextlib import ExitStack

import pytest

from fabricmon.util.tools import find_tool
from tests.dashboards.shipped import DASHBOARDS, RULE_FILES, expressions
from tests.deploy.rig import DEPLOY, Program, fabricmon, get, make_certs, moved, run
from tests.support.daemon import FABRICMON
from tests.support.needs import free_port, need_tool
from tests.support.prometheus import Prometheus, promtool_complaints
from tests.support.sysfs import FakeSysfs

pytestmark = pytest.mark.slow

ONLY_IN_TROUBLE = {"fabricmon_internal_errors_total"}
PUSH = '  alertmanager: [{name: alertmanager, url: "http://alertmanager:9093"}]\n'


class Stack(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.hub, self.agent, self.manager = (f"127.0.0.1:{free_port()}" for _ in range(3))

    def copy(self, name, moves):
        return moved((DEPLOY / name).read_text(), self.folder / name, moves)

    def start_monitoring(self):
        command = [
            find_tool("alertmanager") or need_tool("prometheus-alertmanager"),
            f"--config.file={DEPLOY}/alertmanager/alertmanager.yml",
            f"--storage.path={self.folder}/alertmanager",
            f"--web.listen-address={self.manager}",
            "--cluster.listen-address=",
        ]
        self.enter_context(Program(self.folder / "alertmanager.log", *command))
        moves = {"fabricmon:9743": self.hub, "alertmanager:9093": self.manager}
        config = self.copy(
            "prometheus/prometheus.yml", moves | dict.fromkeys(["15s", "14s", "60s"], "5s")
        )
        self.copy("prometheus/agents.yml", {"\n[]": f'\n- targets: ["{self.agent}"]'})
        run(str(FABRICMON), "export", config.parent)
        run("promtool", "check", "config", config)
        return self.enter_context(Prometheus(self.folder, config_file=config))

    def faults(self):
        response = get(f"http://{self.manager}/api/v2/alerts")
        return (
            [each for each in response.json() if "alert_id" in each["labels"]] if response else []
        )


@pytest.fixture
def stack(tmp_path):
    with Stack(tmp_path) as stack:
        yield stack


def test_a_demo_fault_reaches_alertmanager_once_by_push_or_else_by_rule(stack):
    prometheus, address = stack.start_monitoring(), {"0.0.0.0:9743": stack.hub}
    config = stack.copy("compose/demo.yaml", address | {"alertmanager:9093": stack.manager})
    demo = stack.enter_context(fabricmon("demo", config, "--data-dir", stack.folder / "data"))

    def storms():
        return [each for each in stack.faults() if each["labels"]["kind"] == "pause_storm"]

    demo.until(storms, "the storm to be pushed")
    # This rule runs as often as those for faults, which so have had their chance to send it too.
    seen = 'count_over_time(fabric_severity:fabricmon_alerts:sum{severity="critical"}[5m]) > 1'
    demo.until(lambda: prometheus.query(seen), "the rules to run")
    assert not prometheus.query('ALERTS{alert_id!=""}')
    [pushed] = storms()

    stack.copy("compose/demo.yaml", address | {PUSH: ""})
    demo.process.send_signal(signal.SIGHUP)
    demo.until(lambda: "/graph?" in storms()[0]["generatorURL"], "Prometheus to send the storm")
    [by_rule] = storms()

    [alert] = get(f"http://{stack.hub}/api/v1/alerts?kind=pause_storm").json()["alerts"]
    for storm in (pushed, by_rule):
        assert storm["labels"] == {
            "alertname": "FabricPauseStorm",
            "alert_id": alert["id"],
            "fabric": "demo-roce",
            "kind": "pause_storm",
            "severity": "critical",
            "device": "gpu-03",
            "port": "mlx5_2/1",
            "rail": "2",
        }
        assert storm["receivers"] == [{"name": "page"}]
        assert storm["annotations"]["action"] == alert["action"]
        assert storm["annotations"]["alert_url"] == f"http://localhost:9743/#/alerts/{alert['id']}"


def start_broker(stack, port):
    certs = stack.folder / "certs"
    assert make_certs(certs, "broker", "127.0.0.1").returncode == 0
    moves = {
        "listener 8883": f"user {getpass.getuser()}\nlistener {port} 127.0.0.1",
        "/run/secrets": certs,
        "/mosquitto/config": DEPLOY / "mosquitto",
        "/mosquitto/data": stack.folder,
    }
    config = stack.copy("mosquitto/mosquitto.conf", moves)
    broker = Program(stack.folder / "broker.log", need_tool("mosquitto"), "-c", config)
    stack.enter_context(broker).until(lambda: " running" in broker.log.read_text(), "the broker")
    return broker


def agent_config(stack, port, host, certificate):
    certs, folder = stack.folder / "certs", stack.folder / host
    assert make_certs(certs, "agent", certificate).returncode == 0
    moves = {
        "broker.example.com:8883": f"127.0.0.1:{port}",
        "ca.pem": certs / "ca.pem",
        "agent.pem": certs / f"{certificate}.pem",
        "agent.key": certs / f"{certificate}.key",
    }
    folder.mkdir()
    text = (DEPLOY / "systemd/agent.yaml").read_text()
    text += f"host: {host}\ninterval: 1\ndata_dir: data\nsysfs_root: {FakeSysfs(folder).root}\n"
    text += "collectors: {rdma: {extended_counters: false}}\n"
    text += f"agent: {{listen: '{stack.agent}'}}\n" if host == certificate else ""
    return moved(text, folder / "agent.yaml", moves)


def test_agents_reach_the_hub_through_the_broker_and_no_port_is_taken_twice(stack):
    port = free_port()
    broker, prometheus = start_broker(stack, port), stack.start_monitoring()
    moves = {
        "0.0.0.0:9743": stack.hub,
        "mosquitto:8883": f"127.0.0.1:{port}",
        "/run/secrets": stack.folder / "certs",
        "alertmanager:9093": stack.manager,
    }
    config = stack.copy("compose/hub.yaml", moves)
    hub = stack.enter_context(fabricmon("run", config, "--data-dir", stack.folder / "data"))
    # The ACL must stop an agent whose certificate is another host's.
    misnamed = fabricmon("agent", agent_config(stack, port, "gpu-002", certificate="gpu-003"))
    stack.enter_context(misnamed).until(lambda: "u'gpu-003'" in broker.log.read_text(), "a login")
    stack.enter_context(fabricmon("agent", agent_config(stack, port, "gpu-001", "gpu-001")))

    hub.until(lambda: prometheus.query("fabricmon_port_up"), "the agent's ports")
    hub.until(lambda: prometheus.query("fabricmon_agent_connected == 1"), "the agent's health")
    series = prometheus.query("count by (job, device, port) (fabricmon_port_up)")
    assert {(labels["job"], labels["device"], count) for labels, count in series} == {
        ("fabricmon", "gpu-001", 1)
    }
    assert get(f"http://{stack.hub}/api/v1/alerts") is None
    assert promtool_complaints(get(f"http://{stack.hub}/metrics").text) == ""

    # Panels that show 0 for what a site does not use would hide a misspelt name.
    wanted = [
        *expressions(DASHBOARDS["fabricmon-health"]),
        *(path.read_text() for path in RULE_FILES),
    ]
    names = set(re.findall(r"(?<![:\w])fabricmon_\w+\b(?!:)", " ".join(wanted)))
    unseen = names - set(prometheus.api("label/__name__/values"))
    assert {name for name in unseen if not name.startswith("fabricmon_alert_")} <= ONLY_IN_TROUBLE

    broker.process.terminate()
    broker.process.wait(60)
    assert b"fabricmon/default/status/gpu-001" in (stack.folder / "mosquitto.db").read_bytes()


@pytest.mark.parametrize("role", ["hub", "agent"])
def test_a_units_command_reports_readiness_and_feeds_the_watchdog(stack, role):
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read(DEPLOY / f"systemd/fabricmon-{role}.service")
    if role == "hub":
        own = f"{stack.hub}\nsysfs_root: {stack.folder}\ncollectors: {{rdma: {{}}}}"
        config = stack.copy("systemd/hub.yaml", {"127.0.0.1:9743": own})
    else:
        config = agent_config(stack, free_port(), "gpu-001", "gpu-001")
    command = unit["Service"]["ExecStart"].replace(f"/etc/fabricmon/{role}.yaml", str(config))

    systemd = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    address = f"fabricmon-test-{os.getpid()}-{role}"
    systemd.bind(f"\0{address}")
    systemd.settimeout(120)
    env = {"PATH": str(FABRICMON.parent), "NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "300000"}
    env["STATE_DIRECTORY"] = str(stack.folder / "state")
    service = stack.enter_context(Program(stack.folder / "log", *shlex.split(command), env=env))
    heard = set()
    while not heard >= {b"READY=1", b"WATCHDOG=1"}:
        heard.add(systemd.recv(1024))
    service.process.terminate()
    assert service.process.wait(60) == 0


def test_the_shipped_agent_config_gets_a_verdict_from_the_compose_stack(stack):
    port, front, certs = free_port(), f"127.0.0.1:{free_port()}", stack.folder / "certs"
    start_broker(stack, port)
    moves = {
        "0.0.0.0:9743": stack.hub,
        "mosquitto:8883": f"127.0.0.1:{port}",
        "/run/secrets": certs,
        PUSH: "",
    }
    config, data = stack.copy("compose/hub.yaml", moves), ("--data-dir", stack.folder / "data")
    hub = stack.enter_context(fabricmon("run", config, *data))
    moves = {
        "/tmp/": f"{stack.folder}/",
        "listen 9443": f"listen {front}",
        "fabricmon:9743": stack.hub,
        "/run/secrets": certs,
        "resolver 127.0.0.11 valid=10s;": "",
    }
    nginx = (need_tool("nginx"), "-e", "stderr", "-g", "daemon off; master_process off;")
    proxy = Program(stack.folder / "nginx.log", *nginx, "-c", stack.copy("nginx/nginx.conf", moves))
    stack.enter_context(proxy)
    agent = agent_config(stack, port, "gpu-001", "gpu-001")
    moved(agent.read_text(), agent, {"hub.example.com:9743": front})
    stack.enter_context(fabricmon("agent", agent))

    hub.until(lambda: get(f"http://{stack.hub}/readyz"), "the hub")
    create = ("token", "create", "gpu-001", "--role=ingest", "--host=gpu-001", "--config", config)
    token = run(str(FABRICMON), *create, *data).stdout
    (agent.parent / "token").write_text(token)

    def check():
        command = [FABRICMON, "check", "--config", agent, "--timeout=30", "--format=json"]
        return json.loads(subprocess.run(command, capture_output=True).stdout)

    proxy.until(lambda: check()["source"] == "daemon", "the hub's verdict")
    trust = ssl.create_default_context(cafile=certs / "ca.pem")
    assert get(f"http://{stack.hub}/metrics")
    for path in ("/metrics", "/api/v1/hosts/gpu-001/verdict"):
        assert get(f"https://{front}{path}", verify=trust) is None
