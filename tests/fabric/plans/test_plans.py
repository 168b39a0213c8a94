import csv
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fabricmon.fabric.intent import PlannedLink
from fabricmon.fabric.names import Place
from fabricmon.fabric.plans.cable_list import write_table
from fabricmon.fabric.plans.loader import parse_plan, read_plan
from fabricmon.fabric.plans.locations import read_locations
from fabricmon.fabric.plans.plan import MAX_BYTES
from fabricmon.model.errors import InputError
from fabricmon.util.quantities import parse_speed
from tests.features.audit.rig import checked, plan_of, record

HEADER = "device_a,port_a,device_b,port_b"
ROWS = "leaf-01,swp1,gpu-001,mlx5_0\nleaf-01,swp2,gpu-002,mlx5_0\n"
LINKS = [("leaf-01 swp1", "gpu-001 mlx5_0"), ("leaf-01 swp2", "gpu-002 mlx5_0")]


def ends(plan):
    return [(str(link.a), link.b and str(link.b)) for link in plan.links]


def refusal(text):
    with pytest.raises(InputError) as error:
        parse_plan(text, "plan.csv")
    return str(error.value)


@pytest.mark.parametrize(
    "header",
    [
        "DEVICE A,PORT A,DEVICE B,PORT B",
        "Device A,Termination A,Device B,Termination B",
        "Side A,Termination A,Side B,Termination B",
        "side_a_device,side_a_name,side_b_device,side_b_name",
        "#StartDevice,StartPort,EndDevice,EndPort",
        "#Fields:StartDevice,StartPort,EndDevice,EndPort",
        "Source Host,Source Port,Destination Host,Destination Port",
        "A-end device,A-end port,Z-end device,Z-end port",
        "device1,port1,device2,port2",
        "device,port,peer_device,peer_port",
        "Device,Interface,Device,Interface",
    ],
)
def test_headers(header):
    assert ends(parse_plan(f"{header}\n{ROWS}", "plan.csv")) == LINKS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", [",", ";", "\t", " | "])
def test_as_spreadsheets_save_it(tmp_path, encoding, separator):
    text = f"Verkabelung Halle 3 (geprüft),,,\n\n{HEADER},Notes\n,,,\n{ROWS}{HEADER}\n# the end\n"
    text += "Total,2,,\n"
    path = tmp_path / "plan.csv"
    path.write_bytes(text.replace(",", separator).replace("\n", "\r\n").encode(encoding))
    plan = read_plan(path)
    assert (ends(plan), [link.line for link in plan.links]) == (LINKS, [5, 6])


def test_a_netbox_import_with_what_is_no_fabric_cable():
    plan = parse_plan(
        "side_a_device,side_a_type,side_a_name,side_b_device,side_b_type,side_b_name,status,label\n"
        "leaf-01,dcim.interface,swp1,gpu-001,dcim.interface,mlx5_0,connected,C1\n"
        "leaf-01,dcim.interface,swp2,gpu-002,dcim.interface,mlx5_0,Planned,C2\n"
        "leaf-01,dcim.powerport,0,pdu-1,dcim.poweroutlet,4,connected,\n"
        "pp-1,dcim.frontport,1,leaf-01,dcim.interface,swp5,connected,C3\n"
        "pp-1,dcim.rearport,1,pp-2,dcim.rearport,1,connected,\n",
        "cables.csv",
    )
    assert ends(plan) == [LINKS[0], ("leaf-01 swp5", None)]
    assert len(plan.notes) == 3
    assert plan.locations[0].facts == {"cable": "C1"}


def test_a_ptm_file():
    plan = parse_plan(
        'graph G {\n hostnametype="fqdn"\n /* two\n lines */ node [shape=box];\n'
        ' "leaf-01":swp1 -- "gpu-001":"mlx5_0" [BFD="upMinTx=150"]; // "x":1 -- "y":1\n'
        ' "leaf-01:swp2" -> gpu-002:mlx5_0 }',
        "topology.dot",
    )
    assert (ends(plan), [link.line for link in plan.links]) == (LINKS, [5, 6])


def test_an_edge_needs_no_spaces():
    text = "graph G {leaf-01:swp1--gpu-001:mlx5_0;leaf-01:swp2->gpu-002:mlx5_0}"
    assert ends(parse_plan(text, "topology.dot")) == LINKS


def test_a_cable_may_be_listed_from_both_ends():
    assert ends(parse_plan(f"{HEADER}\n{ROWS}GPU-001,mlx5_0,leaf-01,SWP 01\n", "p")) == LINKS


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("LEAF-01,swp01,gpu-003,mlx5_0", "LEAF-01 swp01 already has a cable on line 2"),
        ("leaf-01,swp3,leaf-01,swp3", "leaf-01 swp3 is cabled to itself"),
        ("leaf-01,,gpu-003,mlx5_0", "port_a left empty"),
        ("leaf-01,02-Jan,gpu-003,mlx5_0", "the port '02-Jan' has become a date"),
        ("leaf-01,1/2/2026,gpu-003,mlx5_0", "the port '1/2/2026' has become a date"),
        ('leaf-01,"swp3,swp4",gpu-003,mlx5_0', "several ports in one cell"),
        ("leaf-01,swp3,swp4,gpu-003,mlx5_0,1,2", "more cells than the header has"),
        ("leaf-01,swp3,gpu-003,mlx5_0,fast", "the speed 'fast' is unclear"),
    ],
)
def test_a_bad_row_is_reported_with_its_line(row, message):
    assert refusal(f"{HEADER},speed\n{ROWS}{row}\n").startswith(f"plan.csv: line 4: {message}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found no header row"),
        (ROWS, "found no header row"),
        (HEADER, "holds no link"),
        (f"{HEADER},Port A\n{ROWS}", "line 1: two columns both mean port_a"),
        ("PK\x03\x04", "this is a workbook"),
        ('graph G {\n"a":1 -- "b"\n}', "line 2: expected two ends"),
        ('graph G {\n"a":1 -- "b":1\n', "ends before its closing brace"),
        (f'{HEADER}\na,1,b,"' + "x" * 200_000, "not readable as CSV"),
        (f"{HEADER}\n" + "," * 2**23 + ",", "a line is past the limit of 8 MiB"),
        ("graph G {" + "\n" * 2_000_001, "limit of 2,000,000 lines"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unusable_file(text, message):
    assert message in refusal(text)


def test_a_graph_of_endless_signs(monkeypatch):
    monkeypatch.setattr("fabricmon.fabric.plans.dot.MAX_TOKENS", 100)
    assert "line 2: past the limit of 100 words" in refusal("graph G {\n" + ";" * 100 + "}")


def test_a_file_past_the_limit(tmp_path):
    (tmp_path / "big.csv").write_bytes(b"," * (MAX_BYTES + 1))
    with pytest.raises(InputError, match="limit of 32 MiB"):
        read_plan(tmp_path / "big.csv")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from([f"{HEADER}\n", "graph G {"]), st.text(' ,;"\n\0:-{}[]/*#a1²', max_size=40))
def test_any_text_is_read_or_refused(start, rest):
    try:
        assert parse_plan(start + rest, "p").links
    except InputError as error:
        assert str(error).startswith("p: ")


@pytest.mark.parametrize(
    "text", ["400", "400G", "400 Gb/s", "400GbE", "400000", "4E+11", "NDR", "400,0"]
)
def test_speeds(text):
    assert parse_speed(text) == 400e9


@pytest.mark.parametrize(
    ("link_layer", "switch_port", "nic"),
    [
        ("ethernet", r"SWP\1", r"MLX5_\1"),
        ("ethernet", r"\1", r"mlx5_\1:1"),
        ("ethernet", r"Port 0\1", r"mlx5_\1 port 1"),
        ("ethernet", r"\1.0", r"mlx5-\1"),
        ("ethernet", r"\1.00E+00", "\u200b\uff4dlx5_\\1\0"),
        ("infiniband", r"P\1", r"ibs\1"),
        ("infiniband", r"IB1/\1", r"mlx5_\1/P1"),
    ],
)
def test_other_spellings_of_ports_read_the_same(link_layer, switch_port, nic):
    plan = re.sub(r"mlx5_(\d)/1", nic, plan_of(record()))
    plan = re.sub(r"swp(\d+)", switch_port, plan).replace("gpu-001", "GPU-001.example.org")
    assert (
        checked("cabling_plan", record(link_layer), plan.replace("leaf-02", "Leaf 2")).verdict
        == "pass"
    )


def test_the_cages_of_a_twin_port_switch():
    def cage(match):
        return "{}/{}".format(*(n + 1 for n in divmod(int(match[1]) - 1, 2)))

    plan = re.sub(r"swp(\d+)", cage, plan_of(record()))
    assert checked("cabling_plan", record("infiniband"), plan).verdict == "pass"


def test_what_only_the_fabric_shows_to_be_contradictory_is_reported_with_its_line():
    check = checked("cabling_plan", record(), plan_of(record()) + "leaf-01,1,gpu-008,mlx5_9\n")
    message = "line 66: leaf-01 port 1 is leaf-01 swp1, which already has a cable on line 2"
    assert (check.verdict, check.unjudged[0].examples) == ("insufficient_data", [message])


def test_an_adapter_with_two_ports_is_ambiguous():
    readings = record()
    readings[0].ports[1].name = "mlx5_0/2"
    plan = f"{HEADER}\nleaf-01,swp1,{readings[0].device},mlx5_0\n"
    [example] = checked("cabling_plan", readings, plan).unjudged[0].examples
    assert example.endswith("could be mlx5_0/1 or mlx5_0/2")


def test_a_saved_plan_reads_back_and_holds_no_formula():
    links = [PlannedLink(Place("=cmd|x", "#1"), Place("#b, c", "+2"), 2, 25e9, "@label")]
    text = write_table(links)
    assert not any(
        cell.startswith(tuple("=+@")) for row in csv.reader(io.StringIO(text)) for cell in row
    )
    assert parse_plan(text, "p").links == links


def test_a_saved_plan_holds_no_formula_for_a_spreadsheet_that_splits_on_semicolons():
    links = [PlannedLink(Place("a;=cmd|x", "1"), Place("b", "2"), 2, None, "R7;+1")]
    text = write_table(links)
    assert ";=" not in text and ";+" not in text
    assert parse_plan(text, "p").links == links


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("GPU-001;MLX5_0;R8;;", "line 3: GPU-001 MLX5_0 has rack R8, but R7 on line 2"),
        ("gpu-002;;R8;;C9", "line 3: a front-panel name or cable label needs its port"),
        (";mlx5_0;R8;;", "line 3: device left empty"),
    ],
)
def test_bad_locations(tmp_path, row, message):
    (tmp_path / "at.csv").write_text(
        f"Host;Port;Rack;U;Cable label\ngpu-001;mlx5_0;R7;12;C1\n{row}\n"
    )
    with pytest.raises(InputError, match=message):
        read_locations(tmp_path / "at.csv")


def test_a_whole_ndt_file():
    text = (
        "rack #,U height,#Fields:StartDevice,StartPort,StartDeviceLocation,EndDevice,EndPort,"
        "EndDeviceLocation,U height_1,LinkType,Speed,_2,Cable Length,State,Domain\n"
        "R4,U9,leaf-1,Port 2,A1,spine-1,Port 7,B1,U3,Data,400000,NDR cable,5,Active,In-Scope\n"
        ",,leaf-1,Port 3,,,,,,,,,,Disabled,Disconnected\n"
    )
    [link] = parse_plan(text, "plan.csv").links
    assert (link.a.port, link.b.device, link.speed_bps) == ("Port 2", "spine-1", 400e9)
