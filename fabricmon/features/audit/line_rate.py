"""Work out the bandwidth that a benchmark would show on a full network."""

import re
from collections import Counter

import numpy as np

from fabricmon.fabric.plans.spelling import LooseFinder
from fabricmon.features.audit.benchmark_logs import BenchmarkRun
from fabricmon.features.audit.subject import Subject

_TOLERANCE = 1.03  # for rounded figures, and for links that carry a little more than their name
_NVLINK_RACK = re.compile(r"\bGB[23]00\b")


def usual_nics(
    hosts: list[str], finders: list[tuple[Subject, LooseFinder]]
) -> tuple[float | None, int | None]:
    """Return the usual speed and number of compute NICs in the fabric of these hosts."""
    knowing = [each for each, finder in finders if any(map(finder.device, hosts[:8]))]
    candidates = knowing or [each for each, _ in finders]
    grid = candidates[0].fabric.rails.grid if len(candidates) == 1 else np.zeros(0, int)
    if not grid.size:
        return None, None
    speeds = candidates[0].view.speed_bps[grid[grid > 0]]
    usual = Counter(speeds[speeds > 0].tolist()).most_common(1)
    return usual[0][0] if usual else None, int(np.median((grid > 0).sum(1)))


def nics_at_work(run: BenchmarkRun, nics: int | None) -> float:
    """Return the test's bus bandwidth on a full network, as a multiple of one NIC's speed."""
    if run.is_perftest:
        return (2 if run.both_ways else 1) * (2 if run.dual_port else 1)
    ranks, hosts = len(run.group), len(set(run.group))
    local, on_host = ranks / hosts, len(run.ranks) / len(run.hosts)
    nics_per_rank = min(1, (nics or on_host) / on_host)  # the groups of a split run share them
    if run.test.startswith("alltoall"):  # counted for each rank, with what stays inside its host
        return nics_per_rank * (ranks - 1) / (ranks - local)
    return min(1, nics_per_rank * local) if run.test == "sendrecv" else nics_per_rank * local


def why_no_line_rate(run: BenchmarkRun) -> str | None:
    """Return why a run cannot be held to the line rate, whatever its results."""
    if not (run.is_perftest or run.lists_all_ranks):
        return (
            "Runs whose `Rank` lines are missing, so their hosts are not known; give the whole log"
        )
    if run.loopback or len(set(run.group)) == 1:
        return "Runs within one host, which do not test the fabric; give them a target in GB/s"
    if run.nvlink_only:
        return (
            "Runs within one NVLink domain, which do not test the fabric; set NCCL_MNNVL_ENABLE=0"
        )
    return None


def why_too_fast(run: BenchmarkRun, share: float) -> str | None:
    """Return why a result above the line rate proves nothing of the fabric, if it does not.

    Bus bandwidth is what a ring would have to carry. An all-reduce that adds up within each host or
    in the switches sends less, down to each byte once, and so shows up to twice the line rate.
    """
    if share <= _TOLERANCE:
        return None
    ranks, hosts = len(run.group), len(set(run.group))
    possible = run.test == "all_reduce" and share <= _TOLERANCE * 2 * (ranks - 1) / ranks
    if _NVLINK_RACK.search(run.gpu) or not (possible or run.is_perftest):
        return (
            "Runs faster than their NICs, so NVLink carried the data or the line rate is wrong; "
            "set NCCL_MNNVL_ENABLE=0, or correct `line_rate_gbps` and `nics_per_host`"
        )
    if run.is_perftest:
        return "Runs faster than their NIC; check `line_rate_gbps`, and that they left the host"
    if hosts == 2:
        return (
            "Runs on two hosts that used a tree, whose bus bandwidth is up to twice what the NICs "
            "carried; set NCCL_ALGO=Ring, or use more hosts"
        )
    return None


def may_be_tree(run: BenchmarkRun) -> bool:
    """Return whether a run could reach the line rate with NICs at about half of theirs."""
    return run.test == "all_reduce" and len(set(run.group)) == 2 < len(run.group)
