"""Keep the ports' state from one run of `check` to the next, since one reading shows no flap."""

import os
import tempfile
from pathlib import Path

import msgspec
from msgspec import Struct

from fabricmon.fabric.health.limits import MAX_DROP_AGE, MAX_DROPS, SpeedLimits
from fabricmon.model.reading import PortReading
from fabricmon.util.data_folder import prepare_data_folder

FILE_NAME = "check.json"
FORGET_AFTER = MAX_DROP_AGE  # a port, its link and its best speed are forgotten like its drops
MAX_BYTES = 2**20


class PortMemory(Struct, kw_only=True):
    seen_at: float = 0.0
    up_at: float | None = None
    best_speed_bps: float = 0.0
    best_at: float = 0.0
    link_downs: int | None = None
    retries_exceeded: int | None = None
    failed_at: float | None = None  # when requests were last found to have failed
    shut: bool = False
    drops: list[float] = []  # the earliest time that each can have happened


class Memory(Struct, kw_only=True):
    v: int = 1
    sysfs_root: str = ""
    boot_id: str | None = None
    ports: dict[str, PortMemory] = {}

    def learn(
        self, ports: list[tuple[PortReading, SpeedLimits]], boot_id: str | None, now: float
    ) -> None:
        restarted, self.boot_id = boot_id != self.boot_id, boot_id
        for port, limits in ports:
            past = self.ports.setdefault(port.name, PortMemory())
            _count_drops(past, port, excused=restarted or past.shut or port.state == "admin_down")
            _note_failed_requests(past, port, restarted, now)
            past.seen_at, past.shut = now, port.state == "admin_down"
            if port.state in ("up", "init"):
                past.up_at, speed = now, port.speed_bps or 0
                forgotten = now - past.best_at > min(FORGET_AFTER, limits.remember_for)
                if speed >= past.best_speed_bps or forgotten:
                    past.best_speed_bps, past.best_at = speed, now
            elif past.up_at is not None and now - past.up_at > FORGET_AFTER:
                past.up_at = None
        self.ports = {
            n: past for n, past in self.ports.items() if now - past.seen_at < FORGET_AFTER
        }


def _count_drops(past: PortMemory, port: PortReading, excused: bool) -> None:
    count, before = port.values.get("link_downs"), past.link_downs
    if count is not None and before is not None and not excused:
        new = count - before if count >= before else count  # a decrease is a reset
        past.drops = (past.drops + [past.seen_at] * min(new, MAX_DROPS))[-MAX_DROPS:]
    past.link_downs = count


def _note_failed_requests(past: PortMemory, port: PortReading, restarted: bool, now: float) -> None:
    count, before = port.values.get("retries_exceeded"), past.retries_exceeded
    if count is not None and before is not None and count > before and not restarted:
        past.failed_at = now
    past.retries_exceeded = count


def load_memory(folder: Path, sysfs_root: Path) -> Memory:
    """Read the saved state. If it is missing, damaged or about another sysfs, start afresh."""
    blank = Memory(sysfs_root=str(sysfs_root))
    try:
        with (folder / FILE_NAME).open("rb") as file:
            memory = msgspec.json.decode(file.read(MAX_BYTES), type=Memory)
    except (OSError, ValueError, RecursionError):
        return blank
    return memory if (memory.v, memory.sysfs_root) == (blank.v, blank.sysfs_root) else blank


def save_memory(folder: Path, memory: Memory) -> None:
    """Replace the file atomically, as two prologs may run at once. Raises `OSError`."""
    prepare_data_folder(folder)
    descriptor, draft = tempfile.mkstemp(prefix=f".{FILE_NAME}.", dir=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(msgspec.json.encode(memory))
        Path(draft).replace(folder / FILE_NAME)
    finally:
        Path(draft).unlink(missing_ok=True)
