import pytest

from fabricmon_collectors.ethtool.ioctl import unpack_names
from fabricmon_collectors.ethtool.stats import guess_driver, translate
from tests.support.needs import need_shared

MLX5 = {
    "rx_bytes": 5,
    "rx0_bytes": 5,
    "rx_bytes_phy": 9_000,
    "rx_prio3_pause": 696,
    "tx_prio3_pause": 12,
    "rx_prio3_pause_duration": 250_000,
    "rx_pause_ctrl_phy": 696,
    "tx_pause_storm_warning_events": 2,
    "tx_pause_storm_error_events": 1,
    "rx_corrected_bits_phy": 17_750_739,
    "rx_err_lane_0_phy": 28_116,
    "rx_err_lane_3_phy": 17_722_623,
    "rx_crc_errors_phy": 386,
    "link_down_events_phy": 4,
    "rx_prio3_discards": 8,
    "outbound_pci_stalled_rd": 40,
    "outbound_pci_stalled_rd_events": 3,
    "outbound_pci_stalled_wr_events": 4,
}
MLX5_SIGNALS = {
    "rx_bytes": 9_000,
    "pfc_rx_frames": {"3": 696},
    "pfc_tx_frames": {"3": 12},
    "pfc_rx_seconds": {"3": 0.25},
    "pfc_storm_warnings": 2,
    "pfc_storm_events": 1,
    "fec_bit_errors": 17_750_739,
    "fec_lane_errors": {"1": 28_116, "4": 17_722_623},
    "crc_errors": 386,
    "link_downs": 4,
    "rx_priority_discards": {"3": 8},
    "pcie_read_stall_ratio": 0.4,
    "pcie_stall_events": 7,
}
BNXT = {
    "[0]: rx_ucast_packets": 1,
    "tx_bytes": 70,
    "tx_pfc_ena_frames_pri5": 6,
    "pfc_pri5_tx_duration_us": 1_500_000,
    "rx_fec_uncorrectable_blocks": 3,
    "link_down_events": 2,
}
BNXT_SIGNALS = {
    "tx_bytes": 70,
    "pfc_tx_frames": {"5": 6},
    "pfc_tx_seconds": {"5": 1.5},
    "fec_uncorrectable_blocks": 3,
    "link_downs": 2,
}
ICE = {
    "rx_bytes": 1,
    "rx_bytes.nic": 80,
    **{f"tx_{kind}.nic": 2 for kind in ("unicast", "multicast", "broadcast")},
    "rx_crc_errors.nic": 3,
    "tx_errors.nic": 4,
    "rx_dropped": 2,
    "rx_dropped.nic": 3,
    "tx_dropped_link_down.nic": 7,
    "link_xoff_tx.nic": 11,
    "rx_priority_3_xoff.nic": 9,
    "rx_priority_3_xon.nic": 8,
}
ICE_SIGNALS = {
    "rx_bytes": 80,
    "tx_packets": 6,
    "crc_errors": 3,
    "tx_errors": 4,
    "rx_discards": 5,
    "tx_discards": 7,
    "pause_tx_frames": 11,
    "pfc_rx_frames": {"3": 9},
}
IONIC = {"frames_rx_pripause": 5, "frames_rx_pri_3": 99, "tx_pripause_3_1us_count": 500_000}


@pytest.mark.parametrize(
    ("driver", "stats", "signals"),
    [
        ("mlx5_core", MLX5, MLX5_SIGNALS),
        ("bnxt_en", BNXT, BNXT_SIGNALS),
        ("ice", ICE, ICE_SIGNALS),
        ("ionic", IONIC, {"pfc_rx_all_frames": 5, "pfc_tx_seconds": {"3": 0.5}}),
    ],
)
def test_each_driver_gives_what_it_has_by_raw_name_and_nothing_else(driver, stats, signals):
    assert guess_driver(list(stats)) == driver
    assert translate(stats.items()) == translate(stats.items(), driver) == signals


def test_a_repeated_name_is_ambiguous_and_is_skipped():
    stats = [("giant hdr", 1), ("giant hdr", 2), ("rx_bytes", 1), ("rx_bytes", 2), ("tx_bytes", 3)]
    assert translate(stats) == {"tx_bytes": 3}


def test_hundreds_of_queues_add_no_signal():
    queues = {f"rx{n}_{name}": 1 for n in range(340) for name in ("packets", "ecn_mark")}
    assert translate((MLX5 | queues).items()) == MLX5_SIGNALS


def test_mlx5_in_a_guest_gives_its_functions_traffic_and_no_false_zeros():
    kinds = ("unicast", "multicast", "broadcast", "rdma_unicast", "rdma_multicast")
    stats = {f"rx_vport_{kind}_bytes": 10 for kind in kinds}
    stats |= {"rx_bytes_phy": 0, "tx_bytes_phy": 0, "link_down_events_phy": 0}
    assert translate(stats.items()) == {"rx_bytes": 50}
    assert translate((stats | {"rx_bytes_phy": 70}).items())["rx_bytes"] == 70


def test_a_captured_ionic_port_counts_rdma_traffic():
    lines = need_shared("corpus/ethtool-S/ionic-pf.txt").read_text().splitlines()[1:]
    values = translate((name.strip(), int(n)) for name, n in (row.rsplit(":", 1) for row in lines))
    assert (values["rx_packets"], values["rx_bytes"]) == (69867940032, 75542062581996)
    assert values["pfc_rx_seconds"] == dict.fromkeys("01234567", 0)


def test_a_name_that_the_driver_ends_with_a_space_is_found():
    (name,) = unpack_names(b"tx_pause_storm_warning_events \0\0")
    assert translate([(name, 3)], "mlx5_core") == {"pfc_storm_warnings": 3}
