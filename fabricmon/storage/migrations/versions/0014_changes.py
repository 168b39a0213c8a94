"""The plans that maintenance windows bring, and retired devices."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "window_plans",
        sa.Column("silence_id", sa.Text, nullable=False),
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("links", sa.Integer, nullable=False),
        sa.Column("config_digest", sa.Text),
        sa.Column("ended", sa.Text),
        sa.PrimaryKeyConstraint("silence_id", "fabric", name="pk_window_plans"),
    )
    op.create_table(
        "retirements",
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("retired_at", sa.Double, nullable=False),
        sa.Column("retired_by", sa.Text, nullable=False),
        sa.Column("comment", sa.Text, nullable=False),
        sa.Column("grace_until", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("fabric", "device", name="pk_retirements"),
    )
