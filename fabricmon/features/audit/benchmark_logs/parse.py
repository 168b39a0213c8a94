"""Split a benchmark's log into runs, and give each the errors and causes that stand in it."""

import re

from fabricmon.collect.job_logs import JobLog, LogError, read_job_lines
from fabricmon.collect.job_logs.prefixes import parse_line
from fabricmon.collect.job_logs.scan import matters
from fabricmon.features.audit.benchmark_logs import nccl_tests, perftest
from fabricmon.features.audit.benchmark_logs.gaps import GapFinder
from fabricmon.features.audit.benchmark_logs.run import BenchmarkRun, Failure
from fabricmon.model.errors import InputError
from fabricmon.util.text import printable

MAX_ROWS = 200_000
MAX_RUNS = 50_000
LONGEST_LINE = 600
_LONGEST_FAILURE = 200

_TEST_FAILURE = r"Test (?:NCCL |CUDA |HIP )?failure|Test timeout \("
# The test's own failures, and those of a launcher that could not start it or saw it die.
_FAILURE = re.compile(
    rf"{_TEST_FAILURE}|Avg bus bandwidth.*FAILED|error while loading shared libraries"
    r"|(?:mpirun|mpiexec|prterun|ORTE) (?:was unable to|detected that|noticed that|has lost)"
    r"|Exited with exit code|Segmentation fault|_perf: (?:command not found|No such file)"
)
_HEADING = re.compile(f"{nccl_tests.HEADING}|{perftest.TITLE.pattern}")
# Each pattern is tried only if its plain hint is there, which is much faster to find.
_MARKS = [
    ("busbw", nccl_tests.TABLE),
    ("nThread", _HEADING),
    ("Collective test", _HEADING),
    ("Test ", re.compile(_TEST_FAILURE)),
    ("#iterations", perftest.TABLE),
    (" Test", perftest.TITLE),
    (perftest.WAITING, re.compile("")),
    ("Unable to ", perftest.FAILURE),
    ("Couldn't ", perftest.FAILURE),
]
# A launcher's prefix is known by the digit in a host's name. Before a table, any name is one.
_PLAIN_HOST = re.compile(r"([a-z][a-z._-]{0,80}):(?:\s+|$)")
_ROW_PART = re.compile(r"\d {2,}\S+ {2,}\S")


def is_benchmark_log(text: str) -> bool:
    return any(hint in text and mark.search(text) for hint, mark in _MARKS)


def without_debug_lines(text: str) -> str:
    """Blank the debug lines that tell nothing, which are most of a log, for sending it."""
    return "\n".join("" if is_noise(line) else line for line in text.split("\n"))


def is_noise(line: str) -> bool:
    """Return whether this is a debug line that tells nothing of a result or a cause."""
    at = line.find("NCCL INFO", 0, LONGEST_LINE)
    return at >= 0 and not (_ROW_PART.search(line, 0, at) or matters(line))


def parse_log(text: str, source: str) -> list[BenchmarkRun]:
    """Return every run that began, whether or not it gave a result."""
    log = _Log(source)
    for number, line in enumerate(text.split("\n"), 1):
        if line and not is_noise(line):
            log.take(line[:LONGEST_LINE], number)
    if not (runs := log.finish()):
        raise InputError(f"{source}: holds no result of nccl-tests, rccl-tests or perftest")
    return runs


class _Writer:
    """The runs of one host or task, whose lines may be mixed with those of others."""

    def __init__(self, source: str, host: str | None) -> None:
        self.runs: list[BenchmarkRun] = []
        self.nccl_tests = nccl_tests.NcclTestsReader(source, self.runs)
        self.perftest = perftest.PerftestReader(source, host, self.runs)


class _Log:
    """Hands each line to its writer, and keeps the messages of NCCL and launchers for each run."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._writers: dict[str | None, _Writer] = {}
        self._latest: BenchmarkRun | None = None
        self._messages: dict[int, list[tuple[int, str]]] = {}  # by the run's first line
        self._early: list[tuple[int, str]] = []  # for the next run
        self._gaps = GapFinder()
        self._rows = 0

    def take(self, raw: str, number: int) -> None:
        line = parse_line(raw, 0)
        text, task, host = line.text, line.task, line.launcher_host
        if not task and (plain := _PLAIN_HOST.match(text)):
            text, task, host = text[plain.end() :], plain[1], plain[1]
        if task not in self._writers:
            self._writers[task] = _Writer(self._source, host)
        writer = self._writers[task]
        own = writer.nccl_tests.take(text, number) or writer.perftest.take(text, number)
        if writer.runs and writer.runs[-1].line == number:
            self._latest = writer.runs[-1]
            self._messages[number], self._early = self._early, []
        self._rows += own and text[:1].isdigit()
        if self._rows > MAX_ROWS:
            raise InputError(f"{self._source}: past the limit of {MAX_ROWS:,} results")
        if max(len(self._messages), len(self._writers)) > MAX_RUNS:
            raise InputError(f"{self._source}: past the limit of {MAX_RUNS:,} runs or writers")
        # Only the first rank prints the table, so the other ranks have no run of their own.
        run = writer.runs[-1] if writer.runs else self._latest
        if not own and _FAILURE.search(text):
            if run is None:
                run = self._latest = BenchmarkRun(self._source, number)
                writer.runs.append(run)
                self._messages[number], self._early = self._early, []
            run.failure = run.failure or Failure(number, line.text)
        if own and run:
            self._gaps.take_result(is_perftest=run.is_perftest)
        elif not line.level:
            self._gaps.take(line.text, number, inside_run=bool(run and not run.finished))
        if matters(raw):
            # Other ranks may set up before the first one prints its heading.
            early = run is None or (run.finished and line.level == "INFO")
            (self._early if early or run is None else self._messages[run.line]).append(
                (number, raw)
            )

    def finish(self) -> list[BenchmarkRun]:
        if self._latest:
            self._messages[self._latest.line] += self._early
        for writer in self._writers.values():
            writer.nccl_tests.end_row()
            writer.perftest.finish()
        runs = [run for writer in self._writers.values() for run in writer.runs]
        for run in runs:
            if not run.is_perftest and (messages := self._messages[run.line]):
                _diagnose(run, read_job_lines(messages, self._source))
            if run.failure:
                run.failure.text = printable(run.failure.text[:_LONGEST_FAILURE])
        if runs and not any(run.failure for run in runs):  # a failure brings many more errors
            runs[-1].gaps = self._gaps.finish()
        return runs


def _diagnose(run: BenchmarkRun, log: JobLog) -> None:
    run.nvlink_only = log.nvlink_only
    listed = ((len(host.nics), name) for name, host in log.hosts.items() if host.nics)
    run.fewest_nics = min(listed, default=None)
    run.slowed_by = next((cause for cause in log.causes if cause.effect == "slow"), None)
    # Ranks close their connections at a normal end too, and a user may cancel a sound run.
    others = (each for each in log.errors if not run.finished and each.kind != "cancelled")
    error = log.first_error or (None if run.failure else next(others, None))
    if error is None:
        return
    meaning, step = error.meaning + _peer(error), error.next_step
    if cause := next((each for each in log.causes if each.effect == "failed"), None):
        meaning += "" if cause.summary in meaning else f" {cause.summary}"
        step = (
            cause.next_step
            if cause.certain or cause.next_step == step
            else f"{cause.next_step} {step}"
        )
    run.failure = Failure(error.line, error.text, meaning, step, error.host, error.nic)


def _peer(error: LogError) -> str:
    if not (peer := error.peer):
        return ""
    name = " ".join(filter(None, (peer.host or peer.address, peer.nic))) or "unnamed"
    return f" The peer is {name}" + (f", with the GID {peer.gid}." if peer.gid else ".")
