"""What a check is, and what it returns."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Device, Port
from fabricmon.features.audit.benchmark_logs import BenchmarkRun
from fabricmon.features.audit.report import (
    AuditFinding,
    AuditTable,
    Chart,
    Figure,
    Level,
    Unjudged,
    Verdict,
    worst,
)
from fabricmon.features.audit.subject import Subject
from fabricmon.model.settings import Settings
from fabricmon.util.selector import check_patterns, split

MAX_EXAMPLES = 100
MAX_BARS = 16


def as_list(value: Any) -> Any:
    """Also accept `3`, `"3,4"` and `none` where a list is expected."""
    if isinstance(value, str):
        return [] if value.strip().lower() == "none" else split(value)
    return [value] if isinstance(value, int | float) else value


Positive = Annotated[float, Field(gt=0)]
Pattern = Annotated[str, AfterValidator(check_patterns)]
Patterns = Annotated[list[str], BeforeValidator(as_list), AfterValidator(check_patterns)]


@dataclass
class Outcome:
    """What a check found. The verdict follows from that, and from what it could not judge."""

    summary: str = ""
    applies: bool = True
    findings: list[AuditFinding] = field(default_factory=list)
    unjudged: list[Unjudged] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    tables: list[AuditTable] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        if not self.applies:
            return "not_applicable"
        found: list[Verdict] = [finding.verdict for finding in self.findings]
        return worst([*found, "insufficient_data" if self.unjudged else "pass"])

    def add(
        self,
        level: Level,
        at: Port | Device | Place | None,
        message: str,
        *,
        expected: object,
        actual: object,
        fix: str,
    ) -> None:
        place = at.place if isinstance(at, Port | Device) else at
        finding = AuditFinding(
            verdict=level,
            device=place.device if place else None,
            port=place.port if place else None,
            message=message,
            expected=str(expected),
            actual=str(actual),
            fix=fix,
        )
        self.findings.append(finding)

    def cannot_judge(self, reason: str, things: Sequence[object] | None = None) -> None:
        """Record why something was not judged. An empty list of `things` records nothing."""
        if things is None or things:
            count, shown = len(things or ()), (things or ())[:MAX_EXAMPLES]
            examples = [thing.name if isinstance(thing, Device) else str(thing) for thing in shown]
            self.unjudged.append(Unjudged(reason=reason, count=count, examples=examples))

    def figure(
        self, name: str, value: float, unit: str = "", better: Literal["higher", "lower"] = "lower"
    ) -> None:
        self.figures.append(Figure(name=name, value=value, unit=unit, better=better))

    def bars(self, title: str, unit: str, values: dict[str, float], limit: float | None) -> None:
        """Add a bar chart of the highest values, beside their limit."""
        top = sorted(values, key=lambda label: -values[label])[:MAX_BARS]
        if top:
            series: dict[str, list[float | None]] = {title: [rounded(values[x]) for x in top]}
            self.charts.append(
                Chart(kind="bars", title=title, unit=unit, labels=top, series=series, limit=limit)
            )


def not_applicable(reason: str) -> Outcome:
    return Outcome(reason, applies=False)


def too_little(summary: str, remedy: str) -> Outcome:
    outcome = Outcome(summary)
    outcome.cannot_judge(remedy)
    return outcome


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


class AuditCheck(Settings):
    """A check. Its fields are its criteria, which users set under its name in `audit`."""

    signals: ClassVar[tuple[str, ...]] = ()  # the counters it reads, besides errors and bytes

    @abstractmethod
    def run_all(self, subjects: list[Subject], runs: list[BenchmarkRun]) -> dict[str, Outcome]:
        """Return the outcome for each fabric by name; or one outcome, under an empty name."""


class FabricCheck(AuditCheck):
    """A check that judges each fabric on its own."""

    @abstractmethod
    def run(self, subject: Subject) -> Outcome: ...

    def run_all(self, subjects: list[Subject], runs: list[BenchmarkRun]) -> dict[str, Outcome]:
        outcomes = {}
        for subject in subjects:
            outcome = outcomes[subject.fabric.name] = self.run(subject)
            if outcome.verdict in ("pass", "warn"):  # the fault may be in the part that was lost
                outcome.cannot_judge("Input that failed or could not be read", subject.unread)
        return outcomes
