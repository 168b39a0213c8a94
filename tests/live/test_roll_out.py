"""The roll-out guide's own commands and configs, from the hub's certificate to the broker."""

import getpass
import os
import re
import shutil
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
    host, tools = tmp_path / "hosts/gpu-001", tmp_path / "bin"
    port, mqtt_port = free_port(), free_port()
    for folder in (etc, mosquitto, certs, host, tools):
        folder.mkdir(parents=True)
    for name in ("make-certs.sh", "mosquitto"):
        (tmp_path / "deploy" / name).symlink_to(DEPLOY / name)
    in_script = {"0.0.0.0:9743": f"127.0.0.1:{port}", "/var/lib/fabricmon-hub": tmp_path / "hub"}
    everywhere = {"/etc/fabricmon": etc, " -g fabricmon": ""}
    script = (DEPLOY / "set-up-hub.sh").read_text()
    moved(script, tmp_path / "deploy/set-up-hub.sh", in_script | everywhere).chmod(0o755)
    # The services are left to this test. Only gpu-001 has its folder, so gpu-002 fails.
    for name, body in (("systemctl", ":"), ("ssh", 'host=$1 exec sh -c "$2"')):
        (tools / name).write_text(f"#!/bin/sh\n{body}\n")
        (tools / name).chmod(0o755)
    moves = {
        "hub.example.com:9743": f"127.0.0.1:{port}",
        "hub.example.com:8883": f"127.0.0.1:{mqtt_port}",
        "hub.example.com": "127.0.0.1",
        "tar -C /etc/fabricmon": "tar -C hosts/$host",
        "/etc/fabricmon/agent.": f"{host}/agent.",
        "/etc/mosquitto": mosquitto,
        "/var/lib/mosquitto": mosquitto,
        " --group fabricmon": "",
        " -g mosquitto": "",
    }
    steps = GUIDE[GUIDE.index("## 2.") : GUIDE.index("## With Compose")]
    text = moved(steps, tmp_path / "guide", moves | everywhere).read_text()
    blocks = iter(re.findall(r"^ *```\w+\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL))
    env = {"PATH": f"{tools}:{FABRICMON.parent}:{os.environ['PATH']}"}

    def shell(script, folder=tmp_path, status=0):
        done = subprocess.run(
            ["sh", "-ec", script], cwd=folder, env=os.environ | env, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr * bool(status)

    def add_to(path, lines):
        with path.open("a") as config:
            config.write(lines)

    def ask(path):
        trusted = ssl.create_default_context(cafile=etc / "ca.pem")
        headers = {"Authorization": f"Bearer {viewer}"}
        answer = get(f"https://127.0.0.1:{port}{path}", verify=trusted, headers=headers)
        return answer.text if answer else ""

    with ExitStack() as stack:
        exported = shell(next(blocks) + "env | grep ^FABRICMON_")
        env |= dict(line.split("=", 1) for line in exported.splitlines())
        hub = stack.enter_context(fabricmon("run", etc / "hub.yaml"))
        hub.until(lambda: "https://" in hub.log.read_text(), "the hub")

        shell(next(blocks), status=2)  # of the last host's tar
        assert [each.name for each in (tmp_path / "agents").iterdir()] == ["gpu-002"]
        assert (host / "agent.yaml").stat().st_mode & 0o777 == 0o640
        sysfs = FakeSysfs(tmp_path / "sys", rails=2)
        add_to(host / "agent.yaml", f"interval: 1\nsysfs_root: {sysfs.root}\ndata_dir: spool\n")
        add_to(host / "agent.yaml", "collectors: {rdma: {extended_counters: false}}\n")
        agent = stack.enter_context(fabricmon("agent", host / "agent.yaml"))
        show, viewer = next(blocks), shell(next(blocks)).strip()
        agent.until(lambda: '"ok"' in ask("/api/v1/hosts/gpu-001/verdict"), "readings by HTTPS")
        shown = shell(show)
        assert re.search(r"default +gpu-001 +online", shown)
        assert f"https://127.0.0.1:{port}/#/sign-in?token=" in shown
        check = f"fabricmon check --config {host}/agent.yaml --timeout 30 --format json"
        assert re.search(r'"source": ?"daemon"', shell(check))
        doctor = shell(f"fabricmon doctor --config {etc}/hub.yaml")
        assert "optic_degraded is blind on 2 of 2 ports, of 1 host (gpu-001)" in doctor

        shell(next(blocks))
        listener = f"user {getpass.getuser()}\nlistener {mqtt_port} 127.0.0.1"
        config = mosquitto / "mosquitto.conf"
        moved(config.read_text(), config, {"listener 8883": listener})
        broker = Program(tmp_path / "broker.log", need_tool("mosquitto"), "-c", config)
        stack.enter_context(broker)
        add_to(etc / "hub.yaml", next(blocks))
        shell(f"kill -HUP {hub.process.pid}")
        shell(next(blocks), certs)
        add_to(host / "agent.yaml", next(blocks))
        shell(f"kill -HUP {agent.process.pid}")
        broker.until(lambda: "u'gpu-001'" in broker.log.read_text(), "the agent's login")
        sysfs.set_counters("mlx5_0", symbol_error=7)
        counted = r'fabricmon_port_symbol_errors_total\{[^}]*"mlx5_0/1"\} 7'
        hub.until(lambda: re.search(counted, ask("/metrics")), "readings by MQTT")
        assert "fabricmon_ingest_broker_up 1" in ask("/metrics")
        assert next(blocks, None) is None

    # A second run renews the certificate, but never with an authority that agents do not know.
    config, certificate = (etc / "hub.yaml").read_text(), etc / "fabricmon-server.pem"
    before = certificate.read_text()
    shell("deploy/set-up-hub.sh 127.0.0.1")
    assert certificate.read_text() != before and (etc / "hub.yaml").read_text() == config
    shutil.rmtree(certs)
    assert "is not the authority" in shell("deploy/set-up-hub.sh 127.0.0.1", status=2)
