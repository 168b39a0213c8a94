"""Decide from the times of a link's drops whether it is flapping."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from fabricmon.fabric.health.limits import FlapLimits
from fabricmon.model.duration import format_duration
from fabricmon.util.text import counted


class Flapping(NamedTuple):
    severity: Literal["warning", "critical"]
    drops: int  # within `window`
    limit: int
    window: float
    began_at: float

    def __str__(self) -> str:
        return f"dropped {counted(self.drops, 'time')} in {format_duration(self.window)}"


def judge_drops(drops: Sequence[float], now: float, limits: FlapLimits) -> Flapping | None:
    """Return how badly the link flaps, if it does. `drops` are in order of time."""
    recent = [time for time in drops if time > now - limits.warning_window]
    burst = _latest_burst(drops, limits)
    if burst and now - burst[-1] <= limits.critical_hold:
        began = (recent or burst)[0]
        return Flapping(
            "critical", len(burst), limits.critical_drops, limits.critical_window, began
        )
    if len(recent) >= limits.warning_drops:
        return Flapping(
            "warning", len(recent), limits.warning_drops, limits.warning_window, recent[0]
        )
    return None


def _latest_burst(drops: Sequence[float], limits: FlapLimits) -> list[float]:
    for last in range(len(drops) - 1, limits.critical_drops - 2, -1):
        if drops[last] - drops[last - limits.critical_drops + 1] <= limits.critical_window:
            return [t for t in drops[: last + 1] if drops[last] - t <= limits.critical_window]
    return []
