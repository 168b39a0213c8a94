"""The real Slurm: its jobs reach an alert, and `fabricmon check` in its prolog drains a node."""

import asyncio

import pytest

from fabricmon.features.jobs.settings import SlurmSettings
from fabricmon.features.jobs.slurm import list_drained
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
