"""Jobs load their rails unevenly. These tests tell that from a NIC that is slow or unused."""

import random

import pytest

from tests.support.flows import HOSTS, NICS, PEER, Flows, sending


def job(load_of):
    second = {}
    for name in (f"{host} {nic}" for host in HOSTS for nic in NICS):
        second |= sending(load_of(name), [name, PEER[name]])
    return second


def uneven(seed, **fixed):
    draw = random.Random(seed)
    return job(lambda name: fixed.get(name.replace(" ", "_"), 0.1 * draw.lognormvariate(0, 0.5)))


@pytest.mark.parametrize("seed", range(3))
def test_experts_and_caches_of_uneven_popularity_raise_nothing(seed):
    assert not Flows().run(400, uneven(seed)).alerts


def test_one_unpopular_expert_beside_three_alike_raises_nothing():
    assert not Flows().run(400, uneven(1, h0_n0=0.2, h0_n1=0.2, h0_n2=0.2, h0_n3=0.08)).alerts


@pytest.mark.parametrize(("watched", "interval"), [("hls", 30), ("h", 30), ("ls", 60)])
def test_a_nic_that_carries_nothing_in_an_uneven_job_is_named(watched, interval):
    flows = Flows(watched=watched, switch_interval=interval).run(330, uneven(1, h2_n1=0))
    assert flows.blamed == [("rail_asymmetry", "h2 n1")]


def test_a_rail_that_two_hosts_leave_out_is_the_shape_of_their_job():
    assert not Flows().run(400, uneven(1, h2_n1=0, h3_n1=0)).alerts


def on_two_rails(**fixed):
    """Return a job that uses only `n0` and `n1` of each host."""
    return job(lambda name: fixed.get(name.replace(" ", "_"), 0.1 * (name[-1] in "01")))


def test_a_nic_that_carries_nothing_in_a_job_on_half_of_the_nics_is_named():
    flows = Flows().run(330, on_two_rails(h2_n0=0.2, h2_n1=0))
    assert flows.blamed == [("rail_asymmetry", "h2 n1")]


@pytest.mark.parametrize(
    "loads",
    [{"h2_n0": 0.2, "h2_n1": 0, "h3_n0": 0, "h3_n1": 0.2}, {"h2_n0": 0.05, "h2_n1": 0}],
    ids=["with a partner", "with less data"],
)
def test_a_host_on_one_nic_may_run_a_smaller_job(loads):
    assert not Flows().run(330, on_two_rails(**loads)).alerts


def test_a_nic_that_carries_half_in_an_even_job_is_named():
    flows = Flows().run(400, job(lambda name: 0.2 if name == "h1 n3" else 0.4))
    assert flows.blamed == [("rail_asymmetry", "h1 n3")]


@pytest.mark.slow
def test_an_unused_nic_is_one_alert_from_job_to_job_until_it_carries_traffic():
    flows = Flows().run(300, uneven(1, h2_n1=0)).run(900, {}).run(300, uneven(2, h2_n1=0))
    assert flows.alert.state == "firing"
    assert flows.run(450, uneven(3)).alert.state == "resolved"


def test_a_nic_that_went_unread_while_its_job_ran_is_not_unused():
    flows = Flows().run(200, uneven(1))
    flows.unread = {"h2 n1", PEER["h2 n1"]}
    flows.run(150, uneven(1))
    flows.unread = set()
    assert "rail_asymmetry" not in [alert.kind for alert in flows.run(150, {}).alerts]
