"""Hosts with two NICs on one leaf, whose counters and states a test sets by hand."""

import copy

from fabricmon.model.reading import Peer, PortReading, Reading
from fabricmon.util.times import rfc3339
from tests.support.daemon import START

NIC, SWITCH_PORT = ("gpu-1", "mlx5_0/1"), ("leaf", "swp1")


def at(seconds):
    return rfc3339(START + seconds)


class Bench:
    def __init__(self, hosts=1, fabric="default", interval=10):
        self.fabric, self.interval, self.time = fabric, interval, 0
        self.ports, self.boots, self.quiet = {}, {}, set()
        for number in range(2 * hosts):
            nic = f"gpu-{number // 2 + 1}", f"mlx5_{number % 2}/1"
            for end in (nic, ("leaf", f"swp{number + 1}")):
                values = {"link_downs": 0, "crc_errors": 7, "tx_bytes": 10**12}
                self.ports[end] = {"state": "up", "speed_bps": 4e11, "values": values, "info": {}}
            self.ports[nic]["rail"] = number % 2
            self.connect(nic, end)

    def connect(self, near, far):
        for end, (device, port) in ((near, far), (far, near)):
            self.ports[end]["peer"] = Peer(device=device, port=port)

    def add(self, end, **amounts):
        values = self.ports[end]["values"]
        for name, amount in amounts.items():
            values[name] = values.get(name, 0) + amount

    def set_link(self, state, drops=0):
        for end in (NIC, SWITCH_PORT):
            self.ports[end]["state"] = state
            self.add(end, link_downs=drops)

    def read(self, source="test"):
        """Read every device now, then move on by one interval."""
        readings = [
            Reading(
                v=1,
                time=START + self.time,
                source=source,
                fabric=self.fabric,
                device=device,
                kind="switch" if device == "leaf" else "host",
                interval=self.interval,
                boot_id=str(self.boots.get(device, 0)),
                ports=[
                    PortReading(name=port, **copy.deepcopy(facts))
                    for (own, port), facts in self.ports.items()
                    if own == device
                ],
            )
            for device in dict.fromkeys(device for device, _ in self.ports)
            if device not in self.quiet
        ]
        self.time += self.interval
        return readings

    async def run(self, rig, until, **each_reading):
        """Its last reading is the one before `until`. The NIC gains `each_reading`."""
        readings = []
        while self.time < until:
            self.add(NIC, **each_reading)
            readings += self.read()
        await rig.feed(readings, START + self.time - self.interval)


async def rows(rig, report, **params):
    """Of all pages."""
    found, cursor = [], {}
    while True:
        page = await rig.get(f"/api/v1/reports/{report}", **params, **cursor)
        found += page["rows"]
        if not page["next"]:
            return found
        cursor = {"cursor": page["next"]}


async def row(rig, report, end=NIC, **params):
    (only,) = await rows(rig, report, device=end[0], port=end[1], **params)
    return only
