"""The history of a link, a device and a fabric, from counters that are set by hand."""

import pytest

from fabricmon.features.console.past import levels
from fabricmon.features.console.past.scope import MAX_STEPS, Steps
from tests.features.reports.rig import NIC, SWITCH_PORT, Bench, at, rows
from tests.support.daemon import START, Rig
from tests.support.postgres import history_config, postgres  # noqa: F401

LINK = {"device": NIC[0], "port": NIC[1]}


async def history(rig, start=0, end=None, **subject):
    window = {"from": at(start)} | ({"to": at(end)} if end else {})
    return await rig.get("/api/v1/history", fabric="default", **window, **subject)


async def ten_minutes(rig):
    """The NIC sends 1 GB/s. Minute 2 has flaps, 3 errors, 4 a swap, and 6 and 7 no switch."""
    bench, sending = Bench(), {"tx_bytes": 10**10}
    bench.ports[NIC]["info"] = {"module_serial": "OLD"}
    await bench.run(rig, 130, **sending)
    bench.set_link("up", drops=2)
    await bench.run(rig, 190, **sending)
    bench.add(NIC, rx_errors=0)
    await bench.run(rig, 200, **sending)
    bench.add(NIC, crc_errors=30, rx_errors=30)
    bench.add(SWITCH_PORT, crc_errors=5)
    await bench.run(rig, 290, **sending)
    bench.ports[NIC]["info"] = {"module_serial": "NEW"}
    await bench.run(rig, 370, **sending)
    bench.quiet = {"leaf"}
    await bench.run(rig, 480, **sending)
    bench.quiet = set()
    await bench.run(rig, 600, **sending)


def nonzero(values):
    return {n: value for n, value in enumerate(values) if value}


@pytest.mark.slow
async def test_each_end_has_its_own_marks_on_one_axis(tmp_path, history_config):  # noqa: F811
    async with Rig(tmp_path, history=history_config) as rig:
        await ten_minutes(rig)
        link, fabric = await history(rig, **LINK), await history(rig)
        [reported] = await rows(rig, "flaps", group="fabric")
        host = await history(rig, device="GPU-1")
    assert (link["from"], link["to"], link["step"]) == (at(0), at(600), 60)
    assert [(each["device"], each["port"]) for each in link["tracks"]] == [NIC, SWITCH_PORT]
    near, far = (each["series"] for each in link["tracks"])
    assert near["watched"] == [1] * 10
    assert far["watched"] == [1] * 6 + [0, 0, 1, 1]
    assert near["sent"] == pytest.approx([1e9] * 10, rel=0.03)
    assert far["sent"] == [0] * 6 + [None, None, 0, 0]
    assert nonzero(near["errors"]) == {3: 30}  # two counters saw the same packets
    assert far["errors"] == [0, 0, 0, 5, 0, 0, None, None, 0, 0]
    assert nonzero(near["swaps"]) == {4: 1}
    assert nonzero(near["flaps"]) == nonzero(far["flaps"]) == {2: 2}
    assert near.keys().isdisjoint({"held", "discards", "light"})  # absent, and not zero
    assert link["events"][0]["detail"] == {"part": "module", "was": "OLD", "now": "NEW"}

    whole = fabric["tracks"][0]["series"]
    assert sum(whole["flaps"]) == reported["flaps"] == 2
    assert (whole["errors"][3], whole["watched"][6]) == (35, 0.5)
    assert host["tracks"][0]["series"]["errors"][3] == 30


@pytest.mark.slow
async def test_hours_stand_in_where_minutes_would_cost_too_much(tmp_path, monkeypatch):
    async with Rig(tmp_path) as rig:
        await ten_minutes(rig)
        month = await history(rig, -30 * 86400, **LINK)
        monkeypatch.setattr(levels, "MAX_PORT_MINUTES", 0)
        minutes = await history(rig, **LINK)
    assert (month["step"], month["hourly_rates"], month["kept_since"]) == (3 * 3600, False, at(0))
    near = month["tracks"][0]["series"]
    assert near["sent"] == [None] * 240 + [1e9]
    assert (near["errors"][-1], near["flaps"][-1], near["watched"][-2:]) == (30, 2, [0, 1])
    assert minutes["hourly_rates"]
    assert minutes["tracks"][0]["series"]["sent"] == [1e9] * 10
    assert minutes["tracks"][1]["series"]["sent"][5:9] == [0, None, None, 0]


@pytest.mark.slow
async def test_the_first_seconds_of_an_hour_give_no_mean(tmp_path):
    async with Rig(tmp_path) as rig:
        bench = Bench(interval=60)
        bench.time = 5
        await bench.run(rig, 3606, tx_bytes=6 * 10**10)
        found = await history(rig, -6 * 86400, **LINK)
    assert found["tracks"][0]["series"]["sent"][-2:] == [pytest.approx(1e9, rel=0.02), None]


@pytest.mark.slow
async def test_a_sum_does_not_dip_while_a_device_has_yet_to_report(tmp_path):
    async with Rig(tmp_path) as rig:
        bench = Bench()
        await bench.run(rig, 120, tx_bytes=10**10)
        bench.quiet = {NIC[0]}
        await bench.run(rig, 140)
        sent = (await history(rig))["tracks"][0]["series"]["sent"]
    assert sent[1:] == [pytest.approx(1e9, rel=0.03), None]


@pytest.mark.slow
async def test_a_drop_in_a_maintenance_window_is_no_flap(tmp_path):
    async with Rig(tmp_path) as rig:
        bench = Bench()
        await bench.run(rig, 60)
        window = {"maintenance": True, "device": "gpu-1", "duration": "1h", "comment": "New cable"}
        assert (await rig.http.post("/api/v1/silences", json=window)).status_code == 201
        await bench.run(rig, 130)
        bench.set_link("down", drops=1)
        await bench.run(rig, 240)
        found = await history(rig, device="leaf")
    series = found["tracks"][0]["series"]
    assert (sum(series["flaps"]), sum(series["excused"]), series["down"]) == (0, 1, [0, 0, 1, 1])
    assert found["events"][0]["detail"]["planned"]


@pytest.mark.slow
async def test_each_mistake_is_named_and_any_window_is_answered(tmp_path):
    async with Rig(tmp_path) as rig:
        await Bench().run(rig, 30)
        for params, words in (
            ({"port": "swp1"}, "device: required"),
            ({"device": "leaf", "port": "swp9"}, "port: leaf has no port"),
            ({"from": at(3600)}, "from: that time has not come"),
            ({"from": at(20), "to": at(10)}, "from: the window is reversed"),
        ):
            answer = await rig.http.get("/api/v1/history", params=params | {"fabric": "default"})
            assert answer.status_code in (400, 404) and words in answer.json()["detail"]
        for window in (
            {"from": "0001-01-01T00:00:00Z", "to": "9999-01-01T00:00:00Z"},
            {"to": "1960-01-01T00:00:00Z"},
            {"from": at(20), "to": at(20)},
        ):
            found = await rig.get("/api/v1/history", fabric="default", **window)
            assert 1 <= len(found["tracks"][0]["series"]["watched"]) <= MAX_STEPS + 1


@pytest.mark.parametrize("seconds", [1, 3600, 86400, 7 * 86400, 400 * 86400, 5000 * 86400])
def test_steps_cover_their_window_and_are_few(seconds):
    steps = Steps.over(START + 7 - seconds, START + 7)
    assert steps.start <= START + 7 - seconds and steps.end >= START + 7
    assert steps.size <= MAX_STEPS + 1
