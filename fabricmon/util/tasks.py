"""Start and stop asyncio tasks, and run blocking calls off the event loop."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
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
