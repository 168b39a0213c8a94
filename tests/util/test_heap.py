"""The daemon's heap shrinks again after a burst of work."""

import subprocess
import sys

# It runs apart, since the allocator's options hold for a whole process.
BURST = """
import asyncio, threading
from fabricmon.util.heap import trim_heap, tune_heap

def resident_mib():
    return int(open("/proc/self/statm").read().split()[1]) * 4096 / 2**20

def work():
    blocks = [bytes([1]) * 100_000 for _ in range(1000)]
    kept.extend(blocks[::50])

async def sleep_once(seconds, slept=[]):
    if slept:
        print(resident_mib() - before)
        raise SystemExit
    slept.append(seconds)

tune_heap()
kept, before = [], resident_mib()
thread = threading.Thread(target=work)
thread.start()
thread.join()
print(resident_mib() - before)
asyncio.run(trim_heap(sleep_once))
"""


def test_the_holes_between_blocks_that_stay_go_back_to_the_system():
    printed = subprocess.check_output([sys.executable, "-c", BURST], text=True)
    with_holes, trimmed = map(float, printed.split())
    assert with_holes > 80
    assert trimmed < 10
