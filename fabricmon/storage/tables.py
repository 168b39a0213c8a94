"""The schema. Times are Unix seconds, and the migrations must give the same tables.

A port's id is unique within its fabric. `part` is a position in the port's `serials`: the module
that was in it at the time. `signal_index` is a counter's priority or queue, and otherwise -1.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

Serial = BigInteger().with_variant(Integer, "sqlite")  # SQLite numbers only an INTEGER key

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "pk": "pk_%(table_name)s",
    }
)

# --- Alerts, and the log of who changed what.

alerts = Table(
    "alerts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("fabric", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("severity", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("device", Text, nullable=False),
    Column("port", Text),
    Column("far_device", Text),
    Column("shared_devices", Text),  # `Tracking.ever_shared`, each name between two newlines
    Column("began_at", Double, nullable=False),
    Column("opened_at", Double, nullable=False),
    Column("resolved_at", Double),
    Column("body", Text, nullable=False),  # an `Alert`, as JSON
    Column("tracking", Text, nullable=False),  # a `Tracking`, as JSON
    Index(None, "opened_at", "id"),
    Index(None, "state", "fabric"),
)

log = Table(
    "log",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False, index=True),
    Column("detail", Text, nullable=False),  # JSON
)

# --- The checkpoints of a fabric. Each `data` is as `storage.packing` packs it.

fabrics = Table(
    "fabrics",
    metadata,
    Column("fabric", Text, primary_key=True),
    Column("heard", Double),  # its newest reading
    Column("kept_since", Double),  # retention has removed what is older
    Column("watching", LargeBinary, nullable=False),  # each port's current watch
    Column("data", LargeBinary, nullable=False),  # what else moves with every reading
)

devices = Table(
    "devices",
    metadata,
    Column("fabric", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),  # the device, with its ports and sources
)

# A counter or gauge on all ports (number 0), then on those that have changed since.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column("fabric", Text, primary_key=True),
    Column("signal", Text, primary_key=True),
    Column("signal_index", Integer, primary_key=True),  # -1 where it has none
    Column("number", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# --- The history that reports are made from.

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

# What was last known of each module in each port.
modules = Table(
    "modules",
    metadata,
    Column("fabric", Text, primary_key=True),
    Column("port_id", Integer, primary_key=True),
    Column("serial", Text, primary_key=True),
    Column("facts", Text, nullable=False),  # JSON: keys of `info`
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

# Traffic, stalls and marks by the minute, for the last week. A row has a byte for each port id.
activity = Table(
    "activity",
    metadata,
    Column("fabric", Text, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("measure", Text, primary_key=True),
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

# --- What on-call has said and done, and what it has been told.

acknowledgements = Table(
    "acknowledgements",
    metadata,
    Column("alert_id", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("actor", Text, nullable=False),
)

# Requests to close an alert by hand.
closures = Table(
    "closures",
    metadata,
    Column("alert_id", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("reason", Text, nullable=False),
)

comments = Table(
    "comments",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("alert_id", Text, nullable=False, index=True),
    Column("time", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("text", Text, nullable=False),
)

# What mutes each alert now, or did when it resolved.
muted_alerts = Table(
    "muted_alerts",
    metadata,
    Column("alert_id", Text, primary_key=True),
    Column("reason", Text, nullable=False),
)

silences = Table(
    "silences",
    metadata,
    Column("id", Text, primary_key=True),
    Column("fabric", Text),
    Column("device", Text),
    Column("port", Text),
    Column("rail", Text),
    Column("kind", Text),
    Column("maintenance", Boolean, nullable=False),
    Column("starts_at", Double, nullable=False),
    Column("ends_at", Double, nullable=False, index=True),
    Column("comment", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("ended_by", Text),
)

# A maintenance window on one fabric, kept by the hub of that fabric.
maintenance = Table(
    "maintenance",
    metadata,
    Column("silence_id", Text, primary_key=True),
    Column("fabric", Text, primary_key=True),
    Column("before", Text, nullable=False),  # a `Baseline`, as JSON
    Column("closing", Text),  # a `PostCheck`, as JSON
)

# A row for each port end under a maintenance window.
planned_downtime = Table(
    "planned_downtime",
    metadata,
    Column("silence_id", Text, primary_key=True),
    Column("fabric", Text, primary_key=True),
    Column("port_id", BigInteger, primary_key=True),
    Column("starts_at", Double, nullable=False),
    Column("ends_at", Double, nullable=False, index=True),
)

# The cabling plan that a maintenance window brings to a fabric.
window_plans = Table(
    "window_plans",
    metadata,
    Column("silence_id", Text, primary_key=True),
    Column("fabric", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("text", Text, nullable=False),  # as it was given
    Column("links", Integer, nullable=False),
    Column("config_digest", Text),  # of the config's plan, when this one took its place
    Column("ended", Text),  # `dropped` by a person, or `replaced` by a change to the config's plan
)

# Devices that were taken out of service for good. A row goes when its device is back.
retirements = Table(
    "retirements",
    metadata,
    Column("fabric", Text, primary_key=True),
    Column("device", Text, primary_key=True),
    Column("retired_at", Double, nullable=False),
    Column("retired_by", Text, nullable=False),
    Column("comment", Text, nullable=False),
    Column("grace_until", Double, nullable=False),  # if it runs after this, it is back in service
)

known_links = Table(
    "known_links",
    metadata,
    Column("id", Text, primary_key=True),
    Column("fabric", Text, nullable=False),
    Column("device", Text, nullable=False),
    Column("port", Text),
    Column("ticket", Text, nullable=False),
    Column("comment", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
    Column("ended_at", Double),
    Column("ended_because", Text),
    Column("condition", Text, nullable=False),  # a `Condition`, as JSON
)

verifications = Table(
    "verifications",
    metadata,
    Column("id", Text, primary_key=True),
    Column("fabric", Text, nullable=False),
    Column("device", Text, nullable=False),
    Column("port", Text, nullable=False),
    Column("duration", Double, nullable=False),
    Column("least_load", Double, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("ended_at", Double, index=True),
    Column("result", Text),  # a `Result`, as JSON
)

# Every notification: waiting, sent, or only noted in shadow mode.
outbox = Table(
    "outbox",
    metadata,
    Column("id", Text, primary_key=True),
    Column("sequence", BigInteger, nullable=False),
    Column("time", Double, nullable=False),
    Column("fabric", Text, nullable=False),
    Column("receiver", Text, nullable=False),
    Column("key", Text, nullable=False, index=True),
    Column("alert_id", Text, index=True),
    Column("budget", Text),  # the budget that it was charged to
    Column("state", Text, nullable=False, index=True),
    Column("attempts", Integer, nullable=False),
    Column("finished_at", Double),
    Column("error", Text),
    Column("body", Text, nullable=False),  # a `Notification`, as JSON
    Index(None, "sequence", "id"),
)

# What each receiver has been told of each open alert or digest.
notified = Table(
    "notified",
    metadata,
    Column("receiver", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("fabric", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("body", Text, nullable=False),  # an `Incident`, as JSON
)

# Tokens for the API. A revoked one keeps its row, as the log still names it.
_NOT_REVOKED = text("revoked_at IS NULL")

tokens = Table(
    "tokens",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("ingest_grant", Text),  # a `Grant`, as JSON; also of a confined token of another role
    Column("created_at", Double, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("expires_at", Double),
    Column("revoked_at", Double),
    Index(None, "name", unique=True, sqlite_where=_NOT_REVOKED, postgresql_where=_NOT_REVOKED),
)

# --- Who writes the history, and how far each agent's readings are in it.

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

# Burn-ins: windows that somebody marked, each with the report that ended it.
burn_ins = Table(
    "burn_ins",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("started_by", Text, nullable=False),
    Column("ended_at", Double),
    Column("ended_by", Text),
    Column("verdict", Text),
    Column("mark", LargeBinary),  # while it runs: each fabric's counters at its start, packed
    Column("report", LargeBinary),  # once it has ended: a `Report` as JSON, through zlib
)

# The job maps that were posted to the API, so that they outlast a restart and reach every hub.
job_maps = Table(
    "job_maps",
    metadata,
    Column("source", Text, primary_key=True),
    Column("posted_at", Double, nullable=False),
    Column("valid_until", Double, nullable=False),
    Column("jobs", Text, nullable=False),  # a list of `JobRun`, as JSON
)

# Each run of a job that a scheduler has listed.
job_runs = Table(
    "job_runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("started_at", Double, primary_key=True),
    Column("running", Boolean, nullable=False),
    # Its end; or while it runs, the time for which its source's last list is trusted.
    Column("until", Double, nullable=False, index=True),
    Column("outcome", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("gpus", Double, nullable=False),
    Column("hosts", Text, nullable=False),  # one to a line
    Index(None, "tenant", "until"),
    Index(None, "source", "running"),
)

# The times for which all of a source's jobs are in `job_runs`.
job_lists = Table(
    "job_lists",
    metadata,
    Column("source", Text, primary_key=True),
    Column("starts_at", Double, primary_key=True),
    Column("ends_at", Double, nullable=False),
)
