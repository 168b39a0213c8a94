"""CPU time of the whole `fabricmon replay` command, beside `json.loads` on the same lines."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.real_width import RealWidth, host_pod
from fabricmon.collect.recorder import RecordingWriter
from tests.support.daemon import FABRICMON

TARGET = 1.5
PEER = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def record(path: Path, ports: int, sweeps: int) -> None:
    """Record real-width RoCE hosts, with a storm in the second half."""
    simulation = RealWidth([host_pod(ports)])
    with RecordingWriter(path) as writer:
        for sweep in range(sweeps):
            if sweep == sweeps // 2:
                simulation.inject("pause_storm")
            writer.write(simulation.step())


def cpu_of(*command: object) -> tuple[float, bytes]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output(list(map(str, command)))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ports", type=int, default=8000)
    parser.add_argument("--sweeps", type=int, default=120)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "recording.jsonl"
        record(path, args.ports, args.sweeps)
        peer, _ = cpu_of(sys.executable, "-c", PEER, path)
        ours, output = cpu_of(FABRICMON, "replay", path, "--format", "json")
        print(f"{args.ports:,} ports, {args.sweeps} sweeps, {path.stat().st_size / 1e6:,.0f} MB")
    assert [alert["kind"] for alert in json.loads(output)["alerts"]] == ["pause_storm"]
    print(f"json.loads {peer:.1f} s, replay {ours:.1f} s: {ours / peer:.2f} times; target {TARGET}")
    return ours > TARGET * peer


if __name__ == "__main__":
    sys.exit(main())
