"""Public captures, served over gRPC."""

import pytest

from tests.collectors.gnmi.rig import NOW, Timeline, collect_once, ports_of
from tests.support.gnmi_captures import gnmic, load, protojson, sonic, sonic_databases

SONIC = {"models": ["sonic-db"]}


async def read(state, **keys):
    collection = await collect_once(state, **keys)
    assert (collection.notes, collection.errors) == ([], 0)
    assert len(collection.readings) == 1
    return ports_of(collection.readings)


async def test_junos_optics():
    routes = {"/junos/system/linecard/optics": "/interfaces/interface/optics"}
    switch = {"models": ["juniper-state"], "routes": routes}
    values = (await read(protojson("junos-optics"), switch=switch))["et-0/0/0"].values
    assert values["optic_rx_dbm"] == {"1": -0.07, "2": -0.07, "3": 0.82, "4": 1.53}
    assert values["optic_tx_dbm"] == {"1": 2.32, "2": 3.24, "3": 2.77, "4": 2.52}
    assert values["optic_bias_amperes"] == dict.fromkeys("1234", 0.09)
    assert values["optic_temperature_celsius"] == 36.66
    assert values["optic_rx_low_alarm_dbm"] == -13
    assert values["optic_tx_high_warning_dbm"] == 6.09
    assert values["optic_bias_low_alarm_amperes"] == pytest.approx(0.034846)
    assert len(values) == 4 + 16


async def test_eos_counters_under_a_prefix():
    values = (await read(protojson("eos-ifcounters")))["Ethernet35"].values
    kinds = ("bytes", "packets", "unicast_packets", "multicast_packets", "errors", "discards")
    names = ["crc_errors", *(f"{way}_{kind}" for way in ("rx", "tx") for kind in kinds)]
    assert values == dict.fromkeys(names, 0)


async def test_module_prefixes_and_a_key_sent_as_a_leaf():
    ports = await read(protojson("prefixed-ifcounters"))
    assert list(ports) == ["1"]
    assert ports["1"].values["rx_bytes"] == 0
    assert "tx_discards" not in ports["1"].values


async def test_srlinux_paths_need_a_profile_of_their_own():
    profile = {
        "subscriptions": {"all": {"path": "/interface"}},
        "leaves": {
            "/interface[name={port}]": {
                "ethernet": "rx_errors",
                "ethernet/flow-control": "global_pause",
            }
        },
    }
    ports = await read(protojson("srlinux-interface"), profile="srl", profiles={"srl": profile})
    assert ports["ethernet-1/1"].values == {"rx_errors": 3}
    assert ports["ethernet-1/1"].info == {"global_pause": "off"}


@pytest.mark.slow
async def test_eos_stream():
    capture = gnmic("eos-interface-state")
    assert len(capture) == 974
    arista = {"models": ["arista-intf-augments"]}
    ports = await read(capture[:900], switch=arista)  # before any counter comes again
    assert ports["Management1"].values["rx_unicast_packets"] == 21151398
    assert ports["Management1"].info["role"] == "management"

    ports = await read(capture, switch=arista)
    assert [len(port.values) for port in ports.values()] == [13] * 73
    assert ports["Management1"].values["tx_bytes"] == 7377429265
    assert ports["Ethernet49/1"].values["tx_bytes"] == 54831237


def test_eos_stream_gives_every_out_octets_update():
    timeline = Timeline("arista")
    reported = 0
    for second, one in enumerate(gnmic("eos-interface-state")):
        ports = timeline.at(second / 1000, one, stream=timeline.changes)
        reported += sum("tx_bytes" in port.values for port in ports.values())
    assert reported == 79


async def test_timestamps_a_week_old_are_judged_by_receive_time():
    collection = await collect_once(gnmic("eos-interface-state")[1:3])
    assert [reading.time for reading in collection.readings] == [NOW]
    assert collection.readings[0].ports[0].values == {"rx_discards": 0, "rx_errors": 0}


async def test_sonic_payloads():
    oids = load("gnmi/sonic-port-name-map")
    rates = load("gnmi/sonic-rates")
    by_name = {name: rates[f"RATES:{oid}"] for name, oid in oids.items() if f"RATES:{oid}" in rates}
    state = [
        sonic("COUNTERS_DB", "COUNTERS/Ethernet*", load("gnmi/sonic-counters-wildcard")),
        sonic("COUNTERS_DB", "COUNTERS/Ethernet*/Queues", load("gnmi/sonic-queues")),
        sonic("COUNTERS_DB", "COUNTERS/Ethernet*/Pfcwd", load("gnmi/sonic-pfcwd")),
        sonic("COUNTERS_DB", "RATES/Ethernet*", by_name),
    ]
    ports = await read(state, switch=SONIC)
    assert ports["Ethernet1/1"].values["pfc_rx_frames"]["7"] == 1
    assert ports["Ethernet68/1"].values["pfc_rx_frames"] == {**dict.fromkeys("0123456", 0), "7": 2}
    assert "Ethernet0/1" not in ports  # it has no counters, which is not the same as zero
    assert ports["Ethernet68"].values["pfc_watchdog_events"] == {"3": 0, "4": 0}
    assert ports["Ethernet68"].values["tx_queue_discards"] == {"1": 0, "3": 0, "4": 0}
    assert ports["Ethernet0"].values == {"raw_ber": 0}


async def test_sonic_subscription_to_one_port():
    asked = {"target": "COUNTERS_DB", "path": "/COUNTERS/Ethernet68"}
    profiles = {"one": {"extends": "sonic", "subscriptions": {"counters": asked}}}
    state = [sonic("COUNTERS_DB", asked["path"], load("gnmi/sonic-counters-ethernet68"))]
    ports = await read(state, profile="one", profiles=profiles)
    assert ports["Ethernet68"].values["pfc_rx_frames"]["7"] == 2


async def test_sonic_utilities_databases():
    state = sonic_databases(
        load("sonic-db/utilities-counters_db"), STATE_DB=load("sonic-db/utilities-state_db")
    )
    port = (await read(state, switch=SONIC))["Ethernet0"]
    values = port.values
    assert (values["pfc_rx_frames"]["3"], values["pfc_tx_frames"]["3"]) == (203, 213)
    assert (values["fec_corrected_blocks"], values["fec_uncorrectable_blocks"]) == (130402, 3)
    assert values["fec_codewords"]["7"] == 300000
    assert values["ecn_marked_tx_packets"]["3"] == 19
    assert values["pfc_watchdog_events"]["3"] == 1
    assert (values["rx_bytes"], values["rx_packets"]) == (800, 8)
    assert values["optic_rx_dbm"]["2"] == -0.4871
    assert values["optic_bias_amperes"]["1"] == 0.00675
    assert values["optic_rx_low_alarm_dbm"] == -13.5067
    assert values["optic_temperature_low_warning_celsius"] == 0
    assert "optic_tx_dbm" not in values
    assert port.info["module_part"] == "MFA1A00-C003"


async def test_sonic_snmpagent_databases():
    state = sonic_databases(
        load("sonic-db/snmpagent-counters_db"),
        APPL_DB=load("sonic-db/snmpagent-appl_db"),
        STATE_DB=load("sonic-db/snmpagent-state_db"),
    )
    collection = await collect_once(state, switch=SONIC)
    # The dump holds one count that is past 64 bits.
    assert collection.errors == 1
    assert "pfc_tx_frames of 'etp1': not a counter" in collection.notes[0].message
    ports = ports_of(collection.readings)
    port = ports["etp1"]
    assert list(port.values["pfc_tx_frames"]) == list("1234567")
    assert (port.aliases, port.speed_bps) == (("Ethernet0",), 100e9)
    assert port.values["pfc_rx_frames"]["3"] == 4
    assert port.values["optic_rx_dbm"] == {"1": -40, "2": -0.97, "3": -0.97, "4": -0.97}
    assert list(port.values["optic_bias_amperes"]) == ["2", "4"]  # not `N/A`, not `inf`
    assert (port.peer.device, port.peer.port) == ("switch13", "Ethernet1")
    by_name = {name: port for port in ports.values() for name in (port.name, *port.aliases)}
    assert "1" not in by_name["Ethernet2"].values.get("optic_rx_dbm", {})
    assert by_name["Ethernet108"].info["lag"] == "PortChannel01"
    assert ports["PortChannel01"].info["role"] == "lag"
    assert sum("pfc_rx_frames" in port.values for port in ports.values()) == 31  # 2 of 33 have none
