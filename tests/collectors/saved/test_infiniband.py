import pytest

from fabricmon.model.errors import InputError
from fabricmon.model.reading import Peer
from tests.support.saved import IBLINKINFO, IBQUERYERRORS, IBSTAT, PERFQUERY, ports_of

EXTENDED = """\
# Port extended counters: Lid 5 port 3 (CapMask: 0x1300 CapMask2: 0x0000002)
PortRcvData:.....................5000000000
SymbolErrorCounter:..............65535
"""


def link_line(near, far, rate="4X 53.125 Gbps"):
    return f"{near}[  ] ==( {rate} Active/  LinkUp)==> {far} ( )\n"


def test_perfquery_counts_words_of_four_bytes_and_marks_ceilings(read):
    parsed = read(PERFQUERY)
    port = ports_of(parsed)["lid-5", "3"]
    assert port.values == {
        "symbol_errors": 65535,
        "link_downs": 4,
        "vl15_drops": 1,
        "tx_bytes": 4000,
        "rx_bytes": 4 * (2**32 - 1),
    }
    assert set(port.saturated) == {"symbol_errors", "rx_bytes"}
    assert (parsed.readings[0].kind, parsed.skipped) == ("switch", [])


@pytest.mark.parametrize("text", [PERFQUERY + EXTENDED, EXTENDED + PERFQUERY])
def test_perfquery_prefers_wide_counters_which_have_no_ceiling(read, text):
    port = ports_of(read(text))["lid-5", "3"]
    assert (port.values["rx_bytes"], port.values["link_downs"]) == (20_000_000_000, 4)
    assert port.saturated == ()


@pytest.mark.parametrize("header", ["# Port counters: Lid ?? port\n", ""])
def test_perfquery_rows_under_a_lost_header_do_not_go_to_the_port_before(read, header):
    parsed = read(f"{PERFQUERY}{header}PortSelect:....4\nLinkDownedCounter:....99\n")
    assert ports_of(parsed)["lid-5", "3"].values["link_downs"] == 4
    assert parsed.skipped[-1][1] == "LinkDownedCounter:....99"


def test_perfquery_that_failed_is_an_error_with_its_cause(read):
    with pytest.raises(InputError, match="failed: classportinfo query"):
        read("perfquery: iberror: failed: classportinfo query\n")


def test_iblinkinfo_joins_both_ends(read):
    ports = ports_of(read(IBLINKINFO))
    leaf = ports["leaf", "1"]
    assert (leaf.state, leaf.speed_bps, leaf.width) == ("up", 200e9, 2)
    assert leaf.peer == Peer(device="gpu1", port="mlx5_0/1", kind="host", guid="0x00000000000000a1")
    assert leaf.info["could_be"] == "4X"
    assert ports["gpu1", "mlx5_0/1"].peer.device == "leaf"
    assert [ports["leaf", n].state for n in "23"] == ["down", "admin_down"]


@pytest.mark.parametrize(
    ("rate", "bps"),
    [("4X 212.5 Gbps", 800e9), ("4X 10.0 Gbps (FDR10)", 40e9), ("1X 2.5 Gbps", 2.5e9)],
)
def test_iblinkinfo_gives_data_rates_so_xdr_is_200g_a_lane(read, rate, bps):
    text = "Switch: 0x10 leaf:\n" + link_line("5 1", '9 1[  ] "gpu1 mlx5_0"', rate)
    assert ports_of(read(text))["leaf", "1"].speed_bps == bps


def test_iblinkinfo_keeps_unlisted_adapters_with_one_factory_name_apart(read):
    factory = '1[  ] "MT4129 ConnectX7   Mellanox Technologies"'
    lines = link_line("5 1", f"8 {factory}") + link_line("5 2", f"9 {factory}")
    peers = [port.peer for port in ports_of(read(f"Switch: 0x10 leaf:\n{lines}")).values()]
    assert [peer.device.split()[-1] for peer in peers] == ["lid-8", "lid-9"]
    assert [peer.guid for peer in peers] == [None, None]


def test_iblinkinfo_takes_an_aggregation_node_for_neither_host_nor_cable(read):
    sharp = "Mellanox Technologies Aggregation Node"
    text = "Switch: 0x10 leaf:\n" + link_line("5 41", f'9 1[  ] "{sharp}"')
    text += f"CA: {sharp}:\n" + link_line("0x18 9 1", '5 41[  ] "leaf"')
    [port] = ports_of(read(text)).values()
    assert (port.peer, port.info["role"]) == (None, "aggregation")


def test_iblinkinfo_ports_under_a_lost_header_do_not_go_to_the_switch_before(read):
    text = "Switch: 0x10 leaf:\n" + link_line("5 7", '8 1[  ] "gpu1 mlx5_0"')
    parsed = read(text + link_line("6 1", '9 1[  ] "gpu2 mlx5_0"'))
    assert (list(ports_of(parsed)), len(parsed.skipped)) == ([("leaf", "7")], 1)


def test_ibqueryerrors_rows_out_equal_rows_in_and_the_sum_is_not_a_port(read):
    parsed = read(IBQUERYERRORS)
    assert {name: port.values for (_, name), port in ports_of(parsed).items()} == {
        "1": {"link_downs": 255},
        "2": {"rx_errors": 7},
    }
    assert (ports_of(parsed)["leaf", "1"].saturated, parsed.skipped) == (("link_downs",), [])


def test_ibqueryerrors_wide_counters_carry_a_suffix_and_no_ceiling(read):
    parsed = read(IBQUERYERRORS.replace("== 255]", "== 255 (255.000)]"))
    port = ports_of(parsed)["leaf", "1"]
    assert (port.values, port.saturated) == ({"link_downs": 255}, ())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("PortInactiveDiscards", "PortLocalPhysicalErrors"),
        ("PortLocalPhysicalErrors", "PortInactiveDiscards"),
    ],
    ids=["swapped", "right"],
)
def test_ibqueryerrors_details_get_their_true_labels(read, first, second):
    row = f"[PortRcvErrors == 7] [{first} == 7] [PortXmitDiscards == 9] [{second} == 9]"
    [port] = ports_of(read(f'Errors for "gpu1 mlx5_0"\n GUID 0xa1 port 1: {row}')).values()
    assert port.info["error_details"] == "PortLocalPhysicalErrors=7,PortInactiveDiscards=9"


def test_ibqueryerrors_with_only_its_summary_says_how_many_ports_were_healthy(read):
    parsed = read("## Summary: 2 nodes checked\n##     4 ports checked, 0 ports have errors beyond")
    assert parsed.readings == []
    assert "4 ports checked, 0 ports have errors" in parsed.warnings[0]


def test_a_timeout_keeps_the_data_and_marks_it_partial(read):
    parsed = read(f"umad (DR path 0,1,7) bad status 110; Connection timed out\n{IBQUERYERRORS}")
    assert len(ports_of(parsed)) == 2 and "partial" in parsed.unread[0]


def test_ibqueryerrors_keeps_what_is_whole_of_a_cut_line_and_shows_it(read):
    parsed = read('Errors for "gpu1 mlx5_0"\n GUID 0xa1 port 1: [PortRcvErrors == 7] [PortXmitWa')
    assert ports_of(parsed)["gpu1", "mlx5_0/1"].values == {"rx_errors": 7}
    assert len(parsed.skipped) == 1


def test_ibstat_lists_every_port_and_gives_a_down_one_no_rate(read):
    up, down = ports_of(read(IBSTAT)).values()
    assert (up.name, up.state, up.speed_bps, up.guid) == ("mlx5_0/1", "up", 400e9, f"0x{0xA1:016x}")
    assert up.info == {"lid": "12", "model": "MT4129", "firmware": "28.40.1000"}
    assert (down.state, down.speed_bps, down.link_layer) == ("down", None, "ethernet")


def test_ibstat_without_a_subnet_manager(read):
    text = IBSTAT.replace("Active", "Initializing").replace("lid: 12", "lid: 65535")
    port = ports_of(read(text))["paste", "mlx5_0/1"]
    assert port.state == "init" and "lid" not in port.info


def test_a_blank_value_is_unknown_and_costs_no_other(read):
    text = PERFQUERY.replace("...4\n", "...\n") + IBSTAT.replace("Rate: 400", "Rate:")
    ports = {name: port for (_, name), port in ports_of(read(text)).items()}
    assert ("link_downs" in ports["3"].values, ports["3"].values["vl15_drops"]) == (False, 1)
    assert (ports["mlx5_0/1"].state, ports["mlx5_0/1"].speed_bps) == ("up", None)
