"""Whatever a confined agent claims, it touches no other host."""

import pytest

from fabricmon.model.reading import Peer, Subnet, SubnetManager
from tests.fabric.hosts import confined, device_names, guid, host, leaf, nic, swept
from tests.support.watch import Watch, port, reading

MAC = "0c:42:a1:00:00:01"
LEAF_1 = Peer(device="leaf", port="1", kind="switch")


def own_agent(time):
    fields = {"mac": MAC, "aliases": ("ens1",), "peer": LEAF_1, "info": {"module_serial": "S1"}}
    return confined(host(time, "gpu-1", nic(1, link_downs=0, **fields), boot="first"))


VIEWS = {  # of gpu-1
    "its agent": lambda time: [own_agent(time)],
    "a sweep": lambda time: [leaf(time, ("gpu-1", 1)), swept(time, "gpu-1", nic(1, link_downs=0))],
    "its switch": lambda time: [leaf(time, ("gpu-1", 1), source="snmp")],
}
CLAIMS = {
    "GUID": {"guid": guid(1)},
    "MAC": {"mac": MAC},
    "aliases": {"aliases": ("ens1", "gpu-1")},
    "gpu-1 as its peer": {"peer": Peer(device="gpu-1", port="mlx5_0/1")},
    "gpu-1 as a switch": {"peer": Peer(device="GPU-1.example.org", port="7", kind="switch")},
    "a peer with gpu-1's GUID": {"peer": Peer(device="a b", port="1", guid=guid(1), mac=MAC)},
    "gpu-1's switch port": {"peer": LEAF_1},
}


def flapping(time, name="gpu-7", **claim):
    ports = [port("mlx5_0/1", link_downs=time // 20, crc_errors=time, **claim)]
    return confined(host(time, name, *ports, boot="seventh", source="other", rank=100))


@pytest.mark.parametrize("first", ["gpu-1", "gpu-7"])
@pytest.mark.parametrize("claim", CLAIMS)
@pytest.mark.parametrize("view", VIEWS)
def test_errors_and_pages_stay_with_the_agent(view, claim, first):
    watch = Watch()
    if first == "gpu-7":
        watch.feed(flapping(0, **CLAIMS[claim]))
    for time in range(10, 200, 10):
        watch.feed(*VIEWS[view](time), flapping(time + 1, **CLAIMS[claim]))
    victim = watch.port("gpu-1", "mlx5_0/1")
    assert victim.device.name == "gpu-1"
    assert [feed.source.device for feed in victim.feeds] in ([], [victim.device])
    assert watch.port("gpu-7", "mlx5_0/1").downs and not victim.downs
    assert watch.alerts and all(alert.hosts == ["gpu-7"] for alert in watch.alerts)
    # With hosts alone in view, nobody can tell which of two that name one switch port is right.
    if (view, claim, first) != ("its agent", "gpu-1's switch port", "gpu-7"):
        assert str(victim.peer) == "leaf port 1"


def test_a_silent_host_is_not_taken_over_by_its_guid():
    watch = Watch()
    for time in range(0, 300, 10):
        seen = [own_agent(time)] if time < 30 else [flapping(time, guid=guid(1))][: time > 100]
        watch.feed(*seen, *VIEWS["a sweep"](time))
    assert watch.port("leaf", "1").peer.device.name == "gpu-1"
    assert not watch.port("gpu-1", "mlx5_0/1").downs


@pytest.mark.parametrize(("known", "claimed"), [("gpu-1", "gpu-1.west"), ("gpu-1.east", "gpu-1")])
def test_a_short_or_full_name_is_not_another_agents_host(known, claimed):
    watch = Watch()
    for time in range(0, 200, 10):
        watch.feed(confined(host(time, known, nic(1))), flapping(time, claimed, guid=guid(1)))
    assert device_names(watch.fabric) == sorted([known, claimed])
    assert {alert.culprit.device for alert in watch.alerts} == {claimed}


def test_it_cannot_speak_for_the_subnet_or_sweep_the_fabric(caplog):
    master = SubnetManager(guid="0x1", device="gpu-1", state="master")
    watch = Watch()
    for time in range(0, 200, 10):
        subnet = Subnet(name="s", managers=() if time else (master,))
        sweep = swept(time, "gpu-8", nic(1, link_downs=time))
        claims = confined(host(time, "gpu-8", nic(8), subnet=subnet)), confined(sweep)
        watch.feed(own_agent(time), *claims)
    assert not watch.alerts
    assert watch.fabric.refused["confined_claim"] == 40
    assert len(caplog.messages) == 2


def test_it_cannot_declare_a_switch_dead_that_others_still_reach():
    watch = Watch()
    for time in range(0, 200, 10):
        state = "up" if time < 30 else "down"
        ports = [port(f"p{n}", state, peer=("leaf", f"x{n}")) for n in range(30)]
        watch.feed(own_agent(time), confined(host(time, "gpu-7", *ports)))
    assert watch.fabric.ports.find_device("leaf").health != "down"


@pytest.mark.parametrize(("peer", "kept"), [(None, None), (("leaf", "2"), "S1")])
def test_it_shares_a_module_serial_only_with_its_own_switchs_links(peer, kept):
    watch = Watch()
    for time in (0, 10):
        watch.feed(own_agent(time), flapping(time, peer=peer, info={"module_serial": "S1"}))
    assert watch.port("gpu-7", "mlx5_0/1").module_serial == kept


@pytest.mark.parametrize("switch_watched", [False, True])
def test_it_names_its_switch_and_exchanges_cables_and_modules(switch_watched):
    watch = Watch()
    for time in range(0, 100, 10):
        ends = {"h1": "1", "h2": "2"} if time < 50 else {"h1": "2", "h2": "1"}
        readings = [
            confined(host(time, name, nic(0, peer=("leaf", end), info={"module_serial": end})))
            for name, end in ends.items()
        ]
        ports = [port(end, peer=(name, "mlx5_0/1")) for name, end in ends.items()]
        watch.feed(*readings, *[reading(time, *ports, device="leaf")][:switch_watched])
        if time in (0, 90):
            nics = {name: watch.port(name, "mlx5_0/1") for name in ends}
            assert {name: each.peer.name for name, each in nics.items()} == ends
            assert {name: each.module_serial for name, each in nics.items()} == ends


def test_two_hosts_that_name_each_other_are_linked():
    watch = Watch()
    for time in (0, 10):
        pairs = (("h1", "h2"), ("h2", "h1"))
        watch.feed(*(confined(host(time, a, nic(0, peer=(b, "mlx5_0/1")))) for a, b in pairs))
    assert str(watch.port("h1", "mlx5_0/1").peer) == "h2 mlx5_0/1"
