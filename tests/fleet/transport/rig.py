"""Messages made by hand, and an agent and a hub joined with no network and no real time."""

from fabricmon.fleet.transport.spool import Spool
from fabricmon.fleet.transport.stream_sender import StreamSender
from fabricmon.fleet.transport.wire import Ack, Message, Route, decode, encode, pack
from tests.support.counting import numbered
from tests.support.receiving import receiver_for

EPOCH = "0123456789abcdef"


def message_of(*readings, seq=1, **fields):
    defaults = {"fabric": "default", "scope": "host", "host": "gpu-001", "epoch": EPOCH}
    defaults |= {"after": 0, "attempt": 0, "wants_ack": True, "sent_at": 1767225700.0}
    defaults |= {"backlog": 0, "dropped": 0, "health": {}}
    records = [(seq + n, packed.data) for n, packed in enumerate(pack(readings))]
    return Message(**defaults | {"records": records} | fields)


def spool_numbers(spool, numbers):
    for number in numbers:
        spool.append(*pack([numbered(number)]))


class Pair:
    def __init__(self, folder):
        self.folder = folder
        self.now = 0.0
        self.count = 0
        self.stored, self.positions = [], {}
        self.has_room = True
        self.sender = None
        self.restart_agent()
        self.restart_hub()

    def restart_agent(self):
        """As after a kill: the spool gets no chance to close."""
        route = Route("default", "host", "gpu-001")
        self.sender = StreamSender(route, Spool(self.folder), lambda: (self.now, {}))

    def restart_hub(self):
        self.pending = []
        self.receiver = receiver_for(
            lambda batch: self.pending.append(batch),
            self.positions,
            clock=lambda: self.now,
            has_room=lambda: self.has_room,
        )

    def collect(self, count=1):
        for number in range(self.count + 1, self.count + count + 1):
            self.sender.add([numbered(number)])
        self.count += count

    def commit(self):
        for batch in self.pending:
            self.stored += batch.readings
            self.positions[batch.stream] = batch.seq
        self.pending = []
        self.receiver.committed(self.positions)

    def sent(self):
        return [encode(each) for each in iter(lambda: self.sender.next_message(self.now), None)]

    def to_hub(self, data):
        ack = self.receiver.receive(decode(data, Message))
        return [encode(ack)] if ack else []

    def to_agent(self, data):
        self.sender.on_ack(decode(data, Ack), self.now)

    def run(self, seconds):
        """A sound network, and a commit each second."""
        for _ in range(seconds):
            self.now += 1
            while messages := self.sent():
                for ack in [ack for message in messages for ack in self.to_hub(message)]:
                    self.to_agent(ack)
            self.commit()
