"""A counter that stays at zero keeps no state of its own, and nobody can tell."""

from collections import defaultdict
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.count.counters import Counter
from fabricmon.fabric.ingest import IngestPipeline
from fabricmon.fabric.observer import Observer
from fabricmon.fabric.state import Fabric
from tests.support.daemon import Rig
from tests.support.watch import START, port, reading

SIGNALS = ("crc_errors", "link_downs", "cnp_sent")
FIELDS = ("total", "until", "fresh_until", "interval", "saturated", "rank")


class Log(Observer):
    def __init__(self):
        self.increases = defaultdict(list)

    def counted(self, increases):
        column, *arrays, _ = vars(increases).values()
        for row, *rest in zip(*(each.tolist() for each in arrays), strict=True):
            self.increases[column, row].append(rest)


def ingest(*steps):
    """A step is a reading, or the name of a source whose baselines on port `a` are forgotten."""
    fabric = Fabric("default")
    fabric.observer = Log()
    for step in steps:
        pipeline = IngestPipeline(fabric)
        if not isinstance(step, str):
            pipeline.take(step)
        elif found := fabric.ports.find_port("h", "a"):
            fabric.forget_baselines(found, step)
        pipeline.flush()
    return fabric


def state_of(fabric):
    return fabric.observer.increases, {
        (column, name): counter.read(
            3, lambda each, at, name=name: getattr(each, name)[at]
        ).tolist()
        for column, counter in fabric.counters.items()
        for name in FIELDS
    }


def never_idle(self, source, rows):
    return np.zeros(len(rows), bool)


def with_state(fabric, signal):
    return fabric.counters[Column(signal)].totals.used - 1


MOSTLY_ZERO = st.sampled_from([0] * 8 + [None, 1, 7, 2**32 - 1])
PORT = st.tuples(st.tuples(*[MOSTLY_ZERO] * len(SIGNALS)), st.sampled_from([()] * 9 + [SIGNALS]))
STEP = st.tuples(
    st.sampled_from([10] * 6 + [0, -5, 100]),
    st.sampled_from(["one"] * 4 + ["two"] * 2 + ["better"]),
    st.sampled_from(["usual"] * 8 + ["restart", "forget"]),
    st.fixed_dictionaries({"a": PORT}, optional={"b": PORT}),
)


@given(st.lists(STEP, min_size=3, max_size=16))
def test_any_readings_count_as_they_would_if_no_counter_were_idle(drawn):
    steps, time, boots = [], 100, 0
    for seconds, source, kind, ports in drawn:
        time, boots = time + seconds, boots + (kind == "restart")
        reported = []
        for name, (numbers, saturated) in ports.items():
            values = {s: n for s, n in zip(SIGNALS, numbers, strict=True) if n is not None}
            reported.append(port(name, values=values, saturated=saturated))
        steps += [source] * (kind == "forget")
        rank = int(source == "better")
        steps.append(reading(time, *reported, source=source, rank=rank, boot_id=str(boots)))
    with patch.object(Counter, "_could_follow", never_idle):
        expected = state_of(ingest(*steps))
    assert state_of(ingest(*steps)) == expected


def test_only_the_ports_on_which_a_counter_has_moved_hold_its_state():
    sweeps = (
        reading(10 * n, *(port(f"p{p}", crc_errors=n * (p == 3), cnp_sent=0) for p in range(50)))
        for n in range(4)
    )
    fabric = ingest(*sweeps)
    assert (with_state(fabric, "crc_errors"), with_state(fabric, "cnp_sent")) == (1, 0)
    assert fabric.counters[Column("cnp_sent")].ports == 50


def of_three_sources(sweeps, silent=(), errors=0):
    ranks = {"rdma": 0, "ethtool": 1, "optics": 0}
    return [
        reading(10 * n + phase, port(crc_errors=errors, cnp_sent=0), source=source, rank=rank)
        for n in sweeps
        for phase, (source, rank) in enumerate(ranks.items())
        if source not in silent
    ]


def test_a_zero_that_several_sources_read_is_idle_too():
    fabric = ingest(*of_three_sources(range(4)))
    counter = fabric.counters[Column("crc_errors")]
    assert (with_state(fabric, "crc_errors"), counter.ports) == (0, 1)
    assert (counter.at(1).until, counter.read_at(1, "optics")) == (START + 31, START + 32)


def test_a_better_source_that_reads_no_later_than_the_owner_wakes_no_counter():
    pairs = [(10 * n, rank) for n in range(4) for rank in (0, 1)]
    steps = [
        reading(time, port(crc_errors=0), source=f"s{rank}", rank=rank) for time, rank in pairs
    ]
    assert with_state(ingest(*steps), "crc_errors") == 0


@pytest.mark.parametrize("crash", [False, True])
async def test_errors_that_only_a_standby_sees_on_an_idle_counter_are_counted(tmp_path, crash):
    async with Rig(tmp_path) as rig:
        for each in of_three_sources(range(4)):
            await rig.feed([each])
        if crash:
            await rig.crash()
        assert with_state(rig.core.engine.fabrics[0], "crc_errors") == 0
        for each in of_three_sources(range(4, 12), silent=["ethtool"], errors=5):
            await rig.feed([each])
        [fabric] = rig.core.engine.fabrics
        assert fabric.counters[Column("crc_errors")].at(1).total == 5
        assert fabric.counters[Column("cnp_sent")].at(1).until == START + 112
        assert with_state(fabric, "cnp_sent") == 0


def test_a_counter_that_is_missing_goes_stale_and_is_idle_again_once_it_is_back():
    whole = [reading(10 * n, port(crc_errors=0, cnp_sent=0)) for n in range(5)]
    steps = [*whole[:2], reading(20, port(crc_errors=0)), *whole[3:]]
    assert ingest(*steps[:3]).counters[Column("cnp_sent")].at(1).until == START + 10
    assert with_state(ingest(*steps[:4]), "cnp_sent") == 1
    assert with_state(ingest(*steps), "cnp_sent") == 0


async def test_a_counter_that_began_to_move_before_a_crash_shows_no_leap_after_it(tmp_path):
    async with Rig(tmp_path) as rig:
        for n, sent in enumerate((0, 0, 0, 100, 200, 300, 400)):
            if sent == 400:
                await rig.crash()
            await rig.feed([reading(10 * n, port(crc_errors=0, cnp_sent=sent))])
        [fabric] = rig.core.engine.fabrics
        count = fabric.counters[Column("cnp_sent")].at(1)
        assert (count.total, count.rate) == (400, 10)
        assert fabric.counters[Column("crc_errors")].at(1).rate == 0
        assert with_state(fabric, "crc_errors") == 0


async def test_the_zeros_that_release_0_1_stored_one_by_one_become_idle(tmp_path):
    async with Rig(tmp_path) as rig:
        with patch.object(Counter, "_could_follow", never_idle):
            await rig.feed([reading(0, port(crc_errors=0, rx_errors=0))])
        await rig.crash()
        for n, errors in enumerate((0, 0, 5), 1):
            await rig.feed([reading(10 * n, port(crc_errors=0, rx_errors=errors))])
        await rig.crash()
        [fabric] = rig.core.engine.fabrics
        assert (with_state(fabric, "crc_errors"), with_state(fabric, "rx_errors")) == (0, 1)
        assert fabric.counters[Column("rx_errors")].at(1)[:2] == (5, START + 30)
