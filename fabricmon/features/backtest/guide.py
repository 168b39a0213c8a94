"""Says which changes the rules could mind, so that a source need not give every sample."""

from collections.abc import Iterator

from fabricmon.detect.backpressure import ALL_FRAMES, LONGEST_PAUSE_BITS
from fabricmon.detect.engine import Engine
from fabricmon.detect.registry import RULES
from fabricmon.fabric.health.limits import find_fec
from fabricmon.fabric.health.overrides import apply_overrides
from fabricmon.fabric.health.traffic import IN, OUT, TIME, WAIT
from fabricmon.model.signals import SIGNALS

USUAL_TICK_BITS = 64
# These errors rise all day under healthy jobs. Their totals need only the samples around a reset.
_ROUTINE = {
    *("out_of_sequence", "duplicate_requests", "rnr_naks", "out_of_buffer", "completion_errors"),
} - {need for rule in RULES for need in rule.needs}
_ENDED_BY_A_CHANGE = ("link_down", "link_degraded")  # and not by time passing
_OPTIC_SWINGS = {"dBm": 1.0, "celsius": 5.0}


class RulesGuide:
    """A `Guide` that asks for samples at half of each rule's limit, where its alerts also clear."""

    def __init__(self, engine: Engine) -> None:
        self._engine, settings = engine, engine.settings
        overridden = (apply_overrides(settings.rules, [each]) for each in settings.overrides)
        self._thresholds = [settings.rules, *overridden]  # of which the strictest counts

    def least_change(self, signal: str, speed_bps: float) -> float | None:
        every, known, fec = self._thresholds, SIGNALS[signal], find_fec((), speed_bps, 4)
        held = min(getattr(r, n).share for r in every for n in ("congestion", "pause_storm")) / 2
        raw_ber = min(rules.link_errors.raw_ber_limit(fec) for rules in every) / 2
        effective_ber = min(rules.link_errors.effective_ber for rules in every) / 2
        rates = {
            WAIT: held * speed_bps / USUAL_TICK_BITS,
            **dict.fromkeys((*TIME[OUT], *TIME[IN]), held),
            **dict.fromkeys(ALL_FRAMES, held * speed_bps / LONGEST_PAUSE_BITS),
            "fec_bit_errors": raw_ber * speed_bps,
            "fec_retried_blocks": effective_ber * speed_bps,
            "raw_ber": raw_ber,
            "effective_ber": effective_ber,
        }
        if signal in rates:
            return float(rates[signal])
        if known.topic == "optic":
            return _OPTIC_SWINGS.get(known.unit)
        stands_still = known.topic == "error" or (known.topic == "pcie" and known.unit != "ratio")
        return 0.0 if stands_still and signal not in _ROUTINE else None

    def far_end(self, fabric: str, device: str, port: str) -> str | None:
        watched = self._engine.watched.get(fabric)
        near = watched.fabric.ports.find_port(device, port) if watched else None
        return near.peer.device.name if near and near.peer else None

    def alerting(self) -> Iterator[tuple[str, str]]:
        for alert in self._engine.firing:
            if alert.kind not in _ENDED_BY_A_CHANGE:
                causes = (member.place for member in alert.with_role("cause"))
                for place in filter(None, (alert.culprit, alert.far_end, *causes)):
                    yield alert.fabric, place.device


def is_exact(need: str) -> bool:
    """Return whether every change of a rule's input is read in full, whatever the step."""
    if need not in SIGNALS:
        return need != "switch"  # which stands for its traffic
    return SIGNALS[need].topic in ("error", "pcie")
