import pytest

from fabricmon.features.demo.simulator import Visibility
from fabricmon.storage.tables import planned_downtime
from fabricmon.util.times import rfc3339
from tests.support.daemon import START
from tests.support.oncall import Hub, small_fabric
from tests.support.postgres import history_config, postgres  # noqa: F401

NIC = ("gpu-002", "mlx5_1/1")


def port(hub, device, name):
    return hub.core.engine.watched["a"].fabric.ports.find_port(device, name)


async def downtime(hub):
    return await hub.core.query(
        lambda connection: connection.execute(planned_downtime.select()).all()
    )


@pytest.mark.slow
async def test_each_selector_mutes_its_own_and_no_other(hub):
    simulation = small_fabric()
    await hub.run(simulation, 60)
    simulation.inject("link_down", "a", *NIC)
    await hub.run(simulation, 100)
    (alert,), far = await hub.alerts(), port(hub, *NIC).peer
    cases = [
        ({"fabric": "a"}, True),
        ({"fabric": "b"}, False),
        ({"fabric": "*", "kind": "link_down"}, True),
        ({"kind": "link_flap"}, False),
        ({"device": "GPU-002.example.org"}, True),
        ({"device": "gpu-00?"}, True),
        ({"device": "gpu-003"}, False),
        ({"device": far.device.name}, True),
        ({"device": far.device.name, "port": far.name}, True),
        ({"device": "*", "port": "mlx5_1"}, True),
        ({"device": "gpu-002", "port": "mlx5_2/1"}, False),
        ({"rail": alert["rail"]}, True),
        ({"rail": alert["rail"], "device": "gpu-002"}, True),
        ({"rail": alert["rail"], "device": "gpu-003"}, False),
        ({"rail": int(alert["rail"]) + 1}, False),
    ]
    for selectors, mutes in cases:
        silence = await hub.silence(**selectors)
        assert bool((await hub.alerts())[0]["muted_by"]) == mutes, selectors
        await hub.delete(f"silences/{silence['id']}")
        assert (await hub.alerts())[0]["muted_by"] is None
    assert (await hub.silence(device="gpu-002"))["ports"] == 8
    assert (await hub.silence(rail=alert["rail"]))["ports"] == 16
    assert (await hub.silence(device="gpu-02"))["ports"] == 0


@pytest.mark.slow
async def test_a_silence_keeps_the_record_and_what_still_fires_is_told_at_its_end(hub, hook):
    silence = await hub.silence(fabric="a", duration="10m")
    passing, lasting = hub.open("gpu-1"), hub.open("gpu-2")
    hub.resolve(passing)
    await hub.wait(300, step=100)
    await hub.crash()
    await hub.wait(300, step=100)
    assert not hook.bodies and all(silence["id"] in a["muted_by"] for a in await hub.alerts())
    await hub.wait(1)
    assert [(body["type"], body["alert"]["id"]) for body in hook.bodies] == [
        ("alert.opened", lasting)
    ]
    muted = {alert["id"]: bool(alert["muted_by"]) for alert in await hub.alerts()}
    assert muted == {passing: True, lasting: False}
    (entry,) = await hub.logged("silence.created")
    assert (entry["actor"], entry["time"], entry["fabric"]) == ("local:owner", START, "a")


@pytest.mark.slow
async def test_a_silence_withdraws_a_page_and_its_end_pages_again(hub, hook, slack, pagerduty):
    key = hub.open()
    await hub.wait()
    silence = await hub.silence(fabric="a")
    hub.change(key, kind="link_down")
    await hub.wait()
    assert not pagerduty.open and len(slack.bodies) == 1
    assert (await hub.delete(f"silences/{silence['id']}"))["ended_by"] == "local:owner"
    await hub.delete(f"silences/{silence['id']}")
    await hub.wait()
    assert pagerduty.open[key]["class"] == "link_down" and "still firing" in slack.titles[1]
    assert hook.types == ["alert.opened", "alert.muted", "alert.unmuted"]
    assert len(await hub.logged("silence.ended")) == 1


async def test_what_has_eased_under_a_silence_does_not_page_at_its_end(hub, pagerduty):
    await hub.silence(fabric="a", duration="1m")
    hub.change(hub.open(), current_severity="warning")
    await hub.wait(120, step=30)
    assert not pagerduty.times


async def test_a_silence_for_later_waits_and_can_be_called_off(hub, hook):
    await hub.run(small_fabric(), 20)
    later = await hub.silence(fabric="a", starts_at=rfc3339(hub.now + 60), maintenance=True)
    hub.open()
    assert (await hub.get("/api/v1/silences", state="pending"))["silences"][0]["id"] == later["id"]
    await hub.delete(f"silences/{later['id']}")
    await hub.wait(120, step=30)
    assert hook.types == ["alert.opened"] and not await downtime(hub)
    assert not (await hub.get("/api/v1/silences", state="open"))["silences"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("switch", "link_layer"), [("leaf-02", "infiniband"), ("spine-01", "ethernet")]
)
async def test_work_on_a_switch_pages_nobody(hub, hook, switch, link_layer):
    simulation = small_fabric(pod={"link_layer": link_layer})
    await hub.run(simulation, 120)
    window = await hub.silence(device=switch, maintenance=True)
    outage = simulation.inject("switch_down", "a", switch)
    await hub.run(simulation, 600)
    assert await hub.alerts()
    simulation.clear(outage)
    await hub.run(simulation, 30)
    await hub.delete(f"silences/{window['id']}")
    await hub.run(simulation, 600)
    assert hook.types == ["maintenance.closed"]
    assert "all are back as they were" in hook.bodies[0]["text"]


@pytest.mark.slow
async def test_a_window_covers_hosts_that_it_cuts_off_and_symptoms_but_no_other_fault(hub, hook):
    simulation = small_fabric(pod={"rail_optimised": False, "hosts_per_leaf": 4})
    await hub.run(simulation, 120)
    leaf = port(hub, *NIC).peer.device
    await hub.silence(device=leaf.name, maintenance=True)
    simulation.inject("host_reboot", "a", "gpu-002", duration=900)
    simulation.inject("link_down", "a", "gpu-007", "mlx5_0/1")
    await hub.run(simulation, 300)
    muted = {a["culprit"]["device"]: bool(a["muted_by"]) for a in await hub.alerts()}
    assert muted == {"gpu-002": True, "gpu-007": False}
    assert [body["alert"]["culprit"]["device"] for body in hook.bodies] == ["gpu-007"]


@pytest.mark.slow
@pytest.mark.parametrize(("maintenance", "told"), [(True, 0), (False, 1)])
async def test_only_maintenance_covers_congestion_next_door(hub, hook, maintenance, told):
    simulation = small_fabric()
    await hub.run(simulation, 60)
    await hub.silence(device="spine-01", maintenance=maintenance)
    other_way = next(p.peer for p in port(hub, "spine-02", "swp1").device.ports if p.peer)
    simulation.inject("congestion", "a", other_way.device.name, other_way.name)
    await hub.run(simulation, 480)
    assert len(await hub.alerts()) == 1 and len(hook.bodies) == told


@pytest.mark.slow
async def test_the_closing_list_and_planned_downtime(tmp_path, history_config):  # noqa: F811
    async with Hub(tmp_path, history=history_config, notify={"shadow": True}) as hub:
        simulation = small_fabric()
        await hub.run(simulation, 120)
        leaf = port(hub, *NIC).peer.device
        ends = {end.id for each in leaf.ports for end in each.ends}
        links = sum(each.peer is not None for each in leaf.ports)
        window = await hub.silence(device=leaf.name, maintenance=True)
        simulation.inject("link_down", "a", "gpu-001", NIC[1])
        simulation.inject("link_slow", "a", "gpu-003", NIC[1])
        simulation.inject("link_errors", "a", "gpu-005", NIC[1])
        simulation.inject("link_down", "a", "gpu-007", NIC[1], duration=100)
        await hub.run(simulation, 100)
        await hub.crash()
        await hub.run(simulation, 200)
        assert not await hub.sent()
        await hub.delete(f"silences/{window['id']}")
        await hub.run(simulation, 30)
        await hub.crash()
        await hub.run(simulation, 30)

        (closing,) = (await hub.get(f"/api/v1/silences/{window['id']}"))["closings"]
        assert (closing["links"], closing["counts"]) == (
            links,
            {"down": 1, "worse": 2, "unknown": 0},
        )
        outcomes = {
            min(each["end"]["device"], each["far_end"]["device"]): each["outcome"]
            for each in closing["problems"]
        }
        assert outcomes == {"gpu-001": "down", "gpu-003": "worse", "gpu-005": "worse"}
        told = [each["type"] for each in await hub.sent()]
        assert told == ["maintenance.closed", *["alert.opened"] * 3]
        rows = await downtime(hub)
        assert {row.port_id for row in rows} == ends
        assert {(row.starts_at - START, row.ends_at - START) for row in rows} == {(120, 420)}
        assert len(await hub.logged("maintenance.closed")) == 1


async def test_links_that_nobody_reads_are_not_taken_for_back(hub):
    simulation = small_fabric()
    await hub.run(simulation, 60)
    window = await hub.silence(device="gpu-002", maintenance=True, duration=100)
    for _ in range(15):
        await hub.feed([], now=hub.now + 10)
    (closing,) = (await hub.get(f"/api/v1/silences/{window['id']}"))["closings"]
    assert closing["counts"] == {"down": 0, "worse": 0, "unknown": 4}


@pytest.mark.slow
@pytest.mark.parametrize(("flaps_for", "pages"), [(240, 0), (2000, 1)])
async def test_drops_during_the_work_page_only_if_they_go_on(hub, pagerduty, flaps_for, pages):
    simulation = small_fabric()
    await hub.run(simulation, 60)
    await hub.silence(device=NIC[0], maintenance=True, duration="10m")
    await hub.run(simulation, 20)
    simulation.inject("link_flap", "a", *NIC, duration=flaps_for)
    await hub.run(simulation, 640)
    assert [alert["severity"] for alert in await hub.alerts()] == ["critical"]
    assert len(pagerduty.pages) == pages


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"duration": 60}, "give a fabric, device, rail or kind"),
        ({"port": "swp1", "duration": 60}, "port: it needs a device"),
        ({"kind": "flap", "duration": 60}, "kind: no such kind"),
        ({"fabric": "a"}, "ends_at: give either"),
        ({"fabric": "a", "duration": 60, "ends_at": "2026-01-02T00:00:00Z"}, "give either"),
        ({"fabric": "a", "duration": "soon"}, "duration: expected seconds"),
        ({"fabric": "a", "duration": -1}, "duration"),
        ({"fabric": "a", "starts_at": "2026-01-03", "ends_at": "2026-01-02"}, "reversed"),
        ({"fabric": "a", "ends_at": "2025-12-31T00:00:00Z"}, "ended already"),
        ({"fabric": "a", "ends_at": "9999-12-31T23:59:59-12:00"}, "within 366 days"),
        ({"fabric": "a", "starts_at": "2020-01-01", "duration": 60}, "at most a day ago"),
        ({"fabric": "a", "ends_at": "tomorrow"}, "ends_at: expected a time"),
        ({"fabric": "a", "duration": 60, "host": "x"}, "host: unknown key"),
        ({"fabric": "a\0", "duration": 60}, "fabric"),
    ],
)
async def test_a_bad_silence_is_refused_by_name(hub, body, complaint):
    response = await hub.http.post("/api/v1/silences", json=body | {"comment": "x"})
    assert response.status_code in (400, 422) and complaint in response.json()["detail"]
    assert not (await hub.get("/api/v1/silences"))["silences"]


@pytest.mark.slow
async def test_a_link_that_comes_back_dimmer_or_elsewhere_is_worse(hub):
    simulation = small_fabric(view=Visibility())
    await hub.run(simulation, 60)
    window = await hub.silence(fabric="a", maintenance=True, duration=100)
    simulation.inject("miscabled", "a", "gpu-005")
    for _ in range(15):
        readings = simulation.step()
        (host,) = (each for each in readings if each.device == NIC[0])
        (nic,) = (each for each in host.ports if each.name == NIC[1])
        nic.values["optic_rx_dbm"] = {
            lane: dbm - 3 for lane, dbm in nic.values["optic_rx_dbm"].items()
        }
        await hub.feed(readings)
    (closing,) = (await hub.get(f"/api/v1/silences/{window['id']}"))["closings"]
    texts = sorted(each["text"] for each in closing["problems"])
    assert [text.split(":")[0] for text in texts[:2]] == ["is cabled differently"] * 2
    assert len(texts) == 3 and texts[2].endswith("dB less light")
