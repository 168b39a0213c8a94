"""An alert's jobs, tenants and GPU-hours, from a job map that is posted to the API."""

import pytest

from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.features.jobs.component import Jobs
from fabricmon.util.times import rfc3339
from fabricmon.web.params import parse_time
from tests.support.daemon import START, Rig
from tests.support.postgres import history_config, postgres  # noqa: F401

LONG_AGO = rfc3339(START - 86400)
TRAIN = {"id": 7, "name": "llm", "tenant": "acme", "gpus": 32, "hosts": ["gpu-[001-004].a.org"]}
OTHER = {"id": "8", "tenant": "zeta", "gpus": 8, "hosts": ["gpu-009"]}


async def post(rig, *jobs, **more):
    response = await rig.http.post("/api/v1/jobs", json={"jobs": jobs} | more)
    assert response.status_code == 200, response.text


async def with_a_link_down(rig):
    simulation = Simulation([Pod("pod", rails=2)])
    await rig.play(simulation, 30)
    fault = simulation.inject("link_down", "pod", "gpu-003", "mlx5_1/1", 86400)
    await rig.play(simulation, 100)
    return simulation, fault


async def the_alert(rig):
    (alert,) = await rig.alerts(kind="link_down")
    return alert | {key: parse_time(key, alert[key]) for key in alert if key.endswith("_at")}


@pytest.mark.slow
async def test_hours_run_from_onset_to_end_through_a_restart(tmp_path, history_config):  # noqa: F811
    async with Rig(tmp_path, history=history_config) as rig:
        await post(rig, TRAIN | {"started_at": LONG_AGO}, OTHER)
        simulation, fault = await with_a_link_down(rig)
        impact = (await the_alert(rig))["impact"]
        assert impact["jobs"] == [{"id": "7", "name": "llm", "tenant": "acme", "gpus": 32}]
        assert impact["tenants"] == ["acme"]
        await rig.crash()
        simulation.step(200)
        await rig.play(simulation, 60)
        simulation.clear(fault)
        await rig.play(simulation, 120)
        alert = await the_alert(rig)
        hours = 32 * (alert["resolved_at"] - alert["began_at"]) / 3600
        assert alert["impact"]["gpu_hours"] == pytest.approx(hours, abs=1e-4)


@pytest.mark.slow
async def test_each_job_counts_only_while_it_runs(tmp_path):
    async with Rig(tmp_path) as rig:
        simulation, _ = await with_a_link_down(rig)
        assert (await the_alert(rig))["impact"] is None
        await post(rig, TRAIN)
        await rig.core.commit()
        assert (await the_alert(rig))["impact"]["gpu_hours"] == 0
        await rig.play(simulation, 90)
        await post(rig, OTHER | {"hosts": ["GPU-003"]}, valid_for="45s")
        await rig.play(simulation, 200)
        impact = (await the_alert(rig))["impact"]
        assert impact["tenants"] == ["acme", "zeta"]
        assert impact["gpu_hours"] == pytest.approx((32 * 90 + 8 * 45) / 3600, abs=1e-4)


async def test_a_map_reaches_the_other_hubs_through_the_database(tmp_path):
    async with Rig(tmp_path) as one, Rig(tmp_path) as other:
        await post(one, TRAIN, source="lsf")
        await other.core.component(Jobs).poll()
        for host, ids in (("gpu-002", ["7"]), ("gpu-002.b.org", []), ("gpu-005", [])):
            assert [
                job["id"] for job in (await other.get("/api/v1/jobs", host=host))["jobs"]
            ] == ids


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"jobs": [TRAIN, TRAIN]}, "jobs[1].id"),
        ({"jobs": [TRAIN | {"hosts": ["n[1-999999999999]"]}]}, "too many hosts"),
        ({"jobs": [TRAIN | {"hosts": ["n[1-4"]}]}, "jobs[0].hosts"),
        ({"jobs": [TRAIN | {"started_at": "noon"}]}, "started_at"),
        ({"jobs": [TRAIN | {"gpus": -1}]}, "gpus"),
        ({"jobs": [TRAIN | {"nodes": []}]}, "nodes"),
        ({"jobs": [], "source": "slurm"}, "source"),
    ],
)
async def test_a_bad_map_is_refused_by_name_and_the_old_one_stays(tmp_path, body, named):
    async with Rig(tmp_path) as rig:
        await post(rig, OTHER)
        response = await rig.http.post("/api/v1/jobs", json=body)
        assert (response.is_client_error, named in response.text) == (True, True), response.text
        assert len((await rig.get("/api/v1/jobs", host="gpu-009"))["jobs"]) == 1
