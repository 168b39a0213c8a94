"""The real Slurm: its jobs reach an alert, a prolog drains a node, and an epilog explains a job."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from fabricmon.features.jobs.settings import SlurmSettings
from fabricmon.features.jobs.slurm import find_job, list_accounted, list_drained
from fabricmon.util.hostlist import expand
from tests.support.daemon import FABRICMON, DaemonProcess
from tests.support.needs import wait_for
from tests.support.slurm import Slurm
from tests.support.sysfs import FakeSysfs

pytestmark = pytest.mark.slow

ODD_NAME = "a|b, c\n9|forged " + "long" * 30


def test_a_flapping_link_names_its_jobs_and_fails_the_next_prolog(tmp_path):
    host, prolog = FakeSysfs(tmp_path / "sys", rails=2), tmp_path / "prolog"
    prolog.write_text("#!/bin/sh\n")
    prolog.chmod(0o755)
    with Slurm(f"Prolog={prolog}\nPrologFlags=Alloc") as slurm, slurm.net.inside():
        hosts = "r[1-2]n[08-10,007],login"
        assert expand(hosts) == slurm.run("scontrol", "show", "hostnames", hosts).split()
        wide = slurm.submit(
            "-w", "gpu-[001-002]", "--gres=gpu:h100:2", "-A", "acme", "-J", ODD_NAME
        )
        slurm.submit("-w", "gpu-003", "--gres=gpu:1")
        slurm.submit("-w", "gpu-002", "--gres=gpu:1", "--hold")
        wait_for(lambda: len(slurm.run("squeue", "-ht", "R", "-o%i").split()) == 2, "the jobs")
        config = {"host": "gpu-002.example.org", "sysfs_root": str(host.root), "interval": 0.5}
        impact = {"slurm": {"conf": str(slurm.conf)}, "interval": 1}
        with DaemonProcess(tmp_path, collectors={"rdma": {}}, impact=impact, **config) as daemon:
            host.set_counters("mlx5_1", link_downed=3)

            def impact_so_far():
                impacts = [alert["impact"] for alert in daemon.alerts() if alert["impact"]]
                return impacts and impacts[0]["gpu_hours"] > 0 and impacts[0]

            seen = wait_for(impact_so_far, "the alert's impact")
            assert seen["jobs"] == [{"id": wide, "name": ODD_NAME, "tenant": "acme", "gpus": 4}]
            assert seen["tenants"] == ["acme"]

            check = f"{FABRICMON} check --format slurm --url {daemon.url} --timeout 30"
            prolog.write_text(f'#!/bin/sh\nexec {check} --host "$SLURMD_NODENAME"\n')
            slurm.submit("-w", "gpu-[002-003]")
            wait_for(lambda: slurm.node_states()["gpu-002"].startswith("drain"), "the drain")
            assert not slurm.node_states()["gpu-003"].startswith("drain")

            # Slurm drained that one itself. An administrator drains the next, which has a job.
            slurm.run("scontrol", "update", "nodename=gpu-003", "state=drain", "reason=new|cable")
            assert asyncio.run(list_drained(SlurmSettings(conf=slurm.conf))) == ["gpu-003"]


def test_a_failed_job_is_explained_by_its_id_and_in_its_output(tmp_path):
    host, epilog = FakeSysfs(tmp_path / "sys", rails=2), tmp_path / "epilog"
    text = (Path(__file__).parents[2] / "deploy/slurm/fabricmon-explain.sh").read_text()
    text = text.replace("/etc/fabricmon", str(tmp_path))
    epilog.write_text(text.replace("/opt/fabricmon/bin", str(FABRICMON.parent)))
    epilog.chmod(0o755)
    with Slurm(f"Epilog={epilog}", accounting=True) as slurm, slurm.net.inside():
        config = {"host": "gpu-002.example.org", "sysfs_root": str(host.root), "interval": 0.5}
        impact = {"slurm": {"conf": str(slurm.conf)}, "interval": 1}
        with DaemonProcess(tmp_path, collectors={"rdma": {}}, impact=impact, **config) as daemon:
            settings = {"FABRICMON_URL": daemon.url, "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
            (tmp_path / "explain.env").write_text(
                "".join(map("{0[0]}={0[1]}\n".format, settings.items()))
            )
            script = "sleep 2; touch started; sleep 3; exit 3"
            id = slurm.submit("-w", "gpu-002", "-J", ODD_NAME, script=script)
            wait_for((slurm.home / "started").exists, "the job")
            host.set_counters("mlx5_1", link_downed=1)
            output = slurm.home / f"slurm-{id}.out"
            wait_for(lambda: "IMPLICATED: Link gpu-002" in output.read_text(), "the epilog")
            wait_for(lambda: not slurm.run("squeue", "--noheader"), "the job's end")

            asked = FABRICMON, "explain", "--job", id, "--url", daemon.url, "--format", "json"
            answer = json.loads(slurm.run(*asked))
            assert answer["job"] == {
                "id": id,
                "name": ODD_NAME,
                "tenant": "root",
                "outcome": "failed",
            }
            assert [each["port"] for each in answer["suspects"]] == ["mlx5_1/1"]

        # Once the controller has forgotten the job, only the accounting has it.
        def find(**settings):
            return asyncio.run(find_job(SlurmSettings(conf=slurm.conf, **settings), id))

        (listed,) = find()
        (accounted,) = wait_for(lambda: [r for r in find(squeue="true") if r.outcome], "sacct")
        assert (accounted.hosts, accounted.window) == (["gpu-002"], listed.window)
        assert (accounted.outcome, accounted.job.tenant) == ("failed", "root")
        settings, ended = SlurmSettings(conf=slurm.conf), accounted.ended_at
        assert asyncio.run(list_accounted(settings, ended - 60, ended)) == [accounted]
        assert asyncio.run(list_accounted(settings, ended - 7200, ended - 3600)) == []
