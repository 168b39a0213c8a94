"""Runs as a child process, and queries the fabric through libibumad.

The parent kills it if it hangs. It imports only the standard library, to stay small. It can send
only the Get method, so it cannot clear a counter or change a port.
"""

import contextlib
import ctypes
import errno
import io
import itertools
import marshal
import os
import struct
import sys
import time
from collections.abc import Callable

LIBRARY = "libibumad.so.3"
DEVICES = "/sys/class/infiniband"
SUBNET_CLASS, DIRECTED_CLASS, PERFORMANCE_CLASS = 0x01, 0x81, 0x04
VENDOR_CLASS = 0x0A  # NVIDIA's

Place = tuple[str, int]
"""A local port's device and number."""
MadQuery = tuple[int, int, int, int]
"""The attribute, its modifier, the port whose counters to read, and the reply's size."""
MadRoute = int | bytes
"""A LID, or a directed route (the exit port at each hop), which needs no subnet manager."""
NodeRequest = tuple[MadRoute, tuple[MadQuery, ...]]
"""The queries for one node. They are sent one at a time."""
Replies = list[bytes | None]
"""One for each query: empty if the node refused it, None if it did not answer."""
NodeResult = tuple[int, float, Replies]
"""A request's index in its batch, its start in seconds after the batch's, and its replies."""

_GET = 1
_MAD_BYTES, _DATA_OFFSET, _PATH_OFFSET = 256, 64, 128
_PERMISSIVE_LID = 0xFFFF
_GSI_QKEY = 0x80010000
_MAX_MISSES = 3
_SILENT_ROUNDS = 2  # windows of timeouts that a batch spends on nodes known to be silent
_MAX_FAILURES = 100  # reads in a row
_SM_DISABLED = 1 << 10  # in a port's capability mask
_REPLIES_IN_PART = 1000  # the parent decodes one part of a batch while the next is read
_MAX_REQUEST_SECONDS = 5.0  # seconds: a slow switch must not hold up the sweep
_GATHER_SECONDS = 0.0001  # waking for each reply costs more than handling it
_MIN_TO_GATHER = 16  # with fewer queries in flight, the sleep only adds delay
_ADDRESS = struct.Struct(">20xIIH")  # queue pair, Q_Key and LID in `struct ib_user_mad`
_HEADER = struct.Struct(">BBBB3xB16xQHH")  # versions, class, method, hops, key, directed LIDs
_QUERY = struct.Struct(">IH2xI")  # low half of the transaction id, attribute, modifier
_TRANSACTIONS = itertools.count(1)


class WorkerError(Exception):
    """The worker cannot use the port. The argument is a key of `channel.PROBLEMS`."""


class UmadPort:
    """Holds one local port open for management datagrams."""

    def __init__(self, library: ctypes.CDLL, device: str, port: int) -> None:
        self.library = library
        self.descriptor: int = library.umad_open_port(device.encode(), port)
        if self.descriptor < 0:
            denied = ctypes.get_errno() in (errno.EACCES, errno.EPERM)
            raise WorkerError("permission" if denied else "device")
        self.offset: int = library.umad_size()  # depends on the ABI that opening negotiated
        self._agents: dict[int, int] = {}

    def agent(self, mad_class: int) -> int:
        if mad_class not in self._agents:
            agent = self.library.umad_register(self.descriptor, mad_class, 1, 0, None)
            if agent < 0:
                raise WorkerError("refused")
            self._agents[mad_class] = agent
        return self._agents[mad_class]

    def close(self) -> None:
        for agent in self._agents.values():
            self.library.umad_unregister(self.descriptor, agent)
        self.library.umad_close_port(self.descriptor)


class QueryBatch:
    """Runs requests to many nodes in parallel, `window` at a time."""

    def __init__(
        self,
        umad: UmadPort,
        requests: list[NodeRequest],
        options: dict[str, int],
        send_part: Callable[[list[NodeResult]], None],
    ) -> None:
        self.umad = umad
        self.options = options
        self.started = time.monotonic()
        self.waiting = iter(enumerate(requests))
        self.still_silent = 0  # requests from `first_silent` on that again got no reply
        self._send_part = send_part
        self._part: list[NodeResult] = []
        self._replies_in_part = self._failures = 0

    def finish(self, result: NodeResult) -> None:
        index, _, replies = result
        self.still_silent += index >= self.options["first_silent"] and replies[0] is None
        self._part.append(result)
        self._replies_in_part += len(replies)
        if self._replies_in_part >= _REPLIES_IN_PART:
            self._send_part(self._part)
            self._part, self._replies_in_part = [], 0

    def run(self) -> list[NodeResult]:
        """Run all requests, and return the results that were not yet sent as a part."""
        umad, offset = self.umad, self.umad.offset
        receive, descriptor = umad.library.umad_recv, umad.descriptor
        buffer = ctypes.create_string_buffer(offset + _MAD_BYTES)
        length = ctypes.c_int()
        length_pointer = ctypes.byref(length)
        read_header = struct.Struct(f">4xI{offset - 4}xH6xI").unpack_from
        data = offset + _DATA_OFFSET
        # The kernel returns a query that timed out. This limit is only for one that it loses.
        wait_ms = self.options["timeout_ms"] * (self.options["retries"] + 1) + 1000
        in_flight: dict[int, WindowSlot] = {}
        for _ in range(self.options["window"]):
            WindowSlot(self, in_flight).advance()
        while in_flight:
            length.value = _MAD_BYTES
            if receive(descriptor, buffer, length_pointer, 0) < 0:  # none is waiting
                if len(in_flight) >= _MIN_TO_GATHER:
                    time.sleep(_GATHER_SECONDS)
                length.value = _MAD_BYTES  # even a call that fails overwrites it
                if receive(descriptor, buffer, length_pointer, wait_ms) < 0:
                    self._give_up_waiting(in_flight)
                    continue
            self._failures = 0
            lost, status, transaction = read_header(buffer)
            if slot := in_flight.pop(transaction, None):
                if lost:
                    slot.miss()
                else:  # the top bit of the status is a directed packet's direction
                    slot.replies[slot.position] = (
                        b"" if status & 0x7FFF else buffer[data : data + slot.size]  # type: ignore[assignment]
                    )
                slot.advance()
        return self._part

    def _give_up_waiting(self, in_flight: dict[int, "WindowSlot"]) -> None:
        if ctypes.get_errno() != errno.ETIMEDOUT:  # a signal, or a spurious wake-up
            self._failures += 1
            if self._failures > _MAX_FAILURES:
                raise WorkerError("failed")
            return
        slots = list(in_flight.values())
        in_flight.clear()
        for slot in slots:
            slot.miss()
            slot.advance()


class WindowSlot:
    """Keeps one query in flight. It finishes one node's request, then takes the next."""

    def __init__(self, batch: QueryBatch, in_flight: dict[int, "WindowSlot"]) -> None:
        self.batch, self.umad, self.in_flight = batch, batch.umad, in_flight
        self.offset = self.umad.offset
        self.packet = bytearray(self.offset + _MAD_BYTES)
        self.pointer = (ctypes.c_char * len(self.packet)).from_buffer(self.packet)
        self.send = self.umad.library.umad_send
        self.arguments: tuple[object, ...] = ()
        self.queries: tuple[MadQuery, ...] = ()
        self.replies: Replies = []
        self.index = self.position = self.misses = self.size = 0
        self.began = self.give_up_at = 0.0

    def advance(self) -> None:
        self.position += 1
        done = self.position >= len(self.queries) or time.monotonic() > self.give_up_at
        if done and not self._take_request():
            return
        attribute, modifier, port, self.size = self.queries[self.position]
        transaction = next(_TRANSACTIONS) & 0xFFFFFFFF
        _QUERY.pack_into(self.packet, self.offset + 12, transaction, attribute, modifier)
        self.packet[self.offset + _DATA_OFFSET + 1] = port
        if self.send(*self.arguments) < 0:
            raise WorkerError("failed")
        self.in_flight[transaction] = self

    def miss(self) -> None:
        """Count a timeout. Give up on the node if its first query or several have timed out."""
        self.misses += 1
        if self.position == 0 or self.misses >= _MAX_MISSES:
            self.position = len(self.queries)

    def _take_request(self) -> bool:
        batch = self.batch
        if self.replies:
            batch.finish((self.index, self.began, self.replies))
        self.began = time.monotonic() - batch.started
        deadline = batch.options["deadline_ms"] / 1000
        if self.began > deadline or batch.still_silent >= _SILENT_ROUNDS * batch.options["window"]:
            return False
        self.give_up_at = batch.started + min(deadline, self.began + _MAX_REQUEST_SECONDS)
        for self.index, (route, self.queries) in batch.waiting:
            if self.queries:
                self.replies = [None] * len(self.queries)
                self.position = self.misses = 0
                self._address(route)
                return True
        return False

    def _address(self, route: MadRoute) -> None:
        options, packet, offset = self.batch.options, self.packet, self.offset
        mad_class, hops, directed_lid = options["class"], 0, 0
        if isinstance(route, bytes):
            mad_class, hops, directed_lid = DIRECTED_CLASS, len(route), _PERMISSIVE_LID
            packet[offset + _PATH_OFFSET : offset + _PATH_OFFSET + 64] = b"\0" + route.ljust(
                63, b"\0"
            )
            _ADDRESS.pack_into(packet, 0, 0, 0, _PERMISSIVE_LID)
        elif mad_class in (PERFORMANCE_CLASS, VENDOR_CLASS):
            _ADDRESS.pack_into(packet, 0, 1, _GSI_QKEY, route)
        else:
            _ADDRESS.pack_into(packet, 0, 0, 0, route)
        _HEADER.pack_into(
            packet, offset, 1, mad_class, 1, _GET, hops, options["key"], directed_lid, directed_lid
        )
        self.arguments = (
            self.umad.descriptor,
            self.umad.agent(mad_class),
            self.pointer,
            _MAD_BYTES,
            options["timeout_ms"],
            options["retries"],
        )


class UmadService:
    """Implements the calls that the parent can make."""

    def __init__(self, library_name: str, send_part: Callable[[list[NodeResult]], None]) -> None:
        self._send_part = send_part
        self._library_name = library_name
        self._libc = ctypes.CDLL(None)
        self._library: ctypes.CDLL | None = None
        self._excluded: dict[str, bool] = {}

    def local_ports(self) -> list[tuple[Place, str, Place | None]]:
        """Return each RDMA port, its link layer, and its first plane if it has several.

        A multi-plane port carries no subnet queries. Its planes do: they are the ports of another
        device, the SMI device. As in libibumad, they are found by the GUID that they share with it.
        """
        layers = {
            # As libibumad does, take a port that names no link layer for InfiniBand.
            (device, int(port)): self._read(f"{device}/ports/{port}/link_layer") or "InfiniBand"
            for device in _entries(DEVICES)
            if not self._is_excluded(device)
            for port in _entries(f"{DEVICES}/{device}/ports")
        }
        guids = {port: self._guid(*port) for port in layers if layers[port] == "InfiniBand"}
        disabled = [port for port, guid in guids.items() if guid and self._is_sm_disabled(*port)]
        planes = {
            port: [
                other for other in guids if guids[other] == guids[port] and other not in disabled
            ]
            for port in disabled
        }
        return [
            (port, layer, min(planes.get(port, ()), default=None))
            for port, layer in layers.items()
            if not any(port in each for each in planes.values())
        ]

    def _guid(self, device: str, port: int) -> int:
        gid = self._read(f"{device}/ports/{port}/gids/0")
        return int(gid.replace(":", "")[16:] or "0", 16)

    def _is_sm_disabled(self, device: str, port: int) -> bool:
        return bool(int(self._read(f"{device}/ports/{port}/cap_mask") or "0", 16) & _SM_DISABLED)

    def local_lid(self, device: str, port: int) -> int:
        return int(self._read(f"{device}/ports/{port}/lid") or "0", 0)

    def ask(
        self, device: str, port: int, requests: list[NodeRequest], options: dict[str, int]
    ) -> list[NodeResult]:
        """Run a batch. The port is open only meanwhile, as an open port blocks a driver reload."""
        with contextlib.closing(UmadPort(self._load(), device, port)) as umad:
            return QueryBatch(umad, requests, options, self._send_part).run()

    def _load(self) -> ctypes.CDLL:
        if self._library is None:
            try:
                self._library = ctypes.CDLL(self._library_name, use_errno=True)
            except OSError:
                raise WorkerError("library") from None
            self._library.umad_init()
        return self._library

    def _is_excluded(self, device: str) -> bool:
        """Return whether it is a virtual function on its host, or manages HGX NVSwitches."""
        if device not in self._excluded:
            virtual = "physfn" in _entries(f"{DEVICES}/{device}/device")
            self._excluded[device] = virtual or "SMDL=SW_MNG" in self._read(f"{device}/device/vpd")
        return self._excluded[device]

    def _read(self, relative: str) -> str:
        """Read a sysfs file through libc like libibumad, so that ibsim redirects both."""
        descriptor = self._libc.open(os.fsencode(f"{DEVICES}/{relative}"), os.O_RDONLY)
        if descriptor < 0:
            return ""
        try:
            return os.read(descriptor, 4096).decode("latin-1").strip()
        except OSError:
            return ""
        finally:
            os.close(descriptor)


def _entries(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder), key=lambda name: (len(name), name))  # noqa: PTH208
    except OSError:
        return []


def frame(message: object) -> bytes:
    payload = marshal.dumps(message)  # type: ignore[arg-type]
    return len(payload).to_bytes(8) + payload


def serve(library_name: str) -> None:
    """Answer the parent's calls on standard input, a socket, until it is closed."""
    with contextlib.suppress(OSError):  # do not preempt the task that delivers the replies
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    requests = io.BufferedReader(io.FileIO(0, "r", closefd=False))
    replies = io.BufferedWriter(io.FileIO(0, "w", closefd=False))

    def send(kind: str, content: object) -> None:
        replies.write(frame((kind, content)))
        replies.flush()

    service = UmadService(library_name, lambda part: send("part", part))
    while size := int.from_bytes(requests.read(8)):
        name, arguments = marshal.loads(requests.read(size))
        try:
            send("result", getattr(service, name)(*arguments))
        except WorkerError as error:
            send("problem", error.args[0])


if __name__ == "__main__":
    serve(sys.argv[1])
