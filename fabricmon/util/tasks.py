"""Start and stop asyncio tasks, and run blocking calls off the event loop."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Run a blocking call on a thread of its own.

    Unlike in asyncio's pool, a call that hangs delays neither other calls nor the exit.
    """
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="database", daemon=True).start()
    return asyncio.wrap_future(outcome)


class Worker:
    """Runs blocking calls in turn on one thread, for less CPU than asyncio's pool takes."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None]
        self._calls, self._loop = SimpleQueue(), asyncio.get_running_loop()
        threading.Thread(target=self._work, name="worker", daemon=True).start()

    def run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        outcome = self._loop.create_future()
        self._calls.put((work, outcome))
        return outcome

    def close(self) -> None:
        self._calls.put(None)

    def _work(self) -> None:
        for work, outcome in iter(self._calls.get, None):
            try:
                settle = partial(outcome.set_result, work())
            except Exception as error:
                settle = partial(outcome.set_exception, error)
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(_unless_cancelled, outcome, settle)


def _unless_cancelled(outcome: asyncio.Future[Any], settle: Callable[[], None]) -> None:
    if not outcome.cancelled():
        settle()


async def stop_tasks(*tasks: asyncio.Future[Any]) -> None:
    """Cancel tasks and wait for them. It repeats, as `wait_for` in 3.11 can swallow a cancel."""
    while running := [task for task in tasks if not task.done()]:
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=1)
    for task in tasks:
        if not task.cancelled():
            task.exception()  # seen, so that asyncio does not log it


async def run_until_one_ends(*jobs: Coroutine[Any, Any, Any]) -> None:
    """Run jobs together, and cancel the others once one ends. Raise its error, if it failed."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        for ended in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
            ended.result()
    finally:
        await stop_tasks(*tasks)
