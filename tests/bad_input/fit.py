"""What a parser lets through must be fit for the rules, the table and JSON."""

import json

import msgspec

from fabricmon.detect.alert import alert_json
from fabricmon.detect.engine import Engine
from fabricmon.features.doctor.inspect.port_table import table_lines
from fabricmon.model.reading import Reading

NOW = 1_767_225_600.0


def use(readings, show=True):
    """Collectors hand readings straight on, so theirs must be valid as they are."""
    engine = Engine()
    for reading in readings:
        engine.ingest([msgspec.json.decode(msgspec.json.encode(reading), type=Reading)])
    engine.evaluate(max((reading.time for reading in readings), default=0))
    assert not engine.rule_failures
    json.dumps([alert_json(alert) for alert in engine.firing], allow_nan=False)
    if show:
        json.dumps(msgspec.to_builtins(readings), allow_nan=False)
        assert all(str(line).isprintable() for line in table_lines(readings))
    return readings


def use_port(port, **fields):
    reading = Reading(v=1, time=NOW, source="s", device="d", kind="host", ports=[port], **fields)
    return use([reading])


def text_of(path):
    return path.read_bytes().decode(errors="replace")
