"""A simulated fabric whose devices each have an agent, joined to a daemon by no network."""

from collections import Counter, defaultdict

import msgspec

from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
from fabricmon.fleet.hub.component import Hub
from fabricmon.fleet.transport.spool import Spool
from fabricmon.fleet.transport.stream_sender import StreamSender
from fabricmon.fleet.transport.wire import Ack, Message, Route, decode, encode

SMALL = Pod("a", hosts=4, rails=2, hosts_per_leaf=2, spines=1, spare_ports=0)


class Fleet:
    def __init__(self, rig, folder, pod=SMALL):
        self.rig, self.folder = rig, folder
        self.simulation = Simulation([pod], view=Visibility(rich=False))
        self.senders = {}
        self.away = set()  # devices whose agents can't reach the hub
        self.clock_errors = defaultdict(float)
        self.flaps = Counter()  # by device and port, since each was first read
        self._link_downs = {}

    @property
    def ingester(self):
        return self.rig.core.component(Hub).ingester

    def collect(self, seconds=10):
        for _ in range(seconds // 10):
            for reading in self.simulation.step():
                self._count_flaps(reading)
                time = reading.time + self.clock_errors[reading.device]
                stamped = msgspec.structs.replace(reading, time=time)
                self._sender(reading.device).add([stamped])
        self.rig.now = self.simulation.time

    def send(self, devices=None):
        for device in set(devices or self.senders) - self.away:
            sender = self.senders[device]
            while message := sender.next_message(self.rig.now):
                if ack := self.ingester.receiver.receive(decode(encode(message), Message)):
                    sender.on_ack(decode(encode(ack), Ack), self.rig.now)

    async def settle(self):
        """Run the rules and commit."""
        self.rig.core.inbox.flush()
        await self.rig.feed([])

    async def run(self, seconds):
        for _ in range(seconds // 10):
            self.collect()
            self.send()
            await self.settle()

    async def reported_flaps(self):
        rows = (await self.rig.get("/api/v1/reports/errors", to="2026-01-02T00:00:00Z"))["rows"]
        return +Counter({(r["device"], r["port"]): r["errors"].get("link_downs", 0) for r in rows})

    def _count_flaps(self, reading):
        for port in reading.ports:
            if (count := port.values.get("link_downs")) is not None:
                key = reading.device, port.name
                before, self._link_downs[key] = self._link_downs.get(key, count), count
                self.flaps += {key: count - before if count >= before else count}

    def _sender(self, device):
        if device not in self.senders:
            route = Route(self.simulation.pods[0].fabric, "host", device)
            self.senders[device] = StreamSender(
                route,
                Spool(self.folder / device),
                lambda: (self.rig.now + self.clock_errors[device], {}),
            )
        return self.senders[device]
