"""The real node_exporter and snmp_exporter, scraped by the real Prometheus, with no agent."""

import json
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from fabricmon_collectors.snmp.mib import OIDS
from tests.support.commands import fabricmon
from tests.support.daemon import DaemonProcess
from tests.support.needs import free_port, need_tool, wait_for
from tests.support.prometheus import Prometheus
from tests.support.snmp_agent import Agent, Agents
from tests.support.snmp_switch import SwitchMib
from tests.support.sysfs import FakeSysfs

pytestmark = pytest.mark.slow


def if_mib():
    """A module like the `if_mib` of snmp_exporter's own config, which Debian does not ship."""
    by_port = {
        "indexes": [{"labelname": "ifIndex", "type": "gauge"}],
        "lookups": [
            {
                "labels": ["ifIndex"],
                "labelname": "ifName",
                "oid": OIDS["ifName"],
                "type": "DisplayString",
            }
        ],
    }
    kinds = {
        "gauge": ("ifType", "ifAdminStatus", "ifOperStatus", "ifLastChange", "ifHighSpeed"),
        "counter": ("ifHCInOctets", "ifHCOutOctets", "ifInErrors", "ifOutDiscards"),
    }
    metrics = [
        {"name": name, "oid": OIDS[name], "type": kind} | by_port
        for kind, names in kinds.items()
        for name in names
    ]
    walk = [OIDS["ifName"], *(metric["oid"] for metric in metrics)]
    return {"version": 2, "auth": {"community": "public"}, "walk": walk, "metrics": metrics}


def serve(stack, program, *flags):
    address = f"127.0.0.1:{free_port()}"
    command = [need_tool(program), f"--web.listen-address={address}", *flags]
    stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)
    return address


def job(name, address, instance, **more):
    targets = [{"targets": [address], "labels": {"instance": instance}}]
    return {"job_name": name, "static_configs": targets} | more


def test_a_flap_arrives_as_one_alert_live_and_by_backtest(tmp_path):
    host, switch = FakeSysfs(tmp_path / "sys", rails=2), SwitchMib()
    (tmp_path / "snmp.yml").write_text(yaml.safe_dump({"if_mib": if_mib()}))
    plan = tmp_path / "plan.csv"
    plan.write_text("a_device,a_port,b_device,b_port\ngpu-1,mlx5_1/1,leaf-1,Ethernet2\n")
    with ExitStack() as stack:
        agents = Agents()
        agent = agents.add(Agent(switch))
        stack.enter_context(agents)
        collectors = "--collector.disable-defaults", "--collector.infiniband", "--collector.stat"
        node = serve(stack, "prometheus-node-exporter", f"--path.sysfs={host.root}", *collectors)
        snmp = serve(stack, "prometheus-snmp-exporter", f"--config.file={tmp_path}/snmp.yml")
        hub = DaemonProcess(
            tmp_path / "hub", interval=1, host="gpu-1", topology={"plan": str(plan)}
        )
        asked = {"module": ["if_mib"], "target": [agent.address]}
        jobs = [
            job("node", node, "gpu-1:9100"),
            job("snmp", snmp, "leaf-1", metrics_path="/snmp", params=asked),
            job("fabricmon", hub.config["listen"], "hub"),
        ]
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
        prometheus = stack.enter_context(
            Prometheus(tmp_path, config_file=tmp_path / "prometheus.yml")
        )
        url = f"http://{prometheus.address}"
        hub.configure(collectors={"prometheus": {"url": url}})
        stack.enter_context(hub)

        def drops():
            rows = hub.request("GET", "/api/v1/reports/errors", params={"device": "gpu-1"}).json()
            return sum(row["errors"].get("link_downs", 0) for row in rows["rows"])

        def drop(number):
            host.set_counters("mlx5_1", link_downed=number)
            switch.link(2, up=True, changed=1000 * number)
            wait_for(lambda: prometheus.query(f"ifLastChange == {1000 * number}"), "a scrape")
            wait_for(lambda: drops() >= number, "the drop to be counted")

        wait_for(
            lambda: len(prometheus.query("fabricmon_port_up")) == 4, "the hub to see the ports"
        )
        for number in (1, 2, 3):
            drop(number)
        wait_for(lambda: hub.alerts(severity="critical"), "the alert")
        live = hub.alerts()
        assert drops() == 3

        # The host's own collector takes over, and counts nothing twice.
        hub.stop()
        hub.configure(
            collectors={"prometheus": {"url": url}, "rdma": {}}, sysfs_root=str(host.root)
        )
        hub.start()
        drop(4)
        seen = "min_over_time(fabricmon_port_link_downs_total[4s]) == 4"
        wait_for(lambda: prometheus.query(seen), "both sources to have read it")
        assert drops() == 4 and len(hub.alerts()) == 1
        hub.stop()

        options = "--from", "10m", "--plan", plan, "--format", "json"
        past = json.loads(fabricmon("backtest", "--prometheus", url, *options, check=True).stdout)
    # The hub's own metrics had a gap while it restarted.
    found = [each for each in past["alerts"] if "readings from fabricmon" not in each["summary"]]
    for (alert,) in (live, found):
        assert (alert["kind"], alert["severity"]) == ("link_flap", "critical")
        assert alert["culprit"] == {"device": "gpu-1", "port": "mlx5_1/1"}
        assert alert["far_end"] == {"device": "leaf-1", "port": "Ethernet2"}
    assert past["worst_links"][0]["errors"] == {"link_downs": 4}
    covered = {each["exporter"]: each["ports"] for each in past["exporters"]}
    assert covered == {"node_exporter": 2, "snmp_exporter": 2, "fabricmon": 4}
