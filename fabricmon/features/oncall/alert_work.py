"""Find what on-call has done about an alert: what muted it, what ended that, and verifications."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Literal

import sqlalchemy as sa
from pydantic import Field

from fabricmon.detect.alert import Alert
from fabricmon.fabric.names import Place
from fabricmon.features.oncall import known_issues, silences, verifications
from fabricmon.features.oncall.alert_scope import link_ends
from fabricmon.features.oncall.known_issues import KnownIssue
from fabricmon.features.oncall.link_tests import Verdict
from fabricmon.features.oncall.records import Timestamp
from fabricmon.features.oncall.silences import Silence
from fabricmon.features.oncall.verifications import Verification
from fabricmon.storage import tables
from fabricmon.storage.log import SYSTEM

MAX_MUTES = 200  # the latest changes of one alert's muting
# A link that is plugged in again resolves its alert at once, and is verified afterwards.
VERIFIED_WITHIN = 86400.0

EventName = Literal[
    "silenced",
    "maintenance",
    "marked_known",
    "silence_ended",
    "maintenance_ended",
    "mark_ended",
    "unmuted",
    "verification_started",
    "verification_passed",
    "verification_failed",
    "verification_inconclusive",
]
_VERDICTS: dict[Verdict, EventName] = {
    "pass": "verification_passed",
    "fail": "verification_failed",
    "insufficient_data": "verification_inconclusive",
}


@dataclass(frozen=True)
class OnCallEvent:
    at: Timestamp
    event: EventName
    by: Annotated[str | None, Field(description="Null if no person did it")] = None
    text: str = ""
    silence_id: str | None = None


@dataclass
class AlertWork:
    """The events, oldest first, and the records behind them."""

    events: list[OnCallEvent] = field(default_factory=list)
    silences: list[Silence] = field(default_factory=list)
    known_issues: list[KnownIssue] = field(default_factory=list)
    verifications: list[Verification] = field(default_factory=list)


def find_work(connection: sa.Connection, alert: Alert, now: float) -> AlertWork:
    work = AlertWork(verifications=_verifications(connection, alert))
    for test in work.verifications:
        work.events += _verification_events(test, now)
    ends: dict[str, OnCallEvent] = {}  # by the id of the silence or issue
    end = None  # of whatever muted it last
    for time, reason in _mute_changes(connection, alert.id):
        if not reason:
            if not (end and end.at <= time):
                text = "More is at fault than was muted, or the fault has changed"
                work.events.append(OnCallEvent(time, "unmuted", text=text))
        elif silence := silences.with_reason(connection, reason):
            work.silences.append(silence)
            name: EventName = "maintenance" if silence.maintenance else "silenced"
            work.events.append(
                OnCallEvent(time, name, silence.created_by, silence.comment, silence.id)
            )
            end = ends[silence.id] = _end_of_silence(silence)
        elif issue := _known_issue(connection, alert, reason, time):
            work.known_issues.append(issue)
            text = f"Ticket {issue.ticket}. {issue.comment}".removesuffix(". ")
            work.events.append(OnCallEvent(time, "marked_known", issue.created_by, text))
            end = ends[issue.id] = _end_of_issue(connection, issue)
    # What merely runs out after the alert has resolved is no part of its story.
    work.events += [
        each for each in ends.values() if each.by or each.at <= (alert.resolved_at or now)
    ]
    work.events.sort(key=lambda event: event.at)
    work.silences = list({each.id: each for each in work.silences}.values())
    work.known_issues = list({each.id: each for each in work.known_issues}.values())
    return work


def _mute_changes(connection: sa.Connection, alert_id: str) -> list[tuple[float, str | None]]:
    """Return when the alert was muted and why, or unmuted, oldest first."""
    log = tables.log.c
    query = sa.select(log.time, log.detail).order_by(log.id.desc()).limit(MAX_MUTES)
    query = query.where(log.subject == alert_id, log.action.in_(("alert.muted", "alert.unmuted")))
    rows = reversed(connection.execute(query).all())
    return [(time, json.loads(detail).get("by")) for time, detail in rows]


def _end_of_silence(silence: Silence) -> OnCallEvent:
    name: EventName = "maintenance_ended" if silence.maintenance else "silence_ended"
    text = "" if silence.ended_by else "Its time ran out"
    return OnCallEvent(silence.ends_at, name, silence.ended_by, text, silence.id)


def _known_issue(
    connection: sa.Connection, alert: Alert, reason: str, time: float
) -> KnownIssue | None:
    """Find the issue that gave this reason. Links that were marked together share theirs."""
    known = tables.known_links.c
    devices = {end.device for end in link_ends(alert)} | {alert.culprit.device}
    query = tables.known_links.select().where(known.fabric == alert.fabric, known.expires_at > time)
    rows = connection.execute(query.where(known.device.in_(devices)).order_by(known.id.desc()))
    issues = {each.place: each for each in map(known_issues.decode, rows) if each.reason == reason}
    places = (*link_ends(alert), *(Place(device, None) for device in devices))
    return next(filter(None, map(issues.get, places)), None)


def _end_of_issue(connection: sa.Connection, issue: KnownIssue) -> OnCallEvent:
    if not issue.ended_at:
        return OnCallEvent(issue.expires_at, "mark_ended", text="Its time ran out")
    log = tables.log.c
    query = sa.select(log.actor).where(log.subject == issue.id, log.action == "known_link.ended")
    actor = connection.scalar(query)
    by, because = None if actor == SYSTEM else actor, issue.ended_because or ""
    return OnCallEvent(issue.ended_at, "mark_ended", by, because[:1].upper() + because[1:])


def _verifications(connection: sa.Connection, alert: Alert) -> list[Verification]:
    ends, column = set(link_ends(alert)), tables.verifications.c
    query = tables.verifications.select().where(column.fabric == alert.fabric).order_by(column.id)
    query = query.where(column.ended_at.is_(None) | (column.ended_at >= alert.began_at))
    if alert.resolved_at:
        query = query.where(column.created_at <= alert.resolved_at + VERIFIED_WITHIN)
    rows = connection.execute(query) if ends else ()
    return [verifications.decode(row) for row in rows if Place(row.device, row.port) in ends]


def _verification_events(test: Verification, now: float) -> Iterator[OnCallEvent]:
    link = Place(test.device, test.port)
    yield OnCallEvent(test.created_at, "verification_started", test.created_by, str(link))
    if result := test.outcome(now):
        at = test.ended_at or test.created_at + test.duration
        yield OnCallEvent(
            at, _VERDICTS[result.verdict], text="\n".join([str(link), *result.reasons])
        )
