"""The times for which jobs are known, and the facts of each module."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "job_lists",
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("starts_at", sa.Double, nullable=False),
        sa.Column("ends_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("source", "starts_at", name="pk_job_lists"),
    )
    op.create_table(
        "modules",
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("port_id", sa.Integer, nullable=False),
        sa.Column("serial", sa.Text, nullable=False),
        sa.Column("facts", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("fabric", "port_id", "serial", name="pk_modules"),
    )
