"""Reads an interface's ECN and DCQCN settings, which only NVIDIA's own driver provides."""

from collections import defaultdict
from pathlib import Path

from fabricmon_collectors.host.ports import bond_members
from fabricmon_collectors.host.sysfs import list_names, non_empty, read_attr


def ecn_info(netdev: Path) -> dict[str, str]:
    """Return the settings. A bond's are its members'; where they differ, each value is given."""
    # `roce_np` answers ECN marks with CNPs, and `roce_rp` slows down when it gets one.
    sides = [
        each / "ecn" / side
        for each in bond_members(netdev) or [netdev]
        for side in ("roce_np", "roce_rp")
    ]
    switches = {n: {read_attr(side, f"enable/{n}") for side in sides} for n in range(8)}
    enabled = ",".join(str(n) for n, texts in switches.items() if texts == {"1"})
    parameters: defaultdict[str, set[str]] = defaultdict(set)
    for side in sides:
        for name in list_names(side):
            if text := read_attr(side, name):
                parameters[name].add(text)
    pairs = (f"{name}={'/'.join(sorted(texts))}" for name, texts in sorted(parameters.items()))
    return non_empty(
        ecn_priorities=(enabled or "none") if all(map(all, switches.values())) else "",
        dcqcn=",".join(pairs),
    )
