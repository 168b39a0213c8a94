"""Nothing that was sent is forgotten, whatever befalls the hub while the database is away."""

import os
import shutil
import sqlite3
from collections import Counter
from contextlib import asynccontextmanager

import pytest
import sqlalchemy as sa

from fabricmon.daemon import main
from fabricmon.model.reading import PortReading, Reading
from fabricmon.storage.outage_file import OutageFile
from fabricmon.storage.store import Store
from fabricmon.util.errors import RunError
from fabricmon.util.times import rfc3339
from tests.support.disk import disk  # noqa: F401
from tests.support.oncall import Hub
from tests.support.receivers import PagerDuty, Webhook


@pytest.fixture
def database(monkeypatch):
    """While `database.away`, no commit gets through, also after a restart."""

    class Switch:
        away = False

    def apply(store, connection, real=Store._apply):
        if Switch.away:
            raise sa.exc.OperationalError("", None, sqlite3.OperationalError("database is locked"))
        real(store, connection)

    monkeypatch.setattr(Store, "_apply", apply)
    return Switch


async def watch(hub, seconds, down=(), hosts=("gpu-1", "gpu-2"), drops=0):
    """Read one port of each host every 20 s, and send what is due."""
    for _ in range(seconds // 20):
        hub.now += 20
        for host in hosts:
            state = "down" if host in down else "up"
            port = PortReading(name="mlx5_0/1", state=state, values={"link_downs": drops})
            own = {"device": host, "kind": "host", "interval": 20, "ports": [port]}
            hub.core.ingest([Reading(v=1, time=hub.now, source="rdma", **own)])
        hub.core.evaluate(hub.now)
        await hub.deliver()


def told(hook):
    return [(body["type"], body["alert"]["id"]) for body in hook.bodies]


async def stored(hub):
    assert await hub.core.commit()
    return {alert["id"]: alert["state"] for alert in await hub.alerts()}


@pytest.mark.slow
@pytest.mark.parametrize("restarts_while_away", [0, 2])
async def test_an_alert_that_was_sent_goes_on_under_its_id_and_resolves(
    hub, hook, pagerduty, database, restarts_while_away
):
    await watch(hub, 20)
    database.away = True
    await watch(hub, 200, down=["gpu-2"])
    (key,) = pagerduty.open
    for _ in range(restarts_while_away):
        await hub.crash()
        await watch(hub, 200, down=["gpu-2"])
        assert [alert["id"] for alert in await hub.alerts()] == [key]
    await hub.crash()
    database.away = False
    await watch(hub, 200, down=["gpu-2"])
    assert await stored(hub) == {key: "firing"}
    await watch(hub, 200)
    assert await stored(hub) == {key: "resolved"}
    assert told(hook) == [("alert.opened", key), ("alert.resolved", key)]
    assert len(pagerduty.pages) == 1 and not pagerduty.open
    assert [each["state"] for each in await hub.sent()] == ["sent"] * 4
    assert [each["subject"] for each in await hub.logged("alert.opened")] == [key]


@pytest.mark.slow
async def test_an_alert_that_came_and_went_is_stored_and_not_sent_again(hub, hook, database):
    await watch(hub, 20)
    database.away = True
    await watch(hub, 200, down=["gpu-2"])
    await watch(hub, 300)
    (_, key), _ = sent = told(hook)
    await hub.crash()
    database.away = False
    await watch(hub, 200)
    assert await stored(hub) == {key: "resolved"} and told(hook) == sent
    assert len(await hub.logged("alert.opened")) == len(await hub.logged("alert.resolved")) == 1


@pytest.mark.slow
async def test_what_befell_a_stored_alert_is_not_told_again(hub, hook, pagerduty, database):
    worse, over = hub.open(severity="warning"), hub.open("gpu-2")
    await hub.wait(2)
    database.away = True
    hub.change(worse, current_severity="critical")
    hub.resolve(over)
    await hub.wait(150, step=10)
    await hub.crash()
    database.away = False
    await hub.wait(2)
    assert await stored(hub) == {worse: "firing", over: "resolved"}
    assert hook.types == ["alert.opened"] * 2 + ["alert.escalated", "alert.resolved"]
    hub.resolve(worse)
    await hub.wait(2)
    assert len(pagerduty.pages) == 2 and not pagerduty.open


@pytest.mark.slow
async def test_a_kill_in_the_middle_of_a_request_repeats_only_that_request(hub, hook, database):
    database.away = True
    key = hub.open()
    hub.now += 121
    assert await hub.notifying.workers["webhook"].step()
    await hub.crash()
    database.away = False
    await hub.wait(2)
    assert await stored(hub) == {key: "firing"}
    assert len(hook.bodies) == 2 and hook.bodies[0]["id"] == hook.bodies[1]["id"]


@pytest.mark.slow
async def test_a_clean_stop_also_keeps_what_still_waited(hub, hook, database):
    database.away = True
    hub.resolve(key := hub.open())
    with pytest.raises(RunError, match="latest history unwritten"):
        await main._flush(hub.core)
    await hub.crash()
    database.away = False
    await hub.wait(2)
    assert await stored(hub) == {key: "resolved"}
    assert hook.types == ["alert.opened", "alert.resolved"]


@pytest.mark.slow
async def test_ports_first_seen_in_the_outage_may_come_back_in_another_order(hub, hook, database):
    database.away = True
    await watch(hub, 20)
    await watch(hub, 200, down=["gpu-2"])
    ((_, key),) = told(hook)
    await hub.crash()
    database.away = False
    await watch(hub, 100, hosts=["gpu-3", "gpu-1"])
    assert await stored(hub) == {key: "firing"}
    await watch(hub, 200, down=["gpu-2"], hosts=["gpu-3", "gpu-2", "gpu-1"])
    await watch(hub, 200, hosts=["gpu-3", "gpu-2", "gpu-1"])
    assert told(hook) == [("alert.opened", key), ("alert.resolved", key)]


@pytest.mark.slow
async def test_a_flap_whose_drops_died_with_the_hub_does_not_page_anew(hub, pagerduty, database):
    database.away = True
    for drops in (0, 3):
        await watch(hub, 150, hosts=["gpu-1"], drops=drops)
    (key,) = pagerduty.open
    await hub.crash()
    database.away = False
    for drops in (3, 6):
        await watch(hub, 150, hosts=["gpu-1"], drops=drops)
    assert await stored(hub) == {key: "firing"} and len(pagerduty.pages) == 1


@pytest.mark.slow
async def test_a_record_that_was_committed_is_not_taken_up_again(hub, hook, database, tmp_path):
    database.away = True
    key = hub.open()
    await hub.wait(130, step=10)
    files = {path: path.read_bytes() for path in tmp_path.glob("fabricmon.outage.*")}
    database.away = False
    hub.resolve(key)
    await hub.wait(2)
    await hub.crash()
    assert not hub.notifying.outage.file.read()
    for path, content in files.items():  # as if it had been killed before it emptied them
        path.write_bytes(content)
    await hub.crash()
    await hub.wait(2)
    assert await stored(hub) == {key: "resolved"}
    assert hook.types == ["alert.opened", "alert.resolved"]


@pytest.mark.slow
async def test_the_budget_and_its_digest_go_on(hub, hook, database):
    hub.notify(webhook=[hook.config | {"budget": 1}])
    database.away = True
    keys = [hub.open(f"gpu-{number}") for number in range(3)]
    await hub.wait(200, step=10)
    await hub.crash()
    database.away = False
    keys.append(hub.open("gpu-9"))
    await hub.wait(60, step=10)
    for key in keys:
        hub.resolve(key)
    await hub.wait(2)
    assert hook.types == ["alert.opened", "digest.opened", "alert.resolved", "digest.resolved"]


@pytest.mark.slow
async def test_alertmanager_goes_on_hearing_of_the_alert(hub, database):
    with Webhook() as manager:
        manager.path = "/api/v2/alerts"
        hub.notify(alertmanager=[{"url": manager.origin}])
        database.away = True
        key = hub.open()
        await hub.wait(140, step=10)
        await hub.crash()
        labels = manager.bodies[0][0]["labels"]
        manager.bodies.clear()
        await hub.wait(10, step=10)
        ((repeated,),) = manager.bodies
        assert repeated["labels"] == labels and labels["alert_id"] == key
        assert repeated["endsAt"] > rfc3339(int(hub.now))


@pytest.mark.slow
async def test_a_maintenance_window_closes_once(hub, hook, database):
    await watch(hub, 20)
    await hub.silence("1m", device="gpu-1", maintenance=True)
    await watch(hub, 20)
    database.away = True
    await watch(hub, 900)
    assert hook.types == ["maintenance.closed"]
    await hub.crash()
    database.away = False
    await watch(hub, 900)
    assert hook.types == ["maintenance.closed"]


async def test_with_nowhere_to_write_it_still_pages(hub, hook, database, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(30, os.strerror(30))

    monkeypatch.setattr(OutageFile, "write", refuse)
    database.away = True
    hub.open()
    await hub.wait(130, step=10)
    assert hook.types == ["alert.opened"] and "Cannot write the outage file" in caplog.text


@pytest.mark.slow
async def test_a_full_disk_forgets_nothing(disk):  # noqa: F811
    with Webhook() as hook:
        async with Hub(disk.path / "data", notify={"webhook": [hook.config]}) as hub:
            await watch(hub, 20)
            disk.fill(inodes=True)
            await watch(hub, 200, down=["gpu-2"])
            assert "full" in hub.core.store.error
            ((_, key),) = told(hook)
            disk.free()
            await hub.crash()
            await watch(hub, 200)
            assert await stored(hub) == {key: "resolved"}
            assert told(hook) == [("alert.opened", key), ("alert.resolved", key)]


@asynccontextmanager
async def taken_over(hub, folder):
    """Another hub goes on with the database, but has a data folder and outage file of its own."""
    await hub.__aexit__()
    folder.mkdir()
    for path in folder.parent.glob("fabricmon.outage.*"):
        shutil.move(path, folder)
    await hub.__aenter__()

    async def hand_over():
        own, hub.notifying.outage.file = hub.notifying.outage.file, OutageFile(folder)
        hub.notifying.outage.hand_over()
        hub.notifying.outage.file.close()
        hub.notifying.outage.file = own
        for _ in range(2):
            await hub.notifying.outage.refresh()

    yield hand_over


@pytest.mark.slow
async def test_after_a_takeover_the_former_hubs_page_is_closed_and_stored(
    hub, pagerduty, database, tmp_path
):
    await watch(hub, 20)
    database.away = True
    await watch(hub, 240, down=["gpu-1", "gpu-2"])
    former = {
        page["source"]: key for key, page in zip(pagerduty.open, pagerduty.pages, strict=True)
    }
    database.away = False
    async with taken_over(hub, tmp_path / "former") as hand_over:
        await watch(hub, 200, down=["gpu-2"])
        (own,) = pagerduty.open.keys() - former.values()
        await hand_over()
    await watch(hub, 200, down=["gpu-2"])
    assert list(pagerduty.open) == [own] and len(pagerduty.pages) == 3
    assert await stored(hub) == {own: "firing"} | dict.fromkeys(former.values(), "resolved")
    assert (await hub.get(f"/api/v1/alerts/{former['gpu-2']}"))["superseded_by"] == own


@pytest.mark.slow
@pytest.mark.parametrize("down", [[], ["gpu-2"]])
async def test_after_a_takeover_a_fault_that_was_resolved_pages_only_if_it_is_back(
    hub, pagerduty, database, tmp_path, down
):
    await watch(hub, 20)
    await watch(hub, 100, down=["gpu-2"])
    database.away = True
    await watch(hub, 240)
    assert len(pagerduty.pages) == 1 and not pagerduty.open
    database.away = False
    async with taken_over(hub, tmp_path / "former") as hand_over:
        await watch(hub, 20, down=down)
        await hand_over()
    await watch(hub, 100, down=down)
    assert (len(pagerduty.open), len(pagerduty.pages)) == (len(down), 1 + len(down))


@pytest.mark.slow
async def test_after_a_takeover_what_was_never_sent_pages_nobody(hub, hook, database, tmp_path):
    database.away = True
    hub.open()
    await hub.notifying.outage.save(hub.now)
    database.away = False
    async with taken_over(hub, tmp_path / "former") as hand_over:
        await watch(hub, 200)
        await hand_over()
    await watch(hub, 200)
    assert not hook.bodies and not await stored(hub)


@pytest.mark.slow
async def test_after_a_takeover_an_escalations_incident_and_a_second_digest_end(
    hub, database, tmp_path
):
    with PagerDuty(hub.clock) as pager:
        hub.notify(pagerduty=[pager.config | {"severities": ["warning", "critical"], "budget": 1}])
        key = hub.open(severity="warning")
        await hub.wait(2)
        database.away = True
        hub.change(key, current_severity="critical")
        hub.open("gpu-2")
        await hub.wait(200, step=10)
        former = set(pager.open)
        assert len(former) == 2
        database.away = False
        async with taken_over(hub, tmp_path / "former") as hand_over:
            hub.resolve(key)
            hub.open("gpu-3"), hub.open("gpu-4")
            await hub.wait(60, step=10)
            own = pager.open.keys() - former
            await hand_over()
        await hub.wait(5)
        assert set(pager.open) == own and len(own) == 2
        assert Counter((await stored(hub)).values())["resolved"] == 1
