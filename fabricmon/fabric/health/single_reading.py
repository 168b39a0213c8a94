"""A link's health from a single reading, for `inspect`, `snapshot` and `check`.

One reading has no past, so other evidence stands in for it. The limits are the same.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from fabricmon.fabric.health.limits import Fec, find_fec, is_rare, is_slower
from fabricmon.fabric.reported_ports import ReportedPort
from fabricmon.model.signals import DARK_DBM
from fabricmon.util.group_by import group_by
from fabricmon.util.text import link_text

RARE_WIDTH_SHARE = 0.1


def link_state(end: ReportedPort) -> str | None:
    """Return the state of a port's link, by the names of `state.STATE_NAMES`.

    Most switches have spare ports, so one that is down and names no far end is `unused`.
    """
    if end.port.state != "down":
        return end.port.state
    if end.far_end and end.far_end.port.state == "admin_down":
        return "admin_down"
    return "down" if end.kind == "host" or end.port.peer else "unused"


def unused_ports(ends: Sequence[ReportedPort]) -> set[ReportedPort]:
    """Return the ports that are down, but probably not meant to be up.

    Many hosts use only one port of each dual-port card. So a NIC counts if the same port is down on
    every such card of its host, and none of those shows any sign of use.
    """
    unused = {end for end in ends if link_state(end) == "unused"}
    unused |= {e for e in ends if e.port.info.get("role") == "virtual" and _was_never_used(e)}
    nics = [end for end in ends if end.kind == "host" and "role" not in end.port.info]
    cards = [card for card in group_by(nics, _card).values() if len(card) > 1]
    for alike in group_by(cards, _kind_of_card).values():
        if len(alike) > 1 and all(any(end.port.state == "up" for end in card) for card in alike):
            for same_port in zip(*alike, strict=True):
                if all(map(_was_never_used, same_port)):
                    unused.update(same_port)
    return unused


def _card(end: ReportedPort) -> tuple[str, ...]:
    info, adapter = end.port.info, end.port.name.partition("/")[0]
    slot = str(info.get("pci_address", "")).rpartition(".")[0]
    return end.fabric, end.device, slot or str(info.get("system_guid", adapter))


def _kind_of_card(card: Sequence[ReportedPort]) -> tuple[object, ...]:
    return card[0].fabric, card[0].device, str(card[0].port.info.get("model")), len(card)


def _was_never_used(end: ReportedPort) -> bool:
    port = end.port
    carried = port.values.get("rx_packets") or port.values.get("rx_bytes")
    return port.state == "down" and not (carried or port.peer or "physical_link" in port.info)


def link_fec(end: ReportedPort) -> Fec:
    reported = (str(each.port.info.get("fec")) for each in (end, end.far_end) if each)
    return find_fec(reported, end.port.speed_bps or math.nan, end.port.width or math.nan)


def lanes_in_use(end: ReportedPort, signal: str) -> dict[str, float]:
    """Return an optic signal's values by lane, without the unused half of a split port.

    A link that works needs all of its lanes. So if some are lit, the dark ones are not its own.
    """
    lanes, off = end.lanes(signal), DARK_DBM if signal.endswith("_dbm") else 0
    lit = {lane: value for lane, value in lanes.items() if value > off}
    return lit if lit and end.port.state in ("up", "init") else lanes


def slow_links(ends: Sequence[ReportedPort]) -> dict[ReportedPort, str]:
    """Return both ends of each link that is slower than comparable ones, with the reason."""
    linked = [e for e in ends if e.port.state in ("up", "init") and "role" not in e.port.info]
    slow = _narrow_links(linked) | _slower_than_siblings(linked)
    for end in linked:
        if best := end.port.info.get("could_be"):
            slow[end] = f"runs at {link_text(end.port)}; both ends support {best}"
    for end in list(slow):
        if (far := end.far_end) and far.port.state in ("up", "init"):
            slow.setdefault(far, f"runs at {link_text(end.port)}, which is slow for {end.device}")
    return slow


def _narrow_links(ends: Sequence[ReportedPort]) -> dict[ReportedPort, str]:
    """Return the 1X links, and the 2X links unless there are enough of them to be by design."""
    infiniband = [end for end in ends if end.port.link_layer == "infiniband"]
    widths = Counter(end.port.width for end in infiniband)
    rare = widths[2] <= RARE_WIDTH_SHARE * widths[4]
    return {
        end: f"runs at {link_text(end.port)}; links are usually 4X"
        for end in infiniband
        if end.port.width == 1 or (end.port.width == 2 and rare)
    }


def _slower_than_siblings(ends: Sequence[ReportedPort]) -> dict[ReportedPort, str]:
    groups: defaultdict[object, list[ReportedPort]] = defaultdict(list)
    for end in ends:
        # An Ethernet switch mixes speeds as a matter of course.
        if end.port.speed_bps and (end.kind == "host" or end.port.link_layer == "infiniband"):
            key = (end.fabric, end.device, end.port.link_layer, str(end.port.info.get("model")))
            groups[key].append(end)
    slow = {}
    for siblings in groups.values():
        speeds = Counter(end.port.speed_bps or 0.0 for end in siblings)
        usual, count = speeds.most_common(1)[0]
        for end in siblings:
            speed = end.port.speed_bps or 0.0
            if is_slower(speed, usual) and is_rare(speeds[speed], count):
                slow[end] = (
                    f"runs at {link_text(end.port)}; "
                    f"{count} other ports of this {end.kind} run at {usual / 1e9:g}G"
                )
    return slow
