import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmon.model.errors import InputError
from fabricmon.model.reading import Reading
from fabricmon_collectors.snmp.walks import parse_saved, recognise
from tests.support.snmp_switch import IFX, SwitchMib

WITH_MIBS = """\
$ snmpbulkwalk -v2c -c public leaf-01
SNMPv2-MIB::sysDescr.0 = STRING: Cisco Nexus Operating System (NX-OS)
Software, Version 10.4(3)
SNMPv2-MIB::sysObjectID.0 = OID: SNMPv2-SMI::enterprises.9.12.3.1.3.2193
DISMAN-EVENT-MIB::sysUpTimeInstance = Timeticks: (1200) 0:00:12.00
SNMPv2-MIB::sysName.0 = STRING: leaf-01
IF-MIB::ifType.7 = INTEGER: ethernetCsmacd(6)
IF-MIB::ifPhysAddress.7 = STRING: 0:1c:73:4:fd:87
IF-MIB::ifOperStatus.7 = INTEGER: up(1)
IF-MIB::ifOutQLen.7 = Gauge32: 0
IF-MIB::ifName.7 = STRING: Ethernet1/7
IF-MIB::ifHCInOctets.7 = Counter64: 18446744073708309388
IF-MIB::ifHCOutOctets.7 = No Such Instance currently exists at this OID
IF-MIB::ifAlias.7 = STRING:
SNMPv2-SMI::enterprises.9.9.813.1.2.1.3.7.3 = Counter64: 12
CISCO-PFC-EXT-MIB::cpfcIfPriorityWaitRx.7.3 = Counter64: 250000 micro-seconds
LLDP-MIB::lldpRemPortId.0.7.1 = STRING: "Eth1/1"
LLDP-MIB::lldpRemSysName.0.7.1 = STRING: spine-1
LLDP-MIB::lldpRemSysCapEnabled.0.7.1 = BITS: 28 00 bridge(2) router(4)
"""
WITHOUT_MIBS = """\
iso.3.6.1.2.1.2.2.1.6.7 = Hex-STRING: 00 1C 73 04
FD 87
iso.3.6.1.2.1.31.1.1.1.1.7 = STRING: "swp7"
iso.3.6.1.2.1.31.1.1.1.6.7 = Counter64: many
iso.3.6.1.2.1.31.1.1.1.10.7 = Counter64: 5
iso.3.6.1.2.1.31.1.1.1.18.7 = STRING: "rack \\"A\\"
row 2"
iso.3.6.1.2.1.31.1.1.1.18.8 = ""
Timeout: No Response from leaf-01
"""


@pytest.mark.parametrize(
    "text",
    [WITH_MIBS, WITH_MIBS.replace(" ", "\xa0"), WITH_MIBS.replace("\n", " \r\n\r\n")],
)
def test_a_walk_with_mib_names(text):
    assert recognise(text)
    parsed = parse_saved(text)
    (reading,), (port,) = parsed.readings, parsed.readings[0].ports
    assert (reading.device, reading.info) == ("leaf-01", {"firmware": "10.4(3)"})
    assert (port.name, port.state, port.mac) == ("Ethernet1/7", "up", "00:1c:73:04:fd:87")
    assert port.values == {
        "rx_bytes": 18446744073708309388,
        "pfc_rx_frames": {"3": 12},
        "pfc_rx_seconds": {"3": 0.25},
    }
    assert (port.peer.device, port.peer.port, port.peer.kind) == ("spine-1", "Eth1/1", "switch")
    assert [number for number, _ in parsed.skipped] == [1]


def test_multi_line_values_and_damaged_lines():
    parsed = parse_saved(WITHOUT_MIBS)
    (port,) = parsed.readings[0].ports
    assert (port.mac, port.values) == ("00:1c:73:04:fd:87", {"tx_bytes": 5})
    assert port.info == {"description": 'rack "A" row 2'}
    assert [number for number, _ in parsed.skipped] == [4, 9]


def test_two_walks_in_one_file_give_a_warning():
    first, second = SwitchMib(name="a"), SwitchMib(name="b")
    second.counter(f"{IFX}.6.1", 5)
    parsed = parse_saved(first.snmprec() + second.snmprec())
    assert parsed.readings[0].ports[0].values["rx_bytes"] == 1006
    assert "2 OIDs appear again" in parsed.warnings[0]


@pytest.mark.parametrize(
    "again",
    [
        "1.3.6.1.4.1.32473.9.1.4|2|1\n1.3.6.1.4.1.32473.9.1.4|2|2\n",
        ".1.3.6.1.2.1.4.22.1.2.5.192.0.2.1 = Hex-STRING: 02 01\n"
        ".1.3.6.1.2.1.4.22.1.2.5.192.0.2.1 = Hex-STRING: 02 02\n",
    ],
    ids=["a vendor's table", "the ARP table"],
)
def test_a_repeated_row_that_is_not_read_gives_no_warning(again):
    walk = SwitchMib().snmprec()
    assert parse_saved(walk + again) == parse_saved(walk)
    assert parse_saved(walk).warnings == []


def test_a_walk_without_ports_says_what_it_lacks():
    with pytest.raises(InputError, match="ifName or ifDescr"):
        parse_saved('.1.3.6.1.2.1.1.5.0 = STRING: "leaf"\n')


@pytest.mark.parametrize(
    "text",
    ["", "NIC statistics:\n  rx_bytes: 1\n", "a|4|b\n", "net.core.rmem_max = 1\n", '{"v": 1}\n'],
)
def test_other_text_is_not_a_walk(text):
    assert not recognise(text)


@given(st.data())
def test_a_damaged_walk_still_gives_a_valid_reading(data):
    mib = SwitchMib("arista")
    mib.neighbour("0.1.1", "spine-1", b"\2\0\0\0\0\7", "ens1")
    mib.sensor(7, "DOM RX Power Sensor for Ethernet1", 6, 1000)
    lines = mib.snmprec().splitlines()
    damage = st.text(max_size=300) | st.integers().map(str)
    for at in data.draw(st.lists(st.integers(0, len(lines) - 1), max_size=25)):
        tag = data.draw(st.sampled_from(["2", "4", "4x", "4e", "6", "70"]))
        lines[at] = f"{lines[at].partition('|')[0]}|{tag}|{data.draw(damage)}"
    (reading,) = parse_saved(f"{IFX}.1.9|4|Ethernet9\n" + "\n".join(lines)).readings
    reading.device = reading.device or "walk"  # `inspect` gives it the name of the file
    assert msgspec.json.decode(msgspec.json.encode(reading), type=Reading) == reading
