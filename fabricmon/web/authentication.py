"""Identify the caller of a request, and check its role. This works while the database is down."""

import asyncio
import contextlib
import ipaddress
import socket
from collections.abc import Callable
from urllib.parse import urlsplit

import sqlalchemy as sa
from fastapi import HTTPException, Request

from fabricmon.model.errors import InputError
from fabricmon.util.addresses import split_address
from fabricmon.web import owner
from fabricmon.web.access import Caller, RequiredRole
from fabricmon.web.node_tokens import NodeTokens, RejectedError, ReviewError
from fabricmon.web.params import RunQuery
from fabricmon.web.settings import ANONYMOUS, ApiSettings, digest
from fabricmon.web.tokens import KnownToken, load_tokens, random_token

REFRESH_SECONDS = 2.0  # the longest that a token lasts after it was revoked elsewhere
REFRESH_PAUSE = 0.1  # between two reads, however many unknown tokens arrive
REFRESH_WAIT = 2.0
NOBODY = Caller(ANONYMOUS, "none")
OWNER = Caller("local:owner", "admin")  # the colon keeps it apart from any token's name


class Authenticator:
    def __init__(
        self, settings: ApiSettings, listen: str, query: RunQuery, clock: Callable[[], float]
    ) -> None:
        self.listen = listen
        self.on_loopback = _is_loopback(split_address(listen)[0])
        self.is_demo = False
        self.owner_token = random_token()
        self.owner_file: str | None = None  # as the header names it
        self._owner = {digest(self.owner_token): KnownToken(OWNER)}
        self._query, self._clock = query, clock
        self._stored: dict[str, KnownToken] | None = None  # None until the database has been read
        self._reading: asyncio.Task[None] | None = None
        self._refreshing = asyncio.Lock()
        self._reads = 0
        # The revoked and expired tokens that callers still use: why, and when each last did.
        self.lapsed: dict[KnownToken, tuple[str, float]] = {}
        self._nodes: NodeTokens | None = None
        self.configure(settings)

    def configure(self, settings: ApiSettings) -> None:
        self.settings = settings
        self._configured = {
            token.digest: KnownToken(Caller(token.name, token.role, token.grant))
            for token in settings.tokens
        }
        if settings.kubernetes != (self._nodes and self._nodes.settings):
            cluster = settings.kubernetes
            self._nodes = NodeTokens(cluster, self._clock) if cluster else None
        names = ("localhost", socket.gethostname(), *settings.hosts)
        self._names = {name.lower().rstrip(".") for name in names}

    @property
    def has_tokens(self) -> bool:
        """Whether any token exists. Revoked ones count, or revoking the last would open the API."""
        return bool(self._configured or self._stored or self._nodes)

    @property
    def anonymous(self) -> Caller:
        is_open = self.on_loopback and self._stored is not None and not self.has_tokens
        role = "admin" if self.is_demo else "viewer"
        return Caller(ANONYMOUS, self.settings.anonymous or (role if is_open else "none"))

    def check_exposure(self) -> None:
        if not (self.on_loopback or self.has_tokens or self.settings.anonymous):
            raise InputError(
                f"refusing to listen on {self.listen} with no tokens: make one with `fabricmon "
                "token create NAME --role admin`, or set api.tokens, or set api.anonymous to "
                "the role that anyone may have"
            )

    def load(self, connection: sa.Connection) -> None:
        self._stored = load_tokens(connection, self._stored or {})

    async def refresh(self) -> None:
        """Load all changes to tokens made before this call, if the database answers in time."""
        seen = self._reads
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(REFRESH_WAIT), self._refreshing:
                if self._reads == seen:  # else one has begun and ended meanwhile
                    if self._reading:  # so that a hung database holds only one thread
                        await asyncio.shield(self._reading)
                    self._reads += 1
                    loaded = asyncio.Event()
                    self._reading = asyncio.create_task(self._read(loaded))
                    await loaded.wait()

    async def _read(self, loaded: asyncio.Event) -> None:
        try:
            with contextlib.suppress(sa.exc.SQLAlchemyError):
                await self._query(self.load)
        finally:
            loaded.set()
        await asyncio.sleep(REFRESH_PAUSE)

    async def refresh_forever(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            await self.refresh()

    async def admit(self, request: Request, need: RequiredRole) -> Caller:
        if need == "public" or (need == "scraper" and self.settings.metrics == "open"):
            return NOBODY
        role = "viewer" if need == "scraper" else need
        if caller := await self._token_caller(request):
            if not caller.may(role):
                has = f"the token {caller.name} has the role {caller.role}"
                raise HTTPException(403, f"this needs the role {role}, and {has}")
            return caller
        caller = self.anonymous
        if not caller.may(role):
            raise _unauthorized(f"this needs a token with the role {role}", self._hint(request))
        self._refuse_cross_site(request)
        return caller

    async def _token_caller(self, request: Request) -> Caller | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":  # a proxy in front may have a login of its own
            return None
        hashed = digest(token.strip())
        if self._lookup(hashed) is None:
            if node := await self._node(token.strip()):
                return node
            await self.refresh()  # it may have been made a moment ago
        key = self._lookup(hashed)
        if key is None:
            if not self.has_tokens:
                return None
            raise _unauthorized("this token is not known")
        now = self._clock()
        if key.revoked or (key.expires_at is not None and key.expires_at <= now):
            why = "has been revoked" if key.revoked else "has expired"
            self.lapsed[key] = why, now
            raise _unauthorized(f"this token {why}")
        return key.caller

    async def _node(self, token: str) -> Caller | None:
        try:
            return await self._nodes.identify(token) if self._nodes else None
        except RejectedError as error:
            raise _unauthorized(str(error)) from None
        except ReviewError as error:
            raise HTTPException(503, str(error), {"Retry-After": "5"}) from None

    def _lookup(self, hashed: str) -> KnownToken | None:
        sources = (self._owner, self._configured, self._stored or {})
        return next((keys[hashed] for keys in sources if hashed in keys), None)

    def _hint(self, request: Request) -> dict[str, str]:
        """Return the header that tells a caller on this machine where the owner's token is."""
        client, server = request.scope.get("client"), request.scope.get("server")
        if self.owner_file and client and server and owner.is_same_machine(client[0], server[0]):
            return {owner.HEADER: self.owner_file}
        return {}

    def _refuse_cross_site(self, request: Request) -> None:
        """Refuse a request with no token that another site has made a browser send."""
        headers = request.headers
        host = headers.get("host", "localhost").lower()
        # A site can point its own name at this address, and then counts as the same origin.
        if (self.on_loopback or self.settings.hosts) and not self._is_own(_hostname(f"//{host}")):
            raise HTTPException(403, "Host: with no token, use an address or a name in api.hosts")
        if (origin := headers.get("origin")) is not None:
            proxied = _hostname(origin) in map(str.lower, self.settings.hosts)
            if origin.lower().partition("://")[2] != host and not proxied:
                raise HTTPException(403, "Origin: another site's page needs a token")
        followed_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not followed_link:
            raise HTTPException(403, "Sec-Fetch-Site: another site's page needs a token")

    def _is_own(self, name: str) -> bool:
        return name in self._names or name.endswith(".localhost") or _address(name) is not None


def _unauthorized(why: str, headers: dict[str, str] | None = None) -> HTTPException:
    challenge = {"WWW-Authenticate": 'Bearer realm="fabricmon"'}
    return HTTPException(401, why, challenge | (headers or {}))


def _hostname(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"
