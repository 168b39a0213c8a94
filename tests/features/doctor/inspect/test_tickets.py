"""What `inspect` finds in output as operators paste it into a ticket."""

import pytest

from fabricmon.features.doctor.inspect.port_table import table_lines
from tests.support.optics import mlxlink_json
from tests.support.saved import IBQUERYERRORS, PERFQUERY, ports_of, read_pasted


@pytest.fixture
def read(tmp_path):
    return lambda text: read_pasted(tmp_path, text)


@pytest.fixture
def reasons(read):
    def find(text):
        lines = map(str, table_lines(read(text).readings))
        return [line[4:] for line in lines if line.startswith("  ! ")]

    return find


def crc(count, header=""):
    return f"{header}     rx_crc_errors_phy: {count}\n     tx_discards_phy: 0\n"


ASK = "op@oak-1:~$ ethtool -S eth2 | grep phy\n"
HEADER = "NIC statistics:\n"


@pytest.mark.parametrize(
    "text",
    [
        ASK + crc(7) + ASK + crc(90),
        ASK + crc(7, HEADER) + ASK + crc(50, HEADER) + ASK + crc(90, HEADER),
        "$ ethtool -S eth2; sleep 9; ethtool -S eth2\n" + crc(7, HEADER) + crc(90, HEADER),
        "$ while sleep 9; do ethtool -S eth2 | grep phy; done\n" + crc(7) + crc(50) + crc(90),
        ASK + " rx_fcs_err_frames: 7\n" + ASK + " rx_fcs_err_frames: 90\n",
        ASK + " frames_rx_bad_fcs: 7\n" + ASK + " frames_rx_bad_fcs: 90\n",
        ASK + " rx_crc_errors.nic: 7\n" + ASK + " rx_crc_errors.nic: 90\n",
        ASK + "before:\n" + crc(7) + "after:\n" + crc(90),
        "Before the job\n" + crc(7) + "After the job\n" + crc(90),
        crc(7, HEADER) + "... an hour later ...\n" + crc(90),
    ],
    ids=[
        "grep",
        "whole",
        "one line",
        "loop",
        "bnxt",
        "ionic",
        "ice",
        "titles",
        "no command",
        "one header",
    ],
)
def test_the_rise_between_samples_of_ethtool(reasons, text):
    assert reasons(text) == ["crc_errors=90 (up from 7)"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (ASK + crc(7) + ASK + crc(7), "crc_errors=7 (unchanged)"),
        (ASK + crc(7) + ASK + crc(2), "crc_errors=2 (reset from 7)"),
        (PERFQUERY + PERFQUERY.replace("....4\n", "....6\n"), "link_downs=6 (up from 4)"),
        (IBQUERYERRORS + IBQUERYERRORS.replace("== 7", "== 9"), "rx_errors=9 (up from 7)"),
        (
            "link mlx5_0/1 out_of_sequence 2\nlink mlx5_0/1 out_of_sequence 8\n",
            "out_of_sequence=8 (up from 2)",
        ),
        (
            "".join(f"mlxlink -d a -c\n{mlxlink_json({'Symbol Errors': n})}\n" for n in "28"),
            "symbol_errors=8 (up from 2)",
        ),
    ],
    ids=["unchanged", "reset", "perfquery", "ibqueryerrors", "rdma", "mlxlink"],
)
def test_other_pairs_of_samples(reasons, text, reason):
    assert reason in reasons(text)


def test_two_interfaces_on_one_command_line_are_not_two_samples(read):
    ports = ports_of(read("$ ethtool -S a | grep phy; ethtool -S b | grep phy\n" + crc(7) + crc(9)))
    assert {name: p.values["crc_errors"] for (_, name), p in ports.items()} == {"a": 7, "b": 9}


@pytest.mark.parametrize(
    "rows",
    [
        "rx_packets_phy: 1000\n rx_out_of_buffer: 50",
        "rx_total_frames: 1000\n [0]: rx_discards: 50\n rx_total_ring_discards: 50",
        "rx_total_frames: 1000\n rx_total_discard_pkts: 50",
        "rx_total_frames: 1000\n [0]: rx_drops: 20\n [1]: rx_drops: 30",
        "rx_packets: 1000\n rx_missed_errors: 50",
    ],
)
def test_drops_for_want_of_a_buffer(reasons, rows):
    count, why = reasons(f"{HEADER} {rows}\n")
    assert count == "out_of_buffer=50"
    assert why.startswith("50 packets (5%) dropped for want of a receive buffer")


def test_an_error_counter_with_no_signal_is_still_shown(reasons):
    rows = "rx_bytes_phy: 9\n rx_wqe_err: 4\n rx3_wqe_err: 4\n rx_steer_missed_packets: 8\n"
    assert reasons(f"{HEADER} {rows} tx_queue_dropped: 0\n") == ["rx_wqe_err=4"]


def test_a_measurement_with_an_unknown_label_is_listed_as_skipped(read):
    row = "Receiver light level (Fibre A)  : 0.0000 mW / -inf dBm"
    assert read(f"Identifier : 0x11 (QSFP28)\n{row}\n").skipped == [(2, row)]


@pytest.mark.parametrize("title", ["Troubleshooting Info\n--------------------\n", ""])
def test_bad_signal_integrity_even_through_grep(reasons, title):
    text = f"# mlxlink -d mlx5_4 | tail\n{title}Recommendation      : Bad signal integrity\n"
    assert reasons(text) == ["the firmware reports: Bad signal integrity"]


def pcie(index, speed, width):
    return (
        "\nPCIe Operational (Enabled) Info\n-------------------------------\n"
        f"Depth, pcie index, node     : 0, {index}, 0\n"
        f"Link Speed Active (Enabled) : {speed} (16G-Gen 4)\n"
        f"Link Width Active (Enabled) : {width}X (16X)\n"
    )


SOUND, SLOW = pcie(0, "16G-Gen 4", 16), pcie(1, "2.5G-Gen 1", 8)
PCIE_JSON = """{"result": {"output": {"PCIe Operational (Enabled) Info": {
"Link Speed Active (Enabled)": "2.5G-Gen 1 (16G-Gen 4)", "Link Width Active (Enabled)": "8X (16X)"
}}}, "status": {"code": 0}}"""


@pytest.mark.parametrize(
    "page",
    [SLOW, SOUND + SLOW, SLOW + SOUND, SLOW[SLOW.index("Link Speed") :], PCIE_JSON],
    ids=["one link", "second link", "first link", "grep", "json"],
)
def test_mlxlinks_pcie_page(reasons, read, page):
    text = f"# mlxlink -d mlx5_4 --port_type PCIE\n{page}"
    assert reasons(text) == ["PCIe runs at 8 of 16 lanes", "PCIe runs at 2.5 of 16 GT/s"]
    assert (list(ports_of(read(text))), read(text).skipped) == ([("paste", "mlx5_4/1")], [])


def test_the_pcie_page_joins_the_ports_own(read):
    text = f"mlxlink -d a --port_type PCIE\n{SOUND}mlxlink -d a --json\n{mlxlink_json()}"
    [port] = ports_of(read(text)).values()
    assert (port.state, port.values["pcie_lanes"]) == ("up", 16)


DEVINFO = """\
hca_id:\tmlx5_0
\ttransport:\t\t\tInfiniBand (0)
\tfw_ver:\t\t\t\t20.39.1002
\tboard_id:\t\t\tACME_01
\tdevice_cap_flags:\t\t0x25321c36
\t\t\t\t\tBAD_PKEY_CNTR
\t\tport:\t1
\t\t\tstate:\t\t\tPORT_ACTIVE (4)
\t\t\tport_lid:\t\t17
\t\t\tlink_layer:\t\tInfiniBand
\t\t\tactive_width:\t\t2X (16)
\t\t\tactive_speed:\t\t50.0 Gbps (64)
\t\t\tphys_state:\t\tLINK_UP (5)
\t\t\tGID[  0]:\t\tfe80:0000:0000:0000:0000:0000:0000:00b1

\t\tport:\t2
\t\t\tstate:\t\t\tPORT_DOWN (1)
\t\t\tlink_layer:\t\tEthernet
\t\t\tactive_width:\t\t4X (2)
\t\t\tactive_speed:\t\t10.0 Gbps (4)
\t\t\tphys_state:\t\tDISABLED (3)
"""


def test_ibv_devinfo(read):
    parsed = read(DEVINFO)
    first, second = ports_of(parsed).values()
    assert (first.name, first.state, first.speed_bps, first.width) == ("mlx5_0/1", "up", 100e9, 2)
    assert first.guid == "0x00000000000000b1"
    assert first.info == {"lid": "17", "model": "ACME_01", "firmware": "20.39.1002"}
    assert (second.link_layer, second.state, second.speed_bps) == ("ethernet", "down", None)
    assert parsed.skipped == []


def test_ibv_devinfo_through_grep(reasons):
    text = "hca_id: a\n state: PORT_ACTIVE (4)\nhca_id: b\n state: PORT_INIT (2)\n"
    assert reasons(text) == ["linked but not active: check the subnet manager"]


def test_an_error_after_ibv_devinfo_is_not_taken_for_one_of_its_rows(read):
    [what] = read(f"{DEVINFO}bash: ibstat: command not found\n").unread
    assert what.endswith("command not found")


def test_two_samples_under_one_header_do_not_erase_each_other(reasons):
    assert sorted(reasons(crc(7, HEADER) + crc(90))) == ["crc_errors=7", "crc_errors=90"]


def test_rdma_link_shows_a_function_that_is_down_on_a_working_cable(reasons):
    [reason] = reasons("link mlx5_4/1 lid 65535 sm_lid 1 state DOWN physical_state LINK_UP\n")
    assert reason.startswith("the cable has a link")
