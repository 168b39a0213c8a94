"""The worst run of the rules, while a quarter of all NICs pause and block the whole fabric."""

import argparse
import sys
import time

import numpy as np

from benchmarks.real_width import RealWidth, host_pod
from fabricmon.detect.engine import Engine
from fabricmon.features.demo.simulator import Simulation, Visibility
from fabricmon.features.demo.simulator.simulation import Injected, _ActiveFault
from fabricmon.util.garbage import DAEMON_OBJECTS, rare_garbage_collection

TARGET_SECONDS = 2.0
CALM_SWEEPS, STORM_SWEEPS = 3, 5


def start_storm(simulation: Simulation, share: float = 0.25) -> Injected:
    """Make this share of the NICs stop receiving. Every link that leads to a switch backs up."""
    [running] = simulation._running.values()
    wiring = running.wiring
    nics = np.random.default_rng(0).permutation(wiring.nics.ravel())
    stuck = wiring.peer[nics[: round(share * len(nics))]]
    feeders = np.flatnonzero(wiring.cabled & ~wiring.on_host[wiring.peer])

    def effect(conditions, age):
        conditions.hold(stuck, 0.98)
        conditions.hold(feeders, 0.95)

    storm = Injected("storm", running.pod.fabric, ("pause_storm",), (), simulation.time, None)
    running.faults[storm] = _ActiveFault(effect, stuck, np.arange(wiring.jobs))
    return storm


@rare_garbage_collection(DAEMON_OBJECTS)
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nics", type=int, default=24_576)
    simulation = RealWidth([host_pod(parser.parse_args().nics)], Visibility())
    engine, seconds = Engine(), []
    for sweep in range(CALM_SWEEPS + STORM_SWEEPS):
        if sweep == CALM_SWEEPS:
            start_storm(simulation)
        engine.ingest(simulation.step())
        began = time.thread_time()
        engine.evaluate(simulation.time)
        seconds.append(time.thread_time() - began)
    assert not engine.rule_failures
    worst, alerts = max(seconds[CALM_SWEEPS:]), engine.firing
    print(f"{simulation.ports:,} ports; CPU of each run: {', '.join(f'{s:.2f}' for s in seconds)}")
    print(f"The worst in the storm takes {worst:.2f} s; target {TARGET_SECONDS} s")
    print(f"Alerts: {len(alerts):,}, such as: {alerts[0].summary}")
    return worst > TARGET_SECONDS or len(alerts) != 1


if __name__ == "__main__":
    sys.exit(main())
