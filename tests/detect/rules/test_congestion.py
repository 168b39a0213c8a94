"""Waiting is routine on a busy fabric. These tests tell it from the waiting that is a fault."""

import pytest

from tests.support.flows import HOSTS, PEER, Flows, ports_of, sending, ways_into

BUSY = sending(0.3)
NICS = ports_of(*HOSTS)
TRUNKS = [name for name in PEER if "h" not in name]
MARKING = {"ecn_marked_tx_packets": 1000}


@pytest.mark.parametrize("watched", ["hls", "h", "ls"])
def test_a_job_that_waits_for_shared_uplinks_raises_nothing(watched):
    job = BUSY | sending(0.3, NICS, held=0.25) | sending(0.6, TRUNKS, held=0.1)
    flows = Flows("infiniband", watched=watched).run(120, sending(0.4)).run(60, {})
    assert not flows.run(500, job).alerts


def test_a_fabric_that_is_evenly_full_is_only_well_used():
    full = sending(0.85) | sending(0.85, NICS + TRUNKS, held=0.1)
    assert not Flows("infiniband").run(400, full).alerts


def test_waiting_that_comes_with_a_new_job_raises_nothing():
    first = sending(0.3, [name for name in PEER if "h1" not in name])
    both = sending(0.3) | sending(0.25, ports_of("h0"), held=0.2) | sending(0.6, TRUNKS)
    assert not Flows("infiniband").run(300, first).run(400, both).alerts


def test_a_job_that_starts_to_wait_and_slows_under_the_same_load_is_reported_once():
    slowed = sending(0.2) | sending(0.2, ports_of("h0", "h1"), held=0.3)
    flows = Flows("infiniband").run(300, BUSY).run(1300, slowed)
    assert flows.blamed == [("congestion", "l0")]
    assert flows.alert.state == "firing"


HOT = BUSY | sending(0.97, ["l0 s0"]) | sending(0.3, ports_of("h0"), held=0.3)


@pytest.mark.slow
def test_an_uplink_that_is_full_with_each_job_is_one_alert_until_it_copes_with_the_load():
    flows = Flows("infiniband").run(400, HOT).run(1500, {}).run(400, HOT)
    assert flows.blamed == [("congestion", "l0 s0")]
    assert flows.run(600, sending(0.6)).alert.state == "resolved"


@pytest.mark.slow
def test_an_alert_that_no_load_ever_tests_resolves_in_the_end():
    flows = Flows("infiniband", 60, watched="ls").run(
        400, BUSY | sending(0.3, ["l0 h0n0"], held=0.3)
    )
    assert flows.run(3 * 3600, {}).alert.state == "firing"
    assert flows.run(4200, {}).alert.state == "resolved"


@pytest.mark.parametrize("without", [(), ("pfc_rx_seconds", "pfc_tx_seconds")])
def test_a_nic_that_is_slow_for_two_minutes_is_named(without):
    slow = sending(0.2) | sending(0.2, ["l0 h0n0"], held=0.3)
    flows = Flows(without=without).run(60, BUSY).run(120, slow).run(60, BUSY)
    assert flows.blamed == [("rail_asymmetry", "h0 n0")]


def test_a_nic_that_holds_back_while_it_takes_a_checkpoint_is_not_slow():
    writing = BUSY | sending(0.7, ["l0 h0n0"], held=0.28)
    assert not Flows().run(60, BUSY).run(90, writing).run(120, BUSY).alerts


def paused_by_l0(**marks):
    """Return a second in which `l0` pauses its senders, and the spines pass that on."""
    upstream = sending(0.3, ["l1 s0", "l1 s1", "h2 n0"], held=0.3)
    return sending(0.3, **marks) | sending(0.3, ways_into("l0"), held=0.1, **marks) | upstream


def test_a_switch_that_pauses_without_marking_is_named_and_not_those_upstream():
    flows = Flows().run(60, BUSY).run(400, BUSY | paused_by_l0())
    assert flows.blamed == [("congestion", "l0")]
    assert flows.alert.summary == "ECN seems to be off: l0 pauses 10 links but marks no packet"


@pytest.mark.slow
@pytest.mark.parametrize("watched", ["hls", "h"])
def test_the_pauses_of_a_storm_that_has_ended_do_not_show_that_ecn_is_off(watched):
    stuck = BUSY | sending(0, ways_into("l0"), held=1)
    flows = Flows(watched=watched).run(60, BUSY).run(120, stuck).run(600, BUSY)
    assert [kind for kind, _ in flows.blamed] == ["pause_storm"]


def test_pauses_beside_marks_are_congestion_control_at_work():
    assert not Flows().run(400, BUSY | paused_by_l0(**MARKING)).alerts


@pytest.mark.slow
def test_only_a_mark_shows_that_ecn_is_on_again():
    flows = Flows().run(60, BUSY).run(200, BUSY | paused_by_l0()).run(1000, BUSY)
    assert flows.alert.state == "firing"
    assert flows.run(400, BUSY | paused_by_l0(**MARKING)).alert.state == "resolved"


def test_a_fabric_that_never_marks_runs_without_ecn_by_design():
    never = {"ecn_marked_tx_packets": -1}
    flows = Flows().run(1, sending(0, **never))
    assert not flows.run(400, BUSY | paused_by_l0()).alerts


@pytest.mark.parametrize(("cnps", "blamed"), [(0, [("congestion", "l0")]), (500, [])])
def test_hosts_alone_see_ecn_off_as_pauses_without_cnps(cnps, blamed):
    paused = sending(0.3, ports_of("h0", "h1"), held=0.1, cnp_handled=cnps)
    assert Flows(watched="h").run(300, BUSY | paused).blamed == blamed


@pytest.mark.parametrize(("marks", "blamed"), [(MARKING, [("congestion", "l0 s0")]), ({}, [])])
def test_a_congested_port_that_drops_for_seconds_and_never_pauses_has_pfc_off(marks, blamed):
    dropping = sending(0.3, ["l0 s0"], rx_discards=9000) | sending(0.9, ["l0 h0n0"], **marks)
    flows = Flows().run(60, BUSY).run(10, BUSY | dropping).run(120, BUSY)
    assert flows.blamed == blamed
    assert all(alert.summary.startswith("PFC seems to be off") for alert in flows.alerts)


@pytest.mark.slow
def test_a_nic_that_is_slow_in_spells_is_one_alert():
    slow = BUSY | sending(0.3, ["l0 h0n0"], held=0.15)
    flows = Flows().run(60, BUSY).run(100, slow).run(800, BUSY).run(100, slow)
    assert flows.blamed == [("rail_asymmetry", "h0 n0")]
