"""The base of all checks, and the types that their criteria share."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from fabricmon.features.audit.benchmark_logs import BenchmarkRun
from fabricmon.features.audit.outcome import Outcome
from fabricmon.features.audit.subject import Subject
from fabricmon.model.settings import Settings
from fabricmon.util.selector import check_patterns, split


def as_list(value: Any) -> Any:
    """Also accept `3`, `"3,4"` and `none` where a list is expected."""
    if isinstance(value, str):
        return [] if value.strip().lower() == "none" else split(value)
    return [value] if isinstance(value, int | float) else value


Positive = Annotated[float, Field(gt=0)]
Pattern = Annotated[str, AfterValidator(check_patterns)]
Patterns = Annotated[list[str], BeforeValidator(as_list), AfterValidator(check_patterns)]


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
        return {subject.fabric.name: self.run(subject) for subject in subjects}
