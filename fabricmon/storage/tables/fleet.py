"""Who writes the history, and how far each agent's readings are in it."""

from sqlalchemy import BigInteger, Column, Double, Table, Text

from fabricmon.storage.tables import metadata

writers = Table(
    "writers",
    metadata,
    Column("id", Text, primary_key=True),  # new at each start
    Column("fabrics", Text),  # that it alone may write: a JSON list, empty for all. Else null
    Column("commits", BigInteger, nullable=False),
    Column("committed_at", Double, nullable=False),  # by its own clock
)

streams = Table(
    "streams",
    metadata,
    Column("fabric", Text, primary_key=True),
    Column("scope", Text, primary_key=True),
    Column("host", Text, primary_key=True),
    Column("positions", Text, nullable=False),  # JSON: each spool's last record in the history
    Column("newest", Double, nullable=False),  # the time of its latest reading
    Column("clock_offset", Double, nullable=False),  # what is added to its agent's times
)

# The latest record that a writer made of a fabric while it could not commit.
outages = Table(
    "outages",
    metadata,
    Column("writer", Text, primary_key=True),
    Column("fabric", Text, primary_key=True),
    Column("number", BigInteger, nullable=False),
    Column("body", Text),  # an `OutageRecord`, as JSON. Null once its content is in the history
)
