"""Read the output of nccl-tests and rccl-tests."""

import re
from pathlib import PurePath

from fabricmon.features.audit.benchmark_logs.run import BenchmarkRun, Point, number

HEADING = r"# ?nThread \d+ nGpus|Collective test starting: "
TABLE = re.compile(r"#\s*size\s+count\s+type\s.*busbw", re.IGNORECASE)
_VERSION = re.compile(r"# [nr]ccl-tests version")
_NAMED = re.compile(r"# ?Collective test starting: (\w+?)(?:_perf\w*)?$")
_SETTINGS = re.compile(r"# ?nThread \d+ nGpus")
_COMMAND = re.compile(r"(?<![\w$])([a-z_]{3,30})_perf\w{0,10}(?:\s+[-\\]|$)")
SAME_RANKS = "# fabricmon: the same ranks as before"
RANK = re.compile(
    r"#\s*Rank\s+(\d{1,7})\s+(?:Group\s+(\d{1,7})\s)?.*?\bon\s+(\S+)\s+device(?:.*?\] (.*))?"
)
_OUT_OF_BOUNDS = re.compile(r"#\s*Out of bounds values\s*:\s*(\d{1,18})")
_ROW_START = re.compile(r"\d{1,18}\s+\d{1,18}\s+[a-z]")
_FIGURES = re.compile(r"(?<!\S)\d+[.,]\d+\s+\d+[.,]\d+\s+(?:\d|N/A)")  # algbw, busbw and errors
# A count has no leading zero, so more digits belong to the text that ran into it.
_CELL = re.compile(r"N/A|-1|0(?![.,]\d|e[-+]\d)|\d+(?:[.,]\d+)?(?:e[-+]\d+)?")
_MIN_PART = 3  # cells: the time and both bandwidths are printed together
_COLLECTIVES = (
    *("all_reduce", "all_gather", "reduce_scatter", "alltoallv", "alltoall", "sendrecv"),
    *("broadcast", "hypercube", "scatter", "gather", "reduce"),
)


class NcclTestsReader:
    """Reads the lines of one writer, and adds its runs to a list."""

    def __init__(self, source: str, runs: list[BenchmarkRun]) -> None:
        self._source, self._runs = source, runs
        self._run: BenchmarkRun | None = None
        self._listed: BenchmarkRun | None = None  # the last run that listed its ranks
        self._stage = 0  # how far the run's headings have come
        self._commands: set[str] = set()  # the tests that were named since the last run began
        self._columns: list[str] = []
        self._cells: list[str] = []  # of a row that has not ended
        self._row_line = 0

    def take(self, text: str, line: int) -> bool:
        """Return whether the line was one of the test's own."""
        if text[:1].isdigit():
            return self._take_row(text, line)
        if text.startswith("#") and self._take_comment(text, line):
            return True
        if "_perf" in text and len(self._commands) < 2:
            self._commands.update(_COMMAND.findall(text))
        return False

    def end_row(self) -> None:
        """Give up on a row that has not ended."""
        if self._cells and self._run:
            self._run.unread.append(self._row_line)
        self._cells = []

    def _enter(self, stage: int, line: int, *, repeats: bool = False) -> BenchmarkRun:
        """Return the run of a heading. One that is out of their usual order starts a new run."""
        if self._run is None or stage < self._stage or (stage == self._stage and not repeats):
            self.end_row()
            self._run, self._columns = BenchmarkRun(self._source, line), []
            # Of several commands, as in a script, none is known to be this run's.
            self._run.test = self._commands.pop() if len(self._commands) == 1 else ""
            self._commands.clear()
            self._runs.append(self._run)
        self._stage = stage
        return self._run

    def _take_comment(self, text: str, line: int) -> bool:
        if _VERSION.match(text):
            self._enter(1, line)
        elif match := _NAMED.match(text):
            self._enter(2, line).test = match[1]
        elif _SETTINGS.match(text):
            self._enter(3, line)
        elif match := RANK.match(text):
            rank = int(match[2] or 0), int(match[1])
            run = self._enter(4, line, repeats=not (self._run and rank in self._run.ranks))
            run.ranks[rank], run.gpu = match[3], match[4] or ""
            self._listed = run
        elif text == SAME_RANKS and self._listed:
            run = self._enter(4, line)
            run.ranks, run.gpu = self._listed.ranks, self._listed.gpu
        elif TABLE.match(text):
            self._enter(5, line)
            self._columns = text[1:].lower().split()
        elif match := _OUT_OF_BOUNDS.match(text):
            self.end_row()
            run = self._enter(6, line)
            run.wrong, run.finished, self._columns = max(run.wrong, int(match[1])), True, []
        else:
            return False
        return True

    def _take_row(self, text: str, line: int) -> bool:
        """Read a row or a part of one. Each part is printed apart, so debug lines split rows."""
        words = text.split()
        if _ROW_START.match(text) and (self._columns or _FIGURES.search(text)):
            self.end_row()
            names = 4 if words[3:] and words[3].isalpha() else 3
            self._cells, self._row_line = words[:names] + _leading_cells(words[names:]), line
            if not self._columns:  # its table's header is lost
                self._enter(5, line, repeats=True).unread.append(line)
                self._cells = []
        elif self._cells and len(cells := _leading_cells(words)) >= _MIN_PART:
            self._cells += cells
        elif self._columns and self._run and _FIGURES.search(text):
            self._run.unread.append(line)
        else:
            return False
        if self._cells and self._run:
            self._read_cells(self._run)
        return True

    def _read_cells(self, run: BenchmarkRun) -> None:
        """Add the row's result, once it is whole. Old versions may leave `redop` blank."""
        words, columns = self._cells, [name for name in self._columns if name != "timestamp"]
        operation = words[3] if words[3:] and words[3].isalpha() else None
        if not operation:
            columns = [name for name in columns if name != "redop"]
        last = max(
            at for at, name in enumerate(columns) if name in ("#wrong", "error") or "busbw" in name
        )
        if len(words) <= last:
            return
        cells = [(name, number(word)) for name, word in zip(columns, words, strict=False)]
        bus = [value for name, value in cells if name == "busbw"]
        if not bus or bus[0] is None:
            self.end_row()
            return
        run.wrong += sum(int(value or 0) for name, value in cells if name == "#wrong")
        run.points.append(Point(int(words[0]), bus[0], bus[1] if len(bus) > 1 else None))
        algorithm = next((value for name, value in cells if name == "algbw"), None)
        if algorithm and algorithm >= 1 and not run.test:
            run.test = self._name(bus[0] / algorithm, operation not in (None, "none"), run)
        self._cells = []

    def _name(self, factor: float, reduces: bool, run: BenchmarkRun) -> str:
        """Infer the test's name, which old versions omit, from the file's name or the ratio."""
        plain = re.sub(r"[^a-z0-9]", "", PurePath(self._source).name.lower())
        plain = plain.replace("2all", "toall")
        if named := next((name for name in _COLLECTIVES if name.replace("_", "") in plain), None):
            return named
        has_root = "root" in self._columns
        if reduces and (factor > 1.1 or (len(run.group) == 2 and factor > 0.9 and not has_root)):
            return "all_reduce"
        if reduces and factor < 0.99:
            return "reduce_scatter"
        return "collective" if has_root or "redop" in self._columns else "all_gather"


def _leading_cells(words: list[str]) -> list[str]:
    """Return the numbers at the start of a line, up to other text that ran into them."""
    cells = []
    for word in words:
        if cell := _CELL.match(word):
            cells.append(cell[0])
        if not cell or cell[0] != word:
            break
    return cells
