"""Two or more machines that report under one host name."""

from collections.abc import Iterator

from fabricmon.detect.finding import Finding, measure
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health.limits import RuleSettings
from fabricmon.fabric.identify.duplicates import MAX_DUPLICATES
from fabricmon.fabric.pace import stale_after
from fabricmon.fabric.ports import Device, Duplicate
from fabricmon.model.settings import Seconds


class Thresholds(RuleSettings):
    clear_after: Seconds = 600
    """How long only one machine must have used the name. It should outlast a restart."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    for device in view.fabric.ports.devices:
        if device.duplicates and (live := [d for d in device.duplicates if _is_live(view, d)]):
            yield _finding(device, live, limits)


def _is_live(view: View, duplicate: Duplicate) -> bool:
    """Return whether the machine still reports. A single stray reading does not count."""
    return duplicate.since < duplicate.heard >= view.now - stale_after(duplicate.interval)


def _finding(device: Device, duplicates: list[Duplicate], limits: Thresholds) -> Finding:
    refused = words.some([duplicate.mark for duplicate in duplicates])
    text = f"the readings with {refused} are ignored"
    count = f"{len(duplicates) + 1}{' or more' if len(duplicates) >= MAX_DUPLICATES else ''}"
    return Finding(
        kind="duplicate_name",
        severity="warning",
        culprit=device,
        summary=f"{count} machines report as {device.name}; only one is monitored",
        action="Give each machine a name of its own, with `hostnamectl` or `host` in the agent's "
        "config, and restart its agent.",
        began_at=min(duplicate.since for duplicate in duplicates),
        evidence=[measure(device, None, len(duplicates) + 1, 1, "machines", text)],
        inputs=[(port, None) for port in device.ports],
        clear_after=limits.clear_after,
    )


RULE = Rule(
    find,
    Thresholds,
    kinds=(
        Kind(
            "duplicate_name",
            "name",
            "Several machines report under one name, and only one is monitored",
        ),
    ),
    needs=("state",),
    slow=True,
)
