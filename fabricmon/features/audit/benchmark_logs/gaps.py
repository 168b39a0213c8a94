"""Find the signs of a run that left no output of its own, so that the others cannot pass alone."""

import re

from fabricmon.collect.terminal_log import reports_failure, typed_command
from fabricmon.features.audit.benchmark_logs.run import Gap
from fabricmon.util.text import printable

LOG_IS_FULL = "# fabricmon: the log is full"
MAX_GAPS = 100
_LONGEST_SHOWN = 120

_PROGRAM = re.compile(r"\b(?:[a-z_]{3,30}_perf\w{0,10}|ib_[a-z]{4,6}_(?:bw|lat))(?:\s|$)")
_NOT_STARTED = re.compile(
    r"\bssh: |\bsrun: error: |ssh exited with|ib_\w{1,12}: (?:command not found|No such file)"
)
_WARNING = re.compile(r"\bwarn(?:ing)?\b", re.IGNORECASE)
_ERROR = "Errors that belong to no run; delete the line if it is harmless"
_NO_OUTPUT = "Commands that gave no result"
_FULL = "The burn-in gave too much output, and its end was not read; run shorter ones"


class GapFinder:
    """Reads the lines that no benchmark printed."""

    def __init__(self) -> None:
        self._gaps: list[Gap] = []
        self._errors: list[Gap] = []
        self._command: Gap | None = None  # one whose run has not begun

    def take(self, text: str, line: int, *, inside_run: bool) -> None:
        if len(self._gaps) >= MAX_GAPS:
            return
        if text == LOG_IS_FULL:
            self._gaps.append(Gap(_FULL, line))
        elif _PROGRAM.search(typed_command(text)):
            self._command = _gap(_NO_OUTPUT, line, text)
        elif self._command and text.startswith("^C"):
            self._gaps.append(self._command)
            self._command = None
        elif _NOT_STARTED.search(text):
            self._gaps.append(_gap(_ERROR, line, text))
        elif not inside_run and len(self._errors) < MAX_GAPS and _is_error(text):
            self._errors.append(_gap(_ERROR, line, text))

    def take_result(self, *, is_perftest: bool) -> None:
        """Note a benchmark's own line. MPI and UCX log harmless errors before sound results."""
        self._command = None
        if not is_perftest:
            self._errors.clear()

    def finish(self) -> list[Gap]:
        return [*self._gaps, *self._errors, *filter(None, [self._command])]


def _is_error(text: str) -> bool:
    return reports_failure(text) and not _WARNING.search(text)


def _gap(reason: str, line: int, text: str) -> Gap:
    return Gap(reason, line, printable(text[:_LONGEST_SHOWN]))
