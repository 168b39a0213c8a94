"""The thresholds and life cycles of the rules about one link."""

import pytest

from tests.support.watch import START, Watch, port, reading


def flapping(times, until, watch=None, step=10, **fields):
    watch = watch or Watch()
    for time in range(0, until, step):
        drops = sum(time >= each for each in times)
        watch.feed(reading(time, port(link_downs=drops, **fields), interval=step))
    return watch


def events(alert):
    return [change.event for change in alert.timeline]


def test_one_drop_is_no_flap():
    assert not flapping([100], 300).alerts


def test_two_drops_in_a_day_warn_until_the_first_is_a_day_old():
    alert = flapping([600, 40_200], 90_000, step=600).alert
    assert (alert.severity, alert.began_at - START, alert.opened_at - START) == (
        "warning", 600, 40_200,
    )  # fmt: skip
    assert alert.resolved_at - START == 87_000


def test_three_drops_in_ten_minutes_page_and_then_ease():
    alert = flapping([120, 240, 360], 3000, step=60).alert
    assert events(alert) == ["opened", "escalated", "eased"]
    assert (alert.severity, alert.current_severity) == ("critical", "warning")


def test_several_drops_between_two_readings_all_count():
    assert flapping([51, 52, 53], 100).alert.severity == "critical"


def test_drops_during_a_long_gap_warn_but_do_not_page():
    watch = Watch()
    watch.feed(reading(0, port(link_downs=0)))
    watch.feed(reading(7200, port(link_downs=5)))
    assert (watch.alert.kind, watch.alert.severity) == ("link_flap", "warning")


def test_thresholds_are_configurable_and_a_rule_can_be_turned_off():
    assert flapping([50], 100, Watch(rules={"link_flap": {"warning_drops": 1}})).alert
    assert not flapping([50, 60], 100, Watch(rules={"link_flap": {"enabled": False}})).alerts


def test_a_new_serial_starts_the_flap_window_afresh():
    watch = flapping([20, 40], 100, info={"module_serial": "A1"})
    for time, drops in ((100, 3), (110, 3), (120, 3), (130, 4), (140, 4)):
        watch.feed(reading(time, port(link_downs=drops, info={"module_serial": "B2"})))
    assert watch.alert.state == "resolved"


def outages(watch, *spans, until, names=("p",), **fields):
    for time in range(0, until, 10):
        state = "down" if any(start <= time < end for start, end in spans) else "up"
        ports = [port(name, state, **fields) for name in names]
        watch.feed(reading(time, *ports, port("other")))
    return watch


def test_a_link_is_down_after_a_minute_and_resolves_a_minute_after_it_is_back():
    alert = outages(Watch(), (100, 300), until=500, peer=("leaf", "1")).alert
    assert (alert.kind, alert.severity, str(alert.far_end)) == (
        "link_down",
        "critical",
        "leaf port 1",
    )
    assert (alert.opened_at - START, alert.resolved_at - START) == (160, 360)


def test_a_links_later_alert_lists_its_earlier_ones():
    watch = Watch(rules={"link_flap": {"enabled": False}})
    first, second = outages(watch, (100, 200), (400, 500), until=600).alerts
    assert [e.details["id"] for e in second.evidence if e.type == "earlier_alert"] == [first.id]


@pytest.mark.parametrize(("serial", "alerts"), [("MT123", 1), ("N/A", 2)])
def test_two_links_of_one_module_fail_as_one(serial, alerts):
    watch = outages(Watch(), (100, 300), until=200, names="ab", info={"module_serial": serial})
    assert len(watch.pages) == alerts


def test_the_legs_of_a_split_cable_fail_as_one_though_only_hosts_are_watched():
    watch = Watch()
    for time in range(0, 200, 10):
        leg = port(state="down" if time >= 100 else "up", info={"module_serial": "MT123"})
        watch.feed(*(reading(time, leg, port("other"), device=host) for host in ("h1", "h2")))
    assert watch.alert.hosts == ["h1", "h2"]


def test_a_link_that_retrains_slower_is_degraded_until_it_is_back():
    watch = Watch()
    for time in range(0, 400, 10):
        watch.feed(reading(time, port(speed_bps=200e9 if 100 <= time < 200 else 400e9)))
    assert "200 Gb/s instead of 400 Gb/s" in watch.alert.summary
    assert watch.alert.state == "resolved"


def test_a_nic_slower_than_its_siblings_from_the_start_is_degraded():
    watch = Watch()
    for time in range(0, 100, 10):
        nics = [port(f"n{n}", speed_bps=100e9 if n == 5 else 400e9) for n in range(8)]
        watch.feed(reading(time, *nics))
    assert (watch.alert.kind, watch.alert.culprit.port) == ("link_degraded", "n5")


@pytest.mark.parametrize(("hosts", "rails"), [(2, 2), (3, 1), (3, 2), (5, 2)])
def test_a_narrow_link_stands_out_in_a_small_fabric(hosts, rails):
    watch = Watch()
    for time in range(0, 100, 10):
        for host in range(hosts):
            widths = [2 if (host, rail) == (1, 0) else 4 for rail in range(rails)]
            nics = [
                port(f"n{rail}", link_layer="infiniband", width=width, speed_bps=width * 50e9)
                for rail, width in enumerate(widths)
            ]
            watch.feed(reading(time, *nics, device=f"h{host}"))
    assert (watch.alert.kind, str(watch.alert.culprit)) == ("link_degraded", "h1 n0")


def test_a_management_link_between_switches_may_be_slow():
    watch = Watch()
    for time in range(0, 100, 10):
        trunks = [port(name, peer=("spine", name)) for name in "1234"]
        slow = port("m", peer=("spine", "m"), speed_bps=1e9, info={"role": "management"})
        watch.feed(reading(time, *trunks, slow, device="leaf"))
    assert not watch.alerts


@pytest.mark.parametrize(
    ("speed", "errors", "severities"),
    [(400e9, 6, []), (400e9, 7, ["warning"]), (800e9, 7, []), (100e9, 7, []),
     (100e9, 13, ["warning"]), (400e9, 400, ["critical"])],
)  # fmt: skip
def test_error_limits_scale_with_speed_and_fec(speed, errors, severities):
    watch = Watch()
    for time in range(0, 310, 10):
        watch.feed(reading(time, port(speed_bps=speed, crc_errors=errors * time // 300)))
    assert [alert.severity for alert in watch.pages] == severities


def test_a_second_burst_of_errors_has_its_own_onset():
    watch = Watch()
    for time in range(0, 2700, 30):
        errors = 7 * (time >= 600) + 8 * (time >= 2400)
        watch.feed(reading(time, port(crc_errors=errors), interval=30))
    assert [alert.began_at - START for alert in watch.alerts] == [600, 2400]


def trickle(errors_at):
    watch = Watch()
    for time in range(0, 7500, 150):
        errors = sum(time >= each for each in errors_at)
        watch.feed(reading(time, port(fec_uncorrectable_blocks=errors), interval=150))
    return watch


def test_a_trickle_of_errors_shows_over_two_hours():
    assert "in 125 min" in trickle(range(100, 7500, 240)).alert.summary


def test_rare_errors_within_the_links_class_are_no_fault_even_if_a_few_come_together():
    assert not trickle([300, 2000, 2200, 2500, 4100, 6000, 7000]).alerts


@pytest.mark.parametrize(("ber", "severity"), [(2e-5, "warning"), (2.2e-4, "critical")])
def test_raw_errors_warn_long_before_fec_gives_up(ber, severity):
    watch = Watch()
    for time in range(0, 100, 10):
        watch.feed(reading(time, port(fec_bit_errors=int(400e9 * ber * time))))
    assert (watch.alert.kind, watch.alert.severity) == ("link_errors", severity)


def test_light_near_the_modules_own_alarm_warns_from_the_first_day():
    watch = Watch()
    for time in range(0, 60, 10):
        lanes = dict.fromkeys("1234", -7.5)
        watch.feed(reading(time, port(optic_rx_dbm=lanes, optic_rx_low_alarm_dbm=-9.0)))
    assert "this module should have at least -7.0 dBm" in watch.alert.summary


@pytest.mark.parametrize(
    ("values", "summary"),
    [
        ({"optic_rx_dbm": {"2": -2.3}},
         "Optic at leaf port 9: received light on lane 2 fell by 3.3 dB, to -2.3 dBm"),
        ({"optic_bias_amperes": {"2": 0.013}},
         "Optic at leaf port 9: laser bias on lane 2 rose by 30%, to 13.0 mA"),
        ({"crc_errors": 9}, "leaf port 9 receives corrupted packets: 9 CRC errors in 12 min"),
        ({"raw_ber": 2e-5},
         "leaf port 9 receives a poor signal: the bit error ratio before FEC is 2.0e-05"),
    ],
)  # fmt: skip
def test_an_alert_says_what_changed_at_which_port(values, summary):
    watch = Watch()
    healthy = {"optic_rx_dbm": {"2": 1}, "optic_bias_amperes": {"2": 0.01}, "crc_errors": 0}
    for time in range(0, 100, 10):
        watch.feed(
            reading(time, port("9", **healthy | (values if time > 20 else {})), device="leaf")
        )
    assert watch.alert.summary.startswith(summary)


def light_through_an_outage(light_at, every):
    """The link is down from 250 s to 650 s. Its module is in only one reading in `every` s."""
    watch = Watch(rules={"link_down": {"enabled": False}})
    for time in range(0, 2800, 20):
        light = {} if time % every else {"optic_rx_dbm": dict(enumerate(light_at(time), 1))}
        state = "down" if 250 <= time < 650 else "up"
        watch.feed(reading(time, port(state=state, **light), interval=20))
    return watch


@pytest.mark.parametrize(
    ("every", "stale_until", "light"),
    [(300, 650, (-40, -40)), (300, 650, (-12, 1)), (20, 900, (-40, -40)), (20, 900, (-33, -36))],
)
def test_light_that_was_read_while_the_link_was_down_is_not_judged(every, stale_until, light):
    watch = light_through_an_outage(lambda t: light if 250 <= t < stale_until else (1, 1), every)
    assert not watch.alerts


def test_light_that_is_seldom_read_is_judged_after_an_outage_and_can_be_seen_mended():
    alert = light_through_an_outage(lambda t: (-40 if 250 <= t < 1700 else 1, 1), 300).alert
    assert (alert.kind, alert.resolution) == ("optic_degraded", "mended")


def test_a_dead_links_light_is_not_judged_once_its_polls_are_lost():
    watch = Watch()
    for time in range(0, 720, 20):
        light = {} if time % 300 else {"optic_rx_dbm": {"1": -40 if time else 1}}
        poll = reading(time, port(state="down" if time > 50 else "up", **light), port("other"))
        watch.feed(*([poll] if time <= 600 else []), at=time)
    assert {alert.kind for alert in watch.pages} == {"link_down"}
    assert not any("Optic" in item.text for item in watch.alert.evidence)


@pytest.mark.parametrize(("later", "alerts"), [(-1, 0), (-4, 1)])
def test_a_new_module_is_not_compared_with_cached_light_of_the_old(later, alerts):
    watch = Watch()
    for time in range(0, 300, 10):
        light = {"1": 2 if time < 100 else -1 if time < 200 else later}
        info = {"module_serial": "A1" if time < 50 else "B2"}
        watch.feed(reading(time, port(optic_rx_dbm=light, info=info)))
    assert len(watch.alerts) == alerts


@pytest.mark.parametrize(("new_peer", "alerts"), [("1", 1), ("2", 0)])
def test_light_from_another_laser_is_not_compared_with_the_old(new_peer, alerts):
    watch = Watch()
    for time in range(0, 200, 10):
        peer, light = ("1", 2) if time < 50 else (new_peer, -1)
        state = "down" if time == 50 else "up"
        watch.feed(reading(time, port("p", state, ("leaf", peer), optic_rx_dbm={"1": light})))
    assert len(watch.alerts) == alerts


@pytest.mark.parametrize(("polls", "pages"), [((120,), 0), ((120, 180), 1)])
def test_one_down_reading_from_a_slow_poll_is_no_outage(polls, pages):
    watch = Watch()
    for time in range(0, 400, 10):
        state = "down" if time in polls else "up"
        poll = reading(time, port(state=state), port("other"), device="leaf", interval=60)
        watch.feed(*([] if time % 60 else [poll]), at=time)
    assert [alert.kind for alert in watch.pages] == ["link_down"] * pages


def test_light_that_hovers_at_its_limit_is_one_alert():
    watch = Watch()
    for time in range(0, 4000, 10):
        loss = 0 if time < 100 else 2.2 if time % 1500 < 300 else 1.8
        watch.feed(reading(time, port(optic_rx_dbm={"1": 1 - loss})))
    assert events(watch.alert) == ["opened"]


def test_a_fading_lane_that_ends_in_errors_and_flaps_keeps_its_one_alert():
    watch = Watch()
    for time in range(0, 600, 10):
        light = {"1": 1 - min(time, 300) / 50, "2": 1.0}
        worse = {"crc_errors": 10 * max(0, time - 300), "link_downs": max(0, time - 400) // 50}
        watch.feed(reading(time, port(optic_rx_dbm=light, **worse)))
    assert (watch.alert.kind, watch.alert.severity) == ("link_flap", "critical")
    assert watch.alert.opened_at < START + 300
    assert watch.alert.action.startswith("Clean")


def test_one_host_alone_sees_its_nics_pause_storm():
    watch = Watch()
    for time in range(0, 100, 10):
        paused = {"3": max(0, time - 50) * 0.97}
        watch.feed(reading(time, port(pfc_tx_seconds=paused, pfc_rx_seconds={"3": 0.0})))
    assert (watch.alert.kind, watch.alert.opened_at - START) == ("pause_storm", 70)


@pytest.mark.parametrize(
    ("signal", "told"), [("tx_discards", "drops"), ("retransmits", "retransmits")]
)
def test_chronic_loss_is_congestion(signal, told):
    watch = Watch()
    for time in range(0, 400, 10):
        watch.feed(reading(time, port(**{signal: 500 * time})))
    assert watch.alert.kind == "congestion"
    assert told in watch.alert.summary


def test_two_alerts_that_prove_to_be_one_keep_the_first_id():
    watch = Watch()
    for time in range(0, 200, 10):
        peer = ("leaf", "1") if time >= 150 else None
        watch.feed(reading(time, port(peer=peer, link_downs=(time >= 20) + (time >= 30))))
        far = port("1", link_downs=(time >= 20) + (time >= 40))
        watch.feed(reading(time + 1, far, device="leaf"))
    first, later = watch.alerts
    assert (first.state, later.state, later.superseded_by) == ("firing", "resolved", first.id)


def test_a_link_that_is_down_again_at_the_next_reading_pages_once():
    """Its latest drop is then in doubt again, as the far end may yet explain it."""
    watch = Watch()
    for time in range(0, 400, 10):
        drops = sum(time >= each for each in (50, 100, 150))
        state = "down" if time == 160 else "up"
        watch.feed(reading(time, port(state=state, link_downs=drops), port("other")))
    assert events(watch.alert) == ["opened", "escalated"]


def test_bad_signal_integrity_warns_after_two_readings_and_clears():
    def watched(flags):
        watch = Watch()
        for n, flag in enumerate(flags):
            watch.feed(reading(300 * n, port(bad_signal=flag), interval=300))
        return watch

    assert not watched([0, 1, 0, 1, 0]).alerts
    alert = watched([0, 1, 1, *[0] * 30]).alert
    assert (alert.kind, alert.severity, alert.state) == ("link_errors", "warning", "resolved")
    assert alert.summary.endswith("its firmware reports bad signal integrity")


@pytest.mark.parametrize(
    ("info", "advice"),
    [
        ({"diagnosis": "Cable is unplugged"}, "Cable is unplugged. Plug the cable in"),
        ({"diagnosis": "Remote faults detected"}, "Remote faults detected. Check that the cable"),
        ({"module_fault": "low_power", "diagnosis": "Other issues"}, "held in low-power mode"),
    ],
)
def test_the_advice_for_a_dead_link_starts_from_the_stated_cause(info, advice):
    watch = Watch()
    watch.feed(reading(0, port(info={"diagnosis": "none"})))
    for time in range(10, 100, 10):
        watch.feed(reading(time, port(state="down", info=info)))
    assert advice in watch.alert.action
