"""Keeps one switch's subscriptions open, and delivers their readings."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

from fabricmon.model.collector import CollectorError, Context, Note
from fabricmon.model.reading import Reading
from fabricmon.util.backoff import backoff
from fabricmon.util.tasks import run_until_one_ends, stop_tasks
from fabricmon_collectors.gnmi.paths import PathNode
from fabricmon_collectors.gnmi.profile import GnmiProfile, Subscription, detect_profile
from fabricmon_collectors.gnmi.sampler import Sampler
from fabricmon_collectors.gnmi.settings import GnmiSettings, GnmiTarget
from fabricmon_collectors.gnmi.store import GnmiStream

if TYPE_CHECKING:
    from fabricmon_collectors.gnmi.client import GnmiClient

MAX_SILENT_SAMPLES = 3
PATH_BACKOFF_FACTOR = 10  # times `max_backoff`: a path that a switch lacks will not appear soon

Call = Mapping[str, Subscription]
"""The subscriptions that share one call, by name."""

log = logging.getLogger(__name__)


class PathError(Exception):
    """The switch refused or ended one call. The others continue."""


class GnmiSwitch:
    def __init__(
        self,
        target: GnmiTarget,
        settings: GnmiSettings,
        context: Context,
        profiles: Mapping[str, GnmiProfile],
        trees: Mapping[str, PathNode],
        deliver: Callable[[list[Reading]], None],
    ) -> None:
        self.target = target
        self.fabric = target.fabric or context.fabric
        self.profile_name = target.profile
        self.ready = asyncio.Event()  # set when the first attempt has synced or failed
        self.sampler: Sampler | None = None
        self.seen: set[str] = set()  # the signals received so far
        self.failures = 0
        self._settings, self._context, self._deliver = settings, context, deliver
        self._profiles, self._trees = profiles, trees
        self._failure: Note | None = None
        self._refused: dict[str, Note] = {}
        self._unsynced: set[str] = set()
        self._received: float | None = None  # on this connection, by the loop's clock
        self._timer: asyncio.TimerHandle | None = None

    @property
    def up(self) -> bool:
        return self._received is not None

    def notes(self) -> list[Note]:
        notes = [*filter(None, [self._failure]), *self._refused.values()]
        if self.target.plaintext and self.target.password:
            notes.append(self._note("its password is sent unencrypted", "Remove `plaintext`."))
        if self.sampler and self.sampler.first_problem:
            notes.append(self._note(f"ignored {self.sampler.first_problem}"))
        if self.ready.is_set() and not (self.seen or self._failure):
            message = f"has sent no signal that the profile {self.profile_name} knows"
            notes.append(self._note(message, "Check `profile`, and what the user may read."))
        return notes

    async def run(self, connect: Callable[[GnmiTarget], Awaitable["GnmiClient"]]) -> None:
        loop = asyncio.get_running_loop()
        failures = 0
        while True:
            began = loop.time()
            try:
                async with contextlib.aclosing(await connect(self.target)) as client:
                    await self._session(client)
            except CollectorError as error:  # the connection failed, so all subscriptions restart
                self._fail(str(error), error.note.fix)
            except Exception as error:  # keep retrying, even after a bug
                log.exception("gnmi: %s", self.target.name)
                self._fail(f"failed unexpectedly: {type(error).__name__}", "See the log.")
            # Reset the back-off only if the connection lasted.
            if self._received and self._received - began > self._context.interval:
                failures = 0
            self._received = None
            self._release()
            failures += 1
            await asyncio.sleep(backoff(failures, 1, self._settings.max_backoff))

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    async def _session(self, client: "GnmiClient") -> None:
        self._choose_login(client)
        sampler = self._prepare(await client.models(self._settings.timeout))
        self._choose_login(client)  # the profile may only now be known
        calls = sampler.profile.calls()
        wanted = {name: one for call in calls for name, one in call.items()}
        self._unsynced = set(wanted)
        self._refused.clear()
        jobs = [self._keep_subscribed(client, sampler, call) for call in calls]
        periods = list(filter(None, map(self._period, wanted.values())))
        jobs.append(self._fail_on_silence(min(periods, default=None)))
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            await asyncio.gather(*tasks)
        finally:
            await stop_tasks(*tasks)

    def _choose_login(self, client: "GnmiClient") -> None:
        if (profile := self._profiles.get(self.profile_name)) and profile.basic_auth:
            client.use_basic_auth()

    def _prepare(self, models: list[str]) -> Sampler:
        if self.target.profile == "auto" and (models or not self.sampler):
            self.profile_name = detect_profile(self._profiles, models)
        profile = self._profiles[self.profile_name]
        if self.sampler is None or self.sampler.profile is not profile:
            tree, interval = self._trees[self.profile_name], self._context.interval
            self.sampler = Sampler(self.target.name, self.fabric, interval, profile, tree)
            self.sampler.holding = True
        return self.sampler

    def _period(self, wanted: Subscription) -> float | None:
        interval = self._context.interval
        periods = {"sample": interval, "slow": max(interval, self._settings.slow_interval)}
        return periods.get(wanted.mode)

    async def _keep_subscribed(self, client: "GnmiClient", sampler: Sampler, call: Call) -> None:
        loop = asyncio.get_running_loop()
        failures = 0
        while True:
            began = loop.time()
            if not await self._listen(client, sampler, call) and len(call) > 1:
                await self._listen_to_accepted(client, sampler, call)
            self._synced(call)
            if loop.time() - began > self._context.interval:
                failures = 0
            failures += 1
            await self._back_off(failures)

    async def _back_off(self, failures: int) -> None:
        await asyncio.sleep(backoff(failures, 1, PATH_BACKOFF_FACTOR * self._settings.max_backoff))

    async def _listen_to_accepted(self, client: "GnmiClient", sampler: Sampler, call: Call) -> None:
        """Find the paths of a refused call that the switch accepts, and subscribe to those.

        Return when that ends, or when the switch accepts one of the others.
        """
        refused = {n: s for n, s in call.items() if not await self._accepts(client, sampler, n, s)}
        accepted = {name: one for name, one in call.items() if name not in refused}
        self._synced(refused)

        async def retry() -> None:
            for failures in itertools.count(1):
                await self._back_off(failures)
                for name, one in refused.items():
                    if await self._accepts(client, sampler, name, one):
                        return

        if accepted:
            await run_until_one_ends(self._listen(client, sampler, accepted), retry())

    async def _accepts(
        self, client: "GnmiClient", sampler: Sampler, name: str, wanted: Subscription
    ) -> bool:
        """Subscribe to one path until the switch first answers. Silence is no refusal."""
        answers = client.subscribe([wanted], self._period(wanted), sampler.profile.encodings)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._settings.timeout), contextlib.aclosing(answers):
                    await anext(answers, None)
        except PathError as error:
            self._refuse({name: wanted}, error)
            return False
        return True

    def _refuse(self, call: Call, error: PathError) -> None:
        for name, wanted in call.items():
            fix = f"If the switch lacks it, set the subscription `{name}` to null in a profile."
            self._refused[name] = self._note(f"refused {wanted.path} ({error})", fix)

    async def _listen(self, client: "GnmiClient", sampler: Sampler, call: Call) -> bool:
        """Receive until the call ends. Return False if the switch refused it."""
        loop = asyncio.get_running_loop()
        wanted = list(call.values())
        stream = GnmiStream(self._period(wanted[0]), wanted[0].whole)
        notifications = client.subscribe(wanted, stream.period, sampler.profile.encodings)
        try:
            async for notification in notifications:
                for name in call:
                    self._refused.pop(name, None)
                if notification is None:
                    self._synced(call)
                    continue
                self._received, self._failure = loop.time(), None
                was = sampler.opened
                self._report(sampler.receive(notification, stream, self._context.clock()))
                if not sampler.holding and sampler.opened not in (None, was):
                    self.stop()
                    self._timer = loop.call_later(sampler.width, self._flush)
        except PathError as error:
            self._refuse(call, error)
            return False
        finally:
            sampler.end(stream)
            await notifications.aclose()
        return True

    async def _fail_on_silence(self, period: float | None) -> None:
        """Raise if no data comes. A hung or powered-off switch leaves its connection open."""
        loop = asyncio.get_running_loop()
        began = loop.time()
        await asyncio.sleep(self._settings.timeout)
        if self.sampler and self.sampler.holding:  # not every switch sends sync_response
            self._release()
        if period is None:
            return
        limit = max(MAX_SILENT_SAMPLES * period, self._settings.timeout)
        while (left := (self._received or began) + limit - loop.time()) > 0:
            await asyncio.sleep(left)
        fix = "Check its gNMI server, `profile`, and what the user may read."
        raise CollectorError(f"has sent nothing for {limit:g} s", fix)

    def _synced(self, call: Call) -> None:
        self._unsynced.difference_update(call)
        if not self._unsynced and self.sampler and self.sampler.holding:
            self._release()

    def _release(self) -> None:
        self._flush()
        if self.sampler:
            self.sampler.holding = False
        self.ready.set()

    def _flush(self) -> None:
        self.stop()
        if self.sampler:
            self._report(self.sampler.flush())

    def _report(self, readings: list[Reading]) -> None:
        if readings:
            self.seen.update(*(port.values for reading in readings for port in reading.ports))
            self._deliver(readings)

    def _fail(self, message: str, fix: str) -> None:
        self.failures += 1
        self._failure = Note("error", f"{self.target.name} ({self.target.address}): {message}", fix)

    def _note(self, message: str, fix: str = "") -> Note:
        return Note("warning", f"{self.target.name}: {message}", fix)
