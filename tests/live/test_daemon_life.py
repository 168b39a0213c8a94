"""The daemon as a process: signals, kills, a full disk, and what keeps it from starting."""

import resource
import signal
import subprocess

import pytest

from benchmarks import kills
from fabricmon.storage.database import FILE_NAME
from tests.live.test_chaos import Host, faults
from tests.support.daemon import FABRICMON, DaemonProcess
from tests.support.history import error_totals, metric
from tests.support.needs import wait_for

pytestmark = pytest.mark.slow


def watching(host, folder, **config):
    """With its own collector, and no agent that would send anything again."""
    own = {"collectors": {"rdma": {}}, "sysfs_root": str(host.sysfs.root), "host": host.name}
    return DaemonProcess(folder / "daemon", **own | config)


def wait_for_flaps(daemon, count):
    wait_for(lambda: metric(daemon, "fabricmon_port_link_downs_total{") == count, "the flaps")


async def test_kills_at_random_moments_lose_nothing(tmp_path):
    assert "4 kills" in await kills.run(tmp_path, kills=4, seed=1)


def test_sighup_keeps_a_good_config_and_sigterm_flushes(tmp_path):
    host = Host(tmp_path, "gpu-001")
    with watching(host, tmp_path, interval=0.2) as daemon:

        def reload(expected, **config):
            daemon.configure(**config)
            daemon.process.send_signal(signal.SIGHUP)
            wait_for(lambda: expected in daemon.log.read_text(), expected)

        reload("Keeping the old config", interval=-1)
        host.flap()
        wait_for_flaps(daemon, 1)
        # From here it commits every 5 s, and reads more often than that.
        reload("Reloaded", interval=60, collectors={"rdma": {"interval": 0.2}})
        host.flap()
        wait_for_flaps(daemon, 2)
        host.reset()  # so that a new start can't read them again
        assert daemon.stop() == 0
        daemon.start()
        assert error_totals(daemon) == host.expected
    assert "Traceback" not in daemon.log.read_text()


def test_on_a_full_disk_detection_goes_on_and_writing_catches_up(tmp_path):
    host = Host(tmp_path, "gpu-001")
    with watching(host, tmp_path, interval=0.2) as daemon:
        wait_for(lambda: metric(daemon, "fabricmon_port_up{") == 2, "the ports")
        limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
        wait_for(lambda: metric(daemon, "fabricmon_store_up") == 0, "the trouble to show")
        host.flap(3)
        wait_for_flaps(daemon, 3)
        [alert] = wait_for(lambda: faults(daemon), "the alert")
        host.reset()
        host.flap()
        wait_for_flaps(daemon, 4)
        assert "is the disk full?" in daemon.log.read_text()
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)
        wait_for(lambda: error_totals(daemon) == host.expected, "the writing to catch up")
        daemon.kill()
        daemon.start()
        assert [each["id"] for each in faults(daemon)] == [alert["id"]]


def test_what_keeps_the_daemon_from_starting_is_one_clear_line(tmp_path):
    def failure(data_dir):
        command = [FABRICMON, "run", "--listen", "127.0.0.1:0", "--data-dir", data_dir]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
        [line] = ended.stderr.splitlines()
        return f"{ended.returncode} {line}"

    with DaemonProcess(tmp_path) as daemon:
        assert failure(tmp_path / "data").startswith("1 fabricmon: another fabricmon is using")
        daemon.stop()
    assert failure(daemon.log).startswith("2 fabricmon: cannot write to the data folder")
    (tmp_path / "data" / FILE_NAME).write_bytes(b"damaged!" * 1000)
    assert "1 fabricmon: cannot open the database" in failure(tmp_path / "data")
