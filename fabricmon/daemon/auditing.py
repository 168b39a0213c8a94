"""Hold the fabrics to their plans and intended settings, and serve audits and burn-ins."""

from collections.abc import Sequence

from fastapi import APIRouter

from fabricmon.audit.live import LiveAudits
from fabricmon.audit.site import read_site
from fabricmon.config.daemon import Config
from fabricmon.daemon.core import Core, Part
from fabricmon.daemon.reporting import Reporting
from fabricmon.serve.routes.audits import audit_routes, burn_in_routes


class Auditing(Part):
    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.audits = LiveAudits(core.engine, core, core.clock, self._store_all)
        self._checked = self.audits.site
        core.engine.on_layout.append(lambda fabric: self.audits.site.apply(fabric))

    def check(self, config: Config) -> None:
        """The files are read here, so that a reload with a broken one keeps the old ones."""
        self._checked = read_site(config.topology, config.audit)
        if config is self.core.config:
            self.audits.site = self._checked

    def reconfigure(self, before: Config) -> None:
        self.audits.site = self._checked

    def routers(self) -> Sequence[APIRouter]:
        def active() -> bool:
            return self.core.active

        return audit_routes(self.audits, active), burn_in_routes(self.audits, active)

    async def _store_all(self) -> None:
        await self.core.part(Reporting).refresh(["congestion", "optics"])
