"""Show an alert to a tenant: the fault, and its own part in it."""

import math

from msgspec.structs import replace

from fabricmon.detect.alert import Alert, Impact, Member
from fabricmon.storage.jobs import Placements


def for_tenant(alert: Alert, own: Placements, now: float) -> Alert:
    """Return the alert with only the tenant's own hosts and jobs, beside the culprit.

    Each field is named here, so that a new one stays hidden. The evidence and the later changes
    are left out, as they measure and name the hosts of others.
    """
    start, end = alert.began_at, alert.resolved_at or math.inf
    runs = own.on(alert.hosts, start, end)
    hosts = {host for host in alert.hosts if own.on([host], start, end)}
    affected = [each for each in alert.affected if each.device in hosts]
    members = [m for m in alert.members if m.device in hosts or m.place == alert.culprit]
    jobs = {run.job.id: run.job for run in runs}
    gpu_seconds = sum(run.job.gpus * run.seconds_within(start, min(end, now)) for run in runs)
    return Alert(
        id=alert.id,
        kind=alert.kind,
        severity=alert.severity,
        current_severity=alert.current_severity,
        state=alert.state,
        began_at=alert.began_at,
        opened_at=alert.opened_at,
        updated_at=alert.updated_at,
        resolved_at=alert.resolved_at,
        resolution=alert.resolution,
        superseded_by=alert.superseded_by,
        stale=alert.stale,
        fabric=alert.fabric,
        culprit=alert.culprit,
        far_end=alert.far_end,
        rail=alert.rail,
        summary=alert.summary,
        action="",  # it is for the site's staff, and says where the parts are
        members=[_without_action(each) for each in members],
        affected=affected,
        affected_count=len(affected),
        hosts=[host for host in alert.hosts if host in hosts],
        timeline=[each for each in alert.timeline if each.event == "opened"],
        impact=Impact(
            jobs=list(jobs.values()),
            tenants=sorted({job.tenant for job in jobs.values()}),
            gpu_hours=round(gpu_seconds / 3600, 6),
        ),
    )


def _without_action(member: Member) -> Member:
    return replace(member, fault=replace(member.fault, action="")) if member.fault else member
