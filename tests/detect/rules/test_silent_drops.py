"""A switch from which less comes out than went in."""

import random

import pytest

from tests.support.flows import HOSTS, PEER, Flows, ports_of, sending, ways_into

DROPPING = [("link_errors", "s0")]


def losing(share, load=0.3, **counted):
    """Return a second in which `s0` loses a share of its traffic. The leaves pass on the rest."""
    second = sending(load) | sending(load * (1 - share), ports_of("s0"), **counted)
    return second | sending(load * (1 - share), ["l0 h0n0", "l1 h2n0"])


def in_steps(share, seed=1):
    """Return a job that talks and computes by turns."""
    draw = random.Random(seed)
    loads = [draw.choice([0, 0.9]) for _ in range(400)]
    return lambda time: losing(share, loads[time // 4])


def skewed(name, _):
    return 3 if name.endswith(("l1", "s1", "n3")) else 0


@pytest.mark.parametrize("interval", [10, 60])
def test_a_loss_of_one_in_a_thousand_names_the_switch(interval):
    flows = Flows(switch_interval=interval).run(200, in_steps(0)).run(450, in_steps(1e-3))
    assert flows.blamed == DROPPING
    assert flows.alert.summary.startswith("Switch s0 drops packets silently: 0.1% of the traffic")


def test_a_switch_that_passes_on_nothing_is_named_though_only_retries_reach_it():
    retries = sending(1e-4, ways_into("s0")) | sending(1e-4, ["h0 n0", "h2 n0"])
    assert Flows().run(200, losing(0)).run(450, retries).blamed == DROPPING


def one_way(load, share=0.0):
    """Return a second in which `h0` sends to `h2` through `s0`."""
    sent = sending(load, ["h0 n0", "l0 s0"])
    return sent | sending(load * (1 - share), ["s0 l1", "l1 h2n0"])


@pytest.mark.parametrize("seed", range(3))
def test_ports_that_are_read_seconds_apart_lose_nothing(seed):
    draw = random.Random(seed)
    loads = [draw.choice([0, 0.9]) * min(1, step / 60) for step in range(200)]
    assert not Flows(lag=skewed).run(800, lambda time: one_way(loads[time // 4])).alerts


def test_a_loss_shows_through_ports_that_are_read_seconds_apart():
    def second(time):
        load = 0.3 + 0.03 * (time // 7 % 3)
        return one_way(load, 0.03) | sending(load, ["h1 n0", "l0 s1", "s1 l1", "l1 h3n0"])

    assert Flows(lag=skewed).run(800, second).blamed == DROPPING


def test_drops_that_the_switch_counts_are_not_silent():
    flows = Flows().run(200, losing(0)).run(450, losing(1e-3, tx_discards=3750))
    assert [alert.kind for alert in flows.pages] == ["congestion"]


def test_the_end_of_a_tunnel_takes_away_bytes_but_no_packets():
    assert not Flows().run(200, losing(0)).run(450, losing(0.01, tx_packets=37500)).alerts


def test_traffic_that_leaves_by_a_port_that_nobody_reports_is_no_loss():
    assert not Flows().run(600, losing(0.3)).alerts


@pytest.mark.parametrize(("resent", "blamed"), [(0, []), (50, DROPPING)])
def test_retransmits_confirm_a_smaller_loss_and_are_filed_under_it(resent, blamed):
    second = losing(1.5e-4) | sending(0.3, ports_of(*HOSTS), retransmits=resent)
    flows = Flows().run(200, losing(0)).run(500, second)
    assert [(alert.kind, str(alert.culprit)) for alert in flows.engine.firing] == blamed


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_counters_that_never_agree_well_blame_no_switch(seed):
    draw = random.Random(seed)

    def second(_):
        return {name: {"load": 0.3 * draw.uniform(0.7, 1.3)} for name in PEER}

    assert not Flows(watched="ls").run(1500, second).alerts
