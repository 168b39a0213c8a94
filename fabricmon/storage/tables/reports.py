"""The history that reports are made from. A port's id is unique within its fabric.

`part` is a position in the port's `serials`: the module that was in it at the time.
`signal_index` is a counter's priority or queue, and otherwise -1.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)

from fabricmon.storage.tables import Serial, metadata

# Every port that there has ever been, as it was last known.
ports = Table(
    "ports",
    metadata,
    Column("fabric", Text, primary_key=True),
    Column("port_id", Integer, primary_key=True),
    Column("device", Text, nullable=False),
    Column("port", Text, nullable=False),
    Column("on_host", Boolean, nullable=False),
    Column("is_cable", Boolean, nullable=False),
    Column("observed", Boolean, nullable=False),  # else only its neighbour speaks of it
    Column("peer_id", Integer),
    Column("rail", Text),
    Column("description", Text),
    Column("speed_bps", Double),
    Column("wait_tick_bits", Double, nullable=False),
    Column("state", Text),
    Column("serials", Text),  # JSON: each module that has been in it
    Column("first_seen", Double),
    Column("retired_at", Double),
    Column("merged_into", Integer),
    Column("overlap", Text),  # JSON: the signals and the time that the surviving port counted too
    sqlite_with_rowid=False,
)

# Which ports have a counter, so that zero can be told from absent.
port_signals = Table(
    "port_signals",
    metadata,
    Column("fabric", Text, primary_key=True),
    Column("signal", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# Of error counters. The signal `resets` counts the readings that found a counter cleared.
# Each increase is here three times: in its minute, its hour and its day.
increases = Table(
    "increases",
    metadata,
    Column("fabric", Text, primary_key=True),
    Column("span", Integer, primary_key=True),  # seconds
    Column("start", BigInteger, primary_key=True),
    Column("port_id", Integer, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("signal", Text, primary_key=True),
    Column("signal_index", Integer, primary_key=True),
    Column("amount", BigInteger, nullable=False),
    Column("across_gap", BigInteger, nullable=False),  # of the amount
    # The first and last reading that showed an increase. They place a minute that a window cuts.
    Column("first_at", Double, nullable=False),
    Column("last_at", Double, nullable=False),
    sqlite_with_rowid=False,
)

# Of what moves on healthy ports too, for an hour or a day. A row holds a block of ports.
summaries = Table(
    "summaries",
    metadata,
    Column("fabric", Text, primary_key=True),
    Column("span", Integer, primary_key=True),
    Column("signal", Text, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("signal_index", Integer, primary_key=True),
    Column("block", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("fabric", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("port_id", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("excused", Boolean, nullable=False),  # a drop that a shutdown or a restart explains
    Column("detail", Text, nullable=False),  # JSON
    Index(None, "fabric", "kind", "time"),
)

# While a port was `down`, `shut` or `unused`, or the counter of this name stood at its ceiling.
# `history.intervals` has further kinds.
port_intervals = Table(
    "spells",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("fabric", Text, nullable=False),
    Column("port_id", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("starts_at", Double, nullable=False),
    Column("ends_at", Double),
    Index(None, "fabric", "ends_at"),
    Index(
        "ix_spells_open",
        "fabric",
        "port_id",
        sqlite_where=text("ends_at IS NULL"),
        postgresql_where=text("ends_at IS NULL"),
    ),
)

# Watches that have ended. A row holds those of many ports, which all lie within its times.
watches = Table(
    "watches",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("fabric", Text, nullable=False),
    Column("starts_at", Double, nullable=False),
    Column("ends_at", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index(None, "fabric", "ends_at"),
)

# A sealed report (number 0) and its amendments. The database refuses to change a row.
seals = Table(
    "seals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("sealed_at", Double, nullable=False),
    Column("sealed_by", Text, nullable=False),
    Column("request", Text, nullable=False),  # JSON
    Column("rows", Integer, nullable=False),
    Column("rows_sha256", Text, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("content", LargeBinary, nullable=False),  # gzip
)
