"""What keeping the history costs a hub of 100,000 ports, beside taking their readings in.

Half of the real-width hosts report every 5 s, and a commit follows.
"""

import gc
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.real_width import RealWidth, host_pod
from fabricmon.detect.engine import Engine
from fabricmon.features.demo.simulator import Visibility
from fabricmon.storage.database import open_database
from fabricmon.storage.history.writer import HistoryWriter
from fabricmon.storage.settings import HistorySettings
from fabricmon.storage.store import Store

POD = host_pod(100_000)
WARM_SWEEPS, SWEEPS, FAULTS = 8, 24, 100
TARGET_CORES = 0.1


def timed(work, *arguments):
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def main() -> int:
    simulation = RealWidth([POD], Visibility("hosts", clock_skew=2))
    for _ in range(FAULTS):
        simulation.inject("link_errors", duration=86400)
    gc.disable()  # the simulator's objects would be walked on the writer's time
    with tempfile.TemporaryDirectory() as folder:
        database = open_database(Path(folder), HistorySettings())
        bare, history = Engine(), HistoryWriter(Engine(), Store(database), HistorySettings())
        costs = []
        for _ in range(WARM_SWEEPS + SWEEPS):
            readings = simulation.step()
            for half in (readings[: len(readings) // 2], readings[len(readings) // 2 :]):
                taking = timed(bare.ingest, half), timed(history.engine.ingest, half)
                costs.append((*taking, timed(history.store.begin), timed(history.store.write)))
                history.store.finish()
        assert not history.store.failures and not history.store.lost
        history.prepare_last_commit()
        stopping = timed(history.store.commit)
        with database.connect() as connection:
            starting = timed(
                HistoryWriter(Engine(), Store(database), HistorySettings()).restore, connection
            )
        database.dispose()
    steady = list(zip(*costs[2 * WARM_SWEEPS :], strict=True))
    alone, listening, draining, writing = (sum(each) / (10 * SWEEPS) for each in steady)
    own = listening - alone + draining + writing
    print(f"{POD.hosts * POD.rails:,} host ports every 10 s, in cores:")
    print(f"  taking readings in, with no history  {alone:.3f}")
    print(f"  the history                          {own:.3f}; target {TARGET_CORES}")
    print(f"    listening {listening - alone:.3f}, copying {draining:.3f}, writing {writing:.3f}")
    print(f"Longest hold of the loop: {max(steady[2]):.2f} s; at first sight {costs[0][2]:.2f} s")
    print(f"The last commit takes {stopping:.1f} s, and a restart {starting:.1f} s")
    return 0 if own <= TARGET_CORES else 1


if __name__ == "__main__":
    sys.exit(main())
