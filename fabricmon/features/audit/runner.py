"""Run every check on every fabric, and put the report together."""

from collections import Counter
from importlib.metadata import version

from fabricmon.detect.engine import EngineSettings
from fabricmon.fabric import words
from fabricmon.fabric.names import natural_order
from fabricmon.fabric.ports import DOWN_STATES, Port
from fabricmon.fabric.rail_inference import infer_rails
from fabricmon.fabric.state import Fabric
from fabricmon.features.audit.benchmark_logs import BenchmarkRun
from fabricmon.features.audit.checks.base import Outcome, not_applicable, too_little
from fabricmon.features.audit.report import (
    AuditedFabric,
    AuditRailMap,
    AuditWindow,
    Check,
    Report,
    worst,
)
from fabricmon.features.audit.settings import AuditSettings
from fabricmon.features.audit.site import SiteIntent
from fabricmon.features.audit.subject import Subject
from fabricmon.features.audit.usage import Usage
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.util.times import rfc3339


def prepare(
    fabric: Fabric, now: float, usage: Usage | None, site: SiteIntent, settings: EngineSettings
) -> Subject:
    """Apply the site's plan to a fabric, which must be the audit's own copy."""
    site.apply(fabric)
    fabric.rails = infer_rails(fabric, settings.rails)
    plan, limits = site.plan_for(fabric.name), settings.limits_for(fabric)
    return Subject(fabric, now, site.criteria, limits, usage, plan, settings.rails)


def run_audit(
    subjects: list[Subject],
    runs: list[BenchmarkRun],
    criteria: AuditSettings,
    *,
    now: float,
    sources: list[str],
    title: str | None = None,
) -> Report:
    checks = []
    for name, check in criteria.checks.items():
        check_cancelled()
        if name in criteria.skip:
            outcomes = {"": not_applicable("Left out by the criteria")}
        else:
            outcomes = check.run_all(subjects, runs)
        nothing = too_little("No fabric is known", "Add a dump or a recording, or audit a daemon")
        checks.append(_join(name, outcomes or {"": nothing}))
    verdict = worst(each.verdict for each in checks)
    return Report(
        verdict="insufficient_data" if verdict == "not_applicable" else verdict,
        title=title or "Fabric audit",
        created_at=_time(now),
        fabricmon=version("fabricmon"),
        sources=sources,
        notes=_unplaced(subjects),
        checks=checks,
        fabrics=[_describe(subject, checks) for subject in subjects],
        criteria=criteria.model_dump(mode="json"),
    )


def _time(time: float) -> str:
    return rfc3339(round(time))


def _unplaced(subjects: list[Subject]) -> list[str]:
    """Name the locations that match a port in none of the fabrics."""
    lacking = [set(subject.fabric.intent.unplaced) for subject in subjects]
    names = sorted(map(str, set.intersection(*lacking))) if lacking else []
    return [f"Locations that match no port: {words.some(names)}"] if names else []


def _join(name: str, outcomes: dict[str, Outcome]) -> Check:
    """Join one check's outcomes on all fabrics into its entry in the report."""
    check = Check(check=name, verdict=worst(each.verdict for each in outcomes.values()), summary="")
    summaries = []
    for fabric, each in outcomes.items():
        prefix = f"{fabric}: " if len(outcomes) > 1 else ""
        summaries.append(prefix + each.summary)
        for part in ("findings", "unjudged", "figures", "tables", "charts"):
            for item in getattr(each, part):
                item.fabric = fabric
                getattr(check, part).append(item)
        check.notes += [prefix + note for note in each.notes]
    check.summary = ". ".join(summaries)
    check.findings.sort(
        key=lambda f: (
            f.verdict,
            f.fabric,
            natural_order(f.device or ""),
            natural_order(f.port or ""),
        )
    )
    return check


def _describe(subject: Subject, checks: list[Check]) -> AuditedFabric:
    fabric, usage = subject.fabric, subject.usage
    hosts = sum(device.kind == "host" for device in fabric.ports.devices)
    layers = Counter(port.link_layer for port in subject.links if port.link_layer)
    return AuditedFabric(
        name=fabric.name,
        link_layer=max(layers, key=layers.__getitem__, default=None),
        hosts=hosts,
        switches=len(fabric.ports.devices) - hosts,
        links=len(subject.live_links),
        window=AuditWindow(start=_time(usage.start), end=_time(usage.end)) if usage else None,
        rail_map=_rail_map(subject, checks) if fabric.rails.cells else None,
    )


def _rail_map(subject: Subject, checks: list[Check]) -> AuditRailMap:
    """Mark each NIC's worst finding. One about a whole leaf is left out, or it would hide them."""
    fabric = subject.fabric
    findings = [f for check in checks for f in check.findings if f.fabric in ("", fabric.name)]
    findings.sort(key=lambda finding: finding.verdict == "fail")
    marks = {(finding.device, finding.port): finding.verdict[0] for finding in findings}

    def letter(nic: Port | None) -> str:
        if nic is None:
            return "-"
        if any(end.state in DOWN_STATES for end in nic.ends):
            return "d"
        places = [(nic.device.name, None), *((end.device.name, end.name) for end in nic.ends)]
        return min((marks[place] for place in places if place in marks), default=".")

    rows = zip(fabric.rails.hosts, fabric.rails.grid.tolist(), strict=True)
    hosts = {host.name: "".join(letter(fabric.ports.by_row[r]) for r in row) for host, row in rows}
    return AuditRailMap(
        rails=fabric.rails.names, hosts={n: hosts[n] for n in sorted(hosts, key=natural_order)}
    )
