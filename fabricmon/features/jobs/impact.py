"""Add up the jobs and GPU-hours on each alert's hosts while it fires."""

from collections import defaultdict

from fabricmon.detect.alert import Alert, Impact
from fabricmon.features.jobs.job_maps import JobMap

MAX_LISTED = 200  # jobs, and tenants; the hours count all of them
_HARMLESS = ("monitoring_gap",)


class ImpactCounter:
    """Counts each alert's impact. A job counts all its GPUs, as one slow link slows every rank."""

    def __init__(self) -> None:
        self.maps: dict[str, JobMap] = {}  # by source
        # For each firing alert and source, the time up to which its hours are counted.
        self._counted: dict[str, dict[str, float]] = {}

    def resume(self, alert: Alert) -> None:
        """Go on counting after a restart, from the time at which the alert was stored."""
        if alert.impact:
            stored_at = alert.updated_at
            self._counted[alert.id] = defaultdict(lambda: stored_at)

    def settle(self, alert: Alert, now: float) -> Impact | None:
        """Return the alert's impact up to `now`. Hours wait while a source cannot be read."""
        if alert.kind in _HARMLESS:
            return alert.impact
        began_at = alert.began_at
        counted = self._counted.setdefault(alert.id, defaultdict(lambda: began_at))
        impact = alert.impact
        involved = {each.device for each in alert.members if not each.cleared}
        hosts = involved.intersection(alert.hosts)
        for source, job_map in self.maps.items():
            until = min(now, job_map.valid_until)
            if until >= counted[source] and (impact or now <= job_map.valid_until):
                impact = _add(impact or Impact(), job_map, hosts, counted[source], until)
                counted[source] = until
        if alert.state == "resolved":
            del self._counted[alert.id]
        return impact


def _add(old: Impact, job_map: JobMap, hosts: set[str], start: float, end: float) -> Impact:
    """Return `old` with the jobs of an interval added. Copies of the alert still share `old`."""
    jobs = {job.id: job for job in old.jobs}
    gpu_seconds = 0.0
    for running in job_map.on(hosts):
        began = job_map.read_at if running.started_at is None else running.started_at
        gpu_seconds += running.job.gpus * max(0, end - max(start, began))
        jobs[running.job.id] = running.job
    tenants = {*old.tenants, *(job.tenant for job in jobs.values())} - {""}
    return Impact(
        jobs=sorted(jobs.values(), key=lambda job: (-job.gpus, job.id))[:MAX_LISTED],
        tenants=sorted(tenants)[:MAX_LISTED],
        gpu_hours=round(old.gpu_hours + gpu_seconds / 3600, 6),
    )
