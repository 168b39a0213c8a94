"""Each file of `deploy/`, before its own program's checker."""

import json
import os
import re
import shlex
import subprocess

import pytest
import yaml

from fabricmon.daemon.config import Config
from fabricmon.fleet.settings import AgentConfig
from fabricmon.util.config_file import load_config
from tests.dashboards.shipped import DASHBOARDS, RULE_FILES
from tests.deploy.rig import CHART, DEPLOY, ROOT, make_certs, moved, render_chart, run
from tests.support.daemon import FABRICMON
from tests.support.needs import free_port, need_tool
from tests.support.sysfs import FakeSysfs
from tests.support.tls import Authority

CONFIGS = sorted({*DEPLOY.glob("compose/*.yaml"), *DEPLOY.glob("systemd/*.yaml")})
CONFIGS.remove(DEPLOY / "compose/compose.yaml")


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: str(path.relative_to(DEPLOY)))
def test_each_config_loads_and_so_do_the_examples_in_its_comments(path, tmp_path):
    model = AgentConfig if path.name == "agent.yaml" else Config
    load_config(path, model)
    examples = "\n".join(re.findall(r"^# ( *[a-z_]+:.*)", path.read_text(), re.MULTILINE))
    (tmp_path / "token").write_text("secret")
    load_config(moved(examples, tmp_path / path.name, {}), model)


def test_alertmanager_accepts_its_config_and_pages_only_for_critical():
    config = DEPLOY / "alertmanager/alertmanager.yml"
    run("amtool", "check-config", config)
    for labels, receiver in (
        ("alert_id=1 severity=critical", "page"),
        ("alert_id=1 severity=warning", "ticket"),
        ("alertname=FabricmonDown severity=critical", "page"),
        ("alertname=FabricmonOverloaded severity=warning", "ticket"),
    ):
        routed = run(
            "amtool", "config", "routes", "test", f"--config.file={config}", *labels.split()
        )
        assert routed.stdout.strip() == receiver


@pytest.mark.parametrize(
    ("flags", "own"), [((), {"hub", "mosquitto", "verdicts"}), (("--profile", "demo"), {"demo"})]
)
def test_compose_runs_the_hub_or_the_demo(flags, own):
    config = run("docker-compose", *flags, "config", "--format=json", cwd=DEPLOY / "compose")
    services = json.loads(config.stdout)["services"]
    assert set(services) == own | {"prometheus", "alertmanager", "grafana"}
    for name, service in services.items():
        sources = [each["source"] for each in service["volumes"] if each["type"] == "bind"]
        assert all(map(os.path.exists, sources)), sources
        if name not in ("mosquitto", "verdicts"):
            assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}

    mounts = {each["target"]: each["source"] for each in services["grafana"]["volumes"]}
    provider = yaml.safe_load(
        (DEPLOY / "grafana/provisioning/dashboards/fabricmon.yaml").read_text()
    )
    assert mounts[provider["providers"][0]["options"]["path"]].endswith("_dashboards/dashboards")


def test_the_image_copies_all_that_the_wheel_needs_and_no_keys():
    copied = re.findall(r"^COPY (?!--)(.*) \S+$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    sources = set(" ".join(copied).split())
    ignored = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in ignored
    assert sources == {line[1:] for line in ignored if line.startswith("!")}
    assert all((ROOT / source).exists() for source in sources)


@pytest.mark.parametrize("name", ["hub", "agent"])
def test_systemd_accepts_the_unit_and_finds_it_confined(name):
    unit = DEPLOY / f"systemd/fabricmon-{name}.service"
    assert run("systemd-analyze", "verify", "--recursive-errors=no", unit).stderr == ""
    run("systemd-analyze", "security", "--offline=true", "--threshold=25", unit)


def test_certificates_are_for_their_names_and_roles_only(tmp_path):
    assert make_certs(tmp_path, "broker", "mq.example.com", "10.0.0.5").returncode == 0
    assert make_certs(tmp_path, "server", "hub.example.com").returncode == 0
    assert make_certs(tmp_path, "agent", "gpu-001", "gpu-002").returncode == 0

    def passes(name, *checks):
        command = [
            need_tool("openssl"),
            "verify",
            "-x509_strict",
            "-CAfile",
            "ca.pem",
            *checks,
            name,
        ]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0

    assert passes("fabricmon-broker.pem", "-verify_hostname", "mq.example.com")
    assert passes("fabricmon-broker.pem", "-verify_ip", "10.0.0.5")
    assert passes("fabricmon-server.pem", "-verify_hostname", "hub.example.com")
    assert not passes("fabricmon-server.pem", "-purpose", "sslclient")
    assert passes("gpu-002.pem", "-purpose", "sslclient")
    assert not passes("gpu-002.pem", "-purpose", "sslserver")
    assert (tmp_path / "ca.key").stat().st_mode & 0o077 == tmp_path.stat().st_mode & 0o077 == 0
    for bad in (
        ["agent"],
        ["agent", "../x"],
        ["agent", "ca"],
        ["agent", "fabricmon-hub"],
        ["x", "y"],
    ):
        assert make_certs(tmp_path, *bad).returncode == 2


def test_helm_accepts_the_chart():
    run("helm", "lint", "--strict", CHART)


def test_the_chart_holds_the_shipped_rules_and_dashboards():
    objects = render_chart()
    rules = [each["spec"] for (kind, _), each in objects.items() if kind == "PrometheusRule"]
    assert rules == [yaml.safe_load(path.read_text()) for path in RULE_FILES]
    boards = {
        name.removesuffix(".json"): json.loads(text)
        for each in objects.values()
        if each["metadata"]["labels"].get("grafana_dashboard") == "1"
        for name, text in each["data"].items()
    }
    assert boards == DASHBOARDS


@pytest.mark.parametrize(
    "settings",
    [
        (),
        ("hub.replicas=2", "hub.databaseSecret=db", "hub.tlsSecret=tls", "hub.impact=true"),
        ("existingTokenSecret=mine", "agent.infinibandDevices=true", "hub.config.interval=5"),
        ("agent.mlxlink=true", "agent.lldp=true"),
    ],
)
def test_the_charts_objects_fit_together_and_its_configs_load(settings, tmp_path):
    objects = render_chart(*settings)
    (tmp_path / "tokens").mkdir()
    for name in ("admin", "prometheus"):
        (tmp_path / "tokens" / name).write_text(name * 16)
    moved("postgresql://fabricmon@db/fabricmon", tmp_path / "database/url", {})

    for kind, role, model in (("Deployment", "hub", Config), ("DaemonSet", "agent", AgentConfig)):
        spec = next(each for (of, _), each in objects.items() if of == kind)["spec"]
        labels, pod = spec["template"]["metadata"]["labels"], spec["template"]["spec"]
        assert spec["selector"]["matchLabels"].items() <= labels.items()
        selected = objects["Service", "fabricmon"]["spec"]["selector"].items() <= labels.items()
        assert selected == (role == "hub")
        mounts = {each["name"]: each["mountPath"] for each in pod["containers"][0]["volumeMounts"]}
        assert set(mounts) == {volume["name"] for volume in pod["volumes"]}

        text = objects["ConfigMap", f"fabricmon-{role}"]["data"]["fabricmon.yaml"]
        for path in re.findall(r": (/(?:run|var/lib)/\S+)", text):
            assert path.startswith(tuple(mounts.values()))
        file = moved(text, tmp_path / "config.yaml", {"/run/fabricmon": tmp_path})
        # Under any other root, the rdma collector takes it for a copy and asks no port.
        assert str(load_config(file, model).sysfs_root) == "/sys"

    wanted = objects["ServiceMonitor", "fabricmon"]["spec"]["selector"]["matchLabels"]
    assert wanted.items() <= objects["Service", "fabricmon"]["metadata"]["labels"].items()


@pytest.mark.parametrize("settings", [(), ("hub.tlsSecret=tls", "hub.caConfigMap=authority")])
def test_the_charts_agents_use_tls_and_mount_no_secret(settings):
    objects = render_chart(*settings)
    pod = objects["DaemonSet", "fabricmon-agent"]["spec"]["template"]["spec"]
    assert "secret" not in json.dumps(pod["volumes"]).lower()
    config = yaml.safe_load(objects["ConfigMap", "fabricmon-agent"]["data"]["fabricmon.yaml"])
    assert config["hub"]["url"] == "https://fabricmon.net.svc:9743"
    [endpoint] = objects["ServiceMonitor", "fabricmon"]["spec"]["endpoints"]
    assert (endpoint["scheme"], endpoint["tlsConfig"]["serverName"]) == (
        "https",
        "fabricmon.net.svc",
    )
    assert endpoint["authorization"]["credentials"] == {
        "name": "fabricmon-tokens",
        "key": "prometheus",
    }


def test_the_chart_refuses_two_hubs_on_sqlite():
    with pytest.raises(AssertionError, match="hubs cannot share SQLite"):
        render_chart("hub.replicas=2")


def test_the_chart_refuses_to_keep_sqlite_in_the_pod():
    with pytest.raises(AssertionError, match="history would go with the pod"):
        render_chart("hub.storage.emptyDir=true")


@pytest.mark.parametrize(
    ("setting", "url"),
    [
        ("hub.config.notify.shadow=true", "https://localhost:9743"),
        ("hub.config.notify.external_url=https://noc.example.com", "https://noc.example.com"),
    ],
)
def test_the_charts_links_never_lead_to_the_name_of_a_pod(setting, url):
    text = render_chart(setting)["ConfigMap", "fabricmon-hub"]["data"]["fabricmon.yaml"]
    assert yaml.safe_load(text)["notify"]["external_url"] == url


@pytest.mark.parametrize(
    ("check", "reason", "status", "drained"),
    [
        ("echo OK", "none", 0, False),
        ("echo 'mlx5_2/1 flaps'; exit 1", "none", 1, True),
        ("echo 'mlx5_2/1 flaps'; exit 1", "new fan", 1, False),
        ("echo Traceback >&2; exit 1", "none", 0, False),
        ("exit 127", "none", 0, False),
    ],
)
def test_the_slurm_script_drains_only_on_a_verdict(tmp_path, check, reason, status, drained):
    calls = tmp_path / "calls"
    stand_ins = {"fabricmon": check, "sinfo": f"echo {reason}", "scontrol": f'echo "$@" >{calls}'}
    for name, line in stand_ins.items():
        moved(f"#!/bin/sh\n{line}\n", tmp_path / name, {}).chmod(0o755)
    text = (DEPLOY / "slurm/fabricmon-check.sh").read_text()
    script = moved(text, tmp_path / "script", {"/opt/fabricmon/bin": tmp_path})
    assert subprocess.run(["sh", script], env={"SLURMD_NODENAME": "gpu-1"}).returncode == status
    assert calls.exists() == drained
    if drained:
        told = "update NodeName=gpu-1 State=DRAIN Reason=fabricmon: mlx5_2/1 flaps\n"
        assert calls.read_text() == told


def example_checks():
    monitor = json.loads((DEPLOY / "node-problem-detector/fabricmon-monitor.json").read_text())
    yield monitor["rules"][0]["args"]
    for name in ("fabricmon-check.sh", "nhc.conf"):
        text = (DEPLOY / "slurm" / name).read_text().replace("\\\n", "")
        yield shlex.split(re.search(r"fabricmon (check --[^)\n]*)", text)[1])


@pytest.mark.slow
@pytest.mark.parametrize("arguments", list(example_checks()), ids=["npd", "slurm", "nhc"])
def test_the_examples_commands_pass_a_sound_host_and_fail_one_with_a_dead_port(arguments, tmp_path):
    sysfs = FakeSysfs(tmp_path)
    config = (DEPLOY / "systemd/agent.yaml").read_text() + f"sysfs_root: {sysfs.root}\n"
    hub = f"https://127.0.0.1:{free_port()}"
    moves = {"https://hub.example.com:9743": hub, "ca.pem": Authority(tmp_path).cert}
    paths = {
        "/etc/fabricmon/agent.yaml": moved(config, tmp_path / "agent.yaml", moves),
        "/var/lib/fabricmon-check": tmp_path / "state",
    }
    command = [FABRICMON, *(paths.get(each, each) for each in arguments)]
    assert subprocess.run([*command, "--local"]).returncode == 0
    (sysfs.root / "class/infiniband/mlx5_0/ports/1/state").write_text("1: DOWN\n")
    assert subprocess.run([*command, "--local"]).returncode == 1
    alone = subprocess.run([*command, "--format=slurm"], capture_output=True, text=True)
    assert (alone.returncode, f"not drained: no verdict from {hub}" in alone.stdout) == (0, True)
