"""Turns a transceiver's diagnostics into signals, whichever tool read them."""

import re
from dataclasses import dataclass, field
from typing import Literal

from fabricmon.model.reading import Values
from fabricmon.model.signals import INDEX_RANGES
from fabricmon_collectors.optics.limits import LIMITS, UNITS, ZERO, Quantity, check_limits

ModuleState = Literal["low_power", "failed"]

# A NaN, an infinity or a number too long to be a measurement does not match.
NUMBER = r"[-+]?\d{1,12}(?:\.\d{1,12})?"
_GARBAGE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffd]")


@dataclass
class Module:
    """Holds diagnostics in dBm, amperes, degrees Celsius and volts. Lanes count from 1."""

    medium: Literal["optical", "copper"] | None = None
    link_up: bool = False
    state: ModuleState | None = None  # as a CMIS module reports it
    power_limited: bool = False  # the host allows it less power than it may need
    temperature: float | None = None
    volts: float | None = None
    lanes: dict[Quantity, dict[int, float]] = field(default_factory=dict)
    limits: dict[Quantity, dict[str, float]] = field(default_factory=dict)  # by `low_alarm`, ...

    def values(self) -> Values:
        """Return the signals. A dark lane is -40 dBm; unused lanes and sensors are absent."""
        values = self._limits(*UNITS)
        used = self._used_lanes()
        for quantity, lanes in self.lanes.items():
            kept = {str(lane): lanes[lane] for lane in sorted(used & lanes.keys())}
            if kept and not self._unsupported(quantity):
                values[f"optic_{quantity}_{UNITS[quantity]}"] = kept
        # 0 degrees at 0 volts means that the module has no sensors.
        if self.temperature is not None and (self.temperature or self.volts != 0):
            values["optic_temperature_celsius"] = self.temperature
        if self.volts:
            values["optic_supply_volts"] = self.volts
        unread = [each for each, unit in UNITS.items() if f"optic_{each}_{unit}" not in values]
        needless = self._limits(*unread)
        return {name: v for name, v in check_limits(values)[0].items() if name not in needless}

    def fault(self) -> str | None:
        """Return the port's `module_fault`, or None if no module was read."""
        if self.state == "failed":
            return "failed"
        if self._in_low_power():
            return "low_power"
        if self.medium != "copper" and check_limits(self._limits(*UNITS))[1]:
            return "bad_limits"
        return "none" if self.medium or any(self.lanes.values()) else None

    def _in_low_power(self) -> bool:
        """Return whether the lasers are held off. A module of 1.5 W works on limited power too."""
        held = self.power_limited and "tx" in self.lanes
        off = held and not (self.link_up or self._alive("tx") or self._alive("bias"))
        return self.medium != "copper" and (self.state == "low_power" or off)

    def _alive(self, quantity: Quantity) -> set[int]:
        lanes = self.lanes.get(quantity, {})
        return {lane for lane, value in lanes.items() if value > ZERO[quantity]}

    def _used_lanes(self) -> set[int]:
        """Return the smallest aligned group of 1, 2, 4 or 8 lanes that has all live ones."""
        if self.medium == "copper" or self._in_low_power():
            return set()
        alive = self._alive("rx") | self._alive("tx") | self._alive("bias")
        if not alive:
            return set(INDEX_RANGES["lane"]) if self.medium == "optical" else set()
        size = 1 << ((min(alive) - 1) ^ (max(alive) - 1)).bit_length()
        first = (min(alive) - 1) // size * size + 1
        return set(range(first, first + size)).intersection(INDEX_RANGES["lane"])

    def _unsupported(self, quantity: Quantity) -> bool:
        """Return whether a sensor is missing: the module works, but has no value or limit."""
        if self._alive(quantity) or check_limits(self._limits(quantity))[0]:
            return False
        if quantity == "bias":
            return self.link_up or bool(self._alive("tx"))
        if quantity == "tx":  # optional on a module of several lanes, but not on an SFP
            return self.link_up or len(self._alive("bias")) > 1
        return self.link_up

    def _limits(self, *quantities: Quantity) -> Values:
        return {
            LIMITS[quantity][level]: value
            for quantity in quantities
            for level, value in self.limits.get(quantity, {}).items()
        }


def module_state(text: str) -> ModuleState | None:
    """Read a CMIS state, as `0x01 (ModuleLowPwr)` from ethtool or `Fault state` from mlxlink."""
    return (
        "low_power" if "lowpwr" in text.lower() else "failed" if "fault" in text.lower() else None
    )


def clean_info(**fields: str | None) -> dict[str, str]:
    """Return the fields as a port's `info`, without blanks, padding or EEPROM garbage."""
    cleaned = {
        key: " ".join(_GARBAGE.sub("", text or "").split()).strip(" _")[:64]
        for key, text in fields.items()
    }
    return {key: text for key, text in cleaned.items() if text and text != "N/A"}
