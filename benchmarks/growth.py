"""How CPU time and peak memory grow from an input of the usual size to one ten times as large.

Each figure is that of the whole command, less that of the same command on a tiny input.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fabricmon.collect.recorder import RecordingWriter
from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
from tests.support.daemon import FABRICMON

TIMES = 10
MAX_GROWTH = 2 * TIMES  # a square would give 100
NOISE_SECONDS, NOISE_MIB = 0.2, 4  # by which two starts of one command differ
RAILS, LEAF_HOSTS, SPINE_PORTS = 8, 32, 64

# A child's peak memory starts at its parent's, so a small process stands between.
METER = """\
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""
PEERS = {
    "PyYAML": "import yaml; yaml.load(file, yaml.CSafeLoader)",
    "csv": "import csv; list(csv.reader(file))",
    "json": "import json; all(map(json.loads, file))",
    "str.split": "[line.split() for line in file]",
}


class Cost(NamedTuple):
    seconds: float
    mib: float


def config(path: Path, targets: int) -> None:
    target = "      - name: leaf-{0}\n        address: 127.0.0.1:{0}\n        community: public\n"
    entries = (target.format(number + 1) for number in range(targets))
    path.write_text("collectors:\n  snmp:\n    targets:\n" + "".join(entries))
    recording(path.with_name("tiny.jsonl"), 1, 1)


def cables(hosts: int) -> Iterator[tuple[str, int, str, int]]:
    """A rail-optimised fabric. Each leaf has as many uplinks as hosts, to 64-port spines."""
    leaves = -(-hosts // LEAF_HOSTS) * RAILS
    for host in range(hosts):
        for rail in range(RAILS):
            leaf, at = host // LEAF_HOSTS * RAILS + rail, host % LEAF_HOSTS
            yield f"gpu-{host} mlx5_{rail}", 1, f"leaf-{leaf}", at + 1
            group, port = divmod((leaf + at) % leaves, SPINE_PORTS)
            yield f"leaf-{leaf}", LEAF_HOSTS + at + 1, f"spine-{group}-{at}", port + 1


def plan(path: Path, hosts: int) -> None:
    rows = ["device_a,port_a,device_b,port_b,speed,label"]
    for number, (near, near_port, far, far_port) in enumerate(cables(hosts)):
        device, _, adapter = near.partition(" ")
        rows.append(f"{device},{adapter or near_port},{far},{far_port},400G,C-{number}")
    path.write_text("\n".join(rows) + "\n")


def dump(path: Path, hosts: int) -> None:
    ports: defaultdict[str, dict[int, tuple[str, int]]] = defaultdict(dict)
    for near, near_port, far, far_port in cables(hosts):
        ports[near][near_port], ports[far][far_port] = (far, far_port), (near, near_port)
    lids = {name: lid for lid, name in enumerate(ports, 1)}
    ids = {name: f'"{"H" if " " in name else "S"}-{lid:016x}"' for name, lid in lids.items()}
    lines = []
    for name, linked in ports.items():
        kind, count = ("Ca", 1) if " " in name else ("Switch", SPINE_PORTS)
        lines += [
            "",
            f"{kind.lower()}guid={lids[name]:#x}",
            f'{kind}\t{count} {ids[name]}\t# "{name}"',
        ]
        for port, (far, far_port) in linked.items():
            lines.append(f'[{port}]\t{ids[far]}[{far_port}]\t# "{far}" lid {lids[far]} 4xNDR')
    path.write_text("\n".join(lines) + "\n")


def dump_and_plan(path: Path, hosts: int) -> None:
    dump(path, hosts)
    plan(path.with_name("plan.csv"), hosts)


def shell_log(path: Path, hosts: int) -> None:
    """`ethtool -S` of each NIC, as `clush` gathers it."""
    names = (
        "rx_prio{}_bytes",
        "tx_prio{}_bytes",
        "rx_prio{}_pause",
        "rx{}_packets",
        "tx{}_packets",
    )
    counters = [f"     {name.format(n)}: 12345" for name in names for n in range(8)]
    with path.open("w") as file:
        for host in range(hosts):
            for rail in range(RAILS):
                lines = [f"# ethtool -S ens{rail}", "NIC statistics:", *counters]
                file.writelines(f"gpu-{host}: {line}\n" for line in lines)


def recording(path: Path, hosts: int, sweeps: int) -> None:
    """With a storm in its second half."""
    pod = Pod("a", hosts=hosts, hosts_per_leaf=LEAF_HOSTS, spines=min(hosts, LEAF_HOSTS))
    simulation = Simulation([pod], view=Visibility(rich=False))
    path.unlink(missing_ok=True)
    with RecordingWriter(path) as writer:
        for sweep in range(sweeps):
            if sweep and sweep == sweeps // 2:
                simulation.inject("pause_storm")
            writer.write(simulation.step())


# What makes the input, its usual size and that size's unit, the command, and the peer.
CASES = {
    "config": (config, 1000, "SNMP targets", "replay tiny.jsonl --config input", "PyYAML"),
    "plan": (plan, 256, "hosts", "plan check input", "csv"),
    "dump": (dump, 256, "hosts", "inspect input", "str.split"),
    "dump and plan": (dump_and_plan, 256, "hosts", "audit input --plan plan.csv", "str.split"),
    "shell log": (shell_log, 32, "hosts", "inspect input --format jsonl", "str.split"),
    "longer recording": (lambda p, n: recording(p, 32, n), 40, "sweeps", "replay input", "json"),
    "wider recording": (lambda p, n: recording(p, n, 12), 96, "hosts", "replay input", "json"),
}


def measure(folder: Path, command: list[str], repeats: int) -> Cost:
    costs = []
    for _ in range(repeats):
        meter = [sys.executable, "-S", "-c", METER, *command]
        done = subprocess.run(meter, cwd=folder, capture_output=True, text=True, check=True)
        status, *cost = map(json.loads, done.stdout.split())
        # An audit may fail its fabric. A refusal would make any input look cheap.
        if status and not (status == 1 and "audit" in command and "Traceback" not in done.stderr):
            sys.exit(f"{' '.join(command)}: {done.stderr}")
        costs.append(cost)
    return Cost(*map(min, zip(*costs, strict=True)))


def run_case(folder: Path, name: str) -> bool:
    """Print a row, and say whether growth is near linear."""
    make, usual, unit, arguments, peer = CASES[name]
    command = [str(FABRICMON), *arguments.split()]
    peer_command = [sys.executable, "-c", f"file = open('input'); {PEERS[peer]}"]
    ours, theirs = [], []
    for size, repeats in ((1, 2), (usual, 2), (usual * TIMES, 1)):
        make(folder / "input", size)
        ours.append(measure(folder, command, repeats))
        theirs.append(measure(folder, peer_command, repeats))
    (small, large), (peer_small, peer_large) = _net(*ours), _net(*theirs)
    linear = large.seconds <= MAX_GROWTH * (small.seconds + NOISE_SECONDS)
    linear &= large.mib <= MAX_GROWTH * (small.mib + NOISE_MIB)
    cells = (
        f"{name}, {usual:,} {unit}",
        f"`{arguments.partition(' input')[0].replace(' tiny.jsonl', '')}`",
        f"{(folder / 'input').stat().st_size / 1e6:,.1f} MB",
        f"{small.seconds:.2f} → {large.seconds:.2f} s",
        f"{small.mib:.0f} → {large.mib:.0f} MiB",
        f"{peer} {peer_small.seconds:.2f} → {peer_large.seconds:.2f} s",
    )
    print(f"| {' | '.join(cells)} |", "" if linear else "WORSE THAN LINEAR", flush=True)
    return linear


def _net(start: Cost, *costs: Cost) -> list[Cost]:
    return [Cost(max(c.seconds - start.seconds, 0), max(c.mib - start.mib, 0)) for c in costs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=CASES)
    names = parser.parse_args().only or CASES
    print("| Input, and its usual size | Command | Ten times that | CPU | Peak memory | Peer |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        verdicts = [run_case(Path(folder), name) for name in names]
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
