"""Burn-ins: windows that somebody marked, each with the report that ended it."""

from sqlalchemy import Column, Double, LargeBinary, Table, Text

from fabricmon.storage.tables import metadata

burn_ins = Table(
    "burn_ins",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("started_by", Text, nullable=False),
    Column("ended_at", Double),
    Column("ended_by", Text),
    Column("verdict", Text),
    Column("mark", LargeBinary),  # while it runs: each fabric's counters at its start, packed
    Column("report", LargeBinary),  # once it has ended: a `Report` as JSON, through zlib
)
