"""A clue: something that happened on a job's links, and may have harmed the job."""

from dataclasses import dataclass
from enum import IntEnum

from fabricmon.fabric.names import Place


class Weight(IntEnum):
    """How well a clue explains harm by itself. A heavier one may have caused a lighter one."""

    NONE = 0  # it is only for the timeline
    RESENDS = 1  # packets were lost somewhere between two NICs
    CROWDING = 2
    UPLINK = 3  # the job's traffic can take other ways
    LOSS = 4
    STALL = 5
    OWN_LINK = 6
    SWITCH = 7


@dataclass
class Clue:
    fabric: str
    place: Place
    start: float
    end: float
    weight: Weight
    text: str  # a sentence, without the time
    links: frozenset[int] = frozenset()  # as the scope numbers them
    alert: str | None = None  # the id of the alert about it

    def overlaps(self, start: float, end: float) -> bool:
        return self.start <= end and self.end >= start
