"""Restarts and resets are for the record. A device that stays away, or a dark pod, is one alert."""

import random
from dataclasses import replace

import pytest

from fabricmon.features.demo.simulator import Visibility
from tests.support.watch import START, Simulated, Watch, port, reading

DIRTY = Visibility(switch_interval=60, switch_cache=10, optics_interval=120, loss=0.03)
VIEWS = ["both", "hosts", "switches"]


def within(time, spans):
    return any(start <= time < end for start, end in spans)


def host_away(spans, until, *, reports=False, switch=True, drained=False):
    """The host's links are down for each span. They return 60 s before its agent does."""
    watch = Watch()
    watch.engine.is_drained = lambda host: drained and host == "h"
    for time in range(0, until, 20):
        state = "down" if within(time, spans) else "up"
        readings = [reading(time, port(), device="h-other", interval=20)]
        if reports or not within(time, [(start, end + 60) for start, end in spans]):
            readings.append(reading(time, *(port(n, state) for n in "abc"), interval=20))
        if switch:
            links = [port(n, state, ("h", n)) for n in "abc"]
            readings.append(reading(time, *links, port("up"), device="leaf", interval=20))
        watch.feed(*readings)
    return watch


def ticket_at(watch):
    return next(c.time - START for c in watch.alert.timeline if c.event == "escalated")


@pytest.mark.parametrize("switch", [True, False])
def test_a_host_that_restarts_is_for_the_record(switch):
    watch = host_away([(100, 800)], 1000, switch=switch)
    assert {(alert.severity, alert.state) for alert in watch.alerts} == {("info", "resolved")}


@pytest.mark.parametrize(("switch", "kind"), [(True, "device_down"), (False, "monitoring_gap")])
def test_a_host_that_stays_away_gets_one_ticket_unless_it_is_drained(switch, kind):
    watch = host_away([(100, 1200)], 1400, switch=switch)
    assert (watch.alert.kind, watch.alert.severity) == (kind, "warning")
    assert 980 <= ticket_at(watch) <= 1000
    assert not host_away([(100, 1200)], 1400, switch=switch, drained=True).pages


def test_a_running_host_gets_two_minutes_to_reset_its_nics():
    assert not host_away([(100, 200)], 400, reports=True).pages
    assert ticket_at(host_away([(100, 400)], 400, reports=True)) == 220


def test_a_host_that_keeps_restarting_gets_a_ticket():
    watch = host_away([(100, 300), (600, 800), (1100, 1300)], 1400)
    assert "gone down 3 times in 60 min" in watch.alert.summary


@pytest.mark.slow
@pytest.mark.parametrize("devices", VIEWS)
@pytest.mark.parametrize("rails", [True, False])
def test_prologs_and_restarts_raise_no_ticket_on_slow_and_stale_polls(devices, rails):
    watch = Simulated(view=replace(DIRTY, devices=devices), rail_optimised=rails, rare_errors=0.1)
    watch.run(60)
    for _ in range(4):
        for host in range(1, 5):  # the whole of a job, and so all that is known of some leaves
            watch.inject("nic_reset", f"gpu-00{host}")
        watch.run(230)
    watch.inject("host_reboot", "gpu-002")
    assert not watch.run(400).pages


def drops(times_by_nic, until, cleared_at=(), errors_at=(), **fields):
    watch = Watch()
    for time in range(0, until, 10):
        since = max((each for each in cleared_at if each <= time), default=-(10**6))
        values = {"rx_bytes": (time - since + 1) * 10**9}
        values["crc_errors"] = 50 * sum(since <= each <= time for each in errors_at)
        ports = [
            port(nic, link_downs=sum(since <= t <= time for t in times), **values, **fields)
            for nic, times in times_by_nic.items()
        ]
        watch.feed(reading(time, *ports))
    return watch


def test_most_links_of_a_host_that_drop_at_once_are_a_reset_but_one_is_a_flap():
    times = [100, 300, 500]
    assert not drops(dict.fromkeys("abcd", times), 600).alerts
    assert drops({"a": times, "b": [], "c": [], "d": []}, 600).alert.kind == "link_flap"


def test_links_that_share_a_module_are_no_reset():
    watch = drops(dict.fromkeys("ab", (100, 300)), 400, info={"module_serial": "MT1"})
    assert watch.alert.kind == "link_flap"


def test_a_host_whose_links_never_stop_dropping_is_no_reset():
    assert drops(dict.fromkeys("abcd", range(100, 900, 30)), 900).alert.severity == "critical"


def test_one_nic_whose_counters_start_again_was_reset():
    times = [100, 800]
    assert not drops({"a": times}, 900, cleared_at=times).alerts
    assert not drops({"a": []}, 200, cleared_at=[100], errors_at=[110]).alerts


def test_a_tool_that_keeps_clearing_the_counters_hides_no_bad_link():
    clears = range(50, 600, 30)
    assert drops({"a": [205, 295, 385]}, 600, cleared_at=clears).alert.kind == "link_flap"
    assert drops({"a": []}, 600, clears, errors_at=range(205, 600, 30)).alert.kind == "link_errors"


@pytest.mark.slow
@pytest.mark.parametrize("devices", VIEWS)
@pytest.mark.parametrize("seed", [1, 2])
def test_a_leafs_restart_is_not_laid_on_its_hosts_or_its_optics(devices, seed):
    view = replace(DIRTY, devices=devices)
    watch = Simulated(view=view, seed=seed, rail_optimised=False, hosts_per_leaf=2).run(60)
    watch.inject("switch_down", "leaf-01", duration=270)
    watch.run(600).assert_right()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["link_slow", "miscabled", "link_down", "link_flap"])
def test_slow_polls_give_a_retrain_or_a_recabling_one_alert(name):
    for wait in range(0, 60, 10) if name in ("link_slow", "miscabled") else [0]:
        watch = Simulated(view=DIRTY).run(60 + wait)
        watch.inject(name)
        watch.run(240).assert_right()


def test_running_hosts_that_lose_every_link_together_point_at_their_unknown_switch():
    watch = Simulated("infiniband", Visibility("hosts"), rail_optimised=False, hosts_per_leaf=2)
    watch.inject("switch_down", "leaf-01")
    alert = watch.run(200).alert
    assert alert.severity == "critical"
    assert "their switch is the likely cause" in alert.summary
    assert not alert.with_role("cause")


POD = {
    **{f"h{n}": ["leaf0", "leaf1", "leaf2"] for n in range(4)},
    **{f"leaf{n}": ["spine0", "spine1"] for n in range(3)},
}
BEYOND = {
    "a core": {"spine0": ["core"], "spine1": ["core"], "far-spine": ["core"]},
    "a storage leaf": {"h0": ["storage"], "h-store": ["storage"]},
    "nobody": {},
}


def pod_outage(beyond, seed, *, powered=False):
    """The pod falls silent at 100 s. From 900 s its devices return, in any order."""
    cables = [
        (a, b) for tier in (POD, BEYOND[beyond]) for a, uppers in tier.items() for b in uppers
    ]
    cables += [(b, a) for a, b in cables]
    dice, watch = random.Random(seed), Watch()
    pod = [*POD, "spine0", "spine1"]
    back = {n: 900 + dice.uniform(0, 200) + 200 * n.startswith("h") for n in pod}
    for time in range(0, 1500, 20):
        silent = {name for name in pod if 100 <= time < back[name]}
        readings = [
            reading(
                time,
                *(
                    port(b, "down") if b in silent and not powered else port(b, peer=(b, a))
                    for a, b in cables
                    if a == name
                ),
                device=name,
                interval=20,
                boot_id=f"{name}{not powered and time > back.get(name, 0)}",
            )
            for name in dict(cables)
            if name not in silent
        ]
        watch.feed(*readings, at=time)
    return watch


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3, 4))])
@pytest.mark.parametrize("beyond", ["a core", "a storage leaf"])
def test_a_pod_that_loses_power_is_one_page_at_the_start(beyond, seed):
    alert = pod_outage(beyond, seed).alert
    assert (alert.kind, alert.severity, alert.resolution) == ("device_down", "critical", "mended")
    assert alert.opened_at - START <= 180
    assert alert.timeline[0].text.startswith("5 switches went down together")
    assert alert.hosts == ["h0", "h1", "h2", "h3"]


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3, 4))])
def test_a_dark_pod_with_no_live_neighbour_pages_at_most_once_as_it_returns(seed):
    gap, *pages = pod_outage("nobody", seed).pages
    assert (gap.kind, gap.severity) == ("monitoring_gap", "warning")
    assert [page.kind for page in pages] in ([], ["device_down"])


def test_a_silent_pod_whose_links_stay_up_is_a_monitoring_gap():
    assert pod_outage("a core", 1, powered=True).alert.kind == "monitoring_gap"
