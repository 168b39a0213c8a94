"""What on-call has said and done, and what it has been told."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, Text

from fabricmon.storage.tables import Serial, metadata

acknowledgements = Table(
    "acknowledgements",
    metadata,
    Column("alert_id", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("actor", Text, nullable=False),
)

# Requests to close an alert by hand.
closures = Table(
    "closures",
    metadata,
    Column("alert_id", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("reason", Text, nullable=False),
)

comments = Table(
    "comments",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("alert_id", Text, nullable=False, index=True),
    Column("time", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("text", Text, nullable=False),
)

# What mutes each alert now, or did when it resolved.
muted_alerts = Table(
    "muted_alerts",
    metadata,
    Column("alert_id", Text, primary_key=True),
    Column("reason", Text, nullable=False),
)

silences = Table(
    "silences",
    metadata,
    Column("id", Text, primary_key=True),
    Column("fabric", Text),
    Column("device", Text),
    Column("port", Text),
    Column("rail", Text),
    Column("kind", Text),
    Column("maintenance", Boolean, nullable=False),
    Column("starts_at", Double, nullable=False),
    Column("ends_at", Double, nullable=False, index=True),
    Column("comment", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("ended_by", Text),
)

# A maintenance window on one fabric, kept by the hub of that fabric.
maintenance = Table(
    "maintenance",
    metadata,
    Column("silence_id", Text, primary_key=True),
    Column("fabric", Text, primary_key=True),
    Column("before", Text, nullable=False),  # a `Baseline`, as JSON
    Column("closing", Text),  # a `PostCheck`, as JSON
)

# A row for each port end under a maintenance window.
planned_downtime = Table(
    "planned_downtime",
    metadata,
    Column("silence_id", Text, primary_key=True),
    Column("fabric", Text, primary_key=True),
    Column("port_id", BigInteger, primary_key=True),
    Column("starts_at", Double, nullable=False),
    Column("ends_at", Double, nullable=False, index=True),
)

known_links = Table(
    "known_links",
    metadata,
    Column("id", Text, primary_key=True),
    Column("fabric", Text, nullable=False),
    Column("device", Text, nullable=False),
    Column("port", Text),
    Column("ticket", Text, nullable=False),
    Column("comment", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
    Column("ended_at", Double),
    Column("ended_because", Text),
    Column("condition", Text, nullable=False),  # a `Condition`, as JSON
)

verifications = Table(
    "verifications",
    metadata,
    Column("id", Text, primary_key=True),
    Column("fabric", Text, nullable=False),
    Column("device", Text, nullable=False),
    Column("port", Text, nullable=False),
    Column("duration", Double, nullable=False),
    Column("least_load", Double, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("ended_at", Double, index=True),
    Column("result", Text),  # a `Result`, as JSON
)

# Every notification: waiting, sent, or only noted in shadow mode.
outbox = Table(
    "outbox",
    metadata,
    Column("id", Text, primary_key=True),
    Column("sequence", BigInteger, nullable=False),
    Column("time", Double, nullable=False),
    Column("fabric", Text, nullable=False),
    Column("receiver", Text, nullable=False),
    Column("key", Text, nullable=False, index=True),
    Column("alert_id", Text, index=True),
    Column("budget", Text),  # the budget that it was charged to
    Column("state", Text, nullable=False, index=True),
    Column("attempts", Integer, nullable=False),
    Column("finished_at", Double),
    Column("error", Text),
    Column("body", Text, nullable=False),  # a `Notification`, as JSON
    Index(None, "sequence", "id"),
)

# What each receiver has been told of each open alert or digest.
notified = Table(
    "notified",
    metadata,
    Column("receiver", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("fabric", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("body", Text, nullable=False),  # a `Incident`, as JSON
)
