"""Translates the RDMA counters of sysfs and `rdma statistic` into signals."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from fabricmon.model.reading import Values
from fabricmon_collectors.host.counter_names import CounterTable, find_sources, gather

# `counters/`. Older Mellanox drivers have 64-bit ones in `counters_ext/`, which are preferred.
_PORT: CounterTable = {
    "rx_bytes": ["port_rcv_data_64", "port_rcv_data"],
    "tx_bytes": ["port_xmit_data_64", "port_xmit_data"],
    "rx_packets": ["port_rcv_packets_64", "port_rcv_packets"],
    "tx_packets": ["port_xmit_packets_64", "port_xmit_packets"],
    "rx_unicast_packets": ["port_unicast_rcv_packets", "unicast_rcv_packets"],
    "tx_unicast_packets": ["port_unicast_xmit_packets", "unicast_xmit_packets"],
    "rx_multicast_packets": ["port_multicast_rcv_packets", "multicast_rcv_packets"],
    "tx_multicast_packets": ["port_multicast_xmit_packets", "multicast_xmit_packets"],
    "link_downs": ["link_downed"],
    "link_recoveries": ["link_error_recovery"],
    "symbol_errors": ["symbol_error"],
    "rx_errors": ["port_rcv_errors"],
    "rx_discards": ["port_rcv_discards"],
    "tx_discards": ["port_xmit_discards"],
    "rx_remote_errors": ["port_rcv_remote_physical_errors"],
    "rx_relay_errors": ["port_rcv_switch_relay_errors"],
    "rx_constraint_errors": ["port_rcv_constraint_errors"],
    "tx_constraint_errors": ["port_xmit_constraint_errors"],
    "link_integrity_errors": ["local_link_integrity_errors"],
    "buffer_overruns": ["excessive_buffer_overrun_errors"],
    "vl15_drops": ["VL15_dropped"],
    "xmit_wait_ticks": ["port_xmit_wait"],
}

# `hw_counters/`. A name that two drivers share means the same in both.
_DRIVERS: dict[str, CounterTable] = {
    "mlx5": {
        "ecn_marked_rx_packets": ["np_ecn_marked_roce_packets"],
        "cnp_sent": ["np_cnp_sent"],
        "cnp_handled": ["rp_cnp_handled"],
        "cnp_ignored": ["rp_cnp_ignored"],
        "out_of_sequence": ["out_of_sequence"],
        "sequence_naks": ["packet_seq_err + implied_nak_seq_err", "packet_seq_err"],
        "duplicate_requests": ["duplicate_request"],
        "ack_timeouts": ["local_ack_timeout_err"],
        "retransmits": ["roce_adp_retrans"],
        "retries_exceeded": ["req_transport_retries_exceeded"],
        "rnr_naks": ["rnr_nak_retry_err"],
        "out_of_buffer": ["out_of_buffer"],
        "completion_errors": ["req_cqe_error + resp_cqe_error"],
    },
    "bnxt_re": {
        "{d}_bytes": ["{d}_bytes"],
        "{d}_packets": ["{d}_pkts"],
        "{d}_errors": ["{d}_roce_errors"],
        "{d}_discards": ["{d}_roce_discards"],
        "ecn_marked_rx_packets": ["rx_ecn_marked_pkts"],
        "cnp_sent": ["tx_cnp_pkts"],
        "cnp_handled": ["rx_cnp_pkts"],
        "out_of_sequence": ["oos_drop_count"],
        "sequence_naks": ["seq_err_naks_rcvd"],
        "duplicate_requests": ["dup_req"],
        "ack_timeouts": ["to_retransmits"],
        "retries_exceeded": ["max_retry_exceeded"],
        "rnr_naks": ["rnr_naks_rcvd"],
        "out_of_buffer": ["rx_out_of_buffer"],
    },
    "irdma": {
        "rx_bytes": ["ip4InOctets + ip6InOctets"],
        "tx_bytes": ["ip4OutOctets + ip6OutOctets"],
        "rx_packets": ["ip4InPkts + ip6InPkts"],
        "tx_packets": ["ip4OutPkts + ip6OutPkts"],
        "rx_discards": ["ip4InDiscards + ip6InDiscards"],
        "ecn_marked_rx_packets": ["RxECNMrkd"],
        "cnp_sent": ["cnpSent"],
        "cnp_handled": ["cnpHandled"],
        "cnp_ignored": ["cnpIgnored"],
        "retransmits": ["tcpRetransSegs"],
    },
    "ionic": {  # its firmware supplies the names
        "{d}_bytes": ["{d}_rdma_ucast_bytes + {d}_rdma_mcast_bytes"],
        "{d}_packets": ["{d}_rdma_ucast_pkts + {d}_rdma_mcast_pkts"],
        "{d}_unicast_packets": ["{d}_rdma_ucast_pkts"],
        "{d}_multicast_packets": ["{d}_rdma_mcast_pkts"],
        "ecn_marked_rx_packets": ["rx_rdma_ecn_pkts"],
        "cnp_sent": ["tx_rdma_cnp_pkts"],
        "cnp_handled": ["rx_rdma_cnp_pkts"],
        "out_of_sequence": ["resp_rx_outouf_seq"],  # the firmware's own typo
        "sequence_naks": ["req_rx_pkt_seq_err + req_rx_impl_nak_seq_err", "req_rx_pkt_seq_err"],
        "duplicate_requests": ["resp_rx_dup_request"],
        "ack_timeouts": ["tx_rdma_ack_timeout"],
        "retransmits": ["tx_rdma_retx_pkts"],
        "retries_exceeded": ["req_tx_retry_excd_err"],
        "rnr_naks": ["req_rx_rnr_retry_err"],
        "out_of_buffer": ["resp_rx_outof_buf"],
        "completion_errors": ["req_rx_cqe_err + resp_rx_cqe_err"],
    },
    "efa": {
        "{d}_bytes": ["{d}_bytes"],
        "{d}_packets": ["{d}_pkts"],
        "rx_discards": ["rx_drops"],
        "retransmits": ["retrans_pkts"],
        "ack_timeouts": ["retrans_timeout_events"],
    },
    "rxe": {
        "rx_packets": ["rcvd_pkts"],
        "tx_packets": ["sent_pkts"],
        "tx_errors": ["send_err"],
        "link_downs": ["link_downed"],
        "out_of_sequence": ["out_of_seq_request"],
        "sequence_naks": ["rcvd_seq_err"],
        "duplicate_requests": ["duplicate_request"],
        "retransmits": ["completer_retry_err"],
        "retries_exceeded": ["retry_exceeded_err"],
        "rnr_naks": ["rcvd_rnr_err"],
        "out_of_buffer": ["send_rnr_err"],
    },
}
_TABLES = (_PORT, *_DRIVERS.values())

# Data counters count 4-byte words, whatever the link's width.
_WORD_COUNTERS = {"port_rcv_data", "port_xmit_data", "port_rcv_data_64", "port_xmit_data_64"}

_NOT_COUNTED = 2**64 - 1  # ionic's value for a counter that its firmware describes wrongly

# Counters in `counters/` saturate at their maximum. Traffic counters have 32 bits only on adapters
# without extended counters, and a 64-bit one is very unlikely to be exactly 2^32 - 1.
_BITS = {
    4: "local_link_integrity_errors excessive_buffer_overrun_errors",
    8: "link_downed link_error_recovery port_rcv_constraint_errors port_xmit_constraint_errors",
    16: "symbol_error port_rcv_errors port_rcv_remote_physical_errors port_xmit_discards "
    "port_rcv_switch_relay_errors VL15_dropped",
    32: "port_xmit_wait port_rcv_data port_xmit_data port_rcv_packets port_xmit_packets",
}
CEILINGS = {name: 2**bits - 1 for bits, names in _BITS.items() for name in names.split()}

# mlx5's queue counters are 32 bits wide, and wrap. Its congestion counters have 64.
_WRAPPING = {
    "out_of_sequence",
    "packet_seq_err",
    "duplicate_request",
    "local_ack_timeout_err",
    "roce_adp_retrans",
    "req_transport_retries_exceeded",
    "rnr_nak_retry_err",
    "out_of_buffer",
    "req_cqe_error",
}

PHYSICAL = {name for name, ceiling in CEILINGS.items() if ceiling < 2**16} | {"port_xmit_wait"}
"""The counters of the link itself. Virtual functions would only repeat them."""


class RdmaLayout:
    """Picks which of a port's counters to read, and turns their counts into signals."""

    def __init__(self, names: Sequence[str]) -> None:
        used = {at for source in find_sources(names, *_TABLES) for at in source.positions}
        self.names = [names[at] for at in sorted(used)]
        sources = find_sources(self.names, *_TABLES)
        firsts = [(source.signal, source.positions[0]) for source in sources]
        self._plain = [(each.signal, each.positions[0]) for each in sources if each.is_plain]
        self._derived = [each for each in sources if not each.is_plain]
        self._in_words = [signal for signal, at in firsts if self.names[at] in _WORD_COUNTERS]
        self.wraps = tuple(signal for signal, at in firsts if self.names[at] in _WRAPPING)
        self._ceilings = [
            (signal, at, CEILINGS[self.names[at]])
            for signal, at in firsts
            if self.names[at] in CEILINGS
        ]

    def values(self, counts: Sequence[int | None]) -> Values:
        """Return the signals. `counts` is in the order of `names`, with None if unread."""
        if _NOT_COUNTED in counts:
            counts = [None if count == _NOT_COUNTED else count for count in counts]
        values: Values = {name: counts[at] for name, at in self._plain if counts[at] is not None}
        values |= gather(self._derived, counts)
        for signal in self._in_words:
            if signal in values:
                values[signal] *= 4
        for signal in self.wraps:  # or a sum would look reset when one of its parts wraps
            if signal in values:
                values[signal] %= 2**32
        return values

    def saturated(self, counts: Sequence[int | None]) -> tuple[str, ...]:
        return tuple([signal for signal, at, ceiling in self._ceilings if counts[at] == ceiling])


@lru_cache(maxsize=32)
def layout_of(names: tuple[str, ...]) -> RdmaLayout:
    """Return a cached layout, because most ports of a host have the same counters."""
    return RdmaLayout(names)


def translate(counters: Mapping[str, int]) -> Values:
    """Turn the counters of `counters/` and `hw_counters/` into signals. Drop unknown ones."""
    layout = layout_of(tuple(counters))
    return layout.values([counters[name] for name in layout.names])
