"""Counter values on which other monitors have drawn spikes, negative rates or wrong ones."""

import pytest

from tests.fabric.count.test_counters import Tally
from tests.support.watch import port, reading

NEGATIVE_ON_JUNOS = 18446744073708309388


def counting(signal, *values, **fields):
    return Tally(*(reading(10 * n, port(**{signal: v}, **fields)) for n, v in enumerate(values)))


@pytest.mark.parametrize("first", [2**53 + 1, 2**63 - 20, NEGATIVE_ON_JUNOS])
def test_a_small_step_of_a_huge_counter_keeps_its_rate(first):
    tally = counting("rx_packets", first, first + 31)
    assert (tally.amounts["rx_packets"], tally.rate(10, "rx_packets")) == (31, pytest.approx(3.1))


def test_a_64_bit_counter_that_falls_was_reset_and_did_not_wrap():
    tally = counting("rx_bytes", 2**62, 500)
    assert (tally.amounts["rx_bytes"], tally.resets) == (500, 1)


def test_a_counter_that_turns_negative_gives_no_spike():
    values = (100, NEGATIVE_ON_JUNOS, NEGATIVE_ON_JUNOS + 50)
    assert counting("rx_packets", *values).amounts["rx_packets"] == 50


def test_a_32_bit_wrap_gives_a_positive_rate():
    tally = counting("crc_errors", 2**32 - 10, 20, wraps=("crc_errors",))
    assert (tally.errors, tally.rate(10), tally.resets) == (30, 3, 0)
