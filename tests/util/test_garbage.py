import asyncio
import gc
import weakref

import pytest

from fabricmon.util.garbage import MIN_PAUSE_SECONDS, rare_garbage_collection, sweep_garbage


class Client:
    def __init__(self):
        self.itself = self


@pytest.mark.slow
async def test_a_cycle_that_has_grown_old_is_freed_without_any_new_object():
    clients, pauses, freed = [Client()], [], []
    client = weakref.ref(clients[0])

    async def sleep(seconds):
        pauses.append(seconds)
        freed.append(client() is None)
        if not clients:
            raise asyncio.CancelledError
        clients.clear()

    with rare_garbage_collection(), pytest.raises(asyncio.CancelledError):
        await sweep_garbage(sleep)
    assert freed == [False, True]
    assert min(pauses) >= MIN_PAUSE_SECONDS


def test_the_thresholds_come_back_after_an_error():
    before = gc.get_threshold()
    with pytest.raises(KeyError), rare_garbage_collection(12345):
        raise KeyError(gc.get_threshold())
    assert gc.get_threshold() == before
