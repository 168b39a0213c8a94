"""Audit saved files: recordings, the output of other tools, and benchmark logs."""

import gc
import heapq
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from fabricmon.collect.recording import read_recording
from fabricmon.collect.saved_output import device_names, read_saved
from fabricmon.detect.engine import Engine, EngineSettings
from fabricmon.detect.playback import Player
from fabricmon.fabric import liveness
from fabricmon.fabric.intent import PlannedLink
from fabricmon.fabric.reported_ports import join_devices
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER
from fabricmon.features.audit.benchmark_logs import BenchmarkRun, is_benchmark_log, parse_log
from fabricmon.features.audit.cabling import plan_links
from fabricmon.features.audit.report import Report, decode_report
from fabricmon.features.audit.runner import prepare, run_audit
from fabricmon.features.audit.settings import AuditSettings
from fabricmon.features.audit.site import SiteIntent
from fabricmon.features.audit.subject import Subject
from fabricmon.features.audit.usage import UsageRecorder
from fabricmon.model.errors import InputError
from fabricmon.model.reading import DEFAULT_FABRIC, Reading
from fabricmon.util.files import (
    MAX_TEXT_BYTES,
    DamagedFileError,
    check_values,
    open_json_text,
    read_output,
    read_text,
)
from fabricmon.util.garbage import rare_garbage_collection
from fabricmon.util.group_by import group_by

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
    notes: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # the notes that tell of lost data

    def note(self, text: str) -> None:
        if len(self.notes) <= MAX_NOTES:
            self.notes.append(text if len(self.notes) < MAX_NOTES else "and more")

    def note_unread(self, text: str) -> None:
        self.note(text)
        if len(self.unread) < MAX_NOTES:
            self.unread.append(text)


@contextmanager
def rereadable(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Copy each pipe to a file, since a file's start is read to find its format."""
    with tempfile.TemporaryDirectory() as folder:
        copies = list(paths)
        for n, path in enumerate(paths):
            if str(path) == "-" or path.is_fifo():
                copies[n] = Path(folder) / ("stdin" if str(path) == "-" else f"pipe-{n + 1}")
                copies[n].write_bytes(_read_pipe(path))
        yield copies


def _read_pipe(path: Path) -> bytes:
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as pipe:
        data = pipe.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        limit = f"the limit of {MAX_TEXT_BYTES >> 20} MiB for a pipe"
        raise InputError(f"{path}: past {limit}; give a longer recording as a file")
    return data


@contextmanager
def _building_fabrics() -> Iterator[None]:
    with rare_garbage_collection():
        yield
        gc.freeze()  # or the fabrics' objects would be walked once more, on the way out


def audit_files(
    paths: Sequence[Path], settings: EngineSettings, site: SiteIntent, fabric: str | None
) -> Report:
    with _building_fabrics():
        contents = read_files(paths)
        subjects = subjects_of(contents, settings, site, fabric)
        report = run_audit(subjects, contents.runs, site.criteria, now=time.time(), sources=[])
    return replace(report, notes=contents.notes + report.notes)


def plan_from_files(
    paths: Sequence[Path], fabric: str | None
) -> tuple[list[PlannedLink], list[str]]:
    """Return the cabling in the files as a plan, with warnings about it and about the files."""
    with _building_fabrics():
        contents = read_files(paths)
        subjects = subjects_of(contents, EngineSettings(), SiteIntent(AuditSettings()), fabric)
    links, warnings = plan_links(subjects)
    return links, contents.notes + warnings


def read_report(path: Path) -> Report:
    check_values(text := read_text(path), str(path))
    return decode_report(text, str(path))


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
        contents.recordings.append(
            read_recording(path, lambda n, text: contents.note_unread(f"{path}: line {n}: {text}"))
        )
    else:
        # A terminal log may hold both a benchmark and the output of other tools.
        if has_runs := is_benchmark_log(text := read_output(path)):
            contents.runs += parse_log(text, str(path))
        try:
            _, parsed = read_saved(path, device)
        except InputError as error:
            if has_runs and "Known formats" in str(error):
                return
            more = ", recordings, nccl-tests, rccl-tests, perftest" * (
                "Known formats" in str(error)
            )
            raise InputError(f"{error}{more}") from None
        # Samples in one file have no times of their own, so the last of them stands.
        for samples in group_by(parsed.readings, lambda r: (r.source, r.device)).values():
            contents.readings += join_devices(samples) if samples[1:] else samples
        for what in parsed.unread:
            contents.note_unread(f"{path}: {what}")
        for warning in parsed.warnings:
            contents.note(f"{path}: {warning}")
        if parsed.skipped:
            first = parsed.skipped[0][0]
            contents.note(f"{path}: lines skipped: {len(parsed.skipped):,}, from line {first}")


def subjects_of(
    contents: Contents, settings: EngineSettings, site: SiteIntent, only: str | None = None
) -> list[Subject]:
    """Build the fabrics. Saved output names none, so it joins `only`, or the first recorded."""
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
            contents.note_unread(f"left out {count:,}: {reason.replace('_', ' ')}")
        now = max((device.heard for device in fabric.ports.devices), default=0.0)
        _keep_fresh(fabric)
        if saved:  # a later dump may show a device to be dead
            liveness.judge_devices(fabric, now)
        subject = prepare(fabric, now, recorders[fabric.name].usage(), site, settings)
        subjects.append(replace(subject, unread=contents.unread))
    return subjects


def _play(engine: Engine, readings: Iterator[Reading], note: Callable[[str], None]) -> None:
    """Play a recording without the rules. Dead devices are still found, as they excuse drops."""
    player = Player(lambda clock, ahead: note(f"the clock of {clock[1]} is off by {ahead:,.0f} s"))
    for now in player.feed(engine, readings):
        for fabric in engine.fabrics:
            liveness.judge_devices(fabric, now)


def _keep_fresh(fabric: Fabric) -> None:
    """Let nothing go stale: files are saved at different times, and the last value stands."""
    for until in (fabric.table.fresh_until, *(each.fresh_until for each in fabric.gauges.values())):
        until[until > NEVER] = np.inf
    for state in fabric.subnets.values():
        state.fresh_until = np.inf
