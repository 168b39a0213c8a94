"""Weigh the clues about a job, and give the verdict."""

from collections.abc import Iterator

import sqlalchemy as sa

from fabricmon.features.explain import timeline
from fabricmon.features.explain.answer import ExplainedJob, Explanation, Suspect, Verdict
from fabricmon.features.explain.clues import Clue, Weight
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
from fabricmon.storage.confinement import Confinement
from fabricmon.storage.history.periods import HOUR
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
    newest = newest_reading(connection, ReportRequest("errors"))
    latest = max(now or 0.0, newest) + INSTANT
    start, end = find_window(question, run, latest)
    if now and start < latest:  # the future has not been missed
        end = min(end, latest)
    hosts = find_hosts(connection, question.hosts or (run.hosts if run else ()), question)
    scopes = [Scope(connection, fabric, own, start, end) for fabric, own in hosts.items()]
    found = _examine(connection, scopes, question.within)
    main, stop, lag = found[0], found[0].traffic.final_stop, max(scope.lag for scope in scopes)
    ends = _failing_ends(question, run, main)
    moments = _failing_moments(ends, main)
    for each in found:
        for moment in moments:
            each.look_at(moment)
        each.add_alerts()

    # What was wrong at the last reading is not known to have lasted into a later window.
    clues = [clue for each in found for clue in each.clues if start < newest]
    host_clues = [clue for each in found for clue in each.host_clues if start < newest]
    failed = _failed_hosts(host_clues, main, lag)
    suspects = _suspects(clues, failed, main, moments, lag)
    # The last readings of a job that may still be running are not due yet.
    failures = [
        (time, (max(time - FAILING_SECONDS, start), time))
        for time in ends
        if time < latest - main.scope.together or question.failed_at or (run and run.ended_at)
    ]
    if stop:
        failures += [(stop.at, (stop.earliest, stop.at)), (stop.at, (stop.at, stop.latest))]
    watched = measure_watched(connection, found, failures)
    verdict: Verdict = "implicated" if suspects else "unknown" if watched.gaps else "clear"
    return Explanation(
        verdict=verdict,
        coverage=round(watched.share, 4),
        summary=_summary(suspects, failed, watched, main.traffic, lag),
        suspects=[_shown(clue, main.scope) for clue in suspects[:MAX_SUSPECTS]],
        points_to=[] if suspects else [_shown(clue, main.scope) for clue in failed[:MAX_SUSPECTS]],
        missing=[*watched.gaps, *watched.limits],
        notes=[*_notes(runs, run, main.traffic), *_left_out(suspects or failed, clues)],
        job=_shown_job(run) if run else None,
        hosts=compress({host for own in hosts.values() for host in own}),
        from_=rfc3339(start),
        to=rfc3339(end),
        timeline=timeline.entries(main, clues, host_clues),
        traffic=timeline.points(main.traffic),
    )


def _examine(
    connection: sa.Connection, scopes: list[Scope], within: Confinement
) -> list[Examination]:
    """Examine each fabric at the changes of the job's traffic. The main fabric comes first."""
    # A job's pace shows where it sends the most, but a fault of its storage fabric stops it too.
    pairs = [(scope, Traffic(connection, scope)) for scope in scopes]
    (scope, traffic), *others = sorted(pairs, key=lambda pair: -pair[1].rate.sum())
    found = [Examination(connection, scope, traffic, within)]
    for scope, own in others:
        own.follow(traffic)
        found.append(Examination(connection, scope, own, within))
    for change in traffic.changes:
        found[0].look_at_change(change)
        for each in found[1:]:
            each.look_at((change.earliest, change.latest))
    return found


def _failing_ends(question: Question, run: JobRun | None, main: Examination) -> list[float]:
    """Return the times at which the job may have failed, though its traffic shows no fall."""
    scope, time = main.scope, question.failed_at
    ends = [time] if time and scope.start < time <= scope.end else []
    # A job that dies at once leaves no quiet minute in its window.
    if not main.traffic.final_stop and not (run and run.outcome == "completed"):
        ends.append(scope.end)
    return ends


def _failing_moments(ends: list[float], main: Examination) -> list[Moment]:
    """Return the time before each such end in which its cause may lie."""
    scope, traffic = main.scope, main.traffic
    if not traffic.got_going:  # or its traffic is not counted
        return [(scope.start, scope.end)]
    # A stop does not show until a whole period, and a whole reading, have been quiet.
    seconds = max(FAILING_SECONDS, 2 * traffic.span, 2 * scope.nic_interval)
    return [(max(end - seconds, scope.start), end) for end in ends]


def _failed_hosts(host_clues: list[Clue], main: Examination, lag: float) -> list[Clue]:
    """Return what befell the job's hosts while it ran. A prolog or an epilog may reset NICs."""
    (began, ended), stop = main.traffic.running, main.traffic.final_stop
    first = max(began + lag, stop.earliest - RECOVERY_SECONDS if stop else began)
    last = min(ended + lag, main.scope.end)
    during = (clue for clue in host_clues if clue.end > first and clue.start <= last)
    return sorted(during, key=lambda clue: clue.start)


def _suspects(
    clues: list[Clue], failed: list[Clue], main: Examination, moments: list[Moment], lag: float
) -> list[Clue]:
    """Return the clues that implicate the fabric, the most likely first, and one for each place."""
    stop, changes = main.traffic.final_stop, main.traffic.changes
    times = [*moments, *((change.earliest, change.latest) for change in changes)]
    failures = [(stop.earliest, stop.latest)] if stop else moments

    def is_aftermath(clue: Clue) -> bool:
        """A host that fails leaves its peers' requests unanswered, but not its own."""
        return clue.weight == Weight.RESENDS and any(
            host.place.device != clue.place.device
            and host.overlaps(clue.start - RECOVERY_SECONDS, clue.end + lag)
            for host in failed
        )

    def counts(clue: Clue) -> bool:
        if clue.weight == Weight.NONE or is_aftermath(clue):
            return False
        if clue.start >= main.scope.end and not (stop or moments):  # the job had completed
            return False
        if stop and clue.end < stop.earliest - RECOVERY_SECONDS:
            # It did not stop the job, but it may have cost the job time.
            lasting = (each for each in changes if each.kind != "dipped")
            return not failed and any(clue.overlaps(c.earliest, c.latest + lag) for c in lasting)
        return True

    def is_fatal(clue: Clue) -> bool:
        """RDMA may ride out a flap, but not a NIC's link or a switch that stays down."""
        is_lasting = clue.weight >= Weight.OWN_LINK and clue.end - clue.start > FAILING_SECONDS
        return is_lasting and any(
            first - RECOVERY_SECONDS <= max(clue.start, main.scope.start) <= last <= clue.end
            for first, last in failures
        )

    def likelihood(clue: Clue) -> tuple[bool, bool, bool, int, bool, float]:
        is_timely = any(first <= clue.start <= last + lag for first, last in times)
        at_the_stop = bool(stop and clue.overlaps(stop.earliest, stop.latest + lag))
        is_cause, weight = clue.weight > Weight.RESENDS, clue.weight + 2 * is_timely
        return is_cause, at_the_stop, is_fatal(clue), weight, bool(clue.alert), -clue.start

    suspects: list[Clue] = []
    for clue in sorted(filter(counts, clues), key=likelihood, reverse=True):
        if len(suspects) > MAX_SUSPECTS:  # one too many shows that the list is cut
            break
        if not any(_is_same_part(clue, other) for other in suspects):
            suspects.append(clue)
    return suspects


def _is_same_part(one: Clue, other: Clue) -> bool:
    same_links = bool(one.links) and one.links == other.links
    return one.fabric == other.fabric and (one.place == other.place or same_links)


def _summary(
    suspects: list[Clue], failed: list[Clue], watched: Watched, traffic: Traffic, lag: float
) -> str:
    if suspects:
        first = suspects[0]
        changes = (c for c in traffic.changes if first.overlaps(c.earliest, c.latest + lag))
        change = max(changes, key=lambda each: 1 - each.after / each.before, default=None)
        effect = f" {timeline.change_text(change, with_time=True)}" if change else ""
        return f"The network is implicated. {first.text}{effect}"
    host = f" {failed[0].text} That points to the host." if failed else ""
    if watched.gaps:
        return f"Too little was watched to clear the network. {watched.gaps[0]}{host}"
    share, stop = percent_text(watched.share, 0), traffic.final_stop
    sound = f"The network is clear. {watched.text} were watched for {share} of the time"
    if stop and not host:
        return f"{sound}. They were sound when the job's traffic stopped at {clock_text(stop.at)}."
    idle = " The job sent nothing." if len(traffic.rate) and not traffic.busy.any() else ""
    return f"{sound}, and nothing on them explains harm to the job.{host or idle}"


def _notes(runs: list[JobRun], run: JobRun | None, traffic: Traffic) -> list[str]:
    others = [rfc3339(each.window[0]) for each in runs if each is not run][-3:]
    notes = [f"Other runs of this job began at {', '.join(others)}."] if others else []
    if traffic.span >= HOUR:
        notes.append("Traffic of that time is kept only by the hour, which hides short stalls.")
    return notes


def _left_out(suspects: list[Clue], clues: list[Clue]) -> Iterator[str]:
    """Say which of the answer's lists are not whole."""
    if len(suspects) > MAX_SUSPECTS:
        yield f"There are more than {MAX_SUSPECTS} suspects; only the most likely are listed."
    if len(clues) > (kept := timeline.MAX_EVENTS):
        yield f"The timeline has only the gravest {kept} of the fabric's {len(clues):,} events."


def _shown(clue: Clue, scope: Scope) -> Suspect:
    return Suspect(
        fabric=clue.fabric,
        device=clue.place.device,
        port=clue.place.port,
        at=rfc3339(scope.within(clue.start)),
        reason=clue.text,
        alert=clue.alert,
        is_symptom=clue.weight == Weight.RESENDS,
    )


def _shown_job(run: JobRun) -> ExplainedJob:
    job, outcome = run.job, "running" if run.ended_at is None else run.outcome
    return ExplainedJob(id=job.id, name=job.name, tenant=job.tenant, outcome=outcome)
