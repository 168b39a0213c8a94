"""Put `/metrics` together from the components, the daemon itself, the alerts and the fabrics."""

from collections.abc import Iterator, Sequence
from typing import Any

from fastapi import APIRouter
from prometheus_client import Metric

from fabricmon.features.metrics.alert_series import render_alerts
from fabricmon.features.metrics.exposition import Exposition
from fabricmon.features.metrics.routes import metrics_router
from fabricmon.features.metrics.self_metrics import render_self
from fabricmon.features.metrics.settings import MetricsConfig
from fabricmon.features.metrics.switch_series import render_switches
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
        pushing = bool(config.notify.alertmanager) or config.notify.shadow
        yield from render_self(core, Site.of(config).url, pushing)
        # A standby leaves the fabrics out, so that scraping both hubs counts no port twice.
        if core.active:
            yield from render_alerts(list(engine.watched), engine.firing, oncall.muted_by)
            yield from render_switches(list(engine.watched.values()), core.clock())
            yield from self._exposition.render(engine, config.metrics, core.clock())

    def _metrics_of(self, component: Component[Any]) -> list[Metric]:
        with self.core.guard(component.label, "metrics"):
            return component.metrics()
        return []
