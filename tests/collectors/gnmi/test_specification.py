"""What the gNMI specification requires of a client, and what it lets a switch omit."""

import pytest

from tests.collectors.gnmi.leaves import MODULE, PLUGGED, UP, neighbour, port
from tests.collectors.gnmi.rig import Timeline, interface, target, watching
from tests.support.gnmi import FakeSwitch, notification
from tests.support.gnmi_captures import sonic

ETHERNET = interface("e1", "ethernet/state")


def atomic(prefix, updates):
    whole = notification(prefix, updates)
    whole.atomic = True
    return whole


@pytest.mark.parametrize(
    ("keys", "prefix", "origin_of_path"),
    [
        ({}, None, ""),
        ({"origin": "acme"}, None, "acme"),
        ({"origin": "acme", "target": "DB"}, ("DB", "acme"), ""),
    ],
)
async def test_the_origin_is_in_the_prefix_if_there_is_one(keys, prefix, origin_of_path):
    wanted = {"only": {"path": "/a", **keys}}
    profiles = {"acme": {"subscriptions": wanted, "leaves": {"/a[name={port}]": {"b": "mtu"}}}}
    with FakeSwitch() as switch:
        async with watching(target(switch, profile="acme"), profiles=profiles):
            (asked,) = switch.requests
    sent = (asked.prefix.target, asked.prefix.origin) if asked.HasField("prefix") else None
    assert (sent, asked.subscription[0].path.origin) == (prefix, origin_of_path)


def test_an_atomic_notification_replaces_all_that_is_under_its_prefix():
    timeline = Timeline()
    other = notification(interface("e2", "ethernet/state"), {"fec-mode": "FEC_FC"})
    first = atomic(ETHERNET, {"fec-mode": "FEC_RS544", "port-speed": "SPEED_400GB"})
    timeline.at(0, UP, other, first)
    ports = timeline.at(10, atomic(ETHERNET, {"port-speed": "SPEED_400GB"}))
    assert (ports["e1"].info, ports["e1"].speed_bps, ports["e1"].state) == ({}, 400e9, "up")
    assert ports["e2"].info == {"fec": "firecode"}


def test_an_atomic_notification_reaches_no_further_than_its_subscription():
    timeline = Timeline()
    timeline.at(0, atomic(interface("e1"), {"oper-status": "UP", "mtu": 9000}))
    down = atomic(interface("e1"), {"oper-status": "DOWN"})
    after = timeline.at(3, down, stream=timeline.changes)["e1"]
    assert (after.state, after.info) == ("down", {"mtu": "9000"})


def test_a_sampled_neighbour_expires_without_a_delete():
    """The cable is moved and moved back, and the switch just stops sending the other host."""
    timeline = Timeline()
    hosts = ["gpu-1"] * 2 + ["gpu-2"] * 2 + ["gpu-1"] * 4
    for minute, host in enumerate(hosts):
        heard = neighbour(host, system_name=host, port_id="eth0")
        last = timeline.at(60 * minute, heard, stream=timeline.slow)["e1"]
    assert last.peer.device == "gpu-1"


def test_the_configured_speed_takes_over_when_negotiation_is_turned_off():
    timeline = Timeline()
    fixed = {"port-speed": "SPEED_400GB"}
    samples = [fixed | {"negotiated-port-speed": "SPEED_100GB"}] * 2 + [fixed] * 5
    speeds = [
        timeline.at(10 * step, notification(ETHERNET, leaves))["e1"].speed_bps
        for step, leaves in enumerate(samples)
    ]
    assert speeds == [100e9] * 5 + [400e9] * 2


def test_a_leaf_that_is_sampled_only_when_it_changes_never_expires():
    timeline = Timeline()
    for second, size in ((0, 1500), (10, 9000)):
        timeline.at(second, notification(interface("e1"), {"mtu": size}))
    assert timeline.at(3600, UP)["e1"].info == {"mtu": "9000"}


@pytest.mark.parametrize("second_leaf", ["negotiated-port-speed", "port-speed"])
def test_a_value_given_twice_in_one_sample_is_no_repeat(second_leaf):
    timeline = Timeline()
    timeline.at(0, UP, notification(ETHERNET, {"port-speed": "SPEED_400GB"}))
    timeline.at(1, notification(ETHERNET, {second_leaf: "SPEED_400GB"}))
    assert [timeline.at(10 * step, UP)["e1"].speed_bps for step in range(1, 9)] == [400e9] * 8


def test_another_leaf_with_the_same_value_is_no_repeat():
    timeline = Timeline()
    for second, leaf in ((0, "port-speed"), (10, "negotiated-port-speed")):
        timeline.at(second, UP, notification(ETHERNET, {leaf: "SPEED_400GB"}))
    assert [timeline.at(10 * step, UP)["e1"].speed_bps for step in range(2, 10)] == [400e9] * 8


@pytest.mark.parametrize("first_sample_is_whole", [False, True])
def test_a_slow_round_of_the_ports_drops_only_one_that_misses_three(first_sample_is_whole):
    timeline = Timeline()
    ups = [notification(interface(f"e{n}"), {"oper-status": "UP"}) for n in range(5)]
    timeline.at(0, *(ups if first_sample_is_whole else ups[:1]))
    seen = [timeline.at(10 * step, ups[step % 5]) for step in range(1, 22)]
    assert [len(ports) for ports in seen[3:]] == [5] * 18
    without_e1 = [timeline.at(10 * step, ups[0], *ups[2:]) for step in range(22, 40)]
    assert ["e1" in ports for ports in without_e1] == [True] * 15 + [False] * 3


def test_nothing_expires_in_the_first_part_of_a_sample_that_ends_a_silence():
    timeline = Timeline()
    for second in (0, 10):
        timeline.at(second, UP, notification(ETHERNET, {"aggregate-id": "bond0"}))
    assert timeline.at(600, UP)["e1"].info == {"lag": "bond0"}


def test_leaving_a_lag_is_reported():
    timeline = Timeline()
    joined = notification(ETHERNET, {"aggregate-id": "bond0"})
    assert timeline.at(0, UP, joined)["e1"].info == {"lag": "bond0"}
    left = notification(ETHERNET, deletes=["aggregate-id"])
    assert timeline.at(10, left)["e1"].info == {"lag": ""}
    assert timeline.at(20, joined)["e1"].info == {"lag": "bond0"}


def test_leaving_a_lag_on_sonic():
    timeline = Timeline("sonic")
    up = sonic("", "PORT_TABLE", {"Ethernet0": {"oper_status": "up"}})
    for second, row, lag in ((0, {"status": "enabled"}, "PortChannel1"), (10, {}, "")):
        member = sonic("", "LAG_MEMBER_TABLE", {"PortChannel1:Ethernet0": row})
        assert timeline.at(second, up, member)["Ethernet0"].info == {"lag": lag}


def test_a_module_is_known_by_the_leaves_that_replace_the_deprecated_ones():
    leaves = {"type": "TRANSCEIVER", "part-no": "MMS4X00", "serial-no": "MT2301"}
    component = notification(f"{MODULE}/state", leaves)
    assert port(PLUGGED, component).info == {"module_part": "MMS4X00", "module_serial": "MT2301"}
    cage = notification("/components/component[name=e1]/state", leaves | {"type": "PORT"})
    assert port(UP, cage).info == {}
