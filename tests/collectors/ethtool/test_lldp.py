import json

import pytest

from fabricmon.model.reading import Peer
from fabricmon_collectors.ethtool.lldp import parse_neighbours
from tests.support.needs import need_shared


def captured(name):
    return parse_neighbours(need_shared(f"corpus/lldpctl/sonic-{name}.json").read_text())


def neighbour(system, port, id_type="ifname", switch=True, **more):
    chassis = {"id": {"type": "mac", "value": "02:00:00:00:00:aa"}}
    chassis["capability"] = {"type": "Bridge", "enabled": switch}
    return {
        "ens1": {
            "chassis": {system: chassis},
            "port": {"id": {"type": id_type, "value": port}} | more,
        }
    }


def parse(*neighbours):
    return parse_neighbours(json.dumps({"lldp": {"interface": list(neighbours)}}))


def test_captures_with_a_list_a_dict_no_interface_and_no_system_name():
    assert len(captured("lldpctl")) == 33
    assert captured("lldpctl_mgmt_only") == {
        "eth0": Peer(device="switchad11", port="ge-0/0/15.0", kind="switch")
    }
    assert captured("short_short") == {}
    assert captured("interface_only")["Ethernet0"].device == "00:11:22:33:44:55"


def test_a_port_that_is_named_by_its_address_takes_its_description():
    peer = parse(neighbour("leaf-02", "02:00:00:00:00:04", "mac", descr="swp4"))["ens1"]
    assert (peer.port, peer.mac) == ("swp4", "02:00:00:00:00:04")
    peer = parse(neighbour("leaf-02", "02:00:00:00:00:aa", "mac", descr="to gpu-003"))["ens1"]
    assert (peer.port, peer.mac) == ("02:00:00:00:00:aa", None)


def test_of_several_neighbours_only_a_single_switch_is_the_far_end():
    leaf, guest = neighbour("leaf-02", "swp4"), neighbour("vm", "eth0", switch=False)
    assert parse(leaf, guest, leaf)["ens1"].device == parse(guest, leaf)["ens1"].device == "leaf-02"
    assert parse(leaf, neighbour("leaf-03", "swp4")) == {}


@pytest.mark.parametrize("odd", [None, 7, {"ens2": []}, {"ens2": {"chassis": {"x": 1}, "port": 2}}])
def test_one_odd_neighbour_hides_no_other(odd):
    assert list(parse(odd, neighbour("x" * 999, "swp4"))) == ["ens1"]


def test_half_of_a_surrogate_pair_in_a_name_is_replaced():
    neighbour = {"chassis": {"leaf\ud800": {}}, "port": {"id": {"value": "swp\udc00"}}}
    peer = parse_neighbours(json.dumps({"lldp": {"interface": {"eth0": neighbour}}}))["eth0"]
    assert (peer.device, peer.port) == ("leaf?", "swp?")
