"""Run the user's benchmark during a burn-in, show its output, and keep its results."""

import shutil
import subprocess
import sys
import threading
from collections import deque
from functools import partial
from pathlib import PurePath
from typing import IO

from fabricmon.features.audit.benchmark_logs import parse_log, without_debug_lines
from fabricmon.model.errors import InputError

MAX_LINES = 150_000  # the latest ones, which stay within what the daemon takes
LONGEST_LINE = 4096
LONGEST_KEPT = 200
STOP_SECONDS = 10


class BenchmarkProcess:
    def __init__(self, command: list[str]) -> None:
        if not shutil.which(command[0]):
            raise InputError(f"{command[0]}: no such command, or it may not be run")
        # Old nccl-tests don't print the test's name, but their programs bear it.
        program = next((word for word in command if "_perf" in word), command[0])
        self.name = PurePath(program).name[-80:]
        self._command = command
        self._lines: deque[str] = deque(maxlen=MAX_LINES)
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
                if kept := without_debug_lines(line.strip()):
                    self._lines.append(kept[:LONGEST_KEPT])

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
        text = "\n".join(self._lines.copy())
        try:
            parse_log(text, self.name)
        except InputError:
            return None
        return text
