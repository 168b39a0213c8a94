"""The real ibsim and opensm on a generated topology, with the faults that tests need.

with Simulator(folder, rail_fabric()) as sim:
    subprocess.run(["ibnetdiscover"], env=sim.env(), cwd=sim.folder)
    sim.pull("leaf0", 1)
"""

import os
import re
import subprocess
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.needs import missing, need_tool, wait_for


@dataclass
class Net:
    """A topology. Nodes have ids, which the simulator's commands use, and descriptions."""

    nodes: dict = field(default_factory=dict)  # id: (kind, port count, description, GUID)
    links: dict = field(default_factory=dict)  # (id, port): (far id, far port, rate)
    first_guid: int = 0x1000

    def add(self, kind, name, ports, description=None):
        self.nodes[name] = (
            kind,
            ports,
            description or name,
            self.first_guid + 0x1000 * len(self.nodes),
        )

    def link(self, near, near_port, far, far_port, rate="4xHDR"):
        self.links[near, near_port] = (far, far_port, rate)
        self.links[far, far_port] = (near, near_port, rate)

    def set_rate(self, name, port, rate):
        """`2xHDR` is a link that came up with half of its lanes."""
        self.link(name, port, *self.links[name, port][:2], rate)

    def guid(self, name, port=1):
        """As readings give it: a switch's GUID, or an adapter port's own."""
        kind, _, _, guid = self.nodes[name]
        return f"0x{guid + (0 if kind == 'Switch' else port):016x}"

    def text(self):
        lines = []
        for name, (kind, ports, description, guid) in self.nodes.items():
            lines += [
                f"{kind.lower()}guid={guid:#x}",
                f'{kind}\t{ports} "{name}"\t# "{description}"',
            ]
            for port in range(1, ports + 1):
                if link := self.links.get((name, port)):
                    own = "" if kind == "Switch" else "lid 0 lmc 0 "
                    lines.append(f'[{port}]\t"{link[0]}"[{link[1]}]\t# {own}"x" lid 0 {link[2]}')
            lines.append("")
        return "\n".join(lines)


def rail_fabric(hosts=4, rails=2, spines=2, units=1, uplinks=1, spare_ports=1):
    """Adapter `gpu1 mlx5_0` is on `leaf0` port 2. A leaf's uplinks follow its hosts' ports."""
    net = Net()
    leaves = units * rails
    for host in range(units * hosts):
        for rail in range(rails):
            net.add("Ca", f"gpu{host} mlx5_{rail}", 1)
            net.link(
                f"gpu{host} mlx5_{rail}", 1, f"leaf{host // hosts * rails + rail}", host % hosts + 1
            )
    for leaf in range(leaves):
        ports = hosts + spines * uplinks + spare_ports
        net.add("Switch", f"leaf{leaf}", ports, f"MF0;leaf{leaf}:MQM8700/U1")
        for index in range(spines * uplinks):
            far_port = leaf * uplinks + index % uplinks + 1
            net.link(f"leaf{leaf}", hosts + index + 1, f"spine{index // uplinks}", far_port)
    for spine in range(spines):
        net.add("Switch", f"spine{spine}", leaves * uplinks, f"MF0;spine{spine}:MQM8700/U1")
    return net


class Simulator:
    """`net` is a Net or ibnetdiscover's output. Clients attach at its first node by default."""

    def __init__(self, folder, net, manager=True):
        self.folder = Path(folder)
        self.net = net
        self._with_manager = manager
        self._socket_name = f"fm{uuid.uuid4().hex[:12]}"  # keeps simulators apart
        self._managers = {}
        self._process = None
        self._counters = {}
        libraries = sorted(Path("/usr/lib").glob("*/umad2sim/libumad2sim.so"))
        self._preload = str(libraries[0]) if libraries else missing("libumad2sim is not installed")

    def __enter__(self):
        try:
            self._start()
            if self._with_manager:
                self.start_manager()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in (*self._managers.values(), self._process):
            if process:
                process.kill()
                process.communicate()

    def _start(self):
        need_tool("ibnetdiscover")
        text = self.net if isinstance(self.net, str) else self.net.text()
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "fabric.net").write_text(text)
        ports = [int(count) for count in re.findall(r"^(?:Switch|Ca)\s+(\d+)", text, re.MULTILINE)]
        room = ["-N", len(ports) + 16, "-S", text.count("Switch") + 16]
        room += ["-P", sum(ports) + len(ports) + 64]
        with (self.folder / "ibsim.log").open("w") as log:
            self._process = subprocess.Popen(
                [need_tool("ibsim"), *map(str, room), "-s", "fabric.net"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                cwd=self.folder,
                env=os.environ | {"IBSIM_SOCKNAME": self._socket_name},
            )
        wait_for(lambda: self._prompts() > 0, "ibsim to start")

    def _prompts(self):
        log = (self.folder / "ibsim.log").read_text(errors="replace")
        assert self._process.poll() is None, f"ibsim ended: {log[-500:]}"
        return log.count("sim> ")

    def variables(self, node=None):
        """Return a client's environment. A client leaves `sys-PID` in its working directory."""
        variables = {"LD_PRELOAD": self._preload, "IBSIM_SOCKNAME": self._socket_name}
        return variables | ({"SIM_HOST": node} if node else {})

    def env(self, node=None):
        return os.environ | self.variables(node)

    def attach(self, monkeypatch, node=None):
        """Make clients of the processes that this test starts."""
        monkeypatch.chdir(self.folder)
        for name, value in self.variables(node).items():
            monkeypatch.setenv(name, value)

    def run(self, tool, *arguments):
        command = [need_tool(tool), *map(str, arguments)]
        return subprocess.run(
            command, env=self.env(), cwd=self.folder, capture_output=True, text=True, timeout=120
        ).stdout

    def start_manager(self, node=None, priority=0, until="SUBNET UP"):
        """A second manager waits `until="STANDBY"`, and takes over within seconds."""
        home = self.folder / f"opensm-{uuid.uuid4().hex[:6]}"
        home.mkdir()
        (home / "conf").write_text("sminfo_polling_timeout 500\npolling_retry_number 2\n")
        log = home / "log"
        options = ["-F", home / "conf", "-f", log, "-d2", "-s", "10", "-p", str(priority)]
        self._managers[node] = subprocess.Popen(
            [need_tool("opensm"), *options],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=self.folder,
            env=self.env(node) | {"OSM_CACHE_DIR": str(home), "OSM_TMP_DIR": str(home)},
        )
        wait_for(lambda: log.exists() and until in log.read_text(), f"opensm: {until}", 280)

    def stop_manager(self, node=None):
        process = self._managers.pop(node)
        process.kill()
        process.wait()

    def command(self, line):
        """Type at the simulator's console, and wait until it has acted."""
        before = self._prompts()
        self._process.stdin.write(f"{line}\n".encode())
        self._process.stdin.flush()
        wait_for(lambda: self._prompts() > before, f"ibsim to take {line}")

    def set_counter(self, node, port, name, value, attribute="PortCounters"):
        self.command(f'PerformanceSet "{node}"[{port}] {attribute}.{name}={value}')

    def raise_counter(self, node, port, name, by=1):
        key = (node, port, name)
        self._counters[key] = self._counters.get(key, 0) + by
        self.set_counter(node, port, name, self._counters[key])

    def pull(self, node, port):
        """Pull a cable. ibsim counts no link down, just like a port whose counter is saturated."""
        self.command(f'Unlink "{node}"[{port}]')

    def plug(self, node, port):
        self.command(f'ReLink "{node}"[{port}]')

    def flap(self, node, port):
        """Add to the link-down count at both ends, like a flap between two sweeps."""
        for end in ((node, port), self.net.links[node, port][:2]):
            self.raise_counter(*end, "LinkDownedCounter")

    def kill_switch(self, node):
        """Take down all links of a node, as if it lost power."""
        self.command(f'Unlink "{node}"')

    def revive_switch(self, node):
        self.command(f'ReLink "{node}"')

    def silence(self, node, percent=100):
        """Make a node drop management datagrams while its links stay up. 0 ends that."""
        self.command(f'Error "{node}" {percent}')
