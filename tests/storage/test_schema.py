from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from fabricmon.storage import log, tables
from fabricmon.storage.database import open_database, revisions, schema_of
from fabricmon.storage.settings import HistorySettings
from fabricmon.storage.tables import seals


@pytest.fixture
def database(tmp_path, history_config):
    database = open_database(tmp_path, HistorySettings(**history_config))
    yield database
    database.dispose()


def test_the_migrations_build_exactly_the_tables(database):
    with database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        stored = sa.inspect(connection)
        for table in tables.metadata.sorted_tables:
            key = stored.get_pk_constraint(table.name)["constrained_columns"]
            assert key == [column.name for column in table.primary_key], table.name


def test_the_names_of_the_migrations_give_the_order_that_alembic_runs_them_in(database):
    scripts = ScriptDirectory(str(Path(tables.__file__).with_name("migrations")))
    assert revisions() == [each.revision for each in scripts.walk_revisions()]
    with database.connect() as connection:
        assert schema_of(connection) == scripts.get_current_head()


@pytest.mark.parametrize("table", ["log", "seals"])
def test_the_database_refuses_to_change_the_log_or_a_seal(database, table):
    seal = {column.name: column.type.python_type() for column in seals.columns}
    with database.begin() as connection:
        log.append(connection, 1.0, "ann", "alert.acknowledged", "A")
        connection.execute(seals.insert(), seal)
    wholesale = {
        "sqlite": f"INSERT OR REPLACE INTO {table} SELECT * FROM {table}",
        "postgresql": f"TRUNCATE {table}",
    }[database.dialect.name]
    for statement in (f"UPDATE {table} SET id = id", f"DELETE FROM {table}", wholesale):
        with pytest.raises(sa.exc.DBAPIError, match="append-only"), database.begin() as connection:
            connection.execute(sa.text(statement))
    with database.connect() as connection:
        assert connection.scalar(sa.text(f"SELECT count(*) FROM {table}")) == 1
