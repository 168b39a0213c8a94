"""The speed that each link should have, and the links that fall short of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from fabricmon.fabric.health.limits import SPEED_TOLERANCE, is_rare, is_slower
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.rails import is_a_whole_set
from fabricmon.fabric.table import Array
from fabricmon.fabric.view import FabricView, median_known

MAJORITY = 0.75
ENOUGH_SIBLINGS = 3
SDR_LANE_BPS = 2.5e9


class Reference(NamedTuple):
    """A speed and a width to compare each link with, by port row. NaN expects nothing."""

    name: str  # completes "the link is slower than"
    speed_bps: Array
    width: Array


class SlowLink(NamedTuple):
    port: Port
    reference: str
    expected_speed_bps: float
    expected_width: float


def references(
    view: FabricView, remember_for: float | Array, strict: bool = False
) -> list[Reference]:
    """Return what links are compared with. A link with a planned speed is held to that alone.

    Alerts need a large majority of faster siblings. With `strict`, for accepting a fabric, it is
    enough that a NIC is slower than both another NIC of its host and the rest of its rail,
    or than the NICs of comparable hosts, or that an InfiniBand link runs at SDR or 1X.
    """
    table, nothing = view.table, np.full(view.size, np.nan)
    changed_lately = view.now - table.speed_since < remember_for
    best = (np.where(changed_lately, b, np.nan) for b in (table.best_speed_bps, table.best_width))
    others = [
        Reference("it was", *best),
        Reference("comparable links", *_of_siblings(view)),
    ]
    if strict:
        others.append(Reference("the other NICs of its host and rail", _of_rail(view), nothing))
        others.append(Reference("the NICs of comparable hosts", _of_other_hosts(view), nothing))
        others.append(Reference("the fabric's other links", *_instead_of_fallbacks(view)))
    planned = _planned_bps(view)
    unplanned = np.where(np.isnan(planned), 1, np.nan)
    return [
        Reference("planned", planned, nothing),
        *(Reference(name, speed * unplanned, width * unplanned) for name, speed, width in others),
    ]


def slow_links(view: FabricView, references: Iterable[Reference]) -> Iterator[SlowLink]:
    """Yield each port that is up but slow or narrow, with the first reference that shows it."""
    table, unreported = view.table, view.up & view.fresh
    for name, speed, width in references:
        below = is_slower(table.speed_bps, speed) | (table.width < width)
        for port in view.ports(unreported & below):
            row = port.row
            # Ethernet reaches one speed over several lane counts.
            if port.link_layer != "ethernet" or not table.speed_bps[row] >= speed[row]:
                unreported[row] = False
                yield SlowLink(port, name, speed[row], width[row])


def expected_speed_bps(view: FabricView, references: list[Reference]) -> Array:
    """Return the speed that each link would have if it were healthy, at both of its ends."""
    speed, width = view.speed_bps, view.table.width
    full = np.fmax.reduce([speed, *(each.speed_bps for each in references)])
    lanes = np.fmax.reduce([each.width for each in references])
    for port in view.ports((width < lanes) & ~is_slower(speed, full)):
        if port.link_layer != "ethernet":
            full[port.row] = speed[port.row] * lanes[port.row] / width[port.row]
    planned = _planned_bps(view)
    return np.where(np.isnan(planned), np.fmax(full, view.far(full)), planned)


def pcie_transfers(view: FabricView) -> tuple[Array, Array]:
    """Return the transfers a second over all lanes of each NIC's PCIe link, and those expected.

    A slot may give less than the NIC could take, so the NIC's own maximum is only an upper bound.
    """
    rate, lanes = "pcie_transfers_per_second", "pcie_lanes"
    present = view.gauge(rate) * view.gauge(lanes)
    usual = view.gauge(rate, "usual") * view.gauge(lanes, "usual")
    most = view.gauge("pcie_max_transfers_per_second") * view.gauge("pcie_max_lanes")
    return present, np.fmin(np.fmax(usual, _among_rails(view, present, is_width=False)), most)


def _planned_bps(view: FabricView) -> Array:
    return np.fmax(view.table.planned_speed_bps, view.far(view.table.planned_speed_bps))


def _of_siblings(view: FabricView) -> list[Array]:
    """Return the speed and the width that each link's siblings have, at both of its ends."""
    fabric, table = view.fabric, view.table
    speed = np.where(view.up, view.speed_bps, np.nan)
    width = np.where(view.up, np.fmax(table.width, view.far(table.width)), np.nan)

    def compare() -> list[Array]:
        usual = (
            np.fmax(_among_rails(view, values, values is width), _among_trunks(view, values))
            for values in (speed, width)
        )
        return [np.fmax(each, view.far(each)) for each in usual]

    # Speeds seldom change, and comparing them costs more than a whole scrape's other measures.
    inputs = speed, width, table.on_host, view.rails.grid, view.rails.builds
    version = hash((fabric.layout, *(array.tobytes() for array in inputs)))
    return fabric.cached("sibling speeds", version, compare)


def _of_rail(view: FabricView) -> Array:
    """Return, for each NIC, the lower of its host's best speed and its rail's median speed."""
    rails, expected = view.rails, np.full(view.size, np.nan)
    for build in np.unique(rails.builds):
        rows = rails.grid[rails.builds == build]
        speeds = np.where(view.up[rows], view.speed_bps[rows], np.nan)
        best = np.fmax.reduce(speeds, axis=1)[:, None]
        expected[rows] = np.minimum(best, median_known(speeds, axis=0))
    expected[0] = np.nan
    at_both_ends: Array = np.fmax(expected, view.far(expected))
    return at_both_ends


def _of_other_hosts(view: FabricView) -> Array:
    """Return the usual speed of each NIC's like, which shows a host whose NICs are all slow.

    They have the same model and leaf, and their hosts have the same number of rails.
    """
    counts, groups = (view.rails.grid > 0).sum(1), defaultdict(list)
    for port, (host, rail) in view.rails.cells.items():
        leaf, model = port.peer.device if port.peer else None, port.info.get("model")
        # An Ethernet switch mixes speeds as a matter of course.
        comparable = model or (leaf and port.link_layer == "infiniband")
        if comparable and view.up[port.row] and view.speed_bps[port.row] > 0:
            groups[leaf or rail, port.link_layer, model, counts[host]].append(port.row)
    expected = np.full(view.size, np.nan)
    for rows in groups.values():
        speeds = Counter(view.speed_bps[rows].tolist())
        usual, count = speeds.most_common(1)[0]
        expected[[row for row in rows if is_rare(speeds[view.speed_bps[row]], count)]] = usual
    at_both_ends: Array = np.fmax(expected, view.far(expected))
    return at_both_ends


def is_sdr(view: FabricView) -> Array:
    """Return the ports that run at 2.5 Gb/s a lane. With no width, they are taken to have four."""
    lanes = np.nan_to_num(np.fmax(view.table.width, view.far(view.table.width)), nan=4)
    at_sdr: Array = view.speed_bps <= SDR_LANE_BPS * lanes
    return at_sdr


def _instead_of_fallbacks(view: FabricView) -> tuple[Array, Array]:
    """Return the fabric's usual speed for links at SDR, and its usual width for those at 1X.

    InfiniBand falls back to these when training fails, so they are faults however many have them.
    """
    links = np.zeros(view.size, bool)
    links[[port.row for port in view.fabric.ports if port.link_layer == "infiniband"]] = True
    links &= view.up
    slow, narrow = links & is_sdr(view), links & (view.table.width == 1)
    sound = links & ~slow & ~narrow
    speed, width = (median_known(of[sound], axis=0) for of in (view.speed_bps, view.table.width))
    return np.where(slow, speed, np.nan), np.where(narrow, width, np.nan)


def _among_rails(view: FabricView, values: Array, is_width: bool) -> Array:
    """Return what each NIC should have, going by the other rails of its host."""
    grid, builds = view.rails.grid, view.rails.builds
    expected = np.full(view.size, np.nan)
    if not grid.size:
        return expected
    cells = values[grid]
    rails = (~np.isnan(cells)).sum(1)
    best = np.fmax.reduce(cells, axis=1)
    at_best = (cells >= SPEED_TOLERANCE * best[:, None]).sum(1)
    lone = np.bincount(builds)[builds] == 1
    agreed = (at_best >= MAJORITY * rails) & ~(lone & is_a_whole_set(at_best))
    usual = np.repeat(np.where(agreed, best, np.nan)[:, None], grid.shape[1], axis=1)
    # A host with few rails has no majority of its own, and needs that of hosts of the same build.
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


def _among_trunks(view: FabricView, values: Array) -> Array:
    """Return what a link between switches should have, where it is the exception on both."""
    table = view.table
    trunk = (table.peer > 0) & ~table.on_host & ~view.far(table.on_host) & ~np.isnan(values)
    expected = np.full(view.size, np.nan)

    @cache
    def trunks(device: Device) -> Array:
        rows = np.array([port.row for port in device.ports])
        own: Array = values[rows[trunk[rows]]]
        return own

    for port in view.ports(trunk & is_slower(values, values[trunk].max(initial=0))):
        if any("role" in end.info for end in port.ends):
            continue
        sides = [trunks(end.device) for end in port.ends]
        faster = [side[is_slower(values[port.row], side)] for side in sides]
        shares = [len(f) / max(1, len(s) - 1) for f, s in zip(faster, sides, strict=True)]
        if min(shares) >= MAJORITY and sum(map(len, faster)) >= ENOUGH_SIBLINGS - 1:
            expected[port.row] = min(np.median(each) for each in faster)
    return expected
