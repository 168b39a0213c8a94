"""Audit saved files: recordings, the output of other tools, and benchmark logs."""

import heapq
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from fabricmon.collect.recording import read_recording
from fabricmon.collect.saved_output import device_names, read_saved
from fabricmon.detect.engine import Engine, EngineSettings
from fabricmon.detect.playback import Player
from fabricmon.fabric import liveness
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER
from fabricmon.features.audit.benchmark_logs import BenchmarkRun, is_benchmark_log, parse_log
from fabricmon.features.audit.runner import prepare
from fabricmon.features.audit.site import SiteIntent
from fabricmon.features.audit.subject import Subject
from fabricmon.features.audit.usage import UsageRecorder
from fabricmon.model.errors import InputError
from fabricmon.model.reading import DEFAULT_FABRIC, Reading
from fabricmon.util.files import DamagedFileError, open_json_text, read_output

MAX_NOTES = 50
_READING = re.compile(r'^[^\w\n]?[ \t]*\{(?=.*"time"\s*:)(?=.*"device"\s*:)', re.MULTILINE)
_REPORT = re.compile(  # as written, or with its keys sorted
    r'\W?\s*\{\s*("v"\s*:\s*\d+\s*,\s*"verdict"|"checks"\s*:\s*\[)'
)


@dataclass
class Contents:
    readings: list[Reading] = field(default_factory=list)  # of saved output
    recordings: list[Iterator[Reading]] = field(default_factory=list)
    runs: list[BenchmarkRun] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what could not be read

    def note(self, text: str) -> None:
        if len(self.notes) <= MAX_NOTES:
            self.notes.append(text if len(self.notes) < MAX_NOTES else "and more")


def is_report(path: Path) -> bool:
    return bool(_REPORT.match(_start(path)))


def read_files(paths: Sequence[Path]) -> Contents:
    contents, failures = Contents(), []
    for path, device in device_names(paths).items():
        try:
            _read(path, device, contents)
        except InputError as error:
            failures.append(str(error))
    if failures:
        raise InputError("\n".join(failures))
    return contents


def _start(path: Path) -> str:
    start = ""
    # A cut archive still shows what it is, and its reader reports the damage.
    with suppress(DamagedFileError), open_json_text(path) as stream:
        while len(start) < 2**16 and (line := stream.readline(2**16)):
            start += line
    return start


def _read(path: Path, device: str, contents: Contents) -> None:
    start = _start(path)
    if _REPORT.match(start):
        raise InputError(f"{path}: a saved report is shown alone, or given to --compare")
    if _READING.search(start):
        recording = read_recording(path, lambda n, text: contents.note(f"{path}: line {n}: {text}"))
        contents.recordings.append(recording)
    elif is_benchmark_log(text := read_output(path)):
        contents.runs += parse_log(text, str(path))
    else:
        try:
            _, parsed = read_saved(path, device)
        except InputError as error:
            more = ", recordings, nccl-tests, rccl-tests, perftest" * (
                "Known formats" in str(error)
            )
            raise InputError(f"{error}{more}") from None
        contents.readings += parsed.readings
        for warning in parsed.warnings:
            contents.note(f"{path}: {warning}")
        if parsed.skipped:
            first = parsed.skipped[0][0]
            contents.note(f"{path}: lines skipped: {len(parsed.skipped):,}, from line {first}")


def subjects_of(
    contents: Contents, settings: EngineSettings, site: SiteIntent, only: str | None = None
) -> list[Subject]:
    """Saved output names no fabric. It joins `only`, or the first fabric of the recordings."""
    engine, recorders = Engine(settings), {}

    def record_usage(fabric: Fabric) -> None:
        fabric.observer = recorders[fabric.name] = UsageRecorder(fabric, site.criteria.signals)

    engine.on_fabric.append(record_usage)
    merged = heapq.merge(*contents.recordings, key=lambda reading: reading.time)
    recorded = (reading for reading in merged if only in (None, reading.fabric))
    first = next(recorded, None)
    if contents.recordings and not first:
        raise InputError(f"the recordings hold no fabric {only!r}")
    saved = sorted(contents.readings, key=lambda reading: reading.time)
    for reading in saved:
        reading.fabric = only or (first.fabric if first else DEFAULT_FABRIC)
    engine.ingest(reading for reading in saved if not first or reading.time < first.time)
    if first:
        _play(engine, chain([first], recorded), contents.note)
        engine.ingest(reading for reading in saved if reading.time >= first.time)
    engine.finish()
    subjects = []
    for fabric in sorted(engine.fabrics, key=lambda fabric: fabric.name):
        for reason, count in fabric.refused.items():
            contents.note(f"left out {count:,}: {reason.replace('_', ' ')}")
        now = max((device.heard for device in fabric.ports.devices), default=0.0)
        _keep_fresh(fabric)
        subjects.append(prepare(fabric, now, recorders[fabric.name].usage(), site, settings))
    return subjects


def _play(engine: Engine, readings: Iterator[Reading], note: Callable[[str], None]) -> None:
    """No rule need run, but a dead device must be noticed: it excuses the drops of its links."""
    player = Player(lambda clock, ahead: note(f"the clock of {clock[1]} is off by {ahead:,.0f} s"))
    for now in player.feed(engine, readings):
        for fabric in engine.fabrics:
            liveness.judge_devices(fabric, now)


def _keep_fresh(fabric: Fabric) -> None:
    """Files are saved at different times, and what each says last stands."""
    for until in (fabric.table.fresh_until, *(each.fresh_until for each in fabric.gauges.values())):
        until[until > NEVER] = np.inf
    for state in fabric.subnets.values():
        state.fresh_until = np.inf
