"""A simulated fabric's agents in one process, each with its real spool and sender.

Over HTTPS each has its own connection. Towards a broker they share one, as thousands of aiomqtt
clients would take the core that the hub needs; the hub can't tell the difference.
"""

import asyncio
import json
import resource
import time
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.copies import Copies, copy_name
from fabricmon.features.demo.simulator import Simulation
from fabricmon.fleet.settings import AgentConfig, MqttSettings
from fabricmon.fleet.transport.https_agent import HttpsUplink
from fabricmon.fleet.transport.mqtt import Topics
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.fleet.transport.subscriber import connect
from fabricmon.fleet.transport.wire import Ack, decode, encode
from fabricmon.model.reading import Reading
from fabricmon.util.tasks import stop_tasks


def raise_file_limit() -> None:
    """Each spool keeps some open."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class Crowd:
    """`destination` is the `mqtt` or `hub` section of every agent's config.

    A second simulation, in which no fault is injected, gives the readings of the `copies`.
    """

    def __init__(
        self, folder: Path, simulate: Callable[[], Simulation], copies: int, **destination: Any
    ) -> None:
        self.simulation = simulate()
        self.copies = copies
        self.sent = 0
        self.last_sweep: list[Reading] = []
        self.outboxes: dict[str, SendQueue] = {}  # by host
        self._folder, self._destination = folder, destination
        self._healthy = simulate() if copies else None
        self._copies: dict[str, Copies] = {}
        self._tasks: list[asyncio.Task[None]] = []

    def _config(self, host: str) -> AgentConfig:
        own = {"fabric": self.simulation.pods[0].fabric, "data_dir": self._folder / host}
        return AgentConfig.model_validate(own | {"host": host} | self._destination)

    async def connect(self) -> None:
        pod = self.simulation.pods[0]
        for host in map(pod.host_names.format, range(1, pod.hosts + 1)):
            names = [copy_name(host, number + 1) for number in range(self.copies)]
            self.outboxes |= {name: SendQueue(self._config(name)) for name in (host, *names)}
            self._copies[host] = Copies([self.outboxes[name] for name in names])
        config = self._config(host)
        if config.mqtt:
            self._tasks.append(asyncio.create_task(self._share_a_connection(config.mqtt)))
        elif config.hub:
            uplinks = [HttpsUplink(config.hub, outbox) for outbox in self.outboxes.values()]
            self._tasks += [asyncio.create_task(uplink.run()) for uplink in uplinks]

    async def _share_a_connection(self, settings: MqttSettings) -> None:
        topics = Topics(settings.topic_prefix)

        async def send(outbox: SendQueue) -> None:
            while True:
                for message in await outbox.next_messages():
                    broker.publish(topics.of(*message.route), encode(message))
                    broker.flush()

        def take_answer(topic: str, payload: bytes) -> None:
            self.outboxes[topic.rpartition("/")[2]].on_ack(decode(payload, Ack))

        async with connect(settings, None) as broker:
            broker.subscribe([f"{topics.prefix}/+/ack/+"])
            sending = map(send, self.outboxes.values())
            await asyncio.gather(broker.listen(lambda: None, take_answer), *sending)

    async def sweep(self) -> None:
        """Each reading is handed to its agent at its own time."""
        seconds = max(time.time() - self.simulation.time, self.simulation.interval)  # if it is late
        self.last_sweep = self.simulation.step(seconds)
        healthy = self._healthy.step(seconds) if self._healthy else []
        turns = [(each, False) for each in self.last_sweep] + [(each, True) for each in healthy]
        for ended in filter(asyncio.Task.done, self._tasks):
            ended.result()
        for at, readings in groupby(sorted(turns, key=_time_of), _time_of):
            await asyncio.sleep(max(at - time.time(), 0))
            for reading, copied in readings:
                if copied:
                    self._copies[reading.device].add(reading)
                else:
                    self.outboxes[reading.device].add([reading])
        self.sent += len(self.last_sweep) + self.copies * len(healthy)

    def json_seconds(self) -> float:
        """The CPU that `json.loads` takes for the lines of one sweep."""
        lines = [msgspec.json.encode(reading) for reading in self.last_sweep]
        began = time.thread_time()
        for line in lines:
            json.loads(line)
        return (time.thread_time() - began) * (1 + self.copies)

    async def close(self) -> None:
        await stop_tasks(*self._tasks)
        for outbox in self.outboxes.values():
            outbox.close()


def _time_of(turn: tuple[Reading, bool]) -> float:
    return turn[0].time
