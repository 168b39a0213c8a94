"""Recordings of four real switches, served over UDP and read as files."""

import pytest

from fabricmon_collectors.snmp.mib import OIDS, Tables
from fabricmon_collectors.snmp.optics import read_sensors, sensor_columns
from fabricmon_collectors.snmp.profile import resolve_profiles
from fabricmon_collectors.snmp.walks import parse_saved, parse_walk, recognise
from tests.collectors.snmp.rig import by_name
from tests.support.needs import need_shared
from tests.support.snmp_agent import load_recording

NXOS = "nxos-n5000-6.0.snmprec"


@pytest.fixture(params=["gufo", "pysnmp", "file"])
def read(request, serve, poller):
    async def read(name):
        path = need_shared(f"corpus/snmp/{name}")
        if request.param == "file":
            assert recognise(path.read_text())
            parsed = parse_saved(path.read_text())
            assert parsed.skipped == []
            return by_name(parsed.readings[0]), parsed.readings[0].info
        polling = poller(serve(load_recording(path)), engine=request.param)
        ports, slow = await polling.ports(), polling.reading("snmp-slow")
        assert (polling.messages, polling.collection.errors) == ([], 0)
        for port in slow.ports:
            ports[port.name].values |= port.values
            ports[port.name].info = ports[port.name].info | port.info
            ports[port.name].peer = port.peer
        return ports, slow.info

    return read


async def test_arista(read):
    ports, info = await read("arista-7150s-eos4.20.snmprec")
    assert info == {"model": "DCS-7150S-52-CL", "firmware": "4.20.5F"}
    assert len(ports) == 59
    assert ports["Ethernet20"].values["link_downs"] == 108 // 2
    optic = ports["Ethernet5"]
    assert (optic.values["rx_bytes"], optic.info["mtu"]) == (5325394728, "9214")
    assert optic.values["crc_errors"] == optic.values["pause_rx_frames"] == 0
    assert 10 ** (optic.values["optic_rx_dbm"]["1"] / 10) == pytest.approx(0.4025, abs=1e-4)
    assert optic.values["optic_bias_amperes"] == {"1": 0.00509}
    assert optic.values["optic_temperature_high_alarm_celsius"] == 85
    assert (optic.speed_bps, optic.info["module_part"]) == (10e9, "SFP-10G-SRL")
    assert {ports[f"Ethernet{n}"].values["pfc_rx_all_frames"] for n in range(1, 53)} == {0}
    assert "pfc_rx_frames" not in optic.values
    assert 2**32 - 1 not in {port.speed_bps for port in ports.values()}
    peer = ports["Ethernet48"].peer
    assert (peer.device, peer.port, peer.kind) == ("ZJ-BP-Bak-Arista", "Ethernet24", "switch")
    assert ports["Management1"].info["role"] == "management"


async def test_nxos(read):
    ports, info = await read(NXOS)
    assert info == {"model": "N5K-C5548UP", "firmware": "6.0(2)N2(3)"}
    assert ports["mgmt0"].info["role"] == "management"
    assert ports["Ethernet1/1"].peer.device == "H3C-1"  # its LLDP row has serial number 0
    assert ports["Ethernet1/21"].peer.port == "Eth1/21"  # padded with NULs
    assert ports["Ethernet1/21"].aliases == ("Eth1/21",)
    assert ports["Ethernet1/25"].peer.mac == "00:10:e0:de:f6:c5"
    busy = ports["Ethernet1/2"]
    assert (busy.values["rx_bytes"], busy.info["mtu"]) == (37369520536230, "1500")
    assert ports["Ethernet1/11"].values["crc_errors"] == 0
    assert ports["Ethernet1/11"].values["pause_rx_frames"] == 0
    assert (ports["port-channel1"].info["role"], ports["port-channel1"].values) == ("lag", {})
    names = {name for port in ports.values() for name in port.values}
    assert not [name for name in names if name.startswith(("pfc", "optic"))]


def test_nxos_sensors_are_decoded_but_not_guessed_onto_ports():
    text = need_shared(f"corpus/snmp/{NXOS}").read_text()
    values, profile, tables = parse_walk(text).values, resolve_profiles({})["nxos"], Tables()
    for column in sensor_columns(profile, tables):
        below = {oid: value for oid, value in values.items() if oid.startswith(f"{column}.")}
        tables.columns[column] = {oid[len(column) + 1 :]: value for oid, value in below.items()}
    assert values[OIDS["entSensorValue"] + ".25827"] == -2146
    sensor = read_sensors(tables, profile)["25827"]
    assert (sensor.value, sensor.unit) == (-2.146, "dbm")
    assert list(sensor.limits.values()) == [-13.979, -9.913, -1.001, 1.997]
    assert parse_saved(text).warnings == ["34 optical sensors match no port, and were left out"]


async def test_junos(read):
    ports, info = await read("junos-mx960-16.1.snmprec")
    assert info == {"model": "mx960", "firmware": "16.1R6.7"}
    values = ports["ge-0/0/1"].values
    assert values["optic_rx_dbm"] == {"1": -8.65}
    assert (values["rx_bytes"], values["rx_errors"]) == (244986117612, 10782)
    assert values["crc_errors"] == values["pause_rx_frames"] == 0
    assert ports["ge-0/0/1"].info["mtu"] == "1522"
    assert values["optic_tx_high_alarm_dbm"] == 0
    assert list(values["tx_queue_discards"]) == list("01234567")
    assert sum("optic_rx_dbm" in port.values for port in ports.values()) == 64 - 31
    assert ports["ge-0/0/3"].peer.device == "SNNU-CA-Agg-S5500"  # its LLDP time mark is 131
    assert sum(port.peer is not None for port in ports.values()) == 20
    assert ports["fxp0"].info["role"] == "management"


async def test_onyx(read):
    ports, info = await read("onyx-sn2100.snmpwalk")
    assert info == {"model": "SN2100M", "firmware": "3.9.2110"}
    assert len(ports) == 55
    copper = ports["Eth1/2/4"]
    assert (copper.speed_bps, copper.info["medium"]) == (25e9, "copper")
    assert (copper.values["rx_bytes"], copper.values["tx_discards"]) == (557547860698652, 1837810)
    assert not [name for name in copper.values if name.startswith(("optic", "pfc", "link_downs"))]
    assert ports["Eth1/9"].values["optic_rx_dbm"] == {"1": -2.279}  # 0.5917 mW
    assert not any(port.peer for port in ports.values())
