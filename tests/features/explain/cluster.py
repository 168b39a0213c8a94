"""Eight hosts with two rails, in two pods of two leaves under two spines, with steady traffic.

The job has gpu-1, gpu-2, gpu-5 and gpu-6, so it crosses the spines. gpu-9 has a leaf of its own.
"""

import copy
from collections import defaultdict

from fabricmon.model.reading import Peer, PortReading, Reading
from tests.features.reports.rig import at
from tests.support.daemon import START

JOB = ("gpu-1", "gpu-2", "gpu-5", "gpu-6")
HOSTS = "gpu-[1-2,5-6]"
COUNTERS = ("tx_bytes", "rx_bytes", "link_downs", "crc_errors", "tx_discards", "ack_timeouts")
INTERVAL, RATE = 15, 1e10  # bytes a second on each of the job's NICs


class Cluster:
    def __init__(self):
        self.time, self.ports, self.quiet = 0, {}, set()
        self.polls = {}  # the interval and phase of each device that is read less often
        self.hidden = set()  # the counters and facts that no reading has
        self.boots, self.readings = defaultdict(int), []
        self.pace = dict.fromkeys(JOB, 1.0)  # of each host, as a share of `RATE`
        for number in range(1, 10):
            for rail in (0, 1):
                leaf = f"leaf-{(number - 1) // 4 * 2 + rail + 1}"
                self._cable((f"gpu-{number}", f"mlx5_{rail}/1"), (leaf, f"swp{number}"))
                self.ports[f"gpu-{number}", f"mlx5_{rail}/1"]["rail"] = rail
        for leaf in range(1, 7):
            for spine in (1, 2):
                self._cable((f"leaf-{leaf}", f"swp2{spine}"), (f"spine-{spine}", f"swp{leaf}"))

    def _cable(self, *ends):
        for near, (device, port) in (ends, ends[::-1]):
            values = dict.fromkeys(COUNTERS, 5) | {
                "pfc_rx_seconds": {3: 0},
                "pfc_tx_seconds": {3: 0},
            }
            self.ports[near] = {"state": "up", "speed_bps": 4e11, "values": values}
            self.ports[near] |= {"link_layer": "ethernet", "peer": Peer(device=device, port=port)}

    def far(self, end):
        peer = self.ports[end]["peer"]
        return peer.device, peer.port

    def add(self, end, **amounts):
        for name, amount in amounts.items():
            self.ports[end]["values"][name] += amount

    def pause(self, end, seconds):
        """The port pauses its peer."""
        self.ports[end]["values"]["pfc_tx_seconds"][3] += seconds
        self.ports[self.far(end)]["values"]["pfc_rx_seconds"][3] += seconds

    def set_link(self, end, state):
        for each in (end, self.far(end)):
            self.ports[each]["state"] = state
            self.add(each, link_downs=int(state == "down"))

    def set_pace(self, pace, hosts=JOB):
        self.pace |= dict.fromkeys(hosts, pace)

    def _send(self, host, amount):
        for nic in [end for end in self.ports if end[0] == host]:
            leaf = self.far(nic)[0]
            for end, share in ((nic, 1), ((leaf, "swp21"), 0.5), ((leaf, "swp22"), 0.5)):
                for each in (end, self.far(end)) if self.ports[end]["state"] == "up" else ():
                    self.add(each, tx_bytes=int(amount * share), rx_bytes=int(amount * share))

    def run(self, until, each_reading=lambda: None):
        while self.time < until:
            self.time += INTERVAL
            for host, pace in self.pace.items():
                self._send(host, pace * RATE * INTERVAL)
            each_reading()
            devices = defaultdict(list)
            for (device, port), facts in self.ports.items():
                if (
                    device not in self.quiet
                    and self.time % self._poll(device)[0] == self._poll(device)[1]
                ):
                    devices[device].append(self._read(port, facts))
            self.readings += [
                Reading(
                    v=1,
                    time=START + self.time,
                    source="test",
                    device=device,
                    kind="host" if device.startswith("gpu") else "switch",
                    interval=self._poll(device)[0],
                    boot_id=str(self.boots[device]),
                    ports=ports,
                )
                for device, ports in devices.items()
            ]

    def _poll(self, device):
        return self.polls.get(device, (INTERVAL, 0))

    def _read(self, port, facts):
        def shown(items):
            return {name: each for name, each in items.items() if name not in self.hidden}

        return PortReading(
            name=port, **shown(facts | {"values": copy.deepcopy(shown(facts["values"]))})
        )

    def devices(self, *prefixes):
        return {device for device, _ in self.ports if device.startswith(prefixes)}

    def remove(self, end):
        del self.ports[self.far(end)], self.ports[end]

    async def feed(self, rig):
        """Hand the readings over a minute at a time, as the rules need not run more often."""
        minutes = defaultdict(list)
        for reading in self.readings:
            minutes[reading.time // 60].append(reading)
        self.readings = []
        for readings in minutes.values():
            await rig.feed(readings)

    async def explain(self, rig, start=60, **query):
        await self.feed(rig)
        asked = query or {"hosts": HOSTS, "from": at(start), "to": at(self.time)}
        return await rig.get("/api/v1/explain", **asked)
