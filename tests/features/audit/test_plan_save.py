"""A saved plan has every link as it should be, and says where that is not how it is."""

import json

import pytest

from tests.features.audit.rig import command, ports, record, unplug, write_recording
from tests.support.daemon import Rig

SLOW, DOWN = ("gpu-003", "mlx5_2/1"), ("gpu-005", "mlx5_0/1")


def saved(capsys, tmp_path, readings):
    status, plan, said = command(capsys, "plan", "save", write_recording(tmp_path / "r", readings))
    assert status == 0
    return plan, said


def slow_down(readings, end):
    far = [
        port for port in ports(readings) if port.peer and (port.peer.device, port.peer.port) == end
    ]
    for port in ports(readings, *end) + far:
        port.speed_bps, port.width = port.speed_bps / 2, port.width and port.width // 2


def spoilt(link_layer="ethernet"):
    readings = record(link_layer, steps=3)
    last = readings[-len(readings) // 3 :]
    slow_down(last, SLOW)
    unplug(last, *DOWN)
    return readings


@pytest.mark.parametrize("link_layer", ["ethernet", "infiniband"])
def test_a_slow_link_and_a_down_link_are_planned_as_they_were(capsys, tmp_path, link_layer):
    sound, said = saved(capsys, tmp_path, record(link_layer))
    assert said.count("Warning") == said.count("left out as spare") == 1
    plan, said = saved(capsys, tmp_path, spoilt(link_layer))
    assert plan == sound
    assert "slow links, planned at their full speed: 1 (gpu-003 mlx5_2/1)" in said
    assert "down or shut, planned as they were last cabled: 1 (gpu-005 mlx5_0/1)" in said


@pytest.mark.parametrize("link_layer", ["ethernet", "infiniband"])
def test_a_link_that_was_never_seen_sound_gets_its_siblings_speed(capsys, tmp_path, link_layer):
    slow_down(readings := record(link_layer), SLOW)
    assert saved(capsys, tmp_path, readings)[0] == saved(capsys, tmp_path, record(link_layer))[0]


def test_a_link_that_could_be_faster_gets_no_speed(capsys, tmp_path):
    ports(readings := record("infiniband"), *SLOW)[0].info["could_be"] = "106.25 Gbps"
    plan, said = saved(capsys, tmp_path, readings)
    (line,) = (line for line in plan.splitlines() if line.startswith(",".join(SLOW)))
    assert line.endswith(",,") and "planned without a speed: 1" in said


def test_a_link_that_was_never_seen_up_is_named(capsys, tmp_path):
    unplug(readings := record(), *DOWN)
    plan, said = saved(capsys, tmp_path, readings)
    assert ",".join(DOWN) not in plan
    assert "down and their far end is unknown: 1 (gpu-005 mlx5_0/1)" in said


@pytest.mark.slow
async def test_the_daemon_gives_the_same(capsys, tmp_path):
    plan, said = saved(capsys, tmp_path, spoilt())
    async with Rig(tmp_path / "data") as rig:
        await rig.feed(spoilt())
        response = await rig.http.get("/api/v1/cabling")
    warnings = json.loads(response.headers["Fabricmon-Warnings"])
    assert response.text == plan
    assert [f"Warning: {each}" for each in warnings] == said.splitlines()[:-1]
