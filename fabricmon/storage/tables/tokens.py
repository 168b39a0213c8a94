"""Tokens for the API. A revoked one keeps its row, as the log still names it."""

from sqlalchemy import Column, Double, Index, Table, Text, text

from fabricmon.storage.tables import metadata

_NOT_REVOKED = text("revoked_at IS NULL")

tokens = Table(
    "tokens",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("ingest_grant", Text),  # a `Grant`, as JSON
    Column("created_at", Double, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("expires_at", Double),
    Column("revoked_at", Double),
    Index(None, "name", unique=True, sqlite_where=_NOT_REVOKED, postgresql_where=_NOT_REVOKED),
)
