"""A damaged SQLite file, as the daemon and each command meet it."""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest

from fabricmon.cli import main
from fabricmon.storage.database import FILE_NAME
from fabricmon.util.errors import RunError
from tests.features.reports.rig import NIC, Bench, at, row, rows
from tests.support.daemon import Rig

PAGE, MINUTES = 4096, 400


@pytest.fixture
def fabricmon(capsys):
    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([*map(str, arguments)])
        return stopped.value.code, "".join(capsys.readouterr())

    return run


def bench_at(minute):
    """The NIC has had one error a minute."""
    bench = Bench(interval=60)
    bench.time = 60 * minute
    bench.add(NIC, crc_errors=minute, tx_bytes=minute)
    return bench


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    readings = [each for minute in range(MINUTES) for each in bench_at(minute).read()]
    (folder / "recording").write_bytes(b"\n".join(map(msgspec.json.encode, readings)))
    for command in (["replay", str(folder / "recording")], ["report", "--seal", "--to", at(600)]):
        with pytest.raises(SystemExit, match="0"):
            main([*command, "--data-dir", str(folder)])
    return folder


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "data")


def spoil_page(folder, name, child=False):
    """The first page of a table or index, or the middle one of those that it points to."""
    with closing(sqlite3.connect(folder / FILE_NAME)) as database:
        found = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name])
        (page,) = found.fetchone()
    with (folder / FILE_NAME).open("r+b") as file:
        if child:
            root = os.pread(file.fileno(), PAGE, (page - 1) * PAGE)
            cell = int.from_bytes(root[12 + int.from_bytes(root[3:5]) // 2 * 2 :][:2])
            page = int.from_bytes(root[cell:][:4])
        os.pwrite(file.fileno(), b"\xff" * PAGE, (page - 1) * PAGE)


def spoil_value(folder, table, column):
    """As when a page in the middle of a long value is damaged, which SQLite does not notice."""
    with closing(sqlite3.connect(folder / FILE_NAME)) as database, database:
        database.execute(f"UPDATE {table} SET {column} = substr({column}, 1, 9)")


DAMAGE = {
    "garbage": lambda folder: (folder / FILE_NAME).write_bytes(b"garbage" * 9999),
    "cut": lambda folder: os.truncate(folder / FILE_NAME, 20 * PAGE),
    "page": lambda folder: spoil_page(folder, "ports"),
    "value": lambda folder: spoil_value(folder, "fabrics", "watching"),
}


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
def test_each_command_names_the_damage_and_leaves_the_file(folder, fabricmon, damage):
    DAMAGE[damage](folder)
    before = (folder / FILE_NAME).read_bytes()
    for command in (["report"], ["report", "--format", "html"], ["replay", folder / "recording"]):
        status, said = fabricmon(*command, "--data-dir", folder)
        assert status == 1 and "it is damaged" in said and "history salvage" in said
    assert (folder / FILE_NAME).read_bytes() == before
    with pytest.raises(RunError, match="it is damaged"):
        asyncio.run(Rig(folder).__aenter__())


def drop_a_table(folder):
    with closing(sqlite3.connect(folder / FILE_NAME)) as database:
        database.execute("DROP TABLE seals")


@pytest.mark.slow
@pytest.mark.parametrize("damage", [DAMAGE["garbage"], drop_a_table])
def test_without_its_list_of_tables_nothing_is_replaced(folder, fabricmon, damage):
    damage(folder)
    before = (folder / FILE_NAME).read_bytes()
    status, said = fabricmon("history", "salvage", "--data-dir", folder)
    assert status == 1 and "list of tables is damaged; restore a backup" in said
    assert (folder / FILE_NAME).read_bytes() == before
    assert not list(folder.glob(".*")) and not list(folder.glob("*replaced*"))


async def test_without_the_ports_a_seal_stays_and_no_new_port_inherits_errors(folder, fabricmon):
    spoil_page(folder, "devices")
    assert "only seals, the log" in fabricmon("history", "salvage", "--data-dir", folder)[1]
    async with Rig(folder) as rig:
        await rig.feed(bench_at(MINUTES).read() + bench_at(MINUTES + 1).read())
        assert (await row(rig, "errors", from_=at(0)))["errors"] == {"crc_errors": 1}
        (seal,) = (await rig.get("/api/v1/reports/seals"))["seals"]
        check = await rig.get(f"/api/v1/reports/seals/{seal['id']}/verify", sha256=seal["sha256"])
    assert check["matches"] and check["intact"]


async def test_a_damaged_index_costs_nothing(folder, fabricmon):
    spoil_page(folder, "sqlite_autoindex_checkpoints_1")
    assert fabricmon("history", "backup", folder / "backup", "--data-dir", folder)[0] == 1
    assert "None was lost" in fabricmon("history", "salvage", "--data-dir", folder)[1]
    async with Rig(folder) as rig:
        await rig.feed(bench_at(MINUTES).read())
        found = await row(rig, "errors")
    assert (found["errors"], found["coverage"]) == ({"crc_errors": MINUTES}, 1)


@pytest.mark.slow
async def test_lost_baselines_count_nothing_twice(folder, fabricmon):
    spoil_page(folder, "checkpoints")
    assert "lost from: checkpoints" in fabricmon("history", "salvage", "--data-dir", folder)[1]
    async with Rig(folder) as rig:
        for minute in (MINUTES + 10, MINUTES + 11):
            await rig.feed(bench_at(minute).read())
        found = await row(rig, "errors")
    assert found["errors"] == {"crc_errors": MINUTES - 1 + 1} and found["coverage"] < 0.99


@pytest.mark.slow
async def test_a_lost_page_of_errors_makes_no_port_clean(folder, fabricmon):
    spoil_page(folder, "increases", child=True)
    status, said = fabricmon("history", "salvage", "--data-dir", folder)
    assert status == 0 and "lost from: increases" in said and "lower bounds" in said
    assert len(list(folder.glob(f"{FILE_NAME}.replaced-*Z"))) == 1
    async with Rig(folder) as rig:
        await rig.feed(bench_at(MINUTES).read())
        minutes = await rows(rig, "errors", device=NIC[0], port=NIC[1], by="minute", to=at(23940))
        kept = [each["status"] == "errors" for each in minutes[1:]]
        assert kept[0] and kept[-1] and 0 < kept.count(False) < 150
        assert {each["status"] for each in minutes} == {"errors", "unknown"}
        assert (await row(rig, "errors", from_=at(23940)))["coverage"] == 1
        assert len((await rig.get("/api/v1/reports/seals"))["seals"]) == 1
        (entry,) = (await rig.get("/api/v1/log", action="history"))["entries"]
        assert entry["detail"] == {"lost_rows_of": ["increases"]}


def test_a_file_cut_short_keeps_what_came_before_the_cut(folder, fabricmon):
    with closing(sqlite3.connect(folder / FILE_NAME)) as database, database:
        entry = [("x" * 1000,)] * 100
        database.executemany("INSERT INTO log VALUES (NULL, 1, ?, 'a', 'b', '{}')", entry)
    os.truncate(folder / FILE_NAME, (folder / FILE_NAME).stat().st_size - 3 * PAGE)
    assert "lost from: log\n" in fabricmon("history", "salvage", "--data-dir", folder)[1]
    assert 80 < fabricmon("report", "log", "--data-dir", folder)[1].count("xxx  ") < 100
    assert f"crc_errors {MINUTES - 1} " in fabricmon("report", "--data-dir", folder)[1]


@pytest.mark.slow
@pytest.mark.parametrize("table", ["increases", "summaries"])
async def test_damage_while_running_is_shown_and_totals_catch_up(folder, fabricmon, table):
    async with Rig(folder) as rig:
        rig.core.database.dispose()  # or its cache would hide the damage
        spoil_page(folder, table) if table == "increases" else spoil_value(folder, table, "data")
        rig.core.ingest(bench_at(MINUTES).read())
        rig.core.history.prepare_last_commit()
        assert not any([await rig.core.commit() for _ in range(5)])
        assert "history salvage" in rig.core.store.error and not rig.core.store.lost
        report = "errors" if table == "increases" else "congestion"
        assert (await rig.http.get(f"/api/v1/reports/{report}")).status_code == 503
    assert fabricmon("history", "salvage", "--data-dir", folder)[0] == 0
    async with Rig(folder) as rig:
        await rig.feed(bench_at(MINUTES + 10).read())
        found = await row(rig, "errors", from_=at(60 * MINUTES))
    assert found["errors"] == found["across_gaps"] == {"crc_errors": 11}
