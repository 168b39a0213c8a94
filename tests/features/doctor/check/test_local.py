"""`fabricmon check` with no daemon."""

import os

import pytest

from fabricmon.features.doctor.check.local import Expected, judge_host
from fabricmon.features.doctor.check.memory import FILE_NAME
from fabricmon.features.doctor.settings import CheckConfig
from tests.support.sysfs import FakeSysfs, link, write_files

HOUR = 3600


class Host(FakeSysfs):
    now = 1_767_225_600.0
    overrides = ()

    def check(self, after=30, timeout=60, **expected):
        self.now += after
        folders = {"sysfs_root": self.root, "data_dir": self.root.parent / "data"}
        config = CheckConfig(host="gpu-1", overrides=self.overrides, **folders)
        answer = judge_host(config, Expected(**expected), timeout, lambda: self.now)
        assert answer.drain == (answer.status == "critical")
        return f"{answer.status}: {answer.summary}"


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path / "sys", rails=4)


def test_a_port_that_was_never_used_is_no_fault_unless_it_is_expected(host):
    host.set_state("mlx5_3", "disabled")
    assert host.check() == "ok: 3 of 4 ports up"
    assert host.check(ports=4) == "critical: 3 of 4 expected ports have a link"


def test_a_port_that_was_up_or_carried_traffic_must_be_up(host):
    host.set_state("mlx5_3", "down")
    host.set_counters("mlx5_3", port_rcv_packets=9)
    assert host.check() == "critical: mlx5_3/1 is down"
    host.set_state("mlx5_0", "down")
    assert host.check(exclude=["mlx5_3"]) == "critical: mlx5_0/1 is down"
    assert host.check(exclude=["mlx5_[03]/1"]) == "ok: 2 of 2 ports up"


def test_a_missing_subnet_manager_drains_no_host(host):
    for rail in range(4):
        host.set_state(f"mlx5_{rail}", "init")
    assert host.check(ports=4).startswith("warning: mlx5_0/1 has a link, but no subnet manager")


def test_speed_is_held_to_the_flag_then_the_past_then_the_other_ports(host):
    host.set_state("mlx5_1", "up", rate="200 Gb/sec (4X HDR)")
    assert host.check().startswith("warning: mlx5_1/1 runs at 200G 4X; 3 other ports")
    assert host.check(speed_bps=200e9) == "ok: 4 of 4 ports up"
    assert host.check(speed_bps=400e9) == "critical: mlx5_1/1 runs at 200G 4X, not 400G"
    host.set_state("mlx5_1", "up", rate="100 Gb/sec (2X HDR)")
    assert host.check() == "critical: mlx5_1/1 runs at 100G 2X, and has run at 200G"


def test_flaps_between_runs_count_and_then_age(host):
    host.set_counters("mlx5_2", link_downed=40)
    assert host.check().startswith("ok")
    host.set_counters("mlx5_2", link_downed=42)
    assert host.check() == "warning: mlx5_2/1 dropped 2 times in 24 h"
    host.set_counters("mlx5_2", link_downed=1)  # cleared, and one more
    assert host.check() == "critical: mlx5_2/1 dropped 3 times in 10 min"
    assert host.check(after=HOUR) == "warning: mlx5_2/1 dropped 3 times in 24 h"
    assert host.check(after=24 * HOUR).startswith("ok")


def test_flaps_at_unknown_times_in_a_long_gap_are_no_burst(host):
    host.check()
    host.set_counters("mlx5_2", link_downed=5)
    assert host.check(after=2 * HOUR).startswith("warning")


def test_a_damaged_or_unwritable_memory_costs_only_the_flaps(host, tmp_path):
    host.check()
    (tmp_path / "data" / FILE_NAME).write_text('{"ports": [')
    assert host.check() == "ok: 4 of 4 ports up"
    (tmp_path / "data").rename(tmp_path / "old")
    (tmp_path / "data").touch()
    assert host.check().startswith("ok: 4 of 4 ports up; flaps are not followed")


@pytest.mark.slow
def test_a_read_that_hangs_is_unknown_and_not_a_missing_port(host):
    state = host.port("mlx5_1") / "state"
    state.unlink()
    os.mkfifo(state)
    assert host.check(ports=4, timeout=2) == "unknown: mlx5_1 cannot be read"
    os.close(os.open(state, os.O_WRONLY | os.O_NONBLOCK))  # frees the thread


def test_a_clock_that_steps_back_makes_no_burst_of_old_flaps(host):
    for drops in range(4):
        host.set_counters("mlx5_2", link_downed=drops)
        host.check(after=48 * HOUR)
    assert host.check(after=-365 * 24 * HOUR).startswith("ok")


def test_requests_that_failed_between_runs_warn_for_an_hour(host):
    host.set_counters("mlx5_1", req_transport_retries_exceeded=40)
    assert host.check().startswith("ok")
    host.set_counters("mlx5_1", req_transport_retries_exceeded=48)
    assert host.check() == "warning: RDMA requests from mlx5_1/1 failed after their last retry"
    assert host.check(after=HOUR + 1).startswith("ok")


def test_nics_that_pods_have_taken_are_not_missing(host):
    write_files(host.root, {"module/ib_core/parameters/netns_mode": "N"})
    answers = []
    for rail in range(4):
        device, verbs = host.device(f"mlx5_{rail}"), host.root / "class/infiniband_verbs"
        write_files(verbs / f"uverbs{rail}", {"ibdev": device.name})
        link(verbs / f"uverbs{rail}/device", device.parents[1])
        host.remove_device(device.name)
        device.parent.mkdir()
        answers.append(host.check(ports=4))
    assert answers[0] == "ok: 3 of 4 ports up"
    assert answers[3] == "unknown: every RDMA device is in another network namespace"


def test_an_override_holds_for_its_own_ports(host):
    rules = {"link_flap": {"warning_drops": 5}, "link_down": {"enabled": False}, "subnet": {}}
    host.overrides = [{"match": {"device": "gpu-[1-4]", "port": "mlx5_[01]"}, "rules": rules}]
    host.check()
    host.set_state("mlx5_0", "down")
    for name in ("mlx5_1", "mlx5_2"):
        host.set_counters(name, link_downed=2)
    assert (
        host.check().startswith("warning: mlx5_2/1 dropped 2 times in") and ";" not in host.check()
    )
