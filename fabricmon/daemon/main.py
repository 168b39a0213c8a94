"""Start the daemon, reload it on SIGHUP, and flush it on SIGTERM."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import reduce
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from fabricmon.features.audit.component import Auditing
from fabricmon.features.console.component import Page
from fabricmon.features.demo.component import Simulating
from fabricmon.features.doctor.component import Examining
from fabricmon.features.explain.component import Explaining
from fabricmon.features.jobs.component import Jobs
from fabricmon.features.metrics.component import Exporting
from fabricmon.features.notify.component import Notify
from fabricmon.features.notify.outage import OutageLog
from fabricmon.features.oncall.component import OnCall
from fabricmon.features.reports.component import Reporting
from fabricmon.features.retire.component import Retiring
from fabricmon.fleet.hub.api import Api, Server
from fabricmon.fleet.hub.collecting import Collecting
from fabricmon.fleet.hub.component import Hub
from fabricmon.fleet.hub.core import Component, Core
from fabricmon.fleet.hub.leadership import Leadership
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.model.errors import InputError
from fabricmon.storage.database import hold_folder, open_database
from fabricmon.storage.errors import explain
from fabricmon.storage.fence import last_commit_time
from fabricmon.storage.sql import is_postgres
from fabricmon.util import service
from fabricmon.util.errors import RunError
from fabricmon.util.garbage import DAEMON_OBJECTS, rare_garbage_collection, sweep_garbage
from fabricmon.util.heap import trim_heap, tune_heap
from fabricmon.util.tasks import in_thread, run_until_one_ends, stop_tasks
from fabricmon.util.times import SteadyClock

log = logging.getLogger(__name__)

# In this order: an alert has its impact before anyone is notified of it.
COMPONENTS = (
    *(Api, Exporting, Reporting, Jobs, OnCall, Notify, Auditing, Explaining),
    *(Hub, Retiring, Examining, Page),
)
NEEDS_RESTART = ("listen", "data_dir", "history.url", "ingest.fabrics")
FLUSH_SECONDS = 20.0
HAND_OVER_RETRY_SECONDS = 5.0


def build(
    config: HubConfig,
    clock: Callable[[], float],
    demo: bool = False,
    database: sa.Engine | None = None,
) -> Core:
    core = Core(config, database or open_database(config.data_dir, config.history), clock)
    for kind in (Simulating if demo else Collecting, *COMPONENTS):
        core.add(kind(core))
    core.component(Api).auth.is_demo = demo
    for component in core.components:
        component.check(config)
    return core


async def run(load: Callable[[], HubConfig], demo: bool = False) -> None:
    tune_heap()
    config, clock, stop = load(), SteadyClock(), asyncio.Event()
    core: Core | None = None
    # A handler runs only once this task waits, and by then there is a core.
    service.handle_signals(stop.set, lambda: reload(core, load) if core else None)
    with ExitStack() as stack:
        stack.enter_context(rare_garbage_collection(DAEMON_OBJECTS))
        if not config.history.url:
            stack.enter_context(hold_folder(config.data_dir))
        database = open_database(config.data_dir, config.history)
        stack.callback(database.dispose)
        try:
            while not stop.is_set():  # a hub that is deposed starts afresh, as a standby
                core = build(core.config if core else config, clock, demo, database)
                await _serve(core, clock, stop, demo)
        except sa.exc.SQLAlchemyError as error:
            raise RunError(f"cannot read the database: {explain(error)}") from None


async def _serve(core: Core, clock: SteadyClock, stop: asyncio.Event, demo: bool) -> None:
    """Serve the API, and work while this hub is active. Return when stopped or deposed."""
    server = Server(core)
    leadership = Leadership(core.database, core.store.fence, core.fabrics)
    outage = core.component(Notify).outage
    watchdog = asyncio.create_task(service.feed_watchdog())
    log.info("Serving on %s", server.url)
    service.notify_ready()

    async def lead() -> None:
        if is_postgres(core.database):
            await _hand_over(outage)
            await leadership.win()
            await run_until_one_ends(leadership.keep(), _run_active(core, clock, demo))
        else:
            await _run_active(core, clock, demo)
        was_active, core.active, core.ready = core.active, False, False
        if was_active:
            await outage.save(clock())

    try:
        await run_until_one_ends(stop.wait(), server.serve(), lead(), sweep_garbage(), trim_heap())
    finally:
        try:
            if core.active:
                service.notify_stopping()
                await _flush(core)
        finally:
            await outage.close()
            leadership.resign()
            await stop_tasks(watchdog)


async def _hand_over(outage: OutageLog) -> None:
    """Give the database what the outage file holds, as soon as it answers."""
    while True:
        try:
            return await in_thread(outage.hand_over)
        except sa.exc.SQLAlchemyError as error:
            log.warning("Cannot reach the database: %s", explain(error))
            await asyncio.sleep(HAND_OVER_RETRY_SECONDS)


async def _run_active(core: Core, clock: SteadyClock, demo: bool) -> None:
    """Restore the state and run the components. Return only when this hub is deposed."""

    async def run_forever(component: Component[Any]) -> None:
        await core.run_component(component)
        await asyncio.Event().wait()

    clock.not_before(await core.query(lambda db: last_commit_time(db, core.fabrics)))
    await in_thread(lambda: _restore(core))
    core.active = True
    if demo:
        await core.component(Simulating).begin()
    await run_until_one_ends(
        core.detect(), core.commit_forever(), *map(run_forever, core.components)
    )


def _restore(core: Core) -> None:
    try:
        core.restore()
    except (sa.exc.SQLAlchemyError, InputError, RunError):
        raise
    except Exception as error:
        log.debug("While restoring", exc_info=True)
        raise RunError(
            f"the state in the database is damaged ({explain(error)}): run `fabricmon history "
            "restore`, or start with an empty database"
        ) from None


async def _flush(core: Core) -> None:
    core.inbox.flush()
    core.history.prepare_last_commit()
    with suppress(TimeoutError):
        async with asyncio.timeout(FLUSH_SECONDS):
            if await core.commit():
                return
    await core.component(Notify).outage.save(core.clock())
    why = core.store.error or "the database does not answer"
    raise RunError(f"stopped with the latest history unwritten: {why}")


def reload(core: Core, load: Callable[[], HubConfig]) -> None:
    service.notify_reloading()
    before = core.config
    try:
        config = _keep_what_needs_a_restart(load(), before)
        for component in core.components:
            component.check(config)
    except Exception as error:
        expected = isinstance(error, InputError | RunError)
        log.error("Keeping the old config: %s", error, exc_info=not expected)
    else:
        core.config, core.history.settings = config, config.history
        core.engine.configure(config)
        for component in core.components:
            with core.guard(component.label, "reconfigure"):
                component.reconfigure(before)
        log.info("Reloaded the config")
    service.notify_ready()


def _keep_what_needs_a_restart(config: HubConfig, before: HubConfig) -> HubConfig:
    for key in NEEDS_RESTART:
        path = key.split(".")
        old, new = (reduce(getattr, path, each) for each in (before, config))
        if new != old:
            log.warning("A change to `%s` takes a restart", key)
            config = _replace(config, path, old)
    return config


def _replace(section: BaseModel, path: list[str], value: object) -> Any:
    name, *rest = path
    inner = _replace(getattr(section, name), rest, value) if rest else value
    return section.model_copy(update={name: inner})
