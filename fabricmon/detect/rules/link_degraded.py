"""A link that is up, but slower or narrower than planned, than it was, or than comparable links."""

from collections.abc import Iterable, Iterator

import numpy as np

from fabricmon.detect.alert import Evidence
from fabricmon.detect.finding import Finding, either_end, measure
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health import speed
from fabricmon.fabric.health.limits import SpeedLimits, is_slower
from fabricmon.fabric.ports import Port
from fabricmon.util.text import counted

PCIE_TOLERANCE = 0.75


def find(view: View, limits: SpeedLimits) -> Iterator[Finding]:
    for link in speed.slow_links(view, speed.references(view, limits.remember_for)):
        yield _slow_link(view, link, limits)
    yield from find_slow_pcie(view, limits)


def slow_ports(findings: Iterable[Finding]) -> list[Port]:
    """Return the ports whose network link, rather than PCIe link, these findings call slow."""
    return [
        port
        for found in findings
        if found.kind == "link_degraded" and found.opens
        for port, signal in found.inputs
        if signal is None
    ]


def _slow_link(view: View, link: speed.SlowLink, limits: SpeedLimits) -> Finding:
    port, reference, expected_bps, expected_width = link
    bps, width = view.table.speed_bps[port.row], view.table.width[port.row]
    evidence: list[Evidence] = []
    shortfalls = []
    if is_slower(bps, expected_bps):
        shortfalls.append(f"at {words.speed(bps)} instead of {words.speed(expected_bps)}")
        text = f"runs {shortfalls[-1]}"
        evidence.append(measure(port, "speed_bps", bps, expected_bps, "b/s", text))
    if width < expected_width:
        shortfalls.append(f"on {counted(width, 'lane')} instead of {expected_width:.0f}")
        text = f"runs {shortfalls[-1]}"
        evidence.append(measure(port, "width", width, expected_width, "lanes", text))
    changed = max(view.table.speed_since[port.row], view.table.since[port.row])
    began = float(changed) - (view.interval(port) / 2 if changed > view.started else 0)
    culprit = words.near_end(port)
    return Finding(
        kind="link_degraded",
        severity="warning",
        culprit=culprit,
        summary=f"Link {words.link(culprit)} is slower than {reference}: it runs "
        f"{', and '.join(shortfalls)}",
        action=f"Reseat the cable at {words.both_ends(culprit)} so that the link trains again. "
        "If it stays slow, check the port's speed setting, then replace the cable.",
        began_at=began if np.isfinite(began) else view.now,
        evidence=evidence,
        inputs=[(port, None)],
        clear_after=limits.clear_after,
        opens=view.now - began >= limits.degraded_for,
    )


def find_slow_pcie(view: View, limits: SpeedLimits) -> Iterator[Finding]:
    rate, lanes = "pcie_transfers_per_second", "pcie_lanes"
    if not view.gauges(lanes):
        return
    present, expected = speed.pcie_transfers(view)
    for port in view.ports(view.up & (present < PCIE_TOLERANCE * expected)):
        row = port.row
        link = f"x{view.gauge(lanes)[row]:.0f} and {view.gauge(rate)[row] / 1e9:g} GT/s"
        share = f"{present[row] / expected[row]:.0%} of the expected speed"
        text = f"PCIe runs at {link}"
        part = f"the NIC ({port.info.get('pci_address', port.name)})"
        if bridge := port.info.get("pcie_bridge"):
            part = f"the riser, cable or switch board of bridge {bridge}"
        yield Finding(
            kind="link_degraded",
            severity="warning",
            culprit=port,
            summary=f"{words.pcie_link(port)} runs at {link}, which is {share}",
            action=f"Drain {port.device.name}, reseat {part} and power-cycle the host.",
            began_at=view.now,
            evidence=[measure(port, lanes, present[row], expected[row], "transfers/s", text)],
            inputs=either_end([port], lanes),
            clear_after=limits.clear_after,
            wait=limits.degraded_for,
        )


RULE = Rule(
    find,
    SpeedLimits,
    kinds=(
        Kind(
            "link_degraded",
            "link",
            "A link, or a NIC's PCIe link, runs below its speed or width",
            drains=True,
        ),
    ),
    needs=("speed", "pcie_lanes"),
    slow=True,
)
