"""The signal catalogue. Metrics, history and the reference pages all derive from it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

DARK_DBM = -40.0
"""What a lane with no light reads. An unused lane is absent instead."""

FIRST_TAIL_BIN = 4
"""The lowest bin of a FEC histogram that can show a fault. Every healthy link fills those below."""

Index = Literal["priority", "queue", "lane", "bin"]
Topic = Literal["traffic", "error", "congestion", "fec", "optic", "limit", "pcie"]

# An index outside its range is refused, which bounds the columns and series of a port.
INDEX_RANGES: dict[Index, range] = {
    "priority": range(8),
    "queue": range(32),
    "lane": range(1, 17),
    "bin": range(17),
}


@dataclass(frozen=True)
class Signal:
    name: str
    kind: Literal["counter", "gauge"]
    topic: Topic  # an `error` stands still on a healthy port, so history keeps each increase
    unit: str
    help: str
    index: Index | None = None
    _: KW_ONLY
    standard: bool = False  # every port has its series at metrics level `standard`, not only `full`
    steady: bool = False  # it moves on every healthy port, so each keeps its last minutes
    windowed: bool = False  # where it moves its last minutes are kept, as for errors and congestion
    tracked: bool = False  # rules compare this gauge with its previous or its usual value
    summarised: bool = False  # history keeps it by the hour and day; an error needs no summary
    steps: int = 1  # a gauge's summary is in whole steps, this many to a unit; never change it
    counts_in_training: bool = False  # rules judge this error even while the link trains

    @property
    def metric(self) -> str:
        return f"fabricmon_port_{self.name}" + ("_total" if self.kind == "counter" else "")

    @property
    def saturates_when_healthy(self) -> bool:
        """Whether its ceiling is no news. FEC's 32-bit counts fill within hours on a sound link."""
        return self.topic == "fec"

    @property
    def is_count(self) -> bool:
        """Whether its values are whole numbers, which may be too large for a float."""
        return self.kind == "counter" and self.scale == 1

    @property
    def scale(self) -> int:
        """How many counts make one unit. Time is in microseconds, so deltas stay integers."""
        return 1_000_000 if self.unit == "seconds" else 1


def _counter(name: str, topic: Topic, *columns: Any, **flags: Any) -> Signal:
    return Signal(name, "counter", topic, *columns, **flags)


def _error(name: str, *columns: Any, **flags: Any) -> Signal:
    return _counter(name, "error", *columns, **flags)


def _congestion(name: str, *columns: Any, **flags: Any) -> Signal:
    return _counter(name, "congestion", *columns, summarised=True, **flags)


def _gauge(name: str, topic: Topic, *columns: Any, **flags: Any) -> Signal:
    return Signal(name, "gauge", topic, *columns, **flags)


def _limit(quantity: str, level: str, unit: str, noun: str) -> Signal:
    name = f"optic_{quantity}_{level}_{unit.lower()}"
    text = f"The module's own {level.replace('_', ' ')} limit for {noun}"
    # Reports need these two limits to give a module's margins.
    steps = {("rx", "low_alarm"): 100, ("temperature", "high_alarm"): 10}.get((quantity, level))
    return _gauge(name, "limit", unit, text, summarised=steps is not None, steps=steps or 1)


# fmt: off
_CATALOGUE = (
    _counter("rx_bytes", "traffic", "bytes", "Bytes received, RDMA included", standard=True, steady=True, summarised=True),
    _counter("tx_bytes", "traffic", "bytes", "Bytes sent, RDMA included", standard=True, steady=True, summarised=True),
    _counter("rx_packets", "traffic", "packets", "Packets received, RDMA included", summarised=True),
    _counter("tx_packets", "traffic", "packets", "Packets sent, RDMA included", summarised=True),
    _counter("rx_unicast_packets", "traffic", "packets", "Unicast packets received"),
    _counter("tx_unicast_packets", "traffic", "packets", "Unicast packets sent"),
    _counter("rx_multicast_packets", "traffic", "packets", "Multicast packets received"),
    _counter("tx_multicast_packets", "traffic", "packets", "Multicast packets sent"),
    _counter("rx_priority_bytes", "traffic", "bytes", "Bytes received on a priority", "priority", summarised=True),
    _counter("tx_priority_bytes", "traffic", "bytes", "Bytes sent on a priority", "priority", summarised=True),

    _error("link_downs", "events", "Times that the link went down; one flap adds 1", standard=True),
    _error("link_recoveries", "events", "Times that the link retrained without going down", standard=True),
    _error("symbol_errors", "errors", "Symbol errors left after FEC", standard=True),
    _error("crc_errors", "packets", "Frames received with a bad checksum", standard=True),
    _error("rx_errors", "packets", "Packets received with any error", standard=True),
    _error("tx_errors", "packets", "Packets that an error kept from being sent"),
    _error("rx_discards", "packets", "Good packets dropped on receipt", standard=True),
    _error("tx_discards", "packets", "Packets dropped before they were sent", standard=True),
    _error("rx_priority_discards", "packets", "Received packets dropped on a priority", "priority"),
    _error("tx_queue_discards", "packets", "Packets dropped from an egress queue", "queue"),
    _error("rx_remote_errors", "packets", "Packets that an earlier hop marked as bad"),
    _error("rx_relay_errors", "packets", "Packets that the switch could not forward"),
    _error("rx_constraint_errors", "packets", "Received packets refused by a partition check"),
    _error("tx_constraint_errors", "packets", "Outgoing packets refused by a partition check"),
    _error("link_integrity_errors", "events", "Times that physical errors passed the link's limit"),
    _error("buffer_overruns", "events", "Times that the receive buffer overran repeatedly"),
    _error("vl15_drops", "packets", "Subnet management packets dropped"),
    _error("fec_uncorrectable_blocks", "blocks", "Blocks that FEC could not correct", standard=True),
    _error("pfc_storm_warnings", "events", "Times that this NIC paused its peer for unusually long"),
    _error("pfc_storm_events", "events", "Times that this NIC stalled so long that it gave up pausing"),
    _error("pfc_watchdog_events", "events", "Times that the watchdog found a queue stuck by the peer's pauses", "queue"),
    _error("pcie_stall_events", "events", "Times that PCIe stalled the NIC for much of a second"),
    _error("pcie_errors", "errors", "Signal integrity errors on the NIC's PCIe link"),
    _error("out_of_sequence", "packets", "RDMA packets received out of sequence"),
    _error("sequence_naks", "packets", "Sequence errors that the responder reported"),
    _error("duplicate_requests", "packets", "RDMA requests received twice"),
    _error("ack_timeouts", "events", "RDMA requests that were not acknowledged in time"),
    _error("retransmits", "events", "RDMA retransmissions"),
    # The errors of a link that trains mean nothing, but a request that fails then still ends a job.
    _error("retries_exceeded", "events", "RDMA requests that failed after their last retry", counts_in_training=True),
    _error("rnr_naks", "events", "Times that the responder had no receive buffer ready"),
    _error("out_of_buffer", "packets", "Packets dropped for want of a receive buffer"),
    _error("completion_errors", "events", "RDMA work requests that completed with an error"),

    _congestion("xmit_wait_ticks", "ticks", "InfiniBand ticks with data to send and no credit", standard=True),
    _congestion("pfc_rx_frames", "frames", "PFC frames by which the peer paused this port", "priority", standard=True),
    _congestion("pfc_tx_frames", "frames", "PFC frames by which this port paused its peer", "priority", standard=True),
    _congestion("pfc_rx_seconds", "seconds", "Time for which the peer paused this port", "priority", standard=True),
    _congestion("pfc_tx_seconds", "seconds", "Time for which this port paused its peer", "priority", standard=True),
    _congestion("pfc_rx_all_frames", "frames", "PFC frames received, where the source has no priorities", standard=True),
    _congestion("pfc_tx_all_frames", "frames", "PFC frames sent, where the source has no priorities", standard=True),
    _congestion("pause_rx_frames", "frames", "Link-wide pause frames received"),
    _congestion("pause_tx_frames", "frames", "Link-wide pause frames sent"),
    _congestion("pause_rx_seconds", "seconds", "Time for which the peer paused the whole link"),
    _congestion("pause_tx_seconds", "seconds", "Time for which this port paused the whole link"),
    _congestion("ecn_marked_rx_packets", "packets", "Packets that reached this NIC with an ECN mark", standard=True),
    _congestion("ecn_marked_tx_packets", "packets", "Packets that this switch port marked", "queue", standard=True),
    _congestion("cnp_sent", "packets", "Congestion notifications that this NIC sent", standard=True),
    _congestion("cnp_handled", "packets", "Congestion notifications for which this NIC slowed down", standard=True),
    _congestion("cnp_ignored", "packets", "Congestion notifications that this NIC ignored"),

    _counter("fec_bit_errors", "fec", "bits", "Bit errors that FEC corrected", standard=True, steady=True, summarised=True),
    _counter("fec_corrected_blocks", "fec", "blocks", "Blocks that FEC corrected", summarised=True),
    _counter("fec_retried_blocks", "fec", "blocks", "Blocks that FEC could not correct, on a link that sends them again", windowed=True, summarised=True),
    _counter("fec_lane_errors", "fec", "errors", "Errors that FEC corrected on a lane", "lane"),
    _counter("fec_codewords", "fec", "blocks", "FEC histogram: codewords with this many bad symbols", "bin", windowed=True),
    _gauge("raw_ber", "fec", "ratio", "Bit error ratio before FEC, as the device averages it", standard=True),
    _gauge("effective_ber", "fec", "ratio", "Bit error ratio after FEC, as the device averages it"),
    _gauge("symbol_ber", "fec", "ratio", "Symbol error ratio at the link layer, as the device averages it"),
    _gauge("bad_signal", "fec", "flag", "1 while the port's firmware reports bad signal integrity, else 0", tracked=True),

    _gauge("optic_rx_dbm", "optic", "dBm", "Light received; a dark lane is -40", "lane", standard=True, steady=True, summarised=True, steps=100, tracked=True),
    _gauge("optic_tx_dbm", "optic", "dBm", "Light sent; a dark lane is -40", "lane", summarised=True, steps=100, tracked=True),
    _gauge("optic_bias_amperes", "optic", "amperes", "Laser bias current", "lane", summarised=True, steps=100_000, tracked=True),
    _gauge("optic_temperature_celsius", "optic", "celsius", "Module temperature", standard=True, steady=True, summarised=True, steps=10, tracked=True),
    _gauge("optic_supply_volts", "optic", "volts", "Module supply voltage"),
    *(
        _limit(quantity, level, unit, noun)
        for quantity, unit, noun in (
            ("rx", "dBm", "light received"),
            ("tx", "dBm", "light sent"),
            ("bias", "amperes", "laser bias"),
            ("temperature", "celsius", "temperature"),
        )
        for level in ("low_alarm", "low_warning", "high_warning", "high_alarm")
    ),

    _gauge("pcie_transfers_per_second", "pcie", "transfers/s", "Lane speed of the slowest PCIe link from NIC to CPU", tracked=True),
    _gauge("pcie_max_transfers_per_second", "pcie", "transfers/s", "Best lane speed of the NIC's PCIe link"),
    _gauge("pcie_lanes", "pcie", "lanes", "Width of the slowest PCIe link from NIC to CPU", tracked=True),
    _gauge("pcie_max_lanes", "pcie", "lanes", "Best width of the NIC's PCIe link"),
    _gauge("pcie_read_stall_ratio", "pcie", "ratio", "Share of the last second that PCIe reads stalled"),
    _gauge("pcie_write_stall_ratio", "pcie", "ratio", "Share of the last second that PCIe writes stalled"),
)
# fmt: on

SIGNALS: dict[str, Signal] = {signal.name: signal for signal in _CATALOGUE}
