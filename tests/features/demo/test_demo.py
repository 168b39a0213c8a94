from fabricmon.features.demo.simulator import FAULTS, demo_simulation
from tests.features.demo.watch import by_port, number

NOW = 1_800_000_000.5


def test_the_history_ends_now_with_three_faults_and_room_for_any_other():
    simulation, history = demo_simulation(NOW, 2)
    steps = {readings[0].time - NOW: readings for n, readings in enumerate(history) if n % 30 == 29}
    assert list(steps) == [-600, -300, 0]
    assert (simulation.time, simulation.interval) == (NOW, 2)
    assert {reading.fabric for reading in steps[0]} == {"demo-ib", "demo-roce"}

    faults = {fault.kinds[0]: fault for fault in simulation.active}
    assert faults.keys() == {"link_flap", "pause_storm", "rail_asymmetry"}
    assert NOW - faults["rail_asymmetry"].start > 360
    assert all(fault.end > NOW + 3600 for fault in faults.values())
    before, after = by_port(steps[-600]), by_port(steps[0])
    downs = {p: number(after[p], "link_downs") - number(before[p], "link_downs") for p in after}
    assert {place for place, count in downs.items() if count} == set(faults["link_flap"].culprits)
    assert max(downs.values()) >= 3

    for name in FAULTS:
        simulation.clear(simulation.inject(name))
