"""Each commit is applied once, by the one writer that may."""

import pytest
import sqlalchemy as sa

from fabricmon.storage import log
from fabricmon.storage.database import open_database, transact, writing
from fabricmon.storage.settings import HistorySettings
from fabricmon.storage.store import TRIES, Store, Write
from fabricmon.storage.tables import log as log_table
from fabricmon.storage.tables import writers
from tests.storage.test_database import database  # noqa: F401
from tests.support.postgres import history_config, postgres  # noqa: F401


class Notes:
    label = "Notes"

    def __init__(self, store):
        self.waiting, self.done, self.lost = [], [], []
        store.buffers.append(self)

    def drain(self):
        notes, self.waiting = self.waiting, []

        def apply(connection):
            for note in notes:
                log.append(connection, 0, "test", "noted", note)

        if notes:
            return Write(apply, lambda: self.done.extend(notes), lambda: self.lost.extend(notes))
        return None

    def commit(self, store, *notes):
        self.waiting += notes
        return store.commit()


def stored(engine):
    query = sa.select(log_table.c.subject).order_by(log_table.c.id)
    return transact(engine, lambda connection: connection.scalars(query).all())


@pytest.mark.parametrize("got_through", [True, False])
@pytest.mark.parametrize("earlier", [[], ["earlier"]])
def test_a_commit_of_unknown_outcome_counts_once(database, monkeypatch, got_through, earlier):  # noqa: F811
    store = Store(database)
    notes = Notes(store)
    assert notes.commit(store, *earlier)

    def lose_the_connection(connection):
        connection.commit() if got_through else connection.rollback()
        raise database.dialect.dbapi.OperationalError("connection lost")

    with monkeypatch.context() as patch:
        patch.setattr(database.dialect, "do_commit", lose_the_connection)
        assert not notes.commit(store, "in doubt")
    assert (store.error, notes.done) == ("connection lost", earlier)
    assert notes.commit(store, "later") and store.commit()
    assert stored(database) == notes.done == [*earlier, "in doubt", "later"]


@pytest.mark.parametrize("poison", [None, object()], ids=["constraint", "type"])
def test_a_write_that_can_never_succeed_costs_only_itself(database, poison):  # noqa: F811
    store = Store(database)
    before, bad, after = Notes(store), Notes(store), Notes(store)
    before.waiting, bad.waiting, after.waiting = ["before"], ["with it", poison], ["after"]
    assert [store.commit() for _ in range(TRIES + 1)] == [False] * TRIES + [True]
    assert (bad.done, bad.lost, store.lost) == ([], ["with it", poison], {"Notes": 1})
    assert bad.commit(store, "next")
    assert stored(database) == ["before", "after", "next"]


def test_a_buffer_that_fails_to_drain_keeps_no_other_out(database):  # noqa: F811
    store = Store(database)
    broken, sound = Notes(store), Notes(store)
    broken.drain = lambda: 1 / 0
    assert sound.commit(store, "sound")
    assert (stored(database), store.lost) == (["sound"], {"Notes": 1})


def test_a_full_database_gives_nothing_up(tmp_path):
    engine = open_database(tmp_path, HistorySettings())
    store, pages = Store(engine), [1]
    sa.event.listen(
        engine, "checkout", lambda c, *_: c.execute(f"PRAGMA max_page_count={pages[0]}")
    )
    notes = Notes(store)
    notes.waiting = ["x" * 100_000]
    assert not any(store.commit() for _ in range(3 * TRIES))
    assert store.error == "database or disk is full"
    pages[0] = 100_000
    assert store.commit() and len(stored(engine)) == 1 and not store.lost


def test_a_writer_stops_when_the_database_has_gone_back_in_time(database):  # noqa: F811
    store = Store(database)
    notes = Notes(store)
    assert notes.commit(store, "one") and notes.commit(store, "two")
    transact(database, lambda connection: connection.execute(writers.update(), {"commits": 1}))
    assert not notes.commit(store, "three")
    assert store.deposed and "lost commits" in store.error


@pytest.mark.parametrize(
    ("first", "second", "deposed"),
    [([], [], True), ([], ["a"], True), (["a", "b"], ["b"], True), (["a"], ["b"], False)],
)
def test_a_claim_shuts_out_whoever_wrote_those_fabrics(tmp_path, postgres, first, second, deposed):  # noqa: F811
    engine = open_database(tmp_path, HistorySettings(url=postgres.new_database()))
    old, new = Store(engine), Store(engine)
    transact(engine, lambda connection: old.fence.claim(connection, first))
    transact(engine, lambda connection: new.fence.claim(connection, second))
    assert Notes(new).commit(new, "new")
    assert Notes(old).commit(old, "old") != deposed == old.deposed
    assert stored(engine) == (["new"] if deposed else ["new", "old"])
    engine.dispose()


def test_a_hub_frozen_within_a_commit_neither_blocks_a_claim_nor_finishes(tmp_path, postgres):  # noqa: F811
    engine = open_database(tmp_path, HistorySettings(url=postgres.new_database()))
    old, new = Store(engine), Store(engine)
    transact(engine, lambda connection: old.fence.claim(connection, []))
    with pytest.raises(sa.exc.DBAPIError), writing(engine) as frozen:
        old.fence.advance(frozen)
        log.append(frozen, 0, "test", "noted", "old")
        transact(engine, lambda connection: new.fence.claim(connection, []))
    assert Notes(new).commit(new, "new")
    assert stored(engine) == ["new"]
    engine.dispose()
