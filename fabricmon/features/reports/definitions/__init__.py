"""The reports. To add one, write its module here and list it below.

The module defines a `HistoryReport` named after it, as `PartSwaps` in `part_swaps`. Its route,
command, CSV and section of the page all follow from that class.
"""

from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from fabricmon.features.reports.definition import HistoryReport

REPORTS = {
    "errors": "The exact increase of every error counter",
    "flaps": "Flaps, downtime and availability",
    "congestion": "Traffic, pauses and ECN",
    "optics": "Light, bias, heat and corrected errors",
    "alerts": "Alerts, their impact, and time to acknowledge and resolve",
    "events": "Link, reset and part-swap events",
}


def definition_of(name: str) -> "type[HistoryReport]":
    """Import a report when it is first used, so that listing the commands stays quick."""
    module = import_module(f"{__name__}.{name}")
    return cast("type[HistoryReport]", getattr(module, name.title().replace("_", "")))
