import pytest

from fabricmon.features.demo.simulator import Pod, Simulation
from tests.features.metrics.rig import scrape
from tests.support.daemon import Rig


async def listed(rig, name):
    return [each.labels for each in (await scrape(rig)).samples if each.name == name]


@pytest.mark.slow
async def test_switches_and_uplinks_are_listed_only_while_in_trouble(tmp_path):
    async with Rig(tmp_path) as rig:
        simulation = Simulation([Pod("pod", hosts=8, rails=2)])
        await rig.play(simulation, 30)
        assert not await listed(rig, "fabricmon_switch_trouble")
        simulation.inject("link_flap", "pod", "leaf-01", "swp9")
        await rig.play(simulation, 400)
        simulation.inject("switch_down", "pod", "spine-04")
        await rig.play(simulation, 50)
        switches = await listed(rig, "fabricmon_switch_trouble")
        uplinks = await listed(rig, "fabricmon_uplink_trouble")
    assert {each["device"]: each["reason"] for each in switches} == {
        "spine-04": "down",
        "leaf-01": "link_flap",
        "spine-01": "link_flap",
    }
    assert [each["reason"] for each in uplinks] == ["link_flap", *["down"] * 4]
    assert {uplinks[0]["device"], uplinks[0]["peer_device"]} == {"leaf-01", "spine-01"}
