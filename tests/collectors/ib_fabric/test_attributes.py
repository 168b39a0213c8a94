"""What ibsim cannot send: 64-bit errors, FEC, and speeds past HDR."""

import pytest

from fabricmon_collectors.ib_fabric import attributes, counters
from fabricmon_collectors.ib_fabric.topology import link_bps
from tests.collectors.ib_fabric.libibmad import (
    attribute,
    class_port_info,
    extended_counters,
    port_info,
)
from tests.collectors.ib_fabric.test_sweep import ERRORS

WIDE, WIDE_NO_CASTS, WAIT = 1 << 9, 1 << 10, 1 << 12


@pytest.mark.parametrize("mask", [WIDE, WIDE_NO_CASTS])
def test_wide_errors_need_one_query_and_pass_the_narrow_ceilings(mask):
    offered = counters.decode_capabilities(class_port_info(mask | WAIT, 2))
    (query,) = offered.queries((7,))
    sent = {name: 2**40 + index for index, name in enumerate(ERRORS)}
    reply = extended_counters(query[3], PortXmitData=1000, PortRcvData=7, PortRcvPkts=3, **sent)
    ((values, saturated),) = offered.decode([reply])
    assert {name: values[signal] for name, signal in ERRORS.items()} == sent
    assert (values["tx_bytes"], values["rx_bytes"], values["rx_packets"]) == (4000, 28, 3)
    assert ("tx_unicast_packets" in values, saturated) == (mask == WIDE, ())


def test_a_wide_field_of_all_ones_is_absent():
    offered = counters.decode_capabilities(class_port_info(WIDE, 2))
    values = offered.decode_wide(extended_counters(176, PortXmitWait=2**64 - 1))
    assert "xmit_wait_ticks" not in values and values["link_downs"] == 0


def test_an_old_node_has_narrow_traffic_that_saturates_and_no_xmit_wait():
    offered = counters.decode_capabilities(class_port_info(0))
    assert len(offered.queries((1, 2))) == 2
    reply = attribute("PortSelect", 44, PortXmitData=2**32 - 1, PortRcvData=5)
    ((values, saturated),) = offered.decode([reply])
    assert (values["rx_bytes"], saturated) == (20, ("tx_bytes",))
    assert "xmit_wait_ticks" not in values


def test_a_lost_wide_reply_is_not_replaced_by_narrow_traffic():
    offered = counters.decode_capabilities(class_port_info(WIDE))
    ((values, _),) = offered.decode([attribute("PortSelect", 44, PortRcvData=5), None])
    assert "rx_bytes" not in values and values["symbol_errors"] == 0


@pytest.mark.parametrize(
    ("extended", "width", "bps"), [(0, 2, 40e9), (1, 2, 56e9), (4, 16, 100e9), (8, 2, 400e9)]
)
def test_speeds(extended, width, bps):
    info = port_info(
        CapMask=0x4000,
        LinkState=4,
        LinkSpeedActive=4,
        LinkSpeedExtActive=extended,
        LinkWidthActive=width,
        NeighborMTU=5,
    )
    status = attributes.decode_status(info, attributes.decode_features(info))
    assert (status.state, link_bps(status.speed, status.width), status.mtu) == ("up", bps, 4096)


def test_xdr_is_200_gbps_a_lane():
    info = bytearray(
        port_info(CapMask=0xC000, LinkState=4, LinkWidthActive=2, LinkSpeedExtActive=8)
    )
    info[60:62] = (0x1800).to_bytes(2)
    info[56] = 0b0_01_00_000  # LinkSpeedExtActive2, which this libibmad may be too old to know
    status = attributes.decode_status(bytes(info), attributes.decode_features(bytes(info)))
    assert link_bps(status.speed, status.width) == 800e9


def test_a_down_port_has_no_speed():
    info = port_info(LinkState=1, PhysLinkState=2, LinkSpeedActive=4, LinkWidthActive=2)
    assert attributes.decode_status(info, attributes.PortFeatures()) == attributes.IbPortStatus(
        "down"
    )


@pytest.mark.parametrize(
    ("speed", "failed"), [("EDR", "fec_uncorrectable_blocks"), ("NDR", "fec_retried_blocks")]
)
def test_reed_solomon_counters(speed, failed):
    reply = attribute(
        "FECCorrectableSymbolCtrLane0",
        counters.fec_query(1)[3],
        FECCorrectableSymbolCtrLane1=11,
        FECCorrectableSymbolCtrLane2=12,
        PortFECCorrectableBlockCtr=2**32 - 1,
        PortFECUncorrectableBlockCtr=3,
    )
    assert counters.decode_fec(reply, True, 2, speed) == (
        {"fec_corrected_blocks": 2**32 - 1, failed: 3, "fec_lane_errors": {"1": 0, "2": 11}},
        ("fec_corrected_blocks",),
    )


def test_firecode_counters_are_summed_over_lanes():
    reply = attribute(
        "SyncHeaderErrorCounter",
        counters.fec_query(1)[3],
        FECCorrectableBlockCtrLane0=1,
        FECCorrectableBlockCtrLane3=2,
        FECUncorrectableBlockCtrLane1=5,
    )
    values, _ = counters.decode_fec(reply, False, 4, "FDR")
    assert (values["fec_corrected_blocks"], values["fec_uncorrectable_blocks"]) == (3, 5)


def test_empty_partition_entries_are_left_out():
    table = bytes.fromhex("8001 0000 7fff 8000")
    assert attributes.decode_pkeys(table) == "0x7fff,0x8001"
