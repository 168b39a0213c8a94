"""The commands, against the demo as a real process."""

import json
import signal
import subprocess
import sys

import pytest

from tests.features.audit.logs import nccl
from tests.support.daemon import FABRICMON, DaemonProcess

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with DaemonProcess(tmp_path_factory.mktemp("demo"), "demo") as process:
        yield process


def run(daemon, name, *args):
    line = [FABRICMON, name, "--url", daemon.url, *args]
    return subprocess.run(line, capture_output=True, text=True, timeout=240)


def test_it_wraps_a_benchmark_and_audits_its_output(daemon):
    script = f"print({nccl(190)!r}); raise SystemExit(3)"
    done = run(daemon, "burn-in", "--format", "json", "--", sys.executable, "-c", script)
    report = json.loads(done.stdout)
    assert "190.00 GB/s" in report["checks"][-1]["summary"]
    assert all(
        told in done.stderr for told in ("busbw", "ports under load", "failed with status 3")
    )
    assert done.returncode == 1


def test_ctrl_c_ends_it_with_a_report_that_stays(daemon):
    line = [FABRICMON, "burn-in", "--url", daemon.url, "--name", "Night run", "--format", "json"]
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        id = process.stderr.readline().split()[1]
        assert "ports under load" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        report = json.loads(process.communicate(timeout=240)[0])
    assert report["title"] == "Night run"
    assert json.loads(run(daemon, "burn-in", "--end", id, "--format", "json").stdout) == report
    assert id in run(daemon, "burn-in", "--list").stdout


def test_the_daemon_against_its_own_saved_cabling(daemon, tmp_path):
    plan = tmp_path / "plan.csv"
    subprocess.run([FABRICMON, "plan", "save", "--url", daemon.url, "-o", plan], check=True)
    report = json.loads(run(daemon, "audit", "--plan", plan, "--format", "json").stdout)
    assert "planned links: 0 miswired" in report["checks"][1]["summary"]
