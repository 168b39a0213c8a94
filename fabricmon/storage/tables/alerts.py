"""Alerts, and the log of who changed what."""

from sqlalchemy import Column, Double, Index, Table, Text

from fabricmon.storage.tables import Serial, metadata

alerts = Table(
    "alerts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("fabric", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("severity", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("device", Text, nullable=False),
    Column("port", Text),
    Column("far_device", Text),
    Column("shared_devices", Text),  # `Tracking.ever_shared`, each name between two newlines
    Column("began_at", Double, nullable=False),
    Column("opened_at", Double, nullable=False),
    Column("resolved_at", Double),
    Column("body", Text, nullable=False),  # an `Alert`, as JSON
    Column("tracking", Text, nullable=False),  # a `Tracking`, as JSON
    Index(None, "opened_at", "id"),
    Index(None, "state", "fabric"),
)

log = Table(
    "log",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False, index=True),
    Column("detail", Text, nullable=False),  # JSON
)
