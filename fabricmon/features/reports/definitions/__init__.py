"""The reports. To add one, write its module here and list it below.

The module defines a `HistoryReport` named after it, such as `Errors` in `errors`. Its route, its
command, its CSV and its section of the page all follow from that class.
"""

from importlib import import_module
from typing import TYPE_CHECKING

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
    found: type[HistoryReport] = getattr(import_module(f"{__name__}.{name}"), name.capitalize())
    return found
