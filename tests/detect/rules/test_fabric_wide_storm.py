"""Storms that begin on many hosts together."""

import pytest

from benchmarks.storm import start_storm
from fabricmon.detect.engine import Engine
from fabricmon.features.demo.simulator import Pod, Simulation, Visibility

pytestmark = pytest.mark.slow


class Cluster:
    """The rules run three times in a sweep, so they see a storm begin and end on part of it."""

    def __init__(self, layer="ethernet"):
        view = Visibility(rich=False, poll_phase=1.0)
        self.simulation = Simulation([Pod("a", layer, hosts=32, rails=4)], view=view)
        self.engine, self.alerts = Engine(), {}
        self.run(3)

    def run(self, sweeps):
        for _ in range(sweeps):
            readings = self.simulation.step()
            for part in range(3):
                some = readings[part * len(readings) // 3 : (part + 1) * len(readings) // 3]
                self.engine.ingest(some)
                for update in self.engine.evaluate(some[-1].time):
                    self.alerts[update.alert.id] = update.alert
        assert not self.engine.rule_failures
        return self.engine.firing


@pytest.mark.parametrize(("layer", "sweeps"), [("ethernet", 9), ("ethernet", 3), ("infiniband", 9)])
def test_it_is_one_alert_that_names_every_nic_and_resolves_without_another(layer, sweeps):
    cluster = Cluster(layer)
    storm = start_storm(cluster.simulation)
    [alert] = cluster.run(sweeps)
    assert alert.severity == "critical"
    assert "across the fabric: 32 NICs on" in alert.summary
    assert sum(member.role == "cause" for member in alert.members) == 32
    known = set(cluster.alerts)
    cluster.simulation.clear(storm)
    assert all("across the fabric" in each.summary for each in cluster.run(12))
    cluster.simulation.interval = 30
    assert cluster.run(45) == []
    assert set(cluster.alerts) == known


def test_a_few_hosts_keep_an_alert_each():
    cluster = Cluster()
    start_storm(cluster.simulation, share=3 / 128)
    assert ["across" in alert.summary for alert in cluster.run(4)] == [False] * 3


def test_slow_receivers_on_many_hosts_are_one_alert():
    cluster = Cluster()
    for number in range(1, 13):
        cluster.simulation.inject("slow_receiver", device=f"gpu-{number:03}")
    [alert] = cluster.run(40)
    assert alert.summary.startswith("Congestion on 12 links")
