"""Verdicts and the drain list, on simulated fabrics, through the API."""

import pytest

from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
from tests.support.daemon import Rig

NIC = "mlx5_2/1"


async def verdict(rig, host):
    return await rig.get(f"/api/v1/hosts/{host}/verdict")


async def drained(rig):
    return [each["host"] for each in (await rig.get("/api/v1/drain"))["hosts"]]


async def started(rig, layer="ethernet", **options):
    simulation = Simulation([Pod("pod", layer, rails=4)], **options)
    await rig.play(simulation, 60)
    return simulation


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layer", "fault", "devices"),
    [
        ("ethernet", "pause_storm", "both"),
        ("ethernet", "pause_storm", "hosts"),
        ("ethernet", "pause_storm", "switches"),
        ("infiniband", "credit_stall", "both"),
    ],
)
async def test_a_storm_drains_its_source_and_no_victim(tmp_path, layer, fault, devices):
    async with Rig(tmp_path, impact={"drain": {"max_share": 1}}) as rig:
        simulation = await started(rig, layer, view=Visibility(devices))
        assert (await verdict(rig, "gpu-003"))["status"] == "ok"
        simulation.inject(fault, "pod", "gpu-003", NIC, 600)
        await rig.play(simulation, 90)
        assert await drained(rig) == ["gpu-003"]
        source = await verdict(rig, "GPU-003.cluster.example")
        assert (source["status"], source["drain"]) == ("critical", True)
        (alert,) = await rig.alerts()
        victim = await verdict(rig, next(host for host in alert["hosts"] if host != "gpu-003"))
        assert (victim["status"], victim["drain"], victim["causes"]) == ("warning", False, [])
        assert [each["id"] for each in victim["suffers"]] == [alert["id"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layer", "fault"), [("ethernet", "pause_storm"), ("infiniband", "credit_stall")]
)
async def test_a_host_that_sees_only_itself_held_back_is_no_culprit(tmp_path, layer, fault):
    simulation = Simulation([Pod("pod", layer, rails=4)], view=Visibility("hosts"))
    async with Rig(tmp_path) as rig:
        for step in range(16):
            if step == 6:
                simulation.inject(fault, "pod", "gpu-003", NIC, 600)
            await rig.feed([each for each in simulation.step() if each.device == "gpu-004"])
        assert [alert["kind"] for alert in await rig.alerts()] == [fault]
        assert (await verdict(rig, "gpu-004"))["status"] == "warning"
        assert await drained(rig) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layer", "fault", "device"),
    [
        ("ethernet", "switch_down", "leaf-01"),
        ("ethernet", "pfc_deadlock", None),
        ("infiniband", "subnet_manager_lost", None),
    ],
)
async def test_a_fault_of_the_fabric_drains_nobody(tmp_path, layer, fault, device):
    async with Rig(tmp_path) as rig:
        simulation = await started(rig, layer)
        simulation.inject(fault, "pod", device, duration=600)
        await rig.play(simulation, 150)
        assert "critical" in [alert["severity"] for alert in await rig.alerts()]
        assert await drained(rig) == []


async def test_a_dead_switch_that_nobody_watches_drains_nobody(tmp_path):
    async with Rig(tmp_path) as rig:
        simulation = await started(rig, "infiniband", view=Visibility("hosts"))
        simulation.inject("switch_down", "pod", "leaf-01", duration=600)
        await rig.play(simulation, 150)
        (alert,) = await rig.alerts()
        assert (alert["kind"], alert["severity"]) == ("link_down", "critical")
        assert await drained(rig) == []
        assert (await verdict(rig, alert["culprit"]["device"]))["status"] == "warning"


@pytest.mark.slow
async def test_a_dead_twin_module_drains_both_of_its_hosts(tmp_path):
    async with Rig(tmp_path, impact={"drain": {"max_share": 1}}) as rig:
        simulation = await started(rig)
        simulation.inject("twin_module_failure", "pod", "leaf-01", "swp1", 600)
        await rig.play(simulation, 150)
        assert len(await rig.alerts()) == 1
        assert await drained(rig) == ["gpu-001", "gpu-002"]


@pytest.mark.slow
async def test_the_list_stays_within_its_share_and_keeps_the_first_culprits(tmp_path):
    async with Rig(tmp_path, impact={"drain": {"max_share": 0.15}}) as rig:
        simulation = await started(rig)
        faults = []
        for host in ("gpu-009", "gpu-005", "gpu-001"):
            faults.append(simulation.inject("link_down", "pod", host, NIC, 3600))
            await rig.play(simulation, 20)
            assert "is down, with no alert as yet" in (await verdict(rig, host))["summary"]
            await rig.play(simulation, 80)
        listed = await rig.get("/api/v1/drain")
        assert (listed["fleet"], listed["limit"], listed["withheld"]) == (16, 2, 1)
        assert await drained(rig) == ["gpu-009", "gpu-005"]
        last = await verdict(rig, "gpu-001")
        assert (last["status"], last["drain"]) == ("critical", False)
        assert 'fabricmon_drain_hosts{state="withheld"} 1' in (await rig.http.get("/metrics")).text

        await rig.crash()
        await rig.play(simulation, 10)
        assert await drained(rig) == ["gpu-009", "gpu-005"]
        simulation.clear(faults[0])
        await rig.play(simulation, 120)
        assert await drained(rig) == ["gpu-005", "gpu-001"]


async def silence(rig, maintenance=True, **selectors):
    body = {"duration": "2h", "comment": "Planned work", "maintenance": maintenance} | selectors
    response = await rig.http.post("/api/v1/silences", json=body)
    assert response.status_code == 201, response.text
    return response.json()["id"]


async def cut(rig, simulation, host, port=NIC):
    simulation.inject("link_down", "pod", host, port, 7200)
    await rig.play(simulation, 100)


@pytest.mark.slow
async def test_hosts_under_maintenance_take_no_place_on_the_list(tmp_path):
    async with Rig(tmp_path) as rig:
        simulation = await started(rig)
        await cut(rig, simulation, "gpu-001")
        assert await drained(rig) == ["gpu-001"]
        window = await silence(rig, device="GPU-00?")
        assert await drained(rig) == []
        await cut(rig, simulation, "gpu-005")
        await cut(rig, simulation, "gpu-011")
        listed = await rig.get("/api/v1/drain")
        assert (listed["limit"], listed["withheld"], await drained(rig)) == (1, 0, ["gpu-011"])
        assert [each["host"] for each in listed["maintenance"]] == ["gpu-001", "gpu-005"]
        for host in ("gpu-001", "gpu-005", "gpu-011"):  # no job may start on a dead link
            assert (await verdict(rig, host))["drain"]

        await rig.http.delete(f"/api/v1/silences/{window}")
        await rig.play(simulation, 200)
        listed = await rig.get("/api/v1/drain")
        assert (listed["withheld"], listed["maintenance"]) == (2, [])
        assert await drained(rig) == ["gpu-011"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("window", "listed"),
    [
        ({"device": "leaf-03"}, "gpu-011"),
        ({"rail": "2"}, "gpu-011"),
        ({"device": "gpu-001", "port": "mlx5_2"}, "gpu-011"),
        ({"device": "gpu-001", "port": "mlx5_3"}, "gpu-001"),
        ({"device": "gpu-001", "kind": "congestion"}, "gpu-001"),
        ({"device": "gpu-001", "maintenance": False}, "gpu-001"),
        ({"fabric": "pod"}, "gpu-001"),
    ],
)
async def test_a_planned_fault_gives_its_place_to_an_unplanned_one(tmp_path, window, listed):
    async with Rig(tmp_path) as rig:
        simulation = await started(rig)
        await silence(rig, **window)
        await cut(rig, simulation, "gpu-001")
        await cut(rig, simulation, "gpu-011", "mlx5_0/1")
        assert await drained(rig) == [listed]
        assert (await verdict(rig, "gpu-011"))["drain"] == (listed == "gpu-011")


@pytest.mark.slow
async def test_a_window_on_one_host_of_a_twin_module_leaves_the_other_listed(tmp_path):
    async with Rig(tmp_path) as rig:
        simulation = await started(rig)
        await silence(rig, device="gpu-001")
        simulation.inject("twin_module_failure", "pod", "leaf-01", "swp1", 600)
        await rig.play(simulation, 150)
        assert await drained(rig) == ["gpu-002"]


@pytest.mark.slow
async def test_no_verdict_is_made_up(tmp_path):
    async with Rig(tmp_path) as rig:
        await started(rig)
        await rig.feed([], now=rig.now + 600)
        assert (await verdict(rig, "gpu-001"))["status"] == "unknown"
        for name in ("gpu-999", "leaf-01"):
            assert (await rig.http.get(f"/api/v1/hosts/{name}/verdict")).status_code == 404
        rig.core.active = False
        assert (await rig.http.get("/api/v1/drain")).status_code == 503
