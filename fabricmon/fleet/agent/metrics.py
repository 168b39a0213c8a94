"""The agent's own metrics, and its host's ports as last read."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import Metric

from fabricmon.collect.metrics import collector_metrics
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.model.reading import PortReading, Reading
from fabricmon.model.signals import SIGNALS
from fabricmon.util.metrics import Sample, metric_family

STALE_AFTER_INTERVALS = 3


def agent_metrics(queue: SendQueue, connected: bool, now: float) -> list[Metric]:
    """Describe the agent's spool, uplink and collectors. `now` is the event loop's time."""
    streams = [(route._asdict(), sender) for route, sender in queue.senders.items()]
    families: tuple[tuple[str, str, list[Sample]], ...] = (
        ("connected", "Whether the agent reaches its broker or hub", [({}, connected)]),
        (
            "spool_readings",
            "Readings that the hub has not yet said are committed",
            [(labels, each.spool.readings) for labels, each in streams],
        ),
        (
            "spool_bytes",
            "Disk that the spool uses",
            [(labels, each.spool.size) for labels, each in streams],
        ),
        (
            "dropped_readings_total",
            "Readings given up before the hub committed them, to a full or damaged spool",
            [(labels, each.spool.dropped) for labels, each in streams],
        ),
        (
            "hub_silence_seconds",
            "Time since the hub last answered; absent until it first does",
            [(labels, now - each.last_ack) for labels, each in streams if each.last_ack],
        ),
    )
    own = (metric_family(f"fabricmon_agent_{name}", text, rows) for name, text, rows in families)
    return [*own, *collector_metrics(queue.health)]


class HostPorts:
    """The latest raw values of the host's ports. Only the hub corrects for resets and wraps."""

    def __init__(self, host: str, interval: float) -> None:
        self._host = host
        self._interval = interval
        self._latest: dict[tuple[str, str, str], tuple[float, int, PortReading]] = {}

    def update(self, readings: list[Reading], now: float) -> None:
        self._latest = {key: seen for key, seen in self._latest.items() if seen[0] > now}
        for reading in readings:
            if reading.device == self._host:
                expiry = now + STALE_AFTER_INTERVALS * (reading.interval or self._interval)
                for port in reading.ports:
                    key = (reading.fabric, port.name, reading.source)
                    self._latest[key] = (expiry, reading.rank, port)

    def metrics(self, now: float) -> list[Metric]:
        values: dict[tuple[str, str], dict[str, Any]] = {}
        states: dict[tuple[str, str], bool] = {}
        by_rank = sorted(self._latest.items(), key=lambda item: item[1][1])
        for (fabric, name, _), (expiry, _, port) in by_rank:
            if expiry > now:
                values.setdefault((fabric, name), {}).update(port.values)
                if port.state:
                    states[fabric, name] = port.state == "up"
        labels = {key: {"fabric": key[0], "device": self._host, "port": key[1]} for key in values}
        up = [(labels[key], state) for key, state in states.items()]
        families = [metric_family("fabricmon_port_up", "Whether the port is up", up)]
        for signal in SIGNALS.values():
            samples = [
                sample
                for key, known in values.items()
                for sample in _samples(labels[key], signal.index, known.get(signal.name))
            ]
            families.append(metric_family(signal.metric, signal.help, samples))
        return families


def _samples(labels: dict[str, str], index: str | None, value: Any) -> Iterator[Sample]:
    if index and isinstance(value, dict):
        for key, item in value.items():
            yield from _samples(labels | {index: str(key)}, None, item)
    elif not index and isinstance(value, int | float):
        yield labels, value
