"""Keep the output of a burn-in's benchmark small enough to send to the daemon."""

from fabricmon.features.audit.benchmark_logs.gaps import LOG_IS_FULL
from fabricmon.features.audit.benchmark_logs.nccl_tests import RANK, SAME_RANKS
from fabricmon.features.audit.benchmark_logs.parse import is_noise

MAX_LINES = 150_000
MAX_CHARACTERS = 30_000_000


class BurnInLog:
    """Collects lines up to the limits, and then says that the rest is lost.

    Each run lists all of its ranks, which is most of the log of a large cluster. So a list that
    repeats the one before is replaced by one line.
    """

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._characters = 0
        self._is_full = False
        self._rank_lines: list[str] = []  # of a list that has not ended
        self._last_ranks: list[tuple[str, ...]] = []

    def add(self, line: str) -> None:
        if self._is_full or not line or is_noise(line):
            return
        if RANK.search(line) and len(self._rank_lines) < MAX_LINES:
            self._rank_lines.append(line)
            return
        if self._rank_lines and "#" in line:
            self._end_ranks()
        self._keep(line)

    def text(self) -> str:
        return "\n".join([*self._lines, LOG_IS_FULL] if self._is_full else self._lines)

    def _end_ranks(self) -> None:
        lines, self._rank_lines = self._rank_lines, []
        ranks = [match.groups() for match in map(RANK.search, lines) if match]
        if ranks == self._last_ranks:
            lines = [lines[0].partition("#")[0] + SAME_RANKS]  # after its launcher's prefix
        self._last_ranks = ranks
        for line in lines:
            self._keep(line)

    def _keep(self, line: str) -> None:
        self._characters += len(line)
        self._is_full |= len(self._lines) >= MAX_LINES or self._characters > MAX_CHARACTERS
        if not self._is_full:
            self._lines.append(line)
