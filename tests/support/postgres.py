"""The real PostgreSQL on loopback. It refuses to run as root, so root runs it as `nobody`."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from tests.support.needs import free_port, need_tool, wait_for

USER, PASSWORD = "fabricmon", "s3cret-Word"


def _programs():
    debian = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: float(p.parts[-3])
    )
    return (debian[-1] if debian else Path(need_tool("initdb")).resolve()).parent


class Postgres:
    """with Postgres() as server: url = server.new_database()

    Unless it is `durable` it never syncs, which only a crash of the whole machine would show.
    """

    def __init__(self, durable=False):
        self.port = free_port()
        self._programs = _programs()
        self._durable = durable
        self._numbers = itertools.count(1)
        self.owner = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="fabricmon-pg-"))  # pytest's are root's alone
        self.log = self.folder / "log"
        (self.folder / "password").write_text(PASSWORD)
        for path in (self.folder, self.folder / "password") if self.owner else ():
            os.chown(path, self.owner["user"], self.owner["group"])
        options = ["-U", USER, "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N"]
        assert not self._run("initdb", "-D", "data", "--locale=C", *options).wait(), self._said()
        self.start()
        return self

    def __exit__(self, *exception):
        if self.process.poll() is None:
            self.thaw()
            self.process.send_signal(signal.SIGQUIT)  # unlike SIGKILL, it frees shared memory
            self.process.wait()
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty one."""
        name = f"history_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        options += ["-c", "dynamic_shared_memory_type=mmap", *([] if self._durable else ["-F"])]

        def answers():
            if self.process is None or self.process.poll() is not None:
                # After a kill it refuses to start until the last old backend has gone.
                self.process = self._run("postgres", "-D", "data", *options)
            with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
                return True

        self.process = None
        try:
            wait_for(answers, "PostgreSQL to start")
        except AssertionError as error:
            raise AssertionError(self._said()) from error

    def kill(self):
        """As in a crash: `start` then recovers from the write-ahead log."""
        self._signal_all(signal.SIGKILL)
        self.process.wait()

    def freeze(self):
        """Connections stay open, and nothing answers."""
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    def _signal_all(self, number):
        """Each backend has a process group of its own, so they are found by their parent."""
        pid = self.process.pid
        os.kill(pid, signal.SIGSTOP)  # so that it starts no more of them
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                    os.kill(int(stat.parent.name), number)
        os.kill(pid, number)

    def _run(self, program, *arguments):
        with self.log.open("a") as log:
            command = [self._programs / program, *arguments]
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self.owner)

    def _said(self):
        return self.log.read_text()[-2000:]


@pytest.fixture(scope="session")
def postgres():
    """One server for all tests. A test that kills or freezes it makes its own."""
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def history_config(request):
    """The `history` section of a config, once for each kind of database."""
    if request.param == "sqlite":
        return {}
    return {"url": request.getfixturevalue("postgres").new_database()}
