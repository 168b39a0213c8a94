"""Read the output of perftest: `ib_write_bw`, `ib_read_lat` and the like."""

import re

from fabricmon.collect.job_logs.causes import GID_STEP
from fabricmon.collect.job_logs.messages import KINDS, status_kind, status_meaning
from fabricmon.features.audit.benchmark_logs.run import BenchmarkRun, Failure, Point, number

TITLE = re.compile(r"(RDMA_Write|RDMA_Read|Send|Atomic)(?:_imm)?\b(.{0,60}?)(BW|Latency) Test")
TABLE = re.compile(r"#bytes\s+(#sl\s+)?#iterations\s")
WAITING = "* Waiting for client to connect"
_ADAPTER = re.compile(r"\bDevice\s+: (\S+)")
_DUAL_PORT = re.compile(r"Dual-port\s+: ON")
_ADDRESS = re.compile(r"(local|remote) address: LID (\w+)|GID: (\S+)")
_UNIT = re.compile(r"BW average\[(\w+)/sec\]")
_ROW = re.compile(r"\d{1,18}\s+\d+\s.*(?:\d[.,]\d|nan|inf)")
_STATUS = re.compile(r"Failed status(?: |-.{0,60}\()(\d{1,3})")
_MISSING_NIC = re.compile(r"IB device (\S+) not found")
_NO_NIC = "Check the NIC's name with `ibv_devinfo`, and that its port is active."
_NO_SERVER = "Check that the other end was running, and that its TCP port can be reached."
_SET_GID = f"{GID_STEP} Give it with `-x`."
# Each gives the pattern, what it means, the next step, and whether it comes before any result.
_FAILURES = [
    (re.compile(pattern), meaning, step, at_start)
    for pattern, meaning, step, at_start in (
        (
            rf"{_MISSING_NIC.pattern}|Unable to find the Infiniband/RoCE device"
            r"|Did not detect devices|Couldn't get context for the device",
            "The NIC could not be opened.",
            _NO_NIC,
            True,
        ),
        (r"Port number \d+ state is ", "The NIC's port is not active.", _NO_NIC, True),
        (
            r"Couldn't (?:connect to \S+:\d|listen to port)|Unable to init the socket connection",
            "The client and the server did not meet.",
            _NO_SERVER,
            True,
        ),
        (
            r"Found Incompatibility issue with GID types",
            "One end used an IPv4 GID and the other an IPv6 GID.",
            _SET_GID,
            True,
        ),
        (
            r"Failed to modify QP|Unable to Connect the HCA|Unexpected CM event|times ADDR_ERROR"
            r"|Unable to perform rdma_(?:client|server)|Unable to create RDMA_CM resources",
            KINDS["connect_failed"].meaning,
            KINDS["connect_failed"].next_step,
            True,
        ),
        (
            r"Couldn't (?:allocate MR|create IB resources)|failed to create mr",
            KINDS["memory_registration"].meaning,
            KINDS["memory_registration"].next_step,
            True,
        ),
        (r"Parser function exited with Error", "Its options were refused.", "Correct them.", True),
        (
            r"Completion with error|Failed to complete run_iter|Did not get Message for"
            r"|Error occurred while running infinitely|Failed to exchange|Failed to negotiate"
            r"|Unable to (?:read|write) (?:from|to) socket|is below \w+ limit",
            "",
            "Read the other end's output, and the kernel's log on both hosts.",
            False,
        ),
    )
]
FAILURE = re.compile("|".join(pattern.pattern for pattern, *_ in _FAILURES))


class PerftestReader:
    """Reads the lines of one writer, and adds its runs to a list."""

    def __init__(self, source: str, host: str | None, runs: list[BenchmarkRun]) -> None:
        self._source, self._host, self._runs = source, host, runs
        self._run: BenchmarkRun | None = None
        self._waiting: list[int] = []  # the lines of servers that no client has reached
        # Runs with only a title. Each is hung, or the other end of the next, if both print a table.
        self._bare: list[BenchmarkRun] = []
        self._other_ends: set[int] = set()
        self._addresses: dict[str, set[str]] = {}
        self._side = ""
        self._zero_gid = False
        self._value_at = 0  # in a row
        self._both_ends = False  # each result is printed twice
        self._echo: Point | None = None
        self._half = False  # the next row is one direction of the result before it

    def take(self, text: str, line: int) -> bool:
        """Return whether the line was one of the test's own."""
        if text[:1].isdigit():
            return self._take_row(text, line)
        if match := TABLE.match(text):
            self._take_table(match, line)
        elif match := TITLE.search(text):
            self._take_title(match, line)
        elif text.startswith(WAITING):
            self._waiting.append(line)
        elif FAILURE.search(text):
            self._take_failure(text, line)
        else:
            return self._run is not None and self._take_detail(self._run, text)
        return True

    def finish(self) -> None:
        """Add the servers that no client reached, and drop the other ends of runs."""
        for line in self._waiting:
            self._start(line)
        self._runs[:] = [run for run in self._runs if id(run) not in self._other_ends]

    def _start(self, line: int) -> BenchmarkRun:
        self._run = BenchmarkRun(self._source, line, "ib_test", host=self._host)
        self._runs.append(self._run)
        self._addresses, self._value_at, self._echo = {}, 0, None
        self._zero_gid = self._both_ends = self._half = False
        return self._run

    def _take_title(self, title: re.Match[str], line: int) -> None:
        last = self._run
        if last and not (self._addresses or self._value_at or last.failure):
            self._bare.append(last)
        else:
            self._bare = []
        del self._waiting[-1:]
        run, verb = self._start(line), title[1].removeprefix("RDMA_").lower()
        run.test = f"ib_{verb}_{'bw' if title[3] == 'BW' else 'lat'}"
        run.both_ways = "Bidirectional" in title[2]

    def _take_table(self, header: re.Match[str], line: int) -> None:
        if self._half:
            return
        run, unit = self._run or self._start(line), _UNIT.search(header.string)
        if self._value_at and self._bare:
            self._other_ends.add(id(self._bare.pop()))
            self._both_ends = True
        if run.test == "ib_test":
            run.test = "ib_bw" if unit else "ib_lat"
        run.unit = f"{unit[1]}/s" if unit else "us"
        run.finished = self._both_ends and run.finished
        self._value_at = (3 if unit else 5 if "t_min" in header.string else 2) + bool(header[1])

    def _take_detail(self, run: BenchmarkRun, text: str) -> bool:
        if match := _ADAPTER.search(text):
            run.adapter, run.dual_port = match[1], bool(_DUAL_PORT.search(text))
        elif match := _ADDRESS.match(text):
            # RoCE has no LIDs, and prints a GID under each address instead.
            self._side = match[1] or self._side
            address, known = match[3] or match[2], self._addresses.setdefault(self._side, set())
            if address.strip("0x:"):
                known.add(address)
            elif match[3]:
                self._zero_gid = True
            run.loopback = bool(known) and self._addresses.get("local") == self._addresses.get(
                "remote"
            )
        elif text.startswith(("Local results:", "Remote results:")):
            self._half = True
        elif (match := _STATUS.match(text)) and run.failure and not run.failure.meaning:
            run.failure.meaning = status_meaning(status := int(match[1]))
            run.failure.next_step = KINDS[status_kind(status)].next_step
        else:
            return False
        return True

    def _take_failure(self, text: str, line: int) -> None:
        _, meaning, step, at_start = next(each for each in _FAILURES if each[0].search(text))
        run, missing = self._run, _MISSING_NIC.search(text)
        nic = missing[1] if missing else None
        # A run that fails to start may print no title.
        if run is None or (at_start and run.points) or (nic and nic != run.adapter):
            run = self._start(line)
            run.adapter = nic
        if self._zero_gid and not run.points:
            meaning = "It could not connect: a GID is all zeros, so the GID index names no address."
            step = _SET_GID
        run.failure = run.failure or Failure(line, text, meaning, step)

    def _take_row(self, text: str, line: int) -> bool:
        run, words = self._run, text.split()
        if not (run and _ROW.match(text)):
            return False
        if self._half:
            self._half = False
        elif (
            not 0 < self._value_at < len(words) or (value := number(words[self._value_at])) is None
        ):
            run.unread.append(line)
        elif (point := Point(int(words[0]), value)) == self._echo:
            self._echo = None
        else:
            run.points.append(point)
            run.finished, self._echo = True, point if self._both_ends else None
        return True
