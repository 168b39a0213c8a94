import json
import re

import pytest

from fabricmon.model.signals import SIGNALS
from fabricmon_collectors.optics.eeprom import port_from_rows, read_rows
from tests.support.needs import need_shared
from tests.support.optics import module_text


def parse(text):
    return port_from_rows(read_rows(text.splitlines()), "eth0")


def with_rows(text, label, value):
    changed, count = re.subn(rf"(?m)^(\t{label} *: ).*", rf"\g<1>{value}", text)
    assert count
    return changed


def test_sfp():
    port = parse(module_text("sfp-sr"))
    assert port.values["optic_rx_dbm"] == {"1": 0.0}
    assert port.values["optic_tx_dbm"] == {"1": -3.01}
    assert port.values["optic_bias_amperes"] == {"1": 0.0062}
    assert port.values["optic_temperature_celsius"] == -2.5
    assert port.info == {
        "medium": "optical",
        "module_type": "SFP",
        "module_vendor": "ACME",
        "module_part": "SFP-10G-SR",
        "module_serial": "S0001",
        "module_fault": "none",
    }


def test_qsfp_with_a_dark_lane():
    port = parse(module_text("qsfp28-sr4"))
    assert port.values["optic_rx_dbm"] == {"1": -0.97, "2": -1.02, "3": -40, "4": -0.92}
    assert port.values["optic_bias_amperes"]["4"] == 0.0073
    assert port.values["optic_rx_low_alarm_dbm"] == -13.9
    assert port.info["module_type"] == "QSFP28"


def test_a_dark_lane_does_not_vanish_and_unused_lanes_are_not_dark():
    values = parse(module_text("cmis-dr4")).values
    assert values["optic_rx_dbm"] == {"1": 3.52, "2": 3.01, "3": -40, "4": 3.22}
    assert list(values["optic_tx_dbm"]) == list(values["optic_bias_amperes"]) == list("1234")
    assert "Infinity" not in json.dumps(values)


def test_all_of_a_modules_limits_are_read():
    values = parse(module_text("cmis-dr4")).values
    assert {name for name, signal in SIGNALS.items() if signal.topic == "limit"} <= values.keys()
    assert values["optic_rx_low_alarm_dbm"] == -8.9
    assert values["optic_bias_high_warning_amperes"] == 0.125


def test_a_threshold_of_exactly_zero_is_kept():
    values = parse(module_text("qsfp28-sr4")).values
    assert values["optic_rx_high_warning_dbm"] == 0
    assert values["optic_temperature_low_warning_celsius"] == 0


def test_a_last_lane_that_is_dead_both_ways_is_dark_not_unused():
    text = with_rows(module_text("cmis-dr4"), r".*power \(Channel 4\)", "0.0000 mW / -inf dBm")
    values = parse(with_rows(text, r".*current \(Channel 4\)", "0.000 mA")).values
    assert (values["optic_rx_dbm"]["4"], values["optic_bias_amperes"]["4"]) == (-40, 0)


def test_a_module_with_no_tx_sensor_is_not_dark():
    rows = r"(?:Transmit avg.*\)|Laser output power.*threshold)"
    values = parse(with_rows(module_text("qsfp28-sr4"), rows, "0.0000 mW / -inf dBm")).values
    assert "optic_tx_dbm" not in values and "optic_rx_dbm" in values


def test_a_module_with_a_tx_sensor_and_no_light_is_dark():
    text = with_rows(module_text("qsfp28-sr4"), r"Transmit avg.*\)", "0.0000 mW / -inf dBm")
    assert set(parse(text).values["optic_tx_dbm"].values()) == {-40}


def test_a_module_in_low_power_measures_no_lane():
    values = parse(module_text("cmis-dr4").replace("ModuleReady", "ModuleLowPwr")).values
    assert "optic_rx_dbm" not in values and values["optic_temperature_celsius"] == 70.5


def test_copper_has_no_light_and_no_temperature_of_zero():
    port = parse(module_text("qsfp28-copper"))
    assert (port.values, port.info["medium"]) == ({}, "copper")


def test_active_copper_has_pages_but_no_light():
    copper = "0x0c (Copper cable, near and far end limiting active equalizers)"
    values = parse(with_rows(module_text("cmis-dr4"), "Transmitter technology", copper)).values
    assert "optic_rx_dbm" not in values and values["optic_temperature_celsius"] == 70.5


def test_an_active_optical_cable_that_claims_a_pigtail_keeps_its_light():
    port = parse(with_rows(module_text("sfp-sr"), "Connector", "0x21 (Copper pigtail)"))
    assert port.info["medium"] == "optical" and "optic_rx_dbm" in port.values


def test_modulation_amplitude_is_received_light_too():
    text = module_text("qsfp28-sr4").replace(
        "Rcvr signal avg optical power ", "Receiver signal OMA"
    )
    assert parse(text).values["optic_rx_dbm"]["1"] == -0.97


def test_garbled_vendor_and_part_are_tolerated():
    text = with_rows(module_text("cmis-dr4"), "Vendor name", "AC\ufffd\x1bME____")
    info = parse(with_rows(text, "Vendor PN", "________________")).info
    assert info["module_vendor"] == "ACME" and "module_part" not in info


def test_capture_of_a_copper_sfp():
    port = parse(need_shared("corpus/ethtool-m/sff8472-jc-a.txt").read_text())
    assert (port.values, port.info["module_part"], port.info["medium"]) == ({}, "UDC-2", "copper")


def test_capture_of_a_dark_sfp():
    values = parse(need_shared("corpus/ethtool-m/sff8472-jc-b.txt").read_text()).values
    assert (values["optic_rx_dbm"], values["optic_temperature_celsius"]) == ({"1": -40}, 34.99)
    assert values["optic_rx_low_alarm_dbm"] == -16.31


@pytest.mark.parametrize("word", ["Channel ", "Chan ", "Lane "])
def test_lanes_that_are_counted_from_zero(word):
    text = module_text("qsfp28-sr4")
    renumbered = re.sub(r"\(Channel (\d)\)", lambda m: f"({word}{int(m[1]) - 1})", text)
    assert renumbered != text and parse(renumbered) == parse(text)


def test_light_that_is_measured_as_oma():
    text = module_text("qsfp28-sr4")
    oma = text.replace("Rcvr signal avg optical power", "Rcvr signal OMA")
    assert oma != text and parse(oma) == parse(text)


def lasers_off(text):
    text = with_rows(text, r"Laser tx bias current \(Channel \d\)", "0.000 mA")
    return with_rows(text, r"Transmit avg optical power \(Channel \d\)", "0.0000 mW / -inf dBm")


FORCED_LOW = with_rows(module_text("qsfp28-sr4"), "Power (?:set|override)", "On")
POWER_REFUSED = with_rows(
    module_text("qsfp28-sr4"),
    "Extended identifier description",
    "4.5W max. Power consumption,  High Power Class (> 3.5 W) not enabled",
)


@pytest.mark.parametrize(
    ("text", "fault", "has_light"),
    [
        (lasers_off(FORCED_LOW), "low_power", False),
        (lasers_off(POWER_REFUSED), "low_power", False),
        (
            with_rows(module_text("cmis-dr4"), "Module state", "0x01 (ModuleLowPwr)"),
            "low_power",
            False,
        ),
        (with_rows(module_text("cmis-dr4"), "Module state", "0x05 (ModuleFault)"), "failed", True),
        (FORCED_LOW, "none", True),  # a module of 1.5 W needs no more
        (lasers_off(module_text("qsfp28-sr4")), "none", True),
        (with_rows(module_text("qsfp28-copper"), "Power (?:set|override)", "On"), "none", False),
    ],
    ids=["forced", "refused", "cmis", "cmis fault", "works", "dead lasers", "copper"],
)
def test_a_module_that_says_why_it_is_dark(text, fault, has_light):
    port = parse(text)
    assert (port.info["module_fault"], "optic_tx_dbm" in port.values) == (fault, has_light)


def test_impossible_limits_are_dropped_and_with_several_so_are_the_values():
    label = "Module temperature low alarm threshold"
    one = with_rows(module_text("sfp-sr"), label, "251.00 degrees C / 483.80 degrees F")
    port = parse(one)
    assert port.info["module_fault"] == "bad_limits"
    assert [name for name in port.values if "temperature" in name] == ["optic_temperature_celsius"]
    port = parse(with_rows(one, "Laser bias current low warning threshold", "99.000 mA"))
    assert (port.info["module_fault"], port.values) == ("bad_limits", {})
