"""Tell the first real error in a job's log from the errors that it caused."""

import math
from dataclasses import replace

from fabricmon.collect.job_logs.errors import Entry
from fabricmon.collect.job_logs.messages import KINDS
from fabricmon.collect.job_logs.result import LogError, LogTime

SPREAD_SECONDS = 300  # a failure reaches the other ranks and the launcher within this time
CLOCK_SKEW = 2
_SEEN_BY_PEERS = ("retries_exceeded", "remote_access", "receiver_not_ready", "connect_failed")
_FOLLOW_AN_ABORT = (
    *_SEEN_BY_PEERS,
    "gpu_error",
    "program_error",
    "logged_exception",
    "socket_failed",
)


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


def first_real_error(entries: list[Entry], last_time: LogTime | None) -> LogError | None:
    """Return the error that began the failure, of errors in order. Mark those that it caused."""
    _mark_aftermath([entry.error for entry in entries])
    fatal = next((entry for entry in entries if not KINDS[entry.error.kind].survivable), None)
    worked_until = _last_progress(fatal) if fatal else last_time
    real = [
        entry.error
        for entry in entries
        if entry.error.blame != "bystander" and not _survived(entry, worked_until)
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


def _mark_aftermath(errors: list[LogError]) -> None:
    """Mark as bystanders the errors that came from tearing down a job that had already ended."""
    end = next((each for each in errors if each.kind in ("watchdog_timeout", "cancelled")), None)
    if end is None:
        return
    timed_out = set()
    for error in errors[errors.index(end) :]:
        gap = _gap(end.time, error.time)
        if gap is not None and gap > error.delay + SPREAD_SECONDS:
            continue  # an error of a restarted job
        if error.kind == "watchdog_timeout" and error.rank is not None:
            timed_out.add(error.rank)
        later = error.time_exact and gap is not None and gap >= error.delay - CLOCK_SKEW
        if error.kind == "process_killed" or (
            error.kind in _FOLLOW_AN_ABORT
            and (later or (error.rank in timed_out and error.kind not in _SEEN_BY_PEERS))
        ):
            error.blame, error.next_step = "bystander", end.next_step
            error.meaning += " It came after the job had begun to stop."


def _last_progress(fatal: Entry) -> LogTime | None:
    """Return when the job last worked, from the first error that it cannot have survived."""
    error = fatal.error
    if error.kind == "cancelled":  # it may have hung for hours
        return fatal.time_before
    return error.time and replace(error.time, seconds=error.time.seconds - error.delay)


def _survived(entry: Entry, worked_until: LogTime | None) -> bool:
    """Return whether the job ran on well after an error."""
    seen = entry.error.time if entry.error.time_exact else entry.time_after
    return KINDS[entry.error.kind].survivable and (_gap(seen, worked_until) or 0) > SPREAD_SECONDS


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
