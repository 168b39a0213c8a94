"""The collectors' health as metrics."""

from collections.abc import Mapping

from prometheus_client import Metric

from fabricmon.collect.health import CollectorHealth
from fabricmon.util.metrics import metric_family

_FAMILIES = (
    ("up", "success", "Whether the collector's latest collection succeeded"),
    ("duration_seconds", "duration", "How long the collector's latest collection took"),
    ("last_success_timestamp_seconds", "last_success", "When the collector last succeeded"),
    ("errors_total", "errors", "Reads that failed within collections"),
    ("failures_total", "failures", "Collections that failed as a whole, or hung"),
)


def collector_metrics(health: Mapping[str, CollectorHealth]) -> list[Metric]:
    families = [
        metric_family(
            f"fabricmon_collector_{suffix}",
            text,
            [({"collector": name}, getattr(each, field) or 0) for name, each in health.items()],
        )
        for suffix, field, text in _FAMILIES
    ]
    targets = [
        ({"collector": name, "target": target}, up)
        for name, each in health.items()
        for target, up in each.targets.items()
    ]
    text = "Whether the device answered in the latest collection"
    return [*families, metric_family("fabricmon_collector_target_up", text, targets)]
