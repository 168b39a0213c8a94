"""One run of a benchmark, as its log tells it."""

import math
from dataclasses import dataclass, field

from fabricmon.collect.job_logs import Cause

# Older perftest says MB, but has always divided by 2**20.
_BYTES_IN = {"MB": 2**20, "MiB": 2**20, "Gb": 125e6, "GB": 1e9}


@dataclass(frozen=True, slots=True)
class Point:
    size: int
    value: float  # as the log has it, in the run's unit; out of place, where there are both
    in_place: float | None = None


@dataclass
class Failure:
    """Why a run failed, with the meaning, next step and place where the log tells them."""

    line: int
    text: str
    meaning: str = ""
    next_step: str = ""
    host: str | None = None
    nic: str | None = None


@dataclass(frozen=True)
class Gap:
    """A line which shows that the log lacks a run, or a part of one."""

    reason: str
    line: int
    text: str = ""


@dataclass
class BenchmarkRun:
    source: str
    line: int = field(default=1, compare=False)  # where it starts
    test: str = ""
    unit: str = "GB/s"
    ranks: dict[tuple[int, int], str] = field(default_factory=dict)  # hosts, by group and rank
    gpu: str = ""
    nvlink_only: bool = False  # NCCL said that all ranks share one NVLink domain
    host: str | None = None  # of a perftest run, where the log tells
    adapter: str | None = None
    both_ways: bool = False
    dual_port: bool = False
    loopback: bool = False
    points: list[Point] = field(default_factory=list)
    unread: list[int] = field(default_factory=list)  # the lines of rows that could not be read
    gaps: list[Gap] = field(default_factory=list)  # those of the whole log, in its last run
    wrong: int = 0
    failure: Failure | None = None
    slowed_by: Cause | None = None
    fewest_nics: tuple[int, str] | None = None  # how many NCCL used on a host, and that host
    finished: bool = False

    @property
    def is_perftest(self) -> bool:
        return self.test.startswith("ib_")

    @property
    def hosts(self) -> list[str]:
        return sorted(set(self.ranks.values()))

    @property
    def group(self) -> list[str]:
        """The host of each rank in the first group, whose bandwidth a split run gives."""
        first = min(self.ranks, default=(0, 0))[0]
        return [host for (group, _), host in self.ranks.items() if group == first]

    @property
    def lists_all_ranks(self) -> bool:
        numbers = {rank for _, rank in self.ranks}
        return bool(numbers) and max(numbers) + 1 == len(numbers)

    @property
    def over_tcp(self) -> bool:
        return self.slowed_by is not None and self.slowed_by.kind == "tcp_fallback"

    def bytes_per_second(self, point: Point) -> float | None:
        """Return the bandwidth of a result, or None in a test of latency."""
        scale = _BYTES_IN.get(self.unit.removesuffix("/s"))
        return scale and point.value * scale


def number(word: str) -> float | None:
    """Read a cell of a table, or return None if it is no sensible number."""
    try:
        value = float(word.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) and 0 <= value < 1e15 else None
