"""TLS, logins, refusals and reconnection, over real gRPC."""

import socket
import subprocess
import sys

import pytest
from pygnmi.spec.v080 import gnmi_pb2

from tests.collectors.gnmi.rig import (
    NOW,
    collect_once,
    interface,
    ports_of,
    target,
    until,
    watching,
)
from tests.support.gnmi import FakeSwitch, notification
from tests.support.needs import free_port
from tests.support.tls import Authority

QUEUES = "/qos/interfaces/interface/output/queues/queue/state"


def sample(octets=1000, status="UP"):
    return notification(interface("swp1"), {"oper-status": status, "counters/in-octets": octets})


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path)


async def over_tls(switch, **keys):
    async with watching(target(switch, plaintext=False, **keys)) as rig:
        return rig.first


def failure(collection):
    assert collection.targets == {"leaf-01": False}
    assert collection.readings == []
    assert collection.errors >= 1
    [note] = collection.notes
    assert note.level == "error"
    return f"{note.message} {note.fix}"


async def test_tls_with_a_client_certificate_and_a_login(ca, tmp_path, monkeypatch):
    monkeypatch.setenv("GNMI_USER", "noc")
    (tmp_path / "password").write_text("s3cret\n")
    client = ca.client()
    access = {
        "username": {"env": "GNMI_USER"},
        "password": {"file": str(tmp_path / "password")},
        "tls": {"ca_file": ca.cert, "cert_file": client.cert, "key_file": client.key},
    }
    server = {"identity": ca.server("leaf-01.test"), "client_ca": ca.cert}
    with FakeSwitch([sample()], login=("noc", "s3cret"), **server) as switch:
        own = target(switch, plaintext=False, fabric="east", tls={"server_name": "leaf-01.test"})
        async with watching(own, **access) as rig:
            collection = rig.first
    [reading] = collection.readings
    assert (reading.device, reading.kind, reading.fabric) == ("leaf-01", "switch", "east")
    assert (reading.source, reading.rank, reading.interval, reading.time) == ("gnmi", 1, 10, NOW)
    assert reading.ports[0].values == {"rx_bytes": 1000}
    assert (collection.targets, collection.notes) == ({"leaf-01": True}, [])


async def test_a_certificate_from_another_ca_is_refused(ca, tmp_path):
    with FakeSwitch([sample()], identity=Authority(tmp_path, "other").server()) as switch:
        assert "tls.ca_file" in failure(await over_tls(switch, tls={"ca_file": ca.cert}))


async def test_a_certificate_for_another_name_is_refused(ca):
    with FakeSwitch([sample()], identity=ca.server("spine-09.test")) as switch:
        assert "tls.server_name" in failure(await over_tls(switch, tls={"ca_file": ca.cert}))


async def test_a_missing_client_certificate_is_suggested(ca):
    with FakeSwitch([sample()], identity=ca.server(), client_ca=ca.cert) as switch:
        assert "client certificate" in failure(await over_tls(switch, tls={"ca_file": ca.cert}))


async def test_tls_never_falls_back_to_plaintext(ca):
    with FakeSwitch([sample()]) as switch:
        failure(await over_tls(switch, tls={"ca_file": ca.cert}))
        assert switch.logins == 0


async def test_bad_certificate_files_are_named(ca, tmp_path):
    one, other = ca.client("one"), ca.client("other")
    cases = {
        "absent.pem: No such file": {"ca_file": tmp_path / "absent.pem"},
        "holds no PEM certificate": {"ca_file": one.key},
        "are not a usable pair": {"ca_file": ca.cert, "cert_file": one.cert, "key_file": other.key},
    }
    with FakeSwitch([sample()], identity=ca.server()) as switch:
        for expected, tls in cases.items():
            assert expected in failure(await over_tls(switch, tls=tls))


async def test_a_wrong_password_says_so_and_is_never_repeated(ca, caplog):
    with FakeSwitch([sample()], identity=ca.server(), login=("noc", "right")) as switch:
        login = {"username": "noc", "password": "hunter2"}
        said = failure(await over_tls(switch, tls={"ca_file": ca.cert}, **login))
    assert "refused the login" in said
    assert "hunter2" not in said + caplog.text


async def test_cumulus_gets_the_login_as_a_basic_header_that_is_never_repeated(ca):
    server = {"identity": ca.server(), "login": ("noc", "a:b"), "basic_auth": True}
    access = {"tls": {"ca_file": ca.cert}, "username": "noc"}
    with FakeSwitch([sample()], **server) as switch:
        assert (await over_tls(switch, profile="cumulus", password="a:b", **access)).readings
        assert "profile: cumulus" in failure(await over_tls(switch, password="a:b", **access))
        said = failure(await over_tls(switch, profile="cumulus", password="wrong", **access))
    assert "Basic ***" in said


async def test_a_password_in_plaintext_draws_a_warning():
    collection = await collect_once([sample()], username="noc", password="hunter2")
    assert [note.message for note in collection.notes] == [
        "leaf-01: its password is sent unencrypted"
    ]


async def test_what_is_asked_for():
    with FakeSwitch([sample()], encodings=["JSON", "JSON_IETF"]) as switch:
        async with watching(target(switch), interval=5, slow_interval="2m"):
            pass
    asked = {
        "/".join(element.name for element in one.path.elem): (one.mode, one.sample_interval)
        for request in switch.requests
        for one in request.subscription
    }
    assert asked["interfaces/interface/state"] == (gnmi_pb2.SAMPLE, 5 * 10**9)
    assert asked["qos/classifiers"] == (gnmi_pb2.SAMPLE, 120 * 10**9)
    assert asked["components/component/transceiver"] == (gnmi_pb2.SAMPLE, 120 * 10**9)
    assert asked["interfaces/interface/state/oper-status"] == (gnmi_pb2.ON_CHANGE, 0)
    assert {request.encoding for request in switch.requests} == {gnmi_pb2.JSON_IETF}


@pytest.mark.parametrize(
    ("models", "profile"),
    [
        (["openconfig-interfaces", "arista-intf-augments"], "arista"),
        (["nvidia-interfaces", "sonic-db"], "sonic"),
        (["openconfig-interfaces", "Cisco-NX-OS-device"], "nxos"),
        (["openconfig-interfaces"], "openconfig"),
        (None, "openconfig"),
    ],
)
async def test_the_profile_is_detected(models, profile):
    table = notification("", {"PORT_TABLE": {"Ethernet0": {"mtu": "9100"}}}, target="APPL_DB")
    with FakeSwitch([sample(), table], models=models) as switch:
        async with watching(target(switch)) as rig:
            found, blind = await rig.collector.examine()
    assert found.message == f"leaf-01: subscribed with the profile {profile}"
    assert "PFC frames" in blind.message


async def test_a_refused_path_keeps_the_others_and_is_tried_again():
    marks = notification(
        "/qos/interfaces/interface[interface-id=swp1]/output/queues/queue[name=3]/state",
        {"ecn-marked-pkts": 7},
    )
    with FakeSwitch([sample(), marks], refuse=[QUEUES]) as switch:
        async with watching(target(switch), interval=1, max_backoff=0.01) as rig:
            assert ports_of(rig.first.readings)["swp1"].values == {"rx_bytes": 1000}
            assert rig.first.targets == {"leaf-01": True}
            [note] = rig.first.notes
            assert f"refused {QUEUES} (INVALID_ARGUMENT: unknown path)" in note.message
            switch.refuse.clear()
            await until(lambda: rig.emitted)
            assert ports_of(rig.emitted)["swp1"].values == {"ecn_marked_tx_packets": {"3": 7}}
            assert (await rig.collector.collect()).notes == []
    assert switch.logins == 1


NX_OS = {"models": ["Cisco-NX-OS-device"], "max_calls": 8}
MODULE_HEAT = notification("/components/component[name=swp1]/state", {"temperature/instant": 40.0})


async def test_nx_os_gets_every_path_in_three_calls_each_of_one_mode_and_interval():
    with FakeSwitch([sample(), MODULE_HEAT], **NX_OS) as switch:
        async with watching(target(switch)) as rig:
            assert (switch.subscribers, rig.first.notes) == (3, [])
    values = ports_of(rig.first.readings)["swp1"].values
    assert values == {"rx_bytes": 1000, "optic_temperature_celsius": 40}
    calls = [[(s.mode, s.sample_interval) for s in each.subscription] for each in switch.requests]
    assert sum(map(len, calls)) == 14 and all(len(set(call)) == 1 for call in calls)


async def test_a_refused_path_in_a_shared_call_costs_only_itself_and_is_tried_again():
    marks = notification(
        "/qos/interfaces/interface[interface-id=swp1]/output/queues/queue[name=3]/state",
        {"ecn-marked-pkts": 7},
    )
    refused = [QUEUES, "/qos/classifiers"]
    with FakeSwitch([sample(), MODULE_HEAT, marks], refuse=refused, **NX_OS) as switch:
        async with watching(target(switch), interval=1, max_backoff=0.01) as rig:
            values = ports_of(rig.first.readings)["swp1"].values
            assert values == {"rx_bytes": 1000, "optic_temperature_celsius": 40}
            assert {note.message.split()[2] for note in rig.first.notes} == set(refused)
            switch.refuse.remove(QUEUES)
            await until(lambda: "ecn_marked_tx_packets" in str(rig.emitted))
            [note] = (await rig.collector.collect()).notes
            assert "refused /qos/classifiers" in note.message
    assert switch.logins == 1


async def test_later_samples_are_emitted_and_never_repeated():
    with FakeSwitch([sample(1000)]) as switch:
        async with watching(target(switch), interval=1) as rig:
            rig.now += 1
            switch.send(sample(3000))
            await until(lambda: "rx_bytes" in str(rig.emitted))
            rig.now += 1
            assert (await rig.collector.collect()).readings == []
    counted = [(r.time, port.values) for r in rig.emitted for port in r.ports if port.values]
    assert counted == [(NOW + 1, {"rx_bytes": 3000})]


async def test_it_reconnects_and_forgets_what_the_old_connection_said():
    gone = notification(interface("swp9"), {"oper-status": "UP"})
    with FakeSwitch([sample(), gone]) as before:
        async with watching(target(before), interval=1, max_backoff=0.05) as rig:
            before.stop()
            await until(lambda: not rig.collector._switches[0].up)
            assert "cannot be reached" in failure(await rig.collector.collect())
            rig.now += 100
            with FakeSwitch([sample(5, "DOWN")], port=before.port):
                await until(lambda: "rx_bytes" in str(rig.emitted))
                after = await rig.collector.collect()
    assert (after.targets, after.notes) == ({"leaf-01": True}, [])
    assert {name: port.state for name, port in ports_of(rig.emitted).items()} == {"swp1": "down"}


@pytest.mark.slow
async def test_a_silent_switch_is_dropped_and_dialled_again():
    with FakeSwitch([sample()]) as switch:
        async with watching(target(switch), interval=0.05, timeout=1, max_backoff=0.05):
            await until(lambda: switch.requests)
            logins = switch.logins
            await until(lambda: switch.logins > logins)


@pytest.mark.slow
async def test_a_switch_that_never_syncs_is_still_read():
    with FakeSwitch([sample()], syncs=False) as switch:
        async with watching(target(switch), timeout=1) as rig:
            await until(lambda: rig.first.readings or rig.emitted)
    assert ports_of(rig.first.readings + rig.emitted)["swp1"].values == {"rx_bytes": 1000}


@pytest.mark.slow
async def test_dead_and_hung_switches_cost_only_their_own_readings():
    with FakeSwitch([sample()]) as switch, socket.create_server(("127.0.0.1", 0)) as mute:
        dead = target(switch, name="dead", address=f"127.0.0.1:{free_port()}")
        hung = target(switch, name="hung", address=f"127.0.0.1:{mute.getsockname()[1]}")
        async with watching(dead, hung, target(switch), timeout=3) as rig:
            assert rig.first.targets == {"dead": False, "hung": False, "leaf-01": True}
            assert [reading.device for reading in rig.first.readings] == ["leaf-01"]


async def test_a_switch_with_nothing_for_the_profile_is_reported():
    collection = await collect_once([])
    assert collection.targets == {"leaf-01": False}
    assert "no signal that the profile openconfig knows" in collection.notes[0].message


async def test_closing_ends_every_subscription():
    with FakeSwitch([sample()]) as switch:
        async with watching(target(switch)):
            assert switch.subscribers > 0
        await until(lambda: switch.subscribers == 0)


def test_without_the_extra_it_imports_and_says_what_to_install():
    script = """
import asyncio, sys
sys.modules.update(grpc=None, pygnmi=None, google=None, numpy=None)
from fabricmon.model.collector import CollectorError, Context
from fabricmon_collectors.gnmi import GnmiCollector, GnmiSettings
def collect(targets):
    return asyncio.run(GnmiCollector(GnmiSettings(targets=targets), Context("hub")).collect())
assert collect([]).readings == []
try:
    collect([{"name": "leaf-01", "address": sys.argv[1]}])
except CollectorError as error:
    print(error.note.fix)
"""
    command = [sys.executable, "-c", script, f"127.0.0.1:{free_port()}"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout == "pip install 'fabricmon[gnmi]'\n"
