"""A third party's collector. It numbers its readings, so a test sees any lost or doubled."""

import os

from fabricmon.collect.packed_values import unpacked
from fabricmon.model.collector import Collection, Collector, CollectorSettings
from fabricmon.model.reading import PortReading, Reading


def numbered(number, device="gpu-001", fabric="default", **fields):
    port = PortReading(name="mlx5_0/1", state="up", values={"rx_packets": number})
    defaults = {"time": 1767225600.0 + number, "source": "counting", "ports": [port]}
    return Reading(v=1, device=device, kind="host", fabric=fabric, **defaults | fields)


def numbers(readings):
    return [unpacked(reading).ports[0].values["rx_packets"] for reading in readings]


class CountingSettings(CollectorSettings):
    switches: tuple[str, ...] = ()


class CountingCollector(Collector):
    settings_model = CountingSettings
    count = 0  # of the process, so that it goes on over a reload

    async def collect(self):
        CountingCollector.count += 1
        context = self.context
        stamp = {"time": context.clock(), "boot_id": str(os.getpid()), "interval": 60}
        devices = (context.host, *self.settings.switches)
        return Collection([numbered(self.count, d, context.fabric, **stamp) for d in devices])


def install(folder):
    """Register it as `counting`, for a process that has `folder` on its path."""
    info = folder / "counting-1.0.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: counting\nVersion: 1.0\n")
    entry = f"counting = {__name__}:CountingCollector"
    (info / "entry_points.txt").write_text(f"[fabricmon.collectors]\n{entry}\n")
