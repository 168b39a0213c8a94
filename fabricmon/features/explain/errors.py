"""Find bursts of errors, drops and resends in a job's scope when its traffic changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.health.limits import ERRORS
from fabricmon.features.explain.clues import Clue, Weight
from fabricmon.features.explain.drops import Drops
from fabricmon.features.explain.scope import Scope
from fabricmon.features.reports.queries import read_increases
from fabricmon.storage.history.periods import HOUR, MINUTE
from fabricmon.storage.tables import increases
from fabricmon.util.text import counted

BURST_FACTOR = 10  # times the port's own rate in the hour before
STEP = 15.0  # seconds. Ports whose intervals round up alike are read in one query


class Symptom(NamedTuple):
    noun: str
    least: int  # fewer happen now and then on a sound link
    weight: Weight


SYMPTOMS = {
    **{signal: Symptom(noun, 5, Weight.LOSS) for signal, noun in ERRORS.items()},
    "link_recoveries": Symptom("link retraining", 1, Weight.LOSS),
    "rx_discards": Symptom("discarded packet", 20, Weight.LOSS),
    "tx_discards": Symptom("discarded packet", 20, Weight.LOSS),
    "rx_priority_discards": Symptom("discarded packet", 20, Weight.LOSS),
    "tx_queue_discards": Symptom("discarded packet", 20, Weight.LOSS),
    "pfc_storm_events": Symptom("pause storm", 1, Weight.STALL),
    "pfc_watchdog_events": Symptom("PFC watchdog action", 1, Weight.STALL),
    "pcie_stall_events": Symptom("PCIe stall", 1, Weight.LOSS),
    "ack_timeouts": Symptom("RDMA timeout", 3, Weight.RESENDS),
    "retransmits": Symptom("RDMA retransmission", 20, Weight.RESENDS),
    "sequence_naks": Symptom("RDMA sequence error", 20, Weight.RESENDS),
    "retries_exceeded": Symptom("failed RDMA request", 1, Weight.RESENDS),
}

Counts = dict[int, Counter[str]]


def count_symptoms(
    connection: sa.Connection, scope: Scope, ids: list[int], start: float, end: float
) -> Counts:
    """Return the increases that were read in a window, by port id and signal."""
    counts: Counts = defaultdict(Counter)
    for found in read_increases(connection, scope.catalog, ids, (start, end), list(SYMPTOMS)):
        counts[found.port_id][found.signal] += found.amount - found.across_gap
    return counts


def find_bursts(
    connection: sa.Connection, scope: Scope, start: float, end: float, drops: Drops
) -> Iterator[Clue]:
    """Yield a clue for each port that counted far more between two times than it usually does.

    A link that dropped then is left out, since it counts errors as it fails and as it trains.
    """
    start, end = max(start, scope.start), end + scope.lag
    left_out = [0, *drops.links_down_near(start - 2 * scope.lag, end)]
    ids = np.flatnonzero(~np.isin(scope.link_of, left_out))
    # Of the readings after the window, only a port's first one can be about the job.
    beyond = np.ceil(scope.intervals[ids] / STEP) * STEP
    if end > scope.end:
        beyond[np.isin(scope.link_of[ids], drops.links_down_after())] = 0
    ends = np.minimum(end, scope.end + beyond)
    for until in np.unique(ends).tolist():
        yield from _bursts(connection, scope, ids[ends == until].tolist(), start, until)


def _bursts(
    connection: sa.Connection, scope: Scope, ids: list[int], start: float, end: float
) -> Iterator[Clue]:
    burst = {
        port_id: counts
        for port_id, counts in count_symptoms(connection, scope, ids, start, end).items()
        if any(count >= SYMPTOMS[signal].least for signal, count in counts.items())
    }
    usual = count_symptoms(connection, scope, list(burst), start - HOUR, start)
    for port_id, counts in burst.items():
        since = max(start - HOUR, scope.ports[port_id].first_seen or start)
        factor = BURST_FACTOR * (end - start) / max(start - since, MINUTE)
        risen = [
            signal
            for signal, count in counts.most_common()
            if count >= max(SYMPTOMS[signal].least, factor * usual[port_id][signal])
        ]
        if risen:
            signal = max(risen, key=lambda each: SYMPTOMS[each].weight)
            symptom, place = SYMPTOMS[signal], scope.place(port_id)
            text = f"{place} counted {counted(counts[signal], symptom.noun)}."
            times = _first_and_last(connection, scope, port_id, signal, start, end)
            links = frozenset([int(scope.link_of[port_id])])
            yield Clue(scope.catalog.fabric, place, *times, symptom.weight, text, links)


def _first_and_last(
    connection: sa.Connection, scope: Scope, port_id: int, signal: str, start: float, end: float
) -> tuple[float, float]:
    table = increases.c
    query = sa.select(sa.func.min(table.first_at), sa.func.max(table.last_at))
    query = query.filter_by(
        fabric=scope.catalog.fabric, span=MINUTE, port_id=port_id, signal=signal
    )
    first, last = connection.execute(query.where(table.start.between(start - MINUTE, end))).one()
    return max(first or start, start), min(last or end, end)
