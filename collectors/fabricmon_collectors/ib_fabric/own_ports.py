"""64-bit counters of this host's own ports. In sysfs, XmitWait fills after 0.7 s of stall."""

import asyncio
from collections.abc import Sequence

from fabricmon.model.collector import CollectorError, Context, Note
from fabricmon.model.reading import PortReading
from fabricmon_collectors.host.collector import is_due
from fabricmon_collectors.ib_fabric.channel import Channel, Limits, LocalPort, WorkerLostError
from fabricmon_collectors.ib_fabric.counters import (
    CLASS_PORT_INFO,
    Capabilities,
    decode_capabilities,
)
from fabricmon_collectors.ib_fabric.topology import is_unicast
from fabricmon_collectors.ib_fabric.worker import PERFORMANCE_CLASS, Query

RETRY_SECONDS = 300.0
DEADLINE_SECONDS = 3.0
_LIMITS = Limits(window=1, timeout=0.1, retries=1, deadline=1.0)


class OwnPorts:
    def __init__(self, context: Context) -> None:
        self.notes: list[Note] = []
        self._clock = context.clock
        self._channel = Channel()
        self._capabilities: dict[LocalPort, Capabilities] = {}
        self._set_aside_at: dict[LocalPort, float] = {}
        self._in_hand: LocalPort | None = None

    async def read(self, ports: Sequence[tuple[str, int]]) -> list[PortReading]:
        """Only the counters that a port keeps in 64 bits; nothing for one that may not be read."""
        now = self._clock()
        due = [
            port
            for port in map(LocalPort._make, ports)
            if is_due(self._set_aside_at.get(port), now, RETRY_SECONDS)
        ]
        if not due:
            return []
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                return await self._channel.run(lambda: self._read_all(due))
        except TimeoutError:
            if self._in_hand:
                self._set_aside(self._in_hand, Note("error", "a query hung"))
            return []

    async def close(self) -> None:
        await self._channel.close()

    def _read_all(self, ports: list[LocalPort]) -> list[PortReading]:
        readings = []
        for port in ports:
            self._in_hand = port
            try:
                if reading := self._read_port(port):
                    readings.append(reading)
            except WorkerLostError:
                return readings
            except CollectorError as error:
                self._set_aside(port, error.note)
        if not any(offered.wide_traffic for offered in self._capabilities.values()):
            self._channel.stop()  # it would hold memory for nothing
            self._set_aside_at |= dict.fromkeys(ports, self._clock())
        return readings

    def _read_port(self, port: LocalPort) -> PortReading | None:
        lid = self._channel.local_lid(port)  # each time: a LID that has moved is another's port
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

    def _ask(self, port: LocalPort, lid: int, query: Query) -> bytes | None:
        outcomes = list(self._channel.ask(port, PERFORMANCE_CLASS, [(lid, (query,))], _LIMITS))
        return outcomes[0][2][0] if outcomes else None

    def _set_aside(self, port: LocalPort, cause: Note) -> None:
        self._set_aside_at[port] = self._clock()
        self._capabilities.pop(port, None)
        note = Note("info", f"64-bit InfiniBand counters are not read: {cause.message}", cause.fix)
        if note not in self.notes:
            self.notes.append(note)
