"""The metrics that the daemon gives about itself."""

import asyncio
from collections.abc import Iterator, Mapping
from importlib.metadata import version

from prometheus_client import PROCESS_COLLECTOR

from fabricmon.detect.engine import Engine
from fabricmon.detect.registry import RULES
from fabricmon.fabric.table import NEVER
from fabricmon.features.metrics.text_format import Family, Sample
from fabricmon.fleet.hub.core import Core
from fabricmon.util.metrics import render

BUILD = Family(
    "fabricmon_build_info",
    "The daemon's version, and where people reach it; always 1",
    ("version", "external_url"),
)
ACTIVE = Family("fabricmon_active", "1 on the hub that does the work; 0 on a standby")
READY = Family("fabricmon_ready", "Whether the first collection has ended")
PUSHING = Family(
    "fabricmon_pushes_to_alertmanager",
    "1 if the daemon pushes to Alertmanager or is in shadow mode, which turns the fault rules off",
)
LAST_EVALUATION = Family(
    "fabricmon_last_evaluation_timestamp_seconds", "When the rules last ran; 0 before they first do"
)
EVALUATION = Family("fabricmon_evaluation_cpu_seconds", "CPU time of the rules' latest run")
TASKS = Family("fabricmon_tasks", "Tasks on the daemon's event loop; a steady rise is a leak")
RULE_FAILURES = Family("fabricmon_rule_failures_total", "Runs of a rule that crashed", ("rule",))
STORE_UP = Family("fabricmon_store_up", "Whether the latest commit to the history worked")
STORE_FAILURES = Family("fabricmon_store_failures_total", "Commits to the history that failed")
REFUSED = Family(
    "fabricmon_refused_total",
    "Values, ports, claims and readings that were dropped as unusable, forbidden or past a limit",
    ("fabric", "reason"),
)
FAMILIES = (
    *(BUILD, ACTIVE, READY, PUSHING, LAST_EVALUATION, EVALUATION, TASKS, RULE_FAILURES),
    *(STORE_UP, STORE_FAILURES, REFUSED),
)

_VERSION = version("fabricmon")
_REASONS = ("bad_value", "confined_claim", "duplicate_name", "too_many_ports", "too_many_sources")


def render_liveness(core: Core) -> bytes:
    """Render whether the hub is at work, which every scraper needs to trust the rest."""
    now = core.engine.now
    values = {
        ACTIVE: core.active,
        READY: core.ready,
        LAST_EVALUATION: float(now) if now > NEVER else 0,
    }
    return b"".join(family.text([((), value)]) for family, value in values.items())


def render_self(core: Core, external_url: str, pushing: bool) -> Iterator[bytes]:
    engine, store = core.engine, core.store
    plain: Mapping[Family, float] = {
        PUSHING: pushing,
        EVALUATION: core.evaluation_seconds,
        TASKS: len(asyncio.all_tasks()),
        STORE_UP: store.error is None,
        STORE_FAILURES: store.failures,
    }
    yield BUILD.text([((_VERSION, external_url), 1)])
    yield b"".join(family.text([((), value)]) for family, value in plain.items())
    yield RULE_FAILURES.text(((r.name,), engine.rule_failures.get(r.name, 0)) for r in RULES)
    yield REFUSED.text(_refused(engine) if core.active else ())
    yield render(PROCESS_COLLECTOR.collect())


def _refused(engine: Engine) -> Iterator[Sample]:
    yield ("", "too_many_fabrics"), engine.refused_readings
    for fabric in engine.fabrics:
        for reason, count in (dict.fromkeys(_REASONS, 0) | fabric.refused).items():
            yield (fabric.name, reason), int(count)
