import asyncio
import threading

import pytest

from fabricmon_collectors.host.watchdog import HungError, Watchdog


@pytest.fixture
def gate():
    event = threading.Event()
    yield event
    event.set()


async def test_every_device_is_read_on_one_daemon_thread():
    watchdog = Watchdog(60, lambda: 5.0)
    jobs = dict.fromkeys("abc", threading.current_thread)
    threads = {
        *(await watchdog.run(jobs)).by_device.values(),
        *(await watchdog.run(jobs)).by_device.values(),
    }
    (thread,) = threads
    assert thread.daemon
    watchdog.close()
    thread.join(30)
    assert not thread.is_alive()


async def test_a_job_that_raises_costs_only_itself():
    sweep = await Watchdog(60, lambda: 5.0).run({"a": lambda: 1 // 0, "b": lambda: 2})
    assert (sweep.time, sweep.by_device) == (5.0, {"b": 2})
    assert isinstance(sweep.failures["a"], ZeroDivisionError)


async def test_devices_read_before_a_hang_are_read_again_so_that_all_share_one_time(gate):
    now = [0]

    def hang():
        now[0] += 2
        gate.wait()

    watchdog = Watchdog(0.3, lambda: now[0])
    jobs = {"before": lambda: now[0], "hung": hang, "after": lambda: now[0]}
    for _ in range(3):
        sweep = await watchdog.run(jobs)
        assert (sweep.time, sweep.by_device) == (2, {"before": 2, "after": 2})
        assert isinstance(sweep.failures["hung"], HungError)


async def test_a_cancelled_sweep_does_not_let_the_next_overlap_it(gate):
    began = threading.Semaphore(0)
    watchdog = Watchdog(60, lambda: 0)
    jobs = {"slow": lambda: (began.release(), gate.wait()), "other": lambda: 1}
    first = asyncio.create_task(watchdog.run(jobs))
    await asyncio.to_thread(began.acquire)
    first.cancel()
    await asyncio.wait([first])
    sweep = await watchdog.run(jobs)
    assert sweep.by_device == {"other": 1}
    assert not began.acquire(blocking=False)
