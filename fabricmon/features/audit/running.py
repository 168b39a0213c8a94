"""Run every check on every fabric, and put the report together."""

from collections import Counter
from collections.abc import Callable
from importlib.metadata import version

from fabricmon.detect.engine import EngineSettings
from fabricmon.fabric import words
from fabricmon.fabric.names import natural_order
from fabricmon.fabric.ports import Port
from fabricmon.fabric.rail_inference import infer_rails
from fabricmon.fabric.state import Fabric
from fabricmon.features.audit.benchmark_logs import Run
from fabricmon.features.audit.checks import (
    cabling_plan,
    collectives,
    firmware,
    link_health,
    link_speed,
    lossless_config,
    oversubscription,
    path_balance,
    rail_alignment,
    subnet,
)
from fabricmon.features.audit.outcome import Outcome, not_applicable, too_little
from fabricmon.features.audit.report import AuditedFabric, Check, RailMap, Report, Window, worst
from fabricmon.features.audit.settings import AuditSettings, CheckName
from fabricmon.features.audit.site import Site
from fabricmon.features.audit.subject import Subject
from fabricmon.features.audit.usage import Usage
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.util.times import rfc3339

# `collectives` comes after these. It reads logs, which belong to no one fabric.
FABRIC_CHECKS: dict[CheckName, Callable[[Subject], Outcome]] = {
    "rail_alignment": rail_alignment.check,
    "cabling_plan": cabling_plan.check,
    "oversubscription": oversubscription.check,
    "path_balance": path_balance.check,
    "link_speed": link_speed.check,
    "lossless_config": lossless_config.check,
    "firmware": firmware.check,
    "subnet": subnet.check,
    "link_health": link_health.check,
}


def prepare(
    fabric: Fabric, now: float, usage: Usage | None, site: Site, settings: EngineSettings
) -> Subject:
    """The fabric must be the audit's own, as this lays the plan over it."""
    site.apply(fabric)
    fabric.rails = infer_rails(fabric, settings.rails)
    return Subject(fabric, now, site.criteria, settings.rules, usage, site.plan_for(fabric))


def run_audit(
    subjects: list[Subject],
    runs: list[Run],
    criteria: AuditSettings,
    *,
    now: float,
    sources: list[str],
    title: str | None = None,
) -> Report:
    checks = []
    for name in (*FABRIC_CHECKS, "collectives"):
        check_cancelled()
        if name in criteria.skip:
            outcomes = {"": not_applicable("Left out by the criteria")}
        elif name == "collectives":
            outcomes = {"": collectives.check(runs, subjects, criteria.collectives)}
        else:
            outcomes = {each.fabric.name: FABRIC_CHECKS[name](each) for each in subjects}
        nothing = too_little("No fabric is known", "Add a dump or a recording, or audit a daemon")
        checks.append(_join(name, outcomes or {"": nothing}))
    verdict = worst(check.verdict for check in checks)
    return Report(
        verdict="insufficient_data" if verdict == "not_applicable" else verdict,
        title=title or "Fabric audit",
        created_at=rfc3339(round(now)),
        fabricmon=version("fabricmon"),
        sources=sources,
        notes=_unplaced(subjects),
        checks=checks,
        fabrics=[_describe(subject, checks) for subject in subjects],
        criteria=criteria.model_dump(mode="json"),
    )


def _unplaced(subjects: list[Subject]) -> list[str]:
    """One file of locations may serve several fabrics."""
    lacking = [set(subject.fabric.intent.unplaced) for subject in subjects]
    names = sorted(map(str, set.intersection(*lacking))) if lacking else []
    return [f"Locations that match no port: {words.some(names)}"] if names else []


def _join(name: str, outcomes: dict[str, Outcome]) -> Check:
    """One entry for a check, however many fabrics it ran on."""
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
        window=Window(start=rfc3339(round(usage.start)), end=rfc3339(round(usage.end)))
        if usage
        else None,
        rail_map=_rail_map(subject, checks) if fabric.rails.cells else None,
    )


def _rail_map(subject: Subject, checks: list[Check]) -> RailMap:
    """A finding about a leaf as a whole marks none of its NICs, or it would bury theirs."""
    fabric = subject.fabric
    findings = [f for check in checks for f in check.findings if f.fabric in ("", fabric.name)]
    findings.sort(key=lambda finding: finding.verdict == "fail")
    marks = {(finding.device, finding.port): finding.verdict[0] for finding in findings}

    def letter(nic: Port | None) -> str:
        if nic is None:
            return "-"
        if any(end.state in ("down", "admin_down") for end in nic.ends):
            return "d"
        places = [(nic.device.name, None), *((end.device.name, end.name) for end in nic.ends)]
        return min((marks[place] for place in places if place in marks), default=".")

    rows = zip(fabric.rails.hosts, fabric.rails.grid.tolist(), strict=True)
    hosts = {host.name: "".join(letter(fabric.ports.by_row[r]) for r in row) for host, row in rows}
    return RailMap(
        rails=fabric.rails.names, hosts={n: hosts[n] for n in sorted(hosts, key=natural_order)}
    )
