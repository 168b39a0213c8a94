"""The reports on flaps, congestion, optics and alerts."""

import pytest

from fabricmon.storage.tables import planned_downtime
from tests.features.reports.rig import NIC, SWITCH_PORT, Bench, at, row, rows
from tests.support.daemon import START, Rig


@pytest.fixture
async def rig(tmp_path, history_config):
    async with Rig(tmp_path, history=history_config) as rig:
        yield rig
        assert not rig.core.store.lost and not rig.core.errors


@pytest.mark.slow
async def test_planned_downtime_stands_apart(rig):
    bench = Bench()
    for until, state in ((100, "up"), (150, "down"), (400, "up"), (600, "down"), (1010, "up")):
        bench.set_link(state, drops=state == "down")
        await bench.run(rig, until)
        await rig.crash()
    port = rig.core.engine.fabrics[0].ports.find_port(*SWITCH_PORT)
    window = {"port_id": port.id, "starts_at": START + 350, "ends_at": START + 700}
    planned = planned_downtime.insert().values(silence_id="s", fabric="default", **window)
    await rig.core.query(lambda connection: connection.execute(planned))
    for group in ("port", "link"):
        found = await row(rig, "flaps", group=group, to=at(1000))
        assert (found["flaps"], found["down_seconds"]) == (1, 50)
        assert (found["planned_flaps"], found["planned_down_seconds"]) == (1, 200)
        assert (found["availability"], found["status"]) == (750 / 800, "flaps")
    (whole,) = await rows(rig, "flaps", group="fabric", to=at(1000))
    assert (whole["flaps"], whole["down_seconds"], whole["watched_seconds"]) == (1, 50, 2000)


async def test_a_drop_that_both_ends_see_in_different_hours_counts_once(rig):
    bench = Bench()
    bench.time = 3560
    await bench.run(rig, 3590)
    bench.add(NIC, link_downs=1)
    await bench.run(rig, 3600)
    bench.add(SWITCH_PORT, link_downs=1)
    await bench.run(rig, 3630)
    hours = await rows(rig, "flaps", group="link", by="hour", port="swp1")
    assert [each["flaps"] for each in hours] == [1, 0]


@pytest.mark.slow
async def test_a_shutdown_that_the_far_end_tells_of_later_is_no_flap(rig):
    bench = Bench()
    await bench.run(rig, 100)
    bench.set_link("down", drops=1)
    bench.ports[SWITCH_PORT]["state"] = "admin_down"
    host, leaf = bench.read()
    await rig.feed([host])
    await rig.crash()
    await rig.feed([leaf])
    await bench.run(rig, 210)
    found = await row(rig, "flaps", to=at(200))
    assert (found["flaps"], found["excused_flaps"], found["status"]) == (0, 1, "clean")
    assert (found["down_seconds"], found["shut_seconds"], found["availability"]) == (0, 105, 1)


@pytest.mark.slow
async def test_one_end_is_enough_to_watch_a_link_and_a_spare_port_is_not_down(rig):
    bench = Bench()
    bench.quiet = {"gpu-1"}
    bench.ports["leaf", "swp9"] = {"state": "down", "values": {}}
    bench.ports["leaf", "swp10"] = {"values": {"tx_bytes": 1}}  # its state is never told
    bench.ports["leaf", "vlan1"] = {"state": "down", "values": {}, "info": {"role": "virtual"}}
    await bench.run(rig, 110)
    found = await rows(rig, "flaps", group="link")
    assert [(r["port"], r["status"], r["coverage"], r["availability"]) for r in found] == [
        ("mlx5_0/1", "clean", 1, 1),
        ("mlx5_1/1", "clean", 1, 1),
        ("swp9", "unused", 1, None),
        ("swp10", "unknown", 1, None),
    ]


@pytest.mark.slow
async def test_congestion_by_the_hour_and_across_a_gap(rig):
    bench = Bench(interval=600)
    for number in (*range(9), 18, 19):  # nothing from 01:20 to 03:00
        bench.time = 600 * number
        paused = {"3": bench.time / 10, "0": 0}
        bench.ports[NIC]["values"] |= {
            "tx_bytes": bench.time * 25 * 10**9,
            "pfc_rx_seconds": paused,
        }
        await rig.feed(bench.read())
        if number == 7:
            await rig.crash()
    whole = await row(rig, "congestion")
    assert whole["totals"] == {"tx_bytes": 11400 * 25 * 10**9, "pfc_rx_seconds": 1140}
    assert whole["by_index"] == {"pfc_rx_seconds": {"3": 1140}}
    assert (whole["tx_utilisation"], whole["paused_share"], whole["wait_share"]) == (0.5, 0.1, None)
    hours = await rows(rig, "congestion", device=NIC[0], port=NIC[1], by="hour")
    assert [each["totals"].get("pfc_rx_seconds") for each in hours] == [300, 180, None, 660]
    assert [each["coverage"] for each in hours] == [1, 0.333333, 0, 1]


@pytest.mark.slow
async def test_optics_follow_the_module(rig):
    bench = Bench()
    facts = bench.ports[NIC]
    for serial, lanes, until in (("OLD", (-2, -7.25), 50), ("NEW", (-1, -1.5), 110)):
        facts["info"]["module_serial"] = serial
        facts["values"] |= {"optic_rx_dbm": dict(enumerate(lanes, 1)), "optic_rx_low_alarm_dbm": -9}
        await bench.run(rig, until, fec_bit_errors=4000)
    new, old, _ = await rows(rig, "optics", group="serial")
    assert (old["rx_dbm_min"], old["rx_dbm_mean"], old["rx_dbm_max"]) == (-7.25, -4.625, -2)
    assert (old["rx_margin_db"], new["rx_margin_db"], new["samples"]) == (1.75, 7.5, 12)
    port = await row(rig, "optics")
    assert (port["fec_bit_errors"], port["raw_ber"], port["tx_dbm_min"]) == (40_000, 1e-9, None)


@pytest.mark.slow
async def test_alerts_with_their_impact_and_waits(rig):
    bench = Bench()
    await bench.run(rig, 20)
    job = {"id": "7", "tenant": "lab", "gpus": 8, "hosts": ["gpu-1"]}
    assert (await rig.http.post("/api/v1/jobs", json={"jobs": [job]})).is_success
    bench.set_link("down", drops=1)
    while not rig.core.engine.firing:
        await rig.feed(bench.read())
    (alert,) = rig.core.engine.firing
    await bench.run(rig, bench.time + 30)
    assert (await rig.http.post(f"/api/v1/alerts/{alert.id}/acknowledge", json={})).is_success
    bench.set_link("up")
    while rig.core.engine.firing:
        await rig.feed(bench.read())
    (one,) = await rows(rig, "alerts")
    hours = round((await rig.alerts())[0]["impact"]["gpu_hours"], 3)
    assert hours > 0
    waits = 30, rig.now - alert.opened_at
    assert (one["id"], one["kind"], one["coverage"]) == (alert.id, "link_down", 1)
    assert (one["seconds_to_acknowledge"], one["seconds_to_resolve"]) == waits
    assert (one["jobs"], one["tenants"], one["gpu_hours"]) == (["7"], ["lab"], hours)
    for group in ("port", "link", "device", "rail", "serial", "fabric"):
        (summed,) = await rows(rig, "alerts", group=group, by="minute", device="leaf")
        assert (summed["alerts"], summed["critical"], summed["gpu_hours"]) == (1, 1, hours)
        assert (summed["mean_seconds_to_acknowledge"], summed["mean_seconds_to_resolve"]) == waits
    for other in ({"kind": "link_flap"}, {"port": "swp2"}, {"to": at(20)}, {"severity": "info"}):
        assert await rows(rig, "alerts", **other) == []
