"""The verdict where a site watches less, or less often, and at the edges of a window."""

import pytest

from tests.features.explain.cluster import COUNTERS, HOSTS, INTERVAL, JOB, Cluster
from tests.features.explain.test_verdict import NIC, hang, suspects
from tests.features.reports.rig import at
from tests.support.daemon import Rig
from tests.support.postgres import history_config, postgres  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture
async def rig(tmp_path):
    async with Rig(tmp_path) as rig:
        yield rig


def watching(view):
    cluster = Cluster()
    switches, hosts = cluster.devices("leaf", "spine"), cluster.devices("gpu")
    match view:
        case "hosts":
            cluster.quiet = switches
        case "switches":
            cluster.quiet = hosts
            cluster.set_pace(1, ["gpu-3", "gpu-7"])  # another job shows that the spines forward
        case "no cabling":
            cluster.hidden = {"peer", "rail"}
        case "no traffic":
            cluster.hidden = {"tx_bytes", "rx_bytes"}
        case "one NIC":
            for host in hosts:
                cluster.remove((host, "mlx5_0/1"))
        case "InfiniBand":
            cluster.hidden = {"pfc_rx_seconds", "pfc_tx_seconds", "crc_errors"}
            for facts in cluster.ports.values():
                facts["link_layer"] = "infiniband"
        case "slow switches":
            cluster.polls = dict.fromkeys(switches, (300, 285))
        case int(seconds):
            ordered = enumerate(sorted(switches | hosts))
            cluster.polls = {device: (seconds, 45 * n % seconds) for n, device in ordered}
    return cluster


def window(start, end, hosts=HOSTS):
    return {"hosts": hosts, "from": at(start), "to": at(end)}


@pytest.mark.parametrize(
    "view", ["hosts", "switches", "no cabling", "no traffic", "one NIC", "InfiniBand", 60, 300]
)
async def test_a_hang_is_clear_until_a_drop_comes_with_it(rig, view):
    cluster = watching(view)
    step = 900 if view == 300 else 300
    cluster.run(step)
    hang(cluster, 2 * step)
    answer = await cluster.explain(rig, **window(step / 3, step * 5 / 3))
    assert (answer["verdict"], answer["points_to"]) == ("clear", [])
    assert ("traffic stopped at" in answer["summary"]) == (view != "no traffic")
    cluster.set_pace(1)
    cluster.run(3 * step)
    for end in (NIC, cluster.far(NIC)):
        cluster.add(end, link_downs=1)
    hang(cluster, 4 * step)
    answer = await cluster.explain(rig, **window(step * 7 / 3, step * 11 / 3))
    assert suspects(answer) == [NIC]


@pytest.mark.parametrize("counter", ["link_downs", "tx_discards"])
async def test_what_a_slow_poll_shows_only_after_the_job_died(rig, counter):
    cluster = watching("slow switches")
    cluster.run(615)
    cluster.add(cluster.far(NIC), **{counter: 500 if counter == "tx_discards" else 1})
    hang(cluster, 900)
    for end in (645, 780):
        (suspect,) = (await cluster.explain(rig, **window(300, end)))["suspects"]
        assert (suspect["device"] in ("gpu-2", "leaf-2"), suspect["at"]) == (True, at(end))
    assert (await cluster.explain(rig, **window(300, 570)))["verdict"] == "clear"


async def test_a_drop_just_before_the_job_that_a_slow_poll_shows_in_it(rig):
    cluster = watching("slow switches")
    cluster.run(300)
    cluster.add(cluster.far(NIC), link_downs=1)
    cluster.run(1200)
    assert (await cluster.explain(rig, start=420))["verdict"] == "clear"


@pytest.mark.parametrize("drops_again", [False, True])
async def test_a_prolog_s_reset_that_a_leaf_shows_after_it_missed_two_polls(rig, drops_again):
    cluster = Cluster()
    cluster.polls = dict.fromkeys(cluster.devices("leaf"), (60, 0))
    cluster.run(600)
    cluster.set_pace(0)
    cluster.quiet = {"leaf-2"}
    nics = [("gpu-2", "mlx5_0/1"), NIC]
    for state, until in (("down", 615), ("up", 630)):
        for nic in nics:
            cluster.set_link(nic, state)
        cluster.run(until)
    for nic in nics:
        cluster.ports[nic]["values"] |= dict.fromkeys(COUNTERS, 0)
    cluster.run(660)
    cluster.set_pace(1)
    cluster.run(750)
    for end in (NIC, cluster.far(NIC)):
        cluster.add(end, link_downs=int(drops_again))
    cluster.quiet = set()
    cluster.run(1200)
    answer = await cluster.explain(rig, start=600)
    assert suspects(answer) == [NIC] * drops_again


async def test_a_drop_across_a_gap_inside_the_run(tmp_path, history_config):  # noqa: F811
    cluster = Cluster()
    cluster.run(600)
    cluster.quiet = cluster.devices("")
    cluster.add(NIC, link_downs=1)
    cluster.run(720)
    cluster.quiet = set()
    cluster.run(750)
    cluster.add(("gpu-1", NIC[1]), ack_timeouts=40)
    cluster.set_pace(0.5)
    cluster.run(1200)
    async with Rig(tmp_path, history=history_config) as rig:
        answer = await cluster.explain(rig)
        assert suspects(answer) == [NIC, ("gpu-1", NIC[1])]
        assert "before 00:12:15Z, while it was not watched" in answer["summary"]
        assert (await cluster.explain(rig, start=840))["verdict"] == "clear"


async def test_a_job_that_ended_in_a_gap_is_not_cleared(rig):
    cluster = Cluster()
    cluster.run(1200)
    cluster.quiet = cluster.devices("")
    cluster.run(1500)
    cluster.quiet = set()
    cluster.run(1560)
    answer = await cluster.explain(rig, **window(60, 1380))
    assert (answer["verdict"], answer["coverage"] > 0.8) == ("unknown", True)


async def test_windows_in_the_future_and_shorter_than_a_minute(rig):
    cluster = Cluster()
    cluster.run(300)
    cluster.set_link(NIC, "down")
    cluster.run(420)
    for start, end, verdict in [
        (130, 150, "clear"),
        (290, 320, "implicated"),
        (900, 999, "unknown"),
    ]:
        assert (await cluster.explain(rig, **window(start, end)))["verdict"] == verdict


@pytest.mark.parametrize("view", ["no traffic", "never sent"])
async def test_lost_uplinks_count_where_no_traffic_shows(rig, view):
    cluster = watching(view)
    cluster.set_pace(0)
    cluster.run(60)
    for port in ("swp21", "swp22"):
        cluster.set_link(("leaf-1", port), "down")
    cluster.run(300)
    assert suspects(await cluster.explain(rig, start=120))[0][0] == "leaf-1"
    assert (await cluster.explain(rig, **window(120, 300, "gpu-1")))["verdict"] == "clear"


@pytest.mark.parametrize(("view", "hosts"), [("no traffic", HOSTS), ("one NIC", "gpu-2")])
async def test_a_stalling_nic_with_little_to_compare(rig, view, hosts):
    cluster = watching(view)
    cluster.run(120)
    cluster.pause(NIC, 14)
    cluster.run(420)
    assert suspects(await cluster.explain(rig, **window(60, 420, hosts))) == [NIC]


async def test_a_nic_that_counts_no_traffic_is_not_idle(rig):
    cluster = watching("hosts")
    cluster.run(300)
    for reading in cluster.readings:
        for name in ("tx_bytes", "rx_bytes") if reading.device == NIC[0] else ():
            del reading.ports[1].values[name]
    assert (await cluster.explain(rig))["verdict"] == "clear"


async def test_hosts_that_count_no_timeouts_cannot_clear_unwatched_switches(rig):
    cluster = watching("hosts")
    cluster.hidden = {"ack_timeouts"}
    cluster.run(300)
    assert (await cluster.explain(rig))["verdict"] == "unknown"


async def test_a_host_that_only_stopped_reporting_does_not_clear_its_links(rig):
    cluster = watching("hosts")
    cluster.run(600)
    cluster.quiet.add("gpu-5")
    hang(cluster, 900)
    answer = await cluster.explain(rig)
    assert (answer["verdict"], answer["points_to"][0]["device"]) == ("unknown", "gpu-5")


async def test_a_restart_as_a_cure_does_not_excuse_the_link(rig):
    cluster = watching("one NIC")
    cluster.run(300)
    cluster.set_link(NIC, "down")
    hang(cluster, 600)
    cluster.boots["gpu-2"] += 1
    cluster.set_link(NIC, "up")
    cluster.run(660)
    assert suspects(await cluster.explain(rig)) == [NIC]


async def test_a_restart_is_the_host_s_failure_only_while_the_job_runs(rig):
    cluster = Cluster()
    cluster.run(300)
    cluster.quiet.add("gpu-2")
    for state, until in (("down", 480), ("up", 510)):
        for rail in (0, 1):
            cluster.set_link(("gpu-2", f"mlx5_{rail}/1"), state)
        hang(cluster, until)
    cluster.boots["gpu-2"] += 1
    cluster.quiet.clear()
    cluster.set_pace(1)
    cluster.run(1200)
    during, later = [await cluster.explain(rig, **window(*w)) for w in [(60, 480), (540, 1200)]]
    assert (during["verdict"], during["points_to"][0]["device"]) == ("clear", "gpu-2")
    assert (later["verdict"], later["points_to"]) == ("clear", [])


async def test_leaves_that_lose_every_link_are_not_crashed_hosts(rig):
    cluster = watching("switches")
    cluster.run(300)
    for end in [end for end in cluster.ports if end[0] in ("leaf-1", "leaf-2")]:
        cluster.set_link(end, "down")
    hang(cluster, 480)
    assert set(suspects(await cluster.explain(rig))) == {("leaf-1", None), ("leaf-2", None)}


async def test_a_host_that_went_quiet_with_timeouts_of_its_own_lost_its_path(rig):
    cluster = Cluster()
    cluster.run(600)
    cluster.set_pace(0, ["gpu-2"])
    cluster.add(NIC, ack_timeouts=40)
    cluster.run(645)
    hang(cluster, 840)
    assert suspects(await cluster.explain(rig)) == [NIC]


async def test_a_fault_that_slowed_the_job_counts_after_it_has_finished(rig):
    cluster = Cluster()
    cluster.run(300)
    cluster.add(NIC, link_downs=1)
    for pace, until in ((0.5, 600), (1, 1200), (0, 1380)):
        cluster.set_pace(pace)
        cluster.run(until)
    assert suspects(await cluster.explain(rig)) == [NIC]


async def test_timeouts_of_a_job_that_hung_in_its_first_minute(rig):
    cluster = Cluster()
    cluster.run(105)
    cluster.add(NIC, ack_timeouts=40)
    hang(cluster, 600)
    assert suspects(await cluster.explain(rig, start=70)) == [NIC]


async def test_an_epilog_s_reset_is_no_fault_and_hides_none(rig):
    cluster = Cluster()
    cluster.run(570)
    cluster.add(NIC, ack_timeouts=40)
    cluster.run(600)
    for nic in [end for end in cluster.ports if end[0] in JOB]:
        cluster.add(cluster.far(nic), link_downs=1, crc_errors=50)
        cluster.ports[nic]["values"] |= dict.fromkeys(COUNTERS, 0)
    hang(cluster, 720)
    assert suspects(await cluster.explain(rig, **window(60, 605))) == [NIC]


async def test_a_drop_in_the_storage_fabric_long_after_the_data_was_read(rig):
    compute, storage = Cluster(), Cluster()
    storage.run(240)
    hang(storage, 900)
    storage.add(NIC, link_downs=1)
    storage.run(1140)
    compute.run(900)
    hang(compute, 1140)
    for reading in storage.readings:
        reading.fabric = "storage"
    compute.readings = sorted(compute.readings + storage.readings, key=lambda each: each.time)
    (suspect,) = (await compute.explain(rig))["suspects"]
    assert (suspect["fabric"], suspect["device"]) == ("storage", "gpu-2")


@pytest.mark.parametrize(("other_job", "verdict"), [(0, "unknown"), (1, "clear")])
async def test_without_timeouts_only_other_traffic_shows_that_the_spines_forward(
    rig, other_job, verdict
):
    cluster = Cluster()
    cluster.hidden = {"ack_timeouts"}
    cluster.set_pace(other_job, ["gpu-3", "gpu-7"])
    cluster.run(600)
    hang(cluster)
    answer = await cluster.explain(rig)
    assert answer["verdict"] == verdict
    assert ("Nothing crossed spine-[1-2] after" in answer["summary"]) == (not other_job)


async def test_a_stall_that_slow_polls_date_after_the_job_died(rig):
    cluster, stuck = watching("slow switches"), ("spine-1", "swp1")
    cluster.run(645)
    cluster.set_pace(0)
    cluster.run(1200, lambda: cluster.pause(stuck, INTERVAL))
    answer = await cluster.explain(rig, **window(300, 660))
    assert (answer["verdict"], suspects(answer)) == ("implicated", [("spine-1", None)])
    assert (await cluster.explain(rig, **window(300, 570)))["verdict"] == "clear"
