"""A `StreamReceiver` without the rest of a hub."""

import time
from typing import NamedTuple

from fabricmon.fleet.transport.stream_receiver import StreamReceiver
from fabricmon.fleet.transport.wire import Message


class Batch(NamedTuple):
    message: Message
    readings: list
    seq: int
    confined_to: tuple | None

    @property
    def stream(self):
        return f"{self.message.route.path}/{self.message.epoch}"


class Consumer:
    def __init__(self, on_batch, has_room):
        self._on_batch, self._has_room = on_batch, has_room

    def admits(self, message):
        return self._has_room()

    def sift(self, message, lines):
        return lines

    def deliver(self, *batch):
        self._on_batch(Batch(*batch))

    def handled(self, message, outcome):
        pass


def receiver_for(on_batch, positions=(), fabrics=(), clock=time.time, has_room=lambda: True):
    receiver = StreamReceiver(Consumer(on_batch, has_room), fabrics, clock)
    receiver.restore(dict(positions))
    return receiver
