"""Faults in the real ibsim, under the real opensm, as a running daemon reports them.

Each fault has a fabric and a daemon of its own. They run side by side, since most of their time
is spent waiting to see that no second alert follows.
"""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.daemon import DaemonProcess
from tests.support.ibsim import Simulator, rail_fabric
from tests.support.needs import need_tool, wait_for

pytestmark = pytest.mark.slow

WATCHER = "gpu3 mlx5_0"  # the manager runs on gpu0
AFTERMATH_SECONDS = 20  # time for a silent port to go stale, and for every rule to run again
CONFIG = {
    "interval": 1,
    "collectors": {"ib_fabric": {}},
    "rules": {
        "link_down": {"down_for": 8},
        "device_down": {"down_for": 8},
        "link_degraded": {"degraded_for": 2},
        "subnet": {"masterless_for": 4},
    },
}
STARTING = threading.Lock()  # nine at once would starve each other on a small machine
HOST_LINK = {("leaf1", "3"), ("gpu2", "mlx5_1/1")}


def wait_for_sweeps(daemon, count):
    """On a busy machine a sweep may take many intervals."""
    pattern = r'last_success_timestamp_seconds{collector="ib_fabric"} ([1-9]\S*)'
    ends = set()

    def enough():
        ends.update(re.findall(pattern, daemon.request("GET", "/metrics").text))
        time.sleep(0.4)
        return len(ends) > count

    wait_for(enough, f"{count} sweeps", 120)


def rising_errors(sim, daemon):
    for _ in range(4):
        sim.raise_counter("leaf1", 3, "SymbolErrorCounter", 50)
        wait_for_sweeps(daemon, 1)


def flap(sim, daemon):
    for _ in range(3):
        sim.pull("leaf1", 3)
        sim.flap("leaf1", 3)
        wait_for_sweeps(daemon, 1)
        sim.plug("leaf1", 3)
        wait_for_sweeps(daemon, 1)


# The fault, the alert's kind, and who may be named as its culprit.
FAULTS = {
    "pulled host cable": (lambda sim, _: sim.pull("leaf1", 3), "link_down", HOST_LINK),
    "pulled uplink": (
        lambda sim, _: sim.pull("leaf1", 5),
        "link_down",
        {("leaf1", "5"), ("spine0", "2")},
    ),
    "rising errors": (rising_errors, "link_errors", {("leaf1", "3")}),
    "flap": (flap, "link_flap", HOST_LINK),
    "2X link": (None, "link_degraded", HOST_LINK),
    "dead leaf": (lambda sim, _: sim.kill_switch("leaf1"), "device_down", {("leaf1", None)}),
    "dead spine": (lambda sim, _: sim.kill_switch("spine0"), "device_down", {("spine0", None)}),
    "silent leaf": (lambda sim, _: sim.silence("leaf1"), "device_down", {("leaf1", None)}),
    "stopped manager": (lambda sim, _: sim.stop_manager(), "subnet_manager", {("gpu0", None)}),
}


def alerts_after(fault, folder):
    net = rail_fabric(hosts=4, rails=4)
    if fault is None:  # ibsim cannot narrow a link that is up
        net.set_rate("leaf1", 3, "2xHDR")
    with Simulator(folder, net) as sim:
        # A client of the simulator leaves files in its working directory.
        options = {"prefix": ["env", "--chdir", folder], "env": sim.env(WATCHER)}
        with ExitStack() as stack:
            with STARTING:
                daemon = stack.enter_context(DaemonProcess(folder, **options, **CONFIG))
            wait_for_sweeps(daemon, 2)
            if fault:
                assert daemon.alerts() == []
                fault(sim, daemon)
            wait_for(daemon.alerts, "an alert", 120)
            time.sleep(AFTERMATH_SECONDS)
            return daemon.alerts()


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    need_tool("ibsim")
    chosen = [
        item.callspec.params["name"]
        for item in request.session.items
        if item.module is request.module
    ]
    with ThreadPoolExecutor(len(chosen)) as pool:
        yield {
            name: pool.submit(alerts_after, FAULTS[name][0], tmp_path_factory.mktemp("fabric"))
            for name in chosen
        }


@pytest.mark.parametrize("name", FAULTS)
def test_one_fault_is_one_right_alert(outcomes, name):
    _, kind, culprits = FAULTS[name]
    alerts = outcomes[name].result()
    assert [(alert["kind"], alert["state"]) for alert in alerts] == [(kind, "firing")], [
        alert["summary"] for alert in alerts
    ]
    assert (alerts[0]["culprit"]["device"], alerts[0]["culprit"]["port"]) in culprits
