"""An agent's memory and CPU on an 8-rail host, publishing included, beside node_exporter's.

All run at once and at the usual interval, since work done seldom finds the caches cold.
"""

import http.client
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.host_sweep import cpu_seconds, scrape
from tests.support.agents import AgentProcess, BareHub
from tests.support.mosquitto import Mosquitto
from tests.support.needs import free_port, need_tool, wait_for
from tests.support.sysfs import FakeSysfs, unpack_capture
from tests.support.tls import Authority

INTERVAL = 10
SWEEPS = 18
CPU_TARGET, MEMORY_TARGET_MIB = 0.75, 50


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def start_agents(stack: ExitStack, folder: Path, root: Path) -> dict[str, tuple[int, BareHub]]:
    authority = Authority(folder)
    trust = {"ca_file": str(authority.cert)}
    mqtt = {"url": stack.enter_context(Mosquitto(folder, authority=authority)).url} | trust
    mqtt_hub = stack.enter_context(BareHub(mqtt))
    https_hub = stack.enter_context(BareHub(tokens={"t": {}}, identity=authority.server()))
    https = {"url": https_hub.url, "token": "t"} | trust
    collectors: dict[str, object] = {"rdma": {}, "ethtool": {}, "optics": {}}
    config = {"interval": INTERVAL, "sysfs_root": str(root), "collectors": collectors}
    over_mqtt = stack.enter_context(AgentProcess(folder, "a", mqtt=mqtt, **config))
    over_https = stack.enter_context(AgentProcess(folder, "b", hub=https, **config))
    wait_for(lambda: mqtt_hub.readings and https_hub.readings, "the first sweeps")
    return {
        "agent, MQTT with TLS": (over_mqtt.process.pid, mqtt_hub),
        "agent, HTTPS": (over_https.process.pid, https_hub),
    }


def compare(stack: ExitStack, folder: Path, root: Path) -> bool:
    address = f"127.0.0.1:{free_port()}"
    command = [need_tool("prometheus-node-exporter"), f"--path.sysfs={root}"]
    command += [f"--web.listen-address={address}", "--web.disable-exporter-metrics"]
    command += ["--collector.disable-defaults", "--collector.infiniband"]
    peer = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    stack.callback(peer.terminate)
    prometheus = http.client.HTTPConnection(address)
    wait_for(lambda: scrape(prometheus), "node_exporter")
    agents = start_agents(stack, folder, root)
    pids = {name: pid for name, (pid, _) in agents.items()} | {"node_exporter": peer.pid}

    time.sleep(INTERVAL / 2)  # so that the count begins and ends between two sweeps
    began = {name: cpu_seconds(pid) for name, pid in pids.items()}
    for _ in range(SWEEPS):
        scrape(prometheus)
        time.sleep(INTERVAL)
    cpu = {name: (cpu_seconds(pid) - began[name]) / SWEEPS for name, pid in pids.items()}

    for _, hub in agents.values():
        assert sum(reading.source == "rdma" for reading in hub.readings) > SWEEPS
    ratios = {name: seconds / cpu["node_exporter"] for name, seconds in cpu.items()}
    for name, pid in pids.items():
        figures = f"{cpu[name] * 1e3:5.2f} ms of CPU a sweep, ratio {ratios[name]:4.2f}"
        print(f"{name:21} {figures}, peak {peak_mib(pid):4.1f} MiB")
    print(f"Targets: a ratio of at most {CPU_TARGET}, and at most {MEMORY_TARGET_MIB} MiB")
    return all(
        ratios[name] <= CPU_TARGET and peak_mib(pids[name]) <= MEMORY_TARGET_MIB for name in agents
    )


def main() -> int:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        captured = bool(os.environ.get("FABRICMON_SHARED"))
        print("The public H100 capture" if captured else "A made-up host", "with 8 rails")
        root = unpack_capture("gpud-h100-8rail", folder) if captured else FakeSysfs(folder).root
        return 0 if compare(stack, folder, root) else 1


if __name__ == "__main__":
    sys.exit(main())
