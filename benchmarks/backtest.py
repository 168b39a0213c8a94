"""A backtest of a day of 1,024 ports, beside only fetching and parsing every sample of that day.

The past is made up, as node_exporter would have seen it every 30 s, and is served by the real
Prometheus. Making it takes minutes, so `--folder` keeps it for the next run.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fabricmon.util.times import rfc3339
from tests.support.backfill import NODE_EXPORTER, START, write_blocks
from tests.support.daemon import FABRICMON
from tests.support.prometheus import Prometheus

TARGET = 0.5
MAX_MEMORY_GROWTH = 1.2  # from half of the window to all of it
HOSTS, NICS, INTERVAL, BLOCK, DAY = 128, 8, 30, 6 * 3600, 86400
LINE_RATE = 50e9  # bytes a second
FAULTS = {  # by host and NIC: the alert that it should raise, and its first and last hour
    (5, 2): ("link_flap", 3.1, 3.4),
    (40, 7): ("link_errors", 8.5, 9.5),
    (77, 0): ("link_down", 14.2, 14.9),
    (101, 4): ("link_degraded", 19.7, 20.5),
}
REBOOT = 60, 11.0  # a host and an hour
# An hour at a time, with no compression and no garbage collection. The target is set against
# `json`. The typed decoder shows the least that reading every sample can cost.
PEER = """
import gc, httpx, json, msgspec, sys
class Result(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, float]]
class Data(msgspec.Struct):
    result: list[Result]
class Answer(msgspec.Struct):
    data: Data
def with_json(body):
    found = json.loads(body)["data"]["result"]
    return [[(time, float(value)) for time, value in each["values"]] for each in found]
def with_msgspec(body):
    found = msgspec.json.decode(body, type=Answer, strict=False).data.result
    return [each.values for each in found]
gc.disable()
parse, url, start, end = globals()[sys.argv[1]], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
http = httpx.Client(trust_env=False, timeout=600, headers={"Accept-Encoding": "identity"})
samples = 0
for at in range(start + 3600, end + 1, 3600):
    asked = {"query": '{__name__=~"node_.+"}[3599s999ms]', "time": at}
    samples += sum(map(len, parse(http.get(url + "/api/v1/query", params=asked).content)))
print(samples)
"""


def port_series(host: int, nic: int, hours: np.ndarray) -> dict[str, np.ndarray]:
    """One port's day. Jobs of 16 hosts come and go, and every busy link waits a little."""
    job, own = np.random.default_rng(host // 16), np.random.default_rng((host, nic))
    load = job.choice([0, 0.3, 0.5, 0.7], 16)[(hours / 1.5).astype(int)]
    load = load * job.uniform(0.8, 1.2, len(hours)) * own.uniform(0.98, 1.02, len(hours))
    kind, first, last = FAULTS.get((host, nic), ("", 0, 0))
    faulty = (hours >= first) & (hours < last)
    down, slow = faulty & (kind == "link_down"), faulty & (kind == "link_degraded")
    sent = load * ~down * np.where(slow, 0.5, 1) * LINE_RATE * INTERVAL
    rises = dict.fromkeys(NODE_EXPORTER, np.zeros(len(hours)))
    rises |= dict.fromkeys(("rx_bytes", "tx_bytes"), sent // 4 * 4)
    rises |= dict.fromkeys(("rx_packets", "tx_packets"), sent // 4096)
    rises["xmit_wait_ticks"] = sent / 8 * own.uniform(0, 0.004, len(hours))
    rises["symbol_errors"] = faulty * (kind == "link_errors") * own.poisson(40, len(hours))
    flaps = faulty & (kind == "link_flap") & (np.arange(len(hours)) % 4 == 0)
    rises["link_downs"] = flaps | (down & ~np.roll(down, 1))
    series = {}
    for signal, rise in rises.items():
        counts = np.cumsum(rise.astype(np.int64))
        if host == REBOOT[0]:
            counts -= (hours >= REBOOT[1]) * counts[hours < REBOOT[1]][-1]
        series[NODE_EXPORTER[signal]] = counts
    rate = np.where(slow, LINE_RATE / 2, LINE_RATE).astype(np.int64)
    return series | {"state_id": np.where(down, 1, 4), "rate_bytes_per_second": rate}


def openmetrics(first: int, last: int) -> Iterator[str]:
    """The samples between two seconds of the day."""
    for host in range(HOSTS):
        seconds = np.arange(0, DAY, INTERVAL) + 0.1 + host * INTERVAL / (HOSTS + 1)
        hours, off = seconds / 3600, (host == REBOOT[0]) * 300
        rebooted = seconds - REBOOT[1] * 3600
        kept = (seconds >= first) & (seconds < last) & ~((rebooted >= 0) & (rebooted < off))
        stamps = [f" {START + second:.3f}\n" for second in seconds[kept]]
        target = f'instance="gpu-{host:03}:9100",job="node"'
        booted = np.where((rebooted >= 0) & (off > 0), REBOOT[1] * 3600 + 200, -DAY) + int(START)
        series = {f"node_boot_time_seconds{{{target}}} ": booted}
        for nic in range(NICS):
            labels = f'{{device="mlx5_{nic}",port="1",{target}}} '
            own = port_series(host, nic, hours)
            series |= {f"node_infiniband_{name}{labels}": values for name, values in own.items()}
        for name, values in series.items():
            if np.ptp(values := values[kept]):
                pairs = zip(values.tolist(), stamps, strict=True)
                yield "".join([f"{name}{value}{stamp}" for value, stamp in pairs])
            else:
                yield f"{name}{values[0]}".join(["", *stamps])
    yield "# EOF\n"


def measure(server: Prometheus, *command: object) -> tuple[float, float, float, float, bytes]:
    """Return a command's wall time, its CPU, the server's CPU, its peak MiB, and its output."""

    def server_cpu() -> float:
        fields = Path(f"/proc/{server.process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    began, before = time.monotonic(), server_cpu()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    cpu = usage.ru_utime + usage.ru_stime
    return time.monotonic() - began, cpu, server_cpu() - before, usage.ru_maxrss / 1024, output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch)
        if not (folder / "prometheus").exists():
            folder.mkdir(exist_ok=True)
            for first in range(0, DAY, BLOCK):
                write_blocks(openmetrics(first, first + BLOCK), folder)
        flags = "--storage.tsdb.retention.time=10y", "--storage.tsdb.max-block-duration=2h"
        with Prometheus(folder, flags=flags) as server:
            url, start = f"http://{server.address}", int(START)
            ours = FABRICMON, "backtest", "--prometheus", url, "--from", rfc3339(start), "--to"
            half = measure(server, *ours, rfc3339(start + DAY / 2), "--step", "30m")
            day = measure(server, *ours, rfc3339(start + DAY), "--format", "json")
            peer, typed = (
                measure(server, sys.executable, "-c", PEER, parse, url, start, start + DAY)
                for parse in ("with_json", "with_msgspec")
            )
    alerts = [each for each in json.loads(day[4])["alerts"] if each["severity"] != "info"]
    found = sorted((a["culprit"]["device"], a["culprit"]["port"], a["kind"]) for a in alerts)
    assert found == [(f"gpu-{h:03}", f"mlx5_{n}/1", f[0]) for (h, n), f in FAULTS.items()], found
    print(f"{HOSTS * NICS:,} ports, {int(peer[4]):,} samples, {len(found)} faults found")
    runs = {"half a day": half, "day": day, "json": peer, "msgspec": typed}
    for name, (wall, cpu, served, memory, _) in runs.items():
        print(f"{name}: {wall:.1f} s; CPU {cpu:.1f} s, server {served:.1f} s; {memory:.0f} MiB")
    shares = day[0] / peer[0], (day[1] + day[2]) / (peer[1] + peer[2])
    print("{:.2f} of the peer's time, {:.2f} of its CPU; target {}".format(*shares, TARGET))
    return max(shares) > TARGET or day[3] > MAX_MEMORY_GROWTH * half[3]


if __name__ == "__main__":
    sys.exit(main())
