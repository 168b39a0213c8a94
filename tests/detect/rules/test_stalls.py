"""Stalls that are short or come in bursts, on a fabric whose switches are read seldom."""

import pytest

from tests.support.flows import PEER, Flows, sending, ways_into
from tests.support.watch import START, Watch, port, reading

BUSY = sending(0.3)
# The ports that send toward `h0 n0`, from the last hop back to a NIC on the other leaf.
PATH = ["l0 h0n0", "s0 l0", "l1 s0", "h2 n0"]
KINDS = {"ethernet": "pause_storm", "infiniband": "credit_stall"}


def stopped(path, **at_the_front):
    """Return a second in which the path waits, and so the whole job sends nothing."""
    return sending(0, path, held=1) | sending(0, path[:1], held=1, **at_the_front)


@pytest.mark.parametrize("layer", KINDS)
def test_a_storm_that_lasts_pages_within_three_readings(layer):
    interval = 10 if layer == "ethernet" else 30  # on InfiniBand only the switch counts it
    flows = Flows(layer).run(65, BUSY).run(3 * interval + 5, stopped(PATH))
    assert flows.blamed == [(KINDS[layer], "h0 n0")]
    assert flows.alert.severity == "critical"


def test_one_stall_that_kills_a_job_pages_though_it_is_over_before_the_switches_are_read():
    flows = Flows("infiniband", 60).run(120, BUSY).run(8, stopped(PATH, tx_discards=100))
    assert flows.run(200, {}).blamed == [("credit_stall", "h0 n0")]
    assert flows.alert.severity == "critical"
    assert flows.alert.summary.startswith("Credit stall of 8 s: h0 n0 has stopped receiving")
    assert "h2 n0" in map(str, flows.alert.affected)


def test_one_stall_of_two_seconds_is_only_a_ticket():
    flows = Flows("infiniband").run(120, BUSY).run(2, stopped(PATH, tx_discards=100))
    assert flows.run(120, BUSY).blamed == [("credit_stall", "h0 n0")]
    assert flows.alert.severity == "warning"


def test_a_stall_is_found_by_its_discards_where_its_senders_are_not_watched():
    flows = Flows("infiniband", watched="ls").run(120, BUSY)
    flows.run(20, sending(0, ["l0 h0n0"], tx_discards=100)).run(120, {})
    assert flows.blamed == [("credit_stall", "l0 h0n0")]


def test_a_port_that_stops_sending_is_named_and_not_the_ports_that_wait_for_it():
    stuck = stopped(PATH[1:]) | sending(0, PATH[:1], tx_discards=100)
    flows = Flows("infiniband", 60).run(120, BUSY).run(25, stuck).run(200, {})
    assert flows.blamed == [("credit_stall", "l0 h0n0")]
    assert "has stopped sending" in flows.alert.summary


def test_discards_that_hold_nobody_back_are_no_stall():
    discarding = BUSY | sending(0.3, ["l0 h0n0"], tx_discards=10)
    assert not Flows("infiniband").run(60, BUSY).run(200, discarding).alerts


@pytest.mark.parametrize("without", [(), ("pfc_rx_seconds", "pfc_tx_seconds")])
def test_a_short_stall_inside_a_switch_is_traced_from_the_hosts_to_that_switch(without):
    flows = Flows(switch_interval=60, without=without).run(120, BUSY)
    flows.run(20, stopped(PATH[1:])).run(240, BUSY)
    assert flows.blamed == [("pause_storm", "l0")]


@pytest.mark.slow
@pytest.mark.parametrize("layer", KINDS)
def test_a_storm_in_bursts_is_one_storm(layer):
    burst = stopped(PATH, tx_discards=100 * (layer == "infiniband"))
    flows = Flows(layer).run(60, BUSY)
    for gap in (51, 400, 81, 700, 60):
        flows.run(9, burst).run(gap, BUSY)
    assert flows.blamed == [(KINDS[layer], "h0 n0")]
    assert "in bursts" in flows.alert.summary
    assert (flows.alert.state, flows.run(1400, BUSY).alert.state) == ("firing", "resolved")


@pytest.mark.slow
def test_the_tail_of_a_long_storm_is_not_laid_on_the_switches_that_are_read_later():
    flows = Flows(switch_interval=60).run(60, BUSY).run(900, stopped(PATH)).run(500, BUSY)
    assert flows.blamed == [("pause_storm", "h0 n0")]
    assert flows.alert.resolved_at - START <= 960 + 300


def test_a_nic_that_stops_just_before_it_is_reset_raises_nothing():
    flows = Flows().run(64, BUSY).run(6, stopped(PATH))
    flows.run(1, sending(0, ["h0 n0", PEER["h0 n0"]], link_downs=1))
    assert not flows.run(200, BUSY).pages


def test_senders_that_each_get_their_turn_in_a_deep_incast_are_not_stalled():
    senders = [name for name in ways_into("l0") if name != "h0 n0"]
    incast = sending(0.08, senders, held=0.88) | sending(0.97, ["l0 h0n0"])
    assert not Flows("infiniband", 60).run(120, BUSY).run(15, incast).run(200, BUSY).alerts


def test_a_deadlock_is_found_though_cached_counters_never_show_three_full_readings():
    flows = Flows(watched="ls", lag=lambda name, time: 8 * (time // 30 % 2)).run(90, BUSY)
    flows.run(200, stopped(["l0 s0", "s0 l1", "l1 s1", "s1 l0"]))
    assert [alert.kind for alert in flows.pages] == ["pfc_deadlock"]


def test_light_senders_that_wait_behind_an_incast_are_no_storm_after_it_either():
    incast = sending(0.04, ["h1 n0", "h1 n1"], held=0.6) | sending(0.97, ["l0 h0n0"])
    marking = sending(0.3, ecn_marked_tx_packets=100)
    assert not Flows().run(75, marking).run(40, marking | incast).run(200, marking).alerts


def test_a_trickle_of_discards_on_a_port_that_keeps_sending_is_no_stall():
    congested = BUSY | sending(0.5, ["l0 s0"], held=0.2, tx_discards=3)
    assert not Flows("infiniband").run(60, BUSY).run(120, congested).alerts


def test_an_idle_link_that_a_congested_switch_pauses_too_is_not_stalled():
    marking = sending(0.3, ecn_marked_tx_packets=100) | sending(0, ["h1 n0"])
    incast = sending(0, ["h1 n0"], held=0.6) | sending(0.97, ["l0 h0n0"])
    assert not Flows().run(120, marking).run(40, marking | incast).run(200, marking).alerts


def test_a_slower_source_of_the_same_port_does_not_stretch_a_pause_of_one_second():
    watch = Watch()
    for time in range(0, 200, 10):
        nic = port(pfc_tx_seconds={"3": float(time >= 100)}, rx_bytes=5)
        sweep = [reading(time + 1, port(), source="sweep", interval=60)] * (time % 60 == 40)
        watch.feed(reading(time, nic), *sweep)
    assert not watch.alerts


def test_a_light_sender_that_waits_a_third_of_the_time_is_not_stalled():
    marking = sending(0.3, ecn_marked_tx_packets=100)
    assert not Flows().run(200, marking | sending(0.02, ["h1 n0"], held=0.3)).alerts
