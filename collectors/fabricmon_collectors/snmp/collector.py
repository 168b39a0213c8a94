"""Polls each switch in its own task, so that a dead switch delays no other."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable
from importlib import import_module
from typing import TYPE_CHECKING

from fabricmon.model.collector import Collection, Collector, CollectorError, Context, Note
from fabricmon.model.reading import Reading
from fabricmon.util.tasks import stop_tasks
from fabricmon_collectors.snmp.engine import SnmpBackend, SnmpError, load_engine
from fabricmon_collectors.snmp.profile import resolve_profiles
from fabricmon_collectors.snmp.settings import SnmpSettings, SnmpTarget, TargetsFile
from fabricmon_collectors.snmp.switch import SnmpSwitch

if TYPE_CHECKING:
    from fabricmon_collectors.snmp.traps import TrapListener

log = logging.getLogger(__name__)

FIRST_WAIT = 50.0  # a command that collects only once needs every table
WAIT_SHARE = 0.8  # of the interval; a longer poll continues in the background
MAX_POLL_SECONDS = 600.0
_MAX_NAMES = 5
_MISSING_SIGNALS = (
    (
        "peer",
        "no LLDP neighbour, so links and pause storms cannot be traced",
        "turn on LLDP, and let the SNMP view include 1.0.8802",
    ),
    (
        "pfc_rx_frames",
        "no per-priority PFC counters",
        "turn on PFC, add a profile for this switch, or use the gnmi collector",
    ),
    (
        "ecn_marked_tx_packets",
        "no ECN counters",
        "on Arista, turn them on; NX-OS, Junos and SONiC have them only over gNMI",
    ),
)


class SnmpCollector(Collector[SnmpSettings]):
    settings_model = SnmpSettings

    def __init__(self, settings: SnmpSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._engine: SnmpBackend | None = None
        self._profiles = resolve_profiles(settings.profiles)
        self._file: TargetsFile | None = None
        self._listener: TrapListener | None = None
        self._switches: dict[tuple[str, str], SnmpSwitch] = {}  # by fabric and name
        self._polls: dict[SnmpSwitch, asyncio.Task[None]] = {}
        self._slow_polls: dict[SnmpSwitch, asyncio.Task[None]] = {}

    async def collect(self) -> Collection:
        timeout = self.context.interval * WAIT_SHARE if self._engine else FIRST_WAIT
        engine = self._engine or await self._start()
        notes = await self._update_targets(engine)
        notes += await self._start_listener()
        for switch in self._switches.values():
            if switch not in self._polls:
                self._polls[switch] = asyncio.create_task(self._poll(switch))
        await self._wait(timeout)
        return self._report(notes)

    async def examine(self) -> list[Note]:
        notes = _doctor_notes(list(self._switches.values()))
        if self._listener and self.settings.traps:
            where, engine_id = self.settings.traps.listen, self._listener.engine_id.hex()
            notes.append(Note("ok", f"receiving traps on {where}, with engine ID {engine_id}"))
        return notes

    async def close(self) -> None:
        await stop_tasks(*self._polls.values(), *self._slow_polls.values())
        for resource in (self._listener, self._engine):
            if resource:
                resource.close()
        self._listener = None

    async def _start(self) -> SnmpBackend:
        if path := self.settings.targets_file:
            self._file = TargetsFile(path, self.settings, list(self._profiles))
        self._engine = (await asyncio.to_thread(load_engine, self.settings.engine))()
        return self._engine

    async def _update_targets(self, engine: SnmpBackend) -> list[Note]:
        targets, problems = list(self.settings.targets), []
        if self._file:
            await asyncio.to_thread(self._file.refresh)
            targets += self._file.targets
            problems += self._file.problems
        if problems and not targets and not self._switches:
            raise CollectorError(problems[0])
        wanted: dict[tuple[str, str], SnmpTarget] = {}
        for target in targets:
            first = wanted.setdefault((target.fabric or self.context.fabric, target.device), target)
            if first.address != target.address:
                problems.append(f"{target.address} is skipped: {first.address} has the same name")
        for key, switch in list(self._switches.items()):
            if wanted.get(key) != switch.target:
                self._remove(key)
        for key, target in wanted.items():
            if key not in self._switches:
                self._switches[key] = SnmpSwitch(
                    target, self.settings, self.context, engine, self._profiles
                )
        return [Note("error", problem) for problem in problems]

    def _remove(self, key: tuple[str, str]) -> None:
        switch = self._switches.pop(key)
        for tasks in (self._polls, self._slow_polls):
            if task := tasks.pop(switch, None):
                task.cancel()

    async def _start_listener(self) -> list[Note]:
        """Open the trap port. If it is in use, polling goes on and each collection tries again."""
        traps = self.settings.traps
        if traps and not self._listener:
            module = await asyncio.to_thread(import_module, f"{__package__}.traps")
            try:
                self._listener = module.TrapListener(traps, self.context)
            except OSError as error:
                fix = "a port below 1024 needs CAP_NET_BIND_SERVICE, and snmptrapd may hold it"
                problem = f"cannot receive traps on {traps.listen}: {error.strerror}"
                return [Note("error", problem, fix)]
        if self._listener:
            self._listener.watch(self._switches.values())
        return []

    async def _wait(self, timeout: float) -> None:
        deadline = asyncio.get_running_loop().time() + timeout
        for tasks in (self._polls, self._slow_polls):  # a fast poll may start a slow one
            if tasks:
                left = deadline - asyncio.get_running_loop().time()
                await asyncio.wait(tasks.values(), timeout=max(left, 0))

    async def _poll(self, switch: SnmpSwitch) -> None:
        old_ip = switch.ip
        await self._run(switch, switch.poll(), self._polls)
        if self._listener and switch.ip != old_ip:
            self._listener.watch(self._switches.values())
        if switch.answered and switch.slow_is_due and switch not in self._slow_polls:
            slow = switch.poll_slow(lambda: self._system_names(switch.fabric))
            self._slow_polls[switch] = asyncio.create_task(
                self._run(switch, slow, self._slow_polls)
            )

    async def _run(
        self,
        switch: SnmpSwitch,
        poll: Awaitable[Reading | None],
        running: dict[SnmpSwitch, asyncio.Task[None]],
    ) -> None:
        try:
            async with asyncio.timeout(MAX_POLL_SECONDS):
                reading = await poll
            if reading:
                self.context.emit([reading])
        except TimeoutError:
            switch.fail(SnmpError(f"a poll did not end within {MAX_POLL_SECONDS:g} s"))
        except Exception as error:
            log.debug("polling %s failed", switch.name, exc_info=True)
            switch.fail(SnmpError(f"failed with {type(error).__name__}"))
        finally:
            running.pop(switch, None)

    def _system_names(self, fabric: str) -> dict[str, str]:
        """Map each sysName, which LLDP uses, to the name that the config gives that switch."""
        switches = [each for each in self._switches.values() if each.fabric == fabric]
        uses = Counter(each.system_name.lower() for each in switches)
        return {
            name: each.name
            for each in switches
            if (name := each.system_name.lower()) and uses[name] == 1
        }

    def _report(self, notes: list[Note]) -> Collection:
        collection = Collection(notes=notes, errors=len(notes))
        uses = Counter(name for _, name in self._switches)
        for (fabric, name), switch in self._switches.items():
            if switch.answered is not None:
                label = name if uses[name] == 1 else f"{fabric}/{name}"
                collection.targets[label] = switch.answered
            collection.errors += switch.take_errors()
            collection.notes += switch.notes()
        if self._listener:
            dropped, reasons = self._listener.take_problems()
            collection.errors += dropped
            collection.notes += reasons
        return collection


def _doctor_notes(switches: list[SnmpSwitch]) -> list[Note]:
    """Say which profiles the switches use, and which signals they lack."""
    if not switches:
        return [Note("warning", "there is no switch to poll", "add targets or a targets_file")]
    answering = [switch for switch in switches if switch.answered]
    notes = [
        Note("ok", f"{count} of {len(switches)} switches answer with the {name} profile")
        for name, count in Counter(switch.profile_name for switch in answering).items()
    ]
    for signal, what, fix in _MISSING_SIGNALS:
        if lacking := [switch for switch in answering if signal not in switch.signals]:
            notes.append(Note("info", f"{_names(lacking)}: {what}", fix))
    if unplaced := [switch for switch in answering if switch.unplaced_sensors]:
        fix = "let the SNMP view include ENTITY-MIB, or set entity_ports in a profile"
        notes.append(Note("info", f"{_names(unplaced)}: some optical sensors match no port", fix))
    return notes


def _names(switches: list[SnmpSwitch]) -> str:
    shown = ", ".join(switch.name for switch in switches[:_MAX_NAMES])
    more = len(switches) - _MAX_NAMES
    return f"{shown} and {more} more" if more > 0 else shown
