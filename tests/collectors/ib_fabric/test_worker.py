"""Tests the worker's limits against a fake libibumad that records each packet."""

import ctypes
import errno
import struct
import time
from collections import deque

import pytest

from fabricmon_collectors.ib_fabric import worker

OFFSET = 64
QUERIES = tuple((0x12, 0, port, 4) for port in range(1, 9))


class Library:
    """Answers with the LID and the port. `fate` may lose, refuse, drop or repeat a reply."""

    def __init__(self, fate=lambda lid, port: "answer", opened=3, error=0):
        self.fate, self.opened, self.error = fate, opened, error
        self.sent, self.queue, self.most_in_flight, self.doubled = [], deque(), 0, False

    def umad_open_port(self, device, port):
        ctypes.set_errno(self.error)
        self.is_open = True
        return self.opened

    def umad_size(self):
        return OFFSET

    def umad_register(self, *_):
        return 0

    def umad_unregister(self, *_):
        return 0

    def umad_close_port(self, descriptor):
        self.is_open = False

    def umad_send(self, descriptor, agent, pointer, *_):
        packet = bytearray(pointer)
        self.sent.append(bytes(packet[OFFSET:]))
        lid, port = struct.unpack_from(">H", packet, 28)[0], packet[OFFSET + 65]
        self.doubled |= any(lid == other for other, _ in self.queue)
        fate = self.fate(lid, port)
        packet[4:8] = struct.pack("=I", errno.ETIMEDOUT if fate == "lose" else 0)
        packet[OFFSET + 4 : OFFSET + 6] = b"\0\x0c" if fate == "refuse" else b"\x80\0"
        packet[OFFSET + 64 : OFFSET + 68] = struct.pack(">HH", lid, port)
        self.queue.extend([(lid, packet)] * {"drop": 0, "repeat": 2}.get(fate, 1))
        self.most_in_flight = max(self.most_in_flight, len(self.queue))
        return 0

    def umad_recv(self, descriptor, buffer, length, wait_ms):
        """As libibumad does, set the length from the buffer's old header when a read fails."""
        length = length._obj
        error = 0
        if not wait_ms and self.queue and self.queue[-1][1][4]:  # a timeout is never back at once
            error = errno.EAGAIN
        elif not self.queue:
            error = errno.ETIMEDOUT if wait_ms else errno.EAGAIN
        elif length.value < 256:
            error = errno.EINVAL
        if error:
            length.value = struct.unpack_from("=I", buffer, 16)[0] - OFFSET
            ctypes.set_errno(error)
            return -error
        packet = self.queue.pop()[1]  # the newest first: out of order
        # Linux returns a query that timed out with the sender's own header, whose length is 0.
        struct.pack_into("=I", packet, 16, 0 if packet[4] else len(packet))
        buffer.raw = bytes(packet)
        return 0


def run(library, requests, **options):
    defaults = {"class": 4, "key": 0, "window": 5, "timeout_ms": 1, "retries": 0}
    defaults |= {"deadline_ms": 9000, "first_silent": len(requests)}
    outcomes = []
    service = worker.UmadService(worker.LIBRARY, outcomes.extend)
    service._library = library
    outcomes.extend(service.ask("mlx5_0", 1, requests, defaults | options))
    return {requests[index][0]: replies for index, _, replies in outcomes}


def answers(lid):
    return [struct.pack(">HH", lid, port) for port in range(1, 9)]


def test_the_window_and_each_switchs_load_are_bounded_and_only_get_is_sent():
    library = Library()
    assert run(library, [(lid, QUERIES) for lid in range(1, 301)]) == {
        lid: answers(lid) for lid in range(1, 301)
    }
    assert (library.most_in_flight, library.doubled) == (5, False)
    assert {(packet[3], packet[66:68]) for packet in library.sent} == {(1, b"\0\0")}


@pytest.mark.parametrize("fate", ["lose", "drop"])
def test_a_dead_switch_costs_one_query_and_only_its_own_ports(fate):
    library = Library(lambda lid, port: fate if lid == 2 else "answer")
    replies = run(library, [(lid, QUERIES) for lid in (1, 2, 3)])
    assert replies == {1: answers(1), 2: [None] * 8, 3: answers(3)}
    assert len(library.sent) == 17


def test_hundreds_of_timeouts_cost_only_their_own_nodes():
    library = Library(lambda lid, port: "lose" if lid % 2 else "answer")
    replies = run(library, [(lid, QUERIES) for lid in range(1, 601)])
    assert replies == {lid: [None] * 8 if lid % 2 else answers(lid) for lid in range(1, 601)}


@pytest.mark.parametrize(("fate", "asked"), [("lose", 10), ("answer", 100)])
def test_nodes_known_to_be_silent_are_asked_only_until_a_few_time_out_again(fate, asked):
    library = Library(lambda lid, port: fate if lid > 20 else "answer")
    replies = run(library, [(lid, QUERIES[:1]) for lid in range(1, 121)], first_silent=20)
    assert sorted(replies) == list(range(1, 21 + asked))


def test_the_device_is_closed_after_each_batch_so_that_the_driver_can_be_reloaded():
    library = Library()
    run(library, [(1, QUERIES)])
    assert not library.is_open
    library.umad_send = lambda *_: -errno.EIO
    with pytest.raises(worker.WorkerError, match="failed"):
        run(library, [(1, QUERIES)])
    assert not library.is_open


def test_a_lost_refused_or_repeated_reply_costs_only_itself():
    fates = {2: "lose", 4: "refuse", 6: "repeat"}
    expected = answers(1)
    expected[1], expected[3] = None, b""
    assert run(Library(lambda lid, port: fates.get(port)), [(1, QUERIES)]) == {1: expected}


def test_a_slow_switch_is_left_when_its_time_is_up(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def slow(lid, port):
        now[0] += 2 * (lid == 1)

    replies = run(Library(slow), [(1, QUERIES), (2, QUERIES)], window=1)
    assert replies == {1: answers(1)[:3] + [None] * 5, 2: answers(2)}


def test_the_management_key_and_the_directed_route_are_in_the_packet():
    library = Library()
    run(library, [(b"\x01\x21", QUERIES[:1])], **{"class": 1, "key": 0x1122334455667788})
    (packet,) = library.sent
    assert (packet[1], packet[7], packet[128:132]) == (0x81, 2, b"\0\x01\x21\0")
    assert packet[24:36].hex() == "1122334455667788ffffffff"


@pytest.mark.parametrize(
    ("error", "problem"), [(errno.EACCES, "permission"), (errno.ENOENT, "device")]
)
def test_a_port_that_cannot_be_opened_says_why(error, problem):
    with pytest.raises(worker.WorkerError, match=problem):
        worker.UmadPort(Library(opened=-errno.EIO, error=error), "mlx5_0", 1)


def test_virtual_functions_and_nvswitch_managers_are_not_local_ports(tmp_path, monkeypatch):
    layers = {"mlx5_10": "InfiniBand", "mlx5_2": "Ethernet", "vf": "InfiniBand", "nv": "InfiniBand"}
    for device, layer in layers.items():
        (tmp_path / device / "device").mkdir(parents=True)
        (tmp_path / device / "ports/3").mkdir(parents=True)
        (tmp_path / device / "ports/3/link_layer").write_text(f"{layer}\n")
    (tmp_path / "vf/device/physfn").mkdir()
    (tmp_path / "nv/device/vpd").write_bytes(b"\x82\x00VA:SMDL=SW_MNG:\xff")
    monkeypatch.setattr(worker, "DEVICES", str(tmp_path))
    found = worker.UmadService(worker.LIBRARY, print).local_ports()
    assert found == [(("mlx5_2", 3), "Ethernet", None), (("mlx5_10", 3), "InfiniBand", None)]


def test_a_multi_plane_port_is_paired_with_its_smi_device_by_guid(tmp_path, monkeypatch):
    devices = {  # GUID, whether subnet management is disabled, and ports
        "mlx5_0": (0xA0, True, 1),
        "mlx5_1": (0xB0, True, 1),
        "mlx5_2": (0xC0, True, 1),  # has no SMI device
        "mlx5_3": (0xD0, False, 1),
        "broken0": (0, True, 1),
        "broken1": (0, False, 1),
        "smi0": (0xB0, False, 4),
        "any-name": (0xA0, False, 2),
    }
    for device, (guid, disabled, ports) in devices.items():
        for number in range(1, ports + 1):
            folder = tmp_path / device / f"ports/{number}"
            (folder / "gids").mkdir(parents=True)
            (folder / "gids/0").write_text(f"fe80:0000:0000:0000:0000:0000:0000:{guid:04x}\n")
            (folder / "cap_mask").write_text("0xa751ec48\n" if disabled else "0xa751e848\n")
    monkeypatch.setattr(worker, "DEVICES", str(tmp_path))
    found = worker.UmadService(worker.LIBRARY, print).local_ports()
    assert {port[0]: plane for port, _, plane in found} == {
        "mlx5_0": ("any-name", 1),
        "mlx5_1": ("smi0", 1),
        **dict.fromkeys(("mlx5_2", "mlx5_3", "broken0", "broken1")),
    }
