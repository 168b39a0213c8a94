"""What a rule reports. Diagnosis decides which findings become alerts."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from fabricmon.detect.alert import SEVERITY_ORDER, Evidence, Severity
from fabricmon.detect.kinds import KINDS
from fabricmon.fabric.ports import Device, Port

_PRECEDENCE = {name: -position for position, name in enumerate(KINDS)}

Basis = tuple[Port, str | None]
"""A port's signal, or with None its state."""


@dataclass(kw_only=True, eq=False)
class Finding:
    kind: str
    severity: Severity
    culprit: Port | Device
    summary: str
    action: str
    began_at: float
    # Set if it reports something that happened, and not a state that each reading shows again.
    last_event_at: float | None = None
    evidence: list[Evidence] = field(default_factory=list)
    # The alert resolves once the finding has been gone for `clear_after` seconds, during which
    # some of the data that it `rests_on` was fresh.
    rests_on: list[Basis]
    clear_after: float
    opens: bool = True  # False: too slight to raise an alert, but enough to keep one open
    wait: float = 0.0  # how long it must last before it raises one, so that a cause can show
    also: list[Port | Device | str] = field(default_factory=list)  # at fault beside the culprit
    interchangeable: bool = False  # any of those would do as the culprit
    vague: bool = False  # it is sure of no culprit, so an open alert keeps what it says
    victims: list[Port] = field(default_factory=list)
    # It is only a symptom, if a finding of one of these kinds has a culprit or victim among its
    # own ports or its `suspects`.
    yields_to: tuple[str, ...] = ()
    suspects: list[Port] = field(default_factory=list)

    @property
    def devices(self) -> list[Device]:
        """Those that are at fault as a whole."""
        return [each for each in (self.culprit, *self.also) if isinstance(each, Device)]

    @property
    def ports(self) -> list[Port]:
        """Both ends of every link at fault."""
        subjects = (self.culprit, *self.also)
        return [end for each in subjects if isinstance(each, Port) for end in each.ends]


def rank(severity: Severity, kind: str) -> tuple[int, int]:
    """Of several findings about one fault, the highest gives the alert its words."""
    return SEVERITY_ORDER[severity], _PRECEDENCE.get(kind, 0)


def weight(finding: Finding) -> tuple[object, ...]:
    """Ties go to what covers more, then to a fixed end, so that an alert does not flicker."""
    culprit = finding.culprit
    order = -culprit.id if isinstance(culprit, Port) else 0
    return (
        finding.opens,
        rank(finding.severity, finding.kind),
        not finding.yields_to,
        len(finding.also),
        order,
    )


def either_end(ports: Iterable[Port], *signals: str | None) -> list[Basis]:
    return [(end, signal) for port in ports for end in port.ends for signal in signals]


def measure(
    port: Port, signal: str, value: float, threshold: float, unit: str, text: str
) -> Evidence:
    return Evidence(
        type="measure",
        text=f"{port}: {text}",
        device=port.device.name,
        port=port.name,
        signal=signal,
        value=float(f"{value:.6g}"),
        threshold=float(f"{threshold:.6g}"),
        unit=unit,
    )
