"""What a rule reports. The correlator decides which findings become alerts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fabricmon.detect.alert import Evidence, Severity
from fabricmon.fabric.ports import Device, Port

Subject = Port | Device
Input = tuple[Port, str | None]
"""A port's signal, or with None its state."""


class Proof(NamedTuple):
    """What shows that a fault is mended: one of these counters at this mean rate, or above."""

    signals: tuple[str, ...]
    rate: float
    patience: float = 4 * 3600  # without proof, the alert resolves after so many quiet seconds


@dataclass(kw_only=True, eq=False)
class Finding:
    kind: str
    severity: Severity
    culprit: Subject
    summary: str
    action: str
    began_at: float
    # Set if it reports something that happened, and not a state that each reading shows again.
    last_event_at: float | None = None
    evidence: list[Evidence] = field(default_factory=list)
    # The alert resolves once the finding has been gone for `clear_after` seconds, during which
    # some of the data in its `inputs` was fresh.
    inputs: list[Input]
    clear_after: float
    # Set if the fault shows only under load. It is looked for on the ports of `inputs`.
    proof: Proof | None = None
    opens: bool = True  # False: too slight to raise an alert, but enough to keep one open
    wait: float = 0.0  # how long it must last before it raises one, so that a cause can show
    also: list[Subject | str] = field(default_factory=list)  # its subjects beside the culprit
    interchangeable: bool = False  # any of them would do as the culprit
    vague: bool = False  # it is sure of no culprit, so an open alert keeps what it says
    # What is at fault, if not all of its subjects. Those that are left out are victims.
    causes: Sequence[Subject] | None = None
    victims: list[Port] = field(default_factory=list)
    suspects: list[Port] = field(default_factory=list)  # a fault on these would explain it too
    ruled_out: tuple[str, ...] = ()  # kinds in its `Kind.inhibited_by` that can't explain this one

    @property
    def devices(self) -> list[Device]:
        """The devices that it is about as a whole."""
        return [each for each in (self.culprit, *self.also) if isinstance(each, Device)]

    @property
    def ports(self) -> list[Port]:
        """Both ends of every link that it is about."""
        subjects = (self.culprit, *self.also)
        return [end for each in subjects if isinstance(each, Port) for end in each.ends]


def either_end(ports: Iterable[Port], *signals: str | None) -> list[Input]:
    return [(end, signal) for port in ports for end in port.ends for signal in signals]


def measure(
    subject: Subject, signal: str | None, value: float, threshold: float, unit: str, text: str
) -> Evidence:
    """Return evidence that holds a figure against its limit."""
    evidence = observation(subject, f"{subject.place}: {text}")
    evidence.signal, evidence.unit = signal, unit
    evidence.value, evidence.threshold = float(f"{value:.6g}"), float(f"{threshold:.6g}")
    return evidence


def observation(subject: Subject, text: str) -> Evidence:
    """Return evidence about a port or device that has no figure."""
    return Evidence(type="measure", text=text, device=subject.place.device, port=subject.place.port)
