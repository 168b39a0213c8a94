"""The roll-out guide's own commands and configs, from the hub's certificate to the broker."""

import getpass
import os
import re
import ssl
import subprocess
from contextlib import ExitStack

import pytest

from tests.deploy.rig import DEPLOY, ROOT, Program, fabricmon, get, moved
from tests.support.daemon import FABRICMON
from tests.support.needs import free_port, need_tool
from tests.support.sysfs import FakeSysfs

pytestmark = pytest.mark.slow

GUIDE = (ROOT / "docs/guides/roll-out.md").read_text()


def test_the_guide_gives_a_fleet_with_tls_with_and_without_a_broker(tmp_path):
    etc, mosquitto, certs = tmp_path / "etc", tmp_path / "mosquitto", tmp_path / "deploy/certs"
    port, mqtt_port = free_port(), free_port()
    for folder in (etc, mosquitto, certs):
        folder.mkdir(parents=True)
    for name in ("make-certs.sh", "mosquitto"):
        (tmp_path / "deploy" / name).symlink_to(DEPLOY / name)
    moves = {
        "0.0.0.0:9743": f"127.0.0.1:{port}",
        "hub.example.com:9743": f"127.0.0.1:{port}",
        "hub.example.com:8883": f"127.0.0.1:{mqtt_port}",
        "hub.example.com": "127.0.0.1",
        "/etc/fabricmon": etc,
        "/etc/mosquitto": mosquitto,
        "/var/lib/mosquitto": mosquitto,
        "/var/lib/fabricmon-hub": tmp_path / "hub",
        " -g fabricmon": "",
        " -g mosquitto": "",
    }
    text = moved(GUIDE[GUIDE.index("## 2.") : GUIDE.index("## 6.")], tmp_path / "guide", moves)
    blocks = iter(re.findall(r"^```\w+\n(.*?)^```", text.read_text(), re.MULTILINE | re.DOTALL))
    env = {"PATH": f"{FABRICMON.parent}:{os.environ['PATH']}"}

    def shell(script, folder=tmp_path):
        """Run it as the guide's reader would, but leave the services to this test."""
        command = ["sh", "-ec", f"systemctl() {{ :; }}\n{script}"]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def add_to(name, lines):
        with (etc / name).open("a") as config:
            config.write(lines)

    def ask(path):
        trusted = ssl.create_default_context(cafile=etc / "ca.pem")
        headers = {"Authorization": f"Bearer {(certs / 'prometheus.token').read_text().strip()}"}
        answer = get(f"https://127.0.0.1:{port}{path}", verify=trusted, headers=headers)
        return answer.text if answer else ""

    with ExitStack() as stack:
        shell(next(blocks))
        add_to("hub.yaml", next(blocks))
        hub = fabricmon("run", etc / "hub.yaml", "--data-dir", tmp_path / "hub")
        stack.enter_context(hub).until(lambda: "https://" in hub.log.read_text(), "the hub")
        assert shell(next(blocks)).startswith(f"https://127.0.0.1:{port}/#/sign-in?token=")
        shell(next(blocks))

        sysfs = FakeSysfs(tmp_path / "sys", rails=2)
        add_to("agent.yaml", next(blocks))
        add_to("agent.yaml", f"host: gpu-001\ninterval: 1\nsysfs_root: {sysfs.root}\n")
        add_to("agent.yaml", "data_dir: spool\ncollectors: {rdma: {extended_counters: false}}\n")
        shell(next(blocks), certs)
        agent = stack.enter_context(fabricmon("agent", etc / "agent.yaml"))
        agent.until(lambda: '"ok"' in ask("/api/v1/hosts/gpu-001/verdict"), "readings by HTTPS")
        check = f"fabricmon check --config {etc}/agent.yaml --timeout 30 --format json"
        assert re.search(r'"source": ?"daemon"', shell(check))

        shell(next(blocks))
        listener = f"user {getpass.getuser()}\nlistener {mqtt_port} 127.0.0.1"
        config = mosquitto / "mosquitto.conf"
        moved(config.read_text(), config, {"listener 8883": listener})
        broker = Program(tmp_path / "broker.log", need_tool("mosquitto"), "-c", config)
        stack.enter_context(broker)
        add_to("hub.yaml", next(blocks))
        shell(f"kill -HUP {hub.process.pid}")
        shell(next(blocks), certs)
        add_to("agent.yaml", next(blocks))
        shell(f"kill -HUP {agent.process.pid}")
        broker.until(lambda: "u'gpu-001'" in broker.log.read_text(), "the agent's login")
        sysfs.set_counters("mlx5_0", symbol_error=7)
        counted = r'fabricmon_port_symbol_errors_total\{[^}]*"mlx5_0/1"\} 7'
        hub.until(lambda: re.search(counted, ask("/metrics")), "readings by MQTT")
        assert "fabricmon_ingest_broker_up 1" in ask("/metrics")
        assert next(blocks, None) is None
