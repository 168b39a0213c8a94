"""An alert, with what it takes to follow it from one evaluation to the next."""

from dataclasses import dataclass

from msgspec import Struct

from fabricmon.detect.alert import Alert, Change, Evidence, Severity
from fabricmon.detect.finding import Input
from fabricmon.fabric.names import Place
from fabricmon.fabric.state import Fabric

StoredBasis = tuple[int, str | None]
"""A `Input`, with the port's id."""


def store_bases(bases: list[Input]) -> list[StoredBasis]:
    return [(port.id, signal) for port, signal in bases]


def load_bases(fabric: Fabric, stored: list[StoredBasis]) -> list[Input]:
    """Without those of ports that have left the fabric."""
    by_id = fabric.ports.by_id
    return [(by_id[number], signal) for number, signal in stored if number in by_id]


class Part(Struct, kw_only=True):
    """One of the links or devices that share an alert, in the fields of its `Finding`."""

    kind: str
    severity: Severity
    culprit: Place
    far_end: Place | None
    summary: str
    action: str
    began_at: float
    evidence: list[Evidence]
    rests_on: list[StoredBasis]
    clear_after: float
    yields_to: tuple[str, ...]


class Tracking(Struct, kw_only=True):
    """Stored beside the alert, so that a restart takes it up under the same id."""

    keys: list[str] = []  # see `Fault.keys`
    port_ids: list[int] = []  # both ends of every link at fault
    devices: list[str] = []  # the names of those that are at fault as a whole
    parts: list[Part] = []  # the gravest first
    ever_shared: list[str] = []  # the devices at either end of any part that it has had
    victim_ids: list[int] = []
    rests_on: list[StoredBasis] = []  # see `Finding`
    clear_after: float = 0.0
    yields_to: list[str] = []
    absorbed: list[str] = []  # the kind and keys of alerts and symptoms that it has taken over
    quiet_since: float | None = None
    announced_victims: int | None = None  # how many it had when receivers were last told
    # By key, the time up to which evidence raises no other alert. See `is_dismissed`.
    dismissed: dict[str, float] = {}


@dataclass(eq=False)
class ActiveAlert:
    alert: Alert
    tracking: Tracking
    told_at: float = 0.0  # when it was last reported in an `Update`
    worst_at: float | None = None  # when the fault was last as grave as the alert says


@dataclass(frozen=True)
class Update:
    """A copy of an alert, to store. With a change, somebody may need to be told."""

    alert: Alert
    tracking: Tracking
    change: Change | None
