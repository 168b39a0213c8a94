"""The HTTP server, who may use it, and the routes for health and tokens."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeVar

import sqlalchemy as sa
from fastapi import APIRouter, FastAPI

from fabricmon.fleet.hub.core import Component, Core
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.model.errors import InputError
from fabricmon.storage.database import transact
from fabricmon.util.addresses import split_address
from fabricmon.util.threads import in_thread
from fabricmon.web import owner, server
from fabricmon.web.app import build_app
from fabricmon.web.gate import Gate
from fabricmon.web.health_routes import health_routes
from fabricmon.web.token_routes import token_routes

log = logging.getLogger(__name__)

T = TypeVar("T")


class Api(Component[HubConfig]):
    label = "Api"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.gate = Gate(core.config.api, core.config.listen, self._query_at_once, core.clock)
        self.certificate: server.Certificate | None = None

    def routers(self) -> Sequence[APIRouter]:
        core = self.core
        return [
            health_routes(self._why_not_ready),
            token_routes(self.gate, core.query, core.clock),
        ]

    def restore(self, connection: sa.Connection) -> None:
        self.gate.load(connection)

    def check(self, config: HubConfig) -> None:
        if config.api.tls:
            server.tls_context(config.api.tls)

    def reconfigure(self, before: HubConfig) -> None:
        settings = self.core.config.api
        self.gate.configure(settings)
        if self.certificate and settings.tls:
            try:
                self.certificate.replace(settings.tls)
            except InputError as error:  # the files changed again after `check`
                log.error("Keeping the old certificate: %s", error)
        elif self.certificate or settings.tls:
            log.warning("Turning `api.tls` on or off takes a restart")

    def _why_not_ready(self) -> str | None:
        if self.core.ready:
            return None
        return (
            "the first collection has not ended" if self.core.active else "this hub is not active"
        )

    async def _query_at_once(self, work: Callable[[sa.Connection], T]) -> T:
        """A revocation must not queue behind long reports."""
        return await in_thread(lambda: transact(self.core.database, work))


def make_app(core: Core) -> FastAPI:
    routers = [router for part in core.components for router in part.routers()]
    return build_app(routers, core.component(Api).gate)


class Server:
    def __init__(self, core: Core) -> None:
        """Binds at once, so that a port in use stops the daemon before it does anything."""
        self._api, config = core.component(Api), core.config
        gate, tls = self._api.gate, config.api.tls
        with core.database.connect() as connection:
            gate.load(connection)
        gate.check_exposure()
        self._api.certificate = server.Certificate(tls) if tls else None
        self._app, self._data_dir = make_app(core), config.data_dir
        self._sockets = server.bind(config.listen)
        address, port = self._sockets[0].getsockname()[:2]
        host = split_address(config.listen)[0] or address
        self.url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        may_write = gate.anonymous.may("auditor") and not gate.is_demo
        if may_write or (not gate.on_loopback and gate.anonymous.role != "none"):
            log.warning("Anyone who reaches %s has the role %s", self.url, gate.anonymous.role)
        if not gate.on_loopback and gate.has_tokens and not tls:
            log.warning("Tokens cross the network unencrypted, unless `api.tls` or a proxy is set")

    async def serve(self) -> None:
        """Until cancelled."""
        refreshing = asyncio.create_task(self._api.gate.keep_fresh())
        try:
            with ExitStack() as stack:
                self._publish_owner_token(stack)
                await server.serve(self._app, self._sockets, self._api.certificate)
        finally:
            refreshing.cancel()

    def _publish_owner_token(self, stack: ExitStack) -> None:
        """Write the owner's token. A full disk must not keep the daemon from watching."""
        gate, folder = self._api.gate, self._data_dir
        publishing = owner.publish_token(gate.owner_token, folder, self._sockets)
        try:
            gate.owner_file = stack.enter_context(publishing)
        except OSError as error:
            log.warning("Cannot write the owner's token to %s: %s", folder, error.strerror)
            return
        if not gate.anonymous.may("admin"):
            log.info("For a link that signs you in, run: fabricmon sign-in --url %s", self.url)
