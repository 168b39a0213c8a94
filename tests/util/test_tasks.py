import asyncio
import threading

import pytest

from fabricmon.util.tasks import Worker


async def test_a_worker_gives_results_and_errors_from_its_one_thread():
    worker = Worker()
    thread = await worker.run(threading.current_thread)
    with pytest.raises(ZeroDivisionError):
        await worker.run(lambda: 1 / 0)
    assert await worker.run(threading.current_thread) is thread is not threading.current_thread()
    worker.close()
    thread.join(10)
    assert not thread.is_alive()


async def test_a_worker_goes_on_after_a_call_that_nobody_waits_for_any_more():
    worker, release, problems = Worker(), threading.Event(), []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: problems.append(context))
    worker.run(release.wait).cancel()
    release.set()
    assert (await worker.run(lambda: 7), problems) == (7, [])
    worker.close()
