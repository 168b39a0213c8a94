"""The links or devices that share one alert. Each has its own trouble, and its own end."""

from collections.abc import Iterable, Iterator

from fabricmon.detect.active import ActiveAlert, Part, Tracking, load_bases, store_bases
from fabricmon.detect.correlation.grouping import Fault
from fabricmon.detect.correlation.shared_causes import inhibitors
from fabricmon.detect.finding import Finding
from fabricmon.detect.registry import KINDS
from fabricmon.detect.view import View
from fabricmon.fabric.ports import Port

MAX_PARTS = 256
MAX_BASES = 32  # of each


def parts_of(fault: Fault) -> list[Part]:
    """The gravest finding about each link or device, where there are several."""
    if KINDS[fault.head.kind].family not in ("link", "device"):
        return []
    gravest: dict[frozenset[object], Finding] = {}
    for finding in fault.findings:
        if finding.opens and not finding.also:
            gravest.setdefault(frozenset(finding.ports or finding.devices), finding)
    findings = list(gravest.values())[:MAX_PARTS]
    return [_part(each) for each in findings] if len(findings) > 1 else []


def _part(finding: Finding) -> Part:
    port = finding.culprit if isinstance(finding.culprit, Port) else None
    return Part(
        kind=finding.kind,
        severity=finding.severity,
        culprit=finding.culprit.place,
        far_end=port.peer.place if port and port.peer else None,
        summary=finding.summary,
        action=finding.action,
        began_at=finding.began_at,
        evidence=finding.evidence,
        rests_on=store_bases(finding.inputs[:MAX_BASES]),
        clear_after=finding.clear_after,
        yields_to=inhibitors(finding),
    )


def out_of_sight(
    view: View, open_alerts: Iterable[ActiveAlert], findings: list[Finding]
) -> list[Finding]:
    """What was last found of the parts whose data has stopped, lest they pass for mended."""
    lost = [each for active in open_alerts for each in _unseen(view, active.tracking)]
    found = {(each.kind, each.culprit) for each in findings} if lost else set()
    return [each for each in lost if (each.kind, each.culprit) not in found]


def _unseen(view: View, tracking: Tracking) -> Iterator[Finding]:
    if tracking.quiet_since is not None:  # all were seen mended
        return
    for part in tracking.parts:
        bases = load_bases(view.fabric, part.rests_on)
        if not bases or any(view.fresh[port.row] for port, _ in bases):
            continue
        if culprit := view.fabric.ports.find(part.culprit):
            yield Finding(
                kind=part.kind,
                severity=part.severity,
                culprit=culprit,
                summary=part.summary,
                action=part.action,
                began_at=part.began_at,
                evidence=part.evidence,
                inputs=bases,
                clear_after=part.clear_after,
            )
