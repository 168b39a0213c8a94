"""What agents, brokers and callers send: a sound sample of each, and what reads it."""

import asyncio
import base64
import json
import zlib
from contextlib import suppress
from types import SimpleNamespace

import msgspec

from fabricmon.cli import time_flags
from fabricmon.collect.health import CollectorHealth
from fabricmon.fleet.transport import wire
from fabricmon.fleet.transport.spool import Spool
from fabricmon.fleet.transport.subscriber import Subscriber
from fabricmon.util.times import rfc3339
from fabricmon.web import params
from tests.bad_input.files import recording
from tests.bad_input.fit import text_of, use
from tests.fleet.transport.rig import EPOCH, message_of
from tests.fleet.transport.test_released import RELEASES
from tests.support.counting import numbered
from tests.support.receiving import receiver_for

[SEGMENT] = RELEASES[0].glob("spool/*/*/*/*.seg")
STATE = json.dumps({"epoch": EPOCH, "base": 2**32, "released": 2**32 + 1, "dropped": 0})
PUBLISH = b"\x30\x0b\x00\x03a/bonline"


def received(data):
    batches = []
    receiver = receiver_for(batches.append)
    if ack := receiver.receive(wire.decode(data, wire.Message)):
        wire.decode(wire.encode(ack), wire.Ack)
    return [use(batch.readings, show=False) for batch in batches if batch.readings]


def from_record(path):
    """Damage inside a record, which damage to the packed bytes hardly ever reaches."""
    records = [(1, zlib.compress(path.read_bytes()))]
    return received(wire.encode(message_of(scope="poller", fabric="pod", records=records)))


def from_spool(path, name):
    """With the file as one of a spool's own, the agent must still start and send."""
    folder = path.with_name("spool")
    folder.mkdir(exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    (folder / SEGMENT.name).write_bytes(SEGMENT.read_bytes())
    (folder / name).write_bytes(path.read_bytes())
    spool = Spool(folder)
    spool.append(*wire.pack([numbered(4)]))
    records = [(record.seq, record.packed.data) for record in spool.after(0)]
    spool.close()
    message = message_of(epoch=spool.epoch, dropped=spool.dropped, records=records)
    return msgspec.msgpack.decode(msgspec.msgpack.encode(message), type=wire.Message).records[1:]


def from_broker(path):
    messages = []

    async def listen():
        reader = asyncio.StreamReader()
        reader.feed_data(path.read_bytes())
        reader.feed_eof()
        writer = SimpleNamespace(transport=None, write=len, drain=lambda: asyncio.sleep(0))
        await Subscriber(reader, writer).listen(list, lambda *message: messages.append(message))

    with suppress(ConnectionError):
        asyncio.run(listen())
    return messages


def from_query(path):
    start, _, end = text_of(path).partition("&")
    return [rfc3339(time) for time in params.parse_window(start, end) if time is not None]


def from_cursor(path):
    cursor = base64.urlsafe_b64encode(path.read_bytes()).decode().rstrip("=")
    return params.parse_cursor(cursor, float, str, int)


def from_flags(path):
    start, _, end = text_of(path).partition(" ")
    return time_flags.as_query(time_flags.parse_window(start, end))


MESSAGES = {
    "wire, message": (
        wire.encode(message_of(numbered(1), health={"rdma": CollectorHealth(errors=2)})),
        lambda path: received(path.read_bytes()),
    ),
    "wire, record": (recording(), from_record),
    "wire, answer": (
        wire.encode(wire.Ack(EPOCH, 1, 5, 3)),
        lambda path: wire.decode(path.read_bytes(), wire.Ack),
    ),
    "MQTT packets": (b"\x90\x03\x00\x01\x00" + PUBLISH * 2 + b"\xd0\x00", from_broker),
    "spool, segment": (SEGMENT.read_bytes(), lambda path: from_spool(path, SEGMENT.name)),
    "spool, state": (STATE, lambda path: from_spool(path, "state.json")),
    "window of a query": ("2026-01-01T00:00:00Z&2026-01-31T12:00:00.5+01:00", from_query),
    "window of a command": ("2000-01-01T00:00:00Z 30d", from_flags),
    "cursor": ('[1767225600.5, "gpu-001", 7]', from_cursor),
}
