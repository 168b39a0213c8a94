"""Read the logs of one job as a stream, and put together what they say."""

import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from fabricmon.collect.job_logs.causes import find_causes
from fabricmon.collect.job_logs.clock import Clock
from fabricmon.collect.job_logs.diagnosis import first_real_error, in_order
from fabricmon.collect.job_logs.errors import ErrorList
from fabricmon.collect.job_logs.inventory import Inventory
from fabricmon.collect.job_logs.prefixes import ISO_TIME, iso_time
from fabricmon.collect.job_logs.result import JobLog
from fabricmon.collect.job_logs.scan import marked_lines, read_blocks
from fabricmon.model.errors import InputError
from fabricmon.util.files import DamagedFileError
from fabricmon.util.text import counted

_SLURM_FILE = re.compile(r"slurm-(\d+(?:_\d+)?)\.")
_CANCELLED_AT = re.compile(rf"CANCELLED AT ({ISO_TIME})")


def read_job_logs(paths: Iterable[Path]) -> JobLog:
    """Read the logs of one job: files of any size, folders of them, or `-` for standard input.

    A file that cannot be opened raises `InputError`. One that is cut is read up to the cut.
    """
    reader = _Reader()
    for path in dict.fromkeys(_files(paths)):
        reader.start_file(str(path), path.stat().st_mtime if path.is_file() else time.time())
        number = 1
        try:
            for block in read_blocks(path):
                number = reader.read_block(block, number)
        except DamagedFileError as error:
            reader.notes.append(f"{error}; only the part before that was read")
    return reader.finish()


def read_job_lines(lines: Iterable[tuple[int, str]], name: str) -> JobLog:
    """Read chosen lines of a log, each with its number, such as those of one run of a benchmark."""
    reader = _Reader()
    reader.start_file(name, time.time())
    for number, line in lines:
        reader.read_block(line, number)
    return reader.finish()


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
        elif inside := sorted(each for each in path.rglob("*") if each.is_file()):
            yield from inside
        else:
            raise InputError(f"{path}: the folder holds no file")


class _Reader:
    """Takes one file after another."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._files: list[str] = []
        self._clock, self._inventory, self._errors = Clock(), Inventory(), ErrorList()

    def start_file(self, file: str, modified: float) -> None:
        self._files.append(file)
        self._clock.start_file(modified)

    def read_block(self, block: str, number: int) -> int:
        """Read lines that start at a line number, and return the number of the line after them."""
        self._clock.note(self._clock.after(block, 0))
        counted_to = 0
        for start, end in marked_lines(block):
            number += block.count("\n", counted_to, start)
            counted_to = start
            self._take(block, start, end, self._files[-1], number)
        self._clock.note(self._clock.before(block, len(block)))
        return number + block.count("\n", counted_to)

    def _take(self, block: str, start: int, end: int, file: str, number: int) -> None:
        line = self._clock.parse(block[start:end])
        self._inventory.take(line, file, number)
        if line.level == "INFO":
            return
        if not line.time and (cancelled := _CANCELLED_AT.search(line.message)):
            line.time = iso_time(cancelled[1])
            self._clock.note(line.time)
        if entry := self._errors.take(line, file, number):
            entry.time_before = self._clock.before(block, start)
            if not line.time:
                entry.error.time = entry.time_before or self._clock.now
                entry.time_after = self._clock.after(block, end)

    def finish(self) -> JobLog:
        inventory = self._inventory
        entries = in_order(self._errors.placed(inventory, many_files=len(self._files) > 1))
        log = JobLog(self._job_id(), inventory.hosts(), inventory.ranks(), notes=self.notes)
        if inventory.largest > inventory.highest_rank:
            log.world_size = inventory.largest or None
        log.nvlink_only = inventory.nvlink_domains == 1 and log.world_size is not None
        log.first_time, log.last_time = self._clock.span()
        log.first_error = first_real_error(entries, log.last_time)
        log.errors = sorted((e.error for e in entries), key=lambda e: e is not log.first_error)
        log.causes = find_causes(log, inventory, self._errors.timeouts)
        if self._errors.left_out:
            log.notes.append(f"{counted(self._errors.left_out, 'similar error')} left out")
        if self._errors.unknown_warning and not log.first_error:
            log.notes.append(f"NCCL also warned, in {self._errors.unknown_warning}")
        if not (log.hosts or log.errors):
            log.notes.append("No line of NCCL, RCCL or PyTorch's watchdog was found")
        return log

    def _job_id(self) -> str | None:
        names = (_SLURM_FILE.match(PurePath(file).name) for file in self._files)
        ids = self._inventory.job_ids or sorted({name[1] for name in names if name})
        if len(ids) > 1:
            self.notes.append(f"The logs name several jobs, such as {ids[0]} and {ids[1]}")
        return ids[0] if len(ids) == 1 else None
