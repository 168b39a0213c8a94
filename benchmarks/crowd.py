"""A simulated fabric's agents in one process, each with its real spool and sender.

Over HTTPS each has its own connection. Towards a broker they share one, as thousands of aiomqtt
clients would take the core that the hub needs; the hub can't tell the difference.
"""

import asyncio
import json
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec

from fabricmon.features.demo.simulator import Simulation
from fabricmon.fleet.settings import AgentConfig, MqttSettings
from fabricmon.fleet.transport.https_agent import HttpsUplink
from fabricmon.fleet.transport.mqtt import Topics
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.fleet.transport.subscriber import connect
from fabricmon.fleet.transport.wire import Ack, decode, encode
from fabricmon.model.reading import Reading
from fabricmon.util.tasks import stop_tasks

SWITCHES_A_POLLER = 16


def raise_file_limit() -> None:
    """Each spool keeps some open."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class Crowd:
    """`destination` is the `mqtt` or `hub` section of every agent's config."""

    def __init__(self, folder: Path, simulation: Simulation, **destination: Any) -> None:
        self.simulation = simulation
        self.sent = 0
        self.last_sweep: list[Reading] = []
        self.outboxes: dict[str, SendQueue] = {}  # by host
        self._folder, self._destination = folder, destination
        self._switches: dict[str, int] = {}
        self._tasks: list[asyncio.Task[None]] = []

    async def connect(self) -> None:
        for reading in self.simulation.step():
            if (host := self._host_of(reading)) not in self.outboxes:
                own = {"host": host, "fabric": reading.fabric, "data_dir": self._folder / host}
                config = AgentConfig.model_validate(own | self._destination)
                self.outboxes[host] = SendQueue(config)
        if config.mqtt:
            self._tasks.append(asyncio.create_task(self._share_a_connection(config.mqtt)))
        elif config.hub:
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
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
        if (behind := time.time() - self.simulation.time) > self.simulation.interval:
            self.simulation.step(behind)  # the start took that long
        readings = self.last_sweep = self.simulation.step()
        for ended in filter(asyncio.Task.done, self._tasks):
            ended.result()
        for number, reading in enumerate(readings):
            if (wait := reading.time - time.time()) > 0 or number % 64 == 0:
                await asyncio.sleep(max(wait, 0))
            self.outboxes[self._host_of(reading)].add([reading])
        self.sent += len(readings)

    def json_seconds(self) -> float:
        """The CPU that `json.loads` takes for the lines of one sweep."""
        lines = [msgspec.json.encode(reading) for reading in self.last_sweep]
        began = time.thread_time()
        for line in lines:
            json.loads(line)
        return time.thread_time() - began

    async def close(self) -> None:
        await stop_tasks(*self._tasks)
        for outbox in self.outboxes.values():
            outbox.close()

    def _host_of(self, reading: Reading) -> str:
        if reading.kind == "host":
            return reading.device
        number = self._switches.setdefault(reading.device, len(self._switches))
        return f"poller-{number // SWITCHES_A_POLLER}"
