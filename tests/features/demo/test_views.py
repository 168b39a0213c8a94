import pytest

from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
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


def test_slow_polls_and_stale_optics():
    view = Visibility(switch_interval=60, switch_cache=10, optics_interval=120)
    simulation = Simulation([Pod("a", hosts=4, rails=2, spines=1)], view=view)
    readings = [each for _ in range(24) for each in simulation.step()]
    leaf, host = ([r for r in readings if r.device == name] for name in ("leaf-01", "gpu-001"))
    assert ([each.interval for each in leaf], len(host)) == ([60] * 4, 24)
    assert 2 <= len({str(each.ports[0].values["optic_rx_dbm"]) for each in host}) <= 3


@pytest.mark.parametrize("uneven", [0, 1])
def test_uneven_jobs_load_a_hosts_nics_unequally(uneven):
    simulation = Simulation([Pod("a", hosts=4, uneven_jobs=uneven)])
    first, second = (
        [
            port.values["tx_bytes"]
            for each in simulation.step()
            if each.kind == "host"
            for port in each.ports
        ]
        for _ in range(2)
    )
    sent = [after - before for before, after in zip(first, second, strict=True)]
    assert (max(sent) > 1.3 * min(sent)) == bool(uneven)
