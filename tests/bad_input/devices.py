"""What devices, the kernel and other programs answer: a sound sample of each, and what reads it."""

import json
import struct

import msgspec
from google.protobuf.message import DecodeError
from pygnmi.spec.v080.gnmi_pb2 import Notification, TypedValue

from fabricmon.features.jobs.slurm import parse_jobs
from fabricmon.model.reading import PortReading, Subnet
from fabricmon_collectors.ethtool import queries
from fabricmon_collectors.ethtool.links import parse_link
from fabricmon_collectors.ethtool.lldp import parse_neighbours
from fabricmon_collectors.host import netlink
from fabricmon_collectors.ib_fabric import attributes, counters, inventory
from fabricmon_collectors.rdma import device, pcie
from fabricmon_collectors.snmp.traps import _v3_header
from fabricmon_collectors.ufm.readings import to_readings
from fabricmon_collectors.ufm.table import read_table
from tests.bad_input.fit import text_of, use, use_port
from tests.collectors.ethtool.test_kernel_replies import dcb_reply
from tests.collectors.gnmi import leaves
from tests.collectors.gnmi.rig import Timeline
from tests.collectors.ufm import test_ufm as ufm
from tests.support.gnmi import notification

LLDP = {
    "chassis": {"leaf": {"id": {"type": "mac", "value": "02:00:00:00:00:01"}}},
    "port": {"id": {"type": "ifname", "value": "swp1"}, "descr": "to gpu-1"},
}
JOB = "7|acme|ann|train|1767225600|N/A|RUNNING|{}|5|cpu=8|N/A|gres:gpu:8|N/A|llm|\n"
V3_TRAP = bytes.fromhex(
    "3044 020103 300e 020101 020300ffe3 040100 020103"  # version and header
    "041c 301a 04098000000001020304 05 020101 020102 04036e6f63 0400 0400"  # engine, clock, user
    "3011 0400 0400 a70b 020101 020100 020100 3000"
)
INTERFACE = {
    "state": {"oper-status": "UP", "mtu": 9216, "counters": {"in-octets": "7", "in-errors": 2}},
    "ethernet": {"state": {"port-speed": "SPEED_400GB", "mac-address": "02:00:00:00:00:01"}},
}


def from_lldp(path):
    peers = parse_neighbours(text_of(path)).values()
    return [use_port(PortReading(name="ens1", peer=peer)) for peer in peers]


def from_gnmi(*notifications):
    timeline = Timeline()
    readings = timeline.feed(0, leaves.PLUGGED, leaves.UP, *notifications)
    return use(readings + timeline.sampler.flush())


def from_gnmi_json(path):
    value = TypedValue(json_ietf_val=path.read_bytes())
    return from_gnmi(notification(leaves.interface("e1", ""), {"": value}))


def from_protobuf(path):
    try:
        return from_gnmi(Notification.FromString(path.read_bytes()))
    except DecodeError:  # gRPC would not have handed it over
        return None


def from_sysfs(path):
    state, rate, pcie_speed, pcie_width, *_ = path.read_bytes().split(b"\n") + [b""] * 3
    speed, width = device.parse_rate(rate)
    values = {
        "pcie_transfers_per_second": pcie.parse_pcie_speed(pcie_speed),
        "pcie_lanes": pcie.parse_pcie_width(pcie_width),
    }
    known = {signal: value for signal, value in values.items() if value is not None}
    state = device.parse_state(state)
    return use_port(PortReading(name="p", state=state, speed_bps=speed, width=width, values=known))


def from_squeue(text):
    return msgspec.json.decode(msgspec.json.encode(parse_jobs(text, "|", "account")))


def from_netlink_frames(path):
    bodies = [body for _, _, body in netlink.messages(path.read_bytes())]
    return [dict(netlink.attributes(body, 4)) for body in bodies]


def frame(body):
    return struct.pack("=IHHII", 16 + len(body), 78, 0, 1, 0) + body


REPLIES = {
    "ufm": (
        ufm.csv_of(ufm.SWITCH, ufm.HOST),
        lambda path: use(to_readings(read_table(text_of(path)), {}, False, ufm.NOW)),
    ),
    "lldpctl": (json.dumps({"lldp": {"interface": [{"ens1": LLDP}]}}), from_lldp),
    "sysfs": ("4: ACTIVE\n400 Gb/sec (4X NDR)\n32.0 GT/s PCIe\n16\n", from_sysfs),
    "netlink frames": (frame(dcb_reply(8, apps=[(5, 3, 26)])) * 2, from_netlink_frames),
    "SNMPv3 trap": (V3_TRAP, lambda path: _v3_header(path.read_bytes())[1]),
    "gNMI, JSON": (json.dumps(INTERFACE), from_gnmi_json),
    "gNMI, optics": (leaves.lane(1, -2.5).SerializeToString(), from_protobuf),
    "gNMI, LLDP": (
        leaves.neighbour(1, system_name="spine", port_id="swp1").SerializeToString(),
        from_protobuf,
    ),
    "squeue": (JOB.format("gpu-[001-004,9]"), lambda path: from_squeue(text_of(path))),
    "Slurm host list": (
        "gpu-[001-004,9],rack[1-2]n[01-03],login",
        lambda path: from_squeue(JOB.format(text_of(path))),
    ),
}


# Below, the length of a reply is fixed by its query or by the kernel's headers, and any content
# may come. `take(n)` gives n bytes of it.


def port_counters(take):
    offered = counters.decode_capabilities(take(8))
    [(values, saturated)] = offered.decode([take(query[3]) for query in offered.queries((1,))])
    use_port(PortReading(name="1", values=values, saturated=saturated))


def port_status(take):
    info = take(attributes.port_info(1)[3])
    found = attributes.decode_status(info, attributes.decode_features(take(len(info))))
    attributes.decode_lids(info)
    mode = attributes.decode_fec_mode(take(attributes.fec_mode(1)[3])) or "none"
    reply = take(counters.fec_query(1)[3])
    values, full = counters.decode_fec(reply, mode != "firecode", found.width or 4, found.speed)
    use_port(
        PortReading(name="1", state=found.state, width=found.width, values=values, saturated=full)
    )


def node_facts(take):
    attributes.decode_node_info(take(attributes.NODE_INFO[3]))
    keys = attributes.decode_pkeys(take(attributes.pkey_block(0)[3]))
    manager = attributes.decode_manager(take(attributes.MANAGER_INFO[3]), None)
    use_port(
        PortReading(name="1", info={"pkeys": keys}),
        subnet=Subnet(name="subnet", managers=(manager,)),
        info=inventory.decode_firmware(take(inventory.GENERAL_INFO[3]), 0),
    )


def link_and_dcb(take):
    sizes = {1: 6, 3: 16, 4: 4, 10: 4, 18: 24, 23: 200, 48: 4, 54: 6}  # by IFLA_ number
    found = b"".join(netlink.attribute(kind, take(size)) for kind, size in sizes.items())
    link = parse_link(take(16) + found)
    trust = netlink.attribute(11, netlink.attribute(1, take(1)))
    apps = list(struct.iter_unpack("=BBH", take(12)))
    info = queries.parse_dcb(dcb_reply(take(1)[0], apps, trust), "mlx5_core")
    values = link.traffic | link.errors
    use_port(PortReading(name="p", state=link.state, mac=link.own_mac, values=values, info=info))


LAYOUTS = [port_counters, port_status, node_facts, link_and_dcb]
