"""Tests missing tools, hangs, management keys, several subnets and newer hardware."""

import asyncio
import os
import signal

import pytest
from pydantic import ValidationError

from fabricmon.model.collector import CollectorError, Context
from fabricmon_collectors.ib_fabric import channel, discovery, monitor, own_ports, worker
from fabricmon_collectors.ib_fabric import collector as collector_module
from fabricmon_collectors.ib_fabric.channel import Channel, LocalPort
from fabricmon_collectors.ib_fabric.own_ports import OwnPorts
from fabricmon_collectors.ib_fabric.settings import IbFabricSettings
from tests.collectors.ib_fabric.conftest import Rig
from tests.collectors.ib_fabric.libibmad import attribute, class_port_info, extended_counters
from tests.support.ibsim import Net
from tests.support.needs import is_running, need_tool, wait_for


@pytest.mark.parametrize(
    ("layers", "ports", "message"),
    [
        ([], [], "this host has no InfiniBand port"),
        (["Ethernet", "Ethernet"], [], "need an InfiniBand port.*all Ethernet"),
        (["InfiniBand"], ["mlx5_7"], "no InfiniBand port matches `ports`; this host has mlx5_0/1"),
    ],
)
async def test_without_an_infiniband_port_one_message_says_so(monkeypatch, layers, ports, message):
    found = [(LocalPort(f"mlx5_{index}", 1), layer) for index, layer in enumerate(layers)]
    monkeypatch.setattr(Channel, "local_ports", lambda self: found)
    rig = Rig(None, ports=ports)
    with pytest.raises(CollectorError, match=message) as caught:
        await rig.sweep()
    assert await rig.collector.examine() == [caught.value.note]


async def test_without_the_library_one_message_says_so(watch, monkeypatch):
    monkeypatch.setattr(worker, "LIBRARY", "libibumad.so.0-absent")
    with pytest.raises(CollectorError, match="libibumad is not installed"):
        await watch().sweep()


async def test_without_the_tool_one_message_says_so(watch, monkeypatch):
    monkeypatch.setattr(discovery, "find_tool", lambda name: None)
    with pytest.raises(CollectorError, match="ibnetdiscover is not installed"):
        await watch().sweep()


async def test_a_hung_worker_is_killed_and_replaced(watch, monkeypatch):
    rig = watch()
    await rig.sweep()
    pid = rig.collector._channel._process.pid
    os.kill(pid, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(channel, "_GRACE_SECONDS", 0.2)
        with pytest.raises(CollectorError, match="hung and was killed"):
            await rig.sweep()
    assert not is_running(pid)
    assert len(await rig.sweep()) == 26


async def test_a_cancelled_collection_ends_its_worker_and_the_next_is_whole(watch):
    rig = watch()
    await rig.sweep()
    pid = rig.collector._channel._process.pid
    os.kill(pid, signal.SIGSTOP)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(rig.sweep(), 0.2)
    assert len(await rig.sweep()) == 26
    assert not is_running(pid)


async def test_sweeps_never_overlap(watch, monkeypatch):
    rig, order, sweep = watch(), [], monitor.SubnetMonitor.sweep

    def record(self, *arguments):
        order.append("start")
        sweep(self, *arguments)
        order.append("end")

    monkeypatch.setattr(monitor.SubnetMonitor, "sweep", record)
    await asyncio.gather(*(rig.collector.collect() for _ in range(3)))
    assert order == ["start", "end"] * 3


async def test_a_hung_discovery_holds_up_no_sweep_and_dies_with_its_children(
    watch, install, tmp_path
):
    rig = watch(topology_interval=1)
    await rig.sweep()
    calls = install("ibnetdiscover", f"sleep 600 & echo $! > {tmp_path}/child; wait")
    child = tmp_path / "child"
    await rig.until(lambda: child.exists() and child.read_text())
    assert len(await rig.sweep()) == len(await rig.sweep()) == 26
    assert len(calls.read_text().splitlines()) == 1
    await rig.collector.close()
    wait_for(lambda: not is_running(int(child.read_text())), "the tool's child to die")


async def test_a_discovery_past_its_deadline_is_reported_and_tried_again(
    watch, install, monkeypatch
):
    real, rig = need_tool("ibnetdiscover"), watch()
    install("ibnetdiscover", "sleep 600")
    with monkeypatch.context() as patch:
        patch.setattr(discovery, "DEADLINE_SECONDS", 0.2)
        with pytest.raises(CollectorError, match=r"ibnetdiscover did not finish in 0\.2 s, and"):
            await rig.sweep()
    install("ibnetdiscover", f'exec {real} "$@"')
    assert len(await rig.sweep()) == 26


async def test_a_slow_first_discovery_goes_on_after_the_collection(watch, install, monkeypatch):
    real = need_tool("ibnetdiscover")
    calls = install("ibnetdiscover", f'sleep 0.3; exec {real} "$@"')
    rig = watch()
    with monkeypatch.context() as patch:
        patch.setattr(collector_module, "FIRST_DISCOVERY_SECONDS", 0)
        with pytest.raises(CollectorError, match="still being discovered"):
            await rig.sweep()
    assert len(await rig.sweep()) == 26 and len(calls.read_text().splitlines()) == 1


async def test_an_adapter_keeps_its_name_while_its_host_boots(watch, install):
    real = need_tool("ibnetdiscover")
    rig = watch(topology_interval=1)
    await rig.sweep()
    await rig.collector.monitors[0].discovery()
    install("ibnetdiscover", f'{real} "$@" | sed "s/gpu1 mlx5_0/MT4129 ConnectX7/"')
    await rig.sweep()
    assert "MT4129" in {
        n.description[:6] for n in (await rig.collector.monitors[0].discovery()).nodes.values()
    }
    assert ("gpu1", "mlx5_0/1") in await rig.sweep()


async def test_a_failed_discovery_keeps_the_last_topology(watch, install):
    rig = watch(topology_interval=1)
    await rig.sweep()
    install("ibnetdiscover", "echo 'iberror: failed: discover failed'; exit 255")
    await rig.until(lambda: rig.collection.notes)
    assert "discover failed" in rig.collection.notes[0].message and len(rig.ports) == 26


async def test_a_steady_fabric_is_discovered_only_on_the_slow_timer(watch, install):
    real = need_tool("ibnetdiscover")
    calls = install("ibnetdiscover", f'exec {real} "$@"')
    rig = watch()
    for _ in range(20):
        await rig.sweep()
    assert calls.read_text() == "-C ibsim0 -P 1\n"
    await rig.sweep(after=600)
    await rig.collector.monitors[0].discovery()
    assert len(calls.read_text().splitlines()) == 2


async def test_the_management_key_reaches_the_real_tool_but_not_its_command_line(
    watch, install, tmp_path
):
    real = need_tool("ibnetdiscover")
    calls = install("ibnetdiscover", f'exec {real} "$@"')
    rig = watch(m_key="0x5ec2e75ec2e7")
    rig.sim.command("Verbose 3")  # it dumps each packet
    await rig.collector.examine()
    dump = (rig.sim.folder / "ibsim.log").read_text(errors="replace").replace(" ", "")
    assert dump.count("00005ec2e75ec2e7") > 24  # more packets than the collector's own two
    assert "5ec2e7" not in calls.read_text() + repr(rig.collector.settings)


@pytest.mark.parametrize("key", ["secret-word", "0x" + "1" * 17, "-1"])
def test_a_key_that_is_no_number_is_refused_without_showing_it(key):
    with pytest.raises(ValidationError, match="64-bit number") as caught:
        IbFabricSettings(m_key=key)
    assert key not in str(caught.value)


def one_switch(first_guid, *adapters):
    net = Net(first_guid=first_guid)
    for number, adapter in enumerate(adapters, 1):
        net.add("Ca", adapter, 1)
        net.link(adapter, 1, "switch", number)
    net.add("Switch", "switch", len(adapters), "MF0;edge:MQM8700/U1")
    return net


async def test_separate_subnets_are_each_swept_once(simulate, monkeypatch):
    """ibsim gives a process one port, so each local port here has a worker of its own."""
    compute = simulate(one_switch(0x1000, "peer mlx5_0", "me mlx5_0", "me mlx5_1"))
    storage = simulate(one_switch(0x90000, "filer HCA-1", "me mlx5_2"))
    places = {LocalPort(f"mlx5_{i}", 1): sim for i, sim in enumerate((compute, compute, storage))}
    workers, real = {port: Channel() for port in places}, LocalPort("ibsim0", 1)

    class Adapters(Channel):
        def local_ports(self):
            return [(port, "InfiniBand") for port in places]

        def ask(self, port, *rest):
            places[port].attach(monkeypatch, f"me {port.device}")
            return workers[port].ask(real, *rest)

    async def discover(port, key):
        places[port].attach(monkeypatch, f"me {port.device}")
        return await discovery.discover(real, key)

    monkeypatch.setattr(collector_module, "Channel", Adapters)
    monkeypatch.setattr(monitor, "discover", discover)
    rig = Rig(None, cables_per_sweep=0)
    try:
        assert len(await rig.sweep()) == 10
        assert sum(len(reading.ports) for reading in rig.collection.readings) == 10
        assert len({device for device in rig.devices if device.startswith("edge")}) == 2
        names = [subnet.name for subnet in rig.subnets]
        assert names == ["watcher mlx5_0/1", "watcher mlx5_2/1"]
        compute.pull("switch", 2)  # the port in use: its neighbour takes over
        ports = await rig.sweep()
        assert [subnet.name for subnet in rig.subnets] == names
        assert [port.name for port in ports.values() if port.state == "down"] == ["2"]
    finally:
        await asyncio.gather(rig.collector.close(), *(each.close() for each in workers.values()))


@pytest.fixture
def modern(monkeypatch):
    """Add what ibsim lacks to its replies: 64-bit errors, FEC, and an old switch's tick."""
    ask = Channel.ask
    replies = {
        (4, 0x01): lambda size, _: class_port_info(1 << 9 | 1 << 12 | 1 << 14, 2),
        (4, 0x10): lambda size, _: attribute("OpCode", size, Tick=31),
        (4, 0x1D): lambda size, _: extended_counters(size, PortXmitWait=2**40),
        (4, 0x1F): lambda size, _: attribute("Mkey", size, PortFECCorrectableBlockCtr=9),
        (1, 0x33): lambda size, _: b"\0\0\0\1\0\4",
        (1, 0x15): lambda size, real: (
            real[:22] + bytes([real[22] | 0x80]) + real[23:61] + b"\2" + real[62:]
        ),
    }

    def overlay(self, port, mad_class, requests, *rest):
        for index, delay, real in ask(self, port, mad_class, requests, *rest):
            made = [
                replies.get((mad_class, query[0]), lambda _, same: same)(query[3], reply)
                for query, reply in zip(requests[index][1], real, strict=True)
            ]
            yield index, delay, made

    monkeypatch.setattr(Channel, "ask", overlay)


@pytest.mark.slow
async def test_newer_hardware_gets_one_query_a_port_and_fec_on_the_slow_timer(watch, modern, asked):
    rig = watch()

    def fec():
        readings = [r for r in rig.collection.readings if r.source == "ib_fabric-fec"]
        assert all(reading.interval >= 120 for reading in readings)
        return {
            (r.device, p.name): p.values["fec_corrected_blocks"] for r in readings for p in r.ports
        }

    port = (await rig.sweep())["leaf0", "2"]
    assert port.values["xmit_wait_ticks"] == 2**40
    assert (port.info["fec"], port.info["wait_tick_bit_times"]) == ("rs544", "1024")
    assert list(fec().values()) == [9] * 24
    asked.clear()
    await rig.sweep()
    attributes = [query[0] for _, queries in asked for query in queries]
    assert (attributes.count(0x1D), attributes.count(0x12), fec()) == (24, 0, {})
    assert 0x17 not in attributes  # firmware is asked for with the inventory's period
    await rig.sweep(after=120)
    assert len(fec()) == 24


async def test_own_ports_give_only_what_is_kept_in_64_bits(simulate):
    simulate().set_counter("gpu0 mlx5_0", 1, "PortRcvData", 10**12, "PortCountersExtended")
    own = OwnPorts(Context("gpu0"))
    (port,) = await own.read([("ibsim0", 1), ("absent0", 1)])
    await own.close()
    assert port.name == "ibsim0/1" and 0 <= port.values["rx_bytes"] - 4 * 10**12 < 10**6
    assert "xmit_wait_ticks" not in port.values


async def test_own_ports_give_the_wide_xmit_wait(simulate, modern):
    simulate()
    own = OwnPorts(Context("gpu0"))
    (port,) = await own.read([("ibsim0", 1)])
    await own.close()
    assert port.values["xmit_wait_ticks"] == 2**40


@pytest.mark.parametrize("step", [own_ports.RETRY_SECONDS, -3600], ids=["later", "clock set back"])
async def test_own_ports_that_may_not_be_read_keep_no_worker_and_are_tried_later(
    simulate, monkeypatch, step
):
    simulate()
    now = [0.0]
    own = OwnPorts(Context("gpu0", clock=lambda: now[0]))
    with monkeypatch.context() as patch:
        patch.setattr(worker, "LIBRARY", "libibumad.so.0-absent")
        assert await own.read([("ibsim0", 1)]) == []
    assert own._channel._process is None and "libibumad" in own.notes[0].message
    assert await own.read([("ibsim0", 1)]) == []
    now[0] += step
    assert len(await own.read([("ibsim0", 1)])) == 1
    await own.close()


async def test_own_ports_give_up_on_a_hung_worker(simulate, monkeypatch):
    simulate()
    own = OwnPorts(Context("gpu0"))
    await own.read([("ibsim0", 1)])
    pid = own._channel._process.pid
    os.kill(pid, signal.SIGSTOP)
    monkeypatch.setattr(own_ports, "DEADLINE_SECONDS", 0.2)
    assert await own.read([("ibsim0", 1)]) == []
    await own.close()
    assert "hung" in own.notes[0].message and not is_running(pid)
