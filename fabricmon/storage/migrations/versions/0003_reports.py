"""The history of ports, and seals. The log and the seals become append-only."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _needed(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def _optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in types.items()]


def _create(name: str, key: dict[str, Any], *columns: sa.Column[Any], **options: Any) -> None:
    primary = sa.PrimaryKeyConstraint(*key, name=f"pk_{name}")
    op.create_table(name, *_needed(**key), *columns, primary, **options)


def upgrade() -> None:
    text, whole, big, time, data = sa.Text, sa.Integer, sa.BigInteger, sa.Double, sa.LargeBinary
    serial = {"id": sa.BigInteger().with_variant(sa.Integer, "sqlite")}
    _create(
        "ports",
        {"fabric": text, "port_id": whole},
        *_needed(device=text, port=text),
        *_needed(on_host=sa.Boolean, is_cable=sa.Boolean, observed=sa.Boolean),
        *_optional(peer_id=whole, rail=text, description=text, speed_bps=sa.Double),
        *_needed(wait_tick_bits=sa.Double),
        *_optional(state=text, serials=text),
        *_optional(first_seen=time, retired_at=time, merged_into=whole, overlap=text),
        sqlite_with_rowid=False,
    )
    _create("port_signals", {"fabric": text, "signal": text}, *_needed(data=data))
    _create(
        "increases",
        {"fabric": text, "span": whole, "start": big}
        | {"port_id": whole, "part": whole, "signal": text, "signal_index": whole},
        *_needed(amount=big, across_gap=big, first_at=time, last_at=time),
        sqlite_with_rowid=False,
    )
    _create(
        "summaries",
        {"fabric": text, "span": whole, "signal": text, "start": big}
        | {"signal_index": whole, "block": whole},
        *_needed(data=data),
    )
    _create(
        "events",
        serial,
        *_needed(fabric=text, time=time, port_id=whole, kind=text, excused=sa.Boolean, detail=text),
    )
    op.create_index("ix_events_fabric_kind_time", "events", ["fabric", "kind", "time"])
    _create(
        "spells",
        serial,
        *_needed(fabric=text, port_id=whole, kind=text, starts_at=time),
        *_optional(ends_at=time),
    )
    op.create_index("ix_spells_fabric_ends_at", "spells", ["fabric", "ends_at"])
    lasting = sa.text("ends_at IS NULL")
    op.create_index(
        "ix_spells_open",
        "spells",
        ["fabric", "port_id"],
        sqlite_where=lasting,
        postgresql_where=lasting,
    )
    _create("watches", serial, *_needed(fabric=text, starts_at=time, ends_at=time, data=data))
    op.create_index("ix_watches_fabric_ends_at", "watches", ["fabric", "ends_at"])
    _create(
        "seals",
        {"id": text, "number": whole},
        *_needed(sealed_at=time, sealed_by=text, request=text, rows=whole),
        *_needed(rows_sha256=text, sha256=text, content=data),
    )
    if op.get_bind().dialect.name == "postgresql":
        _append_only_in_postgres()
    else:
        _append_only_in_sqlite()


def _append_only_in_postgres() -> None:
    op.execute(
        "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE EXCEPTION USING MESSAGE = TG_TABLE_NAME || ' is append-only'; END $$"
    )
    for table in ("log", "seals"):
        op.execute(
            f"CREATE TRIGGER {table}_is_append_only BEFORE UPDATE OR DELETE OR TRUNCATE "
            f"ON {table} FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
        )


def _append_only_in_sqlite() -> None:
    for table, same_key in (
        ("log", "id = NEW.id"),
        ("seals", "id = NEW.id AND number = NEW.number"),
    ):
        # INSERT OR REPLACE deletes without running the triggers on DELETE.
        replaces = f"WHEN EXISTS (SELECT 1 FROM {table} WHERE {same_key})"
        for change, when in (("UPDATE", ""), ("DELETE", ""), ("INSERT", replaces)):
            op.execute(
                f"CREATE TRIGGER {table}_guards_{change.lower()} BEFORE {change} ON {table} {when} "
                f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
            )
