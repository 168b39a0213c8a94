import zlib

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmon.fleet.hub.routes import handle_ingest
from fabricmon.fleet.transport import stream_receiver as receiver_module
from fabricmon.fleet.transport.wire import (
    MAX_MESSAGE_BYTES,
    MAX_SEQ,
    RECORD_BYTES,
    Ack,
    decode,
    encode,
    pack,
)
from fabricmon.model.reading import PortReading
from fabricmon.util.metrics import render
from fabricmon.web.settings import Grant
from tests.fleet.transport.rig import EPOCH, message_of
from tests.support.counting import numbered, numbers
from tests.support.receiving import receiver_for


class Hub:
    def __init__(self, **options):
        self.batches = []
        self.receiver = receiver_for(self.batches.append, clock=lambda: 1767225600.0, **options)

    def post(self, message, **grant):
        body = message if isinstance(message, bytes) else encode(message)
        return handle_ingest(self.receiver, Grant(**grant), body)

    @property
    def readings(self):
        return [reading for batch in self.batches for reading in batch.readings]


@pytest.fixture
def hub():
    return Hub()


def test_a_batch_carries_its_message_and_no_numbers_of_the_agents_choosing(hub):
    hub.post(message_of(numbered(1, stream="another", seq=99), seq=7, dropped=4))
    [batch] = hub.batches
    assert (batch.stream, batch.seq) == (f"default/host/gpu-001/{EPOCH}", 7)
    assert (batch.message.sent_at, batch.message.dropped, batch.message.host) == (
        1767225700,
        4,
        "gpu-001",
    )
    assert batch.readings == [numbered(1)]


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        (b"", 400, "malformed"),
        (b"FM\x01" + b"\x91" * 100_000, 400, "malformed"),
        (b"FM\x01\xdd\xff\xff\xff\xff", 400, "malformed"),
        (encode(message_of(epoch="../x")), 400, "malformed"),
        (encode(message_of(sent_at=float("nan"))), 400, "malformed"),
        (b"FM\x02" + encode(message_of())[3:], 400, "version"),
        (bytes(MAX_MESSAGE_BYTES + 1), 413, "oversized"),
    ],
    ids=["empty", "nested", "endless", "epoch", "clock", "newer", "large"],
)
def test_an_unusable_message_is_counted_and_dropped(hub, body, status, reason):
    assert hub.post(body).status_code == status
    assert (hub.receiver.dropped, hub.batches) == ({reason: 1}, [])
    assert (
        f'fabricmon_ingest_dropped_total{{reason="{reason}"}} 1.0\n'
        in render(hub.receiver.metrics()).decode()
    )


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b"not deflated", "malformed"),
        (next(pack([numbered(1)])).data[:-5], "malformed"),
        (zlib.compress(b"\n" * 2**20), "malformed"),
        (zlib.compress(b"[" * 2**20), "malformed"),
        (zlib.compress(bytes(2**24)), "oversized"),
        (next(pack([numbered(1, "gpu-002")])).data, "uncovered"),
        (next(pack([numbered(1, fabric="other")])).data, "uncovered"),
    ],
    ids=["junk", "cut", "blank", "nested", "bomb", "device", "fabric"],
)
def test_an_unusable_record_is_dropped_and_does_not_block_its_stream(hub, record, reason):
    hub.post(message_of(records=[(1, record)]))
    hub.post(message_of(numbered(2), seq=2, after=1))
    assert (hub.receiver.dropped, numbers(hub.readings)) == ({reason: 1}, [2])


def test_the_unpacked_limit_is_for_the_whole_message(hub):
    line = msgspec.json.encode(numbered(1)).ljust(RECORD_BYTES)
    hub.post(message_of(records=[(seq, zlib.compress(line)) for seq in range(1, 100)]))
    assert (hub.receiver.dropped, len(hub.readings)) == ({"oversized": 1}, 4)


def test_an_odd_port_or_name_costs_only_itself(hub):
    values = {"rx_bytes": 2**70, "optic_temperature_celsius": float("nan")}
    good = PortReading(name="eth\udcff", values=values)
    hub.post(message_of(numbered(1, ports=[PortReading(name=""), good]), numbered(2)))
    assert hub.readings[0].ports == [PortReading(name="eth?", values={"rx_bytes": 2**70})]
    assert hub.readings[1] == numbered(2)


def test_a_reading_too_large_for_a_message_is_split_by_its_ports(hub):
    ports = [PortReading(name=str(n), info={"description": "x" * 2000}) for n in range(2000)]
    for seq, packed in enumerate(pack([numbered(1, ports=ports)]), 1):
        hub.post(message_of(records=[(seq, packed.data)]))
    assert [port for reading in hub.readings for port in reading.ports] == ports


def test_fields_that_a_later_release_appends_are_skipped(hub):
    fields = [*msgspec.structs.astuple(message_of(numbered(1))), {"new": 1}]
    hub.post(b"FM\x01" + msgspec.msgpack.encode(fields))
    assert numbers(hub.readings) == [1]


@pytest.mark.parametrize(
    ("route", "grant", "status"),
    [
        ({"scope": "poller"}, {}, 200),
        ({"scope": "poller"}, {"hosts": ["gpu-*"]}, 403),
        ({"scope": "poller"}, {"hosts": ["gpu-*"], "poller": True}, 200),
        ({"host": "login-1"}, {"hosts": ["gpu-*"]}, 403),
        ({"fabric": "pod-b"}, {"fabrics": ["pod-a"]}, 403),
    ],
)
def test_a_token_covers_what_its_grant_says(hub, route, grant, status):
    assert hub.post(message_of(**route), **grant).status_code == status
    assert len(hub.batches) == (status == 200)


def test_a_shard_leaves_other_fabrics_with_the_agent():
    hub = Hub(fabrics=["pod-a"])
    assert hub.post(message_of(numbered(1))).status_code == 403
    assert hub.batches == []


def test_a_callback_that_raises_counts_as_a_refusal():
    ack = receiver_for(lambda batch: 1 / 0).receive(message_of(numbered(1)))
    assert (ack.received, ack.resend, ack.busy) == (0, True, True)


def test_made_up_streams_cannot_grow_the_table_or_push_out_another_host(hub, monkeypatch):
    def knows(**route):
        return not decode(hub.post(message_of(after=1, **route)).body, Ack).resend

    monkeypatch.setattr(receiver_module, "MAX_ROUTES", 3)
    hub.post(message_of(numbered(1)))
    for epoch in range(10):
        hub.post(message_of(numbered(1, "b"), host="b", epoch=f"{epoch:016x}"))
    assert knows() and knows(host="b", epoch=f"{9:016x}")
    assert not knows(host="b", epoch=f"{0:016x}")
    for host in "cde":
        hub.post(message_of(host=host))
    assert not knows()


@given(st.data())
def test_no_change_to_a_message_gets_past_the_checks(data):
    def mutated(original):
        at = data.draw(st.integers(0, len(original)))
        cut = data.draw(st.integers(0, 4))
        return original[:at] + data.draw(st.binary(max_size=4)) + original[at + cut :]

    hub = Hub()
    line = msgspec.json.encode(numbered(1))
    inside = message_of(records=[(1, zlib.compress(mutated(line)))])
    assert hub.post(inside).status_code == 200
    assert hub.post(mutated(encode(message_of(numbered(2), seq=2)))).status_code in (200, 204, 400)
    assert {reading.device for reading in hub.readings} <= {"gpu-001"}


@pytest.mark.parametrize(
    ("arrivals", "copied"),
    [
        ([("a", 0), ("a", 10), ("b", 20), ("b", 30)], False),
        ([("a", 0), ("b", 20), ("a", 10), ("b", 30)], False),
        ([("b", 20), ("a", 0), ("a", 10), ("b", 30)], False),
        ([("a", 0), ("b", 4), ("a", 10)], True),
        ([("a", 5), ("b", 0), ("b", 10), ("a", 15)], True),
        ([("a", 9000), ("b", 0), ("b", 130), ("a", 9130)], True),
    ],
    ids=["restart", "late", "late and unknown", "clone", "slow clone", "clone hours behind"],
)
def test_only_runs_that_send_at_the_same_time_are_taken_for_clones(hub, arrivals, copied):
    for run, time in arrivals:
        ack = hub.receiver.receive(message_of(attempt=ord(run) << 32, sent_at=float(time)))
    assert (ack.received == MAX_SEQ) == copied
