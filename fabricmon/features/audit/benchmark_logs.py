"""Read the logs of nccl-tests, rccl-tests and perftest. A log may hold many runs."""

import math
import re
from dataclasses import dataclass, field
from pathlib import PurePath

from fabricmon.model.errors import InputError

MAX_ROWS = 200_000
_LONGEST_LINE = 600

_NCCL_HEADER = re.compile(r"#\s*size\s+count\s+type\s.*busbw", re.IGNORECASE)
_PERFTEST_HEADER = re.compile(r"#bytes\s+(#sl\s+)?#iterations\s")
# What mpirun, srun, pdsh, clush or a timestamp puts before each line.
_PREFIX = re.compile(
    r"\[[^\]]{1,40}\](?:<std\w+>)?:?\s|\[[^\]]{1,40}\]<std\w+>:|\d{1,6}:\s"
    r"|(?P<host>[A-Za-z][\w.\-]{0,80}):\s|\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\s"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_RANK = re.compile(r"#\s*Rank\s+(\d{1,7})\s.*?\bon\s+(\S+)\s+device")
_NAMED = re.compile(r"Collective test starting: (\w+?)(?:_perf\w*)?$")
_OUT_OF_BOUNDS = re.compile(r"#\s*Out of bounds values\s*:\s*(\d{1,18})")
_FAILURE = re.compile(r"Test (NCCL|CUDA|HIP) failure|Test failure|Completion with error")
_PERFTEST_TITLE = re.compile(r"(RDMA_Write|RDMA_Read|Send|Atomic)\b(.{0,60}?)(BW|Latency) Test")
_ADAPTER = re.compile(r"\bDevice\s+: (\S+)")
_ADDRESS = re.compile(r"(local|remote) address: LID (\w+)|GID: (\S+)")
_UNIT = re.compile(r"BW average\[(\w+)/sec\]")
# Older perftest says MB, but has always divided by 2**20.
_BYTES_IN = {"MB": 2**20, "MiB": 2**20, "Gb": 125e6, "GB": 1e9}
_COLLECTIVES = (
    *("all_reduce", "all_gather", "reduce_scatter", "alltoallv", "alltoall", "sendrecv"),
    *("broadcast", "hypercube", "scatter", "gather", "reduce"),
)


@dataclass(frozen=True, slots=True)
class Point:
    size: int
    value: float  # as the log has it, in the run's unit; out of place, where there are both
    in_place: float | None = None


@dataclass
class BenchmarkRun:
    source: str
    test: str = ""
    unit: str = "GB/s"
    ranks: dict[int, str] = field(default_factory=dict)  # the host of each
    host: str | None = None  # of a perftest run, where the log tells
    adapter: str | None = None
    both_ways: bool = False
    loopback: bool = False
    points: list[Point] = field(default_factory=list)
    wrong: int = 0
    failure: str | None = None
    finished: bool = False

    @property
    def is_perftest(self) -> bool:
        return self.test.startswith("ib_")

    @property
    def hosts(self) -> list[str]:
        return sorted(set(self.ranks.values()))

    def bytes_per_second(self, point: Point) -> float | None:
        """Return the bandwidth of a result, or None in a test of latency."""
        scale = _BYTES_IN.get(self.unit.removesuffix("/s"))
        return scale and point.value * scale


def is_benchmark_log(text: str) -> bool:
    marks = (_NCCL_HEADER, _PERFTEST_HEADER, re.compile(r"# nThread \d+ nGpus"))
    hints = ("busbw", "#iterations", "nThread")
    return any(hint in text for hint in hints) and any(mark.search(text) for mark in marks)


def without_debug_lines(text: str) -> str:
    """Drop NCCL's debug lines, which are most of a log, before it goes to the daemon."""
    return "\n".join(line for line in text.split("\n") if line and "NCCL INFO" not in line)


def parse_log(text: str, source: str) -> list[BenchmarkRun]:
    readers: dict[str | None, _Reader] = {}
    rows = 0
    for raw in text.split("\n"):
        if "NCCL INFO" in raw and not raw.lstrip()[:1].isdigit():
            continue
        line, host = _COLOUR.sub("", raw[:_LONGEST_LINE]).strip(), None
        if (
            (prefix := _PREFIX.match(line))
            and prefix["host"] != "GID"
            and not _FAILURE.search(line)
        ):
            line, host = line[prefix.end() :].strip(), prefix["host"]
        if host not in readers:
            readers[host] = _Reader(source, host)
        rows += readers[host].take(line)
        if max(rows, len(readers)) > MAX_ROWS:
            raise InputError(f"{source}: past the limit of {MAX_ROWS:,} results")
    runs = [run for reader in readers.values() for run in reader.finish()]
    if not runs:
        raise InputError(f"{source}: holds no result of nccl-tests, rccl-tests or perftest")
    return runs


class _Reader:
    """Parses the lines that one host wrote."""

    def __init__(self, source: str, host: str | None) -> None:
        self._source, self._host = source, host
        self._runs = [BenchmarkRun(source)]
        self._columns: list[str] = []
        self._value_at = 0  # in a row of perftest
        self._addresses: dict[str, set[str]] = {}
        self._side = ""

    def finish(self) -> list[BenchmarkRun]:
        return [
            run for run in self._runs if run.points or (run.failure and (run.ranks or run.test))
        ]

    def _fresh_run(self) -> BenchmarkRun:
        """Return the run that a heading belongs to: a new one, if the last has results."""
        last = self._runs[-1]
        if last.points or last.failure:
            self._runs.append(BenchmarkRun(self._source))
            self._addresses = {}
        return self._runs[-1]

    def take(self, line: str) -> bool:
        """Return whether the line was a result."""
        if line[:1].isdigit() and self._take_row(line.split()):
            return True
        if _FAILURE.search(line):
            self._runs[-1].failure = self._runs[-1].failure or line[:200]
        elif line.startswith("#"):
            self._take_comment(line)
        else:
            self._take_perftest_setup(line)
        return False

    def _take_comment(self, line: str) -> None:
        if match := _RANK.match(line):
            self._fresh_run().ranks[int(match[1])] = match[2]
        elif match := _NAMED.search(line):
            self._fresh_run().test = match[1]
        elif _NCCL_HEADER.match(line):
            self._fresh_run()
            self._columns, self._value_at = line[1:].lower().split(), 0
        elif match := _OUT_OF_BOUNDS.match(line):
            self._runs[-1].wrong = max(self._runs[-1].wrong, int(match[1]))
            self._runs[-1].finished, self._columns = True, []
        elif match := _PERFTEST_HEADER.match(line):
            run, unit = self._runs[-1], _UNIT.search(line)
            run.test = run.test or ("ib_bw" if unit else "ib_lat")
            run.unit, run.host, run.finished = f"{unit[1]}/s" if unit else "us", self._host, True
            after = 3 if unit else 5 if "t_min" in line else 2
            self._columns, self._value_at = [], after + bool(match[1])

    def _take_perftest_setup(self, line: str) -> None:
        if match := _PERFTEST_TITLE.search(line):
            run, verb = self._fresh_run(), match[1].removeprefix("RDMA_").lower()
            run.test = f"ib_{verb}_{'bw' if match[3] == 'BW' else 'lat'}"
            run.both_ways, self._value_at = "Bidirectional" in match[2], 0
        elif match := _ADAPTER.search(line):
            self._runs[-1].adapter = match[1]
        elif match := _ADDRESS.match(line):
            # RoCE has no LIDs, and prints a GID under each address instead.
            self._side = match[1] or self._side
            address = match[3] or match[2]
            if address.strip("0x"):
                self._addresses.setdefault(self._side, set()).add(address)
            local, remote = (self._addresses.get(side) for side in ("local", "remote"))
            self._runs[-1].loopback = bool(local) and local == remote

    def _take_row(self, words: list[str]) -> bool:
        run = self._runs[-1]
        if not (words[0].isdecimal() and len(words) > 3 and words[1].isdecimal()):
            return False
        if self._value_at:
            value = _number(words[self._value_at]) if len(words) > self._value_at else None
            point = None if value is None else Point(int(words[0][:18]), value)
        else:
            point = self._nccl_point(run, words) if self._columns else None
        # The client and the server of one perftest run both print its result.
        if point and not (run.is_perftest and run.points[-1:] == [point]):
            run.points.append(point)
        return point is not None

    def _nccl_point(self, run: BenchmarkRun, words: list[str]) -> Point | None:
        """Parse a row of nccl-tests. Old versions may leave `redop` blank, shifting the rest."""
        columns = self._columns
        reduces = words[3].isalpha() and words[3] != "none"
        if "redop" in columns and not words[3].isalpha():
            columns = [name for name in columns if name != "redop"]
        cells = [(name, _number(word)) for name, word in zip(columns, words, strict=False)]
        bus = [value for name, value in cells if name == "busbw"]
        if len(bus) < columns.count("busbw") or bus[0] is None or not words[2][0].isalpha():
            return None
        run.wrong += sum(int(value or 0) for name, value in cells if name == "#wrong")
        algorithm = next((value for name, value in cells if name == "algbw"), None)
        if algorithm and algorithm >= 1 and not run.test:
            run.test = self._name(bus[0] / algorithm, reduces, len(run.ranks))
        return Point(int(words[0][:18]), bus[0], bus[1] if len(bus) > 1 else None)

    def _name(self, factor: float, reduces: bool, ranks: int) -> str:
        """Infer the test's name, which old versions omit, from the file's name or the ratio."""
        plain = re.sub(r"[^a-z0-9]", "", PurePath(self._source).name.lower()).replace(
            "2all", "toall"
        )
        if named := next((name for name in _COLLECTIVES if name.replace("_", "") in plain), None):
            return named
        if reduces and (
            factor > 1.1 or (ranks == 2 and factor > 0.9 and "root" not in self._columns)
        ):
            return "all_reduce"
        if reduces and factor < 0.99:
            return "reduce_scatter"
        return (
            "all_gather"
            if "redop" not in self._columns and "root" not in self._columns
            else "collective"
        )


def _number(word: str) -> float | None:
    try:
        value = float(word.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) and 0 <= value < 1e15 else None
