"""Files that people write or save: for each kind, a sound sample and what reads it."""

import json
from pathlib import Path

from fabricmon.collect.recording import read_recording
from fabricmon.collect.saved_output import read_saved
from fabricmon.daemon.config import Config
from fabricmon.detect.engine import EngineSettings
from fabricmon.fabric.plans.cable_list import write_table
from fabricmon.fabric.plans.loader import read_plan
from fabricmon.fabric.plans.locations import read_locations
from fabricmon.features.audit.files import Contents, read_files, subjects_of
from fabricmon.features.audit.render import report_lines, report_page
from fabricmon.features.audit.report import decode_report, to_json
from fabricmon.features.audit.runner import run_audit
from fabricmon.features.audit.settings import AuditSettings
from fabricmon.features.audit.site import SiteIntent
from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.util.config_file import load_config
from fabricmon.util.files import read_text
from fabricmon_collectors import gnmi, snmp
from fabricmon_collectors.ib_fabric.naming import read_name_map
from fabricmon_collectors.snmp.settings import SnmpSettings, TargetsFile
from tests.bad_input.fit import NOW, use
from tests.collectors.ib_fabric.test_discovery import FULL
from tests.collectors.snmp.test_walks import WITH_MIBS
from tests.features.audit.logs import nccl, perftest
from tests.support import saved
from tests.support.optics import mlxlink_json, module_text
from tests.support.snmp_switch import ARISTA_PFC, SwitchMib

CONFIG = """\
fabric: pod-a
interval: 10s
listen: "127.0.0.1:9743"
data_dir: data
collectors:
  rdma: &host {exclude: [mlx5_8], timeout: 2}
  ethtool: {<<: *host, interfaces: ["ens*"]}
  ib_fabric: {m_key: "0x10", window: 8, skip_switches: [leaf]}
  snmp:
    targets: [{name: leaf, address: "127.0.0.1:161", community: public}]
  gnmi: {targets: [{name: spine, address: "127.0.0.1:9339", plaintext: true}]}
  ufm: {url: "http://127.0.0.1:9001/csv/metrics"}
mqtt: {url: "mqtt://127.0.0.1:1883", username: hub, password: {env: PATH}}
rules: {link_flap: {warning_drops: 2, warning_window: 24h}, pause_storm: {share: 0.9}}
rails: {ports: {"gpu-*:mlx5_0/1": 0}}
api: {tokens: [{name: noc, role: viewer, token: "0123456789abcdef"}], hosts: [hub.example]}
history: {url: "postgresql://hub@127.0.0.1/history", retention: 400d}
notify: {webhook: [{url: "http://127.0.0.1:8080/hook", secret: whsec_AAAA, headers: {A: b}}]}
impact: {slurm: {conf: slurm.conf}, drain: {max_share: 0.1}}
"""
CRITERIA = """\
oversubscription: {leaf: "2:1"}
link_speed: {nic_gbps: 400}
lossless_config: {pfc_priorities: [3], dscp_map: {26: 3}, mtu: 9000}
firmware: {versions: {MT_0000000838: "28.39.*"}}
subnet: {pkeys: ["0x8001"]}
link_health: {ber: 1e-14, confidence: 0.95}
collectives: {line_rate_gbps: 400, targets: [{test: all_reduce, size: 8GiB, share: 0.9}]}
"""
PLAN = """\
device_a,port_a,device_b,port_b,speed,label,rack_a,unit_a
gpu-001,mlx5_0,leaf-01,swp1,400G,C-0001,R07,12
gpu-001,mlx5_1/1,leaf-02,IB1/14,NDR,C-0002,R07,12
"""
NETBOX = """\
side_a_device,side_a_type,side_a_name,side_b_device,side_b_type,side_b_name,status,label
leaf-01,dcim.interface,swp1,gpu-001,dcim.interface,mlx5_0,connected,C1
pp-1,dcim.frontport,1,leaf-01,dcim.interface,swp5,connected,C3
"""
DOT = 'graph G {\n/* c */ node [shape=box];\n"leaf-01":swp1 -- "gpu-001":"mlx5_0" [a="b"];\n}\n'
LOCATIONS = "device,port,rack,unit,panel,cable\ngpu-001,,R07,12,,\nleaf-01,swp1,R01,40,1/1,C-1\n"
TARGETS = '- targets: ["127.0.0.1:161"]\n  labels: {name: leaf, profile: arista, fabric: a}\n'


def recording():
    """Both ends of a link that flaps, with every optional key, over three sweeps."""
    lines = []
    for sweep in range(3):
        time = NOW + 10 * sweep
        values = {"tx_bytes": 10**10 * sweep, "link_downs": 2 * sweep, "symbol_errors": 9 * sweep}
        values |= {"pfc_rx_seconds": {"3": 9.5 * sweep}, "optic_rx_dbm": {"1": -2.5, "2": -40}}
        nic = {"name": "mlx5_0/1", "link_layer": "ethernet", "state": "up", "speed_bps": 4e11}
        nic |= {"width": 4, "rail": 0, "guid": "0xb1", "aliases": ["ens1"], "down_times": [time]}
        nic |= {"values": values, "saturated": ["rx_errors"], "wraps": ["symbol_errors"]}
        nic |= {"peer": {"device": "leaf", "port": "swp1"}, "info": {"mtu": "9000", "fec": "rs"}}
        port = {"name": "swp1", "mac": "02:00:00:00:00:01", "values": {"rx_bytes": 10**10 * sweep}}
        subnet = {"name": "a", "managers": [{"guid": "0xa0", "device": "leaf", "state": "master"}]}
        head = {"v": 1, "time": time, "source": "s", "fabric": "pod", "interval": 10}
        host = {"device": "gpu", "kind": "host", "boot_id": "7f", "stream": "a", "seq": sweep}
        switch = {"device": "leaf", "kind": "switch", "rank": 1, "subnet": subnet}
        lines += [head | host | {"ports": [nic]}, head | switch | {"ports": [port]}]
    return "".join(json.dumps(line) + "\n" for line in lines)


def snmprec():
    mib = SwitchMib("arista", ports=["Ethernet1"])
    mib.neighbour("0.1.1", "spine-1", b"\2\0\0\0\0\7", "ens1")
    mib.sensor(7, "DOM RX Power Sensor for Ethernet1", 6, 1000)
    mib.counter(f"{ARISTA_PFC}.2.1.3", 12)
    return mib.snmprec()


def own_profile(package, name):
    """A built-in profile under another name, as a user would start one."""
    text = (Path(package.__file__).with_name("profiles") / f"{name}.yaml").read_text()
    lines = text.splitlines(keepends=True)
    return "".join(line for line in lines if not line.lstrip().startswith("#"))


def with_collector(path, name, settings):
    config = path.with_name("config.yaml")
    config.write_text(json.dumps({"collectors": {name: settings}}))
    return load_config(config, Config).collectors[name]


def from_saved(path):
    return use(read_saved(path)[1].readings)


def from_targets(path):
    file = TargetsFile(path, SnmpSettings(community="public", targets_file=path), ["arista"])
    file.refresh()
    return file.targets


def shown(report):
    assert all(str(line).isprintable() for line in report_lines(report, everything=True))
    return report_page(report) and to_json(report)


def audit(contents, site):
    subjects = subjects_of(contents, EngineSettings(), site)
    return run_audit(subjects, contents.runs, site.criteria, now=NOW, sources=[])


def small_fabric():
    return Contents(Simulation([Pod("pod", hosts=2, rails=1, spines=1, spare_ports=0)]).step())


def audited(path):
    criteria = AuditSettings.model_validate({"collectives": {"line_rate_gbps": 400}})
    return shown(audit(read_files([path]), SiteIntent(criteria)))


def judged_by(path):
    return to_json(audit(small_fabric(), SiteIntent(load_config(path, AuditSettings))))


def from_plan(path):
    return write_table(read_plan(path).links)


FILES = {
    "config": (CONFIG, lambda path: load_config(path, Config)),
    "criteria": (CRITERIA, judged_by),
    "plan, CSV": (PLAN, from_plan),
    "plan, NetBox": (NETBOX, from_plan),
    "plan, DOT": (DOT, from_plan),
    "plan, ibnetdiscover": (FULL, from_plan),
    "locations": (LOCATIONS, read_locations),
    "node name map": ('# names\n0x00a0 "leaf-1"\n0xb0 "node 1"\n', lambda p: read_name_map(p)[0]),
    "SNMP targets": (TARGETS, from_targets),
    "SNMP profile": (
        own_profile(snmp, "junos"),
        lambda path: with_collector(path, "snmp", {"profiles": {"own": {"file": str(path)}}}),
    ),
    "gNMI profile": (
        own_profile(gnmi, "cumulus"),
        lambda path: with_collector(path, "gnmi", {"profiles": {"own": {"file": str(path)}}}),
    ),
    "recording": (
        recording(),
        lambda path: use(list(read_recording(path, lambda number, fault: None)), show=False),
    ),
    "recording, audited": (recording(), audited),
    "ibnetdiscover": (FULL, from_saved),
    "ibnetdiscover, audited": (FULL, audited),
    "iblinkinfo": (saved.IBLINKINFO, from_saved),
    "ibqueryerrors": (saved.IBQUERYERRORS, from_saved),
    "perfquery": (saved.PERFQUERY, from_saved),
    "ibstat": (saved.IBSTAT, from_saved),
    "ethtool -S": (saved.ETHTOOL_S, from_saved),
    "ethtool -m, SFP": (module_text("sfp-sr"), from_saved),
    "ethtool -m, QSFP": (module_text("qsfp28-sr4"), from_saved),
    "ethtool -m, CMIS": (module_text("cmis-dr4"), from_saved),
    "rdma statistic": (saved.RDMA, from_saved),
    "rdma statistic -j": ('[{"ifname": "mlx5_0", "port": 1, "np_cnp_sent": 4}]', from_saved),
    "mlxlink": (mlxlink_json(histogram=[("[0]", "100"), ("[1:2]", "7")]), from_saved),
    "mlnx_qos": (saved.MLNX_QOS, from_saved),
    "snmpwalk": (WITH_MIBS, from_saved),
    "snmprec": (snmprec(), from_saved),
    "nccl-tests": (nccl({2**30: 300, 2**33: 360}, local=1), audited),
    "perftest": (perftest(390), audited),
    "audit report": (
        to_json(audit(small_fabric(), SiteIntent(AuditSettings()))),
        lambda path: shown(decode_report(read_text(path), "report")),
    ),
}
