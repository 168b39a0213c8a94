"""The real Slurm, with three nodes of two GPUs each, in a network namespace of its own."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.needs import need_tool, wait_for
from tests.support.netns import VethPair

NODES = ("gpu-001", "gpu-002", "gpu-003")
_CONF = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool-%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/%n.pid
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
GresTypes=gpu
{more}
NodeName=gpu-[001-003] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17003] CPUs=4 Gres=gpu:h100:2
PartitionName=train Nodes=ALL Default=YES State=UP
"""  # noqa: E501
_ACCOUNTING = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={home}/munge.socket
"""
_SLURMDBD_CONF = """\
DbdHost=localhost
DbdAddr=127.0.0.1
SlurmUser=root
AuthInfo=socket={home}/munge.socket
PidFile={home}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
"""


class Slurm:
    """`more` is added to slurm.conf. `net.command()` is the prefix for a process that joins it."""

    def __init__(self, more="", accounting=False):
        self._more, self._accounting = more, accounting

    def __enter__(self):
        tools = {name: need_tool(name) for name in ("munged", "slurmctld", "slurmd", "squeue")}
        with contextlib.ExitStack() as self._stack:
            self.net = self._stack.enter_context(VethPair())
            # Slurm resolves no address, not even loopback, on a host that has no other.
            self.net.ip("address", "add", "192.0.2.1/24", "dev", self.net.near)
            # Short, since it holds sockets.
            self.home = home = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
            self.conf = home / "slurm.conf"
            self.conf.write_text(_CONF.format(home=home, more=self._more))
            (home / "gres.conf").write_text(
                "Name=gpu Type=h100 File=/dev/null\nName=gpu Type=h100 File=/dev/zero\n"
            )
            # slurmd wants a plugin even when nothing uses it, and this one touches nothing then.
            (home / "cgroup.conf").write_text(f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={home}\n")
            (home / "munge.key").write_bytes(os.urandom(128))
            files = [f"--{n}-file={home}/munge.{n}" for n in ("key", "pid", "seed", "log")]
            self._start(tools["munged"], "-F", "--force", f"--socket={home}/munge.socket", *files)
            wait_for((home / "munge.socket").exists, "munged")
            if self._accounting:
                self._start_accounting()
            self._start(tools["slurmctld"], "-D")
            for node in NODES:
                self._start(tools["slurmd"], "-D", "-N", node)
            wait_for(lambda: set(self.node_states().values()) == {"idle"}, "Slurm's nodes")
            self._stack.callback(self._cancel_jobs)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def _start_accounting(self):
        home = self.home
        options = "--no-defaults", f"--datadir={home}/db", "--innodb-log-file-size=8M"
        self.run(need_tool("mariadb-install-db"), *options)
        server = "--user=root", "--skip-grant-tables", "--bind-address=127.0.0.1"
        self._start(need_tool("mariadbd"), *options, *server, f"--socket={home}/db.socket")
        wait_for((home / "db.socket").exists, "MariaDB")
        (home / "slurmdbd.conf").write_text(_SLURMDBD_CONF.format(home=home))
        (home / "slurmdbd.conf").chmod(0o600)
        self.conf.write_text(self.conf.read_text() + _ACCOUNTING.format(home=home))
        self._start(need_tool("slurmdbd"), "-D")
        wait_for(lambda: self.run("sacctmgr", "show", "cluster"), "slurmdbd")

    def _command(self, *arguments):
        return self.net.command("env", f"SLURM_CONF={self.conf}", *arguments)

    def _start(self, *arguments):
        with (self.home / "log").open("a") as log:
            process = subprocess.Popen(self._command(*arguments), stdout=log, stderr=log)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)

    def _cancel_jobs(self):
        self.run("scancel", "--user=root")
        wait_for(lambda: not self.run("squeue", "--noheader"), "the jobs to end")

    def run(self, *arguments):
        done = subprocess.run(
            self._command(*arguments), capture_output=True, text=True, cwd=self.home
        )
        return done.stdout.strip()

    def submit(self, *options, script="sleep 300"):
        return self.run("sbatch", "--parsable", *options, f"--wrap={script}")

    def node_states(self):
        return dict(map(str.split, self.run("sinfo", "-hNo", "%N %T").splitlines()))
