"""Remember whose readings the hub has lately refused, and why."""

from collections.abc import Iterator
from typing import NamedTuple

SHOWN_FOR = 120.0  # an agent speaks at least every 25 s
MAX_REFUSALS = 50_000
MAX_REASON_LENGTH = 300

AgentKey = tuple[str, str]  # a fabric and a host


class Refusal(NamedTuple):
    reason: str
    time: float
    shown_until: float


class Refusals:
    """The latest refusal of each agent, also of those that the hub has never admitted."""

    def __init__(self) -> None:
        self._latest: dict[AgentKey, Refusal] = {}

    def add(self, agent: AgentKey, reason: str, now: float, interval: float = 0.0) -> None:
        """Note a refusal. `interval` is how long the agent may take to send such readings again."""
        self._latest.pop(agent, None)
        self._latest[agent] = Refusal(reason[:MAX_REASON_LENGTH], now, now + interval + SHOWN_FOR)
        if len(self._latest) > MAX_REFUSALS:
            del self._latest[next(iter(self._latest))]

    def current(self, now: float) -> Iterator[tuple[AgentKey, Refusal]]:
        return (each for each in self._latest.items() if each[1].shown_until > now)
