"""A pause storm, played through the SNMP agents of three vendors to a running daemon.

    gpu-1 ─┐                                  ┌─ gpu-3
           ├─ leaf-1 ─── spine ─── leaf-2 ────┤
    gpu-2 ─┘  (Arista)  (SONiC)   (Cumulus)   └─ gpu-4

The hosts run no agent, and none of the switches counts pause time.
"""

import time

import pytest

from tests.support.daemon import DaemonProcess
from tests.support.needs import wait_for
from tests.support.snmp_agent import TICKS, Agent, Agents
from tests.support.snmp_switch import ARISTA_PFC, CISCO_PFC, CUMULUS_PFC, IFX, SYSTEM, SwitchMib

pytestmark = pytest.mark.slow

SWITCHES = {
    "leaf-1": ("arista", ["Ethernet1/1", "Ethernet2/1", "Ethernet33/1"]),
    "leaf-2": ("cumulus", ["swp1", "swp2", "swp33"]),
    "spine": ("sonic", ["etp1", "etp2"]),
}
GPU_1, GPU_2, GPU_3, GPU_4 = ((f"gpu-{number}", "ens1f0np0") for number in range(1, 5))
CABLES = [
    (GPU_1, ("leaf-1", "Ethernet1/1")),
    (GPU_2, ("leaf-1", "Ethernet2/1")),
    (GPU_3, ("leaf-2", "swp1")),
    (GPU_4, ("leaf-2", "swp2")),
    (("leaf-1", "Ethernet33/1"), ("spine", "etp1")),
    (("leaf-2", "swp33"), ("spine", "etp2")),
]
FAR_END = dict(CABLES) | {far: near for near, far in CABLES}
# For each stuck NIC, the ports that come to pause their peers.
PAUSING = {
    GPU_2: [
        ("leaf-1", "Ethernet1/1"),
        ("leaf-1", "Ethernet33/1"),
        ("spine", "etp2"),
        ("leaf-2", "swp1"),
        ("leaf-2", "swp2"),
    ],
    GPU_3: [
        ("leaf-2", "swp2"),
        ("leaf-2", "swp33"),
        ("spine", "etp1"),
        ("leaf-1", "Ethernet1/1"),
        ("leaf-1", "Ethernet2/1"),
    ],
}
PFC_COLUMNS = {  # received and sent, on priority 3
    "arista": (ARISTA_PFC + ".4.{}.3", ARISTA_PFC + ".3.{}.3"),
    "sonic": (CISCO_PFC + ".3.{}.3", CISCO_PFC + ".2.{}.3"),
    "cumulus": (CUMULUS_PFC + ".10.{}", CUMULUS_PFC + ".11.{}"),
}
BUSY_BYTES = 0.6 * 400e9 / 8
CALM_FRAMES, STORM_FRAMES = 40, 24_000  # a second; half as many hold a 400G link paused


class Fabric:
    """Each counter rises at one rate until the storm, and at another from then on."""

    def __init__(self, source):
        self._pausing = {source, *PAUSING[source]}
        self._started = time.monotonic()
        self.storm_began = None

    def mib(self, switch):
        vendor, ports = SWITCHES[switch]
        mib = SwitchMib(vendor, f"{switch}.example.net", ports)
        mib.set(f"{SYSTEM}.3.0", TICKS, self._counter(100, 100))
        for index, port in enumerate(ports, 1):
            device, far_port = FAR_END[switch, port]
            if device in SWITCHES:
                mib.neighbour(f"0.{index}.1", f"{device}.example.net", far_port)
            else:
                mac = bytes([2, 0, 0, 0, 0, int(device[-1])])
                mib.neighbour(f"0.{index}.1", device, mac, far_port, (0x39, 0x01), chassis=mac)
            pauses, is_paused = (
                end in self._pausing for end in ((switch, port), (device, far_port))
            )
            received, sent = (column.format(index) for column in PFC_COLUMNS[vendor])
            for frames, traffic, held in ((sent, 6, pauses), (received, 10, is_paused)):
                mib.counter(frames, self._counter(CALM_FRAMES, STORM_FRAMES if held else 0))
                mib.counter(
                    f"{IFX}.{traffic}.{index}", self._counter(BUSY_BYTES, 0 if held else 1e6)
                )
        return mib

    def _counter(self, calm_rate, storm_rate):
        def read():
            now = time.monotonic()
            began = min(self.storm_began or now, now)
            return 100_000 + int((began - self._started) * calm_rate + (now - began) * storm_rate)

        return read


def wait_for_polls(agent, count):
    agent.requests.clear()
    wait_for(lambda: agent.asked_for(f"{IFX}.19") >= count, f"{count} polls")


@pytest.mark.parametrize("source", PAUSING, ids=lambda source: source[0])
def test_a_storm_ends_as_one_alert_that_names_its_source(tmp_path, source):
    fabric = Fabric(source)
    with Agents() as agents:
        switches = {name: agents.add(Agent(fabric.mib(name))) for name in SWITCHES}
        targets = [
            {"name": name, "address": agent.address, "community": "public"}
            for name, agent in switches.items()
        ]
        with DaemonProcess(
            tmp_path, interval=1, collectors={"snmp": {"targets": targets}}
        ) as daemon:
            wait_for_polls(switches["spine"], 4)
            assert daemon.alerts() == []
            fabric.storm_began = time.monotonic()
            wait_for(daemon.alerts, "an alert")
            wait_for_polls(switches["spine"], 5)
            (alert,) = daemon.alerts()
    assert (alert["kind"], alert["severity"], alert["state"]) == (
        "pause_storm",
        "critical",
        "firing",
    )
    ends = {(alert[end]["device"], alert[end]["port"]) for end in ("culprit", "far_end")}
    assert ends == {source, FAR_END[source]}
    assert " ".join(source) + " has stopped receiving" in alert["summary"]
    victims = {(port["device"], port["port"]) for port in alert["affected"]}
    assert victims == {FAR_END[port] for port in PAUSING[source]}
