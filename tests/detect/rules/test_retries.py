"""RDMA requests that failed for good get a ticket, unless another alert explains them."""

import pytest

from fabricmon.fabric.names import Place
from fabricmon.features.demo.simulator import Visibility
from tests.support.watch import START, Simulated, Watch, port, reading

NIC = ("gpu-002", "mlx5_1/1")
PEERS = [("gpu-003", "mlx5_1/1"), ("gpu-004", "mlx5_1/1"), ("gpu-004", "mlx5_2/1")]


def alone(until=600, interval=10, at=300, **rises):
    watch = Watch()
    for time in range(0, until, interval):
        values = {name: 5 + rise * (time >= at) for name, rise in rises.items()}
        watch.feed(reading(time, port(**values), interval=interval))
    return watch


def fail(watch, *nics):
    """Add 8 failed requests to each NIC's readings, from now on."""
    earlier = watch.edit

    def edit(readings):
        for each in earlier(readings):
            for seen in each.ports:
                if (each.device, seen.name) in nics and "retries_exceeded" in seen.values:
                    seen.values["retries_exceeded"] += 8
        return readings

    watch.edit = edit


def failures_in(alert):
    return [item.text for item in alert.evidence if item.signal == "retries_exceeded"]


@pytest.mark.parametrize("interval", [10, 60, 300, 900])
def test_one_failure_is_a_ticket_at_any_pace(interval):
    alert = alone(3 * interval + 500, interval, at=2 * interval, retries_exceeded=1).alert
    assert (alert.kind, alert.severity) == ("retries_exceeded", "warning")
    assert alert.culprit == Place("h", "p") and "peer process died" in alert.action
    assert failures_in(alert)[0] == "h p: 1 request failed in 10 min"


def test_it_resolves_an_hour_later():
    alert = alone(4200, 30, retries_exceeded=8).alert
    assert alert.resolution == "mended" and 3600 <= alert.resolved_at - START - 300 <= 3700


def test_a_cancelled_job_and_retries_that_succeed_raise_nothing():
    assert not alone(retries_exceeded=0, completion_errors=500, ack_timeouts=20, rnr_naks=9).alerts


def test_one_short_drop_has_no_alert_of_its_own_but_is_named():
    alert = alone(retries_exceeded=8, link_downs=1).alert
    assert alert.kind == "retries_exceeded" and "The link h p dropped just before" in alert.action


def test_the_nics_of_one_job_share_a_ticket_and_a_later_job_gets_its_own():
    watch = Simulated(interval=30)
    fail(watch, *PEERS)
    watch.run(420)
    fail(watch, NIC)
    first, second = watch.run(150).pages
    assert (first.hosts, second.hosts) == (["gpu-003", "gpu-004"], ["gpu-002"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "site", "duration", "senders"),
    [
        ("link_down", NIC, 80, [NIC]),
        ("link_down", NIC, None, PEERS),
        ("link_flap", NIC, 200, [NIC, *PEERS]),
        ("link_flap", ("leaf-02", None), 200, PEERS),
        ("pause_storm", NIC, 30, PEERS),
        ("switch_down", ("leaf-02", None), 120, [("gpu-006", "mlx5_1/1")]),
    ],
)
def test_failures_go_under_their_cause_and_stay_there(fault, site, duration, senders):
    watch = Simulated(interval=15)
    if fault == "link_flap" and site[1] is None:
        leaf = watch.fabric.ports.find_device(site[0])
        site = site[0], next(p.name for p in leaf.ports if p.peer and p.peer.device.kind != "host")
    injected = watch.inject(fault, *site, duration=duration)
    watch.run(45)
    fail(watch, *senders)
    (alert,) = (each for each in watch.run(720).pages if not each.superseded_by)
    assert alert.kind in injected.kinds and len(failures_in(alert)) == 1
    assert {device for device, _ in senders} <= set(alert.hosts)


def test_a_dead_peer_explains_failures_where_only_hosts_are_watched():
    watch = Simulated(view=Visibility("hosts"), interval=15)
    watch.inject("link_down", *NIC)
    watch.run(30)
    fail(watch, *PEERS)
    assert watch.run(200).alert.kind == "link_down" and failures_in(watch.alert)


@pytest.mark.parametrize(
    ("site", "seconds_before"), [(NIC, 600), (("gpu-002", "mlx5_3/1"), 30)], ids=["old", "rail"]
)
def test_a_link_that_died_long_ago_or_on_another_rail_explains_nothing(site, seconds_before):
    watch = Simulated(interval=30)
    watch.inject("link_down", *site)
    watch.run(seconds_before)
    fail(watch, PEERS[0])
    assert [alert.kind for alert in watch.run(180).pages] == ["link_down", "retries_exceeded"]


def test_a_cause_that_shows_late_takes_the_ticket_over():
    watch = Watch()
    for time in range(0, 900, 10):
        drops = (time >= 300) + (time >= 480)
        watch.feed(reading(time, port(link_downs=drops, retries_exceeded=int(time >= 330))))
    ticket, flap = watch.pages
    assert (ticket.superseded_by, flap.kind) == (flap.id, "link_flap") and failures_in(flap)
