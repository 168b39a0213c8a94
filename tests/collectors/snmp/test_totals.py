"""Checks the daemon's totals across reboots and counter wraps, starting from a switch's MIB."""

import pytest

from tests.support.snmp_agent import COUNTER32
from tests.support.snmp_switch import IF, IFX, SwitchMib
from tests.support.watch import Watch


@pytest.fixture
def mib():
    return SwitchMib()


@pytest.fixture
def increase(mib, serve, poller):
    """Poll, and return what a signal of Ethernet1 has gained since the first poll."""
    polling, watch, first = poller(serve(mib)), Watch(), {}

    async def poll(signal):
        for _ in range(3):  # without a boot_id, it takes three low readings to confirm a reset
            await polling.collect()
            watch.feed(*polling.emitted)
        total = watch.total(signal, "leaf-1", "Ethernet1")
        return total - first.setdefault(signal, total)

    return poll


async def test_a_port_whose_index_moved_in_a_reboot_counts_only_its_own_traffic(mib, increase):
    mib.counter(f"{IFX}.6.1", 10**9)
    await increase("rx_bytes")
    mib.port(1, "Ethernet2")
    mib.port(2, "Ethernet1")
    mib.counter(f"{IFX}.6.1", 2 * 10**9)
    mib.counter(f"{IFX}.6.2", 70)
    mib.uptime(50)
    assert await increase("rx_bytes") == 70


@pytest.mark.parametrize(("uptime", "errors"), [(101_000, 13), (50, 3)], ids=["wrap", "reboot"])
async def test_a_counter32_that_falls_has_wrapped_only_if_the_switch_stayed_up(
    mib, increase, uptime, errors
):
    mib.set(f"{IF}.14.1", COUNTER32, 2**32 - 10)
    await increase("rx_errors")
    mib.set(f"{IF}.14.1", COUNTER32, 3)
    mib.uptime(uptime)
    assert await increase("rx_errors") == errors
