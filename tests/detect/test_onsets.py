"""A fault with a later onset is a new alert, and an alert that spreads says so."""

import copy
from itertools import pairwise

import pytest

from fabricmon.detect.correlation.correlator import Correlator
from fabricmon.detect.tracker import Tracker
from tests.support.watch import START, Watch, port, reading

STEP, EARLY, LATE, HOSTS = 30, 120, 900, 24
NICS = [f"mlx5_{n}/1" for n in range(2)]


def host(time, number, fault, age):
    """Return a host's readings. Its fault is `age` seconds old, or has not begun."""
    bad, age = age > 0, max(age, 0)
    fields = {
        "port_init": {"state": "init" if bad else "up", "link_layer": "infiniband"},
        "config_drift": {"info": {"mtu": "1500" if bad else "9000"}},
        "resends": {"retransmits": 100 * age},
        "drops": {"rx_discards": 1000 * age},
        "pauses": {"pfc_tx_seconds": {"3": 0.2 * age}},
    }.get(fault, {})
    ports = [port(NICS[0], **fields), port(NICS[1], info={"mtu": "9000"})]
    if bad and fault == "quiet":
        return []
    ports = ports[1:] if bad and fault == "lost_nic" else ports
    return [reading(time, *ports, device=f"h{number}", interval=STEP)]


def play(fault, onsets, until, watch=None, since=0):
    watch = watch or Watch()
    for time in range(since, until, STEP):
        ages = [time - onsets.get(number, until) for number in range(HOSTS)]
        hosts = [each for n, age in enumerate(ages) for each in host(time, n, fault, age)]
        watch.feed(reading(time, port(), device="leaf", interval=STEP), *hosts)
    return watch


FAULTS = ["quiet", "lost_nic", "port_init", "config_drift", "resends", "drops", "pauses"]
ONE_THEN_SIX = {0: EARLY} | dict.fromkeys(range(1, 7), LATE)


@pytest.mark.parametrize("fault", FAULTS)
def test_many_that_fail_later_do_not_join_the_alert_of_one(fault):
    first, *later = play(fault, ONE_THEN_SIX, LATE + 450).alerts
    assert first.hosts == ["h0"] and first.state == "firing"
    assert sorted(name for each in later for name in each.hosts) == [f"h{n}" for n in range(1, 7)]
    assert all(each.began_at - START >= LATE - STEP for each in later)
    assert len(later) == 1 or fault == "pauses"  # a NIC that stands out has its own alert


@pytest.mark.parametrize("fault", ["quiet", "config_drift", "resends"])
def test_the_two_alerts_stay_apart_through_a_restart(fault):
    watch = play(fault, ONE_THEN_SIX, LATE + 450)
    watched = watch.engine.watched["default"]
    stored = [
        copy.deepcopy((active.alert, active.tracking)) for active in watched.tracker.active.values()
    ]
    watched.tracker = Tracker()
    watched.correlator = Correlator(watched.tracker)
    watched.correlator.restore(stored)
    play(fault, ONE_THEN_SIX, LATE + 600, watch, since=LATE + 450)
    assert [alert.state for alert in watch.alerts] == ["firing", "firing"]


def test_pauses_across_the_fabric_do_not_join_the_alert_of_one_slow_nic():
    onsets = dict.fromkeys(range(HOSTS), LATE) | {0: EARLY}
    first, second = play("pauses", onsets, LATE + 450).alerts
    assert (first.hosts, second.kind, len(second.hosts)) == (["h0"], "congestion", HOSTS - 1)


def test_a_host_with_one_dead_source_does_not_draw_the_fleet_into_its_alert():
    watch = Watch()
    for time in range(0, LATE + 300, STEP):
        readings = [reading(time, port(), device="leaf", interval=STEP)]
        for n in range(6 if time < LATE else 0):
            readings.append(reading(time, port("a"), device=f"h{n}", interval=STEP))
        if time < EARLY:
            readings.append(reading(time, port("b"), device="h0", interval=STEP, source="other"))
        watch.feed(*readings)
    assert [alert.hosts for alert in watch.alerts] == [["h0"], [f"h{n}" for n in range(1, 6)]]


@pytest.mark.parametrize("early", [4, 6])
def test_links_of_one_switch_that_fail_in_two_groups_are_two_alerts(early):
    watch = Watch()
    for time in range(0, LATE + 200, STEP):
        down = early * (time >= EARLY) + (10 - early) * (time >= LATE)
        ports = [port(f"swp{n}", "down" if n < down else "up") for n in range(32)]
        watch.feed(reading(time, *ports, device="leaf", interval=STEP))
    assert [(a.affected_count, a.state) for a in watch.alerts] == [
        (early, "firing"),
        (10 - early, "firing"),
    ]


def test_an_alert_that_grows_one_by_one_says_so_only_as_it_doubles():
    onsets = {n: EARLY + max(n - 2, 0) * 60 for n in range(HOSTS)}
    (alert,) = play("quiet", onsets, 1700).alerts
    grew = [change for change in alert.timeline if change.event == "grew"]
    assert alert.affected_count == 2 * HOSTS and 1 <= len(grew) <= 3
    assert grew[0].text == "It affects 12 ports, up from 6"
    assert all(later.time - earlier.time >= 120 for earlier, later in pairwise(grew))


@pytest.mark.parametrize(("storm_at", "kinds"), [(540, []), (1200, ["superseded"])])
def test_a_storm_does_not_hide_in_an_old_ticket_of_its_port(storm_at, kinds):
    watch = Watch()
    for time in range(0, storm_at + 60, 10):
        paused = {"pfc_tx_seconds": {"3": float(max(0, time - storm_at))}}
        watch.feed(reading(time, port(rx_discards=1000 * time, **paused)))
    *old, storm = watch.alerts
    assert [each.resolution for each in old] == kinds
    assert (storm.kind, storm.state) == ("pause_storm", "firing")
    assert not old or storm.began_at - START >= storm_at - 10
