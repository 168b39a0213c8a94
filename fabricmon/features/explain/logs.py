"""Take a question from a job's log, and add what the log says to the answer."""

from dataclasses import replace

from fabricmon.collect.job_logs import Cause, JobLog, LogError
from fabricmon.fabric.names import Place
from fabricmon.features.explain.answer import Explanation, Model, Suspect, TimelineEntry
from fabricmon.features.explain.question import Question
from fabricmon.features.explain.watched import ENOUGH
from fabricmon.util.hostlist import compress
from fabricmon.util.name_keys import is_same_device
from fabricmon.util.selector import DeviceSelector
from fabricmon.util.times import read_time, shown_time

# Often only errors have a time, and a watchdog waits for minutes. So the window starts earlier.
LEAD_SECONDS = 900.0
TRAIL_SECONDS = 60.0
ZONE_SECONDS = 26 * 3600.0  # the most by which two time zones differ
_PROVES_A_FAULT = ("port_down", "nic_failed")  # any other error may come from a peer that died


class FirstError(Model):
    at: str | None
    host: str | None
    rank: int | None
    port: str | None
    peer_host: str | None
    peer_port: str | None
    peer_address: str | None
    status: int | None
    meaning: str
    next_step: str
    text: str
    file: str
    line: int


class OtherCause(Model):
    """A reason for a slow or failed job that is not the fabric."""

    kind: str
    summary: str
    next_step: str
    certain: bool
    hosts: list[str]


class LogExplanation(Explanation):
    first_error: FirstError | None
    other_causes: list[OtherCause]


def ask_by_log(question: Question, log: JobLog, modified: float) -> Question:
    """Fill in the hosts and times that a question lacks. A log without times ends at `modified`."""
    error = log.first_error or next(iter(log.errors), None)
    failed_at = error.time.unix() if error and error.time and error.time_exact else None
    question = replace(question, failed_at=failed_at)
    if question.job is not None:
        return question
    end = question.end or (log.last_time.unix() if log.last_time else modified) + TRAIL_SECONDS
    start = log.first_time.unix() if log.first_time else None
    if start and error and error.time and not error.time_exact:
        end = question.end or max(end, modified + TRAIL_SECONDS)
    if start and error and error.time and error.time.unix() - error.delay <= start:
        start = error.time.unix() - error.delay - LEAD_SECONDS
    hosts = question.hosts or ([compress(log.hosts)] if log.hosts else [])
    return replace(question, hosts=hosts, start=question.start or start, end=end)


def is_of_run(log: JobLog, answer: Explanation) -> bool:
    """Return whether a log can be of the run that was explained. Slurm uses its ids again."""
    if not (log.first_time and log.last_time and answer.from_ and answer.to):
        return not log.hosts or any(map(DeviceSelector(answer.hosts).matches, log.hosts))
    slack = LEAD_SECONDS if log.first_time.zone_known else ZONE_SECONDS
    start, end = read_time(answer.from_) - slack, read_time(answer.to) + slack
    return log.first_time.unix() <= end and log.last_time.unix() >= start


def with_guessed_window(answer: Explanation) -> Explanation:
    """Take back a `clear` that rests on the date of a file, which a copy changes."""
    why = "The log has no times, so the hour before its last change was read. Give --from and --to."
    if answer.verdict != "clear" or answer.points_to:
        return answer.model_copy(update={"notes": [*answer.notes, why]})
    summary = "The network was sound in this window, but the job may have run at another time."
    missing = [why, *answer.missing]
    return answer.model_copy(update={"verdict": "unknown", "summary": summary, "missing": missing})


def without_history(log: JobLog, why: str) -> Explanation:
    """Return the answer where the fabric's history cannot be asked."""
    first, last = (shown_time(t.unix()) if t else None for t in (log.first_time, log.last_time))
    return Explanation(
        verdict="unknown",
        coverage=0,
        summary="Only the log was read, which cannot clear the network.",
        suspects=[],
        missing=[why],
        hosts=compress(log.hosts),
        from_=first,
        to=last,
    )


def with_log(answer: Explanation, log: JobLog) -> LogExplanation:
    error, causes = log.first_error, log.causes
    merged = LogExplanation(
        **dict(answer),
        first_error=_shown_error(error) if error else None,
        other_causes=[OtherCause.model_validate(each, from_attributes=True) for each in causes],
    )
    merged.notes = [*answer.notes, *_notes(log, answer)]
    said = [_cause_text(cause) for cause in causes[:2]]
    if error:
        entry = TimelineEntry(at=_time(error), about="log", text=_error_text(error))
        merged.timeline = sorted([*answer.timeline, entry], key=lambda each: each.at or "~")
    elif log.errors:
        said.append("The log has only the errors of ranks that waited for another.")
    is_settled = any(cause.effect == "failed" and cause.certain for cause in causes)
    if is_settled or (error and error.blame == "host"):
        _excuse_symptoms(merged)
    elif error:
        _blame_ends(merged, error)
    if error and not is_settled:
        said.insert(0, _error_text(error))
    merged.summary = " ".join([merged.summary, *said])
    return merged


def _excuse_symptoms(answer: LogExplanation) -> None:
    """Drop the suspects if all are timeouts, which the cause in the log accounts for."""
    if answer.suspects and all(each.is_symptom for each in answer.suspects):
        is_watched = answer.coverage >= ENOUGH and not answer.missing
        answer.verdict, answer.suspects = "clear" if is_watched else "unknown", []
        lead = "The network is clear." if is_watched else "Not all of the network was watched."
        answer.summary = f"{lead} NICs counted only timeouts, which the log accounts for."


def _blame_ends(answer: LogExplanation, error: LogError) -> None:
    """Put first the suspects at the ends of a failed request, or else suspect those ends."""
    ends = [
        (error.host, error.nic),
        (error.peer.host, error.peer.nic) if error.peer else (None,) * 2,
    ]
    named = [
        Suspect(fabric=None, device=host, port=nic, at=_time(error), reason=_error_text(error))
        for host, nic in ends
        if host
    ]
    if answer.suspects:
        answer.suspects = sorted(
            answer.suspects,
            key=lambda each: not any(is_same_device(each.device, end.device) for end in named),
        )
    elif error.kind in _PROVES_A_FAULT and named and not answer.points_to:
        answer.verdict, answer.suspects = "implicated", named
        answer.summary = "The network is implicated."
    elif answer.verdict == "clear" and not answer.points_to:
        # A switch may drop packets without counting them, and the log may be of another time.
        answer.verdict, answer.suspects = "unknown", named
        answer.summary = "No fault shows on the job's links, but nothing explains the log's error."
    elif answer.verdict == "unknown":
        answer.suspects = named


def _time(error: LogError) -> str | None:
    return shown_time(error.time.unix()) if error.time else None


def _error_text(error: LogError) -> str:
    where = f" on {Place(error.host, error.nic)}" if error.host else ""
    rank = f" (rank {error.rank})" if error.rank is not None else ""
    peer = ""
    if far := error.peer:
        name = Place(far.host, far.nic) if far.host else far.address or far.gid
        peer = f", towards {name}" if name else ""
    return f"The log's first error is{where or ' on an unnamed host'}{rank}{peer}. {error.meaning}"


def _cause_text(cause: Cause) -> str:
    where = f" on {compress(cause.hosts)}" if cause.hosts else ""
    verb = "shows" if cause.certain else "suggests"
    return f"The log {verb} a cause{where} that is not the fabric. {cause.summary}"


def _shown_error(error: LogError) -> FirstError:
    peer = error.peer
    same = ("host", "rank", "status", "meaning", "next_step", "text", "file", "line")
    return FirstError(
        **{name: getattr(error, name) for name in same},
        at=_time(error),
        port=error.nic,
        peer_host=peer.host if peer else None,
        peer_port=peer.nic if peer else None,
        peer_address=peer.address if peer else None,
    )


def _notes(log: JobLog, answer: Explanation) -> list[str]:
    notes = [f"{note}." for note in log.notes]
    if log.first_time and not log.first_time.zone_known:
        notes.append(
            "The log's times name no zone. They were read as local time; set TZ if needed."
        )
    if answer.job and not is_of_run(log, answer):
        notes.append("The log seems to be of another run, as its times or hosts do not fit.")
    if not answer.job and (log.world_size or 0) > len(log.ranks):
        notes.append("The log names only some of the job's ranks, so hosts may be missing.")
    return notes
