"""Acknowledgements, silences, known links, verifications and the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "acknowledgements",
        sa.Column("alert_id", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("alert_id", name="pk_acknowledgements"),
    )
    op.create_table(
        "comments",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), nullable=False),
        sa.Column("alert_id", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_comments"),
    )
    op.create_index("ix_comments_alert_id", "comments", ["alert_id"])
    op.create_table(
        "muted_alerts",
        sa.Column("alert_id", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("alert_id", name="pk_muted_alerts"),
    )
    op.create_table(
        "silences",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("fabric", sa.Text),
        sa.Column("device", sa.Text),
        sa.Column("port", sa.Text),
        sa.Column("rail", sa.Text),
        sa.Column("kind", sa.Text),
        sa.Column("maintenance", sa.Boolean, nullable=False),
        sa.Column("starts_at", sa.Double, nullable=False),
        sa.Column("ends_at", sa.Double, nullable=False),
        sa.Column("comment", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("created_by", sa.Text, nullable=False),
        sa.Column("ended_by", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_silences"),
    )
    op.create_index("ix_silences_ends_at", "silences", ["ends_at"])
    op.create_table(
        "maintenance",
        sa.Column("silence_id", sa.Text, nullable=False),
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("before", sa.Text, nullable=False),
        sa.Column("closing", sa.Text),
        sa.PrimaryKeyConstraint("silence_id", "fabric", name="pk_maintenance"),
    )
    op.create_table(
        "planned_downtime",
        sa.Column("silence_id", sa.Text, nullable=False),
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("port_id", sa.BigInteger, nullable=False),
        sa.Column("starts_at", sa.Double, nullable=False),
        sa.Column("ends_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("silence_id", "fabric", "port_id", name="pk_planned_downtime"),
    )
    op.create_index("ix_planned_downtime_ends_at", "planned_downtime", ["ends_at"])
    op.create_table(
        "known_links",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("port", sa.Text),
        sa.Column("ticket", sa.Text, nullable=False),
        sa.Column("comment", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("created_by", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("ended_because", sa.Text),
        sa.Column("condition", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_known_links"),
    )
    op.create_index("ix_known_links_expires_at", "known_links", ["expires_at"])
    op.create_table(
        "verifications",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("port", sa.Text, nullable=False),
        sa.Column("duration", sa.Double, nullable=False),
        sa.Column("least_load", sa.Double, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("created_by", sa.Text, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("result", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_verifications"),
    )
    op.create_index("ix_verifications_ended_at", "verifications", ["ended_at"])
    op.create_table(
        "outbox",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("receiver", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("alert_id", sa.Text),
        sa.Column("budget", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("finished_at", sa.Double),
        sa.Column("error", sa.Text),
        sa.Column("body", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_outbox"),
    )
    op.create_index("ix_outbox_alert_id", "outbox", ["alert_id"])
    op.create_index("ix_outbox_key", "outbox", ["key"])
    op.create_index("ix_outbox_sequence_id", "outbox", ["sequence", "id"])
    op.create_index("ix_outbox_state", "outbox", ["state"])
    op.create_table(
        "notified",
        sa.Column("receiver", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("receiver", "subject", name="pk_notified"),
    )
