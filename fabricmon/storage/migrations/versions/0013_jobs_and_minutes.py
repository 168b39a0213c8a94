"""Past jobs; and traffic, stalls and marks by the minute."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "activity",
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("start", sa.BigInteger, nullable=False),
        sa.Column("measure", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("fabric", "start", "measure", name="pk_activity"),
    )
    op.create_table(
        "job_runs",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("running", sa.Boolean, nullable=False),
        sa.Column("until", sa.Double, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("gpus", sa.Double, nullable=False),
        sa.Column("hosts", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", "source", "started_at", name="pk_job_runs"),
    )
    op.create_index("ix_job_runs_until", "job_runs", ["until"])
    op.create_index("ix_job_runs_tenant_until", "job_runs", ["tenant", "until"])
    op.create_index("ix_job_runs_source_running", "job_runs", ["source", "running"])
