"""Two ways to drive the collector: over gRPC, or its sampler alone on a made-up clock."""

import asyncio
import contextlib
from types import SimpleNamespace

import msgspec

from fabricmon.model.collector import Context
from fabricmon.model.reading import Reading
from fabricmon_collectors.gnmi import GnmiCollector, GnmiSettings
from fabricmon_collectors.gnmi.profile import resolve_profiles
from fabricmon_collectors.gnmi.sampler import Sampler
from fabricmon_collectors.gnmi.store import GnmiStream
from tests.support.gnmi import FakeSwitch

NOW = 1_800_000_000.0


def interface(name, below="state"):
    return f"/interfaces/interface[name={name}]/{below}"


def ports_of(readings):
    """Return the ports by name, after checking that each reading is valid in a recording."""
    for reading in readings:
        line = msgspec.json.encode(reading)
        assert msgspec.json.decode(line, type=Reading) == reading
    return {port.name: port for reading in readings for port in reading.ports}


def target(switch, **keys):
    return {"name": "leaf-01", "address": switch.address, "plaintext": True, **keys}


@contextlib.asynccontextmanager
async def watching(*targets, interval=10.0, **settings):
    rig = SimpleNamespace(emitted=[], now=NOW)
    context = Context("hub", interval=interval, clock=lambda: rig.now, emit=rig.emitted.extend)
    checked = GnmiSettings.model_validate({"targets": targets, "timeout": 30, **settings})
    rig.collector = GnmiCollector(checked, context)
    try:
        rig.first = await rig.collector.collect()
        yield rig
    finally:
        await rig.collector.close()


async def collect_once(state, *, switch=None, **settings):
    with FakeSwitch(state, **(switch or {})) as served:
        async with watching(target(served), **settings) as rig:
            return rig.first


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


class Timeline:
    """A sampler with an interval of 10 s."""

    def __init__(self, profile="openconfig"):
        chosen = resolve_profiles({})[profile]
        self.sampler = Sampler("leaf-01", "default", 10, chosen, chosen.tree())
        self.sampled, self.slow, self.changes = GnmiStream(10), GnmiStream(60), GnmiStream(None)

    def feed(self, second, *notifications, stream=None):
        stream = stream or self.sampled
        return [r for one in notifications for r in self.sampler.receive(one, stream, NOW + second)]

    def at(self, second, *notifications, stream=None):
        """Receive a burst, let its window close, and return the ports reported."""
        return ports_of(self.feed(second, *notifications, stream=stream) + self.sampler.flush())
