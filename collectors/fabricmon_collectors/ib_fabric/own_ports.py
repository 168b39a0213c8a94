"""Reads the 64-bit counters of this host's own ports, for the `rdma` collector."""

import asyncio
import itertools
from collections.abc import Sequence

from fabricmon.model.collector import CollectorError, Context, Note
from fabricmon.model.reading import PortReading
from fabricmon_collectors.host.collector import is_due
from fabricmon_collectors.ib_fabric.channel import Channel, LocalPort, QueryLimits, WorkerLostError
from fabricmon_collectors.ib_fabric.counters import (
    CLASS_PORT_INFO,
    PerfCapabilities,
    decode_capabilities,
)
from fabricmon_collectors.ib_fabric.topology import is_unicast
from fabricmon_collectors.ib_fabric.worker import PERFORMANCE_CLASS, MadQuery

RETRY_SECONDS = 300.0
DEADLINE_SECONDS = 3.0
_LIMITS = QueryLimits(window=1, timeout=0.1, retries=1, deadline=1.0)


class OwnPorts:
    def __init__(self, context: Context) -> None:
        self.notes: list[Note] = []
        self._clock = context.clock
        self._channel = Channel()
        self._capabilities: dict[LocalPort, PerfCapabilities] = {}
        self._suspended_at: dict[LocalPort, float] = {}
        self._current: LocalPort | None = None

    async def read(self, ports: Sequence[tuple[str, int]]) -> list[PortReading]:
        """Return the ports' 64-bit counters. A port that cannot be read is left out."""
        now = self._clock()
        due = [
            port
            for port in itertools.starmap(LocalPort, ports)
            if is_due(self._suspended_at.get(port), now, RETRY_SECONDS)
        ]
        if not due:
            return []
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                return await self._channel.run(lambda: self._read_all(due))
        except TimeoutError:
            if self._current:
                self._suspend(self._current, Note("error", "a query hung"))
            return []

    async def close(self) -> None:
        await self._channel.close()

    def _read_all(self, ports: list[LocalPort]) -> list[PortReading]:
        readings = []
        for port in ports:
            self._current = port
            try:
                if reading := self._read_port(port):
                    readings.append(reading)
            except WorkerLostError:
                return readings
            except CollectorError as error:
                self._suspend(port, error.note)
        if not any(caps.wide_traffic for caps in self._capabilities.values()):
            self._channel.stop()  # an idle worker would only waste memory
            self._suspended_at |= dict.fromkeys(ports, self._clock())
        return readings

    def _read_port(self, port: LocalPort) -> PortReading | None:
        lid = self._channel.local_lid(port)  # never cached: the old LID may now be another port's
        if not is_unicast(lid):
            return None
        if port not in self._capabilities:
            if not (reply := self._ask(port, lid, CLASS_PORT_INFO)):
                return None
            self._capabilities[port] = decode_capabilities(reply)
        capabilities = self._capabilities[port]
        if not capabilities.wide_traffic:
            return None
        reply = self._ask(port, lid, capabilities.wide_query(port.number))
        return (
            PortReading(name=str(port), values=capabilities.decode_wide(reply)) if reply else None
        )

    def _ask(self, port: LocalPort, lid: int, query: MadQuery) -> bytes | None:
        results = list(self._channel.ask(port, PERFORMANCE_CLASS, [(lid, (query,))], _LIMITS))
        return results[0][2][0] if results else None

    def _suspend(self, port: LocalPort, cause: Note) -> None:
        self._suspended_at[port] = self._clock()
        self._capabilities.pop(port, None)
        note = Note("info", f"64-bit InfiniBand counters are not read: {cause.message}", cause.fix)
        if note not in self.notes:
            self.notes.append(note)
