"""`fabricmon history`."""

import asyncio
import sqlite3

import pytest
import sqlalchemy as sa
import yaml

from fabricmon import cli
from fabricmon.features.demo.simulator import Pod, Simulation
from fabricmon.fleet.hub.leadership import Leadership
from fabricmon.storage import log, tables
from fabricmon.storage.backup import back_up
from fabricmon.storage.database import (
    FILE_NAME,
    hold_folder,
    open_database,
    sqlite_engine,
    upgrade,
    writing,
)
from fabricmon.storage.settings import HistorySettings
from tests.support.daemon import Rig
from tests.support.postgres import history_config, postgres  # noqa: F401


@pytest.fixture
def history(tmp_path, capsys):
    """Run a subcommand on a data folder and a `history` section. Return its status and words."""

    def run(folder, section, *arguments):
        config = tmp_path / "config.yaml"
        config.write_text(yaml.safe_dump({"data_dir": str(folder), "history": section}))
        with pytest.raises(SystemExit) as ended:
            cli.main(["history", *map(str, arguments), "--config", str(config)])
        return ended.value.code, "".join(capsys.readouterr())

    return run


def contents(folder, section):
    database = open_database(folder, HistorySettings(**section))
    with database.connect() as connection:
        found = {
            name: sorted(map(tuple, connection.execute(sa.select(table))), key=repr)
            for name, table in tables.metadata.tables.items()
            if name != "writers"
        }
    database.dispose()
    return found


async def play_a_fault(rig):
    simulation = Simulation([Pod("a", hosts=4, rails=2, hosts_per_leaf=4, spines=1)], interval=30)
    await rig.play(simulation, 30)
    simulation.inject("link_flap")
    await rig.play(simulation, 300)
    [alert] = await rig.alerts(state="firing")
    return simulation, alert


@pytest.mark.slow
@pytest.mark.parametrize("to_postgres", [False, True])
async def test_a_backup_of_a_running_daemon_restores_to_either_kind(
    tmp_path,
    history,
    history_config,  # noqa: F811
    to_postgres,
    request,
):
    target = {"url": request.getfixturevalue("postgres").new_database()} if to_postgres else {}
    file = tmp_path / "a backup?.db"
    async with Rig(tmp_path / "old", history=history_config) as rig:
        simulation, alert = await play_a_fault(rig)
        expected = contents(tmp_path / "old", history_config)
        with writing(rig.core.database) as under_way:
            log.append(under_way, 0, "test", "uncommitted", "")
            assert history(tmp_path / "old", history_config, "backup", file)[0] == 0
    assert file.stat().st_mode & 0o077 == 0
    assert history(tmp_path / "new", target, "restore", file)[0] == 0
    assert contents(tmp_path / "new", target) == expected and expected["increases"]
    async with Rig(tmp_path / "new", history=target) as rig:
        simulation.inject("pause_storm")  # its rows need new serial numbers
        await rig.play(simulation, 90)
        firing = [each["id"] for each in await rig.alerts(state="firing")]
        assert alert["id"] in firing and len(firing) == 2 and not rig.core.store.lost


@pytest.mark.slow
async def test_a_move_copies_everything_and_only_into_an_idle_empty_database(
    tmp_path,
    history,
    postgres,  # noqa: F811
):
    target = {"url": postgres.new_database()}
    async with Rig(tmp_path) as rig:
        await play_a_fault(rig)
    assert history(tmp_path, {}, "move") == (2, MOVE_NEEDS_A_URL)
    with hold_folder(tmp_path):
        assert "another fabricmon is using" in history(tmp_path, target, "move")[1]
    async with Rig(tmp_path / "hub", history=target) as rig:
        leadership = Leadership(rig.core.database, rig.core.store.fence, ["other"])
        await leadership.win()
        assert "a hub is using the database" in history(tmp_path, target, "move")[1]
        leadership.resign()
    while "a hub is using" in (outcome := history(tmp_path, target, "move"))[1]:
        await asyncio.sleep(0.1)
    assert outcome[0] == 0
    assert "holds a history already" in history(tmp_path, target, "move")[1]
    assert contents(tmp_path, target) == contents(tmp_path, {})


MOVE_NEEDS_A_URL = (
    "fabricmon: set `history.url` in --config to the PostgreSQL database to move to\n"
)


def test_a_backup_of_an_earlier_schema_is_not_migrated_until_restored(
    tmp_path,
    history,
    history_config,  # noqa: F811
):
    earlier, file = sqlite_engine(tmp_path / FILE_NAME), tmp_path / "backup.db"
    with writing(earlier) as connection:
        upgrade(connection, "0001")
        log.append(connection, 0, "test", "early", "")
    assert history(tmp_path, {}, "backup", file)[0] == 0
    assert not sa.inspect(earlier).has_table("writers")
    assert history(tmp_path / "new", history_config, "restore", file)[0] == 0
    assert len(contents(tmp_path / "new", history_config)["log"]) == 1


@pytest.mark.slow
async def test_a_restore_mends_a_damaged_history_and_keeps_what_it_replaces(tmp_path, history):
    folder, file = tmp_path / "data", tmp_path / "backup.db"
    async with Rig(folder) as rig:
        await play_a_fault(rig)
    expected = contents(folder, {})
    back_up(folder, None, file)
    whole = (folder / FILE_NAME).read_bytes()
    damaged = whole[:8192] + bytes(len(whole) - 8192)
    (folder / FILE_NAME).write_bytes(damaged)

    status, words = history(folder, {}, "backup", tmp_path / "second.db")
    assert status == 1 and "damaged" in words and not list(tmp_path.glob("*second*"))
    with hold_folder(folder):
        assert history(folder, {}, "restore", file)[0] == 1
    assert history(folder, {}, "restore", file)[0] == 0
    assert contents(folder, {}) == expected
    [former] = folder.glob("*.replaced-*Z")
    assert former.read_bytes() == damaged


def test_what_is_no_backup_replaces_nothing(tmp_path, history):
    folder, good = tmp_path / "data", tmp_path / "good.db"
    assert "there is no history in" in history(folder, {}, "backup", good)[1]
    contents(folder, {})
    assert history(folder, {}, "backup", good)[0] == 0
    assert "exists already" in history(folder, {}, "backup", good)[1]
    assert "cannot write to" in history(folder, {}, "backup", tmp_path / "absent/a.db")[1]
    (tmp_path / "cut").write_bytes(good.read_bytes()[:20_000])
    (tmp_path / "text").write_text("a shopping list, long enough to have a header" * 9)
    sqlite3.connect(tmp_path / "other").execute("CREATE TABLE a (b)").connection.close()
    for name, why in [
        ("cut", "not a sound backup"),
        ("text", "not a sound backup"),
        ("other", "not a backup of fabricmon"),
        ("absent", "No such file"),
        ("data", "Is a directory"),
    ]:
        status, words = history(folder, {}, "restore", tmp_path / name)
        assert (status, words.count("\n")) == (2, 1) and why in words
    assert not list(folder.glob("*replaced*"))
