"""CPU time of the whole `fabricmon replay` command, beside `json.loads` on the same lines."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from fabricmon.collect.recorder import RecordingWriter
from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
from tests.support.daemon import FABRICMON

TARGET = 3
PEER = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def record(path: Path, hosts: int, sweeps: int) -> int:
    """A RoCE fabric, with a storm in the second half. Return how many ports it has."""
    pod = Pod("a", hosts=hosts, hosts_per_leaf=32, spines=32, job_hosts=64)
    simulation = Simulation([pod], view=Visibility(rich=False))
    with RecordingWriter(path) as writer:
        for sweep in range(sweeps):
            if sweep == sweeps // 2:
                simulation.inject("pause_storm")
            writer.write(simulation.step())
    return simulation.ports


def cpu_of(*command: object) -> tuple[float, bytes]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output(list(map(str, command)))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=3072)
    parser.add_argument("--sweeps", type=int, default=30)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "recording.jsonl"
        ports = record(path, args.hosts, args.sweeps)
        peer, _ = cpu_of(sys.executable, "-c", PEER, path)
        ours, output = cpu_of(FABRICMON, "replay", path, "--format", "json")
        print(f"{ports:,} ports, {args.sweeps} sweeps, {path.stat().st_size / 1e6:,.0f} MB")
    assert [alert["kind"] for alert in json.loads(output)["alerts"]] == ["pause_storm"]
    print(f"json.loads {peer:.1f} s, replay {ours:.1f} s: {ours / peer:.2f} times; target {TARGET}")
    return ours > TARGET * peer


if __name__ == "__main__":
    sys.exit(main())
