from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmon.util.files import read_text
from fabricmon_collectors.ib_fabric.discovery import parse_saved, recognise
from fabricmon_collectors.ib_fabric.naming import name_nodes, read_name_map
from fabricmon_collectors.ib_fabric.topology import IbNode, IbPort
from tests.support.needs import need_shared

FULL = """\
# Topology file: generated on Thu Jan  1 00:00:00 2026

vendid=0x2c9
devid=0xd2f2
switchguid=0xa0(a0)
Switch\t65 "S-00000000000000a0"\t\t# "MF0;leaf-1:MQM9700/U1" enhanced port 0 lid 2 lmc 0
[1]\t"H-00000000000000b0"[1](b1) \t\t# "node-1 HCA-5" lid 3 4xNDR
[2]\t"H-00000000000000b0"[2](b2) \t\t# "node-1 HCA-5" lid 65535 4xXDR

vendid=0x2c9
caguid=0xb0
Ca\t2 "H-00000000000000b0"\t\t# "node-1 HCA-5"
[1](b1) \t"S-00000000000000a0"[1]\t\t# lid 3 lmc 0 "MF0;leaf-1:MQM9700/U1" lid 2 4xNDR
[2](b2) \t"S-00000000000000a0"[2]\t\t# lid 65535 lmc 0 "MF0;leaf-1:MQM9700/U1" lid 2 4xXDR
"""


def ports_of(parsed):
    return {(each.device, port.name): port for each in parsed.readings for port in each.ports}


def corpus(name):
    return parse_saved(read_text(need_shared(f"corpus/{name}")))


def test_the_full_form():
    parsed = parse_saved(FULL)
    ports = ports_of(parsed)
    assert (parsed.skipped, parsed.unread) == ([], [])
    assert (parsed.readings[0].time, parsed.readings[0].info) == (1767225600, {"model": "MQM9700"})
    host, switch = ports["node-1", "HCA-5/1"], ports["leaf-1", "1"]
    assert (host.state, host.speed_bps, host.guid) == ("up", 400e9, "0x00000000000000b1")
    assert (switch.peer.guid, host.peer.guid) == (host.guid, switch.guid)
    assert (ports["leaf-1", "2"].state, ports["leaf-1", "2"].speed_bps) == ("init", 800e9)


@pytest.mark.parametrize("tab", ["", "    "])
def test_a_terminal_log_reads_like_the_clean_file(tab):
    text = "== log ==\r\n" + FULL.replace("\t", tab).replace("\n", "\r\n\r\n") + "ufm # "
    parsed = parse_saved(text)
    assert recognise(text) and parsed.readings == parse_saved(FULL).readings
    assert [line for _, line in parsed.skipped] == ["== log ==", "ufm #"]


def test_ports_under_a_damaged_header_go_to_no_other_node():
    parsed = parse_saved(FULL.replace('vendid=0x2c9\ncaguid=0xb0\nCa\t2 "H', "Ca\t2 --More--"))
    assert len(parsed.skipped) == 3 and "incomplete" in parsed.unread[0]
    assert [port.peer.device for port in ports_of(parsed).values()] == ["node-1"] * 2


def test_a_row_with_no_peer_is_unconnected_at_any_speed_and_a_bad_one_is_counted():
    parsed = parse_saved("SW 4 22 0xa0 4x QDR   'old'\nSW 4 23 0xa0 4x QDR   old\n")
    (port,) = ports_of(parsed).values()
    assert (port.state, port.speed_bps, parsed.skipped[0][0]) == ("down", None, 2)


def test_timeouts_in_the_log_keep_the_data_and_mark_it_partial():
    parsed = parse_saved("umad (DR path 0,1,7) bad status 110; Connection timed out\n" + FULL)
    assert len(ports_of(parsed)) == 4 and "partial" in parsed.unread[0]


@given(st.integers(0, len(FULL)), st.integers(0, 30), st.text(max_size=20))
def test_damage_never_crashes_it_or_doubles_a_port(start, length, junk):
    parsed = parse_saved(FULL[:start] + junk + FULL[start + length :])
    assert len(ports_of(parsed)) == sum(len(each.ports) for each in parsed.readings)


def named(kind, *descriptions):
    nodes = [IbNode(kind, guid, text) for guid, text in enumerate(descriptions, 1)]
    for node in nodes:
        node.ports[1] = IbPort(node, 1, node.guid, 0)
    name_nodes(nodes)
    return nodes


@pytest.mark.parametrize(
    "description", ["localhost HCA-1", "HCA-1", "", "node mlx5_0", "Vendor Fast Card"]
)
def test_adapters_with_one_description_stay_distinct(description):
    assert len({node.device for node in named("adapter", description, description)}) == 2


def test_switches_stay_distinct_and_keep_their_names_when_a_duplicate_leaves():
    slots = ("MF0;big:MCS8500/L16/U1", "MF0;big:MCS8500/L16/U2")
    nodes = named("switch", "leaf", "leaf", *slots)
    names = [node.device for node in nodes]
    assert names == [f"leaf 0x{1:016x}", f"leaf 0x{2:016x}", "big/L16/U1", "big/L16/U2"]
    name_nodes(nodes[1:])
    assert [node.device for node in nodes] == names


def test_a_name_map_as_people_save_it(tmp_path):
    path = tmp_path / "map"
    text = '# guid name\r\n0x0A "spine 1" # top\r\n\r\n0xb,leaf-2\r\n0xa "again"\r\nleaf-3\r\n'
    path.write_text(text, encoding="utf-16", newline="")
    names, (note,) = read_name_map(path)
    assert names == {10: "spine 1", 11: "leaf-2"} and "line 6" in note.message
    assert "No such file" in read_name_map(tmp_path / "absent")[1][0].message


def test_selene_compute():
    parsed = corpus("ibnetdiscover/selene-compute-hdr.txt.xz")
    ports = ports_of(parsed)
    sharp = sum(port.info.get("role") == "aggregation" for port in ports.values())
    assert (sharp, len(ports) + sharp, parsed.skipped, parsed.unread) == (666, 25704, [], [])
    assert sum(each.kind == "switch" for each in parsed.readings) == 666
    assert {(port.speed_bps, port.width) for port in ports.values()} == {(200e9, 4)}
    hosts = [each for each in parsed.readings if each.device.startswith("luna-")]
    rails = {f"mlx5_{index}/1" for index in (0, 1, 2, 3, 6, 7, 8, 9)}
    assert len(hosts) == 458 and all({port.name for port in h.ports} == rails for h in hosts)
    for key, port in ports.items():
        if port.peer:
            back = ports[port.peer.device, port.peer.port].peer
            assert (back.device, back.port) == key


@pytest.mark.parametrize(
    ("name", "switches", "adapters", "speeds"),
    [
        ("selene-storage-hdr.txt", 160, 1247, {200e9: 5932, 100e9: 640}),
        ("ufm-director-putty.txt.xz", 400, 2328, {200e9: 17438, 100e9: 8}),
    ],
)
def test_other_real_fabrics(name, switches, adapters, speeds):
    parsed = corpus(f"ibnetdiscover/{name}")
    assert sum(each.kind == "switch" for each in parsed.readings) == switches
    assert sum(len(each.ports) for each in parsed.readings if each.kind == "host") == adapters
    assert Counter(port.speed_bps for port in ports_of(parsed).values()) == speeds


def test_captures_of_the_ports_form():
    ports = ports_of(corpus("ibnetdiscover-p/treydock-test.txt"))
    assert Counter(port.state for port in ports.values()) == {"up": 7, "down": 2}
    assert ports["ib-i7l2s01", "80"].speed_bps is None
    ports = ports_of(corpus("ibnetdiscover-p/treydock-test2.txt"))
    assert ports["worker20", "mlx5_3/1"].peer.device == "5FB0405-leaf-IB01"
    assert ports["5FB0406-spine-IB03", "81"].info == {"role": "aggregation"}
    assert len(corpus("ibnetdiscover-p/treydock-test3.txt").skipped) == 1


def test_both_forms_of_one_fabric_agree():
    full, rows = (ports_of(corpus(f"ibsim/ibnetdiscover{form}.txt")) for form in ("", "-p"))
    assert full == {key: port for key, port in rows.items() if port.state == "up"}
    assert full["gpu03", "mlx5_1/1"].width == 2
