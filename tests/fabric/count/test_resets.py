"""A counter that falls: a reset loses nothing, and a misreading invents nothing."""

from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fabric.count.test_counters import Tally, errors
from tests.support.watch import START, Watch, port, reading

BUSY, IDLE = 2 * 10**11, 3000  # bytes in ten seconds
SIGNALS = ("rx_bytes", "crc_errors", "link_downs")
OLD = {"rx_bytes": 10**15, "crc_errors": 50_000, "link_downs": 7}

gains = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 1)), min_size=12, max_size=30)
loads = st.sampled_from([BUSY, IDLE])


def history(steps, load, first=OLD):
    """The true values of a port, which gains `load` bytes and these errors and drops a step."""
    columns = zip(*[[first[name] for name in SIGNALS], *((load, *s) for s in steps)], strict=True)
    rows = zip(*map(accumulate, columns), strict=True)
    return [dict(zip(SIGNALS, row, strict=True)) for row in rows]


def count(values, boot_ids=None, at_once=False):
    readings = [
        reading(10 * n, port(**each), boot_id=boot_ids and boot_ids[n])
        for n, each in enumerate(values)
    ]
    return Tally(*readings, at_once=at_once)


def gained(values):
    return {name: values[-1][name] - values[0][name] for name in SIGNALS}


def totals(tally):
    return {name: tally.amounts[name] for name in SIGNALS}


@pytest.mark.slow
@given(gains, loads, st.data(), st.booleans())
def test_zeros_and_stale_values_in_any_order_invent_nothing(steps, load, data, at_once):
    true = history(steps, load)
    shown = list(true)
    for n in range(1, len(true) - 1):
        stale = true[max(0, n - data.draw(st.integers(1, 6)))]
        shown[n] = data.draw(st.sampled_from([true[n], stale, dict.fromkeys(SIGNALS, 0)]))
    tally = count(shown, at_once=at_once)
    assert (totals(tally), tally.resets) == (gained(true), 0)


@given(gains, loads, st.sampled_from(SIGNALS), st.sampled_from([0, 1, 2**64 - 1]), st.data())
def test_one_counter_that_is_misread_for_a_moment_invents_nothing(steps, load, name, wrong, data):
    true = history(steps, load)
    start, length = data.draw(st.integers(1, len(true) - 4)), data.draw(st.integers(1, 2))
    shown = [v | {name: wrong} if start <= n < start + length else v for n, v in enumerate(true)]
    assert totals(count(shown)) == gained(true)


@pytest.mark.slow
@given(gains, gains, loads, st.booleans(), st.booleans(), st.data())
def test_a_true_reset_loses_nothing_however_small_the_counts(
    before, after, load, reboot, shows_zero, data
):
    small = {"crc_errors": data.draw(st.integers(0, 3)), "link_downs": 1}
    first = history(before[: data.draw(st.integers(0, 3))], load, OLD | small)
    second = history(after, load, dict.fromkeys(SIGNALS, 0))
    # A count that is already past its old value at the first reading has not been seen to fall.
    shown = second if shows_zero else [second[0] | {"rx_bytes": load // 2}, *second[1:]]
    boot_ids = ["a"] * len(first) + ["b" if reboot else "a"] * len(shown)
    tally = count(first + shown, boot_ids)
    assert totals(tally) == {name: gained(first)[name] + second[-1][name] for name in SIGNALS}


@pytest.mark.slow
@given(gains, gains, loads)
def test_error_counters_that_are_cleared_alone_lose_nothing(before, after, load):
    first = history(before, load)
    second = history(after, load, first[-1] | {"crc_errors": 0, "link_downs": 0})
    expected = {name: gained(first)[name] + gained(second)[name] for name in SIGNALS}
    assert totals(count(first + second)) == expected


@pytest.mark.parametrize("load", [BUSY, IDLE])
@pytest.mark.parametrize("readings", [3, 20, 400])
@pytest.mark.parametrize("reboot", [False, True])
def test_counts_that_return_after_a_long_run_of_zeros_are_not_new(load, readings, reboot):
    true = history([(1, 0)] * (readings + 10), load)
    shown = [*true[:5], *[dict.fromkeys(SIGNALS, 0)] * readings, *true[5 + readings :]]
    boot_ids = ["b" if reboot and n >= 5 else "a" for n in range(len(true))]
    assert totals(count(shown, boot_ids)) == gained(true)


def test_a_lone_counter_that_returns_after_minutes_of_zeros_is_not_new():
    assert Tally(*errors(50_000, *[0] * 20, 50_002)).errors == 2


def test_a_burst_as_large_as_the_count_before_a_reset_is_new():
    old = history([(0, 0)] * 3, BUSY, OLD | {"crc_errors": 1000})
    new = history([(0, 0)] * 9 + [(1000, 0)], BUSY, dict.fromkeys(SIGNALS, 0))
    assert count(old + new).errors == 1000


def test_a_counter_that_slips_back_for_good_counts_only_what_follows():
    tally = Tally(*errors(50_000, *[49_000] * 40, 49_003))
    assert (tally.errors, tally.resets) == (3, 0)


def test_a_reset_to_over_half_of_the_old_count_is_counted_in_the_end():
    assert Tally(*errors(10, *[7] * 40)).errors == 7


def test_a_second_reset_while_the_first_is_in_doubt_loses_nothing():
    assert Tally(*errors(50_000, 30, 2, 2, 2, 2, 2)).errors == 32


def test_traffic_that_starts_again_confirms_a_reset_at_once():
    assert count([OLD, {"rx_bytes": 10**9, "crc_errors": 3, "link_downs": 0}]).errors == 3


def test_a_reading_that_is_sent_again_confirms_nothing():
    first, zero, back = errors(5, 0, 5)
    tally = Tally(first, zero, zero, zero, zero, back)
    assert (tally.errors, tally.resets) == (0, 0)


def test_errors_after_a_reset_keep_the_time_of_the_reading_that_showed_them():
    times = []
    tally = Tally()
    tally.counted = lambda increases: times.extend(increases.end[increases.amount > 0] - START)
    for each in errors(900, 4, 4, 4):
        tally.engine.ingest([each])
    assert times == [10]


@pytest.mark.parametrize("wrong", [0, 2**32 - 3000])
def test_a_misread_32_bit_counter_does_not_wrap(wrong):
    values = (2**32 - 2000, wrong, 2**32 - 1000)
    shown = [port(rx_packets=value, wraps=("rx_packets",)) for value in values]
    tally = Tally(*(reading(10 * n, each) for n, each in enumerate(shown)))
    assert tally.amounts["rx_packets"] == 1000


def test_a_register_that_reads_all_ones_once_counts_nothing():
    assert Tally(*errors(5000, 2**32 - 1, 5001)).errors == 1


@pytest.mark.parametrize(
    ("before", "after", "new"),
    [
        pytest.param((5000, 7, 0), (5001, 8, 0), (1, 1), id="kept"),
        pytest.param((3, 1, 0), (4, 2, 0), (1, 1), id="kept, and small"),
        pytest.param((40, 7, 0), (100, 8, 0), (60, 1), id="kept, with training errors"),
        pytest.param((5000, 7, 90), (5001, 8, 0), (1, 1), id="kept, but not the RDMA counters"),
        pytest.param((5000, 7, 0), (5001, 0, 0), (1, 0), id="kept, but not the kernel's drops"),
        pytest.param((5000, 7, 0), (1, 8, 0), (1, 1), id="cleared, but not the drops"),
        pytest.param((100, 7, 0), (120, 0, 0), (120, 0), id="cleared, and already past"),
        pytest.param((5000, 7, 90), (3, 1, 0), (3, 1), id="cleared"),
    ],
)
def test_a_reboot_counts_only_the_errors_that_are_new(before, after, new):
    names = ("crc_errors", "link_downs", "out_of_sequence")
    old, young = (dict(zip(names, each, strict=True)) for each in (before, after))
    tally = count([old | {"rx_bytes": 10**15}, young | {"rx_bytes": 10**9}], ["a", "b"])
    assert (tally.errors, tally.amounts["link_downs"]) == new


def test_counters_that_read_zero_first_after_a_reboot_and_then_prove_kept_are_not_new():
    booting = {"rx_bytes": 10**6, "crc_errors": 0, "link_downs": 0}
    running = {"rx_bytes": 10**9, "crc_errors": 50_001, "link_downs": 8}
    tally = count([OLD, booting, running], ["a", "b", "b"])
    assert (tally.errors, tally.amounts["link_downs"]) == (1, 1)


def as_values(*rows):
    return [dict(zip(SIGNALS, row, strict=True)) for row in rows]


def errors_and_drops(tally):
    return tally.errors, tally.amounts["link_downs"]


@pytest.mark.parametrize("zeros", [1, 4])
def test_zeros_in_the_first_readings_are_no_baseline(zeros):
    true = history([(1, 0)] * 5, BUSY)
    assert totals(count([dict.fromkeys(SIGNALS, 0)] * zeros + true)) == gained(true)


def test_the_first_errors_of_a_port_that_starts_from_zero_are_new():
    assert errors_and_drops(count(as_values((0, 0, 0), (BUSY, 900, 4)))) == (900, 4)


@pytest.mark.parametrize("behind", [1, 2, 5])
@pytest.mark.parametrize("old_errors", [13, 50_000])
def test_a_cache_that_still_shows_the_counts_from_before_a_reset_adds_nothing(behind, old_errors):
    old = history([(0, 0)] * 5 + [(1, 0)], BUSY, OLD | {"crc_errors": old_errors})
    new = history([(1, 0)] * 8, BUSY, {"rx_bytes": 10**9, "crc_errors": 2, "link_downs": 0})
    true = old + new
    both = [true[each] for n in range(len(true)) for each in (max(0, n - behind), n)]
    assert errors_and_drops(count(both)) == (1 + 10, 0)


def test_small_values_that_give_way_to_the_old_counts_for_good_were_no_reset():
    true = history([(1, 0)] * 10, BUSY)
    assert totals(count([*true[:2], *as_values((10**6, 0, 0)), *true[3:]])) == gained(true)


@pytest.mark.parametrize(
    "rows", [[(40, 7), (0, 0), (30, 0), (60, 0)], [(40, 1), (0, 0), (0, 1), (0, 2)]]
)
def test_a_cleared_counter_that_soon_catches_up_with_its_old_count_loses_nothing(rows):
    values = [{"crc_errors": crc, "link_downs": drops} for crc, drops in rows]
    assert errors_and_drops(count(values)) == rows[-1]


def test_a_counter_that_is_past_its_old_count_when_the_port_is_seen_cleared_loses_nothing():
    assert errors_and_drops(count(as_values((10**15, 50, 4), (10**9, 200, 0)))) == (200, 0)


@pytest.mark.parametrize("age", [30, 60])
def test_a_cache_of_a_port_that_has_just_started_is_no_reset(age):
    readings = [
        reading(stamp, port(rx_bytes=10**9 + then * 2 * 10**10, crc_errors=50_000 + then // 10))
        for time in range(0, 110, 10)
        for stamp, then in ((time, time), (time + 1, max(0, time - age)))
    ]
    for each in readings:
        each.interval = None
    assert Tally(*readings).errors == 10


def test_a_few_drops_that_return_after_a_run_of_zeros_are_not_new():
    old, zeros = {"crc_errors": 3, "link_downs": 7}, {"crc_errors": 0, "link_downs": 0}
    assert errors_and_drops(count([old, *[zeros] * 4, old])) == (0, 0)


def test_zeros_just_before_a_reboot_that_keeps_the_counts_invent_nothing():
    rows = as_values((10**15, 50_000, 7), (0, 0, 0), (10**9, 50_001, 8))
    first, zeros, rebooted = (port(**each) for each in rows)
    before = reading(0, first, boot_id="a"), reading(10, zeros, boot_id="a")
    assert errors_and_drops(Tally(*before, reading(600, rebooted, boot_id="b"))) == (1, 1)


def test_a_second_poller_with_a_cache_raises_no_alert():
    watch = Watch()
    for time in range(0, 900, 10):
        for stamp, then in ((time, time), (time + 1, max(0, time - 25))):
            values = {"crc_errors": 9000 + then // 400, "link_downs": 7 + (then >= 300)}
            watch.feed(reading(stamp, port(rx_bytes=10**9 + then * 10**10, **values)))
    assert (watch.total("crc_errors"), watch.total("link_downs")) == (9002, 8)
    assert not [alert for alert in watch.pages if alert.severity == "critical"]
