"""The command's side of a burn-in: wait for its end, run its benchmark, and show progress."""

import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import IO, Any

from fabricmon.features.audit.benchmark_logs import BurnInLog, parse_log
from fabricmon.model.errors import InputError
from fabricmon.util.errors import RunError

LONGEST_LINE = 4096
STOP_SECONDS = 10
TICK_SECONDS = 0.2
_PROGRESS = (
    "{loaded_ports:,} of {ports:,} ports under load; "
    "drops {drops:,}, errors {errors:,}, new alerts {alerts:,}"
)


class BenchmarkProcess:
    def __init__(self, command: list[str]) -> None:
        if not shutil.which(command[0]):
            raise InputError(f"{command[0]}: no such command, or it may not be run")
        # Old nccl-tests don't print the test's name, but their programs bear it.
        program = next((word for word in command if "_perf" in word), command[0])
        self.name = PurePath(program).name[-80:]
        self._command = command
        self._log = BurnInLog()
        self._process: subprocess.Popen[bytes] | None = None
        self._reader = threading.Thread()

    def start(self) -> None:
        try:
            self._process = subprocess.Popen(
                self._command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        except OSError as error:
            raise InputError(f"{self._command[0]}: {error.strerror}") from None
        self._reader = threading.Thread(target=self._read, args=[self._process.stdout], daemon=True)
        self._reader.start()

    def _read(self, stream: IO[bytes]) -> None:
        """Copy the output to standard error, as standard output is for the report."""
        with stream:
            for raw in iter(partial(stream.readline, LONGEST_LINE), b""):
                line = raw.decode(errors="replace")
                sys.stderr.write(line)
                self._log.add(line.strip())

    @property
    def status(self) -> int | None:
        status = self._process.poll() if self._process else None
        if status is not None:
            self._reader.join(STOP_SECONDS)  # a child that it left behind may hold the pipe
        return status

    def stop(self) -> None:
        if self._process and self._process.poll() is None:
            self._process.terminate()
            try:
                self._process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.kill()
            self._reader.join(STOP_SECONDS)

    def benchmark_log(self) -> str | None:
        """Return the output, or None if it is not from a benchmark that fabricmon reads."""
        text = self._log.text()
        try:
            parse_log(text, self.name)
        except InputError:
            return None
        return text


class BurnInTimer:
    """Waits for `seconds` to pass, or for Ctrl-C, and shows the daemon's progress meanwhile."""

    def __init__(
        self,
        seconds: float | None,
        get_progress: Callable[[], dict[str, Any] | None],
        say: Callable[[str], None],
    ) -> None:
        self._seconds, self._get_progress, self._say = seconds, get_progress, say
        self._began = self._next_shown = time.monotonic()
        self._interval = 1.0  # between readings, until the daemon says

    def run(self, benchmark: BenchmarkProcess | None) -> str | None:
        """Repeat the benchmark, if any, until the time is up. Return how it failed, if it did."""
        try:
            if benchmark:
                return self._repeat(benchmark)
            self._wait(self._is_over)
        except KeyboardInterrupt:
            self._say("Ending early")
        finally:
            if benchmark:
                benchmark.stop()
        return None

    def _repeat(self, benchmark: BenchmarkProcess) -> str | None:
        while True:
            benchmark.start()
            self._wait(lambda: benchmark.status is not None)
            if benchmark.status or self._seconds is None or self._is_over():
                break
        # The last seconds of the load are in readings that are still to come.
        self._show()
        settled = time.monotonic() + self._interval
        self._wait(lambda: time.monotonic() >= settled)
        return f"the command failed with status {benchmark.status}" if benchmark.status else None

    def _is_over(self) -> bool:
        return self._seconds is not None and time.monotonic() - self._began >= self._seconds

    def _wait(self, done: Callable[[], bool]) -> None:
        while not done():
            if time.monotonic() >= self._next_shown:
                self._show()
            time.sleep(TICK_SECONDS)

    def _show(self) -> None:
        """Show the progress, less and less often, so that a burn-in of days stays readable."""
        elapsed = time.monotonic() - self._began
        try:
            progress = self._get_progress()
            self._interval = progress["interval"] if progress else self._interval
            text = _PROGRESS.format(**progress) if progress else "no progress is known"
        except RunError as error:  # the daemon may be restarting, which the burn-in outlasts
            text = str(error)
        total = f" of {clock_text(self._seconds)}" if self._seconds else ""
        self._say(f"{clock_text(elapsed)}{total}: {text}")
        self._next_shown = time.monotonic() + min(max(self._interval, 1, elapsed / 10), 600)


def clock_text(seconds: float) -> str:
    whole = int(seconds)
    return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}"
