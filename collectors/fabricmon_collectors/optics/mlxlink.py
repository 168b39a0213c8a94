"""Parses what `mlxlink --json` prints about one port of an adapter or a switch."""

import json
import re
from collections.abc import Iterable
from typing import Any, Literal

from fabricmon.model.reading import PortReading, Values
from fabricmon.model.signals import DARK_DBM, INDEX_RANGES
from fabricmon.util.text import printable
from fabricmon.util.tools import find_tool
from fabricmon_collectors.optics.limits import Quantity
from fabricmon_collectors.optics.module import NUMBER, Module, clean_info, module_state

ARGUMENTS = ("--show_module", "--show_counters", "--json")
HISTOGRAM_ARGUMENTS = ("--rx_fec_histogram", "--show_histogram")
"""These arguments make the whole call fail on a link that is down or has no Reed-Solomon FEC."""

Fields = dict[str, str]
"""Every row of every section, by its label. A list is joined with commas."""

_LANE_ROWS: dict[Quantity, str] = {
    "rx": "Rx Power Current [dBm]",
    "tx": "Tx Power Current [dBm]",
    "bias": "Bias Current [mA]",
}
_COUNTERS = {
    "Symbol Errors": "symbol_errors",
    "Link Down Counter": "link_downs",
    "Link Error Recovery Counter": "link_recoveries",
}
_RATIOS = {
    "Raw Physical BER": "raw_ber",
    "Effective Physical BER": "effective_ber",
    "Symbol BER": "symbol_ber",
}
_FEC_CODES = {
    "No FEC": "none",
    "Firecode": "firecode",
    "528,": "rs528",
    "544,": "rs544",
    "272,": "rs272",
    "FEC": "rs",
}
# The kernel's mlx5 driver reads these status opcodes as bad signal integrity too.
_BAD_SIGNAL_OPCODES = ("15", "17")
_NO_DIAGNOSIS = re.compile(r"no issue|info(rmation)? (is )?not available|n/a$|$", re.IGNORECASE)
_MAX_DIAGNOSIS_LENGTH = 200


class MlxlinkError(ValueError):
    """mlxlink reported a failure, or the text is not its JSON."""


def find_mlxlink() -> str | None:
    """Return the installed tool's name. mstflint ships mlxlink as `mstlink`."""
    return next((name for name in ("mlxlink", "mstlink") if find_tool(name)), None)


def parse_mlxlink(text: str, name: str) -> PortReading:
    """Return the port's reading. State and speed are left to the faster collectors."""
    return port_from_fields(json_fields(text), name)


def json_fields(text: str) -> Fields:
    try:
        # Warnings may stand before and after the document.
        document, _ = json.JSONDecoder(strict=False).raw_decode(text, max(text.find("{"), 0))
    except (ValueError, RecursionError):
        raise MlxlinkError("mlxlink's output is not complete JSON") from None
    return document_fields(document)


def document_fields(document: Any) -> Fields:
    match document:
        case {"status": {"code": code, **status}} if code not in (0, "0"):
            message = " ".join(str(status.get("message", f"status {code}")).split())
            raise MlxlinkError(f"mlxlink failed: {message[:200]}")
        case {"result": {"output": dict(sections)}}:
            rows = (section for section in sections.values() if isinstance(section, dict))
            return {label: _text(value) for section in rows for label, value in section.items()}
    raise MlxlinkError("mlxlink's JSON holds no result")


def _text(value: Any) -> str:
    if isinstance(value, dict):
        value = value.get("values", "")
    items = value if isinstance(value, list) else [value]
    return without_colours(",".join("" if item is None else str(item) for item in items)).strip()


def without_colours(text: str) -> str:
    """Remove colour codes, which mlxlink prints even into a pipe."""
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def port_from_fields(fields: Fields, name: str) -> PortReading:
    module = _module(fields)
    fec = fields.get("FEC", "")
    info = clean_info(
        medium=module.medium,
        module_type=fields.get("Identifier"),
        module_vendor=fields.get("Vendor Name"),
        module_part=fields.get("Vendor Part Number"),
        module_serial=fields.get("Vendor Serial Number"),
        module_firmware=fields.get("FW Version"),
        module_fault=module.fault(),
        fec=next((code for mark, code in _FEC_CODES.items() if mark in fec), None),
    )
    values = module.values() | _counters(fields) | _ratios(fields) | _histogram(fields)
    if "Recommendation" in fields:
        said = " ".join(fields["Recommendation"].split())[:_MAX_DIAGNOSIS_LENGTH].rstrip(".")
        info["diagnosis"] = "none" if _NO_DIAGNOSIS.match(said) else printable(said)
        by_opcode = fields.get("Status Opcode") in _BAD_SIGNAL_OPCODES
        values["bad_signal"] = int(by_opcode or "signal integrity" in said.lower())
    return PortReading(name=name, values=values, info=info)


def _module(fields: Fields) -> Module:
    module = Module(medium=_medium(fields), link_up=fields.get("State") == "Active")
    module.state = module_state(fields.get("Module State", ""))
    if fields.get("Digital Diagnostic Monitoring") == "No":
        return module
    for quantity, label in _LANE_ROWS.items():
        lanes, limits = _measurement(fields.get(label, ""), 1000 if quantity == "bias" else 1)
        if not any(lanes.values()) and limits and not any(limits.values()):
            continue  # `0,0,0,0 [0..0]` is an empty register, not 0 dBm
        module.lanes[quantity] = {lane: max(value, DARK_DBM) for lane, value in lanes.items()}
        module.limits[quantity] = limits
    temperatures, module.limits["temperature"] = _measurement(fields.get("Temperature [C]", ""), 1)
    module.temperature = temperatures.get(1)
    module.volts = _measurement(fields.get("Voltage [mV]", ""), 1000)[0].get(1)
    return module


def _medium(fields: Fields) -> Literal["optical", "copper"] | None:
    """Return the medium. Every active cable has the same type, so its technology decides."""
    kind, technology = fields.get("Cable Type", ""), fields.get("Cable Technology", "")
    if kind.startswith(("Passive copper", "Twisted Pair")):
        return "copper"
    if kind.startswith(("Optical", "CPO")):  # CPO: co-packaged optics
        return "optical"
    if not kind.startswith("Active"):
        return None
    if "copper" in technology.lower():
        return "copper"
    return "optical" if " nm " in technology else None


def _measurement(text: str, divisor: int) -> tuple[dict[int, float], dict[str, float]]:
    """Split `3.5,N/A,3.2 [-9.9..6.9]` into its lanes and its alarm limits."""

    def numbers(keys: Iterable[Any], items: list[str]) -> dict[Any, float]:
        pairs = zip(keys, map(str.strip, items), strict=False)
        return {key: round(float(n) / divisor, 9) for key, n in pairs if re.fullmatch(NUMBER, n)}

    readings, _, span = text.partition("[")
    lanes = numbers(INDEX_RANGES["lane"], readings.replace("-inf", str(DARK_DBM)).split(","))
    return lanes, numbers(("low_alarm", "high_alarm"), span.rstrip("] ").split(".."))


def _count(text: str) -> int | None:
    digits = re.fullmatch(r"\s*([0-9]{1,20})\s*", text)
    return int(digits[1]) if digits and int(digits[1]) < 2**64 else None


def _counters(fields: Fields) -> Values:
    # With link-level retransmission (PLR), an uncorrectable block is resent and not lost.
    retried = "PLR" in fields.get("FEC", "")
    effective = "fec_retried_blocks" if retried else "fec_uncorrectable_blocks"
    values: Values = {
        signal: count
        for label, signal in (*_COUNTERS.items(), ("Effective Physical Errors", effective))
        if (count := _count(fields.get(label, ""))) is not None
    }
    counts = [_count(item) for item in fields.get("Raw Physical Errors Per Lane", "").split(",")]
    numbered = zip(INDEX_RANGES["lane"], counts, strict=False)
    lanes = {str(lane): count for lane, count in numbered if count is not None}
    if lanes:
        values["fec_lane_errors"] = lanes
    if len(lanes) == len(counts):  # a sum that lacks a lane would look like a reset
        values["fec_bit_errors"] = sum(lanes.values()) % 2**64
    return values


def _ratios(fields: Fields) -> Values:
    values: Values = {}
    for label, signal in _RATIOS.items():
        text = fields.get(label, "").upper()
        if re.fullmatch(rf"{NUMBER}(E-\d{{1,3}})?", text) and 0 <= float(text) <= 1:
            values[signal] = 0.0 if text.endswith("E-255") else float(text)  # 15E-255: no errors
    return values


def _histogram(fields: Fields) -> Values:
    """Parse bins such as `[3],177`. A range such as `[4:7],68` counts under its lowest bin."""
    bins = {}
    for label, text in fields.items():
        row = re.fullmatch(r"\[(\d{1,2})(?::\d+)?\][\s,]*(\S+)", text)
        if row and label.startswith("Bin ") and int(row[1]) in INDEX_RANGES["bin"]:
            bins[int(row[1])] = _count(row[2])
    known = {str(index): count for index, count in sorted(bins.items()) if count is not None}
    return {"fec_codewords": known} if known else {}
