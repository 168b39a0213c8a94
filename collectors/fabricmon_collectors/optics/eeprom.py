"""Parses what `ethtool -m` prints for SFP (SFF-8472), QSFP (SFF-8636) and CMIS modules."""

import math
import re
from collections.abc import Iterable
from typing import Literal

from fabricmon.model.reading import PortReading
from fabricmon.model.signals import DARK_DBM
from fabricmon_collectors.optics.limits import Quantity
from fabricmon_collectors.optics.module import NUMBER, Module, clean_info, module_state

Rows = dict[str, str]
"""The values by label. Labels are in lower case, because ethtool releases differ in case."""

# One quantity has several names. OMA is the other way to measure received light.
_QUANTITIES: dict[str, Quantity] = {
    "laser bias current": "bias",
    "laser tx bias current": "bias",
    "laser output power": "tx",
    "transmit avg optical power": "tx",
    "receiver signal average optical power": "rx",
    "rcvr signal avg optical power": "rx",
    "receiver signal oma": "rx",
    "rcvr signal oma": "rx",
    "laser rx power": "rx",
    "module temperature": "temperature",
}
_LABEL = re.compile(
    rf"(?P<name>{'|'.join(_QUANTITIES)})"
    r"(?: ?\((?:chan|channel|lane) ?(?P<lane>\d\d?)\)"
    r"| (?P<level>(?:low|high) (?:alarm|warning)) threshold)?"
)
_VALUE = re.compile(rf"({NUMBER}) ?(mA|mW|degrees C|V)\b")
_UNITS: dict[Quantity, str] = {"bias": "mA", "tx": "mW", "rx": "mW", "temperature": "degrees C"}
# An SFF-8636 module that needs over 3.5 W stays off until the host allows it that much.
_HIGH_POWER_REFUSED = re.compile(r"max\. power consumption.*not enabled", re.IGNORECASE)


def split_row(line: str) -> tuple[str, str] | None:
    """Split on the first colon, since a value may hold more."""
    label, colon, value = line.partition(":")
    return (" ".join(label.lower().split()), value.strip()) if colon else None


def read_rows(lines: Iterable[str]) -> Rows:
    return dict(row for line in lines if (row := split_row(line)))


def is_unknown_measurement(label: str, text: str) -> bool:
    """Return whether a row holds light, bias or a temperature under a label that is not known."""
    value = _VALUE.match(text)
    return bool(value and value[2] in _UNITS.values() and not _LABEL.fullmatch(label))


def port_from_rows(rows: Rows, name: str) -> PortReading:
    module = _module(rows)
    info = clean_info(
        medium=module.medium,
        module_type=_form(rows.get("identifier", "")),
        module_vendor=rows.get("vendor name"),
        module_part=rows.get("vendor pn"),
        module_serial=rows.get("vendor sn"),
        module_fault=module.fault(),
    )
    return PortReading(name=name, values=module.values(), info=info)


def _form(identifier: str) -> str | None:
    """Return the module's form. ethtool calls a QSFP112 `QSFP+ or later`, so use mlxlink's name."""
    if identifier.startswith("0x1e "):
        return "QSFP_CMIS"
    form = re.match(r"0x\w+ \(([\w+-]+)", identifier)
    return form[1] if form and form[1].isupper() else None


def _module(rows: Rows) -> Module:
    module = Module(volts=_number(rows.get("module voltage", ""), "V"))
    known = [(match, text) for label, text in rows.items() if (match := _LABEL.fullmatch(label))]
    # ethtool counts lanes from 1, and some routers that copy its layout from 0.
    first = 0 if any(match["lane"] in ("0", "00") for match, _ in known) else 1
    for match, text in known:
        quantity = _QUANTITIES[match["name"]]
        if (value := _measure(quantity, text)) is None:
            continue
        if match["level"]:
            module.limits.setdefault(quantity, {})[match["level"].replace(" ", "_")] = value
        elif quantity == "temperature":
            module.temperature = value
        else:
            module.lanes.setdefault(quantity, {})[int(match["lane"] or first) - first + 1] = value
    module.medium = _medium(rows, has_laser=any(module.lanes.get("bias", {}).values()))
    module.state = module_state(rows.get("module state", ""))
    forced_low = all(rows.get(f"power {bit}", "").lower() == "on" for bit in ("set", "override"))
    refused = _HIGH_POWER_REFUSED.search(rows.get("extended identifier description", ""))
    module.power_limited = forced_low or bool(refused)
    return module


def _number(text: str, unit: str) -> float | None:
    match = _VALUE.match(text)
    return float(match[1]) if match and match[2] == unit else None


def _measure(quantity: Quantity, text: str) -> float | None:
    """Return the value in the signal's unit. Use milliwatts, as no light prints `-inf dBm`."""
    value = _number(text, _UNITS[quantity])
    if value is None or quantity == "temperature":
        return value
    if quantity == "bias":
        return round(value / 1000, 9)
    return max(round(10 * math.log10(value), 2), DARK_DBM) if value > 0 else DARK_DBM


def _medium(rows: Rows, has_laser: bool) -> Literal["optical", "copper"] | None:
    """Return the medium. An active optical SFP cable also says copper, but has a laser."""
    technology, connector = rows.get("transmitter technology", ""), rows.get("connector", "")
    if "Copper" in technology or "passive cu cmplnce." in rows or "RJ45" in connector:
        return "copper"
    if has_laser:
        return "optical"
    if "Copper" in connector:
        return "copper"
    return "optical" if "laser wavelength" in rows or " nm " in technology else None
