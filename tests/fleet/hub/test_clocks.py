"""Telling a wrong clock from a slow way, and stamps from before a step."""

from hypothesis import given
from hypothesis import strategies as st

from fabricmon.fleet.hub.clocks import AgentClock
from fabricmon.model.reading import PortReading
from fabricmon.util.times import SteadyClock
from tests.support.counting import numbered

NOW = 1_767_225_600.0


def corrected(clock, now, *times):
    readings = [numbered(0, time=time, interval=10) for time in times]
    clock.correct(readings, now)
    return [reading.time - NOW for reading in readings]


def test_a_wait_in_a_queue_is_not_taken_for_a_slow_clock():
    clock = AgentClock()
    for step, delay in enumerate([0, 17, 16, 18, 17.5, 30, 200, 190, 180, 170, 0]):
        clock.observe(NOW + 20 * step, NOW + 20 * step + delay)
        assert clock.offset == 0
    for step in range(20, 40):
        clock.observe(NOW + 20 * step, NOW + 20 * step + 17, prompt=False)
    assert clock.offset == 0


def test_agents_are_followed_while_the_hubs_clock_runs_slow_after_a_step_back():
    wall, ticks = [NOW + 100], [0.0]
    hub, clock = SteadyClock(lambda: wall[0], lambda: ticks[0]), AgentClock()
    wall[0] = NOW
    for step in range(110):
        wall[0], ticks[0] = wall[0] + 10, ticks[0] + 10
        clock.observe(wall[0], hub())
        assert step < 4 or abs(wall[0] + clock.offset - hub()) <= 2
    assert (clock.offset, hub()) == (0, wall[0])


def test_after_the_hubs_own_step_the_first_lag_is_believed():
    clock = AgentClock()
    clock.observe(NOW, NOW)
    clock.resync()
    assert clock.observe(NOW + 10, NOW + 3610) and clock.offset == 3600


def test_the_hub_goes_on_from_stored_time_that_lies_ahead():
    hub = SteadyClock(lambda: NOW, lambda: 0.0)
    hub.not_before(NOW - 5)
    assert hub() == NOW
    hub.not_before(NOW + 5)
    assert hub() == NOW + 5


def test_a_spool_from_both_sides_of_a_step_keeps_its_true_times():
    for error in (3600, -3600):
        clock = AgentClock(newest=NOW)
        clock.observe(NOW + 40 + error, NOW + 40)
        times = NOW + 10, NOW + 20, NOW + 30 + error, NOW + 40 + error
        assert corrected(clock, NOW + 40, *times) == [10, 20, 30, 40]


def test_stamps_of_a_clock_that_the_hub_never_saw_keep_their_order_and_pace():
    for wrong in (2 * NOW, 1000.0):
        clock = AgentClock(newest=NOW)
        clock.observe(NOW + 40, NOW + 40)
        times = wrong, wrong + 10, wrong + 20, NOW + 40
        assert corrected(clock, NOW + 40, *times) == [10, 20, 30, 40]


TIMES = st.floats(0, 2**35 - 1) | st.floats(NOW - 500, NOW + 500)


@given(st.lists(st.tuples(st.floats(-1e12, 1e12) | TIMES, st.lists(TIMES, max_size=4))))
def test_no_time_from_the_future_gets_through(messages):
    clock = AgentClock()
    for step, (sent_at, times) in enumerate(messages):
        now = NOW + step
        ports = [PortReading(name="1", down_times=tuple(times))]
        readings = [numbered(0, time=time, ports=ports) for time in times]
        clock.observe(sent_at, now)
        clock.correct(readings, now)
        assert all(0 <= t <= now for r in readings for t in (r.time, *r.ports[0].down_times))
