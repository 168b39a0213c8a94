"""Readings that travel as their differences from a key."""

import copy
import math
import zlib

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.real_width import RealWidth
from fabricmon.collect.packed_values import PackedReading, unpacked
from fabricmon.collect.salvage import decode_reading
from fabricmon.detect.engine import Engine
from fabricmon.fabric.count.columns import Column
from fabricmon.fabric.state import Fabric, WaitingReading
from fabricmon.features.demo.simulator import Pod
from fabricmon.fleet.transport import change_decoder, changes
from fabricmon.fleet.transport.wire import Ack, Message, decode, encode
from fabricmon.model.reading import PortReading, Reading
from fabricmon.storage.checkpoints import progress
from tests.fleet.transport.rig import Pair
from tests.support.counting import numbered, numbers
from tests.support.watch import Watch


@pytest.fixture
def pair(tmp_path):
    """The hub has answered once, so the agent knows that it takes changes."""
    pair = Pair(tmp_path / "spool")
    pair.run(1)
    return pair


def send(pair, *readings):
    for each in readings:
        pair.sender.add([each])
        pair.run(1)


def real_host(sweeps):
    simulation = RealWidth([Pod("default", hosts=4)])
    simulation.inject("link_errors", device="gpu-001")
    simulation.inject("link_flap", device="gpu-001")
    return [each for _ in range(sweeps) for each in simulation.step() if each.device == "gpu-001"]


def counted(readings):
    engine = Engine()
    for each in readings:
        engine.ingest([each])
    [fabric] = engine.fabrics
    totals = {column: each.totals for column, each in fabric.counters.items()}
    idle = {column: each.idle(fabric.table.capacity) for column, each in fabric.counters.items()}
    arrays = {column: table.arrays() for column, table in (totals | fabric.gauges).items()}
    return arrays, idle, fabric.refused


def with_values(number, values):
    reading = numbered(number)
    reading.ports[0].values = values
    return reading


def test_a_real_host_arrives_whole_and_is_counted_alike(pair):
    readings = real_host(8)
    send(pair, *readings)
    assert all(type(each) is PackedReading for each in pair.stored)
    assert list(map(unpacked, pair.stored)) == readings
    np.testing.assert_equal(counted(pair.stored), counted(readings))


def test_values_that_stand_still_take_little_room(pair):
    readings = [each for each in real_host(3) if each.source == "rdma"]
    send(pair, readings[0])
    pair.sender.add([replace(readings[0], time=readings[1].time)])
    [message] = pair.sent()
    assert len(message) < 200 < len(zlib.compress(msgspec.json.encode(readings[0]))) / 4


@pytest.mark.parametrize(
    "values",
    [
        {"rx_packets": 2**64 - 1, "pfc_rx_seconds": {3: 2}},
        {"rx_packets": 7.0, "raw_ber": 0},
        {"rx_packets": 1e40, "pfc_rx_seconds": {"3": -1.0}},
        {"rx_packets": {"1": 5}, "pfc_rx_frames": 5, "fec_lane_errors": {"99": 5}, "novel": 5},
        {"tx_packets": 2},
        {"rx_packets": 2, "pfc_rx_frames": {}},
        {},
        *({"rx_packets": odd} for odd in (-1, 2**64, None, True, "5", math.nan, math.inf)),
    ],
    ids=str,
)
def test_odd_values_count_as_they_do_in_a_whole_record(pair, values):
    readings = [numbered(1), with_values(2, values), with_values(3, values), numbered(4)]
    send(pair, *readings)
    whole = [decode_reading(msgspec.json.encode(each), pytest.fail) for each in readings]
    np.testing.assert_equal(counted(pair.stored), counted(whole))
    assert not pair.receiver.dropped


def test_a_reading_that_its_collector_changes_in_place_is_a_new_key(pair):
    reading, sent = numbered(1), []
    for mtu in ("1500", "9000", "9000"):
        reading.time += 10
        reading.ports[0].info["mtu"] = mtu
        send(pair, reading)
        sent.append(copy.deepcopy(reading))
    assert list(map(unpacked, pair.stored)) == sent


@pytest.mark.parametrize("idle", [False, True])
def test_a_hub_without_the_key_asks_again(pair, idle):
    send(pair, numbered(1), numbered(2))
    if idle:  # another stream is heard, long after this one
        pair.receiver._changes.decode("other", [], None, pair.now + change_decoder.IDLE_SECONDS + 1)
    else:
        pair.restart_hub()
    send(pair, numbered(3), numbered(4))
    assert numbers(pair.stored) == [1, 2, 3, 4]
    assert pair.receiver.messages["out_of_order"] == 1


def test_a_hub_that_knows_no_changes_gets_whole_records(pair):
    send(pair, numbered(1))
    take = pair.receiver.receive

    def as_release_0_1(message):
        ack = take(replace(message, changes=[]))
        return ack and replace(ack, takes_changes=False)

    pair.receiver.receive = as_release_0_1
    send(pair, numbered(2), numbered(3))
    pair.run(30)
    assert numbers(pair.stored) == [1, 2, 3]


@pytest.mark.parametrize(
    "damage",
    [
        {"cells": b"junk"},
        {"cells": zlib.compress(b"")},
        {"cells": zlib.compress(bytes(10**6))},
        {"time": math.nan},
        {"key": b"other"},
        {"line": zlib.compress(b"{}")},
        {"line": zlib.compress(msgspec.json.encode(numbered(1, device="gpu-002")))},
    ],
    ids=lambda damage: next(iter(damage)),
)
def test_an_unusable_change_is_sent_again_whole(pair, damage):
    pair.sender.add([numbered(1)])
    [message] = (decode(each, Message) for each in pair.sent())
    [(seq, [change])] = message.changes
    [answer] = pair.to_hub(encode(replace(message, changes=[(seq, [replace(change, **damage)])])))
    assert not decode(answer, Ack).takes_changes
    pair.to_agent(answer)
    pair.run(1)
    assert pair.stored == [numbered(1)]


def test_a_long_backlog_is_sent_from_the_spool(pair):
    pair.collect(changes.MAX_RECORDS_KEPT + 5)
    pair.run(1)
    assert numbers(pair.stored) == list(range(1, pair.count + 1))
    assert [type(each) for each in pair.stored[4:6]] == [Reading, PackedReading]


def test_a_reading_that_waits_to_be_admitted_keeps_its_values_over_a_restart(pair):
    send(pair, numbered(1))
    before, after = Fabric("default"), Fabric("default")
    before.waiting["gpu-001"] = [WaitingReading(pair.stored[0])]
    progress.restore_sources(after, progress._copy_sources(before))
    assert after.waiting["gpu-001"][0].reading == numbered(1)


def test_a_backlog_of_changes_is_sent_in_turns(pair):
    for number in range(1, 41):
        pair.sender.add([numbered(number)])
    assert [decode(each, Message).record_count for each in pair.sent()] == [16, 16, 8]


def test_a_refused_port_shifts_no_values_to_its_neighbours(pair):
    def ports(*names):
        return [PortReading(name=name, values={"rx_packets": ord(name)}) for name in names]

    send(pair, numbered(1, ports=ports("a", "c")), numbered(11, ports=ports("a", "b", "c")))
    watch = Watch(limits={"ports": 2})
    watch.engine.ingest(pair.stored)
    assert [watch.total("rx_packets", "gpu-001", name) for name in "ac"] == [ord("a"), ord("c")]
    assert watch.fabric.counters[Column("rx_packets")].at(2).rate == 0
