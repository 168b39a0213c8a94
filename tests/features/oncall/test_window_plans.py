"""Maintenance windows for many hosts, and the cabling plans that windows bring."""

import pytest

from fabricmon.daemon import main
from fabricmon.daemon.config import Config
from fabricmon.util.times import rfc3339
from tests.fabric.hosts import events
from tests.support.cabled import CabledHub
from tests.support.postgres import history_config, postgres  # noqa: F401
from tests.support.watch import port, reading

NIC = "h1", "mlx5_0/1"


@pytest.fixture
async def hub(tmp_path):
    hub = CabledHub(tmp_path / "data", topology={"plan": tmp_path / "plan.csv"})
    (tmp_path / "plan.csv").write_text(hub.plan())
    async with hub:
        await hub.pass_time(60)
        yield hub


async def window(hub, cables, device="h1", **more):
    plan = {"name": "new.csv", "text": hub.plan(cables)}
    return (await hub.silence(device=device, maintenance=True, plan=plan, **more))["id"]


async def recable(hub, cables):
    hub.cables = {nic: far for nic, far in hub.cables.items() if cables.get(nic) == far}
    await hub.pass_time(120)
    hub.cables = cables
    await hub.pass_time(320)


async def close(hub, key):
    await hub.delete(f"silences/{key}")
    await hub.pass_time(80)
    (closing,) = (await hub.get(f"/api/v1/silences/{key}"))["closings"]
    return [(each["end"]["device"], each["text"]) for each in closing["problems"]]


async def test_one_window_takes_500_scattered_hosts_and_names_the_unknown(hub, hook):
    names = [f"host-{n * 7:05}.pod-a.dc-west.gpu.example.org" for n in range(500)]
    await hub.feed([reading(60, port(), device=name) for name in names[1:]])
    made = await hub.silence(device=",".join([*names, "h[1-2]"]), maintenance=True, duration=20)
    assert (made["ports"], made["unknown_devices"]) == (499 + 8, names[:1])
    await hub.feed([], hub.now + 20)
    await hub.deliver()
    (sent,) = await hub.sent()
    assert " and 497 more: of 503 links, all are back" in sent["text"]


@pytest.mark.parametrize("target", [("leaf0", "swp6"), ("leaf1", "swp6")], ids=["leaf", "rail"])
async def test_a_planned_move_is_no_fault_also_after_a_restart(hub, target):
    key = await window(hub, moved := hub.cables | {NIC: target})
    await recable(hub, moved)
    assert await close(hub, key) == []
    await hub.crash()
    await hub.pass_time(200)
    assert await hub.firing() == []
    assert all(each["muted_by"] for each in await hub.alerts())


async def test_without_the_plan_the_same_move_is_reported(hub):
    key = (await hub.silence(device="h1", maintenance=True))["id"]
    await recable(hub, hub.cables | {NIC: ("leaf0", "swp6")})
    assert await close(hub, key) == [
        ("leaf0", "did not come back"),
        ("h1", "is cabled differently: it led to leaf0 swp1"),
    ]
    assert await hub.firing() == [("miscabled", "h1")]


async def test_a_move_that_was_not_made_is_reported_until_the_plan_is_dropped(hub):
    key = await window(hub, hub.cables | {NIC: ("leaf0", "swp6")})
    await hub.pass_time(120)
    assert await close(hub, key) == [("h1", "is not as planned: it should lead to leaf0 swp6")]
    assert await hub.firing() == [("miscabled", "h1")]
    assert (await hub.delete(f"silences/{key}/plan"))["plans"][0]["ended"] == "dropped"
    await hub.pass_time(40)
    assert await hub.firing() == []


async def test_a_cable_that_the_plan_removes_is_not_missed_but_another_is(hub):
    fewer = {nic: far for nic, far in hub.cables.items() if nic != NIC}
    key = await window(hub, fewer, "h[1-2]")
    await recable(hub, {nic: far for nic, far in fewer.items() if nic != ("h2", "mlx5_1/1")})
    assert await close(hub, key) == [("h2", "did not come back")]
    await hub.pass_time(200)
    assert await hub.firing() == [("link_down", "h2")]
    assert sorted(row["device"] for row in await events(hub, "unplugged")) == ["h1", "leaf0"]


async def test_a_plan_of_only_the_moved_cables_gets_a_warning(hub):
    terms = {"device": "h1", "duration": "1h", "comment": "c", "maintenance": True}
    for cables, warned in ((hub.cables, False), ({NIC: ("leaf0", "swp6")}, True)):
        plan = {"name": "new.csv", "text": hub.plan(cables)}
        answer = await hub.http.post("/api/v1/silences", json=terms | {"plan": plan})
        assert ("replaces one of 8" in answer.headers.get("Fabricmon-Warnings", "")) == warned


async def test_a_plan_waits_for_its_window_and_one_called_off_never_holds(hub):
    moved, later = hub.cables | {NIC: ("leaf0", "swp6")}, rfc3339(hub.now + 100)
    await hub.delete(f"silences/{await window(hub, moved, starts_at=later)}")
    await window(hub, moved, starts_at=rfc3339(hub.now + 200))
    await hub.pass_time(160)
    assert not hub.fabric.intent.cabling.miswired
    await hub.pass_time(80)
    assert hub.fabric.intent.cabling.miswired


async def test_a_change_to_the_configs_plan_takes_over_but_a_reload_does_not(hub, tmp_path):
    async def reload_with(text):
        (tmp_path / "plan.csv").write_text(text)
        main.reload(hub.core, lambda: Config.model_validate(hub.config))
        await hub.pass_time(20)
        return [str(each.wanted) for each in hub.fabric.intent.cabling.miswired]

    key = await window(hub, hub.cables | {NIC: ("leaf0", "swp6")})
    reordered = hub.plan(dict(reversed(hub.cables.items())))
    assert await reload_with(reordered) == ["leaf0 swp6"]
    assert await reload_with(hub.plan(hub.cables | {NIC: ("leaf0", "swp5")})) == ["leaf0 swp5"]
    await hub.crash()
    assert await reload_with(reordered) == []
    assert (await hub.get(f"/api/v1/silences/{key}"))["plans"][0]["ended"] == "replaced"


async def test_a_plan_is_stored_in_either_database(tmp_path, history_config):  # noqa: F811
    async with CabledHub(tmp_path, history=history_config) as hub:
        await hub.pass_time(20)
        await window(hub, hub.cables)
        await hub.crash()
        await hub.pass_time(20)
        assert len(hub.fabric.intent.cabling.matched) == 8


async def test_a_plan_that_cannot_apply_opens_no_window(hub):
    async def refusal(text, **more):
        terms = {"device": "h1", "duration": "1h", "comment": "c", "maintenance": True} | more
        return (await hub.post("silences", 400, plan={"name": "p", "text": text}, **terms))[
            "detail"
        ]

    assert "p: line 10: " in await refusal(hub.plan() + "h1,mlx5_0/1,leaf0,swp6\n")
    assert "only a maintenance window" in await refusal(hub.plan(), maintenance=False)
    await hub.feed([reading(60, port(), fabric="storage")])
    assert "one of default, storage" in await refusal(hub.plan())
    assert (await hub.get("/api/v1/silences"))["silences"] == []
    await window(hub, hub.cables, fabric="default")
