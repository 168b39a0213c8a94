import pytest

from fabricmon.features.doctor.inspect.port_table import table_lines
from fabricmon.model.reading import Peer, PortReading, Reading
from fabricmon.web.terminal import print_lines
from fabricmon_collectors.saved import ibstat, ibv_devinfo


def reading(*ports, device="gpu1", kind="host", **more):
    fields = {"v": 1, "time": 1, "source": "test"} | more
    return Reading(device=device, kind=kind, ports=list(ports), **fields)


def port(name="p", state="up", gbps=400, width=4, **more):
    return PortReading(
        name=name, link_layer="infiniband", state=state, speed_bps=gbps * 1e9, width=width, **more
    )


def table(*readings):
    return list(map(str, table_lines(readings)))


def reasons(*readings):
    return [line[4:] for line in table(*readings) if line.startswith("  ! ")]


def test_what_looks_wrong_comes_first_and_the_gravest_leads():
    leaf = reading(
        port("10", peer=Peer(device="gpu1", port="mlx5_0/1"), values={"rx_bytes": 5}),
        port("9"),
        port("1", values={"tx_discards": 2}),
        port("2", values={"symbol_errors": 3}),
        port("3", values={"symbol_errors": 900}),
        port("4", state="down"),
        port("5", state="init"),
        device="leaf",
        kind="switch",
    )
    assert table(leaf) == [
        "7 ports on 1 device: 4 look wrong.",
        "",
        "Looks wrong:",
        "DEVICE  PORT  STATE  LINK     PEER",
        "leaf    5     init   400G 4X  -",
        "  ! linked but not active: check the subnet manager",
        "leaf    3     up     400G 4X  -",
        "  ! symbol_errors=900",
        "leaf    2     up     400G 4X  -",
        "  ! symbol_errors=3",
        "leaf    1     up     400G 4X  -",
        "  ! tx_discards=2",
        "",
        "Down, perhaps unused:",
        "DEVICE  PORT  STATE  LINK  PEER",
        "leaf    4     down   -     -",
        "",
        "Other ports:",
        "DEVICE  PORT  STATE  LINK     PEER",
        "leaf    9     up     400G 4X  -",
        "leaf    10    up     400G 4X  gpu1 mlx5_0/1",
        "    rx_bytes=5",
    ]


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"optic_rx_dbm": {"1": -40}}, "lane 1 light received -40 dBm: dark"),
        ({"optic_rx_dbm": {"1": 1, "2": -2.5}}, "lane 2 light received -2.5 dBm is 3.5 dB under"),
        ({"optic_tx_dbm": {"1": -1}, "optic_tx_low_alarm_dbm": 0}, "alarm limit of 0"),
        (
            {"optic_temperature_celsius": 71, "optic_temperature_high_warning_celsius": 70},
            "temperature 71 C is above the module's warning limit of 70",
        ),
        ({"raw_ber": 2e-4}, "raw_ber=0.0002 is above 9.6e-06"),
        ({"fec_codewords": {"2": 50, "13": 1}, "fec_uncorrectable_blocks": 0}, "13 symbols"),
        ({"pcie_lanes": 8, "pcie_max_lanes": 16}, "PCIe runs at 8 of 16 lanes"),
        ({"pfc_watchdog_events": {"2": 0, "3": 1}}, "pfc_watchdog_events[3]=1"),
    ],
)
def test_what_looks_wrong(values, reason):
    [found] = reasons(reading(port(values=values)))
    assert reason in found


def test_congestion_and_corrected_errors_are_not_faults():
    values = {"xmit_wait_ticks": 10**9, "fec_bit_errors": 10**7, "raw_ber": 5e-10, "crc_errors": 0}
    assert reasons(reading(port(values=values))) == []


def test_a_slow_link_is_judged_against_its_like():
    rails = [port(f"mlx5_{n}/1", info={"model": "rail"}) for n in range(7)]
    storage = port("storage", gbps=100, info={"model": "other"})
    assert reasons(reading(*rails, storage)) == []
    assert reasons(reading(*rails, port("slow", gbps=200, info={"model": "rail"}))) == [
        "runs at 200G 4X; 7 other ports of this host run at 400G"
    ]


def test_split_ports_by_design_do_not_look_wrong():
    split = [port(str(n), gbps=100, width=2) for n in range(8)]
    uplinks = [port(str(n), gbps=200) for n in range(8, 20)]
    assert reasons(reading(*split, *uplinks, kind="switch")) == []


def test_sources_of_one_port_share_a_row_and_the_higher_rank_wins():
    narrow = reading(port(values={"link_downs": 255, "rx_bytes": 1}, saturated=("link_downs",)))
    wide = reading(PortReading(name="p", values={"link_downs": 300}), rank=5)
    assert table(wide, narrow)[4:] == [
        "gpu1    p     up     400G 4X  -",
        "  ! link_downs=300",
        "    rx_bytes=1",
    ]


def test_one_name_in_two_fabrics_is_two_rows():
    lines = table(reading(port(), fabric="compute"), reading(port(), fabric="storage"))
    assert [line.split()[0] for line in lines[-2:]] == ["compute:gpu1", "storage:gpu1"]


def test_a_port_with_long_names_stays_on_one_line():
    device = "MT4129 ConnectX7 Mellanox Technologies 0x0000000000000001"
    peer = Peer(device="Quantum-2 Mellanox Technologies 0x0000000000000002", port="17")
    values = {"fec_codewords": {str(n): 10**12 for n in range(9)}}
    lines = table(reading(port(peer=peer, values=values), device=device))
    assert lines[-2].startswith(f"{device}  p ") and lines[-2].endswith(f"{peer.device} 17")
    assert lines[-1].count("fec_codewords") == 9


def test_a_devices_text_is_neither_markup_nor_an_escape(capsys):
    info = {"module_vendor": "a\nb\x9b\u202e"}
    print_lines(table_lines([reading(port("[red]p[/]", info=info), device="\x1b[2Jgpu")]))
    printed = capsys.readouterr().out
    assert "\\x1b[2Jgpu  [red]p[/]" in printed and "module: a\\nb\\x9b\\u202e" in printed


def cards(*states, key="system_guid", **more):
    """Dual-port cards. Each state is `u` for up or `d` for down."""
    return [
        port(
            f"mlx5_{2 * card + n}/1",
            "up" if state == "u" else "down",
            info={key: f"0000:0{card}:00.{n}" if key == "pci_address" else f"0x{card}"},
            **more,
        )
        for card, pair in enumerate(states)
        for n, state in enumerate(pair)
    ]


@pytest.mark.parametrize(
    ("ports", "faults"),
    [
        (cards("ud", "ud"), 0),
        (cards("du", "du", "du", key="pci_address"), 0),
        (cards("ud", "uu"), 1),
        (cards("ud", "du"), 2),
        (cards("ud"), 1),
        (cards("dd", "dd"), 4),
        (cards("ud", "ud", values={"rx_packets": 9}), 2),  # a whole plane has failed
    ],
)
def test_the_same_port_down_on_every_card_is_perhaps_unused(ports, faults):
    assert reasons(reading(*ports)) == ["the link is down"] * faults
    assert ("Down, perhaps unused:" in table(reading(*ports))) == (not faults)


def test_a_narrow_pcie_bridge_is_named_with_what_it_leaves_the_port():
    values = {"pcie_lanes": 8, "pcie_max_lanes": 16, "pcie_transfers_per_second": 16e9}
    [reason] = reasons(reading(port(values=values, info={"pcie_bridge": "0000:21:00.0"})))
    assert "0000:21:00.0 above it runs at 8 of 16 lanes" in reason
    assert reason.endswith("at most 128 Gb/s for a 400G port")


def as_ibstat(name, card, state, physical):
    return (
        f"CA '{name}'\n\tSystem image GUID: 0x020000000000000{card}\n\tPort 1:\n"
        f"\t\tState: {state}\n\t\tPhysical state: {physical}\n\t\tLink layer: InfiniBand\n"
    )


def as_devinfo(name, card, state, physical):
    physical = {"LinkUp": "LINK_UP (5)", "Polling": "POLLING (2)"}[physical]
    return (
        f"hca_id:\t{name}\n\tsys_image_guid:\t0200:0000:0000:000{card}\n\t\tport:\t1\n"
        f"\t\t\tstate:\tPORT_{state.upper()} (1)\n\t\t\tlink_layer:\tInfiniBand\n"
        f"\t\t\tphys_state:\t{physical}\n"
    )


@pytest.mark.parametrize(("reader", "write"), [(ibstat, as_ibstat), (ibv_devinfo, as_devinfo)])
def test_saved_output_tells_spare_ports_from_a_function_that_is_down(reader, write):
    text = write("mlx5_9", 9, "Down", "LinkUp")
    for card in (1, 2):
        text += write(f"ibp{card}s0f0", card, "Active", "LinkUp")
        text += write(f"ibp{card}s0f1", card, "Down", "Polling")
    [reason] = reasons(*reader.parse(text).readings)
    assert reason.startswith("the cable has a link") and "virt_enabled" in reason


def test_a_virtual_function_that_nobody_has_used_is_no_fault():
    assert reasons(reading(port(state="down", info={"role": "virtual"}))) == []
