"""The `api` section of the config."""

import hashlib
import re
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from fabricmon.model.settings import Settings
from fabricmon.storage.confinement import Confinement
from fabricmon.util.addresses import Token
from fabricmon.util.selector import Patterns, Selector

ANONYMOUS = "anonymous"
MIN_TOKEN_LENGTH = 16
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.@+-]{0,63}$"

Role = Literal["viewer", "auditor", "operator", "admin", "ingest"]


def digest(token: str) -> str:
    """Hash a token. Tokens are random, so a fast hash with no salt is enough."""
    return hashlib.sha256(token.encode()).hexdigest()


def _check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError("expected up to 64 letters, digits and _.@+-, the first a letter or digit")
    if name.casefold() in (ANONYMOUS, "fabricmon"):
        raise ValueError(f"the log keeps the name {name} for its own use")
    return name


TokenName = Annotated[
    str, Field(json_schema_extra={"pattern": NAME_PATTERN}), AfterValidator(_check_name)
]
TenantName = Annotated[str, Field(min_length=1, max_length=255, coerce_numbers_to_str=True)]


class KubernetesApi(Settings):
    url: Annotated[str, Field(pattern=r"^https?://[\w.:\[\]-]+(/[\w.%/-]*)?$")]
    """The API server; from within a pod, `https://kubernetes.default.svc`."""
    token_file: Path | None = None
    """The hub's own token. It is read at each use, since Kubernetes rotates it."""
    ca_file: Path | None = None
    """The certificate authorities to trust, in PEM; by default the system's."""


class Grant(Settings):
    """What a token is confined to."""

    fabrics: Patterns = ("*",)
    """Patterns for the fabrics that it may read, act on or write to. Case matters."""
    tenants: Annotated[tuple[TenantName, ...], Field(min_length=1)] | None = None
    """The exact names of the tenants whose jobs a `viewer` may see. It then sees little else."""
    hosts: Patterns = ("*",)
    """Patterns for the hosts that may use it, such as `gpu-[001-064]`. A short name does not
    cover a full one, nor a full name a short one."""
    poller: bool = False
    """Whether those hosts may report on other devices. A token for every host always may."""

    def covers(self, fabric: str, host: str, polled: bool) -> bool:
        """Return whether the host may send its own readings, or with `polled`, those of others."""
        return (
            self.confinement.has_fabric(fabric)
            and self.covers_host(host)
            and (not polled or self.confined_to is None)
        )

    def covers_host(self, host: str) -> bool:
        return self._hosts.matches(host)

    @cached_property
    def _hosts(self) -> Selector:
        # Not a `DeviceSelector`: `gpu-1` must not cover a host of that name in another domain.
        return Selector(self.hosts, shell=True)

    @cached_property
    def confinement(self) -> Confinement:
        return Confinement(None if "*" in self.fabrics else self.fabrics, self.tenants)

    @property
    def confined_to(self) -> tuple[str, ...] | None:
        """The patterns of the hosts that it may speak for, or None if it may for any device."""
        return None if self.poller or "*" in self.hosts else self.hosts


class Holder(Grant):
    """Whose token it is, and what they may do."""

    name: TokenName
    """Who holds the token. The log of changes names them so."""
    role: Role
    """What it may do. `hosts` and `poller` are for `ingest`. An `admin` cannot be confined."""

    @property
    def shown_grant(self) -> Grant | None:
        """The grant, unless the token neither sends readings nor is confined."""
        return self.grant if self.role == "ingest" or self.confinement else None

    @property
    def grant(self) -> Grant:
        return Grant(**self.model_dump(include=set(Grant.model_fields)))

    @model_validator(mode="after")
    def _check_confinement(self) -> Self:
        if self.role != "ingest" and (self.hosts != ("*",) or self.poller):
            raise ValueError("hosts and poller confine only the role ingest")
        if self.role != "viewer" and self.tenants:
            raise ValueError("tenants confine only the role viewer")
        if self.role == "admin" and self.confinement:
            raise ValueError("an admin cannot be confined, as it can make other tokens")
        return self


class TokenSettings(Holder):
    token: Token | None = None
    """The token itself, of at least 16 characters."""
    sha256: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")] | None = None
    """Its SHA-256 in hex, in place of `token`."""

    @property
    def digest(self) -> str:
        return digest(self.token.get_secret_value()) if self.token else (self.sha256 or "").lower()

    @model_validator(mode="after")
    def _check_secret(self) -> Self:
        if (self.token is None) == (self.sha256 is None):
            raise ValueError("give either token or sha256")
        if self.token and len(self.token) < MIN_TOKEN_LENGTH:
            raise ValueError(f"a token needs at least {MIN_TOKEN_LENGTH} characters")
        return self


class TlsSettings(Settings):
    cert_file: Path
    """The certificate and its chain, in PEM. SIGHUP reads it again."""
    key_file: Path | None = None
    """Its unencrypted private key, unless `cert_file` holds that too."""


class NodeTokenSettings(KubernetesApi):
    service_account: Annotated[str, Field(pattern=r"^[a-z0-9-]+/[a-z0-9.-]+$")]
    """The agents' service account, as `NAMESPACE/NAME`."""
    audience: Annotated[str, Field(min_length=1)] = "fabricmon"
    """The audience that their projected tokens are made for."""
    pollers: Patterns = ()
    """Patterns for the nodes that may also report on other devices, such as switches."""


class ApiSettings(Settings):
    tokens: tuple[TokenSettings, ...] = ()
    """Tokens beside those that `fabricmon token` keeps in the database."""
    kubernetes: NodeTokenSettings | None = None
    """Take agents' service account tokens. Each may send readings only as its pod's node."""
    anonymous: Literal["none", "viewer", "auditor", "operator", "admin"] | None = None
    """The role of a caller with no token. Unset: on loopback while there are no tokens, `viewer`
    (`admin` in the demo); else `none`. On any other address the daemon needs a token, or this key,
    to start."""
    metrics: Literal["token", "open"] = "token"
    """`token`: `/metrics` needs a viewer, as the API does. `open`: anyone may read it."""
    hosts: tuple[Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")], ...] = ()
    """DNS names by which callers with no token may reach the daemon, such as a proxy's."""
    tls: TlsSettings | None = None
    """Serve HTTPS. Turning it on or off takes a restart."""

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        for name, count in Counter(token.name for token in self.tokens).items():
            if count > 1:
                raise ValueError(f"two tokens are named {name}")
        if len({token.digest for token in self.tokens}) < len(self.tokens):
            raise ValueError("two entries of tokens hold the same token")
        return self
