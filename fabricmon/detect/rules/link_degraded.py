"""A link that is up, but slower or narrower than its own past, its siblings or the plan."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from fabricmon.detect.alert import Evidence
from fabricmon.detect.finding import Finding, RuleSettings, either_end, measure
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.rails import is_a_whole_set
from fabricmon.fabric.table import Array
from fabricmon.fabric.view import median_known
from fabricmon.model.settings import Seconds

SLOWER = 0.9  # sources round a line rate differently
MAJORITY = 0.75
ENOUGH_SIBLINGS = 3


class Thresholds(RuleSettings):
    degraded_for: Seconds = 20
    """How long the link must stay slow. One that is training passes through lower speeds."""
    remember_for: Seconds = 30 * 86400
    """After this long at a lower speed, a link is no longer compared with its own past."""
    clear_after: Seconds = 60
    """How long it must be back at full speed."""


def find(view: View, limits: Thresholds) -> Iterator[Finding]:
    table = view.table
    watched = view.up & view.fresh
    remembered = np.where(view.now - table.speed_since < limits.remember_for, 1, np.nan)
    references = (
        ("the plan", table.planned_speed_bps, np.full(view.size, np.nan)),
        ("its own past", table.best_speed_bps * remembered, table.best_width * remembered),
        ("its siblings", *_of_siblings(view)),
    )
    told = np.zeros(view.size, bool)
    for against, speed, width in references:
        # Ethernet reaches one speed over several lane counts.
        slow = watched & ~told & ((table.speed_bps < SLOWER * speed) | (table.width < width))
        for port in view.ports(slow):
            if port.link_layer != "ethernet" or not table.speed_bps[port.row] >= speed[port.row]:
                yield _slow_link(view, port, against, speed[port.row], width[port.row], limits)
        told |= slow
    yield from _slow_pcie(view, limits)


def slow_ports(findings: Iterable[Finding]) -> list[Port]:
    """Return the ports whose network link, rather than PCIe link, these findings call slow."""
    return [
        port
        for found in findings
        if found.kind == "link_degraded" and found.opens
        for port, signal in found.rests_on
        if signal is None
    ]


def full_speed_bps(view: View) -> Array:
    """Return the speed that each link would have if it were sound, at both of its ends."""
    table, speed = view.table, view.speed_bps
    sibling_speed, sibling_width = _of_siblings(view)
    full = np.fmax(table.best_speed_bps, sibling_speed)
    # Ethernet reaches one speed over several lane counts.
    narrow = (table.width < np.fmax(table.best_width, sibling_width)) & ~(speed < SLOWER * full)
    for port in view.ports(narrow):
        if port.link_layer != "ethernet":
            lanes = np.fmax(table.best_width[port.row], sibling_width[port.row])
            full[port.row] = speed[port.row] * lanes / table.width[port.row]
    planned = np.fmax(table.planned_speed_bps, view.far(table.planned_speed_bps))
    return np.where(np.isnan(planned), np.fmax(full, view.far(full)), planned)


def _of_siblings(view: View) -> tuple[Array, Array]:
    """The speed and width that each link's siblings have, at both of its ends."""
    speed = np.where(view.up, view.speed_bps, np.nan)
    width = np.where(view.up, np.fmax(view.table.width, view.far(view.table.width)), np.nan)
    expected = []
    for values in (speed, width):
        usual = np.fmax(_among_rails(view, values, values is width), _among_trunks(view, values))
        expected.append(np.fmax(usual, view.far(usual)))
    return expected[0], expected[1]


def _among_rails(view: View, values: Array, is_width: bool) -> Array:
    grid, builds = view.rails.grid, view.rails.builds
    expected = np.full(view.size, np.nan)
    if not grid.size:
        return expected
    cells = values[grid]
    rails = (~np.isnan(cells)).sum(1)
    best = np.fmax.reduce(cells, axis=1)
    at_best = (cells >= SLOWER * best[:, None]).sum(1)
    lone = np.bincount(builds)[builds] == 1
    agreed = (at_best >= MAJORITY * rails) & ~(lone & is_a_whole_set(at_best))
    usual = np.repeat(np.where(agreed, best, np.nan)[:, None], grid.shape[1], axis=1)
    # A host with few rails has no majority of its own, and needs that of the hosts built like it.
    few = rails <= ENOUGH_SIBLINGS
    for build in np.unique(builds[few & ~lone]):
        alike = builds == build
        own_best = best[alike & few, None]
        if alike.sum() >= ENOUGH_SIBLINGS:
            common = -median_known(-cells[alike], axis=0)
            # Unlike a lower speed, a narrower link is seldom just an older adapter.
            usual[alike & few] = np.minimum(common, np.inf if is_width else own_best)
        elif is_width:
            usual[alike & few] = np.minimum(median_known(cells[alike], axis=0), own_best)
    expected[grid] = usual
    expected[0] = np.nan
    return expected


def _among_trunks(view: View, values: Array) -> Array:
    """A link between switches is slow when it is the exception on both of them."""
    table = view.table
    trunk = (table.peer > 0) & ~table.on_host & ~view.far(table.on_host) & ~np.isnan(values)
    expected = np.full(view.size, np.nan)

    @cache
    def trunks(device: Device) -> Array:
        rows = np.array([port.row for port in device.ports])
        own: Array = values[rows[trunk[rows]]]
        return own

    for port in view.ports(trunk & (values < SLOWER * values[trunk].max(initial=0))):
        if any("role" in end.info for end in port.ends):
            continue
        sides = [trunks(end.device) for end in port.ends]
        faster = [side[side * SLOWER > values[port.row]] for side in sides]
        shares = [len(f) / max(1, len(s) - 1) for f, s in zip(faster, sides, strict=True)]
        if min(shares) >= MAJORITY and sum(map(len, faster)) >= ENOUGH_SIBLINGS - 1:
            expected[port.row] = min(np.median(each) for each in faster)
    return expected


def _slow_link(
    view: View, port: Port, against: str, speed: float, width: float, limits: Thresholds
) -> Finding:
    now_speed, now_width = view.table.speed_bps[port.row], view.table.width[port.row]
    evidence: list[Evidence] = []
    told = []
    if now_speed < SLOWER * speed:
        told.append(f"{words.speed(now_speed)} instead of {words.speed(speed)}")
        evidence.append(measure(port, "speed_bps", now_speed, speed, "b/s", told[-1]))
    if now_width < width:
        told.append(f"{words.count(now_width, 'lane')} instead of {width:.0f}")
        evidence.append(measure(port, "width", now_width, width, "lanes", told[-1]))
    changed = max(view.table.speed_since[port.row], view.table.since[port.row])
    began = float(changed) - (view.interval(port) / 2 if changed > view.started else 0)
    culprit = words.near_end(port)
    return Finding(
        kind="link_degraded",
        severity="warning",
        culprit=culprit,
        summary=f"Link {words.link(culprit)} runs below {against}: {', on '.join(told)}",
        action=f"Reseat the cable at {words.both_ends(culprit)} so that the link trains again. "
        "If it stays slow, check the port's speed setting, then replace the cable.",
        began_at=began if np.isfinite(began) else view.now,
        evidence=evidence,
        rests_on=[(port, None)],
        clear_after=limits.clear_after,
        opens=view.now - began >= limits.degraded_for,
    )


def _slow_pcie(view: View, limits: Thresholds) -> Iterator[Finding]:
    """A slot may give less than the NIC could take, so the NIC's own maximum proves nothing."""
    rate, lanes = "pcie_transfers_per_second", "pcie_lanes"
    if not view.gauges(lanes):
        return
    now = view.gauge(rate) * view.gauge(lanes)
    most = view.gauge("pcie_max_transfers_per_second") * view.gauge("pcie_max_lanes")
    past = view.gauge(rate, "usual") * view.gauge(lanes, "usual")
    expected = np.fmin(np.fmax(past, _among_rails(view, now, is_width=False)), most)
    for port in view.ports(view.up & (now < MAJORITY * expected)):
        row = port.row
        told = f"x{view.gauge(lanes)[row]:.0f} at {view.gauge(rate)[row] / 1e9:g} GT/s"
        share = f"{now[row] / expected[row]:.0%} of its past or its siblings"
        yield Finding(
            kind="link_degraded",
            severity="warning",
            culprit=port,
            summary=f"The PCIe link of {port} runs {told}, {share}",
            action=f"Drain {port.device.name}, reseat the NIC "
            f"({port.info.get('pci_address', port.name)}) and power-cycle the host.",
            began_at=view.now,
            evidence=[measure(port, lanes, now[row], expected[row], "transfers/s", f"PCIe {told}")],
            rests_on=either_end([port], lanes),
            clear_after=limits.clear_after,
            wait=limits.degraded_for,
        )
