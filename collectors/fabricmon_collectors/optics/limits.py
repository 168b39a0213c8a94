"""Drops the limits of a transceiver that are unset or impossible, whichever source read them."""

from typing import Literal

from fabricmon.model.reading import Values
from fabricmon.model.signals import DARK_DBM

Quantity = Literal["rx", "tx", "bias", "temperature"]

UNITS: dict[Quantity, str] = {"rx": "dbm", "tx": "dbm", "bias": "amperes", "temperature": "celsius"}
ZERO: dict[Quantity, float] = {"rx": DARK_DBM, "tx": DARK_DBM, "bias": 0.0, "temperature": 0.0}
LEVELS = ("low_alarm", "low_warning", "high_warning", "high_alarm")
LIMITS = {
    quantity: {level: f"optic_{quantity}_{level}_{unit}" for level in LEVELS}
    for quantity, unit in UNITS.items()
}
"""The signal of each limit, by quantity and level."""


def check_limits(values: Values) -> tuple[Values, dict[str, str]]:
    """Return a port's values without bad limits, and the `info` that reports impossible ones.

    Several equal limits are unset. If half of the quantities have impossible limits, the whole page
    of diagnostics is garbage, and its readings go too.
    """
    dropped: set[str] = set()
    stated = impossible = 0
    for quantity, signals in LIMITS.items():
        limits = {level: values[name] for level, name in signals.items() if name in values}
        is_impossible = _has_low_above_high(limits, ZERO[quantity])
        stated, impossible = stated + bool(limits), impossible + is_impossible
        if is_impossible or (len(limits) > 1 and len(set(limits.values())) == 1):
            dropped.update(signals.values())
    if impossible and 2 * impossible >= stated:
        dropped = {name for name in values if name.startswith("optic_")}
    kept = {name: value for name, value in values.items() if name not in dropped}
    return kept, {"module_fault": "bad_limits"} if impossible else {}


def _has_low_above_high(limits: dict[str, float], zero: float) -> bool:
    """Return whether a low limit is above a high one. A high limit of zero is only unset."""
    lows = [value for level, value in limits.items() if level.startswith("low")]
    highs = [value for level, value in limits.items() if level.startswith("high")]
    return any(low > high != zero for low in lows for high in highs)
