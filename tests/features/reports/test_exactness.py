"""Whatever happens to counters, readings and the hub, a report gives what was injected."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fabricmon.detect.engine import Engine
from fabricmon.fabric.count.resets import LOW_READINGS
from fabricmon.features.reports.intervals import Intervals
from fabricmon.features.reports.reader import Reader
from fabricmon.features.reports.request import ReportRequest, settle
from fabricmon.storage.database import open_database
from fabricmon.storage.history.periods import DAY, HOUR, MINUTE, pieces
from fabricmon.storage.history.writer import HistoryWriter
from fabricmon.storage.settings import HistorySettings
from fabricmon.storage.store import Store
from tests.features.reports.rig import NIC, SWITCH_PORT, Bench
from tests.support.daemon import START

SIGNALS = ("crc_errors", "link_downs", "tx_bytes")
STEPS = st.lists(
    st.fixed_dictionaries(
        {
            "gap": st.sampled_from([0, 0, 0, 20, 50, 3590, 90_000]),
            "end": st.sampled_from([NIC, SWITCH_PORT]),
            "zeroed": st.sampled_from([None, None, "cleared", "restarted"]),
            "crc_errors": st.sampled_from([0, 1, 5, 2**33 + 1]),
            "link_downs": st.integers(0, 2),
            "tx_bytes": st.integers(0, 10**11),
            "then": st.sampled_from(["nothing", "commit", "commit", "crash", "stop", "repeat"]),
        }
    ),
    min_size=1,
    max_size=14,
)
_numbers = itertools.count()


class Hub:
    """With agents that send again what it has not committed."""

    def __init__(self, database, fabric):
        self.database, self.fabric, self.unacknowledged = database, fabric, []
        self.start()

    def start(self):
        self.history = HistoryWriter(Engine(), Store(self.database), HistorySettings())
        with self.database.connect() as connection:
            self.history.restore(connection, [self.fabric])
        self.history.engine.ingest(self.unacknowledged)

    def take(self, readings):
        self.unacknowledged += readings
        self.history.engine.ingest(readings)

    def commit(self, last=False):
        if last:
            self.history.prepare_last_commit()
        assert self.history.store.commit() and not self.history.store.lost
        self.unacknowledged = []

    def report(self, name, start, end, **shape):
        request = ReportRequest(name, START + start, START + end, fabric=self.fabric, **shape)
        with self.database.connect() as connection:
            request = settle(connection, request, START + 10**8)
            return list(Reader(request).everything(connection))


def zero(bench, step):
    """Clear the counters, but only where a monitor could tell: each must fall to half or less."""
    values = bench.ports[step["end"]]["values"]
    if not step["zeroed"] or any(0 < values[name] < 2 * step[name] for name in SIGNALS):
        return False
    if step["zeroed"] == "restarted":
        bench.boots[step["end"][0]] = bench.time
    values.update(dict.fromkeys(SIGNALS, 0))
    return True


def with_traffic_after_each_reset(steps):
    """Add the later readings that tell a reset from a glitch."""
    busy = {"gap": 0, "zeroed": None, "crc_errors": 0, "link_downs": 0, "tx_bytes": 10**11}
    later = [[step | busy] * LOW_READINGS * bool(step["zeroed"]) for step in steps]
    return [each for step, more in zip(steps, later, strict=True) for each in (step, *more)]


@pytest.fixture
def database(tmp_path, history_config):
    database = open_database(tmp_path, HistorySettings(**history_config))
    yield database
    database.dispose()


@pytest.mark.slow
@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(STEPS.map(with_traffic_after_each_reset), st.data())
def test_totals_equal_what_was_injected(database, steps, data):
    bench = Bench(fabric=f"fabric-{next(_numbers)}")
    hub, sent, injected = Hub(database, bench.fabric), bench.read(), []
    hub.take(sent)
    watched, traffic_is_exact, stored_whole = 0, True, True
    for step in steps:
        bench.time += step["gap"]
        reset = zero(bench, step)
        traffic_is_exact &= not step["zeroed"] or stored_whole
        bench.add(step["end"], **{name: step[name] for name in SIGNALS})
        lapsed = step["gap"] > 30
        injected.append(step | {"time": bench.time, "resets": int(reset), "lapsed": lapsed})
        watched += 0 if lapsed else step["gap"] + 10
        readings = bench.read()
        sent += readings
        hub.take(readings)
        if step["then"] in ("commit", "stop"):
            hub.commit(last=step["then"] == "stop")
        if step["then"] in ("crash", "stop"):
            hub.start()
            stored_whole &= step["then"] == "stop"
        if step["then"] == "repeat":
            hub.take(sent)
    hub.commit(last=True)

    minutes = st.integers(0, bench.time // 60 + 1).map(lambda n: 60 * n)
    moments = st.sampled_from([s["time"] + near for s in injected for near in (-0.5, 0, 0.5)])
    drawn = (sorted([data.draw(each), data.draw(each)]) for each in (minutes, moments))
    for start, end in ((0, bench.time), *drawn):
        for row in hub.report("errors", start, end, group="port"):
            if row["cut_minute"]:
                assert start % 60 or end % 60
                continue
            own = [s for s in injected if s["end"] == (row["device"], row["port"])]
            own = [s for s in own if start <= s["time"] < end]
            errors = +Counter({name: sum(s[name] for s in own) for name in SIGNALS[:2]})
            lapsed = +Counter({n: sum(s[n] * s["lapsed"] for s in own) for n in SIGNALS[:2]})
            assert (row["errors"], row["across_gaps"]) == (errors, lapsed)
            assert start % 60 or end % 60 or row["resets"] == sum(s["resets"] for s in own)
    (whole,) = hub.report("errors", 0, bench.time, group="fabric")
    assert whole["watched_seconds"] == 4 * watched
    days = hub.report("errors", 0, bench.time, group="fabric", by="day")
    assert sum((Counter(day["errors"]) for day in days), Counter()) == whole["errors"]
    (flaps,) = hub.report("flaps", 0, bench.time, group="fabric")
    assert flaps["flaps"] + flaps["excused_flaps"] == whole["errors"].get("link_downs", 0)
    # After a crash, a reset loses the traffic since its last checkpoint. None counts twice.
    (load,) = hub.report("congestion", 0, bench.time, group="fabric")
    missing = sum(step["tx_bytes"] for step in steps) - load["totals"].get("tx_bytes", 0)
    assert missing == 0 if traffic_is_exact else missing >= 0

    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, bench.time), max_size=3))), bench.time]
    for key in ("errors", "resets"):
        in_pieces, in_one = (added_up(hub, key, each) for each in (cuts, [0, bench.time]))
        assert in_pieces == in_one


def added_up(hub, key, cuts):
    """Over the windows between the cuts, by port and signal."""
    total = Counter()
    for start, end in itertools.pairwise(cuts):
        for row in hub.report("errors", start, end):
            amounts = {key: row[key]} if key == "resets" else row[key]
            total += {(row["device"], row["port"], each): n for each, n in amounts.items()}
    return total


@given(st.integers(0, 3 * DAY), st.integers(0, 3 * DAY))
def test_the_tiers_cover_a_window_once(start, length):
    found = pieces(start, start + length, (DAY, HOUR, MINUTE))
    covered = [minute for _, first, last in found for minute in range(first // 60, last // 60)]
    assert covered == list(range(start // 60, math.ceil((start + length) / 60)) if length else ())
    assert all(first % span == last % span == 0 for span, first, last in found)


_SPANS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12), st.integers(0, 12)), max_size=8)


@given(_SPANS, _SPANS)
def test_intervals_behave_as_sets_of_seconds(left, right):
    def seconds(spans):
        return [(owner, at) for owner, start, end in spans for at in range(int(start), int(end))]

    for operator in ("__or__", "__and__", "__sub__"):
        wanted = sorted(getattr(set(seconds(left)), operator)(set(seconds(right))))
        got = getattr(Intervals.of(left), operator)(Intervals.of(right))
        assert seconds(zip(got.owners, got.starts, got.ends, strict=True)) == wanted
        points = np.array(list(itertools.product(range(3), range(13))))
        assert list(map(tuple, points[got.hold(*points.T)])) == wanted


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12), st.integers(0, 12)), max_size=6),
    st.sets(st.integers(0, 12), min_size=2).map(sorted),
)
def test_the_totals_of_a_chart_are_the_seconds_of_each_bucket(items, edges):
    intervals = Intervals.of(items)
    wanted = [intervals.seconds(*bucket, 3).sum() for bucket in itertools.pairwise(edges)]
    assert intervals.total_seconds(np.array(edges, float)).tolist() == wanted
