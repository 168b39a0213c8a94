import pytest

from tests.collectors.snmp.rig import saved_ports
from tests.support.snmp_agent import INTEGER, OID, STRING
from tests.support.snmp_switch import ENTITY, IF, SENSOR, E, SwitchMib

AMPERES, WATTS, CELSIUS, DBM = 5, 6, 8, 14
CISCO_SENSOR, CISCO_LIMIT = f"{E}.9.9.91.1.1.1.1", f"{E}.9.9.91.1.2.1.1"
ARISTA_LIMIT = f"{E}.30065.3.12.1.1.1"


def optics(mib):
    return {
        name: {key[6:]: value for key, value in port.values.items() if key.startswith("optic_")}
        for name, port in saved_ports(mib).items()
    }


def lane(mib, entity, name, rx, tx, bias):
    """Power is in 0.1 µW, and bias in 0.1 µA."""
    mib.sensor(entity, f"DOM RX Power Sensor for {name}", WATTS, rx)
    mib.sensor(entity + 1, f"DOM TX Power Sensor for {name}", WATTS, tx)
    mib.sensor(entity + 2, f"DOM TX Bias Sensor for {name}", AMPERES, bias)


def test_dark_unused_and_unsupported_lanes_stay_apart():
    mib = SwitchMib("sonic", ports=["etp1", "etp2"])
    lane(mib, 10, "etp1/1", rx=10_000, tx=10_000, bias=70_000)
    lane(mib, 20, "etp1/2", rx=0, tx=10_000, bias=70_000)
    lane(mib, 30, "etp1/3", rx=0, tx=0, bias=0)
    lane(mib, 40, "etp1/4", rx=0, tx=1000, bias=70_000)
    mib.set(f"{SENSOR}.5.40", INTEGER, 2)  # unavailable
    lane(mib, 50, "etp2/1", rx=0, tx=0, bias=0)  # copper
    assert optics(mib) == {
        "etp1": {
            "rx_dbm": {"1": 0, "2": -40},
            "tx_dbm": {"1": 0, "2": 0, "4": -10},
            "bias_amperes": {"1": 0.007, "2": 0.007, "4": 0.007},
        },
        "etp2": {},
    }


def test_a_negative_precision_does_not_scale():
    mib = SwitchMib("sonic", ports=["etp1"])
    mib.sensor(9, "DOM Temperature Sensor for etp1", CELSIUS, 41, scale=9, precision=-2)
    assert optics(mib) == {"etp1": {"temperature_celsius": 41}}


def test_a_split_module_gives_each_port_its_own_lanes():
    mib = SwitchMib("arista", ports=["Ethernet3/1", "Ethernet3/2", "Ethernet3/3", "Ethernet4/1"])
    mib.set(f"{IF}.8.2", INTEGER, 6)  # Ethernet3/1 has taken this port's lane
    for number in range(1, 5):
        mib.sensor(number, f"DOM RX Power Sensor for Ethernet3/{number}", WATTS, 10**number)
    mib.sensor(9, "DOM Temperature Sensor for Ethernet3", CELSIUS, 415, scale=9, precision=1)
    assert optics(mib) == {
        "Ethernet3/1": {"rx_dbm": {"1": -30, "2": -20}, "temperature_celsius": 41.5},
        "Ethernet3/2": {},
        "Ethernet3/3": {"rx_dbm": {"1": -10, "2": 0}, "temperature_celsius": 41.5},
        "Ethernet4/1": {},
    }


@pytest.mark.parametrize(("raw", "scale", "precision"), [(-4800, 8, 0), (-48, 9, 1), (-480, 9, 2)])
def test_each_sensor_has_its_own_scale_and_precision(raw, scale, precision):
    mib = SwitchMib("nxos", ports=["Ethernet1/7"])
    description = "Ethernet1/7 Lane 2 Transceiver Receive Power Sensor"
    mib.sensor(300, description, DBM, raw, scale, precision, CISCO_SENSOR)
    assert optics(mib) == {"Ethernet1/7": {"rx_dbm": {"2": -4.8}}}


def test_cisco_limits_by_severity_and_a_limit_of_exactly_0_dbm():
    mib = SwitchMib("nxos", ports=["Ethernet1/7"])
    mib.sensor(300, "Ethernet1/7 Transceiver Transmit Power", DBM, -2000, 8, 0, CISCO_SENSOR)
    for row, limit in enumerate([(20, 3, 0), (10, 1, -7300)], 1):
        for column, value in enumerate(limit, 2):
            mib.set(f"{CISCO_LIMIT}.{column}.300.{row}", INTEGER, value)
    expected = {"tx_dbm": {"1": -2}, "tx_high_alarm_dbm": 0, "tx_low_warning_dbm": -7.3}
    assert optics(mib)["Ethernet1/7"] == expected


def test_arista_marks_a_missing_limit_with_a_billion():
    mib = SwitchMib("arista", ports=["Ethernet1"])
    mib.sensor(7, "DOM RX Power Sensor for Ethernet1", WATTS, 1000)
    for column, limit in enumerate([100, -(10**9), 10**9, 10_000], 1):
        mib.set(f"{ARISTA_LIMIT}.{column}.7", INTEGER, limit)
    expected = {"rx_dbm": {"1": -10}, "rx_low_warning_dbm": -20, "rx_high_alarm_dbm": 0}
    assert optics(mib)["Ethernet1"] == expected


def test_a_sensor_belongs_to_the_port_that_contains_it():
    mib = SwitchMib()
    mib.sensor(7, "Rx power", WATTS, 1000)
    mib.sensor(8, "PSU 1 input power", WATTS, 300, scale=9, precision=0)
    mib.set(f"{ENTITY}.4.7", INTEGER, 6)
    mib.set(f"{ENTITY}.2.6", STRING, "QSFP-DD 400G-DR4")
    mib.set(f"{ENTITY}.11.6", STRING, "SN123   ")
    mib.set("1.3.6.1.2.1.47.1.3.2.1.2.6.0", OID, f"{IF}.1.2")
    assert optics(mib) == {"Ethernet1": {}, "Ethernet2": {"rx_dbm": {"1": -10}}}
    module = {"medium": "optical", "module_serial": "SN123", "module_type": "QSFP-DD"}
    assert saved_ports(mib)["Ethernet2"].info == {"mtu": "9216", **module}


def test_junos_gives_0_for_no_reading_unless_the_lane_is_lit():
    mib = SwitchMib("junos", ports=["et-0/0/0", "et-0/0/1", "et-0/0/2"])
    mib.link(2, up=False, changed=1)
    for index, (bias, tx) in enumerate([(7000, -150), (7000, -150), (0, 0)], 1):
        for column, value in ((6, 0), (7, bias), (8, tx)):
            mib.set(f"{E}.2636.3.60.1.2.1.1.{column}.{index}.0", INTEGER, value)
    sending = {"tx_dbm": {"1": -1.5}, "bias_amperes": {"1": 0.007}}
    assert list(optics(mib).values()) == [{"rx_dbm": {"1": 0}, **sending}, sending, {}]


def test_impossible_limits_are_not_trusted():
    mib = SwitchMib("arista", ports=["Ethernet1"])
    mib.sensor(7, "DOM RX Power Sensor for Ethernet1", WATTS, 1000)
    for column, limit in enumerate([20_000, 30_000, 100, 200], 1):
        mib.set(f"{ARISTA_LIMIT}.{column}.7", INTEGER, limit)
    assert optics(mib)["Ethernet1"] == {}
    assert saved_ports(mib)["Ethernet1"].info["module_fault"] == "bad_limits"
