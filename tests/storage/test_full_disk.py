"""Reports and backups on a real full disk, and commands that are killed half way."""

import gzip
import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from fabricmon import cli
from fabricmon.storage import log
from fabricmon.storage.backup import back_up
from fabricmon.storage.database import FILE_NAME, hold_folder, sqlite_engine, upgrade, writing
from fabricmon.storage.drafts import draft_beside
from tests.support.disk import disk  # noqa: F401
from tests.support.needs import wait_for

RELEASED = Path(__file__).parents[1] / "released/0.1/fabricmon.db.gz"
WRITE_AND_DIE = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("INSERT INTO log VALUES (NULL, 1, 'me', 'only.in_the_wal', '', '{}')")
os._exit(0)
"""


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            cli.main(list(map(str, arguments)))
        said = capsys.readouterr()
        assert ended.value.code == status, said.err
        return said.err if status else said.out

    return run


def released_history(folder):
    folder.mkdir()
    (folder / FILE_NAME).write_bytes(gzip.decompress(RELEASED.read_bytes()))
    with closing(sqlite3.connect(folder / FILE_NAME)) as database:
        database.execute("PRAGMA journal_mode = WAL")
    return folder


def answers(run, folder):
    errors = json.loads(run("report", "errors", "--format", "json", "--data-dir", folder))["rows"]
    assert errors
    return errors, run("report", "log", "--format", "csv", "--data-dir", folder)


@pytest.mark.slow
@pytest.mark.parametrize("migrated", [True, False])
@pytest.mark.parametrize("end", ["stopped", "no inodes", "killed", "killed, no -shm"])
def test_a_report_and_a_backup_work_on_a_full_disk(disk, tmp_path, run, end, migrated):  # noqa: F811
    folder, roomy = released_history(disk.path / "data"), released_history(tmp_path / "roomy")
    for each in (folder, roomy):
        if migrated:
            answers(run, each)
        if end.startswith("killed"):
            subprocess.run([sys.executable, "-c", WRITE_AND_DIE, each / FILE_NAME], check=True)
    if end == "killed, no -shm":
        (folder / f"{FILE_NAME}-shm").unlink()
    disk.fill(inodes=end == "no inodes")

    run("history", "backup", tmp_path / "backup.db", "--data-dir", folder)
    assert answers(run, folder) == (expected := answers(run, roomy))
    assert ("only.in_the_wal" in expected[1]) == end.startswith("killed")
    assert "full" in run("report", "errors", "--seal", "--data-dir", folder, status=1)
    run("history", "restore", tmp_path / "backup.db", "--data-dir", tmp_path / "restored")
    assert answers(run, tmp_path / "restored") == expected


@pytest.mark.slow
@pytest.mark.parametrize("schema", ["0001", "head"])
def test_a_migration_and_a_sort_need_no_room_for_temporary_files(disk, schema):  # noqa: F811
    folder = disk.path / "data"
    folder.mkdir()
    database = sqlite_engine(folder / FILE_NAME)
    with writing(database) as connection:
        upgrade(connection, schema)
        for number in range(60):  # more than SQLite's cache holds
            log.append(connection, number, "me", "large", "", text=f"{number % 7}" * 100_000)
    database.dispose()
    disk.fill()
    sort = """
import pathlib, sys
from fabricmon.storage.database import transact
from fabricmon.storage.read_only import open_for_reports
from fabricmon.storage.settings import HistorySettings
query = "SELECT detail, (SELECT count(*) FROM tokens) FROM log ORDER BY detail"
database = open_for_reports(pathlib.Path(sys.argv[1]), HistorySettings())
print(len(transact(database, lambda connection: connection.exec_driver_sql(query).all())))
"""
    env = os.environ | {"SQLITE_TMPDIR": str(disk.path)}
    assert subprocess.check_output([sys.executable, "-c", sort, folder], env=env) == b"60\n"


def test_a_backup_to_a_full_disk_says_so_and_leaves_nothing(disk, tmp_path, run):  # noqa: F811
    folder = released_history(tmp_path / "data")
    disk.fill()
    assert "full" in run("history", "backup", disk.path / "a.db", "--data-dir", folder, status=1)
    assert [each.name for each in disk.path.iterdir()] == ["filler"]


KILLED_AT_THE_SYNC = """
import os, signal, sys
from fabricmon import cli
os.fsync = lambda _: os.killpg(0, signal.Signals[sys.argv[1]])
cli.main(sys.argv[2:])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "how"),
    [("backup", "SIGKILL"), ("backup", "SIGTERM"), ("restore", "SIGKILL"), ("salvage", "SIGKILL")],
)
def test_a_killed_command_leaves_no_partial_file(tmp_path, command, how):
    folder = released_history(tmp_path / "data")
    back_up(folder, None, tmp_path / "old.db")
    history = (folder / FILE_NAME).read_bytes()
    file = {"backup": [tmp_path / "new.db"], "restore": [tmp_path / "old.db"]}.get(command, [])
    arguments = [how, "history", command, *file, "--data-dir", folder]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_AT_THE_SYNC, *arguments], start_new_session=True, check=False
    )
    assert killed.returncode == -signal.Signals[how]
    wait_for(lambda: not list(tmp_path.rglob(".*")), "the draft to go", 10)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["data", "old.db"]
    assert (folder / FILE_NAME).read_bytes() == history


def test_what_a_power_cut_left_goes_with_the_next_backup_or_start(tmp_path):
    folder = released_history(tmp_path / "data")
    with draft_beside(tmp_path / "under-way.db") as under_way:
        left = [each / ".fabricmon-draft-x" for each in (tmp_path, folder)]
        for each in left:
            each.mkdir()
            (each / "draft").write_text("half")
        with hold_folder(folder):
            back_up(folder, None, tmp_path / "new.db")
        assert under_way.exists() and not any(each.exists() for each in left)
