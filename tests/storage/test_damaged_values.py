"""Damage within a stored value, which SQLite does not notice, in each column that can have it."""

import asyncio
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest
import sqlalchemy as sa

from fabricmon.cli import main
from fabricmon.daemon.stored_types import TYPED
from fabricmon.features.notify.outage_record import OutageRecord
from fabricmon.features.oncall.link_tests import Result
from fabricmon.storage.database import FILE_NAME
from fabricmon.storage.errors import DamagedError
from fabricmon.storage.move import sqlite_file
from fabricmon.storage.packing import pack
from fabricmon.storage.salvage import DECODERS
from tests.released.freeze import CONFIG, QUESTIONS, SECONDS, answer_to, make_history
from tests.support.daemon import START, Rig

PLAIN = {
    *("action", "actor", "alert_id", "budget", "comment", "created_by", "description", "device"),
    *("ended_because", "ended_by", "error", "fabric", "far_device", "host", "id", "key", "kind"),
    *("name", "port", "rail", "reason", "receiver", "role", "rows_sha256", "scope", "sealed_by"),
    *("severity", "sha256", "signal", "silence_id", "source", "started_by", "state", "subject"),
    *("shared_devices", "text", "ticket", "verdict", "version_num", "writer"),
    *("config_digest", "ended", "retired_by", "hosts", "tenant", "outcome", "serial", "measure"),
}
"""The names of the text columns that nothing decodes."""


async def fill_every_column(folder):
    await make_history(folder)
    rig = Rig(folder, **CONFIG)
    rig.now = START + SECONDS
    async with rig:
        (running,) = (await rig.get("/api/v1/burn-ins"))["burn_ins"]
        window = {"device": "leaf-01", "duration": "1h", "comment": "Swap", "maintenance": True}
        for path, body in (
            (f"burn-ins/{running['id']}/end", {}),
            ("burn-ins", {"name": "again"}),
            ("silences", window),
            ("tokens", {"name": "agents", "role": "ingest", "hosts": ["gpu-*"]}),
        ):
            answer = await rig.http.post(f"/api/v1/{path}", json=body)
            assert answer.is_success, answer.text
        await rig.feed([])
    result = msgspec.json.encode(Result(verdict="pass", reasons=[])).decode()
    record = OutageRecord(writer="w", number=1, fabric="default", saved_at=0, due_until=0)
    outage = msgspec.json.encode(record).decode()
    with closing(sqlite3.connect(folder / FILE_NAME)) as database, database:
        database.execute("UPDATE verifications SET ended_at = ?, result = ?", [rig.now, result])
        database.execute("""UPDATE writers SET fabrics = '["default"]'""")
        database.execute("""UPDATE ports SET overlap = '{"signals": []}' WHERE port_id = 1""")
        database.execute("INSERT INTO outages VALUES ('w', 'default', 1, ?)", [outage])
        database.execute("INSERT INTO watches VALUES (1, 'gone', 0, 1, ?)", [pack({})])
        database.execute("""INSERT INTO streams VALUES ('a', 'b', 'c', '{"spool": 1}', 0, 0)""")


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    asyncio.run(fill_every_column(folder))
    return folder


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "data")


def spoil(folder, key, how="substr({}, 1, 9)"):
    table, column = key.split(".")
    with closing(sqlite3.connect(folder / FILE_NAME)) as database, database:
        database.execute(f"DROP TRIGGER IF EXISTS {table}_guards_update")
        database.execute(f'UPDATE {table} SET "{column}" = ' + how.format(f'"{column}"'))


def salvage(folder, capsys):
    """What it says of losses."""
    with pytest.raises(SystemExit, match="0"):
        main(["history", "salvage", "--data-dir", str(folder)])
    return capsys.readouterr().out.splitlines()[1]


@pytest.mark.slow
def test_every_column_is_either_plain_or_has_a_decoder(sound):
    schema = sa.MetaData()
    with sqlite_file(sound / FILE_NAME) as connection:
        schema.reflect(connection)
    encoded = {
        str(column)
        for table in schema.tables.values()
        for column in table.columns
        if not isinstance(column.type, sa.Integer | sa.Float | sa.Boolean)
        and not (isinstance(column.type, sa.String) and column.name in PLAIN)
    }
    assert encoded == DECODERS.keys() | TYPED.keys()


@pytest.mark.slow
def test_no_sound_value_is_taken_for_damage(folder, capsys):
    assert salvage(folder, capsys) == "None was lost."


@pytest.mark.slow
@pytest.mark.parametrize("key", sorted({*DECODERS, *TYPED} - {"seals.content"}))
def test_a_value_cut_short_is_found(folder, capsys, key):
    spoil(folder, key)
    assert salvage(folder, capsys) == f"Rows may be lost from: {key.partition('.')[0]}"


@pytest.mark.slow
@pytest.mark.parametrize("key", TYPED)
async def test_json_of_another_shape_is_found_and_the_daemon_answers_again(folder, capsys, key):
    spoil(folder, key, "'[1]'")
    assert salvage(folder, capsys) == f"Rows may be lost from: {key.partition('.')[0]}"
    rig = Rig(folder, **CONFIG)
    rig.now = START + SECONDS
    async with rig:
        for question in (each for each in QUESTIONS if "from=" not in each):
            await answer_to(question, rig)
        assert not rig.core.errors


@pytest.mark.parametrize(
    "key",
    [
        *("job_maps.jobs", "known_links.condition", "maintenance.before", "notified.body"),
        *("streams.positions", "tokens.ingest_grant"),
    ],
)
async def test_the_daemon_does_not_start_without_the_state_of_a_part(folder, key):
    spoil(folder, key)
    rig = Rig(folder, **CONFIG)
    with pytest.raises(DamagedError):
        await rig.__aenter__()
    rig.core.database.dispose()
