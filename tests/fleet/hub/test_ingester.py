"""Agents' readings in the daemon: once each, late, half-arrived, or stamped by a wrong clock."""

import subprocess

import pytest

from fabricmon.fleet.hub.component import Hub
from fabricmon.fleet.transport.wire import INGEST_PATH, MAX_MESSAGE_BYTES, Ack, decode, encode
from fabricmon.util.metrics import render
from tests.fleet.hub.rig import Fleet
from tests.fleet.transport.rig import message_of
from tests.support.counting import numbered
from tests.support.daemon import START, Rig
from tests.support.needs import need_tool
from tests.support.postgres import history_config, postgres  # noqa: F401


@pytest.fixture
async def fleet(tmp_path):
    async with Rig(tmp_path / "hub") as rig:
        fleet = Fleet(rig, tmp_path)
        await fleet.run(40)
        yield fleet


async def post(rig, message, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    body = message if isinstance(message, bytes) else encode(message)
    return await rig.http.post(INGEST_PATH, content=body, headers=headers)


async def kinds(rig, **params):
    return [alert["kind"] for alert in await rig.alerts(**params)]


@pytest.mark.slow
async def test_a_position_is_told_only_once_committed_and_outlives_a_crash(
    tmp_path,
    history_config,  # noqa: F811
):
    async def stand(*readings, **fields):
        answer = await post(rig, message_of(*readings, sent_at=rig.now, **fields))
        ack = decode(answer.content, Ack)
        return ack.received, ack.committed

    async with Rig(tmp_path, history=history_config) as rig:
        rig.now += 10
        assert await stand(numbered(1)) == (1, 0)
        assert await rig.core.commit()
        assert await stand(numbered(2), seq=2, after=1) == (2, 1)
        await rig.crash()
        assert await stand(after=2) == (1, 1)
        assert len(rig.core.engine.watched["default"].fabric.ports) == 1


@pytest.mark.slow
async def test_crashes_and_a_reset_in_an_outage_leave_exact_totals_and_one_alert(fleet):
    flapping = fleet.simulation.inject("link_flap")
    await fleet.run(60)
    fleet.collect(120)
    fleet.send()
    await fleet.rig.crash()  # with all of that taken in, and none of it committed
    fleet.simulation.clear(flapping)
    device, port = flapping.culprits[0]
    fleet.simulation.inject("counters_cleared", device=device, duration=10)
    fleet.collect(20)
    fleet.simulation.inject("link_flap", device=device, port=port)
    fleet.collect(120)
    await fleet.run(60)
    assert await fleet.reported_flaps() == fleet.flaps and fleet.flaps.total() >= 6
    assert await kinds(fleet.rig) == ["link_flap"]


@pytest.mark.slow
async def test_late_data_counts_its_flaps_but_pages_for_no_storm_that_is_over(fleet):
    fleet.simulation.inject("pause_storm", duration=300)
    fleet.simulation.inject("link_flap", duration=300)
    fleet.collect(2400)
    await fleet.rig.crash()
    await fleet.run(60)
    assert await fleet.reported_flaps() == fleet.flaps and fleet.flaps
    assert [(a["kind"], a["severity"]) for a in await fleet.rig.alerts()] == [
        ("link_flap", "warning")
    ]


@pytest.mark.slow
async def test_a_storm_is_not_blamed_on_a_victim_whose_backlog_came_first(fleet):
    [(culprit, port), *_] = fleet.simulation.inject("pause_storm").culprits
    fleet.collect(300)
    await fleet.rig.crash()
    far_from_it = [device for device in fleet.senders if device.startswith("spine")]
    fleet.send(far_from_it)
    for _ in range(3):
        fleet.rig.now += 6
        await fleet.settle()
        assert await kinds(fleet.rig) == []
    assert (
        'fabricmon_ingest_catching_up{fabric="a"} 1'
        in render(fleet.rig.core.component(Hub).metrics()).decode()
    )
    fleet.collect(20)
    await fleet.run(20)
    [alert] = await fleet.rig.alerts()
    assert (alert["kind"], alert["culprit"]) == ("pause_storm", {"device": culprit, "port": port})


@pytest.mark.slow
async def test_rules_do_not_wait_for_good_on_agents_that_never_return(fleet):
    await fleet.rig.crash()
    fleet.away = {"gpu-002", "gpu-003"}
    fleet.simulation.inject("pause_storm", device="gpu-001")
    await fleet.run(10)
    assert fleet.ingester.held == {"a"}
    await fleet.run(30)
    assert "pause_storm" in await kinds(fleet.rig)


@pytest.mark.slow
@pytest.mark.parametrize("error", [-400 * 86400, -3600, -50, 30, 86400 * 3650])
async def test_a_clock_that_goes_wrong_is_reported_and_survived(fleet, caplog, error):
    fleet.clock_errors["gpu-001"] = error
    fleet.simulation.inject("link_flap", device="gpu-002")
    await fleet.run(50)
    fleet.simulation.inject("pause_storm", device="gpu-001")
    await fleet.run(30)
    agents = (await fleet.rig.get("/api/v1/agents"))["agents"]
    errors = {a["host"]: a["clock_error_seconds"] for a in agents if a["clock_error_seconds"]}
    assert errors == {"gpu-001": error}
    assert f"'gpu-001' of 'a' has a clock {abs(error):,} s" in caplog.text
    assert fleet.rig.core.engine.fabrics[0].table.heard.max() <= fleet.rig.now
    [storm] = await fleet.rig.alerts(kind="pause_storm")
    assert storm["culprit"]["device"] == "gpu-001" and not storm["stale"]
    fleet.clock_errors["gpu-001"] = 0
    await fleet.run(50)
    assert "has the hub's time again" in caplog.text
    assert await fleet.reported_flaps() == fleet.flaps


@pytest.mark.slow
async def test_a_last_will_shows_and_an_agent_that_is_gone_expires(tmp_path, caplog):
    async def statuses():
        return {a["host"]: a["status"] for a in (await rig.get("/api/v1/agents"))["agents"]}

    async with Rig(tmp_path / "hub", limits={"retire_after": 100}) as rig:
        fleet = Fleet(rig, tmp_path)
        await fleet.run(10)
        fleet.away = {"gpu-001", "gpu-002", "gpu-003"}
        for host, status in [("gpu-001", "lost"), ("gpu-002", "stopped"), ("retired", "lost")]:
            fleet.ingester.take_status("a", host, status)
        await fleet.run(80)
        troubled = {host: each for host, each in (await statuses()).items() if each != "online"}
        assert troubled == {"gpu-001": "lost", "gpu-002": "stopped", "gpu-003": "silent"}
        assert "'gpu-001' of 'a' is lost" in caplog.text
        text = render(rig.core.component(Hub).metrics()).decode()
        assert 'fabricmon_agent_trouble{fabric="a",host="gpu-001",trouble="lost"} 1' in text
        subprocess.run([need_tool("promtool"), "check", "metrics"], input=text.encode(), check=True)

        fleet.away.remove("gpu-001")
        await fleet.run(120)
        assert (await statuses())["gpu-001"] == "online"
        await rig.crash()
        assert set(await statuses()) == set(fleet.senders) - fleet.away


async def test_the_list_of_agents_has_filters_and_pages(fleet):
    first = await fleet.rig.get("/api/v1/agents", limit=3, status="online", fabric="a")
    rest = await fleet.rig.get("/api/v1/agents", cursor=first["next"])
    assert [a["host"] for a in first["agents"] + rest["agents"]] == sorted(fleet.senders)
    assert (await fleet.rig.get("/api/v1/agents", fabric="b"))["agents"] == []


@pytest.mark.slow
async def test_what_is_past_a_limit_or_a_grant_is_dropped_and_counted(tmp_path):
    token = "0123456789abcdef"
    api = {"tokens": [{"name": "agents", "role": "ingest", "token": token, "hosts": ["gpu-*"]}]}
    ingest = {"max_agents": 2, "fabrics": ["a", "b"]}
    async with Rig(tmp_path, api=api, ingest=ingest, limits={"fabrics": 1}) as rig:

        async def status(fabric, host):
            message = message_of(fabric=fabric, host=host, sent_at=START)
            return (await post(rig, message, token)).status_code

        routes = [("a", "gpu-1"), ("b", "gpu-2"), ("c", "gpu-2"), ("a", "login"), ("a", "gpu-2")]
        routes += [("a", "gpu-3"), ("a", "gpu-1")]
        assert [await status(*route) for route in routes] == [200, 403, 403, 403, 200, 403, 200]
        assert (await post(rig, message_of())).status_code == 401
        assert (await post(rig, b"junk", token)).status_code == 400
        assert (await post(rig, bytes(MAX_MESSAGE_BYTES + 1), token)).status_code == 413
        dropped = rig.core.component(Hub).ingester.receiver.dropped
        assert dropped == {"limit": 2, "uncovered": 2, "malformed": 1, "oversized": 1}
        rig.core.active = False
        assert await status("a", "gpu-1") == 503
