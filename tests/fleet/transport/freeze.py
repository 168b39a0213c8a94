"""Write the recording, spool and messages that `test_released` must always be able to read."""

import shutil
from pathlib import Path

from fabricmon.collect.health import CollectorHealth
from fabricmon.collect.recorder import RecordingWriter
from fabricmon.collect.recording import read_recording
from fabricmon.fleet.settings import AgentConfig
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.fleet.transport.wire import Ack, encode

RELEASED = Path(__file__).parent / "released"


async def freeze(version, scratch):
    """Every release keeps the same readings, each in its own formats."""
    readings = list(read_recording(RELEASED / "0.1" / "recording.jsonl.gz", print))
    (folder := RELEASED / version).mkdir()
    with RecordingWriter(folder / "recording.jsonl.gz") as writer:
        writer.write(readings)

    config = AgentConfig(host="gpu-001", fabric="pod-a", data_dir=scratch)
    outbox = SendQueue(config, lambda: readings[-1].time + 1)
    outbox.health = {"rdma": CollectorHealth(success=True, errors=2)}
    for reading in readings:
        outbox.add([reading])
    [whole] = await outbox.next_messages()
    outbox.on_ack(Ack(whole.epoch, whole.attempt, 0, 0, resend=True, takes_changes=True))
    [changes] = await outbox.next_messages()
    outbox.close()

    ack = Ack(whole.epoch, 7, 2**32 + 3, 2**32 + 1, resend=True, takes_changes=True)
    for name, item in {"message": whole, "changes": changes, "ack": ack}.items():
        (folder / f"{name}.bin").write_bytes(encode(item))
    shutil.copytree(scratch / "spool", folder / "spool", ignore=shutil.ignore_patterns(".lock"))
