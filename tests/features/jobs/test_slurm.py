import pytest

from fabricmon.features.jobs.component import Jobs
from fabricmon.features.jobs.job_maps import SchedulerError
from fabricmon.features.jobs.schedulers import schedulers
from fabricmon.features.jobs.settings import ImpactSettings
from fabricmon.features.jobs.slurm import parse_drained, parse_jobs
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
    (running,) = parse_jobs(f"1|(null)|ann|p|N/A|N/A|RUNNING|n[1-2]|3|{tres}|x|\n", "|", "account")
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


@pytest.mark.parametrize(
    ("state", "reason", "on_purpose"),
    [
        ("drained*", "new GPU tray", True),
        ("down*", "RMA 4711", True),
        ("idle~", "none", True),
        ("maint*", "none", True),
        ("idle*", "none", False),
        ("down*", "Not responding", False),
        ("drained*", "Kill task failed", False),
        ("drained*", "NHC: check_hw_ib", False),
        ("down~", "ResumeTimeout reached", False),
    ],
)
def test_only_a_node_that_somebody_chose_to_stop_is_drained(state, reason, on_purpose):
    assert parse_drained(f"n1|{state}|{reason}|\n" * 2, "|") == ["n1"] * on_purpose


def fake_sinfo(folder, state):
    """It prints one node, with the separator that it is asked for."""
    path = folder / "sinfo"
    path.write_text(f'#!/bin/sh\ns="${{4##*:0}}"; echo "gpu-1${{s}}{state}${{s}}repair$s"\n')
    path.chmod(0o755)
    return path


async def test_the_rules_learn_of_a_drain_and_of_its_end(tmp_path, caplog):
    async with Rig(tmp_path, impact={"slurm": fake_squeue(tmp_path, "true")}) as rig:
        jobs, is_drained = rig.core.component(Jobs), rig.core.engine.is_drained
        fake_sinfo(tmp_path, "drained*")
        await jobs.poll()
        assert is_drained("GPU-1.example.org") and not is_drained("gpu-2")
        fake_sinfo(tmp_path, "idle").unlink()
        await jobs.poll()
        assert "Cannot learn the drained hosts from slurm" in caplog.text
        assert is_drained("gpu-1")
        fake_sinfo(tmp_path, "idle")
        await jobs.poll()
        assert not is_drained("gpu-1")
