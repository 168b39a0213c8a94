"""Faults that span many ports, or come and go, are one alert; and mending one raises none."""

import pytest

from tests.support.watch import START, Watch, port, reading


def within(time, spans):
    return any(start <= time < end for start, end in spans)


def storms(spans, until, nics):
    watch = Watch()
    for time in range(0, until, 10):
        paused = {"3": sum(max(0, min(time, end) - start) for start, end in spans)}
        ports = [port(nic, peer=(f"leaf-{nic}", "1"), pfc_tx_seconds=paused) for nic in nics]
        watch.feed(reading(time, *ports))
    return watch


def test_a_host_whose_nics_all_pause_is_one_storm():
    alert = storms([(100, 200)], 200, "abcd").alert
    assert (alert.kind, alert.culprit.device, alert.culprit.port) == ("pause_storm", "h", None)
    assert all(f"leaf-{nic} port 1" in alert.action for nic in "abcd")


def test_a_storm_that_comes_and_goes_does_not_page_each_time():
    alert = storms([(t, t + 40) for t in range(100, 1500, 300)], 2700, "a").alert
    assert alert.summary.startswith("Pause storm in bursts")
    assert 1340 + 1200 <= alert.resolved_at - START <= 1340 + 1300


def switch_outages(spans, until):
    watch = Watch()
    for time in range(0, until, 10):
        state = "down" if within(time, spans) else "up"
        hosts = [
            reading(time, port("a", state, ("leaf", host)), port("b"), device=host)
            for host in ("h1", "h2", "h3")
        ]
        watch.feed(*hosts)
    return watch


def test_a_switch_that_keeps_going_down_briefly_is_one_alert():
    alert = switch_outages([(t, t + 30) for t in (100, 400, 700, 1000)], 2000).alert
    assert (alert.kind, alert.culprit.device, alert.state) == ("device_down", "leaf", "resolved")
    assert alert.opened_at - START == 400


def test_one_brief_outage_or_a_bounce_after_a_long_one_adds_no_alert():
    assert not switch_outages([(100, 130)], 300).pages
    assert switch_outages([(100, 300), (380, 400)], 600).alert.state == "resolved"


@pytest.mark.parametrize(("apart", "alerts"), [(0, 1), (200, 3)])
def test_hosts_that_flap_together_point_at_their_unknown_switch(apart, alerts):
    watch = Watch()
    for time in range(0, 700, 10):
        drops = [sum(time >= t + n * apart for t in (100, 150, 200)) for n in range(3)]
        hosts = [reading(time, port(link_downs=d), device=f"h{n}") for n, d in enumerate(drops)]
        watch.feed(*hosts)
    assert [alert.kind for alert in watch.pages] == ["link_flap"] * alerts


def test_hosts_cut_off_by_their_dead_switch_are_no_monitoring_gap():
    watch = Watch()
    for time in range(0, 900, 10):
        state = "up" if time < 100 else "down"
        trunks = [port(str(n), state, ("tor", str(n))) for n in range(4)]
        behind = [
            reading(time, port(peer=("tor", host)), device=host) for host in ("h1", "h2", "h3")
        ]
        spine = reading(time, *trunks, port("other"), device="spine")
        watch.feed(spine, *(behind if time < 100 else ()))
    assert watch.alert.kind == "device_down"


def test_a_cable_moved_to_a_spare_switch_port_resolves_its_link_down():
    watch = Watch()
    for time in range(0, 500, 10):
        used = "old" if time < 100 else "new" if time >= 300 else None
        nic = port(peer=("leaf", used)) if used else port(state="down")
        ends = [port(n, peer=("h", "p")) if n == used else port(n, "down") for n in ("old", "new")]
        leaf = reading(time, *ends, port("other"), device="leaf")
        watch.feed(reading(time, nic, port("other")), leaf)
    assert (watch.alert.kind, watch.alert.resolved_at - START) == ("link_down", 360)


def test_a_nic_whose_switch_port_went_to_another_host_is_still_down():
    watch = Watch()
    for time in range(0, 500, 10):
        nic = port(peer=("leaf", "1")) if time < 100 else port(state="down")
        end = port("1", peer=("h" if time < 100 else "h2", "p"))
        if 100 <= time < 300:
            end = port("1", "down")
        leaf = reading(time, end, port("other"), device="leaf")
        watch.feed(reading(time, nic, port("other")), leaf)
    assert (watch.alert.kind, watch.alert.state) == ("link_down", "firing")


def links_lost(spans, until):
    """A leaf with a link to each host in `spans`, down for its span, and as many that stay up."""
    watch = Watch()
    for time in range(0, until, 10):
        lost = [
            port(host, "down") if within(time, [span]) else port(host, peer=(host, "p"))
            for host, span in spans.items()
        ]
        sound = [port(f"up{n}") for n in range(len(spans))]
        watch.feed(reading(time, *lost, *sound, device="leaf"))
    return watch


def test_mending_a_shared_fault_link_by_link_pages_no_more():
    spans = {f"h{n}": (100, 400 + 200 * n) for n in range(5)}
    two_left = links_lost(spans, 950).alert
    assert two_left.state == "firing"
    assert two_left.summary == "Link leaf h3 to h3 p is down (still at fault: leaf h3, leaf h4)"
    assert "h4 p" in map(str, two_left.affected)
    assert links_lost(spans, 1400).alert.resolved_at - START == 1260


def devices_off(spans, until):
    """Each device has two links to each of two cores, which have others that stay up."""
    watch = Watch(rules={"device_down": {"restart_within": 60}})
    for time in range(0, until, 10):
        off = {name for name, span in spans.items() if within(time, [span])}
        cores = [
            reading(
                time,
                *(
                    port(name, "down") if name in off else port(name, peer=(name, core))
                    for name in spans
                ),
                *(port(f"up{n}") for n in range(9)),
                device=core,
            )
            for core in ("core-a", "core-b")
        ]
        own = [
            reading(time, *(port(core.device) for core in cores), device=name)
            for name in spans
            if name not in off
        ]
        watch.feed(*cores, *own)
    return watch


def test_a_rack_that_loses_power_is_one_ticket_until_its_last_host_is_back():
    spans = {f"h{n}": (100 + 10 * n, 400 + 100 * n) for n in range(6)}
    alert = devices_off(spans, 300).alert
    assert (alert.kind, alert.severity, alert.hosts) == ("device_down", "warning", sorted(spans))
    assert alert.summary.startswith("6 hosts went down together: h0, h1")
    assert devices_off(spans, 850).alert.summary == "Host h5 is down"
    assert devices_off(spans, 1100).alert.resolved_at - START == 960


def test_switches_that_lose_power_together_are_one_page_beside_their_hosts_ticket():
    names = [f"{kind}{n}" for kind in ("h", "leaf") for n in range(4)]
    pages = devices_off(dict.fromkeys(names, (100, 400)), 300).pages
    assert sorted(alert.severity for alert in pages) == ["critical", "warning"]


@pytest.mark.parametrize(("apart", "pages"), [(10, 1), (80, 2)])
def test_two_switches_are_one_page_only_if_they_die_at_the_same_moment(apart, pages):
    assert len(devices_off({"leaf0": (100, 400), "leaf1": (100 + apart, 400)}, 300).pages) == pages


@pytest.mark.parametrize("starts", [(100, 100, 100), (100, 300, 500, 700)])
def test_hosts_that_are_few_or_go_down_apart_have_a_ticket_each(starts):
    spans = {f"h{n}": (start, 900) for n, start in enumerate(starts)}
    assert len(devices_off(spans, 900).pages) == len(starts)


@pytest.mark.parametrize(("name", "count"), [("leaf", 8), ("h", 16)])
def test_a_rolling_restart_is_one_alert_while_its_first_devices_come_back(name, count):
    spans = {f"{name}{n}": (100 + 25 * n, 400 + 25 * n) for n in range(count)}
    events = [change.event for change in devices_off(spans, 1000).alert.timeline]
    assert events.count("sharpened") <= 2
    assert events[-1] == "resolved"


def test_devices_that_trickle_down_are_no_blackout():
    spans = {f"h{n}": (100 + 80 * n, 900) for n in range(5)}
    assert [alert.state for alert in devices_off(spans, 600).pages] == ["firing"] * 5


def test_a_link_that_is_out_of_sight_keeps_its_shared_alert_until_it_is_seen_mended():
    watch, mended = Watch(), {"h0": 300, "h1": 600, "h2": 1200}

    def run(start, end):
        for time in range(start, end, 10):
            heard = (h for h in mended if h != "h2" or not 400 <= time < 1000)
            states = {h: "down" if 100 <= time < mended[h] else "up" for h in heard}
            watch.feed(
                *(reading(time, port(state=s), port("b"), device=h) for h, s in states.items())
            )
        (alert,) = (each for each in watch.pages if each.kind == "link_down")
        return alert.state, alert.stale, alert.summary

    assert run(0, 590) == ("firing", False, "Link h1 p is down (still at fault: h1 p, h2 p)")
    assert run(590, 900) == ("firing", True, "Link h2 p is down")
    assert run(900, 1100) == ("firing", False, "Link h2 p is down")
    assert run(1100, 1300)[0] == "resolved"
