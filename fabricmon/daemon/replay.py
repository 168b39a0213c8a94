"""Run a recording through the same engine as live readings, with nobody to notify."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fabricmon.collect.packing_decoder import PackingDecoder
from fabricmon.collect.recording import read_recording
from fabricmon.daemon.config import Config
from fabricmon.detect.active import Update
from fabricmon.detect.alert import Alert
from fabricmon.detect.engine import Engine
from fabricmon.detect.playback import Clock, Player
from fabricmon.features.audit.site import read_site
from fabricmon.model.reading import Reading
from fabricmon.util.errors import RunError
from fabricmon.util.garbage import rare_garbage_collection
from fabricmon.util.times import rfc3339

if TYPE_CHECKING:
    from fabricmon.storage.history.writer import HistoryWriter

MAX_PROBLEMS_SHOWN = 1000
COMMIT_SECONDS = 600.0  # of the recording's time


def replay_file(path: Path, config: Config, keep: bool, warn: Callable[[str], None]) -> list[Alert]:
    """Return each alert once, in its last state. With `keep`, write history to the data folder."""
    problems = 0

    def on_problem(line: int, text: str) -> None:
        nonlocal problems
        problems += 1
        if problems <= MAX_PROBLEMS_SHOWN:
            warn(f"{path}: line {line}: {text}")

    engine = make_engine(config)
    alerts: dict[str, Alert] = {}
    steps = play(engine, read_recording(path, on_problem, PackingDecoder()), warn)
    for updates in _with_history(engine, config, steps, warn) if keep else steps:
        alerts.update({update.alert.id: update.alert for update in updates})
    alerts.update({alert.id: alert for alert in engine.firing})
    if problems > MAX_PROBLEMS_SHOWN:
        warn(f"{path}: and {problems - MAX_PROBLEMS_SHOWN:,} more odd lines")
    check_engine(engine, lambda text: warn(f"{path}: {text}"))
    return list(alerts.values())


def check_engine(engine: Engine, warn: Callable[[str], None]) -> None:
    """Say what input the engine has left out, and fail if one of its rules has."""
    refused = sum((fabric.refused for fabric in engine.fabrics), Counter[str]())
    refused["too_many_fabrics"] = engine.refused_readings
    for reason, count in (+refused).items():
        warn(f"left out {count:,}: {reason.replace('_', ' ')}")
    settings = engine.settings
    for each, ports in zip(
        settings.overrides, settings.ports_by_override(engine.fabrics), strict=True
    ):
        if not ports:
            warn(f"the override for {each.match} matches no port")
    if engine.rule_failures:
        raise RunError(f"these rules failed: {', '.join(engine.rule_failures)}")


def make_engine(config: Config) -> Engine:
    engine = Engine(config)
    engine.on_layout.append(read_site(config.topology, config.audit).apply)
    return engine


def play(
    engine: Engine, readings: Iterable[Reading], warn: Callable[[str], None]
) -> Iterator[list[Update]]:
    def on_wrong_clock(clock: Clock, ahead: float) -> None:
        way = "ahead" if ahead > 0 else "behind"
        warn(f"the clock of {clock[1]} is {abs(ahead):,.0f} s {way}; its times are corrected")

    with rare_garbage_collection():
        for now in Player(on_wrong_clock).feed(engine, readings):
            yield engine.evaluate(now)
        if any(fabric.waiting for fabric in engine.fabrics):
            engine.finish()
            yield engine.evaluate(engine.now)


def _with_history(
    engine: Engine, config: Config, steps: Iterator[list[Update]], warn: Callable[[str], None]
) -> Iterator[list[Update]]:
    with open_history(engine, config) as history:
        known_until = engine.now
        yield from keep_history(history, steps)
    if engine.now == known_until:
        warn(
            f"{config.data_dir} already holds history up to {rfc3339(known_until)}; what it had "
            "from the same sources was not counted again, and only its firing alerts are shown"
        )


@contextmanager
def open_history(engine: Engine, config: Config) -> Iterator["HistoryWriter"]:
    """Open the data folder's own database, and bring the engine to where its history ends."""
    from fabricmon.storage.database import hold_folder, open_database
    from fabricmon.storage.history.writer import HistoryWriter
    from fabricmon.storage.store import Store

    with hold_folder(config.data_dir):
        database = open_database(config.data_dir, config.history.model_copy(update={"url": None}))
        try:
            history = HistoryWriter(engine, Store(database), config.history)
            with database.connect() as connection:
                history.restore(connection)
            yield history
        finally:
            database.dispose()


def keep_history(
    history: "HistoryWriter",
    steps: Iterator[list[Update]],
    is_worth_it: Callable[[], bool] = lambda: True,
) -> Iterator[list[Update]]:
    """Pass on the steps of `play`, and commit their history now and then, if it `is_worth_it`."""
    committed = history.engine.now
    try:
        for updates in steps:
            history.alerts.add(updates)
            yield updates
            if history.engine.now - committed >= COMMIT_SECONDS and is_worth_it():
                committed = history.engine.now
                _commit(history)
    finally:  # what was read before an unusable line stays
        history.prepare_last_commit()
        _commit(history)


def _commit(history: "HistoryWriter") -> None:
    if not history.store.commit():
        raise RunError(f"cannot write the history: {history.store.error}")
