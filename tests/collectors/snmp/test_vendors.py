"""Each profile against an agent built from its vendor's MIB, with unequal values."""

import pytest

from tests.collectors.auditing import with_switch_settings
from tests.collectors.snmp.rig import by_name
from tests.features.audit.rig import checked, record
from tests.support.snmp_agent import COUNTER32, INTEGER
from tests.support.snmp_switch import ARISTA_PFC, CISCO_PFC, CUMULUS_PFC, E, SwitchMib

IEEE_PFC = "1.3.111.2.802.1.1.21.1.1.1"
CISCO_QUEUES = f"{E}.9.9.580.1.5.5.1.4"

# For each vendor: its counters for ifIndex 1, and the signals that they must give.
CASES = {
    "standard": (
        {
            f"{IEEE_PFC}.2.1": 11,
            f"{IEEE_PFC}.3.1": 12,
            "1.3.6.1.2.1.10.7.2.1.3.1": 13,
            "1.3.6.1.2.1.10.7.2.1.18.1": 14,
            "1.3.6.1.2.1.10.7.10.1.5.1": 15,
            "1.3.6.1.2.1.10.7.10.1.6.1": 16,
        },
        {
            "pfc_tx_all_frames": 11,
            "pfc_rx_all_frames": 12,
            "crc_errors": 13,
            "symbol_errors": 14,
            "pause_rx_frames": 15,
            "pause_tx_frames": 16,
        },
    ),
    "arista": (
        {
            f"{ARISTA_PFC}.3.1.3": 11,
            f"{ARISTA_PFC}.4.1.3": 12,
            f"{IEEE_PFC}.3.1": 12,
            f"{E}.30065.3.11.1.2.1.4.1.0.3": 2,
            f"{E}.30065.3.11.1.2.1.4.1.1.3": 1,
            f"{E}.30065.3.6.1.2.1.6.1.3.0": 20,
            f"{E}.30065.3.6.1.2.1.6.1.3.1": 5,
            f"{E}.30065.3.13.1.9.1.3.1.2": 2,
            f"{E}.30065.3.13.1.9.1.3.1.3": 1,
            f"{E}.30065.3.13.1.9.1.4.1.2": 0,
            f"{E}.30065.3.13.1.9.1.4.1.3": 14,
            f"{E}.30065.3.15.1.1.1.8.1": 9,
        },
        {
            "pfc_tx_frames": {"3": 11},
            "pfc_rx_frames": {"3": 12},
            "pfc_watchdog_events": {"3": 3},
            "tx_queue_discards": {"3": 25},
            "ecn_marked_tx_packets": {"3": 14},
            "link_downs": 4,
        },
    ),
    "nxos": (
        {
            f"{CISCO_PFC}.2.1.3": 11,
            f"{CISCO_PFC}.3.1.3": 12,
            f"{E}.9.9.813.1.3.1.3.1.3": 2,
            f"{E}.9.9.813.1.4.1.2.1.3": 250_000,
            f"{E}.9.9.813.1.4.1.3.1.3": 1_500_001,
            f"{CISCO_QUEUES}.1.1.3.5": 900,
            f"{CISCO_QUEUES}.1.2.3.1": 800,
            f"{CISCO_QUEUES}.1.2.3.5": 20,
            f"{CISCO_QUEUES}.1.2.3.7": 5,
        },
        {
            "pfc_tx_frames": {"3": 11},
            "pfc_rx_frames": {"3": 12},
            "pfc_watchdog_events": {"3": 2},
            "pfc_rx_seconds": {"3": 0.25},
            "pfc_tx_seconds": {"3": 1.500001},
            "tx_queue_discards": {"3": 25},
        },
    ),
    "sonic": (
        {
            f"{E}.9.9.813.1.1.1.1.1": 11,
            f"{CISCO_PFC}.2.1.3": 11,
            f"{CISCO_PFC}.3.1.3": 12,
            f"{CISCO_QUEUES}.1.2.4.5": 20,
        },
        {"pfc_tx_frames": {"3": 11}, "pfc_rx_frames": {"3": 12}, "tx_queue_discards": {"3": 20}},
    ),
    "junos": (
        {
            f"{E}.2636.3.15.11.1.3.1.3": 11,
            f"{E}.2636.3.15.11.1.4.1.3": 12,
            f"{E}.2636.3.15.12.1.3.1.3": 2,
            f"{E}.2636.3.15.4.1.11.1.3": 20,
            f"{E}.2636.3.15.4.1.53.1.3": 25,
            f"{E}.2636.3.15.4.1.53.1.40": 1,
            f"{E}.2636.3.3.1.1.26.1": 7,
        },
        {
            "pfc_tx_frames": {"3": 11},
            "pfc_rx_frames": {"3": 12},
            "pfc_watchdog_events": {"3": 2},
            "tx_queue_discards": {"3": 25},
            "link_downs": 3,
        },
    ),
    "cumulus": (
        {
            **{f"{CUMULUS_PFC}.{column}.1": column for column in range(2, 20)},
            f"{E}.40310.2.2.5.1.3.1": 4,
            f"{E}.40310.2.2.6.1.5.1.3": 20,
            f"{E}.40310.2.2.6.1.6.1.3": 5,
            f"{E}.40310.2.2.6.1.7.1.3": 14,
        },
        {
            "pause_rx_frames": 2,
            "pause_tx_frames": 3,
            "pfc_rx_frames": {str(priority): 4 + 2 * priority for priority in range(8)},
            "pfc_tx_frames": {str(priority): 5 + 2 * priority for priority in range(8)},
            "link_downs": 4,
            "tx_queue_discards": {"3": 25},
            "ecn_marked_tx_packets": {"3": 14},
        },
    ),
    "onyx": (
        {
            **{f"{E}.33049.15.1.2.1.{column}.1.3": 10 * column for column in range(3, 7)},
            f"{E}.33049.15.1.4.1.8.1.3": 20,
            f"{E}.33049.15.1.4.1.9.1.3": 5,
        },
        {
            "pfc_rx_frames": {"3": 30},
            "pfc_rx_seconds": {"3": 0.04},
            "pfc_tx_frames": {"3": 50},
            "pfc_tx_seconds": {"3": 0.06},
            "tx_queue_discards": {"3": 25},
        },
    ),
}
EVERY_SWITCH = {
    "rx_bytes": 1006,
    "tx_bytes": 1010,
    "rx_packets": 1007 + 1008 + 1009,
    "tx_packets": 1011 + 1012 + 1013,
    "rx_unicast_packets": 1007,
    "tx_unicast_packets": 1011,
    "rx_multicast_packets": 1008,
    "tx_multicast_packets": 1012,
    "rx_discards": 13,
    "rx_errors": 14,
    "tx_discards": 19,
    "tx_errors": 20,
    "link_downs": 0,
}
DEVICE_INFO = {
    "standard": {},
    "arista": {"model": "DCS-7060DX5-64S", "firmware": "4.32.1F"},
    "nxos": {"firmware": "10.4(3)"},
    "sonic": {"model": "Arista-7060X6-64PE", "firmware": "202405.1"},
    "junos": {"model": "qfx5240-64od", "firmware": "23.4R2-S3.9-EVO"},
    "cumulus": {"firmware": "5.10.1"},
    "onyx": {"model": "MSN3700", "firmware": "3.10.4206"},
}


@pytest.mark.parametrize("vendor", CASES)
async def test_profile_gives_its_signals_and_requests_are_frames_sent(
    serve, poller, engine, vendor
):
    counters, expected = CASES[vendor]
    mib = SwitchMib(vendor, ports=["swp1", "swp2"])
    for oid, value in counters.items():
        mib.counter(oid, value)
    polling = poller(serve(mib), engine=engine)
    ports = await polling.ports()
    assert ports["swp1"].values == EVERY_SWITCH | expected
    assert set(ports["swp2"].values) == set(EVERY_SWITCH)
    assert polling.reading("snmp-slow").info == DEVICE_INFO[vendor]


async def test_wraps_names_exactly_the_32_bit_counters(serve, poller):
    mib = SwitchMib()
    mib.set("1.3.6.1.2.1.10.7.2.1.3.1", COUNTER32, 5)
    mib.set("1.3.6.1.2.1.10.7.2.1.18.1", COUNTER32, 6)
    mib.counter("1.3.6.1.2.1.10.7.11.1.6.1", 2**32 + 6)
    port = (await poller(serve(mib)).ports())["Ethernet1"]
    assert port.values["symbol_errors"] == 2**32 + 6
    assert set(port.wraps) == {"rx_errors", "tx_errors", "rx_discards", "tx_discards", "crc_errors"}


async def test_settings_for_the_audit(serve, poller):
    mib = SwitchMib()
    enabled = "1.3.111.2.802.1.1.13.1.5.32962.5.1.2.3.2.1.2"
    for priority in range(8):
        mib.set(f"{enabled}.1.{priority}", INTEGER, 1 if priority in (3, 4) else 2)
        mib.set(f"{enabled}.2.{priority}", INTEGER, 2)
    mib.set("1.3.6.1.2.1.10.7.10.1.2.1", INTEGER, 3)
    polling = poller(serve(mib))
    assert (await polling.ports())["Ethernet1"].info == {"mtu": "9216"}
    slow = by_name(polling.reading("snmp-slow"))
    assert slow["Ethernet1"].info == {"pfc_priorities": "3,4", "global_pause": "rx"}
    assert slow["Ethernet2"].info == {"pfc_priorities": "none"}


@pytest.mark.parametrize(
    ("trust", "priority", "actual"), [(4, 3, []), (2, 3, ["pcp"]), (4, 0, ["26:0"])]
)
async def test_trust_and_the_dscp_map_reach_the_audit(serve, poller, trust, priority, actual):
    readings = record()
    names = sorted({port.name for r in readings if r.kind == "switch" for port in r.ports})
    dcbx = "1.3.111.2.802.1.1.13.1.5.32962.5.1.2"

    async def poll(odd_port):
        mib = SwitchMib("nxos", ports=names)
        for index, name in enumerate(names, 1):
            mode, to = (trust, priority) if name == odd_port else (4, 3)
            mib.set(f"1.3.6.1.4.1.9.9.580.1.4.1.1.2.{index}", INTEGER, mode)
            mib.set(f"{dcbx}.3.2.1.2.{index}.3", INTEGER, 1)
            mib.set(f"{dcbx}.4.1.3.{index}.5.26", INTEGER, to)
            mib.set(f"{dcbx}.4.1.3.{index}.2.22", INTEGER, 7)  # a TCP port
        polling = poller(serve(mib))
        await polling.collect()
        return by_name(polling.reading("snmp-slow"))

    usual = await poll(None)
    assert usual["swp3"].info == {"pfc_priorities": "3", "trust": "dscp", "dscp_map": "26:3"}
    with_switch_settings(readings, usual, {"leaf-03": await poll("swp3")})
    check = checked("lossless_config", readings)
    assert check.verdict == ("fail" if actual else "pass")
    found = [(finding.device, finding.port, finding.actual) for finding in check.findings]
    assert found == [("leaf-03", "swp3", each) for each in actual]
