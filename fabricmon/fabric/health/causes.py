"""What a port's own hardware says is wrong with its link. Advice starts from that."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # `inspect` starts without NumPy
    from fabricmon.fabric.ports import Port


class Cause(NamedTuple):
    text: str
    fix: str


MODULE_FAULTS = {
    "low_power": Cause(
        "the module is held in low-power mode, so its lasers are off",
        "Bring the interface up, or run `ethtool --set-module INTERFACE power-mode-policy high`. "
        "If it stays so, the port cannot supply the power that this module needs.",
    ),
    "failed": Cause(
        "the module reports a fault of its own",
        "Reseat the module, and replace it if the fault stays.",
    ),
    "bad_limits": Cause(
        "the module's diagnostics are unreadable: a low alarm or warning is above its high one",
        "Read the module with a newer driver or another tool.",
    ),
}
_FUNCTION_DOWN = Cause(
    "the cable has a link (LinkUp), but this function is down",
    "If it is a virtual function, check that the subnet manager has virtualisation on "
    "(`virt_enabled 2`), and that the function has its own GUID and the link state `auto`.",
)
# By the words of a firmware's diagnosis. Any other is quoted before the usual advice.
_FIXES = {
    "unplugged": "Plug the cable in, or push its module fully home.",
    "closed by command": "Enable the port.",
    "power budget": "The port cannot power this module: use another, or check the card's power.",
    "temperature|overheat": "Check the airflow and fans around the module.",
    "unsupported|not supported": "Use a cable, a module and a speed that this port supports.",
    "negotiation": "Check that the far end is on, and that both ends have the same speed and FEC.",
}


def stated_cause(info: Mapping[str, Any]) -> Cause | None:
    """Return why a port's link is down or poor, if its module or its firmware says so."""
    if info.get("physical_link") == "up":
        return _FUNCTION_DOWN
    if info.get("module_fault") in ("low_power", "failed"):
        return MODULE_FAULTS[info["module_fault"]]
    if (diagnosis := str(info.get("diagnosis", "none"))) != "none":
        fix = next(
            (fix for words, fix in _FIXES.items() if re.search(words, diagnosis.lower())), ""
        )
        return Cause(f"the firmware reports: {diagnosis}", fix)
    return None


def advice(port: "Port", otherwise: str) -> str:
    """Return what to do about a link, starting from the cause that one of its ends last gave."""
    for end in port.ends:
        if cause := stated_cause(end.info):
            return f"At {end}, {cause.text}. {cause.fix or otherwise}"
    return otherwise
