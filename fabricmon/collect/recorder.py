"""Write recordings: JSON Lines with one reading to a line."""

import asyncio
import gzip
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from fabricmon.collect.anonymize import Anonymizer
from fabricmon.collect.runner import CollectorRunner
from fabricmon.collect.settings import CollectConfig
from fabricmon.model.errors import InputError
from fabricmon.model.reading import Reading
from fabricmon.util import service
from fabricmon.util.errors import RunError
from fabricmon.util.tasks import stop_tasks


class RecordingWriter:
    """Writes a recording that is complete after every `write`, so a kill leaves a usable file.

    A name that ends in `.gz` is gzipped, and the path `-` is standard output.
    """

    def __init__(self, path: Path, anonymize: bool = False) -> None:
        self.count = 0
        self._anonymizer = Anonymizer() if anonymize else None
        self._path = path
        try:
            self._file = sys.stdout.buffer if str(path) == "-" else path.open("ab")
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    def write(self, readings: list[Reading]) -> None:
        if not readings:
            return
        if self._anonymizer:
            readings = self._anonymizer.apply(readings)
        data = msgspec.json.Encoder().encode_lines(readings)
        if self._path.suffix.lower() == ".gz":
            data = gzip.compress(data, compresslevel=6, mtime=0)  # members may follow each other
        try:
            # An old file is emptied only now, so a run that collects nothing leaves it alone.
            if not self.count and str(self._path) != "-" and self._path.is_file():
                self._file.truncate(0)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise RunError(f"{self._path}: {error.strerror}") from None
        self.count += len(readings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if str(self._path) != "-":
            with suppress(OSError):  # `write` has flushed, and has reported any failure
                self._file.close()


async def record_collectors(
    config: CollectConfig, writer: RecordingWriter, seconds: float | None
) -> None:
    """Record until a signal, or until `seconds` have passed and every collector has run."""
    stop = asyncio.Event()
    failures: list[RunError] = []

    def write(readings: list[Reading]) -> None:
        try:
            writer.write(readings)
        except RunError as error:
            failures.append(error)
            stop.set()

    async def stop_in_time() -> None:
        if seconds is not None:
            await asyncio.sleep(seconds)
            await runner.first_round.wait()
            stop.set()

    runner = CollectorRunner(config, write)
    service.handle_signals(stop=stop.set, reload=stop.set)  # here SIGHUP is a closed terminal
    tasks = [asyncio.create_task(runner.run()), asyncio.create_task(stop_in_time())]
    await stop.wait()
    await runner.close()
    await stop_tasks(*tasks)
    if failures:
        raise failures[0]
