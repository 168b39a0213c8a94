"""Recognise agents by their Kubernetes service account tokens, each of which names one node.

The kubelet gives a pod a token that is bound to it. The API server's TokenReview says whether the
token is good, whose it is, and on which node the pod runs.
"""

import asyncio
import base64
import logging
from collections.abc import Callable
from dataclasses import dataclass

import httpx
import msgspec
from msgspec import Struct, field

from fabricmon.util.errors import RunError
from fabricmon.util.selector import Selector, escape
from fabricmon.web.access import Caller
from fabricmon.web.kubernetes import api_client
from fabricmon.web.settings import Grant, NodeTokenSettings, digest

log = logging.getLogger(__name__)

REVIEW_PATH = "/apis/authentication.k8s.io/v1/tokenreviews"
NODE_KEY = "authentication.kubernetes.io/node-name"
REVIEW_EVERY = 300.0  # the longest that a token outlasts its pod, while the API server answers
REVIEW_TIMEOUT = 5.0  # less than an agent waits for its answer
MAX_REVIEWS_AT_ONCE = 8


class RejectedError(Exception):
    """The token does not prove which node its holder is on."""


class ReviewError(Exception):
    """The API server gave no answer about the token."""


class _Claims(Struct):
    sub: str
    aud: str | list[str]
    exp: float


class _User(Struct):
    username: str = ""
    extra: dict[str, list[str]] = {}


class _Status(Struct):
    authenticated: bool = False
    audiences: list[str] = []
    user: _User = field(default_factory=_User)


class _Review(Struct):
    status: _Status


@dataclass
class _Accepted:
    caller: Caller
    expires_at: float
    review_at: float


class NodeTokens:
    def __init__(self, settings: NodeTokenSettings, clock: Callable[[], float]) -> None:
        self.settings, self._clock = settings, clock
        self._username = "system:serviceaccount:" + settings.service_account.replace("/", ":")
        self._accepted: dict[str, _Accepted] = {}  # by the token's hash
        self._pruned_at = 0.0
        self._turns = asyncio.Semaphore(MAX_REVIEWS_AT_ONCE)
        self._last_error = ""

    async def identify(self, token: str) -> Caller | None:
        """Return the token's node as a caller, or None if it is not the agents' kind of token."""
        claims = _read_claims(token)
        if claims is None or claims.sub != self._username:
            return None
        audiences = [claims.aud] if isinstance(claims.aud, str) else claims.aud
        if self.settings.audience not in audiences:
            raise RejectedError(f"this token is not for the audience {self.settings.audience}")
        key, now = digest(token), self._clock()
        if claims.exp <= now:
            raise RejectedError("this token has expired")
        known = self._accepted.get(key)
        if known and now < known.review_at:
            return known.caller
        try:
            caller = self._caller(await self._review(token))
        except RejectedError:
            self._accepted.pop(key, None)
            raise
        except ReviewError:
            if not known:
                raise
            caller = known.caller  # an outage of the control plane must not blind the monitor
        self._prune(now)
        self._accepted[key] = _Accepted(caller, claims.exp, now + REVIEW_EVERY)
        return caller

    async def _review(self, token: str) -> _Status:
        spec = {"token": token, "audiences": [self.settings.audience]}
        body = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": spec}
        try:
            async with (
                asyncio.timeout(REVIEW_TIMEOUT),
                self._turns,
                api_client(self.settings) as client,
            ):
                response = await client.post(REVIEW_PATH, json=body)
            if not response.is_success:
                hint = "; the hub must be allowed to create tokenreviews"
                status = response.status_code
                raise self._failure(f"HTTP {status}{hint if status in (401, 403) else ''}")
            review = msgspec.json.decode(response.content, type=_Review)
        except (TimeoutError, httpx.HTTPError, RunError, msgspec.DecodeError) as error:
            raise self._failure(str(error) or type(error).__name__) from None
        self._last_error = ""
        return review.status

    def _failure(self, why: str) -> ReviewError:
        if why != self._last_error:
            log.warning("Cannot check agents' tokens with %s: %.200s", self.settings.url, why)
        self._last_error = why
        return ReviewError("Kubernetes cannot check this token now; the hub's log says why")

    def _caller(self, status: _Status) -> Caller:
        is_ours = (
            status.user.username == self._username and self.settings.audience in status.audiences
        )
        if not (status.authenticated and is_ours):
            raise RejectedError("Kubernetes does not accept this token")
        nodes = status.user.extra.get(NODE_KEY, [])
        if len(nodes) != 1:
            raise RejectedError("this token names no node: it takes a pod's, and Kubernetes 1.30")
        poller = Selector(self.settings.pollers, shell=True).matches(nodes[0])
        return Caller(f"node:{nodes[0]}", "ingest", Grant(hosts=(escape(nodes[0]),), poller=poller))

    def _prune(self, now: float) -> None:
        if now - self._pruned_at >= REVIEW_EVERY:
            self._pruned_at = now
            self._accepted = {
                k: each for k, each in self._accepted.items() if each.expires_at > now
            }


def _read_claims(token: str) -> _Claims | None:
    """Read a JWT without checking its signature, to learn whether it is worth a review."""
    try:
        _, payload, _ = token.split(".")
        return msgspec.json.decode(base64.urlsafe_b64decode(payload + "=="), type=_Claims)
    except (ValueError, RecursionError):
        return None
