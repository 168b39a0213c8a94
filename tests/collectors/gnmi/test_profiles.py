"""What each profile makes of its paths. The notifications are written from the models."""

import struct

import pytest

from fabricmon.model.reading import Peer
from tests.collectors.gnmi.leaves import COUNTERS, MODULE, PLUGGED, UP, lane, neighbour, queue
from tests.collectors.gnmi.rig import Timeline, collect_once, interface, ports_of
from tests.support.gnmi import notification
from tests.support.gnmi_captures import sonic


@pytest.mark.parametrize("profile", ["openconfig", "arista", "junos", "cumulus"])
async def test_the_standard_models_over_grpc(profile):
    ethernet = {
        "port-speed": "openconfig-if-ethernet:SPEED_400GB",
        "negotiated-port-speed": "SPEED_UNKNOWN",
        "fec-mode": "oc-eth:FEC_RS544_2X_INTERLEAVE",
        "aggregate-id": "trunk",
        "enable-flow-control": False,
        "hw-mac-address": "02:00:00:AA:00:01",
        "counters/fec-corrected-blocks": 11,
        "counters/fec-uncorrectable-blocks": 2,
    }
    limits = f"{MODULE}/transceiver/thresholds/threshold[severity=oc-alarm-types:CRITICAL]/state"
    chassis = {"type": "oc-platform-types:CHASSIS", "part-no": "SW-64", "description": "A box"}
    state = [
        notification(interface("e1"), {"mtu": 9216, "type": "iana-if-type:ethernetCsmacd"}),
        notification(COUNTERS, {"in-octets": 10, "out-errors": 1, "link-transitions": 5}),
        notification(interface("e1", "ethernet/state"), ethernet),
        notification(interface("trunk"), {"type": "iana-if-type:ieee8023adLag"}),
        notification(interface("oob"), {"management": True}),
        notification(interface("svi7"), {"type": "iana-if-type:l3ipvlan", "mtu": 1500}),
        notification(f"{MODULE}/state", {"temperature/instant": 41.5, "part-no": "QDD-400G"}),
        notification(f"{MODULE}/transceiver/state", {"vendor": "Acme  ", "form-factor": "QSFP_DD"}),
        notification(f"{MODULE}/transceiver/state", {"pre-fec-ber/instant": 2e-8}),
        notification(limits, {"input-power-lower": -10.0, "laser-bias-current-upper": 120.0}),
        notification("/components/component[name=Chassis]/state", chassis),
        notification("/system/state", {"software-version": "4.2"}),
        *(UP, PLUGGED, lane(0, -2.5), queue(3, ecn_marked_pkts=7, dropped_pkts=4)),
        neighbour(1, system_name="spine-01", port_id="swp4", port_description="uplink"),
    ]
    [reading] = (await collect_once(state, profile=profile)).readings
    ports = ports_of([reading])
    assert reading.info == {"model": "SW-64", "firmware": "4.2"}
    roles = {name: one.info.get("role") for name, one in ports.items()}
    assert roles == {"e1": None, "trunk": "lag", "oob": "management"}
    e1 = ports["e1"]
    assert (e1.state, e1.speed_bps, e1.mac) == ("up", 400e9, "02:00:00:aa:00:01")
    assert e1.peer == Peer(device="spine-01", port="swp4")
    assert e1.info == {
        **{"mtu": "9216", "fec": "rs544", "lag": "trunk", "global_pause": "off"},
        **{"module_vendor": "Acme", "module_type": "QSFP-DD", "module_part": "QDD-400G"},
    }
    assert e1.values == {
        **{"rx_bytes": 10, "tx_errors": 1, "link_downs": 2, "raw_ber": 2e-8},
        **{"fec_corrected_blocks": 11, "fec_uncorrectable_blocks": 2},
        **{"ecn_marked_tx_packets": {"3": 7}, "tx_queue_discards": {"3": 4}},
        **{"optic_rx_dbm": {"1": -2.5}, "optic_tx_dbm": {"1": 1}},
        **{"optic_bias_amperes": {"1": 0.05}, "optic_temperature_celsius": 41.5},
        **{"optic_rx_low_alarm_dbm": -10, "optic_bias_high_alarm_amperes": 0.12},
    }


FRAMES = {"pfc_rx_frames": {"3": 5}, "pfc_tx_frames": {"3": 9}}
QOS = "/qos/interfaces/interface[interface-id=e1]"
VENDOR_PATHS = [
    (
        "arista",
        interface("e1", "ethernet/arista-intf-augments:pfc"),
        {
            "priorities/priority[index=3]/state/in-frames": 5,
            "priorities/priority[index=3]/state/out-frames": 9,
            "priorities/priority[index=3]/state/pfc-on-total-rx-time": 1_500_000_000,
            "watchdog/tx-queues": {"tx-queue": [{"id": 3, "state": {"stuck-count": "2"}}]},
        },
        {**FRAMES, "pfc_rx_seconds": {"3": 1.5}, "pfc_watchdog_events": {"3": 2}},
    ),
    (
        "arista",
        interface("e1", "ethernet"),
        {
            "pfc/watchdog/tx-queues/tx-queue[index=3][queue-type=UNICAST]/state/stuck-count": 2,
            "pfc/watchdog/tx-queues/tx-queue[index=3][queue-type=MULTICAST]/state/stuck-count": 9,
            "phys/phy[index=0]/ingress/fec/state/corrected-codewords": 11,
            "phys/phy[index=0]/ingress/fec/state/uncorrected-codewords": 1,
            "phys/phy[index=1]/ingress/fec/state/corrected-codewords": 99,
        },
        {
            "pfc_watchdog_events": {"3": 2},
            "fec_corrected_blocks": 11,
            "fec_uncorrectable_blocks": 1,
        },
    ),
    (
        "junos",
        interface("e1", "ethernet/state/counters/jnx-pfc-statistics[priority=3]"),
        {"in-mac-pause-frames": 5, "out-mac-pause-frames": 9},
        FRAMES,
    ),
    (
        "junos",
        "/state/interfaces/interface[name='e1']/counters/pfc[priority=3]",
        {"in-pkts": 5, "out-pkts": 9},
        FRAMES,
    ),
    (
        "junos",
        "/state/interfaces/interface[name=e1]/ethernet/counters",
        {"fec-corrected-words": 11, "fec-uncorrectable-words": 1},
        {"fec_corrected_blocks": 11, "fec_uncorrectable_blocks": 1},
    ),
    (
        "cumulus",
        f"{QOS}/state/switch-priority[priority=3]/counters",
        {"in-pause-pkts": 5, "out-pause-pkts": 9},
        FRAMES,
    ),
    (
        "cumulus",
        f"{QOS}/switch-priority[priority=3]/state",
        {"counters/in-pause-pkts": 5, "counters/out-pause-pkts": 9, "in-pause-duration": 250_000},
        {**FRAMES, "pfc_rx_seconds": {"3": 0.25}},
    ),
    (
        "cumulus",
        "/interfaces/interface[name=e1]",
        {
            "ethernet/phy/state/corrected-bits": 40,
            "phy/fec/state/rs-fec-uncorrectable-blocks": 2,
            "phy/ber/state/effective-ber": struct.pack(">f", 1.5e-12),
            "state/counters/carrier-transitions": 9,
            "state/counters/carrier-down-transitions": 3,
        },
        {
            **{"fec_bit_errors": 40, "fec_uncorrectable_blocks": 2},
            **{"effective_ber": 1.5e-12, "link_downs": 3},
        },
    ),
    (
        "cumulus",
        "/interfaces/interface[name=e1]/ethernet",
        {
            "phy/state/symbol-errors": 99,
            "phy/state/symbol-ber": 2e-13,
            "state/counters/carrier-transitions": 8,
        },
        {"symbol_errors": 99, "symbol_ber": 2e-13, "link_downs": 4},
    ),
]


@pytest.mark.parametrize(("profile", "prefix", "updates", "expected"), VENDOR_PATHS)
async def test_vendor_paths_over_grpc(profile, prefix, updates, expected):
    collection = await collect_once([notification(prefix, updates)], profile=profile)
    assert ports_of(collection.readings)["e1"].values == expected


async def test_sonic_over_grpc():
    table = {"alias": "etp1", "oper_status": "up", "flap_count": "5", "mtu": "9100", "fec": "rs"}
    counters = {
        "SAI_PORT_STAT_PFC_3_TX_PAUSE_DURATION_US": "2500000",
        "SAI_PORT_STAT_PFC_3_ON2OFF_RX_PKTS": "8",
        "SAI_PORT_STAT_IF_IN_FEC_CORRECTED_BITS": "40",
    }
    state = [
        sonic("APPL_DB", "PORT_TABLE", {"Ethernet0": table, "PortConfigDone": {"count": "1"}}),
        sonic("COUNTERS_DB", "COUNTERS/Ethernet*", {"etp1": counters}),
        sonic("COUNTERS_DB", "RATES/Ethernet*", {"etp1": {"FEC_PRE_BER": "-1"}}),
        sonic("CONFIG_DB", "PORT_QOS_MAP", {"Ethernet0": {"pfc_enable": "4,3"}, "global": {}}),
        sonic("CONFIG_DB", "DEVICE_METADATA", {"localhost": {"hwsku": "SW-64"}}),
        sonic("OTHERS", "osversion/build", {"build_version": "SONiC.1", "error": ""}),
    ]
    [reading] = (await collect_once(state, profile="sonic")).readings
    [one] = reading.ports
    assert reading.info == {"model": "SW-64", "firmware": "SONiC.1"}
    assert (one.name, one.aliases, one.state) == ("etp1", ("Ethernet0",), "up")
    assert one.values == {"pfc_tx_seconds": {"3": 2.5}, "link_downs": 2, "fec_bit_errors": 40}
    assert one.info == {"mtu": "9100", "fec": "rs", "pfc_priorities": "3,4"}


def test_sonic_counts_crc_errors_under_the_name_that_it_polls():
    counters = {
        "SAI_PORT_STAT_DOT3_STATS_FCS_ERRORS": "7",
        "SAI_PORT_STAT_DOT3_STATS_SYMBOL_ERRORS": "2",
        "SAI_PORT_STAT_ETHER_STATS_CRC_ALIGN_ERRORS": "0",
        "SAI_PORT_STAT_IF_IN_FEC_SYMBOL_ERRORS": "9000",  # corrected, and so no error
    }
    ports = Timeline("sonic").at(0, sonic("", "COUNTERS/Ethernet*", {"etp1": counters}))
    assert ports["etp1"].values == {"crc_errors": 7, "symbol_errors": 2}


def test_a_sonic_alias_that_is_another_ports_name_keeps_them_apart():
    names = {"Ethernet4": {"alias": "Ethernet2"}, "Ethernet12": {"alias": "Ethernet4", "mtu": "12"}}
    ports = Timeline("sonic").at(
        0,
        sonic("APPL_DB", "PORT_TABLE", names),
        sonic("", "COUNTERS/Ethernet*", {"Ethernet4": {"SAI_PORT_STAT_IF_IN_OCTETS": "12"}}),
    )
    assert (ports["Ethernet4"].values, ports["Ethernet4"].info) == ({"rx_bytes": 12}, {"mtu": "12"})
    assert (ports["Ethernet2"].values, ports["Ethernet2"].aliases) == ({}, ())
