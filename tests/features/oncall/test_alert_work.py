"""What an alert's screen is told: who muted it, who ended that, and how to silence all of it."""

import pytest

from fabricmon.detect.alert import Member
from fabricmon.features.demo.simulator import FAULTS, Visibility
from fabricmon.features.oncall.alert_scope import covering_selectors
from fabricmon.util.selector import DeviceSelector
from tests.features.oncall.test_muting import GROUPS, HOSTS, NIC, is_muted, strike
from tests.support.oncall import small_fabric


async def work_on(hub, key):
    return await hub.get(f"/api/v1/alerts/{key}/on-call")


async def story(hub, key):
    return [(each["event"], each["by"]) for each in (await work_on(hub, key))["events"]]


async def broken(hub, fault="link_down", hosts=HOSTS[:1], **options):
    simulation = small_fabric(**options)
    await hub.run(simulation, 60)
    faults = [simulation.inject(fault, "a", host, NIC) for host in hosts]
    await hub.run(simulation, 200)
    return simulation, faults, [each["id"] for each in await hub.alerts(state="firing")]


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS)
async def test_its_selectors_mute_an_alert_with_many_causes_and_spare_the_rest(hub, group):
    alert = await strike(hub, group)
    selectors = (await work_on(hub, alert["id"]))["selectors"]
    assert not DeviceSelector(selectors["device"]).matches("gpu-002", "spine-1")
    assert (await hub.silence(**selectors))["partly_covered"] == []
    assert await is_muted(hub, alert)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["switch_down", "pause_storm", "pfc_deadlock", "miscabled"])
async def test_a_hub_that_does_not_watch_the_fabric_covers_the_alert_too(hub, fault):
    simulation = small_fabric(view=Visibility())
    await hub.run(simulation, 60)
    simulation.inject(fault, "a")
    await hub.run(simulation, 200)
    (alert,) = hub.core.engine.firing
    assert alert.kind in FAULTS[fault].kinds
    for fabric in (None, *hub.core.engine.fabrics):
        made = await hub.silence(**covering_selectors(alert, fabric))
        assert await is_muted(hub, {"id": alert.id})
        await hub.delete(f"silences/{made['id']}")
        assert not await is_muted(hub, {"id": alert.id})


async def test_odd_names_are_listed_as_they_are_and_too_many_give_way_to_the_fabric(hub):
    async def selectors(names):
        key = hub.open(members=[Member(name, "1", "cause") for name in names])
        await hub.core.commit()
        found = (await work_on(hub, key))["selectors"]
        await hub.silence(**found)
        return found

    odd = ["Quantum Mellanox Technologies, Ltd", "leaf[1]", "a*"]
    devices = DeviceSelector((await selectors(odd))["device"])
    assert all(map(devices.matches, [*odd, "gpu-1"])) and not devices.matches("leaf1", "ab")
    assert "device" in await selectors(f"gpu-{n:04}" for n in range(440))
    assert await selectors(f"gpu-{n:04}" for n in range(450)) == {
        "fabric": "a",
        "kind": "link_flap",
    }


@pytest.mark.slow
async def test_who_muted_it_and_what_ended_that(hub):
    simulation, _, [key] = await broken(hub)
    first = await hub.silence(device=HOSTS[0])
    await hub.silence(device="gpu-002")
    assert [each["id"] for each in (await work_on(hub, key))["silences"]] == [first["id"]]
    await hub.run(simulation, 10)
    await hub.delete(f"silences/{first['id']}")
    await hub.run(simulation, 10)
    await hub.silence("30s", device=HOSTS[0], maintenance=True)
    await hub.run(simulation, 90)
    me = first["created_by"]
    assert await story(hub, key) == [
        ("silenced", me),
        ("silence_ended", me),
        ("maintenance", me),
        ("maintenance_ended", None),
    ]
    assert (await work_on(hub, key))["silences"] == []


@pytest.mark.slow
async def test_a_fault_that_spreads_past_its_silence_says_so(hub):
    simulation, _, [key] = await broken(hub, "config_drift", view=Visibility())
    await hub.silence(**(await work_on(hub, key))["selectors"])
    simulation.inject("config_drift", "a", HOSTS[1], NIC)
    await hub.run(simulation, 200)
    assert [event for event, _ in await story(hub, key)] == ["silenced", "unmuted"]


@pytest.mark.slow
async def test_links_that_were_marked_together_each_show_their_own_mark(hub):
    simulation = small_fabric()
    await hub.run(simulation, 60)
    for port in ("mlx5_0/1", "mlx5_3/1"):
        simulation.inject("link_down", "a", HOSTS[0], port)
        await hub.run(simulation, 400)
    one, other = await hub.alerts(state="firing")
    links = [one["culprit"], other["far_end"]]
    marks = (await hub.post("known-links", links=links, ticket="T-1", duration="1d"))["known_links"]
    await hub.run(simulation, 10)
    await hub.delete(f"known-links/{marks[0]['id']}")
    me = marks[0]["created_by"]
    assert await story(hub, one["id"]) == [("marked_known", me), ("mark_ended", me)]
    assert await story(hub, other["id"]) == [("marked_known", me)]
    assert (await work_on(hub, other["id"]))["known_links"] == marks[1:]


@pytest.mark.slow
async def test_verifications_of_either_end_count_until_a_day_after_it_resolved(hub):
    simulation, [fault], [key] = await broken(hub)
    [alert] = await hub.alerts()
    assert (await work_on(hub, key))["links"] == [alert["culprit"]]

    async def verify(link):
        await hub.post("verifications", duration="1m", **link)
        await hub.run(simulation, 100)

    await verify(alert["far_end"])
    await verify({"device": "gpu-002", "port": NIC})
    simulation.clear(fault)
    await hub.run(simulation, 400)
    assert not await hub.alerts(state="firing")
    await verify(alert["culprit"])
    hub.now += 86400
    await hub.post("verifications", **alert["culprit"])
    events = [event.removeprefix("verification_") for event, _ in await story(hub, key)]
    assert events == ["started", "failed", "started", "passed"]
    assert (await work_on(hub, key))["verifications"][-1]["verdict"] == "pass"


async def test_only_the_first_to_acknowledge_is_told_so(hub):
    key = hub.open()
    await hub.core.commit()
    answers = [await hub.post(f"alerts/{key}/acknowledge", 200) for _ in range(2)]
    assert [each["first"] for each in answers] == [True, False]
