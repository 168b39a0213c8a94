import re

import msgspec
import pytest

from fabricmon.collect.anonymize import Anonymizer
from fabricmon.daemon.replay import play
from fabricmon.detect.engine import Engine
from fabricmon.fabric.names import is_anonymous
from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.model.reading import Peer, PortReading, Reading


def reading_of(device="gpu-1", **port):
    ports = [PortReading(**{"name": "1"} | port)]
    return Reading(v=1, time=0, source="rdma", device=device, kind="host", ports=ports)


def alerts_of(readings):
    alerts = {u.alert.id: u.alert for step in play(Engine(), readings, pytest.fail) for u in step}
    return list(alerts.values())


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["ethernet", "infiniband"])
def test_it_gives_the_same_alerts_and_no_name(layer):
    names = {"host_names": "acme-gpu{}", "leaf_names": "acme-l{}", "spine_names": "acme-s{}"}
    pod = Pod("acme", layer, hosts=8, rails=4, nic_names="mixed", foreign_peer_names=True, **names)
    simulation, readings = Simulation([pod]), []
    for step in range(30):
        for fault in {5: ["link_flap", "link_errors", "link_down", "miscabled"]}.get(step, ()):
            simulation.inject(fault)
        readings += simulation.step()
    anonymizer = Anonymizer()
    hidden = anonymizer.apply(readings[:100]) + anonymizer.apply(readings[100:])

    ports = [port for reading in readings for port in reading.ports]
    secrets = {each for p in ports for each in (p.guid, p.mac, p.info.get("module_serial")) if each}
    assert secrets and not re.search(
        "|".join(["acme", *secrets]), msgspec.json.encode(hidden).decode()
    )
    stand_in = {one.device: other.device for one, other in zip(readings, hidden, strict=True)}
    expected = [
        (a.kind, stand_in[a.culprit.device], a.culprit.port, a.opened_at)
        for a in alerts_of(readings)
    ]
    assert len(expected) >= 3
    assert [
        (a.kind, a.culprit.device, a.culprit.port, a.opened_at) for a in alerts_of(hidden)
    ] == expected


def test_spellings_of_one_thing_stay_one_thing():
    peer = Peer(device="GPU-1.acme.org", port="AA:BB:CC:00:00:01", guid="a088:c203:0001:0002")
    one, other = Anonymizer().apply(
        [reading_of(guid="0xa088c20300010002", mac="aabb.cc00.0001"), reading_of("leaf", peer=peer)]
    )
    far = other.ports[0].peer
    assert (one.device, far.device) == ("node-00001", "node-00001.domain-1")
    assert (far.guid, far.port) == (one.ports[0].guid, one.ports[0].mac)


@pytest.mark.parametrize(
    "name", ["10.1.2.3", "aa:bb:cc:dd:ee:77", "MT4129 acme 0xa088c2", "ip-10-1-2-3"]
)
def test_a_name_that_says_nothing_of_its_machine_stays_one(name):
    (reading,) = Anonymizer().apply([reading_of(name)])
    assert is_anonymous(reading.device) == is_anonymous(name)
    assert not re.search("10.1|ee:77|acme|a088", reading.device)


@pytest.mark.parametrize(
    "name", ["mlx5_3/1", "ibp24s0/1", "enp24s0f0np0", "Ethernet1/3", "et-0/0/1", "7"]
)
def test_a_usual_port_name_is_kept(name):
    assert Anonymizer().apply([reading_of(name=name)])[0].ports[0].name == name


@pytest.mark.parametrize("text", ["acme1", "acme/1", "enxa088c2000001", "0xa088c2/1", "10.1.2.3"])
def test_other_text_is_replaced_wherever_it_is(text):
    info = dict.fromkeys(
        ("description", "netdev", "lag", "module_serial", "pkeys", "new_key"), text
    )
    port = {"name": text, "aliases": (text,), "rail": text, "info": info, "values": {text: 1}}
    assert text.encode() not in msgspec.json.encode(Anonymizer().apply([reading_of(**port)]))
