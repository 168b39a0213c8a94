"""Run each collector on its own interval, so that one that crashes or hangs stops no other."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from fabricmon.collect.health import CollectorHealth
from fabricmon.collect.settings import CollectConfig
from fabricmon.model.collector import (
    Collection,
    Collector,
    CollectorError,
    CollectorSettings,
    Context,
    Note,
)
from fabricmon.model.reading import Reading
from fabricmon.util.plugins import HOST_COLLECTORS, collector_class

log = logging.getLogger(__name__)

MIN_TIMEOUT = 60.0  # a collection has hung after this many seconds, or three intervals if longer
CLOSE_TIMEOUT = 3.0
MAX_NOTES_REMEMBERED = 10_000
_LEVELS = {"ok": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING}


@dataclass
class _Slot:
    """A configured collector, which is built at its first turn."""

    name: str
    interval: float
    collector: Collector[Any] | None = None
    collecting: asyncio.Task[None] | None = None
    began: float = 0.0  # the latest collection, by the event loop's clock
    given_up: bool = False  # that collection was cancelled, so its result is dropped

    @property
    def timeout(self) -> float:
        return max(MIN_TIMEOUT, 3 * self.interval)

    def give_up(self) -> None:
        if self.collecting:
            self.given_up = True
            self.collecting.cancel()


_OnNotes = Callable[[list[Note]], None]


class CollectorRunner:
    def __init__(
        self,
        config: CollectConfig,
        emit: Callable[[list[Reading]], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        names = HOST_COLLECTORS if config.collectors is None else config.collectors
        self.first_round = asyncio.Event()
        self.health = {name: CollectorHealth() for name in names}
        self._config = config
        self._emit = emit
        self._clock = clock
        self._slots = [_Slot(name, config.interval) for name in names]
        self._not_yet_run = set(names)
        self._logged: dict[tuple[str, Note], None] = {}
        self._loops: list[asyncio.Task[None]] = []
        self._closed = asyncio.Event()
        if not names:
            self.first_round.set()

    @property
    def busy(self) -> bool:
        """Whether a collection is under way, or has yet to emit its readings."""
        return any(slot.collecting for slot in self._slots)

    async def run(self) -> None:
        """Collect until cancelled or closed."""
        start = asyncio.get_running_loop().time()  # shared, so that one wake-up serves them all
        async with asyncio.TaskGroup() as group:
            self._loops = [group.create_task(self._repeat(slot, start)) for slot in self._slots]
            await self._closed.wait()

    async def collect_once(self) -> None:
        """Run each collector once, and emit its readings."""
        await asyncio.gather(*(self._collect_now(slot, self._logger(slot)) for slot in self._slots))

    async def examine(self) -> dict[str, list[Note]]:
        """Collect once, emit the readings, and return each collector's notes."""
        notes = await asyncio.gather(*(self._examine(slot) for slot in self._slots))
        return dict(zip(self.health, notes, strict=True))

    async def close(self) -> None:
        self._closed.set()
        for task in self._loops:
            task.cancel()
        for slot in self._slots:
            slot.give_up()
        closing = [asyncio.create_task(self._close(slot)) for slot in self._slots]
        if closing:
            for stuck in (await asyncio.wait(closing, timeout=CLOSE_TIMEOUT))[1]:
                stuck.cancel()

    async def _close(self, slot: _Slot) -> None:
        collector, slot.collector = slot.collector, None
        try:
            if collector:
                await collector.close()
        except Exception as error:
            self._log_once(slot.name, _note_about(error))

    async def _repeat(self, slot: _Slot, due: float) -> None:
        now, log_notes = asyncio.get_running_loop().time, self._logger(slot)
        await self._collect_now(slot, log_notes)  # this builds the collector, and sets its interval
        while not self._closed.is_set():
            # Turns that a slow collection overran are skipped, and the schedule is kept.
            due += (max(now() - due, 0) // slot.interval + 1) * slot.interval
            await asyncio.sleep(due - now())
            # The collection is not awaited, which saves CPU. A later turn sees if it has hung.
            if not slot.collecting:
                self._start(slot, log_notes)
            elif round(now() - slot.began, 1) >= slot.timeout:
                log_notes(self._record_hang(slot))

    async def _collect_now(self, slot: _Slot, on_notes: _OnNotes) -> None:
        """Collect, and wait until that has ended or hung."""
        task = slot.collecting or self._start(slot, on_notes)
        await asyncio.sleep(0)  # let the task build the collector, which sets the timeout
        await asyncio.wait([task], timeout=slot.timeout)
        if not task.done():
            on_notes(self._record_hang(slot))

    def _start(self, slot: _Slot, on_notes: _OnNotes) -> asyncio.Task[None]:
        slot.began, slot.given_up = asyncio.get_running_loop().time(), False
        slot.collecting = asyncio.create_task(self._collect(slot, on_notes))
        return slot.collecting

    async def _collect(self, slot: _Slot, on_notes: _OnNotes) -> None:
        outcome: Collection | BaseException
        try:
            slot.collector = slot.collector or self._build(slot)
            outcome = await slot.collector.collect()
        except (Exception, asyncio.CancelledError) as error:
            outcome = error
        slot.collecting = None
        if not slot.given_up:
            on_notes(self._record(slot, outcome))

    def _record_hang(self, slot: _Slot) -> list[Note]:
        slot.give_up()
        hang = CollectorError(f"a collection did not end within {slot.timeout:g} s")
        return self._record(slot, hang)

    def _record(self, slot: _Slot, outcome: Collection | BaseException) -> list[Note]:
        """Update the collector's health, emit its readings, and return its notes."""
        health = self.health[slot.name]
        try:
            if isinstance(outcome, BaseException):
                raise outcome
            self._log_recovery(slot.name, outcome)
            health.errors += outcome.errors
            health.success, health.last_success = True, self._clock()
            health.targets, collection = dict(outcome.targets), outcome
        except (Exception, asyncio.CancelledError) as error:  # a plugin may also return nonsense
            log.debug("%s failed", slot.name, exc_info=True)
            collection = Collection(notes=[_note_about(error)])
            health.failures += 1
            health.success, health.targets = False, dict.fromkeys(health.targets, False)
        health.duration = asyncio.get_running_loop().time() - slot.began
        self._emit_safely(collection.readings)
        self._not_yet_run.discard(slot.name)
        if not self._not_yet_run:
            self.first_round.set()
        return collection.notes

    def _logger(self, slot: _Slot) -> _OnNotes:
        def log_notes(notes: list[Note]) -> None:
            for note in notes:
                self._log_once(slot.name, note)

        return log_notes

    def _log_recovery(self, name: str, collection: Collection) -> None:
        before = self.health[name]
        back = [t for t, up in before.targets.items() if not up and collection.targets.get(t)]
        if before.failures and not before.success:
            log.info("%s: collects again", name)
        elif back:
            more = f" and {len(back) - 3} more" if len(back) > 3 else ""
            log.info("%s: answering again: %s%s", name, ", ".join(back[:3]), more)
        else:
            return
        current = set(collection.notes)  # the others are forgotten, so that a relapse is logged
        self._logged = {key: None for key in self._logged if key[0] != name or key[1] in current}

    def _build(self, slot: _Slot) -> Collector[Any]:
        config, kind = self._config, collector_class(slot.name)
        settings = _settings_of(slot.name, config)
        if settings.interval:
            chosen = "interval" in settings.model_fields_set
            slot.interval = settings.interval if chosen else max(settings.interval, config.interval)
        context = Context(
            host=config.host,
            fabric=settings.fabric or config.fabric,
            interval=slot.interval,
            sysfs_root=config.sysfs_root,
            clock=self._clock,
            emit=self._emit_safely,
        )
        return kind(settings, context)

    def _emit_safely(self, readings: list[Reading]) -> None:
        if readings:
            try:
                self._emit(readings)
            except Exception:
                log.exception("%d readings were collected but could not be ingested", len(readings))

    async def _examine(self, slot: _Slot) -> list[Note]:
        notes: list[Note] = []
        await self._collect_now(slot, notes.extend)
        try:
            if slot.collector:
                notes += await asyncio.wait_for(slot.collector.examine(), MIN_TIMEOUT)
        except Exception as error:
            notes.append(_note_about(error))
        return list(dict.fromkeys(notes))

    def _log_once(self, name: str, note: Note) -> None:
        if (name, note) in self._logged:
            return
        if len(self._logged) >= MAX_NOTES_REMEMBERED:
            del self._logged[next(iter(self._logged))]
        self._logged[name, note] = None
        fix = f" ({note.fix})" if note.fix else ""
        log.log(_LEVELS.get(note.level, logging.ERROR), "%s: %s%s", name, note.message, fix)


def _settings_of(name: str, config: CollectConfig) -> CollectorSettings:
    """Return a collector's settings. What `rdma` excludes, the other host collectors do too."""
    sections: dict[str, Any] = config.collectors or {}
    settings: Any = sections.get(name) or collector_class(name).settings_model()
    if name in HOST_COLLECTORS and "rdma" in sections:
        excluded = dict.fromkeys(settings.exclude + sections["rdma"].exclude)
        settings = settings.model_copy(update={"exclude": tuple(excluded)})
    return cast(CollectorSettings, settings)


def _note_about(error: BaseException) -> Note:
    if isinstance(error, CollectorError):
        return error.note
    return Note("error", f"failed with {type(error).__name__}: {error}".removesuffix(": "))
