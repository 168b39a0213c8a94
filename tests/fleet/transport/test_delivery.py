"""Sender, spool and receiver together."""

import random
import shutil
from itertools import pairwise

import pytest

from fabricmon.fleet.transport import spool
from fabricmon.fleet.transport import stream_sender as sender
from fabricmon.fleet.transport.mqtt import KEEPALIVE
from fabricmon.fleet.transport.send_queue import MAX_HEARTBEAT
from tests.fleet.transport.rig import Pair
from tests.support.counting import numbers


@pytest.fixture
def pair(tmp_path):
    return Pair(tmp_path / "spool")


@pytest.mark.parametrize("seed", range(25))
def test_each_reading_arrives_once_and_in_order_whatever_fails(pair, seed, monkeypatch):
    monkeypatch.setattr(spool, "SEGMENT_BYTES", 700)
    monkeypatch.setattr(sender, "MAX_RECORDS", 3)
    chance = random.Random(seed)
    monkeypatch.setattr(sender, "random", random.Random(seed))
    to_hub, to_agent = [], []

    def carry(queue):
        """Lose, repeat, delay and reorder."""
        chance.shuffle(queue)
        arrived = [item for item in queue if chance.random() < 0.7]
        queue[:] = [item for item in queue if chance.random() < 0.3]
        return arrived

    for _ in range(150):
        pair.now += chance.choice([0.1, 1, 10])
        pair.collect(chance.choice([0, 1, 1, 5]))
        pair.has_room = chance.random() > 0.1
        to_hub += pair.sent()
        to_agent += [ack for message in carry(to_hub) for ack in pair.to_hub(message)]
        for ack in carry(to_agent):
            pair.to_agent(ack)
        events = [pair.commit, pair.restart_hub, pair.restart_agent, lambda: None]
        chance.choices(events, [10, 1, 1, 8])[0]()
    pair.has_room = True
    pair.run(60)
    assert numbers(pair.stored) == list(range(1, pair.count + 1))
    assert (pair.sender.spool.readings, pair.sender.spool.dropped) == (0, 0)


def test_readings_are_kept_until_committed_not_until_received(pair):
    pair.collect(3)
    [ack] = pair.to_hub(*pair.sent())
    pair.to_agent(ack)
    assert pair.sender.spool.readings == 3
    pair.run(20)
    assert pair.sender.spool.readings == 0


@pytest.mark.slow
def test_a_long_backlog_goes_in_few_messages_without_waiting_on_a_timer(pair):
    pair.collect(20_000)
    pair.run(1)
    assert len(pair.stored) == 20_000
    assert pair.receiver.messages.total() <= 20 + 8  # the latest 128 go as changes, in turns


@pytest.mark.slow
def test_a_batch_says_how_much_is_behind_it(pair):
    pair.collect(1500)
    for message in pair.sent():
        pair.to_hub(message)
    assert [(len(b.readings), b.message.backlog) for b in pair.pending] == [(1024, 476), (476, 0)]


def test_an_absent_hub_is_sent_one_window_and_then_only_questions(pair, caplog):
    with_records = 0
    for _ in range(200):
        pair.now += 10
        pair.collect()
        with_records += sum(len(message) > 150 for message in pair.sent())
    assert with_records == sender.WINDOW_MESSAGES
    assert caplog.text.count("no answer from the hub") == 1
    pair.run(int(sender.LAST_RETRY))
    assert len(pair.stored) == 200


def test_a_steady_agent_is_answered_for_one_message_in_three(pair):
    answers = 0
    for _ in range(30):
        pair.now += 10
        pair.collect()
        for ack in pair.to_hub(*pair.sent()):
            answers += 1
            pair.to_agent(ack)
    assert answers == 10


def test_a_hub_without_room_is_left_alone_for_a_while(pair):
    pair.has_room = False
    pair.collect(3000)
    pair.run(30)
    assert 5 <= pair.receiver.messages["refused"] <= 20
    pair.has_room = True
    pair.run(6)
    assert len(pair.stored) == 3000


def test_what_the_spool_dropped_is_skipped_and_reported(pair):
    pair.collect(2000)
    pair.sent()  # lost on the way
    pair.sender.spool.drop_oldest()
    dropped = pair.sender.spool.dropped
    pair.run(5)
    assert dropped > 0
    assert numbers(pair.stored) == list(range(dropped + 1, 2001))
    pair.now += 60
    pair.to_hub(*pair.sent())
    assert pair.pending[-1].message.dropped == dropped


def test_a_power_cut_that_takes_sent_records_does_not_make_new_ones_duplicates(pair):
    pair.collect(5)
    pair.run(1)
    for segment in pair.folder.glob("*.seg"):
        segment.write_bytes(b"")
    pair.restart_agent()
    pair.collect(2)
    pair.run(1)
    assert numbers(pair.stored) == [1, 2, 3, 4, 5, 6, 7]


def test_a_spool_put_back_from_a_backup_becomes_a_new_stream(pair, tmp_path):
    shutil.copytree(pair.folder, tmp_path / "backup")
    pair.restart_agent()
    pair.collect(5)
    pair.run(20)
    shutil.rmtree(pair.folder)
    shutil.copytree(tmp_path / "backup", pair.folder)
    pair.restart_agent()
    pair.collect(2)
    pair.run(1)
    assert numbers(pair.stored) == [1, 2, 3, 4, 5, 6, 7]


def test_a_hub_that_loses_a_transaction_can_ask_for_it_again(pair):
    pair.collect(3)
    pair.to_agent(*pair.to_hub(*pair.sent()))
    pair.pending.clear()
    pair.receiver.restore(pair.positions)
    pair.collect()
    pair.run(1)
    assert numbers(pair.stored) == [1, 2, 3, 4]


@pytest.mark.parametrize("delay", [0, 5, 14])
@pytest.mark.parametrize("has_room", [True, False])
def test_an_idle_agent_speaks_within_the_keepalive_however_late_the_answers(pair, delay, has_room):
    pair.sender.heartbeat, pair.has_room = MAX_HEARTBEAT, has_room
    spoke, answers = [], []
    for pair.now in range(300):
        while answers and answers[0][0] <= pair.now:
            pair.to_agent(answers.pop(0)[1])
        for message in pair.sent():
            spoke.append(pair.now)
            answers += [(pair.now + delay, ack) for ack in pair.to_hub(message)]
    assert max(later - earlier for earlier, later in pairwise([*spoke, 300])) < KEEPALIVE
