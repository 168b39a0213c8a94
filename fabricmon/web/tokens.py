"""Make, list and revoke the tokens in the database, which holds only their hashes."""

import re
import secrets
from dataclasses import dataclass
from typing import Annotated

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from fabricmon.model.errors import InputError
from fabricmon.model.settings import Seconds
from fabricmon.storage import log
from fabricmon.storage.tables import tokens
from fabricmon.util.times import rfc3339, shown_time
from fabricmon.web.access import Caller
from fabricmon.web.settings import NAME_PATTERN, ApiSettings, Grant, Holder, Role, digest

PREFIX = "fm_"  # lets a secret scanner recognise one
MAX_LIFETIME = 100 * 365 * 86400


class NewToken(Holder):
    model_config = ConfigDict(defer_build=False)  # FastAPI needs it built

    expires_in: Annotated[Seconds, Field(le=MAX_LIFETIME)] | None = None
    """Seconds, or a duration such as `90d`; by default it never expires."""


class TokenInfo(BaseModel):
    name: str
    role: Role
    source: str = Field(description="`config` or `database`")
    grant: Grant | None = Field(description="What it is confined to")
    created_at: str | None = None
    created_by: str | None = None
    expires_at: str | None = None


@dataclass(frozen=True)
class KnownToken:
    caller: Caller
    expires_at: float | None = None
    revoked: bool = False


def random_token() -> str:
    return PREFIX + secrets.token_urlsafe(32)


def create(
    connection: sa.Connection, settings: ApiSettings, new: NewToken, actor: str, now: float
) -> str:
    """Store a new token's hash and return the token, which can never be shown again."""
    taken = InputError(f"a token is already named {new.name}; revoke it, or choose another name")
    if any(token.name == new.name for token in settings.tokens):
        raise taken
    token = random_token()
    grant = new.shown_grant
    expires_at = now + new.expires_in if new.expires_in else None
    row = tokens.insert().values(
        sha256=digest(token),
        name=new.name,
        role=new.role,
        ingest_grant=grant.model_dump_json() if grant else None,
        created_at=now,
        created_by=actor,
        expires_at=expires_at,
    )
    try:
        connection.execute(row)
    except sa.exc.IntegrityError:
        raise taken from None
    detail = {"role": new.role, "expires_at": shown_time(expires_at)}
    detail |= grant.model_dump() if grant else {}
    log.append(connection, now, actor, "token.created", new.name, **detail)
    return token


def revoke(
    connection: sa.Connection, settings: ApiSettings, name: str, actor: str, now: float
) -> None:
    live = tokens.update().where(tokens.c.name == name, tokens.c.revoked_at.is_(None))
    is_name = re.fullmatch(NAME_PATTERN, name)
    if is_name and connection.execute(live.values(revoked_at=now)).rowcount:
        log.append(connection, now, actor, "token.revoked", name)
    elif any(token.name == name for token in settings.tokens):
        raise InputError(f"the token {name} is in the config: remove it there, and send SIGHUP")
    else:
        raise InputError(f"no token is named {name!r}")


def describe(connection: sa.Connection, settings: ApiSettings) -> list[TokenInfo]:
    """List every token that has not been revoked."""
    listed = [
        TokenInfo(
            name=token.name,
            role=token.role,
            source="config",
            grant=token.shown_grant,
        )
        for token in settings.tokens
    ]
    listed += [
        TokenInfo(
            name=row.name,
            role=row.role,
            source="database",
            grant=_grant(row.ingest_grant),
            created_at=rfc3339(row.created_at),
            created_by=row.created_by,
            expires_at=shown_time(row.expires_at),
        )
        for row in connection.execute(tokens.select().where(tokens.c.revoked_at.is_(None)))
    ]
    return sorted(listed, key=lambda token: token.name)


def load_tokens(connection: sa.Connection, known: dict[str, KnownToken]) -> dict[str, KnownToken]:
    """Load the stored tokens, keyed by hash. Return `known` if they have not changed."""
    # A row changes only by being revoked, so two counts reveal any change.
    counts = sa.select(sa.func.count(), sa.func.count(tokens.c.revoked_at))
    revoked = sum(key.revoked for key in known.values())
    if tuple(connection.execute(counts).one()) == (len(known), revoked):
        return known
    return {
        row.sha256: KnownToken(
            Caller(row.name, row.role, _grant(row.ingest_grant) or Grant()),
            row.expires_at,
            revoked=row.revoked_at is not None,
        )
        for row in connection.execute(tokens.select())
    }


def _grant(stored: str | None) -> Grant | None:
    return Grant.model_validate_json(stored) if stored else None
