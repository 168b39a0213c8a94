import copy
import csv

import pytest

from fabricmon.features.audit.stored_usage import load_usage
from fabricmon.features.audit.usage import take_snapshot
from fabricmon.model.reading import PortReading, Reading
from fabricmon.model.signals import SIGNALS
from tests.features.reports.rig import NIC, SWITCH_PORT, Bench, at, row, rows
from tests.support.daemon import START, Rig


@pytest.fixture
async def rig(tmp_path, history_config):
    async with Rig(tmp_path, history=history_config) as rig:
        yield rig
        assert not rig.core.store.lost and not rig.core.errors


@pytest.mark.slow
async def test_a_device_is_found_by_its_full_name_as_in_the_list_of_alerts(rig):
    await Bench().run(rig, 30)
    found = await rows(rig, "errors", device="GPU-1.dc.example")
    assert {each["device"] for each in found} == {"gpu-1"}
    assert not await rows(rig, "errors", device="gpu-10.dc.example")


async def test_an_increase_is_in_the_minute_of_its_reading(rig):
    bench = Bench()
    await bench.run(rig, 60)
    await bench.run(rig, 130, crc_errors=3)
    found = await rows(rig, "errors", device="GPU-1", port=NIC[1], by="minute")
    assert [(each["from"], each["errors"], each["status"]) for each in found] == [
        (at(0), {}, "clean"),
        (at(60), {"crc_errors": 18}, "errors"),
        (at(120), {"crc_errors": 3}, "errors"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("read_at", "errors", "cut", "status"),
    [
        ((20, 80), {"crc_errors": 2}, False, "errors"),
        ((10, 100), {}, False, "clean"),
        ((80, 100), {"crc_errors": 2}, True, "errors"),
        ((80, 90), {"crc_errors": 2}, True, "errors"),
        ((10, 20), {}, True, "unknown"),
    ],
)
async def test_a_minute_s_increase_counts_at_its_first_reading(rig, read_at, errors, cut, status):
    bench = Bench()
    for time in read_at:
        await bench.run(rig, time)
        bench.add(NIC, crc_errors=1)
    await bench.run(rig, 200)
    asked = {"from": at(15), "to": at(90), "device": NIC[0], "port": NIC[1]}
    [row] = (await rig.get("/api/v1/reports/errors", **asked))["rows"]
    assert (row["errors"], row["cut_minute"], row["status"]) == (errors, cut, status)
    answer = await rig.http.get("/api/v1/reports/errors", params=asked | {"format": "csv"})
    [cells] = csv.DictReader(answer.text.splitlines())
    assert cells["cut_minute"].lower() == str(cut).lower()


@pytest.mark.slow
async def test_a_later_page_still_has_the_minute_that_was_running(rig):
    bench = Bench()
    await bench.run(rig, 70)
    bench.add(SWITCH_PORT, crc_errors=4)
    await bench.run(rig, 80)
    first = await rig.get("/api/v1/reports/errors", limit=2)
    await bench.run(rig, 100)
    await rig.crash()
    second = await rig.get("/api/v1/reports/errors", cursor=first["next"])
    assert second["to"] == first["to"]
    assert second["rows"][0]["errors"] == {"crc_errors": 4}


async def test_a_report_has_what_has_only_just_arrived(rig):
    bench = Bench()
    await bench.run(rig, 20)
    bench.add(NIC, crc_errors=2, tx_bytes=5000)
    rig.core.inbox.submit(bench.read())
    assert (await row(rig, "congestion"))["totals"] == {"tx_bytes": 5000}
    assert (await row(rig, "errors"))["errors"] == {"crc_errors": 2}


@pytest.mark.slow
async def test_what_was_not_watched_is_never_clean(rig):
    bench = Bench(hosts=3)
    bench.quiet = {"gpu-3"}  # only the leaf speaks of it
    bench.ports["leaf", "swp2"]["values"] = {"tx_bytes": 1}
    bench.ports["gpu-1", "mlx5_1/1"]["saturated"] = ("crc_errors",)
    await bench.run(rig, 510)
    bench.quiet.add("gpu-2")
    await bench.run(rig, 1010)
    found = {(r["device"], r["port"]): r for r in await rows(rig, "errors", to=at(1000))}
    told = {end: (r["status"], r["coverage"], r["saturated"]) for end, r in found.items()}
    assert told[NIC] == ("clean", 1, [])
    assert told["gpu-2", "mlx5_0/1"] == ("unknown", 0.5, [])
    assert told["gpu-1", "mlx5_1/1"] == ("unknown", 1, ["crc_errors"])
    assert told["leaf", "swp2"] == ("unknown", 1, [])  # it has no error counter
    link = await row(rig, "errors", ("leaf", "swp5"), group="link")
    assert (link["device"], link["status"], link["coverage"]) == ("gpu-3", "unknown", 0.5)
    before = await rows(rig, "errors", from_=at(-600), to=at(0))
    assert {(r["status"], r["coverage"]) for r in before} == {("unknown", 0)}
    assert len(await rows(rig, "errors", status="unknown", limit=1)) == 4


@pytest.mark.slow
async def test_saturation_ends_when_the_counter_is_cleared(rig):
    bench = Bench()
    await bench.run(rig, 60)
    bench.ports[NIC]["saturated"] = ("crc_errors",)
    await bench.run(rig, 120)
    await rig.crash()
    await bench.run(rig, 180)
    bench.ports[NIC] |= {"saturated": (), "values": {"crc_errors": 1}}
    await bench.run(rig, 250)
    found = await rows(rig, "errors", device=NIC[0], port=NIC[1], by="minute", to=at(240))
    assert [(r["saturated"], r["resets"]) for r in found] == [
        ([], 0),
        (["crc_errors"], 0),
        (["crc_errors"], 0),
        ([], 1),
    ]
    assert (await row(rig, "events", kind="reset"))["time"] == at(180)


@pytest.mark.slow
async def test_every_grouping_counts_a_drop_once_and_errors_at_both_ends(rig):
    bench = Bench(hosts=3)
    await bench.run(rig, 30)
    bench.set_link("up", drops=2)
    bench.add(NIC, crc_errors=5)
    bench.add(SWITCH_PORT, crc_errors=6)
    await bench.run(rig, 60)
    for group, name in (("link", "gpu-1"), ("rail", "0"), ("fabric", "default")):
        (bad,) = await rows(rig, "errors", group=group, status="errors")
        assert bad["errors"] == {"link_downs": 2, "crc_errors": 11}
        assert bad[{"link": "device"}.get(group, group)] == name
    found = await rows(rig, "errors", group="device", status="errors", signal="link_downs")
    assert [(r["device"], r["errors"]) for r in found] == [
        ("gpu-1", {"link_downs": 2}),
        ("leaf", {"link_downs": 2}),
    ]
    assert len(await rows(rig, "errors", rail="1")) == 6


@pytest.mark.slow
async def test_a_part_takes_its_errors_along_to_another_port(rig):
    bench, other = Bench(), ("gpu-1", "mlx5_1/1")
    bench.ports[NIC]["info"]["module_serial"] = "BAD"
    bench.ports[other]["info"]["module_serial"] = "GOOD"
    await bench.run(rig, 10)
    await bench.run(rig, 80, crc_errors=10)
    bench.ports[NIC]["info"], bench.ports[other]["info"] = (
        bench.ports[other]["info"],
        bench.ports[NIC]["info"],
    )
    await bench.run(rig, 90, crc_errors=10)  # from before the swap
    await rig.crash()
    bench.add(other, crc_errors=200)
    await bench.run(rig, 210, crc_errors=0)
    bench.add(NIC, crc_errors=1)
    await bench.run(rig, 220)
    found = await rows(rig, "errors", group="serial")
    assert [(r["serial"], r["errors"], r["coverage"]) for r in found] == [
        ("BAD", {"crc_errors": 280}, 1),
        ("GOOD", {"crc_errors": 1}, 1),
        (None, {}, 1),
    ]
    places = await rows(rig, "errors", serial="bad")
    assert [(r["port"], r["errors"]["crc_errors"], r["watched_seconds"]) for r in places] == [
        (NIC[1], 80, 80),
        (other[1], 200, 130),
    ]
    assert len(await rows(rig, "events", serial="BAD", kind="part_swap")) == 2


@pytest.mark.slow
async def test_a_link_is_reported_as_it_was_cabled_then(rig):
    bench = Bench()
    await bench.run(rig, 120)
    bench.connect(NIC, ("leaf", "swp2"))
    bench.connect(("gpu-1", "mlx5_1/1"), SWITCH_PORT)
    await bench.run(rig, 240)
    assert (await row(rig, "errors", group="link", to=at(100)))["peer_port"] == "swp1"
    assert (await row(rig, "errors", group="link"))["peer_port"] == "swp2"


def seen_as(source, name, time, errors, **facts):
    port = PortReading(name=name, state="up", values={"symbol_errors": errors}, **facts)
    same = {"v": 1, "device": "gpu-1", "kind": "host", "interval": 60}
    return Reading(time=START + time, source=source, ports=[port], **same)


@pytest.mark.slow
async def test_two_names_for_one_port_count_its_errors_once(rig):
    for minute in range(10):
        readings = [seen_as("ib_fabric", "HCA-1", 60 * minute + 1, 100 + minute, guid="0xab")]
        if minute >= 2:
            known = {"aliases": ("HCA-1",)} if minute >= 6 else {}
            readings.append(seen_as("rdma", "mlx5_0/1", 60 * minute + 2, 100 + minute, **known))
        await rig.feed(readings)
    (only,) = await rows(rig, "errors")
    assert (only["port"], only["errors"]) == ("mlx5_0/1", {"symbol_errors": 9})
    assert only["watched_seconds"] == 541
    (merged,) = await rows(rig, "events", kind="merged")
    assert merged["detail"] == {"was_device": "gpu-1", "was_port": "mlx5_0/1"}


@pytest.mark.slow
async def test_a_source_on_standby_takes_over_after_a_crash_without_counting_twice(rig):
    await rig.feed([seen_as("a", "p", 0, 10), seen_as("b", "p", 1, 510)])
    await rig.feed([seen_as("a", "p", 60, 15)])
    await rig.feed([seen_as("b", "p", 61, 515)])
    await rig.crash()
    for time in (121, 181, 241, 301):
        await rig.feed([seen_as("b", "p", time, 517)])
    assert [each["errors"] for each in await rows(rig, "errors")] == [{"symbol_errors": 7}]


@pytest.mark.slow
async def test_late_readings_fill_their_own_minutes(rig):
    bench, backlog = Bench(), []
    await bench.run(rig, 10)
    while bench.time < 610:
        bench.add(NIC, crc_errors=1)
        host, leaf = bench.read()
        backlog.append(host)
        await rig.feed([leaf])
    assert (await row(rig, "errors"))["coverage"] == 0
    await rig.feed(backlog + copy.deepcopy(backlog))
    late = await row(rig, "errors", from_=at(120), to=at(240))
    assert (late["errors"], late["across_gaps"], late["coverage"]) == ({"crc_errors": 12}, {}, 1)


async def test_priorities_are_kept_apart_and_huge_sums_stay_exact(rig):
    bench, step = Bench(interval=86400), 2**61 + 1
    for number in range(7):
        bench.ports[NIC]["values"]["pfc_watchdog_events"] = {"3": number * step, "0": number}
        await rig.feed(bench.read())
    found = await row(rig, "errors")
    assert found["errors"] == {"pfc_watchdog_events": 6 * step + 6}
    assert found["by_index"] == {"pfc_watchdog_events": {"3": 6 * step, "0": 6}}


@pytest.mark.slow
async def test_the_audit_reads_the_same_history(rig):
    bench = Bench()
    await bench.run(rig, 10)
    bench.set_link("up", drops=1)
    await bench.run(rig, 70, tx_bytes=100, crc_errors=1)
    fabric, window = rig.core.engine.fabrics[0], (START, START + 65)
    counters = take_snapshot(fabric, SIGNALS)
    usage = await rig.core.query(lambda c: load_usage(c, fabric, counters, window, window[1]))
    own = fabric.ports.find_port(*NIC).row
    increases = {column.name: sums[own] for column, sums in usage.totals.items() if sums[own] > 0}
    assert increases == {"link_downs": 1, "crc_errors": 6, "tx_bytes": 600}
    assert usage.seconds[own] == 60
