import pytest

from fabricmon.fleet.hub.component import Hub
from fabricmon.fleet.transport.wire import Route
from tests.fabric.hosts import error_rows, events
from tests.support.cabled import CabledHub
from tests.support.postgres import history_config, postgres  # noqa: F401
from tests.support.watch import Simulated


@pytest.fixture(params=["both", "planned", "only hosts", "only switches"])
def view(request):
    return request.param


@pytest.fixture
async def hub(tmp_path):
    (tmp_path / "racks.csv").write_text("device,rack\nh1,R1\nh2,R1\nh3,R2\n")
    async with CabledHub(tmp_path / "data", topology={"locations": tmp_path / "racks.csv"}) as hub:
        await hub.pass_time(60)
        yield hub


def seen_by(view, folder):
    hub = CabledHub(folder / "data")
    if view == "planned":
        (folder / "plan.csv").write_text(hub.plan().replace("leaf", "Leaf ").replace("h1", "H-01"))
        hub.config["topology"] = {"plan": folder / "plan.csv"}
    hidden = {"only hosts": "leaf", "only switches": "h"}.get(view, "none")
    hub.unwatched = {name for name in hub.ports if name.startswith(hidden)}
    return hub


async def retire(hub, status=200, **what):
    return await hub.post("retirements", status, comment="sold", **what)


@pytest.mark.parametrize("device", ["h1", "leaf1"])
async def test_a_dead_device_goes_with_its_alerts(tmp_path, view, device):
    async with seen_by(view, tmp_path) as hub:
        await hub.pass_time(60)
        hub.off.add(device)
        await hub.pass_time(200)
        before = [each["id"] for each in await hub.alerts(state="firing")]
        assert before and sorted((await retire(hub, device=device))["ended_alerts"]) == sorted(
            before
        )
        await hub.pass_time(40)
        await hub.crash()
        await hub.pass_time(200)
        assert hub.fabric.ports.find_device(device) is None
        alerts = await hub.alerts()
        assert [(each["state"], each["resolution"]) for each in alerts] == [("resolved", "manual")]


@pytest.mark.parametrize("device", ["h1", "leaf1"])
async def test_a_running_device_can_be_switched_off_without_an_alert(tmp_path, view, device):
    async with seen_by(view, tmp_path) as hub:
        await hub.pass_time(60)
        await retire(hub, device=device)
        for off in (set(), {device}, set(), {device}):  # it restarts once more, to be wiped
            hub.off = off
            await hub.pass_time(200)
        assert await hub.alerts() == []
        assert hub.fabric.ports.find_device(device) is None


async def test_its_history_stays_and_its_neighbours_are_still_watched(hub):
    hub.off.add("h1")
    await retire(hub, device="h1")
    await hub.pass_time(200)
    assert "h1" in {row["device"] for row in await error_rows(hub)}
    assert [row["device"] for row in await events(hub, "retired")] == ["h1", "h1"]
    assert [row["port"] for row in await events(hub, "unplugged")] == ["swp1", "swp1"]
    assert [each["comment"] for each in await hub.logged("device.retired")] == ["sold"]
    hub.cables["h2", "mlx5_0/1"] = hub.cables.pop(("h1", "mlx5_0/1"))  # the spare is used again
    await hub.pass_time(60)
    del hub.cables["h2", "mlx5_0/1"]
    await hub.pass_time(140)
    assert ("link_down", "h2") in await hub.firing()


async def test_its_links_leave_the_repair_list(hub):
    cables = hub.cables
    for _ in range(2):
        hub.cables = {nic: far for nic, far in cables.items() if nic != ("h1", "mlx5_0/1")}
        await hub.pass_time(140)
        (alert,) = await hub.alerts(state="firing")
        hub.cables = cables
        await hub.pass_time(20)
        await hub.post(f"alerts/{alert['id']}/close", 200, reason="reseated")
    assert len((await hub.get("/api/v1/repairs"))["links"]) == 1
    await retire(hub, device="h1")
    assert (await hub.get("/api/v1/repairs"))["links"] == []


async def test_an_alert_that_another_device_shares_goes_on(hub):
    hub.unwatched = {"h1", "h2", "h3"}
    await hub.pass_time(200)
    assert await hub.firing() == [("monitoring_gap", "h1")]
    assert (await retire(hub, device="h1"))["ended_alerts"] == []
    hub.off.add("h1")
    await hub.pass_time(100)
    assert {kind for kind, _ in await hub.firing()} == {"monitoring_gap"}
    assert "h1" not in {device for _, device in await hub.firing()}


async def test_a_rack_is_all_of_its_devices_and_a_dry_run_changes_nothing(hub):
    for dry_run, listed in ((True, 0), (False, 2)):
        made = await retire(hub, rack="r1", dry_run=dry_run)
        assert [each["device"] for each in made["retirements"]] == ["h1", "h2"]
        assert len((await hub.get("/api/v1/retirements"))["retirements"]) == listed


async def test_one_wrong_name_retires_nothing(hub):
    assert (await retire(hub, 404, device="h[1,9]"))["detail"] == "no device is known as h9"
    assert "rack R9" in (await retire(hub, 404, rack="R9"))["detail"]
    await retire(hub, 404, device="x*")
    await retire(hub, 400, fabric="default")
    assert not hub.fabric.retired
    hub.off.add("h1")
    await retire(hub, device="h1")
    await hub.pass_time(200)
    await retire(hub, device="h[1-2]")  # a list may be given again
    assert hub.fabric.retired == {"h1", "h2"}


@pytest.mark.parametrize("how", ["undo", "still running", "back later"])
async def test_a_device_in_service_again_raises_alerts_again(hub, how):
    await retire(hub, device="h1", grace=100)
    if how == "undo":
        await hub.post("retirements/undo", 200, device="h*")
    else:
        hub.off = {"h1"} if how == "back later" else set()
        await hub.pass_time(200)
        assert bool(hub.fabric.retired) == bool(hub.off)
    hub.off = set()
    await hub.pass_time(60)
    await hub.crash()
    del hub.cables["h1", "mlx5_0/1"]
    await hub.pass_time(140)
    assert await hub.firing() == [("link_down", "h1")]
    assert len(await hub.logged("device.returned")) == 1


async def test_its_agent_is_not_missed(tmp_path, history_config):  # noqa: F811
    async with CabledHub(tmp_path, history=history_config) as hub:
        await hub.pass_time(20)
        registry = hub.core.component(Hub).ingester.registry
        for name in ("h1", "h2"):
            registry.register(Route("default", "host", name))[1].heard = hub.now
        await retire(hub, device="h1")
        await hub.pass_time(100)
        assert [each["host"] for each in (await hub.get("/api/v1/agents"))["agents"]] == ["h2"]


@pytest.mark.slow
def test_a_retired_host_that_harms_others_is_still_reported():
    watch = Simulated()
    watch.fabric.retired = frozenset({"gpu-002"})
    watch.inject("pause_storm", "gpu-002", "mlx5_1/1")
    assert watch.run(60).alert.culprit.device == "gpu-002"
