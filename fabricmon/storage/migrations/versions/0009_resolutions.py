"""Requests to close an alert, and a resolution for each alert that has already resolved."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

ROWS_PER_STEP = 500
# The last entry that release 0.1 wrote into the timeline of an alert whose ports had retired.
RETIRED = "Its ports are no longer part of the fabric"


def upgrade() -> None:
    op.create_table(
        "closures",
        sa.Column("alert_id", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("alert_id", name="pk_closures"),
    )
    alerts = sa.table("alerts", sa.column("id"), sa.column("state"), sa.column("body"))
    resolved = sa.select(alerts.c.id, alerts.c.body).where(alerts.c.state == "resolved")
    resolved = resolved.order_by(alerts.c.id).limit(ROWS_PER_STEP)
    update = alerts.update().where(alerts.c.id == sa.bindparam("key"))
    connection, last = op.get_bind(), ""
    while rows := connection.execute(resolved.where(alerts.c.id > last)).all():
        connection.execute(update, [{"key": key, "body": _resolve(body)} for key, body in rows])
        last = rows[-1].id


def _resolve(body: str) -> str:
    alert = json.loads(body)
    if alert["superseded_by"]:
        alert["resolution"] = "superseded"
    elif any(change["text"] == RETIRED for change in alert["timeline"][-1:]):
        alert["resolution"] = "expired"
    else:
        alert["resolution"] = "mended"
    return json.dumps(alert, separators=(",", ":"))
