"""An alert is `mended` only if somebody saw its fault gone."""

import pytest

from tests.support.watch import Watch, port, reading

FAULTS = {
    "link_down": lambda time: {"state": "down"},
    "link_degraded": lambda time: {"speed_bps": 100e9},
    "link_errors": lambda time: {"crc_errors": time},
    "monitoring_gap": lambda time: {},
    "device_down": lambda time: {},
}


def resolutions(kind, with_switch, host_returns):
    """The fault begins at 300 s, and its host is gone from 900 s."""
    watch = Watch(limits={"retire_after": "90m"})
    for time in range(0, 7300, 60):
        gone = 900 <= time < (3000 if host_returns else 10**6)
        seen = {"crc_errors": 900 * (time >= 900)}
        seen |= FAULTS[kind](time) if 300 <= time < 900 else {}
        readings = [reading(time, port(), device="h-other", interval=60)]
        if not gone:
            readings.append(reading(time, port("a", **seen), port("b"), interval=60))
        if with_switch:
            dark = gone and kind != "monitoring_gap"
            state = "down" if dark else seen.get("state", "up")
            ports = [
                port("1", state, None if state == "down" else ("h", "a")),
                port("2", "down" if dark else "up", None if dark else ("h", "b")),
                port("3"),
            ]
            readings.append(reading(time, *ports, device="leaf", interval=60))
        watch.feed(*readings)
    return [alert.resolution for alert in watch.alerts if alert.kind == kind]


@pytest.mark.parametrize(
    ("kind", "with_switch"),
    [(kind, False) for kind in FAULTS if kind != "device_down"]
    + [("device_down", True), ("monitoring_gap", True)],
)
def test_an_alert_expires_with_its_host_unless_the_host_returns_healthy(kind, with_switch):
    assert resolutions(kind, with_switch, host_returns=False) == ["expired"]
    assert resolutions(kind, with_switch, host_returns=True) == ["mended"]


@pytest.mark.parametrize("kind", ["link_degraded", "link_errors"])
def test_a_bad_link_is_not_mended_by_going_dark(kind):
    assert "mended" not in resolutions(kind, with_switch=True, host_returns=False)
    assert resolutions(kind, with_switch=True, host_returns=True) == ["mended"]
