"""Switch firmware. ibsim has no GeneralInfo, so replies are laid out as vendstat reads them."""

import struct

import pytest

from fabricmon.model.collector import CollectorError
from fabricmon_collectors.ib_fabric.channel import PROBLEMS, Channel
from fabricmon_collectors.ib_fabric.inventory import GENERAL_INFO, decode_firmware
from fabricmon_collectors.ib_fabric.worker import VENDOR_CLASS
from tests.collectors.ib_fabric.test_worker import Library, run
from tests.features.audit.rig import checked, places, set_info

QUANTUM_2, INFINISCALE_3 = 0xD2F2, 47396


def reply(long=(31, 2012, 200), short=(0, 0, 0), board=b"MT_0000000579"):
    header, key, hardware = b"\xff" * 24, b"\xff" * 8, b"\xff" * 32
    firmware = bytes([0xFF, *short]) + b"\xff" * 12 + board.ljust(16, b"\0") + b"\xff" * 4
    packet = header + key + hardware + firmware + struct.pack(">3I", *long)
    return packet[64 : 64 + GENERAL_INFO[3]]


@pytest.fixture
def answer(monkeypatch):
    """Stand in for the switches in this one class. `replies` is called with a LID."""

    def install(replies):
        ask = Channel.ask

        def route(self, port, mad_class, requests, *rest):
            if mad_class != VENDOR_CLASS:
                return ask(self, port, mad_class, requests, *rest)
            return [(index, 0.0, [replies(lid)]) for index, (lid, _) in enumerate(requests)]

        monkeypatch.setattr(Channel, "ask", route)

    return install


def firmware_errands(asked):
    return [lid for lid, queries in asked if queries == (GENERAL_INFO,)]


@pytest.mark.parametrize(
    ("data", "chip", "expected"),
    [
        (reply(), QUANTUM_2, {"chip_firmware": "31.2012.0200", "board_id": "MT_0000000579"}),
        (reply((0, 0, 0), (7, 4, 0), b""), 0xBD36, {"chip_firmware": "7.4.0000"}),
        (reply((258, 0, 0), (1, 0, 5), b"\x1b[2J"), INFINISCALE_3, {"chip_firmware": "1.0.0005"}),
        (reply((0, 0, 0)), QUANTUM_2, {}),
    ],
)
def test_versions(data, chip, expected):
    assert decode_firmware(data, chip) == expected


def test_the_query_is_a_get_to_the_general_services_queue():
    class Addressed(Library):
        def umad_send(self, descriptor, agent, pointer, *rest):
            self.address = struct.unpack_from(">IIH", bytes(pointer), 20)
            return super().umad_send(descriptor, agent, pointer, *rest)

    library = Addressed()
    run(library, [(9, (GENERAL_INFO,))], **{"class": VENDOR_CLASS})
    [sent] = library.sent
    assert library.address == (1, 0x80010000, 9)
    assert (sent[:4], sent[16:18], any(sent[18:])) == (b"\x01\x0a\x01\x01", b"\0\x17", False)


async def test_switches_that_do_not_answer_cost_nothing_and_are_asked_rarely(watch, asked):
    rig = watch(window=3)
    for total in (3, 4, 4):
        await rig.sweep()
        assert len(firmware_errands(asked)) == total
        assert (rig.collection.errors, rig.collection.notes) == (0, [])
        assert all(rig.collection.targets.values())
    assert len(set(firmware_errands(asked))) == 4
    assert not any("chip_firmware" in reading.info for reading in rig.collection.readings)


async def test_a_local_port_that_refuses_the_class_still_sweeps(watch, answer):
    def refuse(lid):
        raise CollectorError(*PROBLEMS["refused"])

    answer(refuse)
    rig = watch()
    assert await rig.sweep()
    assert (rig.collection.errors, rig.collection.notes) == (0, [])


async def test_the_audit_passes_names_an_odd_switch_and_needs_an_answer(watch, answer):
    odd = {}
    answer(lambda lid: odd.get(lid, reply()))
    rig = watch()

    async def verdict(after):
        await rig.sweep(after)
        readings = rig.collection.readings
        set_info(readings, "gpu", model="MT_0000000838", firmware="28.39.1002")  # as agents do
        return checked("firmware", readings)

    assert (await verdict(10)).verdict == "pass"
    [monitor] = rig.collector.monitors
    [lid] = [target.lid for target in monitor.subnet.endports if target.node.device == "spine1"]
    odd[lid] = None
    assert (await verdict(600)).verdict == "pass"  # one lost reply forgets nothing
    odd[lid] = reply((31, 2010, 4102))
    check = await verdict(600)
    assert (check.verdict, places(check)) == ("fail", [("spine1", None)])
    assert check.findings[0].expected == "31.2012.0200"
    odd[lid] = reply((0, 0, 0))
    assert (await verdict(600)).verdict == "insufficient_data"
