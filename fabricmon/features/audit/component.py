"""The component that applies plans and intended settings, and serves audits and burn-ins."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa
from fastapi import APIRouter

from fabricmon.detect.active import Update
from fabricmon.features.audit.live import LiveAudits
from fabricmon.features.audit.routes import audit_routes, burn_in_routes
from fabricmon.features.audit.settings import AuditConfig
from fabricmon.features.audit.site import read_site
from fabricmon.features.oncall.component import OnCall
from fabricmon.fleet.hub.core import Component, Core


class Auditing(Component[AuditConfig]):
    label = "Auditing"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.audits = LiveAudits(core)
        self._checked = self._configured = self.audits.site
        core.engine.on_layout.append(lambda fabric: self.audits.site.apply(fabric))
        core.on_collected.append(lambda readings: self.audits.site.peers.apply(readings))

    def check(self, config: AuditConfig) -> None:
        """Read the site's files, so that a reload with a broken one keeps the old ones."""
        self._checked = read_site(config.topology, config.audit)
        if config is self.config:
            self.audits.site = self._configured = self._checked

    def reconfigure(self, before: AuditConfig) -> None:
        self._configured = self._checked
        self._choose_plans()

    def restore(self, connection: sa.Connection) -> None:
        self._choose_plans()

    def evaluated(self, updates: list[Update]) -> None:
        self._choose_plans()

    def _choose_plans(self) -> None:
        """Put the plans that maintenance windows have brought in place of the config's."""
        oncall, now = self.core.component(OnCall).manager, self.core.clock()
        before, site = self.audits.site, self._configured
        for name, watched in self.core.engine.watched.items():
            configured = self._configured.plan_for(name)
            if brought := oncall.plans.choose(name, configured, oncall.journal, now):
                site = replace(site, plans=site.plans | {name: brought})
            if (brought or configured) is not before.plan_for(name):
                watched.survey_again()
        self.audits.site = site

    def routers(self) -> Sequence[APIRouter]:
        return audit_routes(self.audits), burn_in_routes(self.audits)
