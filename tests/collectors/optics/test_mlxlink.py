import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmon.model.info import PORT_INFO
from fabricmon.model.signals import SIGNALS
from fabricmon_collectors.optics.mlxlink import MlxlinkError, parse_mlxlink
from tests.support.needs import need_shared
from tests.support.optics import mlxlink_failure, mlxlink_json, mlxlink_sections

RX, TX, BIAS = "Rx Power Current [dBm]", "Tx Power Current [dBm]", "Bias Current [mA]"


def values(changes=None, histogram=None):
    return parse_mlxlink(mlxlink_json(changes, histogram), "1").values


def capture(name):
    return parse_mlxlink(need_shared(f"corpus/mlxlink/{name}.json").read_text(), "1")


def test_a_healthy_port_in_base_units():
    port = parse_mlxlink(mlxlink_json(), "7")
    assert (port.name, port.state, port.speed_bps) == ("7", None, None)
    assert port.values == {
        "optic_rx_dbm": {"1": 1.5, "2": 0, "3": 1.25, "4": -0.5},
        "optic_rx_low_alarm_dbm": -7.4,
        "optic_rx_high_alarm_dbm": 6,
        "optic_tx_dbm": {"1": 2, "2": 2.1, "3": 2.2, "4": 2.3},
        "optic_tx_low_alarm_dbm": -5.6,
        "optic_tx_high_alarm_dbm": 6,
        "optic_bias_amperes": {"1": 0.0085, "2": 0.0085, "3": 0.0086, "4": 0.0084},
        "optic_bias_low_alarm_amperes": 0.007,
        "optic_bias_high_alarm_amperes": 0.011,
        "optic_temperature_celsius": 48,
        "optic_temperature_low_alarm_celsius": -10,
        "optic_temperature_high_alarm_celsius": 80,
        "optic_supply_volts": 3.2505,
        "symbol_errors": 2,
        "fec_uncorrectable_blocks": 5,
        "fec_lane_errors": {"1": 10, "2": 20, "3": 30, "4": 40},
        "fec_bit_errors": 100,
        "raw_ber": 3e-8,
        "effective_ber": 1e-16,
        "symbol_ber": 0,
        "bad_signal": 0,
    }
    assert port.info == {
        "medium": "optical",
        "module_type": "OSFP",
        "module_vendor": "ACME",
        "module_part": "OSFP-SR4",
        "module_serial": "M0001",
        "module_fault": "none",
        "diagnosis": "none",
        "fec": "rs544",
    }
    assert port.values.keys() <= SIGNALS.keys() and port.info.keys() <= PORT_INFO.keys()


def test_dark_unused_and_unsupported_lanes_stay_distinct():
    found = values(
        {
            RX: "1,-inf,N/A,-40,-40,-40,-40,-40 [-7..6]",
            TX: "2,2,2,2,-40,-40,-40,-40 [-5..6]",
            BIAS: "8,8,8,8,0,0,0,0 [7..11]",
        }
    )
    assert found["optic_rx_dbm"] == {"1": 1, "2": -40, "4": -40}
    assert list(found["optic_bias_amperes"]) == ["1", "2", "3", "4"]


@pytest.mark.parametrize("empty", ["0,0,0,0 [0..0]", "-40,-40,-40,-40 [-40..-40]", "N/A"])
def test_a_sensor_that_the_module_lacks_is_neither_dark_nor_0_dbm(empty):
    assert not [name for name in values({TX: empty}) if name.startswith("optic_tx")]


def test_a_null_is_no_name_and_colours_are_no_part_of_one():
    changes = {"Vendor Name": None, "Vendor Part Number": "\x1b[32mX1\x1b[0m"}
    info = parse_mlxlink(mlxlink_json(changes), "1").info
    assert "module_vendor" not in info and info["module_part"] == "X1"


def test_active_copper_has_no_light():
    changes = {
        "Cable Type": "Active cable (active copper / optics)",
        "Cable Technology": "Copper cable with linear active equalizers",
        RX: "-40,-40,-40,-40 [-7..6]",
    }
    port = parse_mlxlink(mlxlink_json(changes), "1")
    assert port.info["medium"] == "copper"
    assert not {"optic_rx_dbm", "optic_tx_dbm", "optic_bias_amperes"} & port.values.keys()
    assert port.values["optic_temperature_celsius"] == 48


def test_co_packaged_optics_are_optical():
    assert parse_mlxlink(mlxlink_json({"Cable Type": "CPO"}), "1").info["medium"] == "optical"


def test_errors_that_the_link_retransmits_are_not_losses():
    found = values({"FEC": "Ethernet_Consortium_LL_50G_RS_FEC_PLR -(272,257+1)"})
    assert found["fec_retried_blocks"] == 5
    assert "fec_uncorrectable_blocks" not in found


def test_a_missing_lane_leaves_no_total_that_would_look_like_a_reset():
    found = values({"Raw Physical Errors Per Lane": "10,N/A,30,40"})
    assert found["fec_lane_errors"] == {"1": 10, "3": 30, "4": 40}
    assert "fec_bit_errors" not in found


def test_a_bin_that_spans_several_counts_under_its_lowest():
    found = values(histogram=[("[0]  ", "900"), ("[1:3]", "8"), ("[4:15]", "1")])
    assert found["fec_codewords"] == {"0": 900, "1": 8, "4": 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (mlxlink_failure("Failed to\nopen device"), "mlxlink failed: Failed to open device"),
        (mlxlink_json()[:300], "not complete JSON"),
        ('{"a":' * 100_000, "not complete JSON"),
        ("", "not complete JSON"),
        ('{"result": null}', "no result"),
    ],
    ids=["status", "cut", "nested", "empty", "no result"],
)
def test_a_failure_names_its_cause(text, cause):
    with pytest.raises(MlxlinkError, match=cause):
        parse_mlxlink(text, "1")


_LABELS = [label for rows in mlxlink_sections().values() for label in rows]
_ODD = st.sampled_from(["inf", "nan", "1E999", "9" * 400, "-inf [-inf..inf]", None, [], 1e999])


@given(st.dictionaries(st.sampled_from(_LABELS), _ODD | st.text(max_size=12)))
def test_no_infinity_reaches_json(changes):
    found = values(changes)
    assert json.loads(json.dumps(found, allow_nan=False)) == found


def test_capture_of_a_400g_dr4():
    found = capture("mft-4.34.1-400g-dr4").values
    assert list(found["fec_lane_errors"].values()) == [3017647, 15132549, 7368641, 9233545]
    assert (found["raw_ber"], found["effective_ber"]) == (5e-10, 0)
    assert found["optic_temperature_celsius"] == 61
    assert found["optic_temperature_high_alarm_celsius"] == 80
    assert found["optic_bias_amperes"]["1"] == 0.265504
    assert "symbol_ber" not in found


def test_capture_with_a_histogram_whose_keys_sort_as_text():
    bins = capture("mft-4.34.1-400g-fec-serdes").values["fec_codewords"]
    assert list(bins) == [str(at) for at in range(16)]
    assert (bins["0"], bins["1"], bins["8"], bins["10"]) == (22858119037881, 65755507, 3, 0)


def test_capture_with_missing_fields():
    found = capture("na-fields").values
    assert list(found["optic_bias_amperes"]) == ["1", "3", "4"]
    assert not {"optic_rx_dbm", "optic_temperature_celsius", "raw_ber"} & found.keys()


def test_capture_whose_status_is_an_error():
    with pytest.raises(MlxlinkError, match="Failed to open device"):
        capture("status-error")


@pytest.mark.parametrize(
    ("opcode", "text", "diagnosis", "bad_signal"),
    [
        ("15", "Bad signal integrity", "Bad signal integrity", 1),
        ("0", "\x1b[31mBad signal integrity.\x1b[0m", "Bad signal integrity", 1),
        ("17", "Large number of physical errors", "Large number of physical errors", 1),
        ("1024", "Cable is unplugged.", "Cable is unplugged", 0),
        ("0", "No issue was observed.", "none", 0),
        ("1023", "Info not available", "none", 0),
    ],
)
def test_the_firmwares_diagnosis(opcode, text, diagnosis, bad_signal):
    port = parse_mlxlink(mlxlink_json({"Status Opcode": opcode, "Recommendation": text}), "1")
    assert (port.info["diagnosis"], port.values["bad_signal"]) == (diagnosis, bad_signal)


def test_a_module_in_low_power_is_not_dark():
    changes = {"Module State": "LowPwr state", "Rx Power Current [dBm]": "-40,-40,-40,-40 [-7..6]"}
    port = parse_mlxlink(mlxlink_json(changes), "1")
    assert (port.info["module_fault"], "optic_rx_dbm" in port.values) == ("low_power", False)
