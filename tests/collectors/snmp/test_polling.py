"""What goes wrong between a poller and a switch. Both engines pass the same tests."""

import gc
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from fabricmon_collectors.snmp import walker
from tests.collectors.snmp.rig import by_name, until
from tests.support.snmp_agent import GAUGE, STRING, TICKS
from tests.support.snmp_switch import ARISTA_PFC, IF, IFX, LLDP_REMOTE, SYSTEM, E, SwitchMib

SHORT_TIMEOUT = {"timeout": 0.3, "retries": 0}
MANY_PORTS = [f"Ethernet{number}" for number in range(1, 13)]


async def test_a_reading_for_each_poll(serve, poller, engine):
    mib = SwitchMib(ports=["Ethernet1", "Ethernet2", "Ethernet3"])
    mib.link(2, up=False, changed=500)
    mib.link(3, up=False, changed=500, enabled=False)
    polling = poller(serve(mib), engine=engine)
    ports, reading = await polling.ports(), polling.reading()
    assert (reading.device, reading.kind, reading.fabric) == ("leaf-1", "switch", "default")
    assert (reading.time, reading.interval, reading.rank) == (polling.now, 60, 0)
    assert [port.state for port in ports.values()] == ["up", "down", "admin_down"]
    assert (ports["Ethernet1"].speed_bps, ports["Ethernet1"].link_layer) == (400e9, "ethernet")


async def test_the_first_collection_reads_fast_and_slow_tables(serve, poller):
    polling = poller(serve(SwitchMib()))
    await polling.collect()
    assert [reading.source for reading in polling.emitted] == ["snmp", "snmp-slow"]


@pytest.mark.parametrize("host", ["::1", "localhost"])
async def test_ipv6_and_host_names(serve, poller, engine, host):
    try:
        agent = serve(SwitchMib(), host="::1" if host == "::1" else "127.0.0.1")
    except OSError:
        pytest.skip("no IPv6 on loopback")
    agent.address = agent.address.replace("127.0.0.1", host)
    assert "Ethernet1" in await poller(agent, engine=engine).ports()


async def test_counters_above_2_to_the_53_and_63_stay_exact_and_unsigned(serve, poller, engine):
    mib = SwitchMib()
    mib.counter(f"{IFX}.6.1", 18446744073708309388)
    mib.counter(f"{IFX}.10.1", 2**53 + 1)
    values = (await poller(serve(mib), engine=engine).ports())["Ethernet1"].values
    assert (values["rx_bytes"], values["tx_bytes"]) == (18446744073708309388, 2**53 + 1)


async def test_an_index_of_2_to_the_31_or_more_is_unsigned(serve, poller, engine):
    mib = SwitchMib()
    for index in (9, 10, 2**31, 2**32 - 1):
        mib.port(index, f"port{index}")
    polling = poller(serve(mib), engine=engine, max_repetitions=3)
    assert (await polling.ports())["port4294967295"].values["rx_bytes"] == 4294967295006
    assert polling.messages == []


async def test_an_oid_that_does_not_increase_ends_only_that_walk(serve, poller, engine):
    agent = serve(SwitchMib(ports=MANY_PORTS))
    agent.stuck_at = f"{IFX}.10.4"
    polling = poller(agent, engine=engine)
    ports = await polling.ports()
    assert [name for name in ports if "tx_bytes" in ports[name].values] == MANY_PORTS[:4]
    assert all("rx_bytes" in port.values for port in ports.values())
    assert polling.messages == ["leaf-1: cannot read ifHCOutOctets: an OID did not increase"]
    assert polling.collection.errors == 1


async def test_an_endless_column_is_cut_off(serve, poller, monkeypatch):
    monkeypatch.setattr(walker, "MAX_ROWS", 20)
    mib = SwitchMib()
    for row in range(3, 100):
        mib.counter(f"{IFX}.6.{row}", 1)
    polling = poller(serve(mib), max_repetitions=10)
    await polling.collect()
    assert polling.messages == ["leaf-1: cannot read ifHCInOctets: more than 20 rows"]


@pytest.mark.parametrize("fault", ["silent", "failing", "garbled"])
async def test_a_failed_table_keeps_the_others(serve, poller, engine, fault):
    agent = serve(SwitchMib())
    polling = poller(agent, engine=engine, **SHORT_TIMEOUT)
    await polling.collect()
    setattr(agent, fault, [f"{IF}.14"])
    values = (await polling.ports())["Ethernet1"].values
    assert "rx_errors" not in values
    assert (values["rx_bytes"], values["tx_errors"]) == (1006, 20)
    assert polling.collection.targets == {"leaf-1": True}
    assert [message.split(": ")[1] for message in polling.messages] == ["cannot read ifInErrors"]
    setattr(agent, fault, [])
    assert (await polling.ports())["Ethernet1"].values["rx_errors"] == 14


async def test_a_failed_column_gives_no_partial_sum_fallback_or_false_state(serve, poller):
    mib = SwitchMib()
    mib.link(2, up=False, changed=500, enabled=False)
    mib.counter("1.3.6.1.2.1.10.7.11.1.2.1", 2**32 + 5)
    mib.counter("1.3.6.1.2.1.10.7.2.1.3.1", 5)
    agent = serve(mib)
    agent.failing = [f"{IFX}.8", "1.3.6.1.2.1.10.7.11.1.2", f"{IF}.7"]
    ports = await poller(agent).ports()
    assert not {"rx_packets", "crc_errors"} & set(ports["Ethernet1"].values)
    assert (ports["Ethernet1"].state, ports["Ethernet2"].state) == ("up", None)


async def test_a_table_that_keeps_timing_out_is_skipped_for_more_and_more_polls(serve, poller):
    agent = serve(SwitchMib())
    polling = poller(agent, timeout=0.2, retries=0)
    await polling.collect()
    agent.silent = [f"{IF}.14"]
    asked = []
    for _ in range(7):
        agent.requests.clear()
        await polling.collect()
        asked.append(bool(agent.asked_for(f"{IF}.14")))
    assert asked == [True, True, False, True, False, False, False]


async def test_smaller_requests_follow_one_that_is_too_large_for_the_agent(serve, poller, engine):
    mib = SwitchMib(ports=MANY_PORTS)
    agent = serve(mib)
    polling = poller(agent, engine=engine, **SHORT_TIMEOUT)
    await polling.collect()
    for row in range(13, 40):
        mib.counter(f"{IFX}.6.{row}", 1)
    await polling.collect()
    agent.max_repetitions = 20
    assert (await polling.ports())["Ethernet12"].values["rx_bytes"] == 12006
    assert polling.messages == []


async def test_a_reply_longer_than_the_engines_buffer_is_asked_for_in_parts(serve, poller, engine):
    mib = SwitchMib(ports=[f"Ethernet{number}" for number in range(1, 31)])
    for index in range(1, 31):
        mib.set(f"{IFX}.18.{index}", STRING, "x" * 240)
    polling = poller(serve(mib), engine=engine)
    assert (await polling.ports())["Ethernet30"].info["description"] == "x" * 240
    assert polling.messages == []


async def test_a_dead_switch_delays_no_other(serve, poller, engine):
    dead, alive = serve(SwitchMib()), serve(SwitchMib())
    polling = poller(dead, alive, engine=engine, interval=0.05, timeout=3600)
    await polling.collect()
    dead.dead = True
    for _ in range(3):
        await polling.collect(after=0.01)
        await until(lambda: polling.emitted)
        assert {reading.device for reading in polling.emitted} == {"leaf-2"}


async def test_a_switch_that_dies_and_returns(serve, poller, engine):
    agent = serve(SwitchMib())
    polling = poller(agent, engine=engine, **SHORT_TIMEOUT)
    agent.dead = True
    assert (await polling.collect()).targets == {"leaf-1": False}
    assert (polling.emitted, polling.messages) == ([], [f"leaf-1 ({agent.address}): no answer"])
    agent.dead = False
    assert (await polling.collect()).targets == {"leaf-1": True}


async def test_a_switch_that_dies_in_mid_poll_is_not_asked_for_every_table(serve, poller):
    mib = SwitchMib()
    agent = serve(mib)
    polling = poller(agent, **SHORT_TIMEOUT)
    await polling.collect()
    agent.requests.clear()
    mib.set(f"{IFX}.1.1", STRING, lambda: setattr(agent, "dead", True) or "Ethernet1")
    assert (await polling.collect()).targets == {"leaf-1": False}
    assert len(agent.requests) == 4


@pytest.mark.parametrize("login", [{"community": "public"}, {"v3": {"user": "noc"}}])
async def test_failed_polls_leave_no_sockets_to_the_garbage_collector(poller, engine, login):
    with socket.socket(type=socket.SOCK_DGRAM) as mute:
        mute.bind(("127.0.0.1", 0))
        targets = [f"127.0.0.1:{mute.getsockname()[1]}"]
        polling = poller(targets=targets, engine=engine, timeout=0.02, **login)
        await polling.collect()
        gc.disable()
        try:
            before = len(list(Path("/proc/self/fd").iterdir()))
            for _ in range(3):
                await polling.collect()
            assert len(list(Path("/proc/self/fd").iterdir())) <= before
        finally:
            gc.enable()


async def test_a_hung_lldp_walk_does_not_hold_up_the_counters(serve, poller, engine):
    agent = serve(SwitchMib())
    polling = poller(agent, engine=engine, interval=0.05, timeout=3600)
    await polling.collect()
    agent.silent = [LLDP_REMOTE]
    agent.requests.clear()
    for _ in range(3):
        await polling.collect()
        await until(lambda: polling.emitted and agent.asked_for(LLDP_REMOTE))
        assert {reading.source for reading in polling.emitted} == {"snmp"}


async def test_slow_tables_have_their_own_timer_and_source(serve, poller):
    polling = poller(serve(SwitchMib()), interval=10, slow_interval="30s")
    slow_times = []
    for _ in range(7):
        await polling.collect()
        slow_times += [each.time % 100 for each in polling.emitted if each.source == "snmp-slow"]
    assert slow_times == [10, 40, 70]
    assert polling.reading("snmp-slow").interval == 30


@pytest.mark.parametrize("reboot", [True, False])
async def test_ports_keep_their_names_when_two_swap_indexes(serve, poller, engine, reboot):
    mib = SwitchMib()
    polling = poller(serve(mib), engine=engine)
    assert (await polling.ports())["Ethernet1"].values["rx_bytes"] == 1006
    mib.port(1, "Ethernet2")
    mib.port(2, "Ethernet1")
    mib.uptime(50 if reboot else 101_000)
    assert (await polling.ports())["Ethernet1"].values["rx_bytes"] == 2006


async def test_a_failed_name_walk_keeps_the_known_names(serve, poller):
    mib = SwitchMib()
    mib.set(f"{IF}.2.1", STRING, "Front port 1")
    agent = serve(mib)
    polling = poller(agent)
    await polling.collect()
    agent.failing = [f"{IFX}.1"]
    assert list(await polling.ports(after=3600)) == ["Ethernet1", "Ethernet2"]


async def test_counter32_wraps_only_while_uptime_is_continuous(serve, poller):
    mib = SwitchMib()
    polling = poller(serve(mib))
    mib.uptime(2**32 - 500)
    assert (await polling.ports())["Ethernet1"].wraps
    mib.uptime(500)  # sysUpTime itself wraps
    assert (await polling.ports())["Ethernet1"].wraps
    mib.uptime(20)
    assert (await polling.ports())["Ethernet1"].wraps == ()
    mib.uptime(1020)
    mib.set(f"{IFX}.19.2", TICKS, 900)  # someone cleared this port's counters
    assert [bool(port.wraps) for port in (await polling.ports()).values()] == [True, False]
    assert (await polling.ports())["Ethernet2"].wraps


async def test_values_of_the_wrong_type_are_left_out(serve, poller, engine):
    mib = SwitchMib("arista")
    mib.set(f"{IFX}.6.1", STRING, "")
    mib.set(f"{IFX}.15.1", STRING, "fast")
    mib.set(f"{SYSTEM}.3.0", STRING, "long")
    mib.set(f"{IFX}.1.2", STRING, b"Eth\xff\x1b[2J\0")
    mib.set(f"{ARISTA_PFC}.4.1.9", GAUGE, 1)
    mib.set(f"{ARISTA_PFC}.4.1", GAUGE, 1)
    ports = await poller(serve(mib), engine=engine).ports()
    assert list(ports) == ["Ethernet1", "Eth\ufffd [2J"]
    assert not {"rx_bytes", "pfc_rx_frames"} & set(ports["Ethernet1"].values)
    assert ports["Ethernet1"].speed_bps is None


async def test_lldp_names_a_polled_switch_as_the_config_does(serve, poller):
    leaf, spine = SwitchMib(name="a.example.net"), SwitchMib(name="B.example.net")
    leaf.neighbour("0.1.1", "b.example.net", "Ethernet2", roles=(0x39, 0x28))
    polling = poller(serve(leaf), serve(spine))
    await polling.collect()
    slow = {each.device: each for each in polling.emitted if each.source == "snmp-slow"}
    peer = by_name(slow["leaf-1"])["Ethernet1"].peer
    assert (peer.device, peer.port, peer.kind) == ("leaf-2", "Ethernet2", "switch")


async def test_doctor_lists_profiles_and_missing_signals(serve, poller):
    mib = SwitchMib("arista")
    mib.counter(f"{ARISTA_PFC}.4.1.3", 1)
    mib.counter(f"{E}.30065.3.13.1.9.1.4.1.3", 1)
    polling = poller(serve(mib))
    await polling.collect()
    assert [note.message for note in await polling.collector.examine()] == [
        "1 of 1 switches answer with the arista profile",
        "leaf-1: no LLDP neighbour, so links and pause storms cannot be traced",
    ]


def test_importing_the_collector_loads_no_engine():
    code = "import sys, fabricmon_collectors.snmp.walks; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "fabricmon_collectors.snmp.collector" in modules
    assert not {"gufo", "pysnmp", "pyasn1", "numpy"} & set(modules)
