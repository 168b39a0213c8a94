"""Weigh the clues about a job, and give the verdict."""

import sqlalchemy as sa

from fabricmon.features.explain import timeline
from fabricmon.features.explain.answer import ExplainedJob, Explanation, Suspect, Verdict
from fabricmon.features.explain.clues import READING_LAG, Clue, Weight
from fabricmon.features.explain.examination import Examination, Moment
from fabricmon.features.explain.question import (
    Question,
    choose_run,
    confine_times,
    find_hosts,
    find_window,
)
from fabricmon.features.explain.scope import Scope
from fabricmon.features.explain.traffic import Traffic
from fabricmon.features.explain.watched import Watched, measure_watched
from fabricmon.features.reports.request import INSTANT, ReportRequest, newest_reading
from fabricmon.storage.jobs import JobRun
from fabricmon.util.hostlist import compress
from fabricmon.util.quantities import percent_text
from fabricmon.util.times import clock_text, rfc3339

MAX_SUSPECTS = 10
FAILING_SECONDS = 150.0  # RDMA retries for up to two minutes before a job learns of a loss
RECOVERY_SECONDS = 300.0  # a job that runs on for so long after a fault has got over it


def explain(
    connection: sa.Connection, question: Question, runs: list[JobRun], now: float | None
) -> Explanation:
    """Answer a question from the history. `runs` are those of the job that it names.

    `now` is None for a history that is no longer written, which ends at its newest reading.
    """
    run = choose_run(question, runs)
    question = confine_times(question, run)
    latest = max(now or 0.0, newest_reading(connection, ReportRequest("errors"))) + INSTANT
    start, end = find_window(question, run, latest)
    if now and start < latest:  # the future has not been missed
        end = min(end, latest)
    hosts = find_hosts(connection, question.hosts or (run.hosts if run else ()), question)
    found = []
    for fabric, own in hosts.items():
        scope = Scope(connection, fabric, own, start, end)
        found.append(Examination(connection, scope, Traffic(connection, scope), question.within))
    # A job's pace shows where it sends the most, but a fault of its storage fabric stops it too.
    main = max(found, key=lambda each: each.traffic.rate.sum())
    moments = _failing_moments(question, run, main)
    for each in found:
        for change in main.traffic.changes:
            each.look_at_change(change)
        for moment in moments:
            each.look_at(moment)
        each.add_alerts()

    clues = [clue for each in found for clue in each.clues]
    host_clues = [clue for each in found for clue in each.host_clues]
    failed = _failed_hosts(host_clues, main.traffic)
    suspects = _suspects(clues, failed, main.traffic, moments)
    stop, names = main.traffic.final_stop, {clue.place.device for clue in failed}
    watched = measure_watched([each.scope for each in found], stop, names)
    verdict: Verdict = "implicated" if suspects else "clear" if watched.is_enough else "unknown"
    return Explanation(
        verdict=verdict,
        coverage=round(watched.share, 4),
        summary=_summary(suspects, failed, watched, main.traffic),
        suspects=[_shown(clue, start) for clue in suspects],
        points_to=[] if suspects else [_shown(clue, start) for clue in failed[:MAX_SUSPECTS]],
        missing=watched.missing,
        notes=_notes(runs, run),
        job=_shown_job(run) if run else None,
        hosts=compress({host for own in hosts.values() for host in own}),
        from_=rfc3339(start),
        to=rfc3339(end),
        timeline=timeline.entries(main, clues, host_clues),
        traffic=timeline.points(main.traffic),
    )


def _failing_moments(question: Question, run: JobRun | None, main: Examination) -> list[Moment]:
    """Return the times at which the job may have failed, though its traffic shows no fall."""
    scope, traffic = main.scope, main.traffic
    ends = [question.failed_at] if question.failed_at else []
    # A job that dies at once leaves no quiet minute in its window.
    if not traffic.final_stop and not (run and run.outcome == "completed"):
        ends.append(scope.end)
    if not traffic.busy.any():  # it never got going, or its traffic is not counted
        return [(scope.start, scope.end)]
    return [(max(end - FAILING_SECONDS, scope.start), end) for end in ends]


def _failed_hosts(host_clues: list[Clue], traffic: Traffic) -> list[Clue]:
    """Return what befell the job's hosts while it ran. A prolog may reset NICs before that."""
    began, ended = traffic.running
    during = (c for c in host_clues if began + READING_LAG < c.start <= ended + READING_LAG)
    return sorted(during, key=lambda clue: clue.start)


def _suspects(
    clues: list[Clue], failed: list[Clue], traffic: Traffic, moments: list[Moment]
) -> list[Clue]:
    """Return the clues that implicate the fabric, the most likely first, and one for each place."""
    stop = traffic.final_stop
    times = [*moments, *((change.earliest, change.latest) for change in traffic.changes)]

    def counts(clue: Clue) -> bool:
        if stop and clue.end < stop.earliest - RECOVERY_SECONDS:
            return False
        # A host that fails leaves its peers' requests unanswered, and its own NICs idle.
        is_aftermath = clue.weight == Weight.RESENDS and any(
            host.start <= clue.end + READING_LAG for host in failed
        )
        return clue.weight > Weight.NONE and not is_aftermath

    def likelihood(clue: Clue) -> tuple[bool, bool, int, bool, float]:
        is_timely = any(first <= clue.start <= last + READING_LAG for first, last in times)
        at_the_stop = bool(stop and clue.overlaps(stop.earliest, stop.latest + READING_LAG))
        is_cause = clue.weight > Weight.RESENDS
        return is_cause, at_the_stop, clue.weight + 2 * is_timely, bool(clue.alert), -clue.start

    suspects: list[Clue] = []
    for clue in sorted(filter(counts, clues), key=likelihood, reverse=True):
        if len(suspects) == MAX_SUSPECTS:
            break
        if not any(_is_same_part(clue, other) for other in suspects):
            suspects.append(clue)
    return suspects


def _is_same_part(one: Clue, other: Clue) -> bool:
    same_links = bool(one.links) and one.links == other.links
    return one.fabric == other.fabric and (one.place == other.place or same_links)


def _summary(suspects: list[Clue], failed: list[Clue], watched: Watched, traffic: Traffic) -> str:
    if suspects:
        first = suspects[0]
        changes = (c for c in traffic.changes if first.overlaps(c.earliest, c.latest + READING_LAG))
        change = max(changes, key=lambda each: 1 - each.after / each.before, default=None)
        effect = f" {timeline.change_text(change, with_time=True)}" if change else ""
        return f"The network is implicated. {first.text}{effect}"
    host = f" {failed[0].text} That points to the host." if failed else ""
    if not watched.is_enough:
        return f"Too little was watched to clear the network. {watched.missing[0]}{host}"
    share, stop = percent_text(watched.share, 0), traffic.final_stop
    sound = f"The network is clear. {watched.text} were watched for {share} of the time"
    if stop and not host:
        return f"{sound}. They were sound when the job's traffic stopped at {clock_text(stop.at)}."
    idle = " The job sent nothing." if len(traffic.rate) and not traffic.busy.any() else ""
    return f"{sound}, and nothing on them explains harm to the job.{host or idle}"


def _notes(runs: list[JobRun], run: JobRun | None) -> list[str]:
    others = [rfc3339(each.window[0]) for each in runs if each is not run][-3:]
    return [f"Other runs of this job began at {', '.join(others)}."] if others else []


def _shown(clue: Clue, start: float) -> Suspect:
    device, port, at = clue.place.device, clue.place.port, rfc3339(max(clue.start, start))
    return Suspect(
        fabric=clue.fabric, device=device, port=port, at=at, reason=clue.text, alert=clue.alert
    )


def _shown_job(run: JobRun) -> ExplainedJob:
    job, outcome = run.job, "running" if run.ended_at is None else run.outcome
    return ExplainedJob(id=job.id, name=job.name, tenant=job.tenant, outcome=outcome)
