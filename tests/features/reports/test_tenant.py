"""The monthly report for a tenant."""

import csv
import io

import pytest

from fabricmon.features.reports.tenant.window import report_window
from fabricmon.model.errors import InputError
from fabricmon.util.times import read_time
from tests.features.jobs.test_history import post
from tests.features.reports.rig import NIC, SWITCH_PORT, Bench, at
from tests.support.daemon import START, Rig

PATH = "/api/v1/reports/tenant"


def job(id, hosts, start, end, tenant="acme", gpus=36):
    times = {"started_at": at(start), "ended_at": at(end)}
    return {"id": id, "tenant": tenant, "hosts": [hosts], "gpus": gpus} | times


async def report(rig, start, end, tenant="acme"):
    found = await rig.get(PATH, tenant=tenant, from_=at(start), to=at(end))
    return found | {"hosts": {row["host"]: row for row in found["hosts"]}}


async def play(bench, rig, until):
    while bench.time < until:
        await bench.run(rig, min(bench.time + 50, until))


@pytest.mark.slow
async def test_a_host_counts_only_while_the_tenants_jobs_ran_on_it(tmp_path):
    bench = Bench(hosts=2)
    async with Rig(tmp_path) as rig:
        await post(rig)
        await bench.run(rig, 200)
        bench.set_link("down", drops=1)  # from 195 to 395
        await play(bench, rig, 400)
        bench.set_link("up")
        await bench.run(rig, 600)
        for end in (NIC, SWITCH_PORT):
            bench.ports[end]["speed_bps"] = 2e11
        await bench.run(rig, 1010)
        await post(
            rig,
            job("1", "gpu-[1-2]", 295, 700),
            job("2", "GPU-1.example.org", 500, 800, gpus=12),
            job("<b>", "gpu-1", 0, 295, tenant="zeta"),
            job("4", "gpu-2", 0, 295, tenant="spared"),
        )

        acme = await report(rig, 0, 1000)
        assert acme["hosts"]["gpu-1"] | {"incident_seconds": None} == {
            "host": "gpu-1",
            "job_seconds": 505,
            "coverage": 1,
            "availability": pytest.approx(405 / 505, abs=1e-6),
            "min_availability": pytest.approx(405 / 505, abs=1e-6),
            "down_seconds": 100,
            "planned_down_seconds": 0,
            "degraded_seconds": 200,
            "incident_seconds": None,
        }
        assert acme["hosts"]["gpu-2"]["availability"] == 1
        assert acme["total"]["availability"] == pytest.approx(810 / 910, abs=1e-6)
        assert (acme["jobs"], acme["gpu_hours"], acme["warnings"]) == (2, 4.05 + 1, [])
        incident = acme["incidents"][0]
        assert (incident["hosts"], incident["role"], incident["jobs"][0]) == (
            ["gpu-1"],
            "cause",
            "1",
        )
        assert 100 <= acme["hosts"]["gpu-1"]["incident_seconds"] <= 505
        assert 1 <= acme["gpu_hours_in_incidents"] <= acme["gpu_hours"]

        halves = [await report(rig, *window) for window in ((0, 345), (345, 1000))]
        assert [each["total"]["down_seconds"] for each in halves] == [50, 50]
        assert [each["gpu_hours"] for each in halves] == [0.5, 4.55]
        spared = await report(rig, 0, 1000, "spared")
        assert (spared["incidents"], spared["total"]["availability"]) == ([], 1)

        asked = {"tenant": "zeta", "month": "2026-01"}
        page = (await rig.http.get(PATH, params=asked | {"format": "html"})).text
        assert "<b>66.102%</b>availability" in page and "<div>&lt;b&gt;</div>" in page
        text = (await rig.http.get(PATH, params=asked | {"format": "csv"})).text
        (row,) = csv.DictReader(io.StringIO(text))
        assert (row["host"], row["down_seconds"]) == ("gpu-1", "100.0")


async def test_unwatched_hosts_and_unread_schedulers_are_not_taken_for_healthy(tmp_path):
    bench = Bench(hosts=1)
    async with Rig(tmp_path) as rig:
        await post(rig, valid_for=100)
        await bench.run(rig, 510)
        bench.time = 800
        await bench.run(rig, 1010)
        await post(rig, job("1", "gpu-1,ghost", 0, 1000))
        found = await report(rig, 0, 1000)
        seen, ghost = found["hosts"]["gpu-1"], found["hosts"]["ghost"]
        assert (seen["coverage"], seen["availability"], seen["min_availability"]) == (
            0.7,
            None,
            0.7,
        )
        assert (ghost["coverage"], ghost["availability"]) == (0, None)
        assert found["total"]["coverage"] == 0.35
        assert found["job_gaps"] == [{"from": at(100), "to": at(1000)}]
        assert [each[:19] for each in found["warnings"]] == [
            "Jobs may be missing",
            "These hosts were no",
        ]

        idle = await report(rig, -500, -100)
        assert (idle["jobs"], idle["total"]["availability"], len(idle["job_gaps"])) == (0, None, 1)
        typo = await rig.http.get(PATH, params={"tenant": "acne"})
        assert (typo.status_code, "never seen" in typo.text) == (400, True)


async def test_planned_work_is_counted_apart_and_a_spare_port_not_at_all(tmp_path):
    bench = Bench(hosts=2)
    for end in (("gpu-2", "mlx5_1/1"), ("leaf", "swp4")):
        bench.ports[end]["state"] = "admin_down"
    async with Rig(tmp_path) as rig:
        await bench.run(rig, 200)
        bench.set_link("admin_down")
        await bench.run(rig, 300)
        bench.set_link("up")
        await bench.run(rig, 510)
        await post(rig, job("1", "gpu-[1-2]", 0, 500))
        hosts = (await report(rig, 0, 500))["hosts"].values()
        assert [(h["planned_down_seconds"], h["availability"]) for h in hosts] == [(100, 1), (0, 1)]


@pytest.mark.slow
async def test_the_edge_of_a_month_cuts_jobs_faults_and_gaps_in_two_fabrics(tmp_path):
    compute, storage = Bench(hosts=2), Bench(fabric="storage")

    async def both(until):
        while compute.time < until:
            await rig.feed(compute.read() + storage.read())

    async with Rig(tmp_path) as rig:
        rig.now = START - 600
        compute.time = storage.time = -600
        await post(rig)
        await both(-90)
        compute.set_link("down", drops=1)  # from -95 to 55
        await both(30)
        storage.set_link("down", drops=1)  # from 25 to 105
        await both(60)
        compute.set_link("up")
        await both(110)
        storage.set_link("up")
        await both(210)
        compute.time = storage.time = 400  # nothing is watched from 200 to 400
        await both(610)
        await post(rig, job("1", "gpu-1", -400, 300), job("2", "gpu-[1-2]", -100, 500, gpus=72))

        names = "job_seconds", "down_seconds", "coverage", "availability", "min_availability"
        for month, jobs_hours, figures in (
            ("2025-12", 4 + 2, [400 + 100, 95, 1, 405 / 500, 405 / 500]),
            ("2026-01", 3 + 10, [500 + 500, 105, 0.6, 495 / 600, 495 / 1000]),
        ):
            found = await rig.get(PATH, tenant="acme", month=month)
            assert [found["total"][name] for name in names] == pytest.approx(figures, abs=1e-6)
            assert (found["jobs"], found["gpu_hours"]) == (2, jobs_hours)


async def test_the_time_since_the_last_reading_is_no_gap(tmp_path):
    async with Rig(tmp_path) as rig:
        await post(rig, {"id": "1", "tenant": "acme", "hosts": ["gpu-1"]})
        await Bench().run(rig, 110)
        rig.now += 7
        for window in ({"from_": at(0)}, {"month": "2026-01"}, {"to": at(500)}):
            found = await rig.get(PATH, tenant="acme", **window)
            assert (found["from"], found["to"], found["warnings"]) == (at(0), at(100), [])
            assert (found["total"]["coverage"], found["total"]["min_availability"]) == (1, 1)
        rig.now = START + 400  # now the readings are overdue
        found = await rig.get(PATH, tenant="acme", from_=at(0))
        assert found["total"]["coverage"] == 0.25


async def test_jobs_that_are_no_longer_kept_are_said_to_be_missing(tmp_path):
    day = 86400
    async with Rig(tmp_path, history={"retention": "30d"}) as rig:
        await post(rig, job("1", "gpu-1", 0, day), valid_for=30 * day)
        for days in (20, 40):
            rig.now = START + days * day
            await post(rig, job("2", "gpu-1", 15 * day, 16 * day), valid_for=30 * day)
        found = await rig.get(PATH, tenant="acme", month="2026-01")
        assert (found["jobs"], found["job_gaps"]) == (1, [{"from": at(0), "to": at(10 * day)}])


@pytest.mark.parametrize(
    ("month", "first", "last"),
    [(None, "2025-12-01", "2026-01-01"), ("2024-02", "2024-02-01", "2024-03-01")],
)
def test_months(month, first, last):
    window = report_window(month, (None, None), read_time("2026-01-31T12:00:00Z"))
    assert window == (read_time(first), read_time(last))


@pytest.mark.parametrize(("month", "start"), [("2026-13", None), ("9999-12", None), ("2026-01", 5)])
def test_what_is_no_month(month, start):
    with pytest.raises(InputError, match="month: "):
        report_window(month, (start, None), 0)
