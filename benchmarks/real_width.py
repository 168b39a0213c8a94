"""A simulation whose hosts report as an agent does on a RoCE host with mlx5 adapters.

Each port gives 90 values at every sweep, from `rdma` and `ethtool`, and 48 more from `optics` every
5 minutes. The simulator supplies those that its faults move. Switches report as they usually do.
"""

from collections.abc import Iterator, Sequence
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
from fabricmon.model.reading import PortReading, Reading

OPTICS_INTERVAL = 300

# fmt: off
_WRAPS = (
    "out_of_sequence", "sequence_naks", "duplicate_requests", "ack_timeouts", "retransmits",
    "retries_exceeded", "rnr_naks", "out_of_buffer", "completion_errors",
)
_RDMA = (
    "rx_bytes", "tx_bytes", "rx_packets", "tx_packets", "rx_multicast_packets",
    "tx_multicast_packets", "link_downs", "link_recoveries", "symbol_errors", "rx_errors",
    "tx_discards", "rx_remote_errors", "rx_relay_errors", "rx_constraint_errors",
    "tx_constraint_errors", "link_integrity_errors", "buffer_overruns", "vl15_drops",
    "xmit_wait_ticks", "ecn_marked_rx_packets", "cnp_sent", "cnp_handled", "cnp_ignored", *_WRAPS,
    "pcie_transfers_per_second", "pcie_max_transfers_per_second", "pcie_lanes", "pcie_max_lanes",
)
_ETHTOOL = (
    "rx_errors", "fec_corrected_blocks", "fec_uncorrectable_blocks", "rx_bytes", "tx_bytes",
    "rx_packets", "tx_packets", "link_downs", "crc_errors", "symbol_errors", "tx_errors",
    "rx_discards", "tx_discards", "pfc_rx_frames", "pfc_tx_frames", "pfc_rx_seconds",
    "pfc_tx_seconds", "pfc_storm_warnings", "pfc_storm_events", "fec_bit_errors", "fec_lane_errors",
    "pcie_errors", "pcie_stall_events", "pcie_read_stall_ratio", "pcie_write_stall_ratio",
)
_OPTICS = (
    "optic_rx_dbm", "optic_rx_low_alarm_dbm", "optic_rx_high_alarm_dbm", "optic_tx_dbm",
    "optic_tx_low_alarm_dbm", "optic_tx_high_alarm_dbm", "optic_bias_amperes",
    "optic_bias_low_alarm_amperes", "optic_bias_high_alarm_amperes", "optic_temperature_celsius",
    "optic_temperature_low_alarm_celsius", "optic_temperature_high_alarm_celsius",
    "optic_supply_volts", "link_downs", "link_recoveries", "fec_uncorrectable_blocks",
    "fec_lane_errors", "fec_bit_errors", "fec_codewords",
)
_RDMA_INFO = (
    "netdev", "model", "firmware", "driver", "driver_version", "pci_address", "gpu_distance",
    "ecn_priorities",
)
_ETHTOOL_INFO = ("mtu", "pfc_priorities", "trust", "global_pause", "fec")
_OPTICS_INFO = ("medium", "module_type", "module_vendor", "module_part", "module_serial", "fec")
_DCQCN = ",".join(f"{name}=1" for name in (
    "clamp_tgt_rate", "clamp_tgt_rate_after_time_inc", "cnp_802p_prio", "cnp_dscp", "dce_tcp_g",
    "dce_tcp_rtt", "initial_alpha_value", "min_time_between_cnps", "rate_reduce_monitor_period",
    "rate_to_set_on_first_cnp", "rpg_ai_rate", "rpg_byte_reset", "rpg_gd", "rpg_hai_rate",
    "rpg_max_rate", "rpg_min_dec_fac", "rpg_min_rate", "rpg_threshold", "rpg_time_reset",
))
# fmt: on
_DSCP_MAP = ",".join(f"{dscp}:{dscp // 8}" for dscp in range(64))
_PRIORITIES = dict.fromkeys("01234567", 0)


def host_pod(ports: int) -> Pod:
    """Return a RoCE fabric with about this many ports on its hosts."""
    return Pod("a", hosts=ports // 8, hosts_per_leaf=32, spines=32, job_hosts=64)


class RealWidth(Simulation):
    """Every host gives its optics in the first sweep, as an agent does, and then in its turn."""

    def __init__(self, pods: Sequence[Pod], view: Visibility | None = None, **options: Any) -> None:
        super().__init__(pods, view=view or Visibility("hosts"), **options)
        self._optics_turn: dict[str, float] = {}

    def step(self, *args: Any) -> list[Reading]:
        return [each for reading in super().step(*args) for each in self._by_source(reading)]

    def _by_source(self, reading: Reading) -> Iterator[Reading]:
        if reading.kind != "host":
            yield reading
            return
        reading = replace(reading, interval=self.interval)  # also after a step that came late
        yield replace(reading, source="rdma", ports=list(map(_rdma, reading.ports)))
        yield replace(reading, source="ethtool", rank=1, ports=list(map(_ethtool, reading.ports)))
        turn = (reading.time + crc32(reading.device.encode())) // OPTICS_INTERVAL
        if self._optics_turn.get(reading.device) != turn:
            self._optics_turn[reading.device] = turn
            ports = list(map(_optics, reading.ports))
            yield replace(reading, source="optics", rank=-1, interval=OPTICS_INTERVAL, ports=ports)


def _rdma(port: PortReading) -> PortReading:
    values = {name: port.values.get(name, 0) for name in _RDMA}
    values["rx_unicast_packets"] = values["rx_packets"]
    values["tx_unicast_packets"] = values["tx_packets"]
    info = {key: port.info[key] for key in _RDMA_INFO} | {"dcqcn": _DCQCN}
    guid = "0xa088" + str(port.mac).replace(":", "")
    return replace(port, guid=guid, peer=None, wraps=_WRAPS, values=values, info=info)


def _ethtool(port: PortReading) -> PortReading:
    values = {name: port.values.get(name, 0) for name in _ETHTOOL}
    for way in ("rx", "tx"):
        # Beside RDMA, a little traffic flows on the default priority and on that of the CNPs.
        other = values[f"{way}_packets"] // 1000
        rdma = port.values[f"{way}_priority_bytes"]
        values[f"{way}_priority_bytes"] = _PRIORITIES | rdma | {"0": other, "6": other}
    values["rx_priority_discards"] = _PRIORITIES | port.values["rx_priority_discards"]
    info = {key: port.info[key] for key in _ETHTOOL_INFO} | {"dscp_map": _DSCP_MAP}
    return replace(port, width=None, values=values, info=info)


def _optics(port: PortReading) -> PortReading:
    values = {name: port.values.get(name, 0) for name in _OPTICS}
    values |= {"raw_ber": 5e-10, "effective_ber": 0.0}
    return PortReading(
        name=port.name, values=values, info={key: port.info[key] for key in _OPTICS_INFO}
    )
