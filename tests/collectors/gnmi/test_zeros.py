"""Junos sends a counter that is 0 only in the first sample of a subscription."""

import pytest

from fabricmon_collectors.gnmi.store import GnmiStream
from tests.collectors.gnmi.leaves import COUNTERS, UP, queue
from tests.collectors.gnmi.rig import Timeline
from tests.support.gnmi import notification


def counters(octets, errors=None):
    leaves = {"in-octets": octets, "in-fcs-errors": errors}
    return notification(COUNTERS, {k: v for k, v in leaves.items() if v is not None})


def crc_errors(samples, profile="junos"):
    timeline = Timeline(profile)
    return [
        timeline.at(10 * n, one)["e1"].values.get("crc_errors") for n, one in enumerate(samples)
    ]


@pytest.mark.parametrize(("profile", "quiet"), [("junos", 0), ("arista", None)])
def test_an_omitted_zero_is_reported_in_every_sample(profile, quiet):
    samples = [counters(1, 0), *map(counters, range(2, 12)), counters(12, 500)]
    assert crc_errors(samples, profile) == [0, *[quiet] * 10, 500]


def test_a_counter_that_was_never_sent_stays_absent():
    assert crc_errors(map(counters, range(1, 7))) == [None] * 6


def test_a_counter_above_zero_that_goes_missing_is_not_taken_for_zero():
    samples = [counters(1, 0), counters(2, 7), *[UP] * 3, *map(counters, range(3, 7))]
    assert crc_errors(samples) == [0, 7, *[None] * 7]


def test_a_counter_that_goes_missing_when_the_port_is_cleared_is_zero():
    samples = [counters(900, 7), *map(counters, range(1, 7)), counters(7, 500)]
    assert crc_errors(samples) == [7, None, None, None, 0, 0, 0, 500]


def test_a_counter_that_was_sent_with_the_cleared_ones_is_not_zero_when_it_goes_missing():
    samples = [counters(900, 7), counters(1, 7), *[UP] * 5]
    assert crc_errors(samples) == [7, 7, *[None] * 5]


def test_zeros_of_a_quiet_subscription_last_as_long_as_it_does():
    timeline, queues = Timeline("junos"), GnmiStream(10)

    def marks(second):
        return timeline.at(second, counters(second))["e1"].values.get("ecn_marked_tx_packets")

    timeline.at(0, queue(3, ecn_marked_pkts=0), stream=queues)
    assert [marks(second) for second in (2, 12, 22)] == [None, {"3": 0}, {"3": 0}]
    # This comes too soon after the last zero for a true rate, but no zero may follow it.
    timeline.at(23, queue(3, ecn_marked_pkts=90), stream=queues)
    assert marks(32) is None
    timeline.at(33, queue(4, ecn_marked_pkts=0), stream=queues)
    timeline.sampler.end(queues)
    assert marks(42) is None


def test_zeros_stop_for_a_port_that_is_no_longer_sampled_and_for_a_deleted_leaf():
    timeline, other = (
        Timeline("junos"),
        notification(COUNTERS.replace("e1", "e2"), {"in-octets": 1}),
    )
    timeline.at(0, UP, counters(1, 0))
    assert timeline.at(10, other)["e1"].values == {}
    deleted = notification(COUNTERS, deletes=["in-fcs-errors"])
    assert timeline.at(20, deleted, counters(2))["e1"].values == {"rx_bytes": 2}
