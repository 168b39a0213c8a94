"""The whole path on a real kernel interface: flaps, one alert, and a crash."""

import time

import pytest

from tests.support.daemon import DaemonProcess
from tests.support.needs import wait_for
from tests.support.netns import VethPair

pytestmark = pytest.mark.slow

COLLECTORS = {"ethtool": {"interfaces": ["veth*"], "lldp": False}}


def test_real_flaps_are_one_alert_that_outlasts_kill_9(tmp_path):
    with (
        VethPair() as pair,
        pair.inside(),
        DaemonProcess(tmp_path, host="gpu-1", interval=1, collectors=COLLECTORS) as daemon,
    ):

        def the_alert_saying(words):
            wait_for(lambda: any(words in each["summary"] for each in daemon.alerts()), words, 90)
            (alert,) = daemon.alerts()
            assert (alert["kind"], alert["state"]) == ("link_flap", "firing")
            assert alert["culprit"] == {"device": "gpu-1", "port": "veth0"}
            return alert

        assert daemon.alerts() == []
        pair.flap(2)
        first = the_alert_saying("dropped 2 times")
        assert first["severity"] == "warning"
        pair.flap()
        assert the_alert_saying("dropped 3 times")["severity"] == "critical"

        daemon.kill()
        pair.flap()  # while nobody is watching
        daemon.start()
        time.sleep(3)  # in which a second alert, or a resolution, would come
        after = the_alert_saying("dropped")
        assert (after["id"], after["opened_at"]) == (first["id"], first["opened_at"])
        pair.flap()
        assert the_alert_saying("dropped 5 times")["id"] == first["id"]
