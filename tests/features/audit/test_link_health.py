import pytest

from fabricmon.features.audit.confidence import fewest_errors, most_errors
from tests.features.audit.rig import checked, count_up, places, ports, record

NIC = ("gpu-003", "mlx5_2/1")
PROOF = 15  # readings a minute apart; 400 Gb/s takes 12.5 minutes to prove 1e-14


def busy(link_layer="ethernet", steps=PROOF, fault=None, devices="both"):
    """Every link at a quarter of its line rate."""
    readings = record(link_layer, steps, fault, devices)
    for reading in readings:
        minutes = round((reading.time - readings[0].time) / 60)
        for port in reading.ports:
            port.values["tx_bytes"] = port.values["rx_bytes"] = minutes * 75 * 10**10
    return readings


def row(check, place):
    [table] = check.tables
    return next(
        dict(zip(table.columns, r, strict=True)) for r in table.rows if tuple(r[:2]) == place
    )


@pytest.mark.parametrize(
    ("count", "low", "high"),
    [(0, 0, 2.996), (1, 0.0513, 4.744), (10, 5.425, 16.96), (1000, 948.6, 1053.6)],
)
def test_poisson_bounds_at_95_percent(count, low, high):
    assert fewest_errors(count, 0.95) == pytest.approx(low, rel=1e-3)
    assert most_errors(count, 0.95) == pytest.approx(high, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("link_layer", ["ethernet", "infiniband"])
def test_passes_with_the_bound_that_it_proved(link_layer):
    check = checked("link_health", busy(link_layer))
    assert (check.verdict, check.summary) == ("pass", "64 of 64 links proven sound over 14 min")
    assert row(check, NIC)["BER at most"] == pytest.approx(2.996 / (400e9 * 14 * 60), rel=1e-3)
    assert row(check, NIC)["Load"] == 0.25


def test_old_counts_are_no_fault():
    readings = busy()
    for port in ports(readings, *NIC):
        port.values |= {"crc_errors": 10**6, "link_downs": 40}
    assert checked("link_health", readings).verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("link_flap", "dropped"),
        ("link_down", "is down"),
        ("link_errors", "errors in"),
        ("dirty_connector", "light"),
    ],
)
def test_a_bad_link_fails_and_no_other(fault, told):
    check = checked("link_health", busy(fault=(fault, *NIC)))
    assert check.verdict == "fail"
    assert set(places(check)) <= {NIC, ("leaf-03", "swp3")}
    assert any(told in finding.message for finding in check.findings)
    assert row(check, NIC)["Verdict"] == "fail"


@pytest.mark.slow
def test_a_drop_counts_once_for_both_ends_and_may_be_allowed():
    readings = busy()
    for end in (NIC, ("leaf-03", "swp3")):
        for n, port in enumerate(ports(readings, *end)):
            port.values["link_downs"] = int(n > 5)
    assert [f.actual for f in checked("link_health", readings).findings] == ["1"]
    assert checked("link_health", readings, flaps=1).verdict == "pass"


@pytest.mark.parametrize("fault", [("host_reboot", "gpu-003"), ("port_shut", *NIC)])
def test_restarts_and_shutdowns_are_no_drops(fault):
    assert checked("link_health", busy(fault=fault)).findings == []


def test_a_few_errors_neither_pass_nor_fail():
    readings = busy()
    for n, port in enumerate(ports(readings, *NIC)):
        port.values["crc_errors"] = 4 * (n > 5)
    check = checked("link_health", readings)
    assert (check.verdict, [f.verdict for f in check.findings]) == ("insufficient_data", ["warn"])


def test_raw_errors():
    readings = busy()
    count_up(readings, *NIC, "fec_bit_errors", int(3e-5 * 400e9 * 60))
    assert [f.actual for f in checked("link_health", readings).findings] == ["3.0e-05"]


def idle(readings):
    for end in (NIC, ("leaf-03", "swp3")):
        for signal in ("tx_bytes", "rx_bytes"):
            count_up(readings, *end, signal, 1000)
    return readings


def saturated(readings):
    for port in ports(readings, *NIC):
        port.values["crc_errors"], port.saturated = 65535, ("crc_errors",)
    return readings


def late(readings):
    return [r for r in readings if r.device != "gpu-003" or r.time > readings[0].time + 400]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "reason", "count"),
    [(idle, "carried under", 1), (saturated, "ceiling", 1), (late, "watched for under", 4)],
)
def test_a_link_without_proof_does_not_pass(spoil, reason, count):
    check = checked("link_health", spoil(busy()))
    assert (check.verdict, check.findings) == ("insufficient_data", [])
    assert [(reason in gap.reason, gap.count) for gap in check.unjudged] == [(True, count)]


def test_a_short_window_says_how_long_it_takes():
    [gap] = checked("link_health", busy(steps=4)).unjudged
    assert gap.reason.endswith("takes at least 12 min without errors")


@pytest.mark.slow
def test_one_look_or_one_end_is_too_little():
    assert checked("link_health", record()).verdict == "insufficient_data"
    assert checked("link_health", busy(devices="hosts")).verdict == "insufficient_data"
    assert checked("link_health", busy(devices="hosts"), watched="hosts").verdict == "pass"
