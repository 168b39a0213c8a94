"""The routes that identify the caller, and list, make and revoke tokens."""

from collections.abc import Callable, Sequence
from dataclasses import asdict

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from fabricmon.model.errors import InputError
from fabricmon.web import tokens
from fabricmon.web.access import Admin, TenantViewer
from fabricmon.web.authentication import Authenticator
from fabricmon.web.params import RunQuery


class WhoAmI(BaseModel):
    name: str = Field(description="The token's name, or `anonymous`")
    role: str
    fabrics: Sequence[str] | None = Field(description="What it is confined to; null for all")
    tenants: Sequence[str] | None


class TokenList(BaseModel):
    tokens: list[tokens.TokenInfo]


class MadeToken(BaseModel):
    name: str
    token: str = Field(description="Shown this once")


def token_routes(auth: Authenticator, query: RunQuery, clock: Callable[[], float]) -> APIRouter:
    router = APIRouter(tags=["access"])

    @router.get("/api/v1/whoami", summary="The caller's name and role")
    async def whoami(caller: TenantViewer) -> WhoAmI:
        return WhoAmI(name=caller.name, role=caller.role, **asdict(caller.confinement))

    @router.get("/api/v1/tokens", summary="List the tokens that have not been revoked")
    async def list_tokens(_: Admin) -> TokenList:
        return TokenList(tokens=await query(lambda c: tokens.describe(c, auth.settings)))

    @router.post("/api/v1/tokens", summary="Make a token", status_code=201)
    async def create_token(caller: Admin, new: tokens.NewToken) -> MadeToken:
        now = clock()
        try:
            token = await query(lambda c: tokens.create(c, auth.settings, new, caller.name, now))
        except InputError as error:
            raise HTTPException(409, str(error)) from None
        await auth.refresh()
        return MadeToken(name=new.name, token=token)

    @router.delete("/api/v1/tokens/{name}", summary="Revoke a token", status_code=204)
    async def revoke_token(caller: Admin, name: str) -> None:
        now = clock()
        try:
            await query(lambda c: tokens.revoke(c, auth.settings, name, caller.name, now))
        except InputError as error:
            raise HTTPException(404, str(error)) from None
        await auth.refresh()

    return router
