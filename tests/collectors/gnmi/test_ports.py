"""States, optics, neighbours and deletes."""

import math

import pytest
from pygnmi.spec.v080.gnmi_pb2 import ScalarArray, TypedValue

from fabricmon.model.reading import Peer
from tests.collectors.gnmi.leaves import COUNTERS, MODULE, PLUGGED, UP, lane, neighbour, port, queue
from tests.collectors.gnmi.rig import Timeline, interface
from tests.support.gnmi import notification
from tests.support.gnmi_captures import sonic


def test_queues_by_name():
    marks = queue("no-loss", ecn_marked_pkts=7)
    assert port(marks, profile="junos").values == {"ecn_marked_tx_packets": {"4": 7}}
    timeline = Timeline()
    assert timeline.at(0, marks) == {}
    assert "'no-loss' is not a number" in timeline.sampler.first_problem


@pytest.mark.parametrize(
    ("admin", "oper", "expected"),
    [
        ("UP", "UP", "up"),
        ("UP", "LOWER_LAYER_DOWN", "down"),
        ("UP", "NOT_PRESENT", "down"),
        ("UP", "DORMANT", "init"),
        ("UP", "UNKNOWN", None),
        ("DOWN", "DOWN", "admin_down"),
    ],
)
def test_states(admin, oper, expected):
    leaves = {"admin-status": admin, "oper-status": oper}
    assert port(notification(interface("e1"), leaves)).state == expected


def test_packets_are_summed_only_where_the_switch_has_no_total():
    parts = notification(COUNTERS, {f"in-{kind}cast-pkts": 2 for kind in ("uni", "multi", "broad")})
    assert port(parts).values["rx_packets"] == 6
    assert port(parts, notification(COUNTERS, {"in-pkts": 7})).values["rx_packets"] == 7


def test_dark_unused_and_unsupported_lanes_stay_distinct():
    unused = lane(3, -40.0, -40.0, 0.0)
    values = port(PLUGGED, lane(0, 0.0), lane(1, -math.inf), lane(2, "NA"), unused).values
    assert values["optic_rx_dbm"] == {"1": 0, "2": -40}
    assert list(values["optic_tx_dbm"]) == ["1", "2", "3"]


def test_a_breakout_port_gets_its_own_lanes():
    channels = ScalarArray(element=[TypedValue(uint_val=2), TypedValue(uint_val=3)])
    split = notification(interface("e1"), {"physical-channel": TypedValue(leaflist_val=channels)})
    values = port(PLUGGED, split, *(lane(n, -float(n)) for n in range(4))).values
    assert values["optic_rx_dbm"] == {"3": -2, "4": -3}


def test_an_empty_cage_has_no_optics():
    empty = notification(f"{MODULE}/transceiver/state", {"present": "NOT_PRESENT"})
    assert port(PLUGGED, lane(0, -40.0), empty).values == {}


def test_optics_last_between_slow_samples_but_not_for_ever():
    timeline = Timeline()
    timeline.at(0, PLUGGED, lane(0, -2.0), stream=timeline.slow)
    assert timeline.at(50, UP)["e1"].values["optic_rx_dbm"] == {"1": -2}
    assert timeline.at(190, UP)["e1"].values == {}


MAC = "02:00:00:aa:00:02"


@pytest.mark.parametrize(
    ("leaves", "expected"),
    [
        (
            {"system_name": "gpu-003", "port_id": "0200.00AA.0002", "port_description": "ens2np0"},
            Peer(device="gpu-003", port="ens2np0", mac=MAC, aliases=(MAC,)),
        ),
        (
            {"system_name": "gpu-003", "port_id": MAC, "port_description": "Some NIC, 400G"},
            Peer(device="gpu-003", port=MAC, mac=MAC),
        ),
        (
            {"system_name": "spine", "port_id": "517", "port_description": "et-0/0/3"},
            Peer(device="spine", port="et-0/0/3", aliases=("517",)),
        ),
        ({"chassis_id": MAC.upper(), "port_id": "p1"}, Peer(device=MAC, port="p1")),
        (
            {"system_name": "Some NIC", "chassis_id": MAC, "port_id": "p1"},
            Peer(device=MAC, port="p1"),
        ),
        ({"port_id": "p1"}, None),
    ],
)
def test_neighbours(leaves, expected):
    assert port(neighbour(1, **leaves)).peer == expected


def test_a_description_that_two_far_ports_share_is_not_their_name():
    table = {
        f"Ethernet{n}": {
            "lldp_rem_sys_name": "spine",
            "lldp_rem_port_id": f"51{n}",
            "lldp_rem_port_desc": "to-leaf1",
        }
        for n in (0, 4)
    }
    ports = Timeline("sonic").at(0, sonic("", "LLDP_ENTRY_TABLE", table))
    assert [(one.peer.port, one.peer.aliases) for one in ports.values()] == [
        ("510", ()),
        ("514", ()),
    ]


def test_the_newest_named_neighbour_is_the_peer():
    old = [neighbour(n, system_name=f"gpu-{n}", port_id="eth0") for n in range(1000)]
    firmware = neighbour("nic", chassis_id=MAC, port_id=MAC)
    assert port(*old, firmware).peer.device == "gpu-999"


@pytest.mark.parametrize(
    "deleted",
    [
        "/lldp/interfaces/interface[name=e1]/neighbors/neighbor[id=2]",
        "/lldp/interfaces/interface[name=*]/neighbors/neighbor[id=2]/state/port-id",
    ],
)
def test_a_delete_removes_only_what_it_names(deleted):
    timeline = Timeline()
    both = [neighbour(n, system_name=f"gpu-{n}", port_id="eth0") for n in (1, 2)]
    assert timeline.at(0, UP, *both)["e1"].peer.device == "gpu-2"
    after = timeline.at(1, notification("", deletes=[deleted]))["e1"]
    assert (after.peer.device, after.state) == ("gpu-1", "up")


def test_deletes_of_a_module_a_table_and_a_port():
    timeline = Timeline()
    other = notification(interface("e2"), {"oper-status": "UP"})
    timeline.at(0, UP, other, PLUGGED, lane(0, -2.0), neighbour(1, system_name="a", port_id="b"))
    after = timeline.at(10, notification("", deletes=[MODULE, "/lldp"]))["e1"]
    assert (after.values, after.peer, after.state) == ({}, None, "up")
    gone = notification("/interfaces", deletes=["interface[name=e1]"])
    assert list(timeline.at(20, gone)) == ["e2"]


def test_a_delete_applies_before_the_updates_beside_it():
    both = notification(interface("e1"), {"mtu": 9000}, deletes=["mtu"])
    assert port(both).info == {"mtu": "9000"}


def test_sonic_deletes_with_an_empty_object():
    timeline = Timeline("sonic")
    entry = {"lldp_rem_sys_name": "spine", "lldp_rem_port_id": "etp2"}
    up = sonic("", "PORT_TABLE", {"Ethernet0": {"oper_status": "up"}})
    assert timeline.at(0, up, sonic("", "LLDP_ENTRY_TABLE", {"Ethernet0": entry}))["Ethernet0"].peer
    assert not timeline.at(10, sonic("", "LLDP_ENTRY_TABLE", {"Ethernet0": {}}))["Ethernet0"].peer


@pytest.mark.parametrize(("low", "fault"), [(-12.0, None), (9.0, "bad_limits")])
def test_impossible_limits_are_not_trusted(low, fault):
    path = f"{MODULE}/transceiver/thresholds/threshold[severity=CRITICAL]/state"
    limits = notification(path, {"input-power-lower": low, "input-power-upper": 4.0})
    found = port(PLUGGED, lane(0, -2.0), limits)
    assert found.info.get("module_fault") == fault
    assert ("optic_rx_low_alarm_dbm" in found.values) == (fault is None)
