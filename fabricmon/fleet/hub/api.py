"""The hub's HTTP server, with authentication and the routes for probes and tokens."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Literal, TypeVar

import sqlalchemy as sa
from fastapi import APIRouter, FastAPI, HTTPException
from pydantic import BaseModel

from fabricmon.fleet.hub.core import Component, Core
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.model.errors import InputError
from fabricmon.storage.database import transact
from fabricmon.util.addresses import split_address
from fabricmon.util.tasks import in_thread, run_until_one_ends
from fabricmon.web import owner, server
from fabricmon.web.access import Public
from fabricmon.web.app import build_app
from fabricmon.web.authentication import Authenticator
from fabricmon.web.token_routes import token_routes

log = logging.getLogger(__name__)

T = TypeVar("T")


class Healthy(BaseModel):
    status: Literal["ok"] = "ok"


class Api(Component[HubConfig]):
    label = "Api"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.auth = Authenticator(
            core.config.api, core.config.listen, self._query_at_once, core.clock
        )
        self.certificate: server.Certificate | None = None

    def routers(self) -> Sequence[APIRouter]:
        core, probes = self.core, APIRouter(tags=["health"])

        @probes.get("/healthz", summary="200 while the daemon runs")
        async def healthz(_: Public) -> Healthy:
            return Healthy()

        @probes.get("/readyz", summary="200 once the first collection has ended")
        async def readyz(_: Public) -> Healthy:
            if core.ready:
                return Healthy()
            why = "the first collection has not ended" if core.active else "this hub is not active"
            raise HTTPException(503, why)

        return [probes, token_routes(self.auth, core.query, core.clock)]

    def restore(self, connection: sa.Connection) -> None:
        self.auth.load(connection)

    def check(self, config: HubConfig) -> None:
        if config.api.tls:
            server.tls_context(config.api.tls)

    def reconfigure(self, before: HubConfig) -> None:
        settings = self.core.config.api
        self.auth.configure(settings)
        if self.certificate and settings.tls:
            try:
                self.certificate.replace(settings.tls)
            except InputError as error:  # the files changed again after `check`
                log.error("Keeping the old certificate: %s", error)
        elif self.certificate or settings.tls:
            log.warning("Turning `api.tls` on or off takes a restart")

    async def _query_at_once(self, work: Callable[[sa.Connection], T]) -> T:
        """Run a query outside the API's queue, so that a revocation never waits."""
        return await in_thread(lambda: transact(self.core.database, work))


def make_app(core: Core) -> FastAPI:
    routers = [router for component in core.components for router in component.routers()]
    return build_app(routers, core.component(Api).auth)


class Server:
    def __init__(self, core: Core) -> None:
        """Bind at once, so that a port in use stops the daemon before it does anything."""
        self._api, config = core.component(Api), core.config
        auth, tls = self._api.auth, config.api.tls
        with core.database.connect() as connection:
            auth.load(connection)
        auth.check_exposure()
        self._api.certificate = server.Certificate(tls) if tls else None
        self._app, self._data_dir = make_app(core), config.data_dir
        self._sockets = server.bind(config.listen)
        address, port = self._sockets[0].getsockname()[:2]
        host = split_address(config.listen)[0] or address
        self.url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        may_write = auth.anonymous.may("auditor") and not auth.is_demo
        if may_write or (not auth.on_loopback and auth.anonymous.role != "none"):
            log.warning("Anyone who reaches %s has the role %s", self.url, auth.anonymous.role)
        if not auth.on_loopback and auth.has_tokens and not tls:
            log.warning("Tokens cross the network unencrypted, unless `api.tls` or a proxy is set")

    async def serve(self) -> None:
        """Serve until cancelled."""
        api = self._api
        with ExitStack() as stack:
            self._publish_owner_token(stack)
            serving = server.serve(self._app, self._sockets, api.certificate)
            await run_until_one_ends(serving, api.auth.refresh_forever())

    def _publish_owner_token(self, stack: ExitStack) -> None:
        """Write the owner's token. A full disk must not keep the daemon from watching."""
        auth, folder = self._api.auth, self._data_dir
        publishing = owner.publish_token(auth.owner_token, folder, self._sockets)
        try:
            auth.owner_file = stack.enter_context(publishing)
        except OSError as error:
            log.warning("Cannot write the owner's token to %s: %s", folder, error.strerror)
            return
        if not auth.anonymous.may("admin"):
            log.info("For a link that signs you in, run: fabricmon sign-in --url %s", self.url)
