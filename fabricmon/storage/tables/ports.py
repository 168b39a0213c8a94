"""The checkpoints of a fabric. Each `data` is as `storage.packing` packs it."""

from sqlalchemy import Column, Double, Integer, LargeBinary, Table, Text

from fabricmon.storage.tables import metadata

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
