import pytest

from fabricmon_collectors.rdma.counters import layout_of, translate


@pytest.mark.parametrize(
    "names",
    [
        "np_ecn_marked_roce_packets np_cnp_sent rp_cnp_handled "
        "out_of_sequence local_ack_timeout_err",
        "rx_ecn_marked_pkts tx_cnp_pkts rx_cnp_pkts oos_drop_count to_retransmits",
        "rx_rdma_ecn_pkts tx_rdma_cnp_pkts rx_rdma_cnp_pkts resp_rx_outouf_seq tx_rdma_ack_timeout",
    ],
    ids=["mlx5", "bnxt_re", "ionic"],
)
def test_roce_drivers_share_one_vocabulary(names):
    assert translate({name: n for n, name in enumerate(names.split(), 1)}) == {
        "ecn_marked_rx_packets": 1,
        "cnp_sent": 2,
        "cnp_handled": 3,
        "out_of_sequence": 4,
        "ack_timeouts": 5,
    }


def test_irdma_adds_its_two_address_families():
    values = translate({"ip4InOctets": 5, "ip6InOctets": 7, "RxECNMrkd": 1, "cnpIgnored": 2})
    assert values == {"rx_bytes": 12, "ecn_marked_rx_packets": 1, "cnp_ignored": 2}


def test_efa_and_rxe():
    assert translate({"tx_bytes": 9, "rx_drops": 1, "retrans_timeout_events": 2}) == {
        "tx_bytes": 9,
        "rx_discards": 1,
        "ack_timeouts": 2,
    }
    assert translate(
        {"sent_pkts": 9, "link_downed": 1, "out_of_seq_request": 2, "lifespan": 10}
    ) == {
        "tx_packets": 9,
        "link_downs": 1,
        "out_of_sequence": 2,
    }


def test_a_counter_of_all_ones_is_not_kept_and_spoils_no_sum():
    counts = {"tx_rdma_ucast_bytes": 5, "tx_rdma_mcast_bytes": 2**64 - 1, "tx_rdma_cnp_pkts": 1}
    assert translate(counts) == {"cnp_sent": 1}


def test_the_wide_counter_wins_and_is_not_saturated_with_the_narrow_one():
    layout = layout_of(("port_xmit_data", "port_xmit_data_64"))
    assert layout.names == ["port_xmit_data_64"]
    assert layout.values([2**32 - 1]) == {"tx_bytes": 4 * (2**32 - 1)}
    assert layout.saturated([2**32 - 1]) == ()


def test_a_sum_with_an_unread_part_is_unknown_rather_than_smaller():
    layout = layout_of(("packet_seq_err", "implied_nak_seq_err"))
    assert layout.values([5, 2]) == {"sequence_naks": 7}
    assert layout.values([5, None]) == {}


@pytest.mark.parametrize(
    ("name", "signal", "ceiling"),
    [
        ("local_link_integrity_errors", "link_integrity_errors", 15),
        ("link_downed", "link_downs", 255),
        ("symbol_error", "symbol_errors", 65535),
        ("port_xmit_wait", "xmit_wait_ticks", 4294967295),
        ("port_rcv_data", "rx_bytes", 4294967295),
    ],
)
def test_a_counter_is_saturated_at_its_ceiling_only(name, signal, ceiling):
    layout = layout_of((name,))
    assert [layout.saturated([ceiling + step]) for step in (-1, 0, 1)] == [(), (signal,), ()]
