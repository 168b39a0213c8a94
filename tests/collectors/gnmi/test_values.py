"""Value encodings, and invalid values."""

import math
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pygnmi.spec.v080.gnmi_pb2 import Decimal64, TypedValue

from fabricmon_collectors.gnmi.store import MAX_RECORDS
from tests.collectors.gnmi.leaves import COUNTERS, PLUGGED, lane, port
from tests.collectors.gnmi.rig import Timeline
from tests.support.gnmi import notification
from tests.support.gnmi_captures import sonic

BIG = 2**64 - 5


@pytest.mark.parametrize(
    "value",
    [
        BIG,
        str(BIG),
        TypedValue(json_val=b"%d" % BIG),
        TypedValue(json_ietf_val=b'"%d"' % BIG),
        TypedValue(ascii_val=f"{BIG}\n"),
    ],
)
def test_a_counter_keeps_every_digit_in_every_encoding(value):
    assert port(notification(COUNTERS, {"in-octets": value})).values == {"rx_bytes": BIG}


@pytest.mark.parametrize(
    "value",
    [
        -2.31,
        "-2.31",
        TypedValue(float_val=-2.31),
        TypedValue(decimal_val=Decimal64(digits=-231, precision=2)),
        struct.pack(">f", -2.31),
        TypedValue(json_ietf_val=b'"wBPXCg=="'),
    ],
)
def test_a_gauge_in_every_encoding(value):
    assert port(PLUGGED, lane(1, value)).values["optic_rx_dbm"] == {"1": -2.31}


def test_a_whole_tree_in_json():
    entry = {
        "name": "e1",
        "state": {"oper-status": "UP", "counters": {"in-octets": "7"}},
        "openconfig-if-ethernet:ethernet": {"state": {"port-speed": "oc-eth:SPEED_2500MB"}},
    }
    one = port(notification("", {"": {"openconfig-interfaces:interfaces": {"interface": [entry]}}}))
    assert (one.state, one.speed_bps, one.values) == ("up", 2.5e9, {"rx_bytes": 7})


@pytest.mark.parametrize(
    "value",
    [
        *("lots", 1.5, True, str(2**64), "9" * 5000, [1], b"\0\0\0\1", math.inf),
        TypedValue(json_val=b"{"),
        TypedValue(json_val=b"[" * 100_000),
        TypedValue(proto_bytes=b"\x08\x01"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_value_is_counted_and_costs_only_itself(value):
    timeline = Timeline()
    ports = timeline.at(0, notification(COUNTERS, {"in-octets": value, "out-octets": 2}))
    assert ports["e1"].values == {"tx_bytes": 2}
    assert timeline.sampler.problems == 1
    assert "e1" in timeline.sampler.first_problem


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=300),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


@pytest.mark.slow
@given(JSON, st.text(max_size=300))
def test_any_json_gives_a_valid_reading(value, name):
    port_fields = ("alias", "speed", "mtu", "fec", "oper_status", "flap_count", "description")
    tables = {
        "PORT_TABLE": port_fields,
        "LLDP_ENTRY_TABLE": ("lldp_rem_sys_name", "lldp_rem_port_id", "lldp_rem_port_desc"),
        "TRANSCEIVER_DOM_SENSOR": ("rx1power", "tx1bias", "temperature"),
    }
    state = [sonic("", t, {name: dict.fromkeys(fields, value)}) for t, fields in tables.items()]
    sound = sonic("", "PORT_TABLE", {"Ethernet400": {"oper_status": "up"}})
    assert Timeline("sonic").at(0, *state, sound)["Ethernet400"].state == "up"


def test_ports_past_the_limit_are_refused():
    timeline = Timeline("sonic")
    table = {f"Ethernet{n}": {"mtu": "9100"} for n in range(MAX_RECORDS + 5000)}
    assert len(timeline.at(0, sonic("", "PORT_TABLE", table))) == MAX_RECORDS
    assert f"more than {MAX_RECORDS} ports" in timeline.sampler.first_problem
