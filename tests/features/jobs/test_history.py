"""Jobs are remembered, and alerts and reports filter by them."""

import pytest

from fabricmon.features.jobs.slurm import SACCT_FIELDS, parse_jobs
from fabricmon.storage.jobs import read_job, read_runs
from fabricmon.util.hostlist import compress, expand
from tests.features.reports.rig import Bench, at, rows
from tests.support.daemon import START, Rig
from tests.support.postgres import history_config, postgres  # noqa: F401


async def post(rig, *jobs, valid_for=3600):
    response = await rig.http.post("/api/v1/jobs", json={"jobs": jobs, "valid_for": valid_for})
    assert response.status_code == 200, response.text


async def remembered(rig):
    runs = await rig.core.query(lambda connection: read_runs(connection, rig.now))
    return [
        (r.job.id, r.hosts, r.started_at - START, r.ended_at and r.ended_at - START, r.outcome)
        for r in runs
    ]


async def test_a_job_is_remembered_with_how_it_ended(tmp_path):
    job = {"id": "7", "hosts": ["gpu-[1-2]"]}
    async with Rig(tmp_path) as rig:
        await post(rig, job, {"id": "8", "hosts": ["gpu-3"], "started_at": at(-50)})
        rig.now += 100
        await post(rig, job | {"hosts": ["gpu-1"]})
        assert await remembered(rig) == [
            ("8", ["gpu-3"], -50, 100, ""),
            ("7", ["gpu-1", "gpu-2"], 0, None, ""),
        ]
        await rig.crash()
        rig.now += 100
        await post(rig, job | {"ended_at": at(150), "outcome": "failed"})
        assert (await remembered(rig))[1] == ("7", ["gpu-1", "gpu-2"], 0, 150, "failed")


async def test_a_requeued_job_has_two_runs_and_a_silent_source_ends_its_jobs(tmp_path):
    async with Rig(tmp_path) as rig:
        await post(rig, {"id": "7", "hosts": ["gpu-1"], "started_at": at(0)})
        rig.now += 100
        await post(rig, {"id": "7", "hosts": ["gpu-2"], "started_at": at(80)}, valid_for=60)
        rig.now += 1000
        assert await remembered(rig) == [("7", ["gpu-1"], 0, 80, ""), ("7", ["gpu-2"], 80, 160, "")]


async def test_alerts_and_reports_filter_by_job_and_tenant(tmp_path):
    bench = Bench(hosts=2)
    early = {"id": "early", "tenant": "zeta", "hosts": ["gpu-1"], "started_at": at(0)}
    hit = {"id": "hit", "tenant": "acme", "hosts": ["GPU-1.example.org"], "started_at": at(300)}
    spared = {"id": "spared", "tenant": "zeta", "hosts": ["gpu-2"], "started_at": at(0)}
    async with Rig(tmp_path) as rig:
        await bench.run(rig, 100, crc_errors=0)
        await bench.run(rig, 110, crc_errors=1)
        await bench.run(rig, 600)
        bench.set_link("up", drops=3)
        await bench.run(rig, 700)
        await post(rig, early | {"ended_at": at(200)}, hit, spared)

        async def alerts(**filters):
            listed = [alert["id"] for alert in await rig.alerts(**filters)]
            assert [row["id"] for row in await rows(rig, "alerts", **filters)] == listed
            return len(listed)

        assert [await alerts(job=job) for job in ("early", "hit", "spared")] == [0, 1, 0]
        assert [await alerts(tenant=name) for name in ("acme", "zeta")] == [1, 0]

        errors = {
            (r["device"], r["port"]): r["errors"] for r in await rows(rig, "errors", job="hit")
        }
        assert errors == {
            ("gpu-1", "mlx5_0/1"): {"link_downs": 3},
            ("gpu-1", "mlx5_1/1"): {},
            ("leaf", "swp1"): {"link_downs": 3},
            ("leaf", "swp2"): {},
        }
        for path in ("/api/v1/alerts", "/api/v1/reports/errors"):
            response = await rig.http.get(path, params={"tenant": "acne"})
            assert (response.status_code, "'acne'" in response.text) == (400, True)


def test_sacct_rows():
    text = (
        "9|acme|ann|train|100|200|CANCELLED by 1000|gpu-[1-2]|cpu=8,gres/gpu=4|llm|\n"
        "10|acme|ann|train|None|300|CANCELLED|None assigned||never|\n"
        "11|acme|ann|train|400|Unknown|RUNNING|gpu-3|cpu=8|on|\n"
    )
    runs = parse_jobs(text, "|", "account", tuple(SACCT_FIELDS))
    assert [(r.job.id, r.job.gpus, r.started_at, r.ended_at, r.outcome) for r in runs] == [
        ("9", 4, 100, 200, "cancelled"),
        ("11", 0, 400, None, ""),
    ]


@pytest.mark.parametrize(
    "text", ["gpu-[001-003,007]", "a,gpu-1,login", "n[8-11]", "n7,n[08-100]", "r1n[1-2]-ib,r2n1-ib"]
)
def test_host_lists_fold_again(text):
    assert compress(reversed(expand(text))) == text


async def test_a_job_that_changes_its_size_keeps_the_gpu_hours_that_it_had(
    tmp_path,
    history_config,  # noqa: F811
):
    """As Kubernetes lists it: the start is that of its newest pod, and so can move back."""

    def job(hosts, gpus, start, **more):
        sized = {"hosts": [hosts], "gpus": gpus, "started_at": at(start)}
        return {"id": "7", "tenant": "acme"} | sized | more

    async with Rig(tmp_path, history=history_config) as rig:
        lists = [
            (0, job("gpu-1", 8, 0)),
            (1, job("gpu-[1-8]", 64, 3600)),
            (3, job("gpu-[1-4]", 32, 3600)),
            (4, job("gpu-1", 8, 0)),
            (5, job("gpu-1", 8, 0)),
            *[(hour, job("gpu-[1-8]", 64, 0, ended_at=at(6 * 3600))) for hour in (7, 8)],
        ]
        for hour, listed in lists:
            rig.now = START + hour * 3600
            await post(rig, listed, valid_for=86400)
        found = await rig.get("/api/v1/reports/tenant", tenant="acme", month="2026-01")
        assert (found["jobs"], found["gpu_hours"]) == (1, 8 + 2 * 64 + 32 + 2 * 8)
        # `explain` still gets the whole of the run.
        last = (await rig.core.query(lambda db: read_job(db, rig.now, "7")))[-1]
        assert (last.window, len(last.hosts)) == ((START + 3600, START + 6 * 3600), 8)


async def test_a_later_list_may_give_a_jobs_start_or_an_earlier_run(tmp_path, history_config):  # noqa: F811
    job = {"id": "7", "hosts": ["gpu-1"]}
    async with Rig(tmp_path, history=history_config) as rig:
        await post(rig, job)
        rig.now += 100
        for start, end in ((-20, 50), (-20, 50), (-90, -60)):
            await post(rig, job | {"started_at": at(start), "ended_at": at(end)})
        assert [run[2:4] for run in await remembered(rig)] == [(-90, -60), (-20, 50)]
