"""From raw counters to totals: first sight, reset, wrap, saturation, gaps, late and repeated."""

from collections import Counter
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmon.detect.engine import Engine
from fabricmon.detect.view import View
from fabricmon.fabric.count.columns import Splitter
from fabricmon.fabric.observer import Observer
from tests.support.watch import START, port, reading

NAMES = ["rx_bytes", "tx_bytes", "crc_errors", "link_downs"]
steps = st.lists(st.integers(0, 10**6), min_size=1, max_size=20)


class Tally(Observer):
    def __init__(self, *readings, at_once=False):
        self.amounts, self.gaps, self.resets = Counter(), 0, 0
        self.engine = Engine()
        self.fabric = self.engine.watch("default").fabric
        self.fabric.observer = self
        for batch in [readings] if at_once else [[each] for each in readings]:
            self.engine.ingest(batch)
        self.engine.finish()

    def counted(self, increases):
        assert (increases.amount >= 0).all()
        self.amounts[increases.column.name] += int(increases.amount.sum())
        self.gaps += int(increases.gap.sum())
        self.resets += int(increases.reset.sum())

    @property
    def errors(self):
        return self.amounts["crc_errors"]

    def rate(self, seconds, signal="crc_errors"):
        return View(self.fabric, START + seconds).recent(signal)[0, 1]


def errors(*values, **fields):
    return [reading(10 * n, port(crc_errors=value, **fields)) for n, value in enumerate(values)]


@given(st.integers(0, 2**64 - 10**8), steps, st.booleans())
def test_the_first_value_is_a_baseline_and_every_increase_is_exact(first, gains, at_once):
    assert Tally(*errors(*accumulate([first, *gains])), at_once=at_once).errors == sum(gains)


@pytest.mark.slow
@given(st.lists(steps, min_size=1, max_size=5))
def test_what_a_counter_shows_after_a_reset_is_new(epochs):
    values, expected = [10**8], 0
    for gains in epochs:
        values += accumulate([0, 0, 0, *gains, 2 * values[-1]])
        expected += values[-1]
    tally = Tally(*errors(*values))
    assert (tally.errors, tally.resets) == (expected, len(epochs))


@given(st.integers(2**32 - 10**6, 2**32 - 1), steps)
def test_a_counter_that_wraps_loses_nothing(first, gains):
    values = (value % 2**32 for value in accumulate([first, *gains, 1, 0, 0]))
    tally = Tally(*errors(*values, wraps=("crc_errors",)))
    assert (tally.errors, tally.resets) == (sum(gains) + 1, 0)


def test_a_decrease_is_no_wrap_unless_the_counter_wraps_and_the_step_is_plausible():
    assert Tally(*errors(2**32 - 5, 3, 3, 3)).errors == 3
    assert Tally(*errors(1000, 3, 3, 3, wraps=("crc_errors",))).errors == 3


@given(steps, st.data(), st.booleans())
def test_late_and_repeated_readings_invent_nothing(gains, data, at_once):
    first, *rest = errors(*accumulate([7, *gains]))
    again = data.draw(st.lists(st.sampled_from([first, *rest])))
    shuffled = data.draw(st.permutations(rest + again))
    assert Tally(first, *shuffled, at_once=at_once).errors == sum(gains)


@given(steps, st.data())
def test_lost_readings_lose_no_increase(gains, data):
    first, *middle, last = errors(*accumulate([7, *gains]))
    kept = [each for each in middle if data.draw(st.booleans())]
    assert Tally(first, *kept, last).errors == sum(gains)


def test_an_increase_across_a_gap_is_kept_and_marked_but_gives_no_rate():
    tally = Tally(*errors(0, 10), reading(3600, port(crc_errors=500)))
    assert (tally.errors, tally.gaps) == (500, 1)
    assert np.isnan(tally.rate(3600))


def test_a_saturated_counter_is_unknown_and_counts_again_once_cleared():
    stuck = [reading(t, port(crc_errors=65535, saturated=("crc_errors",))) for t in (20, 30)]
    tally = Tally(*errors(65000, 65100), *stuck)
    assert tally.errors == 535
    assert np.isnan(tally.rate(30))
    tally.engine.ingest([reading(t, port(crc_errors=4)) for t in (40, 50, 60)])
    assert tally.errors == 539


def test_a_rate_uses_the_real_time_between_readings_and_goes_stale():
    tally = Tally(reading(0, port(crc_errors=0)), reading(12.5, port(crc_errors=50)))
    assert tally.rate(13) == 4
    assert np.isnan(tally.rate(100))


def test_a_restart_is_a_reset_even_if_the_counter_has_passed_its_old_value():
    before = reading(0, port(crc_errors=5), boot_id="a")
    assert Tally(before, reading(200, port(crc_errors=8), boot_id="b")).errors == 8


def test_counters_that_outlive_a_restart_are_not_counted_again():
    before = reading(0, port(crc_errors=5, rx_bytes=10**12), boot_id="a")
    after = reading(200, port(crc_errors=8, rx_bytes=10**12 + 9), boot_id="b")
    assert Tally(before, after).errors == 3


@given(steps, st.integers(0, 10**9), st.data())
def test_two_sources_count_once_and_a_failover_is_no_reset(gains, offset, data):
    values = list(accumulate([0, *gains, 0, 0, 0, 0, 0, 0]))
    stops = data.draw(st.integers(1, len(gains)))
    readings = []
    for n, value in enumerate(values):
        readings += [reading(10 * n, port(crc_errors=value), source="one")] if n <= stops else []
        readings.append(reading(10 * n + 3, port(crc_errors=value + offset), source="other"))
    tally = Tally(*readings)
    assert (tally.errors, tally.resets) == (sum(gains), 0)


def test_a_wide_source_takes_over_from_one_that_has_saturated():
    readings = []
    for n, value in enumerate([0, 60_000, 120_000, 180_000]):
        full = ("crc_errors",) if value > 65535 else ()
        readings.append(reading(10 * n, port(crc_errors=min(value, 65535), saturated=full)))
        readings.append(reading(10 * n + 1, port(crc_errors=value), source="wide"))
    assert Tally(*readings).errors == 180_000


def test_pause_time_is_counted_in_whole_microseconds():
    readings = [reading(10 * n, port(pfc_rx_seconds={"3": n * 0.1})) for n in range(31)]
    assert Tally(*readings).amounts["pfc_rx_seconds"] == 3_000_000


@pytest.mark.parametrize("odd", [-1, "7", None, [1], {"1": 2}, 2**64, float("nan"), float("inf")])
def test_one_odd_value_is_refused_and_hides_no_other(odd):
    ports = [[port("a", crc_errors=a), port("b", crc_errors=b)] for a, b in ((1, 1), (odd, 4))]
    tally = Tally(reading(0, *ports[0]), reading(10, *ports[1]))
    assert (tally.errors, tally.fabric.refused["bad_value"]) == (3, 1)


def test_a_jump_far_beyond_the_line_rate_is_a_glitch():
    values = (0, 2**62, 2**62 + 1000)
    readings = [reading(10 * n, port(rx_bytes=value)) for n, value in enumerate(values)]
    assert Tally(*readings).amounts["rx_bytes"] == 1000


def test_a_single_zero_between_sound_readings_counts_nothing_twice():
    values = (10**15, 10**15 + 10, 0, 10**15 + 30, 10**15 + 40)
    readings = [reading(10 * n, port(rx_bytes=value)) for n, value in enumerate(values)]
    assert Tally(*readings).amounts["rx_bytes"] == 40


@given(st.lists(st.dictionaries(st.sampled_from(NAMES), st.integers(0, 9)), max_size=8))
def test_ports_with_any_mix_of_signals_each_keep_their_own(values):
    splitter = Splitter()
    splitter.add(values[:3])
    splitter.add(values[3:])
    columns = splitter.columns()
    found = [
        (int(n), c.name, int(v)) for c, its in columns.items() for n, v in zip(*its, strict=True)
    ]
    assert sorted(found) == sorted(
        (n, *item) for n, each in enumerate(values) for item in each.items()
    )


@pytest.mark.parametrize("garbage", [2**63 - 1, 2**64 - 1])
def test_the_way_back_from_a_garbage_value_is_no_reset(garbage):
    values = (5000, 5000, garbage, garbage, 5000, 5001)
    tally = Tally(*(reading(10 * n, port(crc_errors=value)) for n, value in enumerate(values)))
    assert (tally.errors, tally.resets) == (1, 0)
