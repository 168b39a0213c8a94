"""What a tenant's report holds, and how people see it."""

from pydantic import Field

from fabricmon.detect.alert import Role, Severity
from fabricmon.model.duration import format_duration
from fabricmon.util.hostlist import compress
from fabricmon.util.quantities import percent_text
from fabricmon.web.documents import Document, Layout, Model, Section, as_csv, when

_ROLES = {"cause": "At fault", "victim": "Held back", "exposed": "Exposed"}
_FOOTER = (
    "Times are UTC. A host counts only while one of the tenant's jobs ran on it. It is down while "
    "any of its links is down, and degraded while one is up but slow. Availability is the share "
    "of the watched time that it was not down, without planned work. A flap between two readings "
    "adds no downtime, but can be an incident. The CSV form has every host."
)


class HostTime(Model):
    job_seconds: float
    """For how long the tenant's jobs ran on it. All other figures lie within this time"""
    coverage: float | None
    """The share of that time for which all of its links were watched"""
    availability: float | None
    """The share of the known time that no link was down; null if 100% would be a guess"""
    min_availability: float | None
    """The same, with unwatched time counted as down"""
    down_seconds: float
    planned_down_seconds: float
    """In a maintenance window, or shut on purpose"""
    degraded_seconds: float
    """No link was down, but one was below its speed"""
    incident_seconds: float
    """An incident was open in which it was at fault or held back"""


class _Named(Model):
    host: str


class TenantHost(HostTime, _Named):
    pass


class Incident(Model):
    id: str
    fabric: str
    kind: str
    severity: Severity
    summary: str
    began_at: str
    resolved_at: str | None
    role: Role
    """The gravest part that one of the tenant's hosts had in it"""
    hosts: list[str]
    jobs: list[str]
    gpu_hours: float
    """Of those jobs, while it was open, within the window"""


class Gap(Model):
    from_: str = Field(alias="from")
    to: str


class TenantReport(Document):
    tenant: str
    from_: str = Field(alias="from")
    to: str
    jobs: int
    gpu_hours: float
    gpu_hours_in_incidents: float
    """An hour counts once, however many incidents were open"""
    job_gaps: list[Gap]
    """Times for which jobs may be missing, as their scheduler was not read"""
    total: HostTime
    hosts: list[TenantHost]
    incidents: list[Incident]

    def csv(self) -> bytes:
        return as_csv(TenantHost, self.hosts)

    def layout(self) -> Layout:
        total = self.total
        noted = [each for each in self.hosts if each.min_availability != 1 or any(_losses(each))]
        rest = len(self.hosts) - len(noted)
        return Layout(
            title=f"Network report for {self.tenant}",
            lead=f"From {when(self.from_)} to {when(self.to)} UTC.",
            tiles={
                "availability": _availability(total),
                "of the time watched": percent_text(total.coverage, 2) or "-",
                "host-hours down": _hours(total.down_seconds / 3600),
                "host-hours degraded": _hours(total.degraded_seconds / 3600),
                "incidents": f"{len(self.incidents):,}",
                "jobs": f"{self.jobs:,}",
                "GPU-hours": _hours(self.gpu_hours),
                "GPU-hours in incidents": _hours(self.gpu_hours_in_incidents),
            },
            sections=[
                Section(
                    "Incidents",
                    ("Began", "Ended", "Severity", "Your hosts", "Jobs", "GPU-hours", "Fault"),
                    [_incident_cells(each) for each in self.incidents],
                ),
                Section(
                    f"Hosts with a fault or a gap ({len(noted):,}; {rest:,} had neither)",
                    (
                        *("Host", "Jobs ran", "Watched", "Availability"),
                        *("Down", "Planned", "Degraded", "In incidents"),
                    ),
                    [_host_cells(each) for each in sorted(noted, key=_losses, reverse=True)],
                ),
            ],
            footer=_FOOTER,
        )


def _losses(time: HostTime) -> tuple[float, ...]:
    down = time.down_seconds, time.planned_down_seconds
    return *down, time.degraded_seconds, time.incident_seconds


def _hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 100 else f"{hours:.3g}"


def _availability(time: HostTime) -> str:
    """Show a range where unwatched time leaves the answer open."""
    if time.min_availability is None or not time.coverage:
        return "unknown"
    shares = time.min_availability, 1.0 if time.availability is None else time.availability
    return " to ".join(dict.fromkeys(percent_text(each, 3) for each in shares))


def _host_cells(host: TenantHost) -> list[str]:
    losses = (format_duration(seconds) if seconds else "" for seconds in _losses(host))
    ran = format_duration(host.job_seconds)
    return [host.host, ran, percent_text(host.coverage), _availability(host), *losses]


def _incident_cells(each: Incident) -> list[str]:
    more = f" and {len(each.jobs) - 5:,} more" if each.jobs[5:] else ""
    return [
        when(each.began_at),
        when(each.resolved_at) if each.resolved_at else "open",
        each.severity,
        f"{_ROLES[each.role]}: {compress(each.hosts)}",
        ", ".join(each.jobs[:5]) + more,
        _hours(each.gpu_hours),
        each.summary,
    ]
