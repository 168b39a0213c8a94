import random
import resource
from contextlib import contextmanager

import pytest

from fabricmon.fleet.settings import AgentConfig
from fabricmon.fleet.transport import spool as spool_module
from fabricmon.fleet.transport.send_queue import SendQueue
from fabricmon.fleet.transport.spool import Spool
from fabricmon.fleet.transport.wire import Route
from fabricmon.model.reading import PortReading
from tests.fleet.transport.rig import spool_numbers
from tests.support.counting import numbered


def kept(spool):
    return [record.seq % 2**32 for record in spool.after(0)]


def test_what_was_released_stays_released_over_a_restart(tmp_path):
    spool = Spool(tmp_path)
    spool_numbers(spool, range(5))
    spool.release(spool.last - 2)
    spool.close()
    again = Spool(tmp_path)
    assert (kept(again), again.readings, again.epoch) == ([4, 5], 2, spool.epoch)


@pytest.mark.parametrize(("where", "survivors"), [(0.5, [1, 3]), (0.0, [2, 3]), (0.99, [1, 2])])
def test_damage_costs_one_record_and_is_counted_once(tmp_path, caplog, where, survivors):
    spool_numbers(Spool(tmp_path), range(3))
    [segment] = tmp_path.glob("*.seg")
    content = bytearray(segment.read_bytes())
    content[int(len(content) * where)] ^= 0xFF
    segment.write_bytes(content)
    for _ in range(2):
        spool = Spool(tmp_path)
        assert (kept(spool), spool.dropped) == (survivors, 1)
    assert caplog.text.count("is damaged") == 1


def test_a_damaged_state_file_loses_no_record(tmp_path):
    first = Spool(tmp_path)
    spool_numbers(first, range(3))
    (tmp_path / "state.json").write_bytes(b"\xff\0")
    spool = Spool(tmp_path)
    assert kept(spool) == [1, 2, 3]
    assert spool.epoch != first.epoch and spool.last > first.last


@contextmanager
def full_disk():
    """No file may grow past a few records, so that one is cut in the middle."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_loses_nothing_if_room_comes_back(tmp_path, caplog):
    caplog.set_level("INFO")
    spool = Spool(tmp_path)
    with full_disk():
        spool_numbers(spool, range(1000))
    assert kept(spool) == list(range(1, 1001))
    spool_numbers(spool, range(2))
    after_a_kill = Spool(tmp_path)
    assert (kept(after_a_kill), after_a_kill.dropped) == (list(range(1, 1003)), 0)
    assert [message.split()[-1] for message in caplog.messages] == ["memory", "again"]


def test_a_disk_that_stays_full_costs_the_oldest_and_they_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(spool_module, "SEGMENT_BYTES", 2000)
    monkeypatch.setattr(spool_module, "MAX_UNWRITTEN_BYTES", 10_000)
    spool = Spool(tmp_path)
    with full_disk():
        spool_numbers(spool, range(200))
    survivors = kept(spool)
    assert survivors[-40:] == list(range(161, 201))
    assert 100 < spool.dropped == 200 - len(survivors) == 200 - spool.readings
    assert not list(tmp_path.glob("*.new"))


async def test_one_bound_holds_for_all_streams_and_spares_the_small_one(tmp_path):
    config = AgentConfig(host="gpu-001", data_dir=tmp_path, agent={"spool_max_mib": 1})
    outbox = SendQueue(config)
    noise = random.Random(1)
    for number in range(100):
        big = [PortReading(name="swp1", info={"description": noise.randbytes(30_000).hex()})]
        outbox.add([numbered(number), numbered(number, "leaf-01", ports=big)])
    outbox.close()
    assert 2**19 < sum(path.stat().st_size for path in tmp_path.rglob("*.seg")) <= 2**20
    own, polled = SendQueue(config).spools
    assert (own.readings, own.dropped) == (100, 0)
    assert polled.dropped > 0 and polled.readings + polled.dropped == 100


async def test_names_cannot_leave_the_spool_and_a_renamed_host_still_sends_the_old(tmp_path):
    outbox = SendQueue(AgentConfig(host="../a", fabric="..", data_dir=tmp_path))
    outbox.add([numbered(1, "../a", "..")])
    outbox.close()
    assert [path.name for path in tmp_path.iterdir()] == ["spool"]
    messages = await SendQueue(AgentConfig(host="b", data_dir=tmp_path)).next_messages()
    assert {message.route: len(message.records) for message in messages} == {
        Route("default", "host", "b"): 0,
        Route("..", "host", "../a"): 1,
    }
