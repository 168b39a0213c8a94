"""Translates `ethtool -S` counters into signals. `host.counter_names` explains the tables.

Traffic comes from the port's own counters, since the kernel never sees RDMA packets.
"""

from collections.abc import Iterable, Sequence

from fabricmon.model.reading import Values
from fabricmon_collectors.host.counter_names import CounterTable, find_sources, gather

_MLX5_VPORT = ("unicast", "multicast", "broadcast", "rdma_unicast", "rdma_multicast")

DRIVERS: dict[str, CounterTable] = {
    "mlx5_core": {
        "{d}_bytes": ["{d}_bytes_phy"],
        "{d}_packets": ["{d}_packets_phy"],
        "{d}_priority_bytes": ["{d}_prio{n}_bytes"],
        "link_downs": ["link_down_events_phy"],
        "crc_errors": ["rx_crc_errors_phy"],
        "symbol_errors": ["rx_pcs_symbol_err_phy", "rx_symbol_err_phy"],
        "tx_errors": ["tx_errors_phy"],
        "{d}_discards": ["{d}_discards_phy"],
        "rx_priority_discards": ["rx_prio{n}_discards", "rx_prio{n}_buf_discard"],
        "pfc_{d}_frames": ["{d}_prio{n}_pause"],
        "pfc_{d}_seconds": ["{d}_prio{n}_pause_duration"],
        "pause_{d}_frames": ["{d}_global_pause"],  # `pause_ctrl_phy` would count PFC frames too
        "pause_{d}_seconds": ["{d}_global_pause_duration"],
        "pfc_storm_warnings": ["tx_pause_storm_warning_events"],
        "pfc_storm_events": ["tx_pause_storm_error_events"],
        "fec_bit_errors": ["rx_corrected_bits_phy"],
        "fec_lane_errors": ["rx_err_lane_{k}_phy"],
        "pcie_errors": ["rx_pci_signal_integrity + tx_pci_signal_integrity"],
        "pcie_stall_events": ["outbound_pci_stalled_rd_events + outbound_pci_stalled_wr_events"],
        "pcie_read_stall_ratio": ["outbound_pci_stalled_rd"],
        "pcie_write_stall_ratio": ["outbound_pci_stalled_wr"],
    },
    "bnxt_en": {
        "{d}_bytes": ["{d}_bytes"],
        "{d}_packets": ["{d}_total_frames"],
        "{d}_priority_bytes": ["{d}_bytes_pri{n}"],
        "link_downs": ["link_down_events"],
        "crc_errors": ["rx_fcs_err_frames"],
        "symbol_errors": ["rx_pcs_symbol_err"],
        "tx_errors": ["tx_err"],
        "{d}_discards": ["{d}_stat_discard"],
        "pfc_{d}_frames": ["{d}_pfc_ena_frames_pri{n}"],
        "pfc_{d}_seconds": ["pfc_pri{n}_{d}_duration_us"],
        "pause_{d}_frames": ["{d}_pause_frames"],
        "pfc_storm_warnings": ["continuous_pause_events"],
        "pfc_storm_events": ["continuous_roce_pause_events"],
        "fec_bit_errors": ["rx_corrected_bits"],
        "fec_corrected_blocks": ["rx_fec_corrected_blocks"],
        "fec_uncorrectable_blocks": ["rx_fec_uncorrectable_blocks"],
    },
    "ice": {
        "{d}_bytes": ["{d}_bytes.nic"],
        "{d}_packets": ["{d}_unicast.nic + {d}_multicast.nic + {d}_broadcast.nic"],
        "crc_errors": ["rx_crc_errors.nic"],
        "tx_errors": ["tx_errors.nic"],
        "rx_discards": ["rx_dropped.nic + rx_dropped", "rx_dropped"],
        "tx_discards": ["tx_dropped_link_down.nic"],
        "pfc_{d}_frames": ["{d}_priority_{n}_xoff.nic"],
        "pause_{d}_frames": ["link_xoff_{d}.nic"],
    },
    "ionic": {
        "{d}_bytes": ["octets_{d}_ok"],
        "{d}_packets": ["frames_{d}_ok"],
        "crc_errors": ["frames_rx_bad_fcs"],
        "rx_errors": ["frames_rx_bad_all"],
        "tx_errors": ["frames_tx_bad"],
        "{d}_discards": ["hw_{d}_dropped"],
        "pfc_{d}_all_frames": ["frames_{d}_pripause"],
        "pfc_{d}_seconds": ["{d}_pripause_{n}_1us_count"],
        "pause_{d}_frames": ["frames_{d}_pause"],
        "pause_rx_seconds": ["rx_pause_1us_count"],
    },
}

# In a virtual machine mlx5 lists the physical port's counters, but they stay at 0.
_MLX5_FUNCTION: CounterTable = {
    "{d}_bytes": [" + ".join(f"{{d}}_vport_{kind}_bytes" for kind in _MLX5_VPORT)],
    "{d}_packets": [" + ".join(f"{{d}}_vport_{kind}_packets" for kind in _MLX5_VPORT)],
}

# Many drivers use these names, so they do not identify one.
_COMMON: CounterTable = {
    "{d}_bytes": ["{d}_bytes"],
    "{d}_packets": ["{d}_packets"],
    "{d}_errors": ["{d}_errors"],
    "{d}_discards": ["{d}_dropped"],
    "crc_errors": ["rx_crc_errors"],
}


class EthtoolLayout:
    """Turns one driver's counts into signals. A driver without a table gives none."""

    def __init__(self, names: Sequence[str], driver: str) -> None:
        self._port = find_sources(names, DRIVERS.get(driver, {}))
        self._function = find_sources(names, _MLX5_FUNCTION)

    def values(self, counts: Sequence[int]) -> Values:
        port = gather(self._port, counts)
        if port.get("rx_bytes") or port.get("tx_bytes"):
            return port
        function = gather(self._function, counts)
        if not any(function.values()):
            return port
        return function if "rx_bytes" in port else function | port


def guess_driver(names: Sequence[str]) -> str | None:
    """Return the driver whose table matches the most names."""
    common = {at for source in find_sources(names, _COMMON) for at in source.positions}
    distinctive = [name for at, name in enumerate(names) if at not in common]
    matches = {driver: len(find_sources(distinctive, table)) for driver, table in DRIVERS.items()}
    best = max(matches, key=matches.__getitem__)
    return best if matches[best] else None


def known_names(names: Sequence[str]) -> set[str]:
    """Return those of the names that `translate` turns into signals."""
    table = DRIVERS.get(guess_driver(names) or "", _COMMON)
    return {names[at] for source in find_sources(names, table) for at in source.positions}


def translate(stats: Iterable[tuple[str, int]], driver: str | None = None) -> Values:
    """Turn the rows of `ethtool -S` into signals. Drop unknown and repeated names."""
    rows = list(stats)
    names, counts = [name for name, _ in rows], [count for _, count in rows]
    if driver not in DRIVERS:
        driver = guess_driver(names)
    values = EthtoolLayout(names, driver or "").values(counts)
    return values or gather(find_sources(names, _COMMON), counts)
