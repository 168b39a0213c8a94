"""Traffic, stalls and optics in each step: by the minute where that is kept, else by the hour."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import sqlalchemy as sa

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.health.optics import HEAT, RX
from fabricmon.fabric.table import Array
from fabricmon.features.console.past.marks import has_any
from fabricmon.features.console.past.scope import Measures, Scope, Steps
from fabricmon.features.reports.coverage import Gaps
from fabricmon.features.reports.queries import read_summaries
from fabricmon.storage.cancellation import check_cancelled
from fabricmon.storage.history.activity import MEASURES, SETTLE_SECONDS, read_minutes, unit_of
from fabricmon.storage.history.periods import HOUR, MINUTE, widen
from fabricmon.storage.history.summaries import GAUGES, PART_BITS, Entries

# How the ports of a subject are merged: traffic adds up, and of stalls the worst counts.
RATES = {"sent": np.add, "received": np.add, "held": np.maximum, "holding": np.maximum}
# In a whole fabric, what one port receives or holds back is another port's figure again.
FABRIC_RATES = ("sent", "held")
# Each has its signal, the field of its summary, and how ports are merged.
OPTICS = {"light": (RX, 0, np.minimum), "heat": (HEAT, 1, np.maximum)}
# An hour's first reading also brings what rose before the hour, which would swell a short mean.
MIN_SECONDS = 300
MAX_PORT_MINUTES = 40_000_000  # a stored minute holds every port, and is unpacked as a whole


def is_by_minute(steps: Steps, ports: int) -> bool:
    return steps.seconds < HOUR and (steps.end - steps.start) / MINUTE * ports <= MAX_PORT_MINUTES


def signals_of(rates: Collection[str]) -> list[str]:
    return [signal for name in rates for signal in MEASURES[name].signals]


def read_levels(connection: sa.Connection, scope: Scope, states: Measures) -> tuple[Measures, bool]:
    """Return the measures, and whether an hour's mean stands for some of its shorter steps."""
    steps, is_fabric = scope.steps, scope.subjects[0].device is None
    watched = states["watched"]
    rates = FABRIC_RATES if is_fabric else tuple(RATES)
    has = {name: has_any(connection, scope, MEASURES[name].signals) for name in rates}
    found: Measures = defaultdict(lambda: np.full(watched.shape, np.nan))
    if is_by_minute(steps, scope.catalog.size):
        found.update(_by_minute(connection, scope, has))

    gaps, coarse = Gaps(connection, scope.catalog, scope.coverage), False
    span = max(steps.seconds, HOUR)
    for window in Steps(*widen(steps.start, steps.end, span), span).windows:
        own = slice(*steps.number_of(np.clip(window, steps.start, steps.end)))
        seen = watched[:, own] > 0
        lacking = seen.any(1) & np.isnan(found["sent"][:, own]).all(1)
        signals = signals_of(rates) * bool(lacking.any()) + [RX, HEAT] * (not is_fabric)
        if not (seen.any() and signals):
            continue
        stored = read_summaries(connection, scope.catalog, scope.ids.tolist(), window, signals)
        for name, values in _optics(scope, stored).items():
            found[name][:, own] = np.where(seen, values[:, None], np.nan)
        if lacking.any():
            for name, means in _rates(scope, stored, has, gaps.counted_seconds(*window)).items():
                found[name][lacking, own] = np.where(seen, means[:, None], np.nan)[lacking]
                coarse |= steps.seconds < HOUR and bool(np.isfinite(means[lacking]).any())
    if scope.subjects[0].port and steps.seconds < HOUR:  # the hour's light is not that of these
        found["light"][states["down"] > 0] = np.nan
    return dict(found), coarse


def _by_minute(connection: sa.Connection, scope: Scope, has: dict[str, Array]) -> Measures:
    steps, catalog = scope.steps, scope.catalog
    shape = len(scope.subjects), steps.size
    sums, counts = ({name: np.zeros(shape) for name in has} for _ in range(2))
    unsettled, before = catalog.watching["heard"].max(initial=0) - MINUTE - SETTLE_SECONDS, 0
    for minute in read_minutes(connection, catalog.fabric, steps.start, steps.end, catalog.size):
        check_cancelled()
        number = (minute.start - steps.start) // steps.seconds
        counted = ~np.isnan(_of_ports(scope, minute.rates("sent")))
        # While some ports have yet to report a minute, their sum would dip.
        if minute.start > unsettled and counted.sum() < before and not scope.subjects[0].port:
            continue
        before = int(counted.sum())
        for name in has:
            # A measure has no row in a minute in which it stood still on every port.
            rates = _of_ports(scope, minute.rates(name))
            rates = np.where(has[name], np.fmax(rates, np.where(counted, 0, np.nan)), np.nan)
            merged = _merged(scope, name, rates)
            sums[name][:, number] += np.nan_to_num(merged)
            counts[name][:, number] += ~np.isnan(merged)
    return {name: sums[name] / np.where(counts[name], counts[name], np.nan) for name in has}


def _of_ports(scope: Scope, by_id: Array) -> Array:
    """Pick the rates of the scope's ports. That of a merged port goes to the surviving port."""
    merged = np.array(list(scope.catalog.merged), np.intp)
    np.fmax.at(by_id, scope.coverage.survivors[merged], by_id[merged])
    return by_id[scope.ids].astype(float)


def _rates(
    scope: Scope, stored: dict[Column, Entries], has: dict[str, Array], seconds: Array
) -> Measures:
    """Return each subject's mean rates in one period of the summaries."""
    found = {}
    for name in has:
        amounts = np.zeros(len(scope.ports))
        for column, (keys, values) in stored.items():
            if column.name in MEASURES[name].signals:
                unit = unit_of(column.name, column.signal.scale, scope.tick_bits, scope.speed_bps)
                positions = scope.position_of(keys >> PART_BITS)
                amounts += unit * np.bincount(positions, values[0], len(amounts))
        rates = amounts / np.where(has[name] & (seconds >= MIN_SECONDS), seconds, np.nan)
        found[name] = _merged(scope, name, rates)
    return found


def _merged(scope: Scope, name: str, rates: Array) -> Array:
    merged = scope.by_subject(rates, RATES[name])
    return merged if RATES[name] is np.add else np.minimum(merged, 1)


def _optics(scope: Scope, stored: dict[Column, Entries]) -> Measures:
    found = {}
    for name, (signal, field, merge) in OPTICS.items():
        if entries := stored.get(Column(signal)):
            subjects = scope.subject_of[scope.position_of(entries.keys >> PART_BITS)]
            values = entries.values[field] / GAUGES[signal]
            parts = (values[subjects == n] for n in range(len(scope.subjects)))
            found[name] = np.array([merge.reduce(part) if len(part) else np.nan for part in parts])
    return found
