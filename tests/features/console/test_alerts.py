import asyncio
import threading

import pytest
import sqlalchemy as sa

from fabricmon.features.console import alert_search
from fabricmon.features.console.alert_search import Search
from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.fleet.hub.core import Component
from fabricmon.storage.errors import DamagedError
from fabricmon.util.selector import DeviceSelector
from fabricmon.web import alert_models
from fabricmon.web.params import make_cursor
from tests.support.daemon import START, Rig
from tests.support.postgres import history_config, postgres  # noqa: F401
from tests.web.rig import TOKENS, WITH_TOKENS, Outage, bearer, make_alert, start_storm, store

ALERTS = [
    make_alert("a", 0, 60, device="gpu-1.example.org", far="leaf-1"),
    make_alert("b", 60, 120, device="gpu-1", kind="link_down", severity="critical"),
    make_alert("c", 120, device="gpu-10", far="LEAF-1.example.org", fabric="other"),
    make_alert("d", 180, device="gpu-1.elsewhere.org", far="10.0.0.1", severity="info"),
]
FILTERS = [
    ({}, "dcba"),
    ({"state": "", "kind": "", "fabric": "", "device": "", "from": "", "to": ""}, "dcba"),
    ({"state": "firing"}, "dc"),
    ({"state": "resolved", "kind": "link_flap"}, "a"),
    ({"kind": ["link_down", "pause_storm"]}, "b"),
    ({"severity": ["critical", "info"]}, "db"),
    ({"fabric": "other"}, "c"),
    ({"fabric": "oth*"}, "c"),
    ({"fabric": ["none", "other"]}, "c"),
    ({"device": ["leaf-1", "10.0.0.1"]}, "dca"),
    ({"device": ["leaf-1", "10.0.0.1"], "limit": 2}, "dc"),
    ({"from": "2026-01-01T00:01:00Z", "to": "2026-01-01T00:02:00Z"}, "b"),
    ({"from": "2026-01-01T01:00:59+01:00"}, "dcba"),
    ({"from": "2027-01-01"}, "dc"),
    ({"to": "2026-01-01T00:00:00Z"}, ""),
]
DEVICES = [
    ("gpu-1", "dba"),
    ("GPU-1.example.org.", "ba"),
    ("leaf-1", "ca"),
    ("leaf-1.example.org", "ca"),
    ("10.0.0.1", "d"),
    ("10", ""),
    ("LEAF-*", "ca"),
    ("10.0.?.*", "d"),
    ("gpu-%", ""),
    ("gpu_1", ""),
    ("' OR ''='", ""),
]


@pytest.mark.slow
async def test_filters(tmp_path, history_config):  # noqa: F811
    async with Rig(tmp_path, history=history_config) as rig:
        await store(rig, *ALERTS)
        for params, expected in FILTERS + [({"device": name}, ids) for name, ids in DEVICES]:
            assert "".join(alert["id"] for alert in await rig.alerts(**params)) == expected, params


@pytest.mark.parametrize(("device", "expected"), DEVICES)
def test_memory_matches_devices_as_the_database_does(device, expected):
    assert {
        alert.id for alert in ALERTS if Search(devices=DeviceSelector(device)).matches(alert)
    } == set(expected)


def test_memory_keeps_windows_half_open():
    search = Search(start=START + 60, end=START + 120)
    assert [alert.id for alert in ALERTS if search.matches(alert)] == ["b"]


async def test_pages_miss_and_repeat_nothing_while_alerts_arrive(tmp_path, history_config):  # noqa: F811
    async with Rig(tmp_path, history=history_config) as rig:
        await store(rig, *(make_alert(f"A{n:02}", opened=n // 5 / 3) for n in range(21)))
        seen, cursor = [], ""
        while cursor is not None:
            page = await rig.get("/api/v1/alerts", limit=3, cursor=cursor)
            seen += [alert["id"] for alert in page["alerts"]]
            assert page["alerts"]
            cursor = page["next"]
            await store(rig, make_alert(f"NEW{len(seen)}", opened=1000))
        assert seen == [f"A{n:02}" for n in reversed(range(21))]


@pytest.mark.slow
async def test_an_alert_has_the_shape_that_openapi_gives_it(tmp_path):
    async with Rig(tmp_path) as rig:
        await start_storm(rig)
        [listed] = await rig.alerts(device="leaf-03")
        alert = await rig.get(f"/api/v1/alerts/{listed['id']}")
        [brief] = await rig.alerts(brief=True)
    assert alert == listed
    assert alert["culprit"] == {"device": "gpu-003", "port": "mlx5_2/1"}
    assert alert["timeline"][0]["event"] == "opened"
    alert_models.Alert.model_validate(alert, extra="forbid")
    emptied = {k: [] for k in ("evidence", "affected", "hosts", "timeline")}
    ends = [alert["culprit"] | {"role": "cause"}, alert["far_end"] | {"role": "victim"}]
    assert brief == alert | emptied | {"members": ends}


async def test_parts_add_their_keys_and_a_broken_one_hides_no_alert(tmp_path):
    class Broken(Component):
        label = "Broken"

        def annotate(self, connection, alerts):
            raise KeyError

    class Noting(Component):
        label = "Noting"

        def annotate(self, connection, alerts):
            alerts[0]["noted"] = True

    async with Rig(tmp_path) as rig:
        await store(rig, ALERTS[0])
        rig.core.components += [Broken(rig.core), Noting(rig.core)]
        assert (await rig.get("/api/v1/alerts/a"))["noted"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "status", "says"),
    [
        ("?from=2026-02-01&to=2026-01-01", 400, "from: the window is reversed"),
        ("?to=yesterday", 400, "to: expected a time"),
        ("?state=open", 422, "state: input should be 'firing' or 'resolved'"),
        ("?kind=pause", 400, "did you mean 'pause_storm'"),
        ("?limit=1001", 422, "limit: input should be less than or equal to 1000"),
        ("?cursor=nonsense", 400, "cursor:"),
        (f"?cursor={make_cursor(float('nan'), 'a')}", 400, "cursor:"),
        (f"?cursor={make_cursor(1.0, chr(0xD800))}", 400, "cursor:"),
        ("/nothing", 404, "no alert has the id nothing"),
    ],
)
async def test_mistakes_are_named(tmp_path, query, status, says):
    async with Rig(tmp_path) as rig:
        response = await rig.http.get(f"/api/v1/alerts{query}")
    assert response.status_code == status
    assert says in response.json()["detail"]


@pytest.mark.slow
async def test_with_the_database_away_memory_answers_what_it_can(tmp_path):
    async with Rig(tmp_path, api=WITH_TOKENS) as rig:
        rig.http.headers.update(bearer(TOKENS["admin"]))
        await start_storm(rig)
        made = await rig.http.post("/api/v1/tokens", json={"name": "ann", "role": "viewer"})
        rig.http.headers.update(bearer(made.json()["token"]))
        with Outage(rig):
            page = await rig.get("/api/v1/alerts", state="firing", brief=True)
            [alert] = page["alerts"]
            assert page["from_memory"]
            assert (await rig.get(f"/api/v1/alerts/{alert['id']}"))["evidence"]
            assert await rig.alerts(state="firing", device="gpu-008") == []
            assert (await rig.http.get("/metrics")).status_code == 200
            assert (await rig.http.get("/metrics", headers=bearer("wrong"))).status_code == 401
            for path in ("/api/v1/alerts", "/api/v1/alerts/another"):
                refused = await rig.http.get(path)
                assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")
        assert "from_memory" not in await rig.get("/api/v1/alerts", state="firing")


@pytest.mark.slow
async def test_a_damaged_database_is_not_said_to_be_away(tmp_path):
    def damaged(*_):
        raise DamagedError("a row makes no sense")

    async with Rig(tmp_path) as rig:
        sa.event.listen(rig.core.database, "before_execute", damaged)
        refused = await rig.http.get("/api/v1/alerts")
    assert refused.status_code == 503 and "history restore" in refused.json()["detail"]


@pytest.mark.slow
async def test_a_database_that_hangs_gets_one_query(tmp_path, monkeypatch):
    released, calls = threading.Event(), []

    def hang(*_):
        calls.append(True)
        released.wait()
        return []

    async with Rig(tmp_path) as rig:
        await start_storm(rig)
        monkeypatch.setattr(alert_search, "DATABASE_TIMEOUT", 0.05)
        monkeypatch.setattr(alert_search, "_stored", hang)
        try:
            for _ in range(3):
                assert len(await rig.alerts(state="firing")) == 1
            while not calls:
                await asyncio.sleep(0.01)
        finally:
            released.set()
        assert len(calls) == 1


@pytest.mark.slow
async def test_an_alert_shows_once_it_is_stored_or_cannot_be(tmp_path):
    async with Rig(tmp_path) as rig:
        simulation = Simulation([Pod("pod", hosts=8)])
        await rig.play(simulation, 60)

        def run_without_committing(until):
            while not until():
                rig.core.ingest(simulation.step())
                rig.core.evaluate(simulation.time)

        storm = simulation.inject("pause_storm")
        run_without_committing(lambda: rig.core.engine.firing)
        assert await rig.alerts() == []
        with Outage(rig, writes_only=True):
            assert not await rig.core.commit()
            assert [alert["state"] for alert in await rig.alerts()] == ["firing"]
        assert await rig.core.commit()

        simulation.clear(storm)
        run_without_committing(lambda: not rig.core.engine.firing)
        with Outage(rig, writes_only=True):
            assert not await rig.core.commit()
            assert await rig.alerts(state="firing") == []
            assert [alert["state"] for alert in await rig.alerts()] == ["resolved"]
