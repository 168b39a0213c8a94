"""Time one evaluation of the rules with and without overrides, on the same simulated fabric."""

import statistics
import time
from typing import Any

from fabricmon.detect.engine import Engine, EngineSettings
from fabricmon.features.demo.simulator import Pod, Simulation, Visibility

HOSTS = 3125  # with their leaves and spines, about 100,000 ports
ROUNDS = 3


def overrides(count: int, different: int) -> list[dict[str, Any]]:
    """Return overrides for 16 hosts each, which give three rules so many sets of thresholds."""
    return [
        {
            "match": {"device": f"gpu-[{16 * n + 1:04}-{16 * n + 16:04}]"},
            "rules": {
                "link_flap": {"warning_drops": 3 + n % different},
                "link_errors": {"least_errors": 4 + n % different},
                "congestion": {"share": 0.1 + n % different / 100},
            },
        }
        for n in range(count)
    ]


def main() -> None:
    pod = Pod("a", hosts=HOSTS, hosts_per_leaf=32, spines=32, host_names="gpu-{:04d}")
    simulation, engine = Simulation([pod], view=Visibility(rich=False)), Engine()
    for _ in range(4):
        engine.ingest(simulation.step())
    engine.evaluate(simulation.time)
    watched = engine.watched["a"]
    print(f"{len(watched.fabric.ports):,} ports; CPU seconds")
    for count, different in ((0, 1), (1, 1), (100, 1), (100, 10)):
        engine.settings = EngineSettings.model_validate({"overrides": overrides(count, different)})
        started = time.process_time()
        engine.settings.limits_for(watched.fabric)
        matching, spent = time.process_time() - started, []
        for _ in range(ROUNDS):
            watched.slow_rules_ran, started = 0, time.process_time()
            engine.evaluate(simulation.time)
            spent.append(time.process_time() - started)
        print(
            f"{count:3} overrides, {different:2} different: all rules "
            f"{statistics.median(spent):.2f}; matching after a change of cabling {matching:.2f}"
        )


if __name__ == "__main__":
    main()
