"""`/metrics`: the daemon's own health, what each part has to say, and the fabrics."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any

from fastapi import APIRouter
from prometheus_client import Metric

from fabricmon.features.metrics.alerts import render_alerts
from fabricmon.features.metrics.exposition import Exposition
from fabricmon.features.metrics.health import Status, render_health
from fabricmon.features.metrics.routes import metrics_router
from fabricmon.features.metrics.settings import MetricsConfig
from fabricmon.features.notify.messages import Site
from fabricmon.features.oncall.component import OnCall
from fabricmon.fleet.hub.core import Component, Core
from fabricmon.util.metrics import render


class Exporting(Component[MetricsConfig]):
    label = "Exporting"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._exposition = Exposition()

    def routers(self) -> Sequence[APIRouter]:
        return [metrics_router(self.render)]

    def render(self) -> Iterator[bytes]:
        core, config, engine = self.core, self.config, self.core.engine
        oncall = core.component(OnCall)
        yield render(family for each in core.components for family in self._metrics_of(each))
        status = Status(
            external_url=Site.of(config).url,
            active=core.active,
            ready=core.ready,
            pushing=bool(config.notify.alertmanager) or config.notify.shadow,
            evaluation_seconds=core.evaluation_seconds,
            tasks=len(asyncio.all_tasks()),
        )
        yield from render_health(status, engine, core.store)
        # A standby says nothing of the fabrics, so that scraping both hubs takes no port twice.
        if status.active:
            yield from render_alerts(list(engine.watched), engine.firing, oncall.muted_by)
            yield from self._exposition.render(engine, config.metrics, core.clock())

    def _metrics_of(self, part: Component[Any]) -> list[Metric]:
        with self.core.guard(part.label, "metrics"):
            return part.metrics()
        return []
