"""Print alerts as a table, or one alert in full."""

from collections.abc import Iterator, Sequence
from typing import Any

from fabricmon.cli.output import place_text, print_table, time_text
from fabricmon.util.text import printable

_ORDER = {"critical": 0, "warning": 1, "info": 2}
_RESOLUTIONS = {
    "mended": "Mended",
    "manual": "Closed by hand",
    "expired": "Expired: its data stopped for good, and nobody saw it mended",
}
_ROLES = {"cause": "At fault", "victim": "Affected", "exposed": "Exposed"}
MAX_MEMBERS = 12  # of each role


def print_alerts(alerts: Sequence[dict[str, Any]], none: str = "No alerts.") -> None:
    """Print the firing alerts first, and the most severe of them first."""
    ordered = sorted(alerts, key=lambda a: (a["state"], _ORDER[a["severity"]], a["opened_at"]))
    heading = ("SEVERITY", "STATE", "KIND", "FABRIC", "CULPRIT", "OPENED", "ID")
    rows = [
        (
            *(alert["severity"], alert["state"], alert["kind"], alert["fabric"]),
            *(place_text(alert["culprit"]), time_text(alert["opened_at"]), alert["id"]),
        )
        for alert in ordered
    ]
    notes = [(each["summary"], *_state_notes(each)) for each in ordered]
    print_table(heading, rows, none, notes)


def print_alert(alert: dict[str, Any]) -> None:
    """Print one alert with all that is known of it, except its charts."""
    print_alerts([alert])
    impact = alert["impact"] or {"jobs": []}
    sections = {
        "Evidence": [item["text"] for item in alert["evidence"] if item["type"] != "series"],
        **{title: list(_member_lines(alert, role)) for role, title in _ROLES.items()},
        "Jobs": [f"{job['id']} {job['name']} {job['tenant']}".strip() for job in impact["jobs"]],
        "Timeline": [
            f"{time_text(change['time'])}  {change['event']}: {change['text']}"
            for change in [{"time": alert["began_at"], "event": "began", "text": "The onset"}]
            + alert["timeline"]
        ],
        "Comments": [
            f"{time_text(c['at'])}  {c['by']}: {c['text']}" for c in alert.get("comments", ())
        ],
    }
    for title, lines in sections.items():
        if lines:
            print(f"\n{title}", *(f"  {printable(line)}" for line in lines), sep="\n")


def _member_lines(alert: dict[str, Any], role: str) -> Iterator[str]:
    members = [each for each in alert["members"] if each["role"] == role]
    for each in members[:MAX_MEMBERS]:
        yield place_text(each) + (" (cleared)" if each.get("cleared") else "")
    if more := sum(each.get("more_ports", 1) for each in members[MAX_MEMBERS:]):
        yield f"and {more} more"


def _state_notes(alert: dict[str, Any]) -> Iterator[str]:
    if alert["state"] == "firing":
        yield f"Next: {alert['action']}"
        if alert["current_severity"] != alert["severity"]:
            yield f"Eased to {alert['current_severity']}"
    if alert.get("stale"):
        yield "Stale: its data has stopped, so it cannot resolve"
    if acknowledged := alert.get("acknowledged"):
        yield f"Acknowledged by {acknowledged['by']} at {time_text(acknowledged['at'])}"
    if alert.get("muted_by"):
        yield f"Muted: {alert['muted_by']}"
    if alert.get("superseded_by"):
        yield f"Superseded by {alert['superseded_by']}"
    elif resolution := alert.get("resolution"):
        yield _RESOLUTIONS[resolution]
