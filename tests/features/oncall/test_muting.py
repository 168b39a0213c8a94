"""One alert for many links or devices: none of them hides behind the one that it names."""

import pytest

from fabricmon.detect.rules import config_drift
from fabricmon.features.demo.simulator import Visibility
from tests.support.oncall import Hub, small_fabric

NIC = "mlx5_1/1"
HOSTS = ["gpu-001", "gpu-003", "gpu-005", "gpu-007"]
LEAVES = ["leaf-01", "leaf-02", "leaf-03", "leaf-04"]
# What is injected, on which devices and port, what is watched, and the kind of the one alert.
GROUPS = {
    "drift": ("config_drift", HOSTS, NIC, Visibility(), "config_drift"),
    "init": ("port_init", HOSTS, NIC, Visibility(), "port_init"),
    "unseen switch": ("link_down", HOSTS, NIC, Visibility("hosts"), "link_down"),
    "blackout": ("switch_down", LEAVES, None, Visibility("switches"), "device_down"),
    "gap": ("collector_quiet", HOSTS, None, Visibility(), "monitoring_gap"),
}


async def strike(hub, group):
    fault, devices, port, view, kind = GROUPS[group]
    layer = "ethernet" if group == "drift" else "infiniband"
    simulation = small_fabric(view=view, pod={"link_layer": layer, "hosts_per_leaf": 4})
    await hub.run(simulation, 60)
    for device in devices:
        simulation.inject(fault, "a", device, port, duration=3600)
    await hub.run(simulation, 200)
    (alert,) = await hub.alerts(state="firing")
    assert alert["kind"] == kind
    return alert


async def is_muted(hub, alert):
    return bool((await hub.get(f"/api/v1/alerts/{alert['id']}"))["muted_by"])


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS)
async def test_it_is_muted_only_once_silences_cover_all_of_it(hub, group):
    alert = await strike(hub, group)
    *first, last = sorted(GROUPS[group][1], key=lambda name: name != alert["culprit"]["device"])
    for device in first:
        assert (await hub.silence(device=device))["partly_covered"] == [alert["id"]]
        assert not await is_muted(hub, alert)
    assert (await hub.silence(device="gpu-002"))["partly_covered"] == []
    assert (await hub.silence(device=last))["partly_covered"] == []
    assert await is_muted(hub, alert)


@pytest.mark.slow
async def test_ports_past_those_that_a_drift_tracks_count_too(hub, monkeypatch):
    monkeypatch.setattr(config_drift, "MAX_NAMED", 2)
    alert = await strike(hub, "drift")
    for host in HOSTS:
        assert not await is_muted(hub, alert)
        await hub.silence(device=host)
    assert await is_muted(hub, alert)


@pytest.mark.slow
async def test_a_silence_on_their_rail_holds_through_a_restart(hub, hook):
    await hub.silence(rail="1")
    alert = await strike(hub, "drift")
    await hub.crash()
    await hub.wait()
    assert await is_muted(hub, alert) and not hook.bodies


@pytest.mark.slow
async def test_a_muted_alert_is_told_when_it_spreads_past_its_silence(hub, hook):
    simulation = small_fabric(view=Visibility())
    await hub.run(simulation, 60)
    await hub.silence(device=HOSTS[0])
    for host, told in zip(HOSTS, ([], ["alert.opened"]), strict=False):
        simulation.inject("config_drift", "a", host, NIC)
        await hub.run(simulation, 200)
        assert len(await hub.alerts()) == 1 and hook.types == told


async def test_a_silence_on_the_source_of_a_storm_needs_no_victim(hub):
    simulation = small_fabric()
    await hub.run(simulation, 60)
    simulation.inject("pause_storm", "a", HOSTS[0], NIC)
    await hub.run(simulation, 90)
    (alert,) = await hub.alerts()
    await hub.silence(device=HOSTS[0], port=NIC)
    assert alert["affected"] and await is_muted(hub, alert)


@pytest.mark.slow
@pytest.mark.parametrize("both_at_first", [True, False])
async def test_a_mark_covers_the_links_that_shared_its_alert_and_no_later_one(hub, both_at_first):
    simulation = small_fabric(view=Visibility())
    await hub.run(simulation, 60)
    twins = ["swp1", "swp2"]
    for port in twins[: 1 + both_at_first]:
        simulation.inject("link_down", "a", "leaf-01", port)
    await hub.run(simulation, 100)
    (alert,) = await hub.alerts()
    await hub.post("known-links", links=[alert["culprit"]], ticket="NET-1", duration="1d")
    assert await is_muted(hub, alert)
    if not both_at_first:
        simulation.inject("link_down", "a", "leaf-01", twins[1])
    await hub.run(simulation, 100)
    (mark,) = (await hub.get("/api/v1/known-links", state="all"))["known_links"]
    assert len(await hub.alerts()) == 1 and await is_muted(hub, alert) == both_at_first
    assert both_at_first or mark["ended_because"].startswith("worsened: it has spread to ")


@pytest.mark.slow
async def test_each_of_its_hosts_finds_it_and_has_it_for_its_own(hub):
    alert = await strike(hub, "drift")
    for host in HOSTS:
        assert [each["id"] for each in await hub.alerts(device=host.upper())] == [alert["id"]]
        verdict = await hub.get(f"/api/v1/hosts/{host}/verdict")
        assert [each["id"] for each in verdict["causes"]] == [alert["id"]]
    assert not await hub.alerts(device="gpu-002")


@pytest.mark.slow
async def test_a_receiver_for_any_of_its_devices_is_told(hub):
    url = "http://127.0.0.1/"
    routes = [{"name": host, "url": url, "devices": [host]} for host in (*HOSTS, "gpu-002")]
    hub.notify(shadow=True, webhook=routes)
    await strike(hub, "drift")
    assert sorted(each["receiver"] for each in await hub.sent()) == HOSTS


@pytest.mark.slow
@pytest.mark.parametrize("ports", [["swp1", "swp2"], ["swp7", "swp1", "swp3", "swp5"]])
async def test_a_mark_holds_for_the_rest_once_one_link_is_mended(hub, hook, ports):
    simulation = small_fabric(view=Visibility(), pod={"hosts_per_leaf": 8})
    await hub.run(simulation, 60)
    for number, port in enumerate(ports):
        simulation.inject("link_down", "a", "leaf-01", port, duration=5000 if number else 300)
    await hub.run(simulation, 100)
    (before,) = await hub.alerts()
    await hub.post("known-links", links=[before["culprit"]], ticket="NET-1", duration="1d")
    await hub.run(simulation, 400)
    (after,) = await hub.alerts(state="firing")
    assert after["culprit"] != before["culprit"]
    assert hook.types == ["alert.opened", "alert.muted"]


@pytest.mark.slow
async def test_a_blackout_stays_in_the_history_of_each_of_its_switches(hub):
    simulation = small_fabric(view=Visibility("switches"), pod={"hosts_per_leaf": 4})
    await hub.run(simulation, 160)
    for leaf in LEAVES:
        simulation.inject("switch_down", "a", leaf, None, duration=200)
    await hub.run(simulation, 120)
    assert [alert["rail"] for alert in await hub.alerts()] == [None]
    await hub.run(simulation, 200)
    assert not await hub.alerts(state="firing")
    expected = dict.fromkeys([*LEAVES, "LEAF-04.example.org"], 1) | {"leaf-05": 0, "leaf-0": 0}
    for device, count in expected.items():
        assert len(await hub.alerts(device=device)) == count
        assert len((await hub.get("/api/v1/reports/alerts", device=device))["rows"]) == count


@pytest.mark.slow
async def test_a_host_answers_only_for_its_own_link_of_a_twin_port_module(hub):
    simulation = small_fabric(view=Visibility())
    await hub.run(simulation, 60)
    simulation.inject("link_slow", "a", "leaf-01", "swp2", duration=5000)
    simulation.inject("link_down", "a", "leaf-01", "swp1", duration=5000)
    await hub.run(simulation, 100)
    assert len(await hub.alerts(state="firing")) == 1
    down, slow = [await hub.get(f"/api/v1/hosts/gpu-00{n}/verdict") for n in (1, 2)]
    assert (down["status"], down["drain"]) == ("critical", True)
    assert (slow["status"], slow["drain"]) == ("warning", False)
    assert "200 Gb/s" in slow["summary"]


@pytest.mark.slow
async def test_a_link_that_is_out_of_sight_keeps_its_alert_through_a_restart(tmp_path):
    simulation = small_fabric(view=Visibility("hosts"), pod={"link_layer": "infiniband"})
    async with Hub(tmp_path) as hub:
        await hub.run(simulation, 60)
        for host in HOSTS:
            simulation.inject("link_down", "a", host, NIC, 3600 if host == "gpu-005" else 300)
        await hub.run(simulation, 100)
        (before,) = await hub.alerts()
    step = simulation.step
    simulation.step = lambda: [each for each in step() if each.device != "gpu-005"]
    async with Hub(tmp_path) as hub:
        await hub.run(simulation, 400)
        after = await hub.get(f"/api/v1/alerts/{before['id']}")
    assert (after["state"], after["stale"]) == ("firing", True)
    assert after["culprit"] == {"device": "gpu-005", "port": NIC}
