"""Put `/metrics` together from the components, the daemon itself, the alerts and the fabrics."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from fastapi import APIRouter
from prometheus_client import Metric

from fabricmon.detect.alert import Alert
from fabricmon.features.metrics.alert_series import render_alerts
from fabricmon.features.metrics.exposition import Exposition
from fabricmon.features.metrics.routes import metrics_router
from fabricmon.features.metrics.self_metrics import render_liveness, render_self
from fabricmon.features.metrics.settings import MetricsConfig
from fabricmon.features.metrics.switch_series import render_switches
from fabricmon.features.notify.messages import Site
from fabricmon.features.oncall.component import OnCall
from fabricmon.fleet.hub.core import Component, Core
from fabricmon.storage.confinement import UNCONFINED, Confinement
from fabricmon.storage.jobs import filter_runs
from fabricmon.util.metrics import render
from fabricmon.web.tenant_alerts import for_tenant


class Exporting(Component[MetricsConfig]):
    label = "Exporting"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._exposition = Exposition()

    def routers(self) -> Sequence[APIRouter]:
        return [metrics_router(self._scrape)]

    async def _scrape(self, within: Confinement) -> Iterator[bytes]:
        if not within.tenants:
            return self.render(within)
        core, now = self.core, self.core.clock()
        firing = [each for each in core.engine.firing if within.has_fabric(each.fabric)]
        window = min((each.began_at for each in firing), default=now), None
        own = await core.query(lambda db: filter_runs(db, (), (), window, within, now))
        alerts = [for_tenant(each, own, now) for each in firing if own.touched_by(each)]
        return self._render_for_tenant(within, alerts)

    def _render_for_tenant(self, within: Confinement, alerts: list[Alert]) -> Iterator[bytes]:
        yield self._render_components(within)
        yield render_liveness(self.core)
        if self.core.active:
            yield from render_alerts([], alerts, lambda alert_id: None)

    def render(self, within: Confinement = UNCONFINED) -> Iterator[bytes]:
        core, config, engine = self.core, self.config, self.core.engine
        oncall = core.component(OnCall)
        yield self._render_components(within)
        yield render_liveness(core)
        if not within:
            pushing = bool(config.notify.alertmanager) or config.notify.shadow
            yield from render_self(core, Site.of(config).url, pushing)
        # A standby leaves the fabrics out, so that scraping both hubs counts no port twice.
        if core.active:
            watched = within.of_fabrics(engine.watched)
            firing = [alert for alert in engine.firing if alert.fabric in watched]
            yield from render_alerts(list(watched), firing, oncall.muted_by)
            yield from render_switches(list(watched.values()), core.clock())
            yield from self._exposition.render(engine, config.metrics, core.clock(), within)

    def _render_components(self, within: Confinement) -> bytes:
        families = [family for each in self.core.components for family in self._metrics_of(each)]
        return render(_confined(each, within) if within else each for each in families)

    def _metrics_of(self, component: Component[Any]) -> list[Metric]:
        with self.core.guard(component.label, "metrics"):
            return component.metrics()
        return []


def _confined(family: Metric, within: Confinement) -> Metric:
    """Keep only the series whose labels show that they lie within the confinement."""
    kept = copy.copy(family)
    kept.samples = [
        sample
        for sample in family.samples
        if sample.labels.get("fabric") and within.has_fabric(sample.labels["fabric"])
        if within.has_tenant(sample.labels.get("tenant", ""))
    ]
    return kept
