"""Posted job maps."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "job_maps",
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("posted_at", sa.Double, nullable=False),
        sa.Column("valid_until", sa.Double, nullable=False),
        sa.Column("jobs", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("source", name="pk_job_maps"),
    )
