"""An hour of the live daemon, under scrapes, API calls, reloads and notifications, to show leaks.

One daemon runs the host collectors on the 8-rail capture; another runs the demo, with faults that
come and go. Both tell the real Alertmanager.
"""

import argparse
import random
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from fabricmon.features.demo.simulator import FAULTS
from tests.support.alertmanager import Alertmanager
from tests.support.daemon import DaemonProcess
from tests.support.sysfs import unpack_capture

ROUTES = ("/", "/api/v1/alerts", "/api/v1/fabrics", "/api/v1/reports/errors", "/api/v1/drain")
ROUND_SECONDS = 10


def held(daemon: DaemonProcess) -> dict[str, float]:
    process = Path(f"/proc/{daemon.process.pid}")
    families = text_string_to_metric_families(daemon.request("GET", "/metrics").text)
    return {
        "descriptors": len(list((process / "fd").iterdir())),
        "threads": len(list((process / "task").iterdir())),
        "tasks": next(f.samples[0].value for f in families if f.name == "fabricmon_tasks"),
        "MiB": int((process / "statm").read_text().split()[1]) * 4096 / 2**20,
    }


def exercise(daemon: DaemonProcess, turn: int) -> None:
    for route in ROUTES:
        daemon.request("GET", route).raise_for_status()
    if turn % 12 == 11:  # a new interval restarts the collectors
        daemon.configure(interval=5 + turn // 12 % 2)
        daemon.process.send_signal(signal.SIGHUP)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    rounds, chance = parser.parse_args().minutes * 60 // ROUND_SECONDS, random.Random(1)
    with tempfile.TemporaryDirectory() as scratch, Alertmanager(Path(scratch) / "am") as manager:
        folder, notify = Path(scratch), {"alertmanager": [{"url": manager.url}]}
        sysfs = str(unpack_capture("gpud-h100-8rail", folder))
        with (
            DaemonProcess(
                folder / "host", collectors=None, sysfs_root=sysfs, notify=notify
            ) as host,
            DaemonProcess(folder / "demo", "demo", notify=notify) as demo,
        ):
            samples, start = {host: [], demo: []}, time.monotonic()
            for turn in range(rounds):
                if turn % 12 == 0:
                    fault = {"name": chance.choice(list(FAULTS)), "duration": 300}
                    demo.request("POST", "/api/v1/demo/faults", json=fault)
                for daemon, seen in samples.items():
                    seen.append(held(daemon))
                    exercise(daemon, turn)
                time.sleep(max(0, start + (turn + 1) * ROUND_SECONDS - time.monotonic()))
            print(f"The demo raised {len(demo.alerts(limit=1000))} alerts")
    leaked = False
    for daemon, seen in samples.items():
        for what in seen[0]:
            sixths = [seen[n * rounds // 6 : (n + 1) * rounds // 6] for n in range(6)]
            medians = [statistics.median(each[what] for each in part) for part in sixths]
            print(f"{daemon.folder.name} {what}, in each sixth:", *(f"{m:.0f}" for m in medians))
            leaked |= medians[-1] > 1.1 * medians[1] + 2
    return leaked


if __name__ == "__main__":
    sys.exit(main())
