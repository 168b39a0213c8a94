"""When a value is reported, and under what time."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from tests.collectors.gnmi.rig import NOW, Timeline, interface
from tests.support.gnmi import notification

WEEK = 7 * 86400


def paused(taken, clock_error=0):
    """A port that is paused for half of the time."""
    return notification(
        interface("Et1", "ethernet/pfc/priorities/priority[index=3]/state"),
        {"pfc-on-total-rx-time": round(taken * 0.5e9)},
        stamp=NOW + taken + clock_error,
    )


def state(name="Et1", stamp=0, **leaves):
    leaves = {leaf.replace("_", "-"): value for leaf, value in leaves.items()}
    return notification(interface(name), leaves, stamp=stamp)


def counters(**leaves):
    return state(**{f"counters/{leaf}": value for leaf, value in leaves.items()})


def pause_shares(arrivals):
    """Return the rates that the core would compute from these (second, notification) pairs."""
    timeline = Timeline("arista")
    readings = [reading for second, one in arrivals for reading in timeline.feed(second, one)]
    points = [
        (reading.time, port.values["pfc_rx_seconds"]["3"])
        for reading in readings + timeline.sampler.flush()
        for port in reading.ports
        if port.values
    ]
    return [(v2 - v1) / (t2 - t1) for (t1, v1), (t2, v2) in itertools.pairwise(points)]


def test_a_burst_is_one_reading_stamped_with_its_receipt():
    timeline = Timeline()
    assert timeline.feed(0, state("Et1", oper_status="UP", stamp=NOW - WEEK)) == []
    assert timeline.feed(0.3, state("Et2", oper_status="UP")) == []
    [reading] = timeline.feed(10, state("Et1", oper_status="UP"))
    assert (reading.time, [port.name for port in reading.ports]) == (NOW, ["Et1", "Et2"])


def test_a_counter_that_was_not_refreshed_is_not_repeated():
    timeline = Timeline()
    timeline.at(0, counters(in_octets=1, out_octets=2))
    assert timeline.at(10, counters(in_octets=5))["Et1"].values == {"rx_bytes": 5}


def test_a_counter_that_stands_still_is_reported_under_its_old_timestamp():
    timeline = Timeline("arista")
    for second in (0, 10, 20):
        assert timeline.at(second, paused(0))["Et1"].values == {"pfc_rx_seconds": {"3": 0}}


def test_a_sample_held_up_on_its_way_makes_no_storm():
    arrivals = [(0, 0), (10, 10), (26, 20), (30, 30), (40, 40)]
    assert pause_shares((second, paused(taken)) for second, taken in arrivals) == [0.5] * 3


def test_a_backlog_makes_no_storm():
    arrivals = [(0, 0), (38.2, 10), (38.8, 20), (39.4, 30), (40, 40), (50, 50)]
    assert pause_shares((second, paused(taken)) for second, taken in arrivals) == [0.5] * 2


def test_a_clock_that_is_set_back_costs_one_sample():
    arrivals = [(second, paused(second, -5 * (second >= 20))) for second in range(0, 60, 10)]
    assert pause_shares(arrivals) == [0.5] * 4


def test_a_switch_that_samples_too_often_is_thinned():
    assert pause_shares((second, paused(second)) for second in range(17)) == [0.5] * 2


@given(st.floats(0, 45), st.integers(-WEEK, WEEK))
def test_no_single_stall_turns_half_paused_into_a_storm(stall, clock_error):
    ends = 20 + stall
    arrivals = [
        (max(taken, ends + taken / 1000) if taken >= 20 else taken, paused(taken, clock_error))
        for taken in range(0, 120, 10)
    ]
    assert max(pause_shares(arrivals)) < 0.7


def test_errors_are_reported_whenever_they_come():
    timeline = Timeline()
    timeline.at(0, counters(in_errors=1, in_octets=1))
    assert timeline.at(2, counters(in_errors=2, in_octets=2))["Et1"].values == {"rx_errors": 2}


def test_state_sent_once_with_an_old_timestamp_is_kept_while_its_stream_lives():
    timeline = Timeline()
    timeline.at(0, state(oper_status="UP", stamp=NOW - 3 * WEEK), stream=timeline.changes)
    assert timeline.at(WEEK, state("Et2", mtu=9000))["Et1"].state == "up"
    timeline.sampler.end(timeline.changes)
    assert "Et1" not in timeline.at(WEEK + 10, state("Et2", mtu=9000))


def test_a_link_change_is_reported_at_once_and_alone():
    timeline = Timeline()
    timeline.at(0, state("Et1", oper_status="UP"), state("Et2", oper_status="UP"))
    ports = timeline.at(3, state("Et2", oper_status="DOWN"), stream=timeline.changes)
    assert {name: port.state for name, port in ports.items()} == {"Et2": "down"}


def test_a_flap_within_one_window_is_seen():
    timeline = Timeline()
    timeline.at(0, state(oper_status="UP"))
    timeline.feed(3, state(oper_status="DOWN"), stream=timeline.changes)
    readings = timeline.feed(3.1, state(oper_status="UP"), stream=timeline.changes)
    assert [r.ports[0].state for r in readings + timeline.sampler.flush()] == ["down", "up"]


def test_a_sample_that_a_change_overtook_does_not_undo_it():
    timeline = Timeline()
    timeline.at(9, state(oper_status="DOWN", stamp=NOW + 9), stream=timeline.changes)
    stale = state(oper_status="UP", stamp=NOW + 8, **{"counters/in-errors": 0})
    assert timeline.at(10, stale)["Et1"].state == "down"


def test_one_flap_adds_one_at_the_down_however_the_count_began():
    for first in (0, 1, 6, 7):
        timeline = Timeline()
        downs = []
        for step, status in enumerate(["UP", "DOWN", "UP", "DOWN", "UP"]):
            sample = state(oper_status=status), counters(carrier_transitions=first + step)
            downs.append(timeline.at(10 * step, *sample)["Et1"].values["link_downs"])
        assert [count - downs[0] for count in downs] == [0, 1, 1, 2, 2]


def test_a_state_that_runs_ahead_of_the_count_adds_no_flap():
    timeline = Timeline()
    first = timeline.at(0, state(oper_status="UP"), counters(carrier_transitions=1))
    second = timeline.at(10, state(oper_status="DOWN"), counters(carrier_transitions=1))
    assert first["Et1"].values == second["Et1"].values == {"link_downs": 0}


def test_two_leaves_for_one_signal_never_alternate():
    timeline = Timeline()
    lesser = notification(interface("Et1", "ethernet/state/counters"), {"in-crc-errors": 900})
    assert timeline.at(0, counters(in_fcs_errors=5), lesser)["Et1"].values == {"crc_errors": 5}
    assert timeline.at(5, lesser) == {}
    later = [timeline.at(10 * step, lesser) for step in range(1, 30)]
    assert later[-1]["Et1"].values == {"crc_errors": 900}  # the better leaf is gone for good
