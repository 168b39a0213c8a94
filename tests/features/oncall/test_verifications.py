import pytest

from fabricmon.features.demo.simulator import Visibility
from tests.support.oncall import small_fabric

NIC = ("gpu-002", "mlx5_1/1")


async def start(hub, **terms):
    link = {"device": NIC[0], "port": NIC[1], "duration": "2m"}
    return f"/api/v1/verifications/{(await hub.post('verifications', **link | terms))['id']}"


async def verify(hub, simulation, **terms):
    path = await start(hub, **terms)
    await hub.run(simulation, 160)
    return await hub.get(path)


@pytest.mark.slow
@pytest.mark.parametrize("link_layer", ["ethernet", "infiniband"])
async def test_a_repaired_link_passes_and_its_flap_alert_ends(hub, link_layer):
    simulation = small_fabric(pod={"link_layer": link_layer})
    await hub.run(simulation, 60)
    simulation.inject("link_flap", "a", *NIC, duration=240)
    await hub.run(simulation, 260)
    assert await hub.alerts(state="firing")
    path = await start(hub)
    await hub.run(simulation, 100)
    assert (await hub.get(path))["state"] == "running"
    await hub.run(simulation, 60)
    result = await hub.get(path)
    assert (result["verdict"], result["watched_seconds"]) == ("pass", 120)
    assert result["rx_bytes"] > 3e11 and not any(result["errors"].values())
    assert not await hub.alerts(state="firing")
    assert [entry["verdict"] for entry in await hub.logged("verification.ended")] == ["pass"]


@pytest.mark.slow
async def test_errors_from_before_the_repair_do_not_count(hub):
    simulation = small_fabric()
    await hub.run(simulation, 60)
    simulation.inject("link_errors", "a", *NIC, duration=60)
    await hub.run(simulation, 60)
    assert (await verify(hub, simulation))["verdict"] == "pass"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("link_flap", "drop"),
        ("link_errors", "error"),
        ("link_down", "is down"),
        ("link_slow", "slower than"),
    ],
)
async def test_a_link_that_is_still_bad_fails(hub, fault, reason):
    simulation = small_fabric()
    await hub.run(simulation, 60)
    simulation.inject(fault, "a", *NIC)
    await hub.run(simulation, 30)
    result = await verify(hub, simulation)
    assert result["verdict"] == "fail" and reason in " ".join(result["reasons"])


@pytest.mark.slow
async def test_too_little_traffic_is_no_pass(hub):
    simulation = small_fabric()
    await hub.run(simulation, 60)
    simulation.inject("idle_nic", "a", *NIC)
    result = await verify(hub, simulation)
    assert result["verdict"] == "insufficient_data" and "it needs 5.00%" in result["reasons"][0]


@pytest.mark.slow
async def test_no_error_counters_or_an_end_gone_quiet_is_no_pass(hub):
    blind = {"symbol_errors", "crc_errors", "fec_uncorrectable_blocks", "rx_errors"}
    simulation = small_fabric(view=Visibility(without=frozenset(blind)))
    await hub.run(simulation, 60)
    assert (await verify(hub, simulation))["verdict"] == "insufficient_data"
    simulation = small_fabric("b", start=hub.now)
    await hub.run(simulation, 60)
    simulation.inject("collector_quiet", "b", NIC[0])
    result = await verify(hub, simulation, fabric="b")
    assert result["verdict"] == "insufficient_data" and NIC[0] in result["reasons"][0]


@pytest.mark.slow
async def test_a_pass_says_if_only_one_end_was_watched(hub):
    simulation = small_fabric(view=Visibility(devices="hosts"))
    await hub.run(simulation, 60)
    result = await verify(hub, simulation)
    assert result["verdict"] == "pass" and "Only one end" in result["reasons"][1]


@pytest.mark.slow
async def test_a_restart_begins_it_anew(hub):
    simulation = small_fabric()
    await hub.run(simulation, 60)
    path = await start(hub)
    await hub.run(simulation, 100)
    await hub.crash()
    await hub.run(simulation, 100)
    assert (await hub.get(path))["state"] == "running"
    await hub.run(simulation, 60)
    assert (await hub.get(path))["verdict"] == "pass"


async def test_an_unknown_link_is_refused(hub):
    await hub.run(small_fabric(), 20)
    assert "gpu-9 x" in (await hub.post("verifications", 404, device="gpu-9", port="x"))["detail"]


async def test_a_test_shorter_than_a_poll_does_not_overstate_the_load(hub):
    simulation = small_fabric()
    await hub.run(simulation, 30)
    path = await start(hub, duration=1, least_load=0.99)
    await hub.run(simulation, 40)
    result = await hub.get(path)
    assert result["verdict"] == "insufficient_data" and "it needs 99" in result["reasons"][0]
