"""Known issues and the repair list."""

import pytest

from fabricmon.detect.alert import Evidence
from fabricmon.fabric.health.limits import FlapLimits
from fabricmon.features.oncall.condition import condition_of, worsening
from fabricmon.model.reading import Peer, PortReading, Reading
from tests.support.oncall import small_fabric


class Marginal:
    """Hosts with one 400G link each, which receive `rates` symbol errors a reading."""

    interval = 30

    def __init__(self, start, rates):
        self.time, self.rates, self.down = start, rates, set()
        self._counts = [0] * len(rates)

    def step(self):
        self.time += self.interval
        self._counts = [count + rate for count, rate in zip(self._counts, self.rates, strict=True)]
        return [self._reading(number) for number in range(len(self.rates))]

    def _reading(self, number):
        port = PortReading(
            name="mlx5_0/1",
            link_layer="infiniband",
            state="down" if number in self.down else "up",
            speed_bps=400e9,
            peer=Peer(device=f"leaf-{number}", port="1"),
            values={"symbol_errors": self._counts[number]},
        )
        facts = {"v": 1, "source": "rdma", "kind": "host", "interval": self.interval}
        return Reading(time=self.time, device=f"gpu-{number}", ports=[port], **facts)


async def mark(hub, device, port="mlx5_0/1", duration="7d"):
    links = [{"device": device, "port": port}]
    made = await hub.post("known-links", links=links, ticket="NET-1", duration=duration)
    return made["known_links"][0]


@pytest.mark.slow
@pytest.mark.parametrize("marked_after", [300, 900])
async def test_a_known_link_is_mute_until_it_worsens(hub, hook, marked_after):
    fabric = Marginal(hub.now, [1, 1, 1, 0])
    await hub.run(fabric, marked_after)
    for device, port in [("GPU-0", "mlx5_0"), ("leaf-1", "1"), ("gpu-2", "mlx5_0/1")]:
        await mark(hub, device, port)
    await hub.crash()
    await hub.run(fabric, 1200)
    assert hook.types == ["alert.opened"] * 3 + ["alert.muted"] * 3
    assert all("NET-1" in alert["muted_by"] for alert in await hub.alerts())
    fabric.rates = [3, 60, 1, 0]
    await hub.run(fabric, 720)
    told = [(body["type"], body["alert"]["culprit"]["device"]) for body in hook.bodies[6:]]
    assert told[0] == ("alert.unmuted", "gpu-1") and {device for _, device in told} == {"gpu-1"}
    (ended,) = await hub.logged("known_link.ended")
    assert ended["because"].startswith("worsened") and ended["actor"] == "fabricmon"
    assert len((await hub.get("/api/v1/known-links"))["known_links"]) == 2


@pytest.mark.slow
async def test_a_known_link_that_flaps_as_before_or_less_stays_mute(hub, hook):
    simulation = small_fabric(pod={"hosts": 2}, interval=20)
    await hub.run(simulation, 60)
    fault = simulation.inject("link_flap", device="gpu-001", duration=1500)
    while not await hub.alerts(severity="critical"):
        await hub.run(simulation, 20)
    await mark(hub, *fault.culprits[0])
    await hub.run(simulation, 3600)
    assert (await hub.alerts())[0]["current_severity"] == "warning"
    assert hook.types[-1] == "alert.muted" and not await hub.logged("known_link.ended")


@pytest.mark.slow
async def test_a_known_link_that_goes_down_pages(hub, pagerduty):
    simulation = small_fabric()
    await hub.run(simulation, 60)
    slow = simulation.inject("link_slow", device="gpu-001")
    await hub.run(simulation, 90)
    await mark(hub, *slow.culprits[0])
    simulation.clear(slow)
    simulation.inject("link_down", "a", *slow.culprits[0])
    await hub.run(simulation, 120)
    assert len(pagerduty.pages) == 1


@pytest.mark.slow
async def test_an_alert_is_told_when_its_mark_expires_or_is_removed(hub, hook):
    fabric = Marginal(hub.now, [0, 0])
    await hub.run(fabric, 60)
    await mark(hub, "gpu-0", duration="10m")
    await mark(hub, "leaf-1", "1", duration="1m")
    again = await mark(hub, "gpu-1")
    assert [entry["because"] for entry in await hub.logged("known_link.ended")] == ["replaced"]
    fabric.rates = [1, 1]
    await hub.run(fabric, 570)
    assert not hook.bodies and len(await hub.alerts()) == 2
    await hub.run(fabric, 30)
    assert [body["alert"]["culprit"]["device"] for body in hook.bodies] == ["gpu-0"]
    assert (await hub.delete(f"known-links/{again['id']}"))["ended_because"] == "removed"
    await hub.deliver()
    assert hook.types == ["alert.opened"] * 2


@pytest.mark.parametrize(
    ("unit", "limit", "known", "same", "worse"),
    [
        ("dBm", -6, -7, -8.5, -9.1),
        ("ratio", 1e-5, 2e-5, 1e-4, 2.1e-4),
        ("b/s", 400e9, 200e9, 200e9, 100e9),
        ("events", 3, 3, 200, 220),
    ],
)
async def test_what_counts_as_worse(hub, unit, limit, known, same, worse):
    def at(value):
        item = Evidence(
            type="measure", text="t", signal="s", value=value, threshold=limit, unit=unit
        )
        return hub.oncall.manager.firing[hub.open(evidence=[item])].alert

    before = condition_of([at(known)], FlapLimits())
    assert (worsening(before, at(same)), worsening(before, at(worse))) == (None, "t")


async def test_drops_are_expected_to_go_on_for_the_configs_own_window(hub):
    item = Evidence(type="measure", text="t", signal="s", value=3, threshold=3, unit="events")
    alert = hub.oncall.manager.firing[hub.open(evidence=[item])].alert  # it began 20 s ago
    assert condition_of([alert], FlapLimits(critical_window=100)).excess == {"s critical": 5}


async def test_the_repair_list_ranks_pages_first_and_keeps_links_that_come_and_go(hub):
    hub.resolve(hub.open("once"))
    for _ in range(2):
        hub.resolve(hub.open("recurring"))
    hub.open("storm", kind="pause_storm")
    hub.open("errors", "warning", "link_errors")
    hub.open("slow", "warning", "link_degraded")
    hub.open("down", kind="link_down")
    await hub.core.commit()
    first = await hub.get("/api/v1/repairs", limit=3)
    rest = await hub.get("/api/v1/repairs", cursor=first["next"])
    listed = [(link["end"]["device"], link["alerts"]) for link in first["links"] + rest["links"]]
    assert listed == [("down", 1), ("slow", 1), ("errors", 1), ("recurring", 2)]


async def test_marks_need_a_real_link_a_ticket_and_an_expiry(hub):
    await hub.run(small_fabric("a", "b"), 20)
    good, terms = {"fabric": "a", "device": "gpu-001", "port": "mlx5_0/1"}, {"ticket": 12}
    for links, more, status, complaint in [
        ([good, good | {"port": "mlx9"}], {"duration": 60}, 404, "gpu-001 mlx9 is not in fabric a"),
        ([good | {"fabric": None}], {"duration": 60}, 400, "in a and b; say which"),
        ([good | {"port": "mlx*"}], {"duration": 60}, 400, "matches 4 ports"),
        ([good, good | {"port": None}], {"duration": 60}, 400, "port: required"),
        ([good], {}, 400, "expires_at: give either"),
        ([good], {"duration": 60, "ticket": ""}, 422, "ticket"),
    ]:
        refusal = await hub.post("known-links", status, links=links, **terms | more)
        assert complaint in refusal["detail"]
    assert not (await hub.get("/api/v1/known-links", state="all"))["known_links"]
