"""Was it the network? Each test is a job that runs for ten minutes before something happens."""

import pytest

from fabricmon.storage.tables import activity
from tests.features.explain.cluster import COUNTERS, HOSTS, JOB, Cluster
from tests.features.reports.rig import at
from tests.support.daemon import Rig

pytestmark = pytest.mark.slow

NIC = ("gpu-2", "mlx5_1/1")


@pytest.fixture
async def rig(tmp_path):
    async with Rig(tmp_path) as rig:
        yield rig


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.run(600)
    return cluster


def hang(cluster, until=1020):
    cluster.set_pace(0)
    cluster.run(until)


def suspects(answer):
    return [(each["device"], each["port"]) for each in answer["suspects"]]


def timeline(answer):
    return [(each["at"], each["text"]) for each in answer["timeline"]]


async def test_a_sound_fabric_is_clear_and_says_what_was_watched(rig, cluster):
    hang(cluster)
    answer = await cluster.explain(rig)
    assert (answer["verdict"], answer["coverage"], answer["suspects"]) == ("clear", 1, [])
    assert "8 NICs with their cables, 8 uplinks and 6 switches" in answer["summary"]
    assert timeline(answer)[1] == (at(600), "The job's traffic stopped.")
    first = answer["traffic"][0]
    assert first["bytes_per_second"] == pytest.approx(8e10, rel=0.03)
    assert first["rails"] == pytest.approx({"0": 4e10, "1": 4e10}, rel=0.03)


async def test_one_short_drop_that_raises_no_alert(rig, cluster):
    cluster.set_link(NIC, "down")
    hang(cluster, 615)
    cluster.set_link(NIC, "up")
    cluster.run(1020)
    answer = await cluster.explain(rig)
    assert not [alert for alert in await rig.alerts() if alert["severity"] != "info"]
    assert (answer["verdict"], suspects(answer)) == ("implicated", [NIC])
    assert "The job's traffic stopped at 00:10:00Z" in answer["summary"]


@pytest.mark.parametrize(
    ("end", "amounts"),
    [(NIC, {"ack_timeouts": 40}), (("spine-2", "swp3"), {"tx_discards": 41_000})],
)
async def test_a_burst_counts_only_when_the_traffic_changed(rig, cluster, end, amounts):
    cluster.add(end, **amounts)
    cluster.run(1200)
    assert (await cluster.explain(rig))["verdict"] == "clear"
    cluster.add(end, **{name: 3 * amount for name, amount in amounts.items()})
    hang(cluster, 1500)
    assert suspects(await cluster.explain(rig)) == [end]


async def test_timeouts_that_a_nic_always_counts_are_no_burst(rig):
    cluster = Cluster()
    cluster.run(600, lambda: cluster.add(NIC, ack_timeouts=5))
    cluster.add(NIC, ack_timeouts=10)
    hang(cluster)
    assert (await cluster.explain(rig))["verdict"] == "clear"


@pytest.mark.parametrize("source", [NIC, ("gpu-3", "mlx5_1/1"), ("leaf-2", "swp2")])
async def test_a_short_stall_is_laid_on_its_source(rig, cluster, source):
    for end in {source, cluster.far(NIC)}:
        cluster.pause(end, 14)
    hang(cluster)
    assert suspects(await cluster.explain(rig))[0] == source


async def test_faults_elsewhere_or_at_another_time_implicate_nothing(rig):
    cluster = Cluster()
    cluster.run(60)
    cluster.add(NIC, link_downs=3)
    cluster.run(600)
    for elsewhere in (("gpu-3", "mlx5_0/1"), ("leaf-5", "swp21")):
        cluster.set_link(elsewhere, "down")
    hang(cluster)
    answer = await cluster.explain(rig, start=180)
    assert len(await rig.alerts()) == 3
    assert answer["verdict"] == "clear"


async def test_a_drop_that_the_job_got_over_does_not_explain_a_later_hang(rig, cluster):
    cluster.add(NIC, link_downs=1)
    cluster.run(1500)
    assert suspects(await cluster.explain(rig)) == [NIC]
    hang(cluster, 1800)
    answer = await cluster.explain(rig)
    assert answer["verdict"] == "clear"
    assert "gpu-2 mlx5_1/1" in timeline(answer)[1][1]


async def test_a_dead_spine_is_one_suspect(rig, cluster):
    cluster.quiet.add("spine-1")
    for leaf in range(1, 7):
        cluster.set_link((f"leaf-{leaf}", "swp21"), "down")
    cluster.set_pace(0.5)
    cluster.run(1020)
    answer = await cluster.explain(rig)
    assert suspects(answer) == [("spine-1", None)]
    assert answer["suspects"][0]["alert"] == (await rig.alerts())[0]["id"]


@pytest.mark.parametrize(
    ("start", "stops_at", "first"),
    [
        (720, 600, ("leaf-1", None)),  # the job never got going
        (60, 840, ("leaf-1", None)),  # it retried for some minutes
        (720, 1500, NIC),  # it ran well without that leaf
    ],
)
async def test_a_dead_leaf_comes_before_a_brief_flap(rig, cluster, start, stops_at, first):
    cluster.quiet.add("leaf-1")
    for end in [end for end in cluster.ports if end[0] == "leaf-1"]:
        cluster.set_link(end, "down")
    cluster.run(stops_at)
    hang(cluster, max(stops_at, start + 60))
    for end in (NIC, cluster.far(NIC)):
        cluster.add(end, link_downs=1)
    cluster.run(cluster.time + 420)
    answer = await cluster.explain(rig, start=start)
    assert suspects(answer)[0] == first
    assert {NIC, ("leaf-1", None)} <= set(suspects(answer))


async def test_a_host_that_went_quiet_first_is_named(rig, cluster):
    cluster.set_pace(0, ["gpu-5"])
    cluster.run(645)
    cluster.add(NIC, ack_timeouts=40)
    hang(cluster)
    answer = await cluster.explain(rig)
    assert (answer["verdict"], answer["points_to"][0]["device"]) == ("clear", "gpu-5")
    assert "gpu-5 went quiet about 4" in answer["summary"]


async def test_a_host_that_crashed_is_not_the_network(rig, cluster):
    cluster.quiet.add("gpu-5")
    for rail in (0, 1):
        cluster.set_link(("gpu-5", f"mlx5_{rail}/1"), "down")
    hang(cluster)
    answer = await cluster.explain(rig)
    assert (answer["verdict"], answer["points_to"][0]["device"]) == ("clear", "gpu-5")


async def test_the_job_that_was_in_the_way_is_named(rig, cluster):
    def crowd():
        for end in (("spine-1", "swp1"), cluster.far(("gpu-1", "mlx5_0/1"))):
            cluster.pause(end, 0.6)

    other = {"id": "99", "tenant": "zeta", "hosts": ["gpu-[3-4,7-8]"], "started_at": at(590)}
    await rig.http.post("/api/v1/jobs", json={"jobs": [other]})
    cluster.set_pace(2, ["gpu-3", "gpu-4", "gpu-7", "gpu-8"])
    cluster.set_pace(0.6)
    cluster.run(1200, crowd)
    answer = await cluster.explain(rig)
    assert "The traffic of job 99 of zeta filled the link leaf-1 swp21" in answer["summary"]


async def test_a_link_with_room_to_spare_did_not_slow_a_job_whose_demand_fell(rig, cluster):
    def brief_queues():
        for end in (("spine-1", "swp1"), cluster.far(("gpu-1", "mlx5_0/1"))):
            cluster.pause(end, 0.6)

    cluster.set_pace(1, ["gpu-3", "gpu-4", "gpu-7", "gpu-8"])
    cluster.set_pace(0.3)
    cluster.run(1200, brief_queues)
    assert (await cluster.explain(rig))["verdict"] == "clear"


async def test_with_too_little_watched_it_is_unknown(rig, cluster):
    cluster.run(660)
    cluster.quiet = {"gpu-6", "leaf-3", "leaf-4"}
    cluster.run(900)
    hang(cluster, 1080)
    answer = await cluster.explain(rig)
    assert answer["verdict"] == "unknown"
    assert "NICs of gpu-6 were not watched at 00:15:00Z." in answer["missing"]
    before = await rig.get("/api/v1/explain", hosts=HOSTS, from_=at(-900), to=at(-60))
    assert (before["verdict"], before["coverage"]) == ("unknown", 0)


async def test_a_job_by_its_id_and_names_that_are_unknown(rig, cluster):
    await cluster.feed(rig)
    job = {"id": "7", "name": "llm", "hosts": list(JOB), "started_at": at(60)}
    await rig.http.post(
        "/api/v1/jobs", json={"jobs": [job | {"ended_at": at(500), "outcome": "failed"}]}
    )
    answer = await rig.get("/api/v1/explain", job="7")
    assert (answer["hosts"], answer["from"], answer["to"]) == (HOSTS, at(60), at(500))
    assert answer["job"]["outcome"] == "failed"
    for query, named in [
        ({"job": "8"}, "'8'"),
        ({"hosts": "gpu-[8-11]"}, "gpu-[10-11]"),
        ({"hosts": "gpu-1,leaf-1"}, "leaf-1"),
        ({"hosts": "cpu*"}, "cpu*"),
        ({}, "give `job` or `hosts`"),
    ]:
        response = await rig.http.get("/api/v1/explain", params=query)
        assert (response.status_code, named in response.text) == (400, True), response.text


async def test_without_minutes_the_traffic_is_by_the_hour(rig, cluster):
    await cluster.explain(rig)
    await rig.core.query(lambda connection: connection.execute(activity.delete()))
    (point,) = (await cluster.explain(rig))["traffic"]
    assert (point["seconds"], point["bytes_per_second"]) == (3600, pytest.approx(8e10))


@pytest.mark.parametrize(("idle", "suspected"), [([NIC], True), ([NIC, ("gpu-1", NIC[1])], False)])
async def test_a_nic_that_the_job_left_idle_unless_many_hosts_do(rig, idle, suspected):
    cluster = Cluster()
    before = {nic: dict(cluster.ports[nic]["values"]) for nic in idle}
    cluster.run(150, lambda: [cluster.ports[nic]["values"].update(before[nic]) for nic in idle])
    assert suspects(await cluster.explain(rig)) == idle * suspected


async def test_a_prolog_that_resets_the_nics_is_one_harmless_line(rig, cluster):
    cluster.set_pace(0)
    for host in JOB:
        for nic in ((host, "mlx5_0/1"), (host, "mlx5_1/1")):
            cluster.add(cluster.far(nic), link_downs=1)
            cluster.ports[nic]["values"] |= dict.fromkeys(COUNTERS, 0)
    cluster.run(660)
    cluster.set_pace(1)
    cluster.run(1020)
    answer = await cluster.explain(rig, start=590)
    assert (answer["verdict"], answer["points_to"]) == ("clear", [])
    assert [each["text"] for each in answer["timeline"] if each["about"] != "traffic"] == [
        f"The NICs of {HOSTS} were reset, and all of their links dropped."
    ]


async def test_a_list_that_is_cut_says_so(rig, cluster, monkeypatch):
    monkeypatch.setattr("fabricmon.features.explain.verdict.MAX_SUSPECTS", 1)
    monkeypatch.setattr("fabricmon.features.explain.timeline.MAX_EVENTS", 1)
    for nic in (NIC, ("gpu-5", "mlx5_0/1")):
        for end in (nic, cluster.far(nic)):
            cluster.add(end, link_downs=1)
    hang(cluster)
    answer = await cluster.explain(rig)
    assert len(answer["suspects"]) == 1
    assert answer["notes"] == [
        "There are more than 1 suspects; only the most likely are listed.",
        "The timeline has only the gravest 1 of the fabric's 2 events.",
    ]
