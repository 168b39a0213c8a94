"""The state machine of each subject: a port, a device, or a named thing such as a subnet.

    pending ──▶ firing ──▶ clearing ──▶ mended
                   │          ▲ │
                   │          │ ▼
                   └───────▶ stale ───▶ expired

A subject is pending while a rule finds a fault on it and no alert has taken it up. Once the finding
is gone, it is clearing for as long as fresh data could show the fault, and otherwise stale. A new
finding makes it fire again from any state.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from fabricmon.detect.active import LastFinding
from fabricmon.detect.finding import Finding, Input
from fabricmon.detect.registry import KINDS, rank
from fabricmon.detect.view import View
from fabricmon.fabric.count.windows import MINUTES_KEPT
from fabricmon.fabric.health.state import inactive_ends
from fabricmon.fabric.ports import Port
from fabricmon.util.name_keys import device_key

# An alert is in the first of these that any of its subjects is in.
Phase = Literal["pending", "firing", "stale", "clearing", "expired", "mended"]
_PHASES = get_args(Phase)

HARDWARE = ("link", "device")  # the families in which each subject has its own fault and repair
MAX_INPUTS = 512
MAX_CHECKPOINTED = 256  # findings of one alert


def subject_keys(finding: Finding) -> list[str]:
    """Return a key for each subject of the finding. Both ends of a link are subjects."""
    family = KINDS[finding.kind].family
    keys = [f"port {port.id}" for port in finding.ports]
    keys += (subject for subject in finding.also if isinstance(subject, str))
    if family != "link":  # links of one device that fail at different times are different faults
        keys += (f"device {device_key(device.name)}" for device in finding.devices)
    return [f"{family}: {key}" for key in dict.fromkeys(keys)]


def condition(kind: str) -> str:
    """Return the name under which a kind's states are kept. Chronic kinds share theirs."""
    return "chronic" if KINDS[kind].chronic else kind


@dataclass(slots=True)
class _State:
    last: LastFinding
    phase: Phase
    since: float  # when it began to be pending, or clearing
    relapsed: bool = False
    untested_at: float = 0.0  # when it last lacked the load that `Finding.proof` asks for
    seen_sound: bool = False  # fresh data has shown it without the fault


class SubjectStates:
    """The states of one fabric's subjects. A subject has one for each condition that it has."""

    def __init__(self) -> None:
        self._states: dict[str, dict[str, _State]] = {}  # by key, then condition
        self._ended: dict[tuple[str, str], float] = {}  # by key and kind, where it may relapse
        self._dismissed: dict[str, float] = {}  # `Tracking.dismissed`, of all alerts

    def advance(self, view: View, findings: Iterable[Finding]) -> None:
        """Move every subject on, given all that the rules find now."""
        found: dict[tuple[str, str], LastFinding | None] = {}  # None: too slight to raise an alert
        for finding in sorted(
            findings, key=lambda each: (each.opens, rank(each.severity, each.kind))
        ):
            keys = subject_keys(finding)
            last = _last_finding(finding, keys) if finding.opens else None
            found.update({(key, condition(finding.kind)): last for key in keys})
        sight: dict[int, Phase] = {}  # many subjects may share one finding
        for key, states in self._states.items():
            for name, state in list(states.items()):
                if state.phase == "pending":
                    if not found.get((key, name)):
                        del states[name]
                elif (key, name) in found:
                    state.phase, state.seen_sound = "firing", False
                elif state.phase not in ("mended", "expired"):
                    if id(state.last) not in sight:
                        sight[id(state.last)] = _phase_when_gone(view, state.last)
                    _fade(view, state, sight[id(state.last)])
        for (key, name), last in found.items():
            if last and (known := self._states.setdefault(key, {}).get(name)):
                known.last = last
            elif last:
                self._add(key, last, "pending", view.now)

    def pending_since(self, keys: Iterable[str], now: float) -> float:
        """Return since when a fault has been pending. Subjects that join it later share that."""
        pending = [state for state in self._of(keys) if state.phase == "pending"]
        since = min((state.since for state in pending), default=now)
        for state in pending:
            state.since = since
        return since

    def settle(self, alerted: Collection[str], waiting: Collection[str]) -> None:
        """End an evaluation. Subjects in an alert fire, and those `waiting` for one stay pending.

        The rest start afresh. So a symptom whose cause has gone waits anew before it is an alert.
        """
        self._states = {k: s for k, s in self._states.items() if k in alerted or k in waiting}
        for key, states in self._states.items():
            for name, state in list(states.items()):
                if key in alerted and state.phase == "pending":
                    state.phase = "firing"
                elif key not in alerted and state.phase != "pending":
                    del states[name]

    def phase(self, kind: str, keys: Iterable[str]) -> Phase:
        """Return the phase of an alert of this kind about these subjects."""
        phases = (state.phase for state in self._of(keys, kind))
        return min(phases, key=_PHASES.index, default="mended")

    def hold(self, kind: str, keys: Collection[str]) -> None:
        """Keep an alert's subjects from clearing while its fault shows on other ports."""
        if self.phase(kind, keys) in ("clearing", "mended"):
            for state in self._of(keys, kind):
                state.phase = "firing"

    def out_of_sight(self, view: View, keys: Collection[str]) -> Iterator[Finding]:
        """Yield the last findings of a shared fault's links or devices that have gone silent.

        They go on being correlated, so that they don't pass for mended when the others are.
        """
        states = list(self._of(keys))
        lost = {id(s.last): s.last for s in states if s.phase == "stale" and not s.seen_sound}
        if not lost or len({frozenset(state.last.keys) for state in states}) < 2:
            return
        for last in lost.values():
            inputs, culprit = _inputs(view, last), view.fabric.ports.find(last.culprit)
            if culprit and inputs and not any(view.fresh[port.row] for port, _ in inputs):
                same = (
                    "kind",
                    "severity",
                    "summary",
                    "action",
                    "began_at",
                    "evidence",
                    "clear_after",
                )
                fields = {name: getattr(last, name) for name in same}
                yield Finding(culprit=culprit, inputs=inputs, **fields)

    def checkpoint(self, keys: Iterable[str]) -> list[LastFinding]:
        """Return what `restore` needs to carry on with these subjects, the gravest first."""
        states = (state for state in self._of(keys) if state.phase not in ("mended", "expired"))
        findings = list({id(state.last): state.last for state in states}.values())
        findings.sort(key=lambda each: rank(each.severity, each.kind), reverse=True)
        return findings[:MAX_CHECKPOINTED]

    def restore(self, findings: Iterable[LastFinding], opened_at: float) -> None:
        for last in reversed(list(findings)):
            for key in last.keys:
                self._add(key, last, "firing", opened_at)

    def note_end(self, kind: str, keys: Iterable[str], time: float) -> None:
        """Remember that an alert has ended, in case its fault is soon back."""
        if KINDS[kind].relapse_seconds:
            recent = self._ended.items()
            self._ended = {k: t for k, t in recent if time - t <= KINDS[k[1]].relapse_seconds}
            self._ended.update({(key, kind): time for key in keys})

    def dismiss(self, until: Mapping[str, float]) -> None:
        """Let no evidence from before these times raise an alert about these subjects."""
        for key, time in until.items():
            self._dismissed[key] = max(time, self._dismissed.get(key, time))

    def is_dismissed(self, view: View, findings: Iterable[Finding], keys: Collection[str]) -> bool:
        """Return whether all of a fault has been dismissed, and no data has shown it since."""
        if not all(key in self._dismissed for key in keys):
            return False
        until = min(self._dismissed[key] for key in keys)
        return not any(
            has_fresh_input(view, each)
            if each.last_event_at is None
            else each.last_event_at > until
            for each in findings
            if each.opens
        )

    def _add(self, key: str, last: LastFinding, phase: Phase, since: float) -> None:
        ended = self._ended.get((key, last.kind))
        relapsed = ended is not None and since - ended <= KINDS[last.kind].relapse_seconds
        self._states.setdefault(key, {})[condition(last.kind)] = _State(
            last, phase, since, relapsed
        )

    def _of(self, keys: Iterable[str], kind: str | None = None) -> Iterator[_State]:
        wanted = kind and condition(kind)
        for key in keys:
            for name, state in self._states.get(key, {}).items():
                if wanted in (None, name):
                    yield state


def has_fresh_input(view: View, finding: Finding) -> bool:
    return any(view.knows(port, signal) for port, signal in finding.inputs)


def _last_finding(finding: Finding, keys: list[str]) -> LastFinding:
    return LastFinding(
        keys=keys,
        kind=finding.kind,
        severity=finding.severity,
        culprit=finding.culprit.place,
        summary=finding.summary,
        action=finding.action,
        began_at=finding.began_at,
        evidence=finding.evidence if KINDS[finding.kind].family in HARDWARE else [],
        inputs=[(port.id, signal) for port, signal in finding.inputs[:MAX_INPUTS]],
        clear_after=finding.clear_after,
        proof=finding.proof,
    )


def _fade(view: View, state: _State, phase: Phase) -> None:
    """Move a subject on whose finding is gone. `phase` is what its data allows."""
    if phase == "clearing" and state.phase != "clearing":
        state.since, state.seen_sound = view.now, True
    # A storm that comes and goes would otherwise page each time.
    relapse = KINDS[state.last.kind].relapse_seconds if state.relapsed else 0.0
    proof, needed = state.last.proof, max(state.last.clear_after, relapse)
    waited_out = proof is None or view.now - state.since >= proof.patience
    if not waited_out and not _is_proven(view, state.last):
        state.untested_at = view.now
    since = state.since if waited_out else max(state.since, state.untested_at)
    state.phase = "mended" if phase == "clearing" and view.now - since >= needed else phase


def _is_proven(view: View, last: LastFinding) -> bool:
    """Return whether a fault that shows only under load has lately had its chance to show."""
    assert last.proof
    rates = view.once(View.mean_rate, min(last.clear_after, MINUTES_KEPT), *last.proof.signals)
    return any(rates[port.row] >= last.proof.rate for port, _ in _inputs(view, last))


def _phase_when_gone(view: View, last: LastFinding) -> Phase:
    """Return whether data could show the fault (clearing), can't now (stale), or never will."""
    inputs = _inputs(view, last)
    visible = inputs
    if KINDS[last.kind].family in HARDWARE:
        # A link whose host is off has no errors and no low speed, but nobody has seen it mended.
        visible = [(port, signal) for port, signal in inputs if not _is_dark(view, port)]
    if not last.inputs or any(view.knows(port, signal) for port, signal in visible):
        return "clearing"
    # A port that retires leaves the fabric, or stays without a source if a neighbour names it.
    sourceless = any(port.observed and not port.device.sources for port, _ in inputs)
    return "expired" if sourceless or len(inputs) < len(last.inputs) else "stale"


def _inputs(view: View, last: LastFinding) -> list[Input]:
    """Return the finding's inputs, without those of ports that have left the fabric."""
    by_id = view.fabric.ports.by_id
    return [(by_id[number], signal) for number, signal in last.inputs if number in by_id]


def _is_dark(view: View, port: Port) -> bool:
    """Return whether the link is down, though nobody shut it."""
    return any(e.state == "down" and view.fresh[e.row] for e in inactive_ends(view.fabric, port))
