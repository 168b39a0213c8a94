"""The state of each fabric."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "fabrics",
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("heard", sa.Double),
        sa.Column("kept_since", sa.Double),
        sa.Column("watching", sa.LargeBinary, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("fabric", name="pk_fabrics"),
    )
    op.create_table(
        "devices",
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("fabric", "key", name="pk_devices"),
    )
    op.create_table(
        "checkpoints",
        sa.Column("fabric", sa.Text, nullable=False),
        sa.Column("signal", sa.Text, nullable=False),
        sa.Column("signal_index", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint(
            "fabric", "signal", "signal_index", "number", name="pk_checkpoints"
        ),
    )
