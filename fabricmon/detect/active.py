"""A firing alert, and what is stored beside it so that it can be followed through a restart."""

import copy
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from fabricmon.detect.alert import Alert, Change, Evidence, Severity
from fabricmon.detect.finding import Proof
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Device, FormerName
from fabricmon.util.name_keys import device_key

_PORT_KEY = re.compile(r"(?<=: port )\d+$")  # see `subject_keys`


class LastFinding(Struct, kw_only=True):
    """What a rule last found about some subjects. The fields are those of `Finding`."""

    keys: list[str]
    kind: str
    severity: Severity
    culprit: Place
    summary: str
    action: str
    began_at: float
    evidence: list[Evidence]
    inputs: list[tuple[int, str | None]]  # by port id
    clear_after: float
    proof: Proof | None = None


class Tracking(Struct, kw_only=True):
    """What the correlator knows of a fault. It is stored, so a new field needs a default."""

    keys: list[str] = []  # what the fault is about; see `Fault.keys`
    subjects: list[LastFinding] = []  # the checkpoint of their states
    port_ids: list[int] = []  # both ends of every link that its findings are about
    devices: list[str] = []  # the names of the devices that they are about as a whole
    ever_shared: list[str] = []  # the devices of every link or device that has shared the alert
    victim_ids: list[int] = []  # all victims, also those that `members` only counts
    inhibited_by: list[str] = []  # the kinds of fault that it may yet prove to be a symptom of
    absorbed: list[str] = []  # the kind and keys of alerts and symptoms that it has taken over
    quiet_since: float | None = None  # since when all of its subjects have been clearing
    announced_victims: int | None = None  # how many it had when receivers were last notified
    dismissed: dict[str, float] = {}  # by key, the time up to which evidence raises no other alert


@dataclass(frozen=True)
class Update:
    """A copy of an alert, to store. If it has a change, somebody may need to be notified."""

    alert: Alert
    tracking: Tracking
    change: Change | None


@dataclass(eq=False)
class ActiveAlert:
    alert: Alert
    tracking: Tracking
    reported_at: float = 0.0  # when it was last in an `Update`
    worst_at: float | None = None  # when the fault was last as grave as the alert says

    def as_update(self, change: Change | None = None) -> Update:
        """Return a shallow copy. So an alert's lists are always replaced, and never changed."""
        return Update(copy.copy(self.alert), copy.copy(self.tracking), change)


def port_ids_of(tracking: Tracking) -> set[int]:
    """Return the id of every port that the tracking refers to."""
    inputs = (number for each in tracking.subjects for number, _ in each.inputs)
    keys = (*tracking.keys, *tracking.absorbed, *tracking.dismissed)
    in_keys = (int(number) for key in keys for number in _PORT_KEY.findall(key))
    return {*tracking.port_ids, *tracking.victim_ids, *inputs, *in_keys}


def renumbered(tracking: Tracking, new_ids: Mapping[int, int]) -> Tracking:
    """Return a copy in which the ports of `new_ids` have their new ids."""

    def new(number: int) -> int:
        return new_ids.get(number, number)

    tracking = _with_keys(tracking, lambda key: _PORT_KEY.sub(lambda n: str(new(int(n[0]))), key))
    tracking.port_ids = list(map(new, tracking.port_ids))
    tracking.victim_ids = list(map(new, tracking.victim_ids))
    for each in tracking.subjects:
        each.inputs = [(new(number), signal) for number, signal in each.inputs]
    return tracking


def renamed(tracking: Tracking, device: Device, former: FormerName) -> Tracking:
    """Return a copy with the keys and port ids that the rules will find after a rename."""
    was, now = device_key(former.name), device_key(device.name)

    def new_key(key: str) -> str:
        family, _, subject = key.partition(": ")
        subject = f"device {now}" if subject == f"device {was}" else subject
        return f"{family}: " + subject.replace(f"module {was} ", f"module {now} ", 1)

    tracking = _with_keys(renumbered(tracking, {old: new for _, old, new in former.ports}), new_key)
    tracking.devices = [device.name if name == former.name else name for name in tracking.devices]
    return tracking


def _with_keys(tracking: Tracking, new_key: Callable[[str], str]) -> Tracking:
    return replace(
        tracking,
        keys=list(map(new_key, tracking.keys)),
        subjects=[replace(each, keys=list(map(new_key, each.keys))) for each in tracking.subjects],
        absorbed=list(map(new_key, tracking.absorbed)),
        dismissed={new_key(key): time for key, time in tracking.dismissed.items()},
    )
