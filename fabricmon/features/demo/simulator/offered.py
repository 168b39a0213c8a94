"""Which signals each kind of port reports."""

from fabricmon.features.demo.simulator.gauges import MODULE_LIMITS, PCIE_LIMITS

# fmt: off
_EVERY_PORT = (
    "rx_bytes", "tx_bytes", "rx_packets", "tx_packets", "link_downs", "rx_errors", "tx_discards",
    "fec_bit_errors", "fec_uncorrectable_blocks",
)
_INFINIBAND = (
    "xmit_wait_ticks", "symbol_errors", "link_recoveries", "rx_remote_errors", "rx_relay_errors",
    "link_integrity_errors", "buffer_overruns", "vl15_drops", "rx_constraint_errors",
    "tx_constraint_errors",
)
_ETHERNET = (
    "pfc_rx_frames", "pfc_tx_frames", "pfc_rx_seconds", "pfc_tx_seconds", "crc_errors",
    "rx_discards",
)
_NIC = ("out_of_sequence", "ack_timeouts")
_ROCE_NIC = ("ecn_marked_rx_packets", "cnp_sent", "cnp_handled", "pfc_storm_events")
_ETHERNET_SWITCH = (
    "ecn_marked_tx_packets", "pfc_watchdog_events", "tx_errors", "tx_queue_discards",
)

_RICH_MODULE = (
    "fec_corrected_blocks", "fec_lane_errors", "fec_codewords", "optic_rx_dbm", "optic_tx_dbm",
    "optic_bias_amperes", "optic_temperature_celsius", "optic_supply_volts", *MODULE_LIMITS,
)
_RICH_INFINIBAND = ("raw_ber", "effective_ber", "symbol_ber")
_RICH_ETHERNET = ("rx_priority_bytes", "tx_priority_bytes", "rx_priority_discards")
_RICH_NIC = (
    "sequence_naks", "duplicate_requests", "retries_exceeded", "rnr_naks", "out_of_buffer",
    "completion_errors", "pcie_lanes", *PCIE_LIMITS,
)
_RICH_ROCE_NIC = (
    "retransmits", "cnp_ignored", "pfc_storm_warnings", "pcie_stall_events", "pcie_errors",
    "pcie_read_stall_ratio", "pcie_write_stall_ratio",
)
# fmt: on


def offered_signals(*, infiniband: bool, nic: bool, rich: bool) -> list[str]:
    roce_nic = nic and not infiniband
    groups = (
        (_EVERY_PORT, True),
        (_INFINIBAND if infiniband else _ETHERNET, True),
        (_NIC, nic),
        (_ROCE_NIC, roce_nic),
        (_ETHERNET_SWITCH, not nic and not infiniband),
        (_RICH_MODULE, rich),
        (_RICH_INFINIBAND if infiniband else _RICH_ETHERNET, rich),
        (_RICH_NIC, rich and nic),
        (_RICH_ROCE_NIC, rich and roce_nic),
    )
    return [signal for signals, wanted in groups if wanted for signal in signals]
