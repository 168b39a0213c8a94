"""Starts the subscriptions. Switches push their samples, so a collection only reports status."""

import asyncio
import importlib
import os
from collections import Counter

from fabricmon.model.collector import Collection, Collector, CollectorError, Context, Note
from fabricmon.model.reading import Reading
from fabricmon_collectors.gnmi.profile import resolve_profiles
from fabricmon_collectors.gnmi.settings import GnmiSettings
from fabricmon_collectors.gnmi.switch import GnmiSwitch

FIRST_WAIT = 1.5  # times `timeout`: enough to connect and receive a slow first sample
_KEY_SIGNALS = {
    "traffic": "rx_bytes",
    "flaps": "link_downs",
    "PFC frames": "pfc_rx_frames",
    "pause time": "pfc_rx_seconds",
    "ECN marks": "ecn_marked_tx_packets",
    "FEC": "fec_uncorrectable_blocks",
    "optics": "optic_rx_dbm",
}


class GnmiCollector(Collector[GnmiSettings]):
    """The first collection returns each switch's first sample; later ones go to `context.emit`."""

    settings_model = GnmiSettings

    def __init__(self, settings: GnmiSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._switches: list[GnmiSwitch] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._first: list[Reading] | None = None

    async def collect(self) -> Collection:
        collection = Collection()
        if self.settings.targets and not self._tasks:
            collection.readings = await self._start()
        names = Counter(switch.target.name for switch in self._switches)
        for switch in self._switches:
            name = switch.target.name
            collection.targets[name if names[name] == 1 else f"{switch.fabric}/{name}"] = switch.up
            collection.notes += switch.notes()
            collection.errors += switch.failures
            switch.failures = 0
            if switch.sampler:
                collection.errors += switch.sampler.problems
                switch.sampler.problems = 0
        return collection

    async def examine(self) -> list[Note]:
        if not self.settings.targets:
            return [Note("info", "gnmi has no targets", "List switches under `targets`.")]
        notes = []
        for switch in (switch for switch in self._switches if switch.up):
            name = switch.target.name
            notes.append(Note("ok", f"{name}: subscribed with the profile {switch.profile_name}"))
            if lacks := [
                what for what, signal in _KEY_SIGNALS.items() if signal not in switch.seen
            ]:
                fix = "Turn those counters on in the switch, or add their paths to a profile."
                notes.append(Note("info", f"{name}: sends no {', '.join(lacks)}", fix))
        return notes

    async def close(self) -> None:
        for task, switch in zip(self._tasks, self._switches, strict=True):
            task.cancel()
            switch.stop()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=2)

    async def _start(self) -> list[Reading]:
        os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # or it logs every failed attempt itself
        try:
            client = await asyncio.to_thread(importlib.import_module, f"{__package__}.client")
        except ImportError as error:
            message = f"the gnmi collector needs grpcio and pygnmi ({error})"
            raise CollectorError(message, "pip install 'fabricmon[gnmi]'") from None
        profiles = resolve_profiles(self.settings.profiles)
        trees = {name: profile.tree() for name, profile in profiles.items()}
        first: list[Reading] = []
        self._first = first
        for target in self.settings.complete_targets():
            switch = GnmiSwitch(target, self.settings, self.context, profiles, trees, self._deliver)
            self._switches.append(switch)
            self._tasks.append(asyncio.create_task(switch.run(client.GnmiClient.open)))
        try:
            async with asyncio.timeout(FIRST_WAIT * self.settings.timeout):
                for switch in self._switches:
                    await switch.ready.wait()
        except TimeoutError:
            pass  # late switches emit their readings when these arrive
        finally:
            self._first = None
        return first

    def _deliver(self, readings: list[Reading]) -> None:
        if self._first is None:
            self.context.emit(readings)
        else:
            self._first += readings
