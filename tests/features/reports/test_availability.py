"""Degraded time, outages of devices, and maintenance windows that were entered afterwards."""

import pytest

from fabricmon.features.reports import seals
from fabricmon.features.reports.definitions.flaps import FlapRow
from fabricmon.model.reading import Peer
from tests.features.reports.rig import NIC, SWITCH_PORT, Bench, at, row, rows
from tests.support.daemon import Rig

HOUR, DAY = 3600, 86400
OTHER_NIC = "gpu-1", "mlx5_1/1"


@pytest.fixture
async def rig(tmp_path):
    async with Rig(tmp_path) as rig:
        yield rig
        assert not rig.core.store.lost and not rig.core.errors


def set_speed(bench, speed):
    for end in (NIC, SWITCH_PORT):
        bench.ports[end]["speed_bps"] = speed


def figures(found, *names):
    return tuple(found[name] for name in names)


def plan(tmp_path, speed):
    path = tmp_path / "plan.csv"
    path.write_text(f"device_a,port_a,device_b,port_b,speed\ngpu-1,mlx5_0,leaf,swp1,{speed}\n")
    return {"plan": str(path)}


@pytest.mark.slow
async def test_half_speed_counts_exactly_and_is_never_forgotten(tmp_path, history_config):
    async with Rig(tmp_path, history=history_config) as rig:
        bench = Bench(interval=DAY)
        for until, speed in ((2, 4e11), (5, 2e11), (45, 2e11), (51, 4e11)):
            set_speed(bench, speed)
            await bench.run(rig, until * DAY)
            await rig.crash()
        for group in ("port", "link"):
            found = await row(rig, "flaps", group=group)
            assert figures(found, "status", "degraded_seconds") == ("degraded", 43 * DAY)
        late = await row(rig, "flaps", from_=at(40 * DAY), to=at(41 * DAY))
        assert figures(late, "status", "degraded_seconds", "availability") == ("degraded", DAY, 1)
        assert (await row(rig, "flaps", from_=at(45 * DAY)))["status"] == "clean"
        assert len(await rows(rig, "flaps", status="degraded")) == 2


@pytest.mark.slow
async def test_a_link_that_was_always_slower_than_its_siblings(rig):
    bench = Bench(hosts=4, interval=60)
    for number in range(4):
        for nic in range(2, 8):
            ends = (f"gpu-{number + 1}", f"mlx5_{nic}/1"), ("leaf", f"swp{100 + 8 * number + nic}")
            for end in ends:
                bench.ports[end] = {"state": "up", "speed_bps": 4e11, "values": {}}
            bench.ports[ends[0]]["rail"] = nic
            bench.connect(*ends)
    for until, speed in ((120, 2e11), (300, 2e11), (360, 4e11), (480, 4e11)):
        set_speed(bench, speed)
        await bench.run(rig, until)
        await rig.crash()
    (found,) = await rows(rig, "flaps", group="link", status="degraded")
    assert figures(found, "device", "port", "degraded_seconds") == (*NIC, 300)


@pytest.mark.parametrize(
    ("planned", "first", "degraded"), [("400G", 2e11, 600), ("200G", 4e11, 0), ("", 4e11, 300)]
)
async def test_the_plan_says_what_full_speed_is(tmp_path, planned, first, degraded):
    async with Rig(tmp_path, topology=plan(tmp_path, planned)) as rig:
        bench = Bench(interval=60)
        for until, speed in ((300, first), (360, 2e11), (660, 2e11)):
            set_speed(bench, speed)
            await bench.run(rig, until)
        assert (await row(rig, "flaps"))["degraded_seconds"] == degraded


@pytest.mark.slow
async def test_a_faster_plan_does_not_rewrite_the_past(tmp_path):
    bench = Bench(interval=600)
    for planned, until in (("400G", HOUR), ("800G", 2 * HOUR + 1)):
        async with Rig(tmp_path, topology=plan(tmp_path, planned)) as rig:
            await bench.run(rig, bench.time + 1)
            await bench.run(rig, until)
            found = await row(rig, "flaps")
    assert found["degraded_seconds"] == HOUR


async def test_a_port_cabled_to_a_slower_device_starts_afresh(rig):
    bench = Bench(interval=60)
    bench.quiet = {"gpu-1"}
    await bench.run(rig, 120)
    bench.ports[SWITCH_PORT] |= {"speed_bps": 1e11, "peer": Peer(device="stor-1", port="eth0")}
    await bench.run(rig, 600)
    assert (await row(rig, "flaps", SWITCH_PORT))["status"] == "clean"


async def switch_off(rig, bench, *, links_drop, restarts=True):
    """gpu-1 is silent from hour 2 to hour 5, of 10."""
    await bench.run(rig, 2 * HOUR + 1)
    bench.quiet.add("gpu-1")
    for port in ("swp1", "swp2") if links_drop else ():
        bench.ports["leaf", port]["state"] = "down"
    for until in (3 * HOUR, 5 * HOUR):
        await bench.run(rig, until)
    bench.quiet.remove("gpu-1")
    bench.boots["gpu-1"] = int(restarts)
    for port in ("swp1", "swp2"):
        bench.ports["leaf", port]["state"] = "up"
    for until in (5 * HOUR + 1, 10 * HOUR + 1):
        await bench.run(rig, until)


async def test_an_outage_that_the_switch_saw_counts_in_the_host_s_rows(rig):
    await switch_off(rig, Bench(hosts=2, interval=600), links_drop=True)
    names = "status", "down_seconds", "outage_seconds", "inferred_outage_seconds", "availability"
    down = 3 * HOUR - 600  # each change is dated halfway between two readings
    for asked in ({}, {"end": SWITCH_PORT}, {"group": "link"}):
        found = await row(rig, "flaps", **asked)
        assert figures(found, *names) == ("down", down, down, 0, pytest.approx(0.716667))
    (host,) = await rows(rig, "flaps", group="device", device="gpu-1")
    assert figures(host, "outage_seconds", "coverage") == (2 * down, 0.7)


@pytest.mark.slow
async def test_a_silence_that_ends_in_a_restart_is_an_outage(tmp_path, history_config):
    async with Rig(tmp_path, history=history_config) as rig:
        bench = Bench(hosts=2, interval=600)
        bench.quiet = {"leaf"}
        bench.ports["gpu-1", "spare"] = {"state": "down", "values": {}}
        await switch_off(rig, bench, links_drop=False)
        found = await row(rig, "flaps")
        assert figures(found, "status", "availability", "coverage") == ("down", 0.7, 0.7)
        assert found["outage_seconds"] == found["inferred_outage_seconds"] == 3 * HOUR
        assert (await row(rig, "flaps", ("gpu-1", "spare")))["down_seconds"] == 0
        bench.time += 2 * HOUR  # so that the watch after the outage is a stored one too
        await bench.run(rig, 13 * HOUR)
        for start, end, hours in ((0, 3, 1), (3, 4, 1), (4, 10, 1), (5, 13, 0)):
            part = await row(rig, "flaps", from_=at(start * HOUR), to=at(end * HOUR))
            assert part["outage_seconds"] == hours * HOUR


async def test_a_silence_alone_is_no_outage_and_no_full_availability(rig):
    bench = Bench(hosts=2, interval=600)
    bench.quiet = {"leaf"}
    await switch_off(rig, bench, links_drop=False, restarts=False)
    names = "status", "down_seconds", "availability", "min_availability"
    assert figures(await row(rig, "flaps"), *names) == ("unknown", 0, None, 0.7)
    page = await rig.http.get("/api/v1/reports/flaps", params={"format": "csv"})
    assert ",unknown,," in page.text


async def test_a_restart_while_nobody_was_listening_is_no_outage(rig):
    bench = Bench(hosts=2, interval=600)
    await bench.run(rig, HOUR)
    bench.time, bench.boots["gpu-1"] = 5 * HOUR, 1
    await bench.run(rig, 6 * HOUR)
    assert figures(await row(rig, "flaps"), "status", "down_seconds") == ("unknown", 0)


async def test_one_dead_cable_is_no_outage(rig):
    bench = Bench(interval=60)
    await bench.run(rig, 120)
    bench.set_link("down", drops=1)
    await bench.run(rig, 330)
    assert figures(await row(rig, "flaps"), "down_seconds", "outage_seconds") == (210, 0)


async def test_a_backdated_window_marks_only_the_rows_that_it_changed(rig):
    bench = Bench()
    await bench.run(rig, 100)
    bench.set_link("down", drops=1)
    await bench.run(rig, 210)
    window = {"device": "gpu-1", "maintenance": True, "comment": "Recabling"}
    window |= {"starts_at": at(50), "ends_at": at(1000)}
    assert (await rig.http.post("/api/v1/silences", json=window)).is_success
    await bench.run(rig, 310)
    names = "backdated", "backdated_flaps", "backdated_seconds", "planned_down_seconds"
    for group in ("port", "link", "device"):
        assert figures(await row(rig, "flaps", group=group), *names) == (True, 1, 105, 205)
    assert figures(await row(rig, "flaps", from_=at(200)), *names) == (False, 0, 0, 100)
    assert figures(await row(rig, "flaps", OTHER_NIC), *names) == (False, 0, 0, 0)
    page = await rig.http.get("/api/v1/reports/flaps", params={"format": "html"})
    assert "<td>yes</td>" in page.text


async def test_fields_that_a_seal_lacks_amend_nothing(rig, monkeypatch):
    await Bench().run(rig, 70)
    fields = list(FlapRow.model_fields)
    added = fields[fields.index("degraded_seconds") :]
    draft = seals._draft

    def as_in_an_earlier_release(request, found, *rest):
        return draft(request, [{k: r[k] for k in r if k not in added} for r in found], *rest)

    with monkeypatch.context() as patch:
        patch.setattr(seals, "_draft", as_in_an_earlier_release)
        asked = {"report": "flaps", "to": at(60)}
        made = (await rig.http.post("/api/v1/reports/seals", json=asked)).json()
    path = f"/api/v1/reports/seals/{made['id']}"
    assert "degraded_seconds" not in (await rig.get(f"{path}/content"))["rows"][0]
    check = await rig.get(f"{path}/verify", sha256=made["sha256"])
    assert figures(check, "matches", "intact", "amendments") == (True, True, 0)
