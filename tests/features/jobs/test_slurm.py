import pytest

from fabricmon.features.jobs.component import Jobs
from fabricmon.features.jobs.job_maps import SchedulerError
from fabricmon.features.jobs.schedulers import schedulers
from fabricmon.features.jobs.settings import ImpactSettings
from fabricmon.features.jobs.slurm import parse_jobs
from fabricmon.util.hostlist import expand
from fabricmon.util.metrics import render
from tests.support.daemon import Rig


def test_host_lists():
    assert expand("g[08-10,007],login") == ["g08", "g09", "g10", "g007", "login"]
    assert expand("r[1-2]n[9-10]-ib") == ["r1n9-ib", "r1n10-ib", "r2n9-ib", "r2n10-ib"]
    assert expand("") == []


@pytest.mark.parametrize(
    "text", ["g[1-", "g]", "g[[1]]", "g[]", "g[3-1]", "g[a]", "g[1-999][1-999]", "g" * 300]
)
def test_what_is_no_host_list(text):
    with pytest.raises(ValueError, match="host"):
        expand(text)


@pytest.mark.parametrize(
    ("tres", "gpus"),
    [
        ("cpu=8,node=2,gres/gpu=16,gres/gpu:h100=16|N/A|gres/gpu:4|N/A", 16),
        ("gres/gpu:a100=2,gres/gpu:1g.10gb=4,gres/gpumem=80|N/A|N/A|N/A", 6),
        ("cpu=16K,gres/gpu=2K|N/A|N/A|N/A", 2048),
        ("cpu=1|gres:gpu:5|gres:gpu:1|N/A", 5),
        ("cpu=1|N/A|gres:gpu:h100:8|N/A", 16),
        ("cpu=1|N/A|gres/gpu:h100|N/A", 2),
        ("cpu=1|N/A|N/A|cpu=7,gres/gpu=2", 6),
        ("cpu=1,mem=2G|N/A|N/A|N/A", 0),
    ],
)
def test_gpus_count_once(tres, gpus):
    (running,) = parse_jobs(f"1|(null)|ann|p|N/A|n[1-2]|3|{tres}|x|\n", "|", "account")
    assert (running.job.gpus, running.job.tenant, running.started_at) == (gpus, "ann", None)


def fake_squeue(folder, script):
    path = folder / "squeue"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return {"squeue": str(path)}


@pytest.mark.parametrize(
    ("script", "timeout", "cause"),
    [("sleep 100", 0.2, "within 0.2 s"), ("echo JOBID NAME", 60, "did not print the fields")],
)
async def test_a_squeue_that_hangs_or_talks_nonsense(tmp_path, script, timeout, cause):
    settings = ImpactSettings(slurm=fake_squeue(tmp_path, script), timeout=timeout)
    with pytest.raises(SchedulerError, match=cause):
        await schedulers(settings)["slurm"]()


async def test_a_failed_poll_shows_and_is_logged_once(tmp_path, caplog):
    slurm = fake_squeue(tmp_path, "echo Unable to contact slurm controller >&2; exit 1")
    async with Rig(tmp_path, impact={"slurm": slurm}) as rig:
        part = rig.core.component(Jobs)
        await part.poll()
        await part.poll()
        assert caplog.text.count("Unable to contact") == 1
        assert "Unable to contact" in (await rig.get("/api/v1/jobs"))["sources"][0]["error"]
        assert 'fabricmon_scheduler_up{source="slurm"} 0' in render(part.metrics()).decode()
        fake_squeue(tmp_path, "true")
        await part.poll()
        assert 'fabricmon_scheduler_up{source="slurm"} 1' in render(part.metrics()).decode()
