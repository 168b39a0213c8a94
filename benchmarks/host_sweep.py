"""CPU time for one sweep of an 8-rail host, beside node_exporter's for one scrape of it."""

import asyncio
import http.client
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fabricmon.model.collector import Context
from fabricmon.util.tools import find_tool
from fabricmon_collectors.ethtool import EthtoolCollector, EthtoolSettings
from fabricmon_collectors.rdma import RdmaCollector, RdmaSettings
from tests.support.needs import free_port, wait_for
from tests.support.sysfs import FakeSysfs, unpack_capture

ROUNDS = 5
SWEEPS = 120  # in each round; twenty minutes at the usual interval, so slow reads count too


def scrape(connection: http.client.HTTPConnection) -> bytes:
    try:
        connection.request("GET", "/metrics")
        return connection.getresponse().read()
    except ConnectionError:
        connection.close()
        return b""


def cpu_seconds(pid: int) -> float:
    """Of every thread, to the nanosecond."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


async def compare(root: Path, peer_pid: int, connection: http.client.HTTPConnection) -> bool:
    now = 0.0
    context = Context("host", sysfs_root=root, clock=lambda: now)
    rdma = RdmaCollector(RdmaSettings(), context)
    ethtool = EthtoolCollector(EthtoolSettings(), context)
    values = sum(len(port.values) for port in (await rdma.collect()).readings[0].ports)
    series = wait_for(lambda: scrape(connection), "node_exporter").count(b"\nnode_infiniband_")
    ours, theirs = [], []
    for _ in range(ROUNDS):
        began = time.process_time()
        for _ in range(SWEEPS):
            now += context.interval
            await rdma.collect()
            await ethtool.collect()
        ours.append((time.process_time() - began) / SWEEPS)
        began = cpu_seconds(peer_pid)
        for _ in range(SWEEPS):
            scrape(connection)
        theirs.append((cpu_seconds(peer_pid) - began) / SWEEPS)
    await rdma.close()
    await ethtool.close()
    sweep, peer = statistics.median(ours), statistics.median(theirs)
    print(f"fabricmon      {sweep * 1e3:5.2f} ms of CPU a sweep,  {values} values")
    print(f"node_exporter  {peer * 1e3:5.2f} ms of CPU a scrape, {series} series")
    print(f"ratio          {sweep / peer:5.2f} (target: at most 1)")
    return sweep <= peer


def main() -> int:
    exporter = find_tool("prometheus-node-exporter")
    if exporter is None:
        sys.exit("prometheus-node-exporter is not installed")
    with tempfile.TemporaryDirectory() as folder:
        if os.environ.get("FABRICMON_SHARED"):
            print("The public capture of an H100 host with 8 rails")
            root = unpack_capture("gpud-h100-8rail", folder)
        else:
            print("A made-up host with 8 rails, since FABRICMON_SHARED is not set")
            root = FakeSysfs(Path(folder, "sys"), rails=8).root
        address = f"127.0.0.1:{free_port()}"
        command = [exporter, f"--path.sysfs={root}", f"--web.listen-address={address}"]
        command += ["--collector.disable-defaults", "--collector.infiniband"]
        command += ["--web.disable-exporter-metrics"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as peer:
            try:
                met = asyncio.run(compare(root, peer.pid, http.client.HTTPConnection(address)))
            finally:
                peer.terminate()
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
