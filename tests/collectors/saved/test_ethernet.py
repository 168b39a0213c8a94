import json

import pytest

from tests.support.optics import mlxlink_failure, mlxlink_json, mlxlink_sections, module_text
from tests.support.saved import ETHTOOL_S, RDMA, ports_of


def mlxlink_text(changes=None):
    lines = []
    for title, rows in mlxlink_sections(changes).items():
        lines += ["", title, "-" * len(title)]
        for label, value in rows.items():
            text = ",".join(value["values"]) if isinstance(value, dict) else value
            lines.append(f"{label:32}: \x1b[32m{text}\x1b[0m")
    return "\n".join(lines) + "\n"


def test_ethtool_statistics(read):
    assert ports_of(read(ETHTOOL_S))["paste", "unnamed"].values == {
        "rx_bytes": 2**53 + 1,
        "tx_bytes": 5000,
        "crc_errors": 3,
        "pfc_rx_frames": {"3": 696},
        "pfc_rx_seconds": {"3": 0.25},
    }


def test_ethtool_statistics_split_on_the_last_colon(read):
    parsed = read("NIC statistics:\n\t[0]: rx_bytes: 1\n\trx_bytes: 20\n\trx_fcs_err_frames: 2\n")
    assert ports_of(parsed)["paste", "unnamed"].values == {"rx_bytes": 20, "crc_errors": 2}
    assert parsed.skipped == []


def test_several_outputs_with_no_commands_stay_apart(read):
    assert [name for _, name in ports_of(read(ETHTOOL_S * 2))] == ["unnamed", "unnamed-2"]


def test_rows_picked_out_with_grep_belong_to_their_own_command(read):
    text = (
        f"$ ethtool -S ens1\n{ETHTOOL_S}$ sudo ethtool -S ens2 | grep pause\n tx_prio3_pause: 5\n"
    )
    ports = ports_of(read(text))
    assert ports["paste", "ens2"].values == {"pfc_tx_frames": {"3": 5}}
    assert "pfc_tx_frames" not in ports["paste", "ens1"].values


@pytest.mark.parametrize("sample", ["sfp-sr", "qsfp28-sr4", "qsfp28-copper", "cmis-dr4"])
def test_ethtool_module_output_has_no_line_to_skip(read, sample):
    parsed = read(f"# ethtool -m ens1\n{module_text(sample)}")
    assert ports_of(parsed)["paste", "ens1"].info["module_vendor"] == "ACME"
    assert parsed.skipped == []


def test_mlxlink_json_gives_the_link_too(read):
    port = ports_of(read(f"# mlxlink -d mlx5_3 -m -c --json\n{mlxlink_json()}"))[
        "paste", "mlx5_3/1"
    ]
    assert (port.state, port.link_layer, port.speed_bps) == ("up", "infiniband", 400e9)


def test_mlxlink_coloured_text_reads_like_its_json(read):
    parsed = read(mlxlink_text())
    assert ports_of(parsed) == ports_of(read(mlxlink_json()))
    assert parsed.skipped == []


def test_one_failed_mlxlink_call_keeps_the_next(read):
    text = f"mlxlink -d a\n{mlxlink_failure('No device')}\nmlxlink -d b -p 7\n{mlxlink_json()}"
    parsed = read(text)
    assert list(ports_of(parsed)) == [("paste", "b/7")]
    assert parsed.unread == ["mlxlink failed: No device"]


_ENTRIES = [
    {"ifname": "mlx5_0", "port": 1, "np_cnp_sent": 4, "out_of_sequence": 2},
    {"ifname": "mlx5_1", "port": 1, "np_cnp_sent": 6},
]


@pytest.mark.parametrize(
    "text",
    [
        RDMA,
        RDMA.replace(" np_", "\n    np_").replace(" out_", "\n    out_"),
        json.dumps(_ENTRIES),
        json.dumps(_ENTRIES, indent=4),
        json.dumps([{k: str(v) for k, v in e.items()} for e in _ENTRIES], sort_keys=True),
        json.dumps([*_ENTRIES, {"ifname": "cut", "port": 1}], indent=4)[:-20],
    ],
    ids=["text", "pretty", "json", "pretty json", "sorted, as text", "cut json"],
)
def test_rdma_statistic(read, text):
    assert {name: port.values for (_, name), port in ports_of(read(text)).items()} == {
        "mlx5_0/1": {"cnp_sent": 4, "out_of_sequence": 2},
        "mlx5_1/1": {"cnp_sent": 6},
    }


def test_rdma_counters_of_a_queue_pair_are_not_the_ports(read):
    parsed = read(RDMA + "link mlx5_1/1 cntn 4 qp-type RC np_cnp_sent 1\n")
    assert ports_of(parsed)["paste", "mlx5_1/1"].values == {"cnp_sent": 6}
    assert len(parsed.skipped) == 1


def test_rdma_link_joins_the_counters(read):
    text = RDMA + "link mlx5_1/1 state DOWN physical_state DISABLED netdev ens2\n"
    port = ports_of(read(text))["paste", "mlx5_1/1"]
    assert (port.state, port.aliases, port.values) == ("down", ("ens2",), {"cnp_sent": 6})
