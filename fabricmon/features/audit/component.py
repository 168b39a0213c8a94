"""The component that applies plans and intended settings, and serves audits and burn-ins."""

from collections.abc import Sequence

from fastapi import APIRouter

from fabricmon.features.audit.live import LiveAudits
from fabricmon.features.audit.routes import audit_routes, burn_in_routes
from fabricmon.features.audit.settings import AuditConfig
from fabricmon.features.audit.site import read_site
from fabricmon.fleet.hub.core import Component, Core


class Auditing(Component[AuditConfig]):
    label = "Auditing"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.audits = LiveAudits(core)
        self._checked = self.audits.site
        core.engine.on_layout.append(lambda fabric: self.audits.site.apply(fabric))

    def check(self, config: AuditConfig) -> None:
        """Read the site's files, so that a reload with a broken one keeps the old ones."""
        self._checked = read_site(config.topology, config.audit)
        if config is self.config:
            self.audits.site = self._checked

    def reconfigure(self, before: AuditConfig) -> None:
        self.audits.site = self._checked

    def routers(self) -> Sequence[APIRouter]:
        return audit_routes(self.audits), burn_in_routes(self.audits)
