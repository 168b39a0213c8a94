"""Writers, and the positions of agents' streams."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "writers",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("fabrics", sa.Text),
        sa.Column("commits", sa.BigInteger, nullable=False),
        sa.Column("committed_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_writers"),
    )
    op.create_table(
        "streams",
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("positions", sa.Text, nullable=False),
        sa.Column("newest", sa.Double, nullable=False),
        sa.Column("clock_offset", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("fabric", "scope", "host", name="pk_streams"),
    )
