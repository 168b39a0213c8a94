"""What earlier releases wrote must always open. Add a folder for a release; never change one."""

import shutil
from pathlib import Path

import pytest

from fabricmon.collect.packed_values import unpacked
from fabricmon.collect.recording import read_recording
from fabricmon.fleet.settings import AgentConfig
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.fleet.transport.wire import Ack, Message, decode
from tests.support.counting import numbers
from tests.support.receiving import receiver_for

RELEASES = sorted((Path(__file__).parent / "released").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def recorded(release):
    return list(read_recording(release / "recording.jsonl.gz", pytest.fail))


def received(message):
    batches = []
    receiver_for(batches.append).receive(message)
    return batches[0]


def test_a_recording(release):
    readings = recorded(release)
    assert numbers(readings) == [1, 2, 3]
    [port] = readings[0].ports
    assert port.values == {"rx_packets": 1, "tx_bytes": 2**63 + 1, "pfc_rx_seconds": {"3": 0.25}}
    assert (port.peer.device, port.speed_bps, port.saturated) == ("leaf-01", 4e11, ("link_downs",))


def test_its_messages(release):
    check_message(release, "message.bin")
    if release.name != "0.1":
        check_message(release, "changes.bin")


def check_message(release, name):
    batch = received(decode((release / name).read_bytes(), Message))
    assert list(map(unpacked, batch.readings)) == recorded(release)
    assert (batch.message.fabric, batch.message.host, batch.seq) == ("pod-a", "gpu-001", 2**32 + 3)
    assert (batch.message.sent_at, batch.message.health["rdma"].errors) == (1767225631.0, 2)


def test_an_answer(release):
    ack = decode((release / "ack.bin").read_bytes(), Ack)
    assert (ack.attempt, ack.received, ack.committed) == (7, 2**32 + 3, 2**32 + 1)
    assert (ack.resend, ack.busy) == (True, False)


async def test_a_spool_goes_on_as_the_same_stream(release, tmp_path):
    shutil.copytree(release / "spool", tmp_path / "spool")
    outbox = SendQueue(AgentConfig(host="gpu-001", fabric="pod-a", data_dir=tmp_path))
    [message] = await outbox.next_messages()
    outbox.close()
    assert received(message).readings == recorded(release)
    assert message.epoch == decode((release / "message.bin").read_bytes(), Message).epoch
