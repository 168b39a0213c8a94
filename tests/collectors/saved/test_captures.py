"""Public captures, and the output of the real tools on a simulated fabric."""

from collections import Counter

import pytest

from fabricmon.collect.saved_output import read_saved
from fabricmon.fabric.health.limits import LinkLimits
from fabricmon.fabric.reported_ports import join_ports
from fabricmon.features.doctor.inspect.problems import find_problems
from fabricmon.model.errors import InputError
from tests.support.needs import need_shared
from tests.support.saved import ports_of


def capture(name):
    return read_saved(need_shared(f"corpus/{name}"))[1]


def by_port(name):
    return {port: reading for (_, port), reading in ports_of(capture(name)).items()}


def suspects(name):
    problems = find_problems(join_ports(capture(name).readings), lambda end: LinkLimits())
    return {(end.device, end.port.name) for end in problems}


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("ibsim/iblinkinfo*.txt", "iblinkinfo"),
        ("ibsim/ibqueryerrors*[!r].txt", "ibqueryerrors"),
        ("ibsim/ibnetdiscover*[!r].txt", "ibnetdiscover"),
        ("perfquery/*", "perfquery"),
        ("ibstat/*.47.*", "ibstat"),
        ("ethtool-S/*", "ethtool -S"),
        ("ethtool-m/*", "ethtool -m"),
        ("mlxlink/mft*", "mlxlink"),
        ("rdma-statistic/*", "rdma statistic"),
    ],
)
def test_each_is_recognised_as_one_format_with_no_line_skipped(pattern, name):
    results = [read_saved(path) for path in need_shared("corpus").glob(pattern)]
    assert results
    assert [(found, parsed.skipped) for found, parsed in results] == [(name, [])] * len(results)


@pytest.mark.parametrize("name", ["iblinkinfo", "iblinkinfo-line"])
def test_iblinkinfo_and_ibnetdiscover_agree_on_one_fabric(name):
    assert ports_of(capture(f"ibsim/{name}.txt")) == ports_of(capture("ibsim/ibnetdiscover-p.txt"))
    assert suspects(f"ibsim/{name}.txt") == {("gpu03", "mlx5_1/1"), ("leaf-r1", "3")}


def test_no_subnet_manager():
    states = Counter(p.state for p in ports_of(capture("ibsim/iblinkinfo-no-sm.txt")).values())
    assert states == {"init": 20, "down": 10}


def test_ibqueryerrors_and_perfquery_agree_on_one_port():
    queried = ports_of(capture("ibsim/ibqueryerrors-details.txt"))["leaf-r0", "2"]
    polled = by_port("ibsim/perfquery.txt")["2"]
    errors = {"symbol_errors": 65535, "link_downs": 255, "xmit_wait_ticks": 2**32 - 1}
    for port in (queried, polled):
        assert port.values.items() >= {**errors, "rx_errors": 7, "tx_discards": 9}.items()
        assert set(port.saturated) == set(errors)
    assert queried.info["error_details"] == "PortLocalPhysicalErrors=7,PortInactiveDiscards=9"
    assert (
        "PortLocalPhysicalErrors=7" in by_port("ibsim/perfquery-E.txt")["2"].info["error_details"]
    )
    assert "PortInactiveDiscards=9" in by_port("ibsim/perfquery-D.txt")["2"].info["error_details"]
    assert queried.peer.device == "gpu02"


def test_ibqueryerrors_counters_lists_every_port_under_its_own_name():
    listed = ports_of(capture("ibsim/ibqueryerrors-counters.txt"))
    assert listed.keys() == ports_of(capture("ibsim/ibnetdiscover-p.txt")).keys()


def test_perfquery_on_hardware():
    port = ports_of(capture("perfquery/treydock-x-0x506b4b03005c2740.txt"))["lid-2052", "1"]
    assert port.values["tx_bytes"] == 4 * 178791657177235
    assert (port.values["link_downs"], port.values["tx_discards"]) == (1, 20046)
    two = by_port("perfquery/treydock-x-0x7cfe9003009ce5b0.txt").values()
    assert [port.values["xmit_wait_ticks"] for port in two] == [22730501, 36510964]
    assert "xmit_wait_ticks" in by_port("perfquery/treydock-x-0x7cfe9003003b4b96.txt")["1"].values
    details = by_port("perfquery/treydock-E-0x7cfe9003009ce5b0-1.txt")["1"].info["error_details"]
    assert details.count("=0") == 6


def test_ibstat_with_ports_down():
    ports = by_port("ibstat/gpud-ibstat.47.0.h100.some.down.0.txt")
    fast = {name for name, port in ports.items() if port.speed_bps == 400e9}
    assert (len(ports), fast) == (12, {f"mlx5_{n}/1" for n in (0, 3, 4, 5, 6, 9, 10, 11)})
    down = [(port.link_layer, port.speed_bps) for port in ports.values() if port.state == "down"]
    assert down == [("ethernet", None)] * 3


def test_ibstat_that_panicked_keeps_its_good_adapters():
    parsed = capture("ibstat/gpud-ibstat.39.0.a100.failed.ibpanic.exit-255.0.txt")
    assert (len(ports_of(parsed)), [number for number, _ in parsed.skipped]) == (8, [137])


def test_ibstatus():
    ports = by_port("ibstat/gpud-ibstatus.39.0.a100.all.active.0.txt")
    assert Counter(port.speed_bps for port in ports.values()) == {200e9: 8, 40e9: 1}
    assert (ports["mlx5_0/1"].guid, ports["mlx5_0/1"].width) == ("0x00155dfffd3411eb", 4)


def test_ionic_counters():
    values = by_port("ethtool-S/ionic-pf.txt")["unnamed"].values
    assert (values["rx_packets"], values["pfc_rx_seconds"]["3"]) == (69867940032, 0)
    ports = by_port("rdma-statistic/ionic-rocm.json")
    assert set(ports) == {"rocep132s0/1", "rocep68s0/1", "ionic_1/1"}
    assert 3489656928 in [port.values["tx_bytes"] for port in ports.values()]
    mixed = by_port("rdma-statistic/ionic-nodescraper.json")
    assert Counter(name.split("_")[0] for name in mixed) == {"ionic": 8, "mlx5": 4}


@pytest.mark.slow
def test_a_terminal_log_of_a_director():
    parsed = capture("ibnetdiscover/ufm-director-putty.txt.xz")
    assert Counter(p.speed_bps for p in ports_of(parsed).values()) == {200e9: 17438, 100e9: 8}
    assert "PuTTY log" in parsed.skipped[0][1]


@pytest.mark.parametrize("name", ["selene-compute-hdr.txt.xz", "selene-storage-hdr.txt"])
def test_nothing_looks_wrong_in_a_healthy_fabric_even_with_mixed_speeds(name):
    assert suspects(f"ibnetdiscover/{name}") == set()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mlxlink/status-error.json", "Failed to open device"),
        ("ibsim/perfquery-dead-switch.txt", "classportinfo"),
        ("ibsim/opensm.log", "Known formats"),
    ],
)
def test_a_file_with_no_data_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        capture(name)


def test_snmp_walks():
    arista = by_port("snmp/arista-7150s-eos4.20.snmprec")
    assert (len(arista), arista["Ethernet20"].values["link_downs"]) == (59, 108 // 2)
    assert arista["Ethernet5"].values["optic_rx_dbm"]["1"] == pytest.approx(-3.95, abs=0.01)
    assert by_port("snmp/junos-mx960-16.1.snmprec")["ge-0/0/1"].values["optic_rx_dbm"]["1"] == -8.65
    assert "mgmt0" in by_port("snmp/nxos-n5000-6.0.snmprec")
    onyx = ports_of(capture("snmp/onyx-sn2100.snmpwalk"))
    assert (len(onyx), onyx["onyx-sn2100", "Eth1/2/4"].speed_bps) == (55, 25e9)
