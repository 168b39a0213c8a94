"""Tests how a sweep shares its time between nodes that answer and nodes that do not."""

from fabricmon_collectors.ib_fabric.client import SilentNodes
from tests.support.ibsim import rail_fabric

COUNTERS, TICKS = ((0x1D, 0, 1, 4),), ((0x10, 0, 1, 4),)


def test_silent_nodes_come_last_and_take_turns():
    silent, requests = SilentNodes(), {lid: (lid, COUNTERS) for lid in range(1, 6)}
    for lid in (1, 2, 2, 1, 3):
        silent.record(4, requests[lid], answered=False)
    assert silent.order(4, requests) == ([4, 5, 3, 2, 1], 3)
    silent.record(4, requests[3], answered=True)
    assert silent.order(4, requests) == ([3, 4, 5, 2, 1], 2)


def test_a_node_that_ignores_one_kind_of_query_is_not_silent_for_others():
    silent = SilentNodes()
    silent.record(4, (1, TICKS), answered=False)
    assert silent.order(4, {1: (1, COUNTERS), 2: (2, COUNTERS)}) == ([1, 2], 0)


async def test_many_silent_adapters_cost_few_timeouts_and_are_read_once_they_return(
    simulate, watch
):
    rig = watch(simulate(rail_fabric(hosts=21, rails=1)), window=1, retries=0)
    await rig.sweep()
    hosts = {f"gpu{number}" for number in range(1, 21)}
    for host in hosts:
        rig.sim.command(f'Error "{host} mlx5_0"[1] 100')
    await rig.sweep()
    assert rig.collection.errors == 40  # each by LID, and by directed route
    await rig.sweep()
    assert rig.collection.errors == 4
    assert rig.devices == {"gpu0", "leaf0", "spine0", "spine1"}
    for host in hosts:
        rig.sim.command(f'Error "{host} mlx5_0"[1] 0')
    ports = await rig.sweep()
    assert all("rx_bytes" in ports[host, "mlx5_0/1"].values for host in hosts)
