"""The process that talks to the fabric through libibumad. Its parent kills it if it hangs.

It runs as a script on the standard library alone, which keeps it small beside an agent. The only
method that it can send is Get, so nothing here can clear a counter or change a port.
"""

import contextlib
import ctypes
import errno
import io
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

Query = tuple[int, int, int, int]
"""Attribute, its modifier, the port whose counters are wanted, and bytes of reply to keep."""
Route = int | bytes
"""A LID, or the port to leave by at each hop. A directed route needs no subnet manager."""
Errand = tuple[Route, tuple[Query, ...]]
"""What to ask one node. It is asked one query at a time."""
Replies = list[bytes | None]
"""One for each query: empty if the node refused it, None if it did not answer."""
Outcome = tuple[int, float, Replies]
"""An errand's place in its batch, the seconds into the batch at which it began, its replies."""

_GET = 1
_MAD_BYTES, _DATA_OFFSET, _PATH_OFFSET = 256, 64, 128
_PERMISSIVE_LID = 0xFFFF
_GSI_QKEY = 0x80010000
_MOST_MISSES = 3
_MOST_FAILURES = 100
_REPLIES_IN_PART = 1000  # the parent decodes one part of a batch while the next is read
_LONGEST_ERRAND = 5.0  # seconds: a slow switch must not hold up the sweep
_GATHER_SECONDS = 0.0001  # waking for each reply costs more than handling it
_WORTH_GATHERING = 16  # queries in flight; fewer would only stand idle
_ADDRESS = struct.Struct(">20xIIH")  # queue pair, Q_Key and LID in `struct ib_user_mad`
_HEADER = struct.Struct(">BBBB3xB16xQHH")  # versions, class, method, hops, key, directed LIDs
_ASK = struct.Struct(">IH2xI")  # low half of the transaction id, attribute, modifier


class WorkerError(Exception):
    """Its one argument is a key of `channel.PROBLEMS`."""


class Adapter:
    """One local port, open for management datagrams."""

    def __init__(self, library: ctypes.CDLL, device: str, port: int) -> None:
        self.library = library
        self.descriptor: int = library.umad_open_port(device.encode(), port)
        if self.descriptor < 0:
            denied = ctypes.get_errno() in (errno.EACCES, errno.EPERM)
            raise WorkerError("permission" if denied else "device")
        self.offset: int = library.umad_size()  # depends on the ABI that opening negotiated
        self.transaction = 0
        self._agents: dict[int, int] = {}

    def agent(self, mad_class: int) -> int:
        if mad_class not in self._agents:
            agent = self.library.umad_register(self.descriptor, mad_class, 1, 0, None)
            if agent < 0:
                raise WorkerError("refused")
            self._agents[mad_class] = agent
        return self._agents[mad_class]


class Batch:
    """Runs errands side by side, `window` of them at a time."""

    def __init__(
        self,
        adapter: Adapter,
        errands: list[Errand],
        options: dict[str, int],
        send_part: Callable[[list[Outcome]], None],
    ) -> None:
        self.adapter = adapter
        self.options = options
        self.started = time.monotonic()
        self.waiting = iter(enumerate(errands))
        self._send_part = send_part
        self._part: list[Outcome] = []
        self._replies_in_part = self._failures = 0

    def finish(self, outcome: Outcome) -> None:
        self._part.append(outcome)
        self._replies_in_part += len(outcome[2])
        if self._replies_in_part >= _REPLIES_IN_PART:
            self._send_part(self._part)
            self._part, self._replies_in_part = [], 0

    def run(self) -> list[Outcome]:
        """Return the last part."""
        adapter, offset = self.adapter, self.adapter.offset
        receive, descriptor = adapter.library.umad_recv, adapter.descriptor
        buffer = ctypes.create_string_buffer(offset + _MAD_BYTES)
        length = ctypes.c_int()
        length_pointer = ctypes.byref(length)
        read_header = struct.Struct(f">4xI{offset - 4}xH6xI").unpack_from
        data = offset + _DATA_OFFSET
        # The kernel hands back a query that timed out, so this only ends a wait for a lost one.
        patience_ms = self.options["timeout_ms"] * (self.options["retries"] + 1) + 1000
        in_flight: dict[int, Lane] = {}
        for _ in range(self.options["window"]):
            Lane(self, in_flight).advance()
        while in_flight:
            length.value = _MAD_BYTES
            if receive(descriptor, buffer, length_pointer, 0) < 0:  # none is waiting
                if len(in_flight) >= _WORTH_GATHERING:
                    time.sleep(_GATHER_SECONDS)
                if receive(descriptor, buffer, length_pointer, patience_ms) < 0:
                    self._give_up_waiting(in_flight)
                    continue
            lost, status, transaction = read_header(buffer)
            if lane := in_flight.pop(transaction, None):
                if lost:
                    lane.miss()
                else:  # the top bit of the status is a directed packet's direction
                    lane.replies[lane.position] = (
                        b"" if status & 0x7FFF else buffer[data : data + lane.size]  # type: ignore[assignment]
                    )
                lane.advance()
        return self._part

    def _give_up_waiting(self, in_flight: dict[int, "Lane"]) -> None:
        if ctypes.get_errno() != errno.ETIMEDOUT:  # a signal, or a wake-up for nothing
            self._failures += 1
            if self._failures > _MOST_FAILURES:
                raise WorkerError("failed")
            return
        lanes = list(in_flight.values())
        in_flight.clear()
        for lane in lanes:
            lane.miss()
            lane.advance()


class Lane:
    """One place in the window. It works through an errand, then takes the next that waits."""

    def __init__(self, batch: Batch, in_flight: dict[int, "Lane"]) -> None:
        self.batch, self.adapter, self.in_flight = batch, batch.adapter, in_flight
        self.offset = self.adapter.offset
        self.packet = bytearray(self.offset + _MAD_BYTES)
        self.pointer = (ctypes.c_char * len(self.packet)).from_buffer(self.packet)
        self.send = self.adapter.library.umad_send
        self.arguments: tuple[object, ...] = ()
        self.queries: tuple[Query, ...] = ()
        self.replies: Replies = []
        self.index = self.position = self.misses = self.size = 0
        self.began = self.leave_at = 0.0

    def advance(self) -> None:
        self.position += 1
        done = self.position >= len(self.queries) or time.monotonic() > self.leave_at
        if done and not self._take_errand():
            return
        attribute, modifier, port, self.size = self.queries[self.position]
        adapter = self.adapter
        transaction = adapter.transaction = (adapter.transaction + 1) & 0xFFFFFFFF
        _ASK.pack_into(self.packet, self.offset + 12, transaction, attribute, modifier)
        self.packet[self.offset + _DATA_OFFSET + 1] = port
        if self.send(*self.arguments) < 0:
            raise WorkerError("failed")
        self.in_flight[transaction] = self

    def miss(self) -> None:
        """A silent node is left after one timeout, and a lossy one after a few."""
        self.misses += 1
        if self.position == 0 or self.misses >= _MOST_MISSES:
            self.position = len(self.queries)

    def _take_errand(self) -> bool:
        batch = self.batch
        if self.replies:
            batch.finish((self.index, self.began, self.replies))
        self.began = time.monotonic() - batch.started
        deadline = batch.options["deadline_ms"] / 1000
        if self.began > deadline:
            return False
        self.leave_at = batch.started + min(deadline, self.began + _LONGEST_ERRAND)
        for self.index, (route, self.queries) in batch.waiting:
            if self.queries:
                self.replies = [None] * len(self.queries)
                self.position = self.misses = 0
                self._address(route)
                return True
        return False

    def _address(self, route: Route) -> None:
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
            self.adapter.descriptor,
            self.adapter.agent(mad_class),
            self.pointer,
            _MAD_BYTES,
            options["timeout_ms"],
            options["retries"],
        )


class Service:
    """The calls that the parent may make."""

    def __init__(self, library_name: str, send_part: Callable[[list[Outcome]], None]) -> None:
        self._send_part = send_part
        self._library_name = library_name
        self._libc = ctypes.CDLL(None)
        self._library: ctypes.CDLL | None = None
        self._adapters: dict[tuple[str, int], Adapter] = {}
        self._foreign: dict[str, bool] = {}

    def local_ports(self) -> list[tuple[str, int, str]]:
        """Each RDMA port's device, number and link layer."""
        return [
            # As libibumad does, take a port that names no link layer for InfiniBand.
            (device, int(port), self._read(f"{device}/ports/{port}/link_layer") or "InfiniBand")
            for device in _entries(DEVICES)
            if not self._is_foreign(device)
            for port in _entries(f"{DEVICES}/{device}/ports")
        ]

    def local_lid(self, device: str, port: int) -> int:
        return int(self._read(f"{device}/ports/{port}/lid") or "0", 0)

    def ask(
        self, device: str, port: int, errands: list[Errand], options: dict[str, int]
    ) -> list[Outcome]:
        if (device, port) not in self._adapters:
            self._adapters[device, port] = Adapter(self._load(), device, port)
        try:
            return Batch(self._adapters[device, port], errands, options, self._send_part).run()
        except WorkerError:  # a driver that was reloaded needs its port opened again
            self._load().umad_close_port(self._adapters.pop((device, port)).descriptor)
            raise

    def _load(self) -> ctypes.CDLL:
        if self._library is None:
            try:
                self._library = ctypes.CDLL(self._library_name, use_errno=True)
            except OSError:
                raise WorkerError("library") from None
            self._library.umad_init()
        return self._library

    def _is_foreign(self, device: str) -> bool:
        """A virtual function beside its parent, or one that manages an HGX board's NVSwitches."""
        if device not in self._foreign:
            virtual = "physfn" in _entries(f"{DEVICES}/{device}/device")
            self._foreign[device] = virtual or "SMDL=SW_MNG" in self._read(f"{device}/device/vpd")
        return self._foreign[device]

    def _read(self, relative: str) -> str:
        """With the C call that libibumad uses, so that both see the same tree under ibsim."""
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
    """Standard input is a socket to the parent. Its end, however the parent went, is ours."""
    with contextlib.suppress(OSError):  # so that a reply does not preempt what delivers the next
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    requests = io.BufferedReader(io.FileIO(0, "r", closefd=False))
    replies = io.BufferedWriter(io.FileIO(0, "w", closefd=False))

    def send(kind: str, content: object) -> None:
        replies.write(frame((kind, content)))
        replies.flush()

    service = Service(library_name, lambda part: send("part", part))
    while size := int.from_bytes(requests.read(8)):
        name, arguments = marshal.loads(requests.read(size))
        try:
            send("result", getattr(service, name)(*arguments))
        except WorkerError as error:
            send("problem", error.args[0])


if __name__ == "__main__":
    serve(sys.argv[1])
