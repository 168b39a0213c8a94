"""Say how much of a job's scope was watched, and what is missing."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from fabricmon.features.explain.scope import Scope
from fabricmon.features.explain.traffic import Change
from fabricmon.util.hostlist import compress
from fabricmon.util.quantities import percent_text
from fabricmon.util.text import counted
from fabricmon.util.times import clock_text

ENOUGH = 0.8  # of all links together
ENOUGH_OF_A_HOST = 0.5


@dataclass
class Watched:
    share: float
    is_enough: bool
    text: str  # what the scope holds
    missing: list[str]


def measure_watched(scopes: list[Scope], stop: Change | None, failed: Collection[str]) -> Watched:
    """Measure the coverage. Hosts that have `failed` are not expected to report."""
    shares, missing, is_enough = [], [], True
    nics = uplinks = switches = 0
    for scope in scopes:
        hosts = [scope.ports[nic].device for nic in scope.nics.tolist()]
        own, up = (
            scope.watched(ids, scope.start, scope.end) for ids in (scope.nics, scope.uplinks)
        )
        shares += [own, up]
        dark = {host for host, share in zip(hosts, own, strict=True) if share < ENOUGH_OF_A_HOST}
        if dark := dark.difference(failed):
            missing.append(f"NICs of {compress(dark)} were watched for under half of the time.")
        if unwatched := np.count_nonzero(up < ENOUGH_OF_A_HOST):
            missing.append(f"{unwatched:,} of {counted(len(up), 'uplink')} were hardly watched.")
        blind = set[str]()
        if stop:
            then = scope.watched(scope.nics, stop.earliest, stop.latest)
            blind = {
                host for host, share in zip(hosts, then, strict=True) if share < ENOUGH_OF_A_HOST
            }
            if blind := blind.difference(failed, dark):
                missing.append(
                    f"NICs of {compress(blind)} were not watched at {clock_text(stop.at)}."
                )
        is_enough &= not (dark or blind)
        seen = {s for s in scope.switches if any(port.observed for port in scope.cables[s])}
        if not seen:
            missing.append("No switch is watched, so a fault there shows only in what NICs count.")
        elif unseen := scope.switches - seen:
            missing.append(f"The switches {compress(unseen)} are not watched.")
        nics, uplinks, switches = nics + len(own), uplinks + len(up), switches + len(seen)
    every = np.concatenate(shares)
    share = float(every.mean()) if len(every) else 0.0
    if share < ENOUGH:
        missing.insert(0, f"The job's links were watched for {percent_text(share, 0)} of the time.")
    parts = [f"{counted(nics, 'NIC')} with {'their cables' if nics != 1 else 'its cable'}"]
    parts += [counted(uplinks, "uplink")] if uplinks else []
    parts += [f"{switches:,} switch{'es' * (switches > 1)}"] if switches else []
    text = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    return Watched(share, is_enough and share >= ENOUGH, text, missing)
