"""Poll every switch in a task of its own, so that a dead one delays no other."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable
from importlib import import_module
from typing import TYPE_CHECKING

from fabricmon.model.collector import Collection, Collector, CollectorError, Context, Note
from fabricmon.model.reading import Reading
from fabricmon_collectors.snmp.engine import Engine, SnmpError, load_engine
from fabricmon_collectors.snmp.findings import describe
from fabricmon_collectors.snmp.profile import resolve_profiles
from fabricmon_collectors.snmp.settings import SnmpSettings, Target
from fabricmon_collectors.snmp.switch import Switch
from fabricmon_collectors.snmp.targets import TargetsFile

if TYPE_CHECKING:
    from fabricmon_collectors.snmp.traps import TrapListener

log = logging.getLogger(__name__)

FIRST_WAIT = 50.0  # a command that collects only once needs every table
WAIT_SHARE = 0.8  # of the interval; a poll that takes longer runs on, and is not started twice
MAX_POLL_SECONDS = 600.0


class SnmpCollector(Collector[SnmpSettings]):
    settings_model = SnmpSettings

    def __init__(self, settings: SnmpSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._engine: Engine | None = None
        self._profiles = resolve_profiles(settings.profiles)
        self._file: TargetsFile | None = None
        self._listener: TrapListener | None = None
        self._switches: dict[tuple[str, str], Switch] = {}  # by fabric and name
        self._polls: dict[Switch, asyncio.Task[None]] = {}
        self._slow_polls: dict[Switch, asyncio.Task[None]] = {}
        self._held: list[Reading] = []

    async def collect(self) -> Collection:
        patience = self.context.interval * WAIT_SHARE if self._engine else FIRST_WAIT
        engine = self._engine or await self._start()
        notes = await self._update_targets(engine)
        notes += await self._keep_listening()
        for switch in self._switches.values():
            if switch not in self._polls:
                self._polls[switch] = asyncio.create_task(self._poll(switch))
        await self._wait(patience)
        return self._report(notes)

    async def examine(self) -> list[Note]:
        notes = describe(list(self._switches.values()))
        if self._listener and self.settings.traps:
            where, engine_id = self.settings.traps.listen, self._listener.engine_id.hex()
            notes.append(Note("ok", f"receiving traps on {where}, with engine ID {engine_id}"))
        return notes

    async def close(self) -> None:
        tasks = [*self._polls.values(), *self._slow_polls.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for resource in (self._listener, self._engine):
            if resource:
                resource.close()
        self._listener = None

    async def _start(self) -> Engine:
        if path := self.settings.targets_file:
            self._file = TargetsFile(path, self.settings, list(self._profiles))
        self._engine = (await asyncio.to_thread(load_engine, self.settings.engine))()
        return self._engine

    async def _update_targets(self, engine: Engine) -> list[Note]:
        targets, problems = list(self.settings.targets), []
        if self._file:
            await asyncio.to_thread(self._file.refresh)
            targets += self._file.targets
            problems += self._file.problems
        if problems and not targets and not self._switches:
            raise CollectorError(problems[0])
        wanted: dict[tuple[str, str], Target] = {}
        for target in targets:
            first = wanted.setdefault((target.fabric or self.context.fabric, target.device), target)
            if first.address != target.address:
                problems.append(f"{target.address} is left out: {first.address} has its name")
        for key, switch in list(self._switches.items()):
            if wanted.get(key) != switch.target:
                self._remove(key)
        for key, target in wanted.items():
            if key not in self._switches:
                self._switches[key] = Switch(
                    target, self.settings, self.context, engine, self._profiles
                )
        return [Note("error", problem) for problem in problems]

    def _remove(self, key: tuple[str, str]) -> None:
        switch = self._switches.pop(key)
        for tasks in (self._polls, self._slow_polls):
            if task := tasks.pop(switch, None):
                task.cancel()

    async def _keep_listening(self) -> list[Note]:
        """A port that is taken is tried again at each collection, while polling goes on."""
        traps = self.settings.traps
        if traps and not self._listener:
            module = await asyncio.to_thread(import_module, f"{__package__}.traps")
            try:
                self._listener = module.TrapListener(traps, self.context.host, self._hand_over)
            except OSError as error:
                fix = "a port below 1024 needs CAP_NET_BIND_SERVICE, and snmptrapd may hold it"
                problem = f"cannot receive traps on {traps.listen}: {error.strerror}"
                return [Note("error", problem, fix)]
        if self._listener:
            self._listener.watch(self._switches.values())
        return []

    async def _wait(self, patience: float) -> None:
        deadline = asyncio.get_running_loop().time() + patience
        for tasks in (self._polls, self._slow_polls):  # the first kind starts the second
            if tasks:
                left = deadline - asyncio.get_running_loop().time()
                await asyncio.wait(tasks.values(), timeout=max(left, 0))

    async def _poll(self, switch: Switch) -> None:
        known_at = switch.ip
        await self._run(switch, switch.poll(), self._polls)
        if self._listener and switch.ip != known_at:
            self._listener.watch(self._switches.values())
        if switch.answered and switch.slow_is_due and switch not in self._slow_polls:
            slow = switch.poll_slow(lambda: self._system_names(switch.fabric))
            self._slow_polls[switch] = asyncio.create_task(
                self._run(switch, slow, self._slow_polls)
            )

    async def _run(
        self,
        switch: Switch,
        poll: Awaitable[Reading | None],
        running: dict[Switch, asyncio.Task[None]],
    ) -> None:
        try:
            async with asyncio.timeout(MAX_POLL_SECONDS):
                reading = await poll
            if reading:
                self._hand_over(reading)
        except TimeoutError:
            switch.fail(SnmpError(f"a poll did not end within {MAX_POLL_SECONDS:g} s"))
        except Exception as error:
            log.debug("polling %s failed", switch.name, exc_info=True)
            switch.fail(SnmpError(f"failed with {type(error).__name__}"))
        finally:
            running.pop(switch, None)

    def _system_names(self, fabric: str) -> dict[str, str]:
        """LLDP calls a switch by its sysName, which need not be the name that it has here."""
        switches = [each for each in self._switches.values() if each.fabric == fabric]
        uses = Counter(each.system_name.lower() for each in switches)
        return {
            name: each.name
            for each in switches
            if (name := each.system_name.lower()) and uses[name] == 1
        }

    def _hand_over(self, reading: Reading) -> None:
        """At once, unless the caller gave no `emit`: then with the next collection."""
        if self.context.emit is Context.emit:
            self._held.append(reading)
        else:
            self.context.emit([reading])

    def _report(self, notes: list[Note]) -> Collection:
        collection = Collection(readings=self._held, notes=notes, errors=len(notes))
        self._held = []
        uses = Counter(name for _, name in self._switches)
        for (fabric, name), switch in self._switches.items():
            if switch.answered is not None:
                collection.targets[name if uses[name] == 1 else f"{fabric}/{name}"] = (
                    switch.answered
                )
            collection.errors += switch.take_errors()
            collection.notes += switch.notes()
        if self._listener:
            dropped, reasons = self._listener.take_problems()
            collection.errors += dropped
            collection.notes += reasons
        return collection
