"""Outage records."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "outages",
        sa.Column("writer", sa.Text, nullable=False),
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("body", sa.Text),
        sa.PrimaryKeyConstraint("writer", "fabric", name="pk_outages"),
    )
