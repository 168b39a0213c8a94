"""The host collectors on a real kernel's RDMA stack: Soft-RoCE, with traffic and link loss.

Run it by name, or with `make test-kernel`. It downloads Debian's kernel, and needs the packages
qemu-system-x86, busybox-static, cpio, kmod, iproute2, ibverbs-utils and ibverbs-providers.
"""

import json

import pytest

from tests.kernel.guest import run_guest
from tests.support.commands import fabricmon, write_config

SECONDS = 1800  # the CPU is emulated
ROUND_TRIPS = 200
pytestmark = pytest.mark.timeout(SECONDS + 600)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    collectors = {"rdma": {"timeout": 30}, "ethtool": {"timeout": 30, "lldp": False}, "optics": {}}
    write_config(out, host="guest", interval=2, data_dir="data", collectors=collectors)
    console = run_guest(tmp_path_factory.mktemp("kernel"), out, SECONDS, ROUND_TRIPS=ROUND_TRIPS)
    assert (out / "finished").exists(), console[-4000:]
    return out


def test_the_readings_agree_with_iproute2_after_rdma_traffic(out):
    (port,) = json.loads((out / "snapshot.jsonl").read_text())["ports"]
    (statistic,) = json.loads((out / "statistic.json").read_text())
    assert (port["name"], port["aliases"], port["state"]) == ("rxe0/1", ["near"], "up")
    assert statistic["rdma_sends"] == 2 * ROUND_TRIPS
    assert statistic["link_downed"] == 3
    recorded = map(json.loads, (out / "recording.jsonl").read_text().splitlines())
    first, *_, last = (each["ports"][0]["values"] for each in recorded if each["source"] == "rdma")
    assert (first["tx_packets"], first["link_downs"]) == (0, 0)
    assert last["tx_packets"] == statistic["sent_pkts"] >= 2 * ROUND_TRIPS
    assert last["link_downs"] == 3


def test_rdma_netlink_names_the_ports_interface(out):
    assert (out / "netdevs.txt").read_text() == "{1: 'near'} None\n"


def test_two_collectors_see_three_link_losses_as_one_alert(out):
    replay = fabricmon("replay", out / "recording.jsonl", "--format", "json")
    (alert,) = json.loads(replay.stdout)["alerts"]
    assert (alert["kind"], alert["severity"]) == ("link_flap", "critical")
    assert alert["culprit"] == {"device": "guest", "port": "rxe0/1"}
    assert "dropped 3 times" in alert["summary"]


def test_check_fails_a_host_whose_link_is_lost(out):
    line, status = (out / "check.txt").read_text().splitlines()
    assert (line.startswith("FABRIC CRITICAL - rxe0/1 is down"), status) == (True, "status 2")
