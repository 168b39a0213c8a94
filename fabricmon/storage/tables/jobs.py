"""The job maps that were posted to the API, so that they outlast a restart and reach every hub."""

from sqlalchemy import Column, Double, Table, Text

from fabricmon.storage.tables import metadata

job_maps = Table(
    "job_maps",
    metadata,
    Column("source", Text, primary_key=True),
    Column("posted_at", Double, nullable=False),
    Column("valid_until", Double, nullable=False),
    Column("jobs", Text, nullable=False),  # a list of `RunningJob`, as JSON
)
