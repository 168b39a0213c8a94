"""Replay the past that a Prometheus server holds, into a data folder."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import cast

import msgspec

from fabricmon.daemon.config import Config
from fabricmon.daemon.replay import check_engine, keep_history, open_history, play
from fabricmon.detect.engine import Engine
from fabricmon.fabric.table import NEVER
from fabricmon.features.audit.site import read_site
from fabricmon.features.backtest.guide import RulesGuide
from fabricmon.features.backtest.result import Result, read_result
from fabricmon.model.collector import CollectorError, CollectorSettings, Context
from fabricmon.model.errors import InputError
from fabricmon.model.past import HasPast, Past
from fabricmon.model.reading import Reading
from fabricmon.util.errors import RunError
from fabricmon.util.plugins import collector_class
from fabricmon.util.times import rfc3339

COLLECTOR = "prometheus"
ORIGIN_FILE = "backtest.json"
# A quiet device's last reading may be this much older than the history's newest.
RESUME_OVERLAP = 3900.0
COMMIT_PORTS = 20_000  # readings of a port; a commit of few costs nearly as much
BATCH_SECONDS = 60.0  # so that a plan is matched with a whole round of scrapes at once


class Origin(msgspec.Struct):
    """Where a data folder's history comes from. Only the same backtest may add to it."""

    url: str
    selector: str
    start: float


def run_backtest(
    server: CollectorSettings,
    window: tuple[float, float],
    config: Config,
    data_dir: Path,
    *,
    raw: bool = False,
    step: float | None = None,
    warn: Callable[[str], None] = lambda text: None,
    on_readings: Callable[[Past, list[Reading]], None] = lambda past, readings: None,
) -> Result:
    """Run the rules over a window of a server's past, and keep the history in `data_dir`.

    `server` has the settings of the `prometheus` collector. With `raw`, every sample is read;
    otherwise a quiet device is read once each `step`, which by default suits the window's size.
    If the folder holds the start of this backtest, it goes on from there. A failure raises
    `InputError` or `RunError`.
    """
    start, end = window[0], min(window[1], time.time())
    if start >= end:
        raise InputError("the window is empty, or lies in the future")
    config = config.model_copy(update={"data_dir": data_dir})
    site, engine = read_site(config.topology, config.audit), Engine(config)
    engine.on_layout.append(site.apply)
    context = Context(host=config.host, fabric=server.fabric or config.fabric)
    source = cast(HasPast, collector_class(COLLECTOR)(server, context))

    uncommitted = 0

    def is_worth_a_commit() -> bool:
        nonlocal uncommitted
        if is_worth := uncommitted >= COMMIT_PORTS:
            uncommitted = 0
        return is_worth

    def readings(past: Past) -> Iterator[Reading]:
        nonlocal uncommitted
        for batch in _batches(past.read(RulesGuide(engine))):
            uncommitted += sum(len(reading.ports) for reading in batch)
            site.peers.apply(batch)
            on_readings(past, batch)
            yield from batch

    try:
        with open_history(engine, config) as history:
            first = _resume(data_dir, server, engine, (start, end), warn)
            with closing(source.past(first, end, 0 if raw else step)) as past:
                for _ in keep_history(
                    history, play(engine, readings(past), warn), is_worth_a_commit
                ):
                    pass
            check_engine(engine, warn)
            if engine.now == NEVER:
                raise RunError(past.gaps[0].cause if past.gaps else "the window has no samples")
            with history.store.database.connect() as connection:
                return read_result(connection, engine, past, start)
    except CollectorError as error:
        raise RunError(f"{error.note.message}. {error.note.fix}".strip()) from None


def _resume(
    folder: Path,
    server: CollectorSettings,
    engine: Engine,
    window: tuple[float, float],
    warn: Callable[[str], None],
) -> float:
    """Return the time to read from. It is later than the window's start if the folder has that."""
    path, (start, end) = folder / ORIGIN_FILE, window
    origin = Origin(**server.model_dump(include={"url", "selector"}), start=start)
    if engine.now == NEVER:
        path.write_bytes(msgspec.json.encode(origin))
        return start
    try:
        earlier = msgspec.json.decode(path.read_bytes(), type=Origin)
    except (OSError, msgspec.DecodeError):
        raise InputError(
            f"{folder} holds a history that is no backtest; use a new folder"
        ) from None
    if (earlier.url, earlier.selector) != (origin.url, origin.selector):
        raise InputError(
            f"{folder} holds a backtest of another server or selector; use a new folder"
        )
    if start < earlier.start or end < engine.now:
        held = f"from {rfc3339(int(earlier.start))} to {rfc3339(int(engine.now))}"
        raise InputError(f"{folder} holds a backtest {held}, and can only go on; use a new folder")
    warn(f"Going on from {rfc3339(int(engine.now))}, where the history in {folder} ends.")
    return max(start, engine.now - RESUME_OVERLAP)


def _batches(readings: Iterator[Reading]) -> Iterator[list[Reading]]:
    batch: list[Reading] = []
    until = -math.inf
    for reading in readings:
        if reading.time >= until:
            yield from [batch] if batch else []
            batch, until = [], reading.time + BATCH_SECONDS
        batch.append(reading)
    yield from [batch] if batch else []
