"""Opening a database, and transactions on it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from fabricmon.model.errors import InputError
from fabricmon.storage import database as module
from fabricmon.storage import log
from fabricmon.storage.database import FILE_NAME, hold_folder, open_database, transact, writing
from fabricmon.storage.settings import HistorySettings
from fabricmon.storage.tables import log as log_table
from fabricmon.util.errors import RunError
from tests.support.needs import free_port
from tests.support.postgres import PASSWORD, Postgres, history_config, postgres  # noqa: F401

COUNT = sa.select(sa.func.count()).select_from(log_table)


@pytest.fixture
def database(tmp_path, history_config):  # noqa: F811
    database = open_database(tmp_path, HistorySettings(**history_config))
    yield database
    database.dispose()


@pytest.mark.slow
def test_a_change_of_schema_is_rolled_back_with_its_transaction(database):
    with pytest.raises(ZeroDivisionError), writing(database) as connection:
        connection.execute(sa.text("CREATE TABLE half_done (a integer)"))
        raise ZeroDivisionError
    assert not sa.inspect(database).has_table("half_done")


def test_writers_that_read_first_all_get_their_turn(database):
    def work(connection):
        log.append(connection, connection.scalar(COUNT), "test", "counted", "")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: transact(database, work), range(60)))
    assert transact(database, lambda connection: connection.scalar(COUNT)) == 60


def test_a_nul_in_a_name_fails_no_commit(database):
    row = {"time": 0, "actor": "a\0b", "action": "", "subject": "", "detail": ""}
    transact(database, lambda connection: connection.execute(log_table.insert(), row))
    actor = transact(database, lambda connection: connection.scalar(sa.select(log_table.c.actor)))
    assert actor in ("a\0b", "a\ufffdb")


def test_a_database_of_a_newer_release_is_refused(database, tmp_path, history_config):  # noqa: F811
    with writing(database) as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(RunError, match=r"from a newer release \(schema 9999"):
        open_database(tmp_path, HistorySettings(**history_config))


@pytest.mark.slow
def test_processes_that_start_at_once_migrate_once(tmp_path, history_config):  # noqa: F811
    script = (
        "import pathlib, sys; from fabricmon.storage.database import *; import psycopg;"
        "print(flush=True); input();"
        f"open_database(pathlib.Path(sys.argv[1]), HistorySettings(**{history_config!r}))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-c", script, tmp_path]
    hubs = [subprocess.Popen(command, **pipes) for _ in range(3)]
    for hub in hubs:
        hub.stdout.readline()
    for hub in hubs:
        os.write(hub.stdin.fileno(), b"\n")
    assert [hub.communicate()[1].decode() for hub in hubs] == [""] * 3


def test_a_damaged_file_is_named_with_the_way_out(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(RunError, match=r"fabricmon\.db: it is damaged .* history restore"):
        open_database(tmp_path, HistorySettings())


def test_a_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"cannot write to the data folder .*: Not a directory"):
        open_database(tmp_path / "file/data", HistorySettings())
    monkeypatch.setattr(module.os, "access", lambda path, mode: False)  # root may write anywhere
    with pytest.raises(InputError, match="is read-only for this user"):
        open_database(tmp_path, HistorySettings())


def test_a_folder_has_one_holder_at_a_time(tmp_path):
    with hold_folder(tmp_path), pytest.raises(RunError, match="another fabricmon is using"):
        hold_folder(tmp_path).__enter__()
    with hold_folder(tmp_path):
        pass


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:hunter@two@127.0.0.1/db",
        "postgresql://user:hunter/two@127.0.0.1/db",
        "postgresql://user:hunter%two@127.0.0.1/db",
        "postgresql://user:hunter@127.0.0.1/db?sslmod=x",
        "postgresql://user:hunter@[::1/db",
        "mysql://user:hunter@127.0.0.1/db",
        "host=127.0.0.1 password=hunter",
    ],
)
def test_a_bad_url_is_refused_without_being_shown(tmp_path, url):
    with pytest.raises(InputError, match=r"history\.url: expected") as refusal:
        open_database(tmp_path, HistorySettings(url=url))
    assert "hunter" not in str(refusal.value) and "two" not in str(refusal.value)


@pytest.mark.slow
def test_a_failed_login_says_why_without_the_password(tmp_path, postgres):  # noqa: F811
    for url, why in [
        (postgres.url().replace(PASSWORD, PASSWORD + "x"), "password authentication failed"),
        (postgres.url("absent"), 'database "absent" does not exist'),
        (postgres.url().replace(f":{postgres.port}", f":{free_port()}"), "Connection refused"),
    ]:
        with pytest.raises(RunError, match=why) as refusal:
            open_database(tmp_path, HistorySettings(url=url))
        assert PASSWORD not in str(refusal.value) and "\n" not in str(refusal.value)


@pytest.mark.slow
def test_a_frozen_server_hangs_no_query_and_a_restarted_one_fails_none(tmp_path):
    with Postgres() as server:
        database = open_database(tmp_path, HistorySettings(url=server.new_database()))
        with database.connect() as connection:
            connection.connection.driver_connection.max_silence = 0.3
            server.freeze()
            with pytest.raises(sa.exc.OperationalError, match="no answer"):
                connection.scalar(COUNT)
        server.thaw()
        assert transact(database, lambda connection: connection.scalar(COUNT)) == 0
        server.kill()
        server.start()
        assert transact(database, lambda connection: connection.scalar(COUNT)) == 0
        database.dispose()
