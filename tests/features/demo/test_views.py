import pytest

from fabricmon.features.demo.simulator import Simulation, Visibility
from fabricmon.model.signals import SIGNALS
from tests.features.demo.watch import IB, LEAN, ROCE, Watch, by_port


@pytest.mark.parametrize(("devices", "kind"), [("hosts", "host"), ("switches", "switch")])
def test_a_partial_view_shows_the_same_fabric(devices, kind):
    whole, part = Watch(view=LEAN), Watch(view=Visibility(devices=devices, rich=False))
    assert part.readings == [reading for reading in whole.readings if reading.kind == kind]


def test_a_random_link_fault_strikes_where_it_can_be_seen():
    simulation = Simulation([ROCE], view=Visibility(devices="hosts"))
    assert all(simulation.inject("link_down").culprits[0][0].startswith("gpu") for _ in range(20))


@pytest.mark.parametrize("pod", [ROCE, IB])
def test_lean_ports_have_about_twenty_counters(pod):
    for port in Watch(pod, view=LEAN).ports.values():
        assert 19 <= len(port.values) <= 21
        assert {SIGNALS[name].kind for name in port.values} == {"counter"}
        assert not port.info


def test_a_missing_signal_is_absent_not_zero():
    watch = Watch(view=Visibility(without=frozenset({"pfc_rx_seconds"})))
    assert not any("pfc_rx_seconds" in port.values for port in watch.ports.values())
    assert all("pfc_rx_frames" in port.values for port in watch.ports.values())


def test_each_device_keeps_its_own_clock_skew():
    simulation = Simulation([ROCE], view=Visibility(rich=False, clock_skew=4))
    first, second = ({r.device: r.time - simulation.time for r in simulation.step()} for _ in "12")
    assert first == pytest.approx(second)
    assert -4 <= min(first.values()) < -2 < 2 < max(first.values()) <= 4


def test_a_device_polled_early_shows_its_counters_as_they_stood_then():
    exact, early = Watch(view=LEAN), Watch(view=Visibility(rich=False, poll_phase=1))
    exact.run(10)
    early.run(10)
    assert len({reading.time for reading in early.readings}) == len(early.readings)
    for reading in early.readings:
        place = reading.device, reading.ports[0].name
        missing = exact.ports[place].values["tx_bytes"] - reading.ports[0].values["tx_bytes"]
        share = (early.simulation.time - reading.time) / 10
        assert missing / exact.rise(place, "tx_bytes") == pytest.approx(share, abs=1e-4)


def test_lost_readings_lose_no_counts():
    whole = Simulation([ROCE], view=LEAN)
    lossy = Simulation([ROCE], view=Visibility(rich=False, loss=0.25))
    sent = arrived = 0
    for _ in range(20):
        everything, some = whole.step(), lossy.step()
        truth = by_port(everything)
        assert all(truth[place] == port for place, port in by_port(some).items())
        sent, arrived = sent + len(everything), arrived + len(some)
    assert arrived / sent == pytest.approx(0.75, abs=0.06)


def test_a_misspelt_signal_is_refused():
    with pytest.raises(ValueError, match="no such signal: pause"):
        Visibility(without={"pause"})
