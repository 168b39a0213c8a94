"""Find back-pressure that lasts for minutes, and the NIC, host or leaf that causes it."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from fabricmon.detect import backpressure, contention, lossless
from fabricmon.detect.bottleneck import Bottleneck, ChronicSettings, is_trunk
from fabricmon.detect.tracing import Hold, Pressure, Root, Trace
from fabricmon.detect.unwatched import suspects
from fabricmon.detect.view import View
from fabricmon.fabric.health.traffic import IN, OUT
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.table import Array
from fabricmon.fabric.view import median_known
from fabricmon.util.group_by import group_by

WIDESPREAD = 4  # with this many congested switches, the load or the tuning is at fault
# Hosts that receive slowly have a common cause if they are so many, and such a share of all.
MANY_HOSTS, MANY_SHARE = 10, 0.2


def bottlenecks(view: View, limits: ChronicSettings) -> list[Bottleneck]:
    lasting = backpressure.chronic(view, limits.share, limits.lasting, limits.window)
    if not (lasting.share >= limits.share / 4).any():
        return []
    pressure = replace(lasting, strong=_beyond_routine(view, lasting, limits))
    trace = Trace(view, pressure, weak=limits.share / 2.5)
    without_ecn = view.once(lossless.without_ecn, limits.window, limits.least_seconds)
    explained = {port for roots in without_ecn for root in roots for port in root.victims}
    roots = [r for r in trace.roots() if r.type == "host" or r.hold.waiter not in explained]
    by_type = {t: [r for r in roots if r.type == t] for t in ("host", "full", "switch", "blind")}
    seen = [root for root in roots if root.type != "blind"]
    # With a cause in sight, links that wait behind unwatched switches are its victims.
    adopted = [(seen[0], root.hold) for root in by_type["blind"]] if seen else []
    trace.find_victims([(root, root.hold) for root in seen or roots] + adopted)

    found = _at_hosts(view, pressure, by_type["host"], limits)
    for each in found:
        each.intermittent = not any(lasting.strong[root.hold.cell] for root in each.roots)
    found += _in_switches(view, by_type["full"] + by_type["switch"])
    if by_type["blind"] and not seen and not without_ecn:
        found += _inferred(view, trace, by_type["blind"]) or [
            _behind_unwatched(view, pressure, by_type["blind"], limits)
        ]
    found = _split_by_onset(view, found)
    return found + _eased(view, trace, {root.hold for root in roots}, limits)


def _beyond_routine(view: View, lasting: Pressure, limits: ChronicSettings) -> Array:
    """Return the holds that need an alert. A sound NIC takes all that its link can deliver."""
    window, factor = limits.window, limits.outlier_factor
    strong = lasting.strong.copy()
    if (in_switches := strong[OUT] & ~view.far(view.table.on_host)).any():
        strong[OUT] &= (
            ~in_switches
            | contention.saturated(view, lasting)
            | contention.unexplained(view, lasting)
            | contention.slowed(view, lasting, window, factor)
            | contention.unlike_other_rails(view, lasting, factor)
        )
    strong[IN] &= view.table.on_host | (view.table.peer == 0) & contention.saturated(view, lasting)
    # A NIC that stands out from the others needs less time to be sure of.
    grid, shares = view.rails.grid, lasting.share[IN]
    of_host, of_rail = _typical(view, shares)
    stands_out = np.zeros(view.size, bool)
    stands_out[grid] = shares[grid] > factor * np.maximum(of_host[:, None], of_rail)
    if (stands_out := stands_out & (shares >= limits.share / 4) & view.up).any():
        slow = contention.slow_receivers(
            view, stands_out, window, limits.least_seconds, limits.share
        )
        strong[IN] |= slow
        strong[OUT] |= view.far(slow)
    return strong


def _eased(
    view: View, trace: Trace, traced: set[Hold], limits: ChronicSettings
) -> list[Bottleneck]:
    """Return what has been congested and has only eased a little, which keeps its alert open."""
    known = np.isin(view.table.id, view.onsets.port_ids("congestion", "rail_asymmetry"))
    if not known.any():
        return []
    # Waiting in the switches has eased for good once it is like that of the other busy links.
    share, by_host = trace.pressure.share, view.to_host
    busy = (trace.pressure.load >= backpressure.IN_USE) & ~by_host & ~(known | view.far(known))
    routine = np.nan_to_num(median_known(share[busy], axis=0))
    chosen = (known | view.far(known)) & (
        share >= np.maximum(limits.share / 2, 2 * routine * ~by_host)
    )
    holds = [hold for hold in trace.holds(chosen) if hold not in traced]
    holds = [hold for hold in holds if known[hold.port.row]]
    view.waves("congestion", [hold.port for hold in holds])
    return [Bottleneck("link", hold.port, [Root("host", hold)], opens=False) for hold in holds]


def outbreaks(view: View, ports: list[Port]) -> dict[float, list[Port]]:
    """Group congested ports by onset, the earliest first.

    Congestion wanders with the load, so a few ports that follow later belong to what was there.
    They are a new fault only if they are many, and more than those before them.
    """
    found: dict[float, list[Port]] = {}
    for onset, wave in view.waves("congestion", ports).items():
        earlier = found[max(found)] if found else None
        if earlier is None or len(wave) >= max(WIDESPREAD, len(earlier)):
            found[onset] = wave
        else:
            earlier += wave
    return found


def _split_by_onset(view: View, found: list[Bottleneck]) -> list[Bottleneck]:
    """Keep congestion that spreads over the fabric apart from what was congested long before."""
    split = []
    for bottleneck in found:
        roots = {root.hold.port: root for root in bottleneck.roots}
        by_onset = outbreaks(view, list(roots))
        if bottleneck.shape == "widespread" and len(by_onset) > 1:
            split += [
                replace(_widespread([roots[port] for port in ports]), since=onset)
                for onset, ports in by_onset.items()
            ]
        else:
            split.append(bottleneck)
    return split


def _typical(view: View, shares: Array) -> tuple[Array, Array]:
    """Return the lower median share of each host, and of each rail."""
    cells = -shares[view.rails.grid]
    return -median_known(cells, axis=1), -median_known(cells, axis=0)


def _at_hosts(
    view: View, pressure: Pressure, roots: list[Root], limits: ChronicSettings
) -> list[Bottleneck]:
    found, common = [], []
    by_host: dict[Device, list[Root]] = defaultdict(list)
    outliers: dict[Device, list[Root]] = defaultdict(list)
    of_host, of_rail = _typical(view, pressure.share[IN])
    for root in roots:
        nic = root.hold.holder
        assert nic
        cell = view.rails.cells.get(nic)
        if cell is None or np.count_nonzero(view.rails.grid[cell[0]]) < 2:
            found.append(Bottleneck("link", root.hold.port, [root]))
            continue
        usual = root.hold.share / limits.outlier_factor
        if len(view.rails.hosts) > 1 and of_rail[cell[1]] > usual:
            common.append(root)
        elif of_host[cell[0]] > usual:
            by_host[nic.device].append(root)
        else:
            outliers[nic.device].append(root)
    if len(outliers.keys() | by_host.keys()) >= max(MANY_HOSTS, MANY_SHARE * len(view.rails.hosts)):
        return [_widespread(roots)]
    # The two ports of one adapter are slow together.
    found += [Bottleneck("nic", group[0].hold.port, group) for group in outliers.values()]
    found += [Bottleneck("host", host, group) for host, group in by_host.items()]
    if sum(bottleneck.shape == "link" for bottleneck in found) >= WIDESPREAD:
        common += [bottleneck.roots[0] for bottleneck in found if bottleneck.shape == "link"]
        found = [bottleneck for bottleneck in found if bottleneck.shape != "link"]
    return found + ([_widespread(common)] if common else [])


def _widespread(roots: list[Root]) -> Bottleneck:
    roots = sorted(roots, key=lambda root: -root.hold.share)
    return Bottleneck("widespread" if len(roots) > 1 else "link", roots[0].hold.port, roots)


def _in_switches(view: View, roots: list[Root]) -> list[Bottleneck]:
    by_switch = group_by(roots, lambda root: (root.source or root.hold.port).device)
    if len(by_switch) >= WIDESPREAD:
        return [_widespread(roots)]
    found = []
    for switch, group in by_switch.items():
        full = [root.hold.waiter for root in group if root.type == "full" and root.hold.waiter]
        nics = [p.peer for p in switch.ports if p.peer in view.rails.cells and view.up[p.row]]
        waiting = {port for root in group for port in root.victims}
        held = sum(nic in waiting for nic in nics) + sum(r.hold.waiter in nics for r in group)
        uplinks = sum(is_trunk(port) and view.up[port.row] for port in switch.ports)
        one_way_out = full and (not is_trunk(full[0]) or 2 * len(full) <= uplinks)
        if view.rails.optimised and not one_way_out and held >= max(2, len(nics) / 2):
            found.append(Bottleneck("leaf", switch, group))
        else:
            culprit = full[0] if full else group[0].hold.port if len(group) == 1 else switch
            found.append(Bottleneck("link", culprit, group))
    return found


def _inferred(view: View, trace: Trace, roots: list[Root]) -> list[Bottleneck]:
    root_of = {root.hold: root for root in roots}
    found = []
    for each in suspects(view, trace, list(root_of)):
        group, nic = [root_of[hold] for hold in each.holds], each.nics[0]
        if len(each.nics) == 1:
            found.append(Bottleneck("nic", nic, group, suspects=each.nics))
        else:
            found.append(Bottleneck("host", nic.device, group, suspects=each.nics))
    return found


def _behind_unwatched(
    view: View, pressure: Pressure, roots: list[Root], limits: ChronicSettings
) -> Bottleneck:
    """Name a bottleneck from its shape alone, where only the ports that wait are in sight."""
    nics = [root.hold.waiter for root in roots if root.hold.waiter in view.rails.cells]
    if len(nics) < len(roots):
        return _widespread(roots)
    hosts = {nic.device for nic in nics if nic}
    leaves = {nic.peer.device if nic and nic.peer else None for nic in nics}
    of_host, of_rail = _typical(view, pressure.share[OUT])
    first = roots[0].hold
    assert first.waiter
    host, rail = view.rails.cells[first.waiter]
    usual = first.share / limits.outlier_factor
    alone_on_host = of_host[host] <= usual and np.count_nonzero(view.rails.grid[host]) > 1
    if len(nics) == 1 and alone_on_host:
        return Bottleneck("nic", first.waiter, roots)
    if len(hosts) == 1 and len(nics) > 1 and of_rail[rail] <= usual:
        return Bottleneck("host", first.waiter.device, roots)
    if len(leaves) == 1 and (leaf := leaves.pop()) and alone_on_host:
        return Bottleneck("leaf", leaf, roots)
    return _widespread(roots)
