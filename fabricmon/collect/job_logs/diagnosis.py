"""Tell the first real error in a job's log from the errors that it caused."""

import math

from fabricmon.collect.job_logs.errors import Entry
from fabricmon.collect.job_logs.messages import KINDS
from fabricmon.collect.job_logs.result import LogError, LogTime

SPREAD_SECONDS = 300  # a failure reaches the other ranks and the launcher within this time
CLOCK_SKEW = 2
_SEEN_BY_PEERS = ("retries_exceeded", "remote_access", "receiver_not_ready", "connect_failed")


def in_order(entries: list[Entry]) -> list[Entry]:
    """Sort errors by time. One without a time stays behind the one before it in its file."""
    zones = [entry.error.time.zone_known for entry in entries if entry.error.time]
    zoned = sum(zones) > len(zones) / 2
    last: dict[str, float] = {}
    keys = []
    for entry in entries:
        error = entry.error
        seconds = error.time.seconds if error.time and error.time.zone_known == zoned else -math.inf
        if not error.time_exact or seconds == -math.inf:
            seconds = max(seconds, last.get(error.file, -math.inf))
        last[error.file] = seconds
        keys.append(seconds)
    return [entries[at] for at in sorted(range(len(entries)), key=keys.__getitem__)]


def first_real_error(entries: list[Entry]) -> LogError | None:
    """Return the error that began the failure, of errors in order. Mark those that it caused."""
    fatal = [entry.error for entry in entries if not KINDS[entry.error.kind].survivable]
    _mark_aftermath(fatal)
    real = [
        entry.error
        for entry in entries
        if entry.error.blame != "bystander" and not _survived(entry, fatal)
    ]
    clear = [error for error in real if not KINDS[error.kind].vague]
    if not clear:
        # An exception that nothing followed was handled, or else has nothing to do with NCCL.
        return next(iter(real), None) if fatal else None
    first = clear[0]
    if first.kind in _SEEN_BY_PEERS:
        return next((error for error in clear if _explains(error, first)), first)
    return first


def _gap(earlier: LogTime | None, later: LogTime | None) -> float | None:
    if earlier and later and earlier.zone_known == later.zone_known:
        return later.seconds - earlier.seconds
    return None


def _mark_aftermath(fatal: list[LogError]) -> None:
    """Mark as bystanders the errors that came from tearing down a job that had already ended."""
    end = next((each for each in fatal if each.kind in ("watchdog_timeout", "cancelled")), None)
    if end is None:
        return
    for error in fatal[fatal.index(end) + 1 :]:
        gap = _gap(end.time, error.time) if end.time_exact and error.time_exact else None
        # Much later, it is an error of a restarted job.
        after = gap is not None and error.delay - CLOCK_SKEW <= gap <= error.delay + SPREAD_SECONDS
        if error.kind == "process_killed" or (after and error.kind in _SEEN_BY_PEERS):
            error.blame = "bystander"
            error.meaning += " It came after the job had begun to stop."
            error.next_step = end.next_step


def _survived(entry: Entry, fatal: list[LogError]) -> bool:
    """Return whether the job went on writing after an error, well before anything failed."""
    if not (KINDS[entry.error.kind].survivable and fatal):
        return False
    seen = entry.error.time if entry.error.time_exact else entry.next_time
    gap = _gap(seen, fatal[0].time)
    return gap is not None and gap > fatal[0].delay + SPREAD_SECONDS


def _explains(error: LogError, first: LogError) -> bool:
    """Return whether an error that sorts later is what made the first one's peer stop answering."""
    if error.kind in _SEEN_BY_PEERS:
        return False
    gap = _gap(first.time, error.time) if first.time_exact and error.time_exact else None
    if KINDS[error.kind].late:
        return (_gap(first.time, error.time if error.time_exact else None) or 0) <= SPREAD_SECONDS
    if gap is not None and gap > CLOCK_SKEW:
        return False
    # The order is not known, since files and buffers keep none between hosts.
    peer = first.peer.host if first.peer else None
    if error.kind in ("port_down", "nic_failed"):
        return peer is None or error.host in (peer, first.host)
    # A rank that lost its connection may then fail in its own code, but does not run out of memory.
    return error.kind in ("out_of_memory", "memory_access") or (
        peer is not None and error.host == peer and error.file != first.file
    )
