"""Recall, false alerts and time to detect, on the simulator, with default settings.

Every fault and every harmless event is played alone, on each link layer, in each setting.
"""

import argparse
import statistics
from collections import defaultdict
from dataclasses import dataclass, field, replace

from fabricmon.daemon.config import Config
from fabricmon.daemon.replay import make_engine, play
from fabricmon.features.demo.simulator import FAULTS, Pod, Simulation, Visibility
from tests.support.scoring import Score, score

CALM_SECONDS, FAULT_SECONDS, AFTER_SECONDS = 120, 420, 60
SMALL = Pod("a", hosts=8, hosts_per_leaf=4, spines=2)


@dataclass(frozen=True)
class Setting:
    pod: Pod = SMALL
    view: Visibility = field(default_factory=Visibility)
    interval: float = 10


SETTINGS = {
    "hosts and switches": Setting(),
    "hosts only": Setting(view=Visibility("hosts")),
    "switches only": Setting(view=Visibility("switches")),
    "no pause times": Setting(
        view=Visibility(without=frozenset({"pfc_rx_seconds", "pfc_tx_seconds"}))
    ),
    "clocks 3 s off, 5% lost": Setting(view=Visibility(clock_skew=3, poll_phase=0.9, loss=0.05)),
    "mixed names, storage NICs": Setting(
        replace(SMALL, hosts=18, hosts_per_leaf=9, nic_names="mixed", storage=True,
                foreign_peer_names=True)
    ),
    "no rails": Setting(replace(SMALL, rail_optimised=False, hosts_per_leaf=2)),
    "4 rails at 100G": Setting(replace(SMALL, rails=4, speed_bps=100e9)),
    "every 2 s": Setting(replace(SMALL, rails=4), interval=2),
    "every 60 s": Setting(interval=60),
    "slow switches, stale optics": Setting(
        replace(SMALL, rare_errors=0.1),
        Visibility(switch_interval=60, switch_cache=10, optics_interval=120, loss=0.03),
    ),
    "uneven jobs": Setting(replace(SMALL, uneven_jobs=1)),
}  # fmt: skip


def trial(name: str, link_layer: str, setting: Setting, seed: int) -> Score | None:
    """None where the fault can't happen on this fabric."""
    pod = replace(setting.pod, link_layer=link_layer)
    simulation = Simulation([pod], seed=seed, interval=setting.interval, view=setting.view)
    injected = []

    def readings():
        for _ in range(round(CALM_SECONDS / setting.interval)):
            yield from simulation.step()
        injected.append(simulation.inject(name, duration=FAULTS[name].duration or FAULT_SECONDS))
        for _ in range(round((FAULT_SECONDS + AFTER_SECONDS) / setting.interval)):
            yield from simulation.step()

    try:
        steps = list(play(make_engine(Config()), readings(), warn=lambda text: None))
    except ValueError:
        if injected:
            raise
        return None
    return score(injected, {u.alert.id: u.alert for updates in steps for u in updates}.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--setting", nargs="*", default=SETTINGS, choices=SETTINGS)
    parser.add_argument("--fault", nargs="*", default=FAULTS, choices=FAULTS)
    args = parser.parse_args()
    for title in args.setting:
        found, missed, false = defaultdict(list), 0, 0
        for name in args.fault:
            for link_layer in ("ethernet", "infiniband"):
                seed = 1000 * args.seed + list(FAULTS).index(name)
                if not (result := trial(name, link_layer, SETTINGS[title], seed)):
                    continue
                found[name] += result.delays.values()
                missed, false = missed + len(result.missed), false + len(result.false)
                for fault in result.missed:
                    print(f"  {link_layer} {name}: missed {fault.culprits[0]}")
                for alert in result.false[:3]:
                    print(f"  {link_layer} {name}: false {alert.kind}: {alert.summary}")
        for name, its in found.items() if title == next(iter(SETTINGS)) else ():
            print(f"  {name}: {max(its):.0f} s\n" if its else "", end="")
        delays = [delay for each in found.values() for delay in each]
        print(
            f"{title}: {len(delays)} of {len(delays) + missed} found, {false} false alerts, "
            f"median {statistics.median(delays or [0]):.0f} s to detect",
            flush=True,
        )


if __name__ == "__main__":
    main()
