"""Compare two audit reports: before and after tuning, or of two fabrics."""

from dataclasses import dataclass
from typing import Literal

from fabricmon.features.audit.report import AuditFinding, Check, Figure, Report, Verdict

Trend = Literal["better", "worse", "same", "changed"]
SAME_WITHIN = 0.01
_GRADES: tuple[Verdict | None, ...] = ("fail", "warn", "pass")


@dataclass(kw_only=True)
class FigurePair:
    name: str
    unit: str
    before: float | None
    after: float | None
    trend: Trend


@dataclass(kw_only=True)
class CheckPair:
    check: str
    before: Verdict | None
    after: Verdict | None
    trend: Trend
    figures: list[FigurePair]
    gone: list[AuditFinding]  # only in the first report
    new: list[AuditFinding]
    kept: int


@dataclass(kw_only=True)
class AuditComparison:
    verdict: Verdict  # of the second report
    notes: list[str]
    checks: list[CheckPair]
    before: Report
    after: Report


def compare(before: Report, after: Report) -> AuditComparison:
    first, second = ({check.check: check for check in each.checks} for each in (before, after))
    # One fabric is set against another whatever their names; several go by their names.
    by_fabric = max(len(before.fabrics), len(after.fabrics)) > 1
    differing = [key for key in after.criteria if before.criteria.get(key) != after.criteria[key]]
    return AuditComparison(
        verdict=after.verdict,
        notes=[f"The criteria differ in: {', '.join(differing)}"] if differing else [],
        checks=[_pair(n, first.get(n), second.get(n), by_fabric) for n in first | second],
        before=before,
        after=after,
    )


def _pair(name: str, before: Check | None, after: Check | None, by_fabric: bool) -> CheckPair:
    def key(finding: AuditFinding) -> tuple[object, ...]:
        """Measured values vary from run to run, so a finding is known by what it asks for."""
        return finding.fabric * by_fabric, finding.device, finding.port, finding.fix

    def label(figure: Figure) -> str:
        return f"{figure.fabric}: {figure.name}" if by_fabric and figure.fabric else figure.name

    was, now = ({key(f) for f in check.findings} if check else set() for check in (before, after))
    old, new = ({label(f): f for f in check.figures} if check else {} for check in (before, after))
    verdicts = [check.verdict if check else None for check in (before, after)]
    trend: Trend = "same" if verdicts[0] == verdicts[1] else "changed"
    if trend == "changed" and set(verdicts) <= set(_GRADES):
        trend = "better" if _GRADES.index(verdicts[1]) > _GRADES.index(verdicts[0]) else "worse"
    return CheckPair(
        check=name,
        before=verdicts[0],
        after=verdicts[1],
        trend=trend,
        figures=[_figures(each, old.get(each), new.get(each)) for each in old | new],
        gone=[f for f in before.findings if key(f) not in now] if before else [],
        new=[f for f in after.findings if key(f) not in was] if after else [],
        kept=sum(key(f) in was for f in after.findings) if after else 0,
    )


def _figures(name: str, before: Figure | None, after: Figure | None) -> FigurePair:
    trend: Trend = "changed"
    if before and after and abs(after.value - before.value) <= SAME_WITHIN * abs(before.value):
        trend = "same"
    elif before and after and after.better:
        trend = "better" if (after.value > before.value) == (after.better == "higher") else "worse"
    return FigurePair(
        name=name,
        unit=next(figure.unit for figure in (after, before) if figure),
        before=before.value if before else None,
        after=after.value if after else None,
        trend=trend,
    )
