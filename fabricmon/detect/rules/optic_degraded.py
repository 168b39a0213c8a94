"""A transceiver whose light, laser bias or temperature is past a limit. Errors often follow."""

from collections.abc import Iterator

from fabricmon.detect.finding import Finding, measure
from fabricmon.detect.rule import Kind, Rule
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.health.limits import OpticLimits
from fabricmon.fabric.health.optics import BIAS, HEAT, RX, TX, Symptom, find_symptoms
from fabricmon.fabric.ports import Port
from fabricmon.model.signals import SIGNALS

_NOUNS = {RX: "received light", TX: "sent light", BIAS: "laser bias", HEAT: "temperature"}


def find(view: View, limits: OpticLimits) -> Iterator[Finding]:
    symptoms = find_symptoms(view, limits)
    for port, own in symptoms.items():
        texts = [_describe(symptom, limits) for symptom in own]
        far = symptoms.get(port.peer, []) if port.peer else []
        culprit, action = _advice(view, port, own, far)
        yield Finding(
            kind="optic_degraded",
            severity="warning",
            culprit=culprit,
            summary=f"Optic at {port}: {texts[0]}",
            action=action,
            began_at=view.now,
            evidence=[
                measure(port, s.signal, s.value, s.limit, SIGNALS[s.signal].unit, text)
                for s, text in zip(own, texts, strict=True)
            ],
            inputs=[(port, own[0].signal)],
            clear_after=limits.clear_after,
            opens=own[0].past_limit,
        )


def _describe(symptom: Symptom, limits: OpticLimits) -> str:
    signal, lane, value, limit, is_lower, reference = symptom
    scale, unit = {BIAS: (1e3, "mA"), HEAT: (1, "°C")}.get(signal, (1, "dBm"))
    subject = _NOUNS[signal] + (f" on lane {lane}" if lane else "")
    reading = f"{value * scale:.1f} {unit}"
    if reference == "past" and signal == BIAS:
        rise = value / limit * (1 + limits.bias_rise) - 1
        return f"{subject} rose by {rise:.0%}, to {reading}; the limit is {limits.bias_rise:.0%}"
    if reference == "past":
        fall = limit + limits.fade_db - value
        return f"{subject} fell by {fall:.1f} dB, to {reading}; the limit is {limits.fade_db:g} dB"
    if reference == "other_lanes":
        gap = limit + limits.sibling_db - value
        return (
            f"{subject} is {reading}, {gap:.1f} dB below the other lanes; "
            f"the limit is {limits.sibling_db:g} dB"
        )
    bound = f"{'at least' if is_lower else 'at most'} {limit * scale:.1f} {unit}"
    return f"{subject} is {reading}; this module should have {bound}"


def _advice(view: View, port: Port, own: list[Symptom], far: list[Symptom]) -> tuple[Port, str]:
    """Return which end to go to, and what to do there, from the symptoms at both ends."""

    def shows(symptoms: list[Symptom], *signals: str) -> bool:
        return any(each.signal in signals and each.past_limit for each in symptoms)

    here, peer = words.located(port), port.peer
    if shows(own, HEAT):
        return (
            port,
            f"Check the airflow and fans around {here}. If they are fine, replace the module.",
        )
    if shows(own, TX, BIAS):
        return port, f"Replace the module at {here}: its laser is failing."
    if peer and shows(far, TX, BIAS):
        return peer, f"Replace the module at {words.located(peer)}: its laser is failing."
    if not own[0].is_lower_limit:
        return (
            port,
            f"Too much light reaches {here}. Check that the module suits the length of the fibre.",
        )
    if shows(far, RX):
        return port, (
            f"Replace the fibre between {words.both_ends(port)}: light is low in both directions, "
            "so it is bent or damaged."
        )
    unseen = (
        "" if peer and view.knows(peer, TX) else " The light sent by the far end is not monitored."
    )
    far_end = f", then at {words.located(peer)}" if peer else ", then at the far end"
    return port, (
        f"Clean and reseat the connector at {here}{far_end}: only the incoming light is low. "
        f"If it stays low, replace the fibre.{unseen}"
    )


RULE = Rule(
    find,
    OpticLimits,
    kinds=(
        Kind(
            "optic_degraded",
            "link",
            "A transceiver's light, laser bias or temperature is past a limit",
            drains=True,
        ),
    ),
    needs=(RX, HEAT),
    slow=True,
    by_link=True,
)
