"""The columns that hold more than plain text, and how to tell that a value can still be read."""

import json
import zlib
from collections.abc import Callable
from typing import Any

Decoder = Callable[[Any], object]
"""Raises one of `GARBLED` for a damaged value."""

GARBLED = (zlib.error, ValueError, TypeError, KeyError)


def _packed(value: bytes) -> bytes:
    return zlib.decompress(value[1:])  # zlib has a checksum


DECODERS: dict[str, Decoder] = {
    "alerts.body": json.loads,
    "alerts.tracking": json.loads,
    "burn_ins.mark": _packed,
    "burn_ins.report": zlib.decompress,
    "checkpoints.data": _packed,
    "devices.data": _packed,
    "events.detail": json.loads,
    "fabrics.data": _packed,
    "fabrics.watching": _packed,
    "job_maps.jobs": json.loads,
    "known_links.condition": json.loads,
    "log.detail": json.loads,
    "maintenance.before": lambda text: text and json.loads(text),  # empty once it has closed
    "maintenance.closing": json.loads,
    "notified.body": json.loads,
    "outages.body": json.loads,
    "outbox.body": json.loads,
    "port_signals.data": _packed,
    "ports.overlap": json.loads,
    "ports.serials": json.loads,
    "seals.content": lambda content: content,  # kept as it is: its hash shows damage
    "seals.request": json.loads,
    "streams.positions": json.loads,
    "summaries.data": _packed,
    "tokens.ingest_grant": json.loads,
    "verifications.result": json.loads,
    "watches.data": _packed,
    "writers.fabrics": json.loads,
}
"""The types of most JSON belong to higher layers, so `cli.stored_types` puts in stricter ones."""
