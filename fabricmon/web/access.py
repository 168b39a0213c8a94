"""The roles that routes require. `authentication.py` decides which role a caller has."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from fastapi import Depends, Request

from fabricmon.web.settings import Grant, Role

RequiredRole = Role | Literal["public", "scraper", "viewer or ingest"]
_RANKS = ("viewer", "auditor", "operator", "admin")  # each may do all that those before it may


@dataclass(frozen=True)
class Caller:
    name: str  # for the log of who changed what
    role: str
    grant: Grant = field(default_factory=Grant)  # what it may send readings about

    def may(self, role: str) -> bool:
        if role == "viewer or ingest":
            return self.may("viewer") or self.may("ingest")
        if self.role in (role, "admin"):
            return True
        return role in _RANKS and self.role in _RANKS[_RANKS.index(role) :]


@dataclass(frozen=True)
class Requires:
    """Marks the role that a route requires. The guard checks it before it reads the body."""

    need: RequiredRole

    async def __call__(self, request: Request) -> Caller:
        caller: Caller = request.state.caller
        return caller


# Every route takes one of these as a parameter: the least role that may call it.
Viewer = Annotated[Caller, Depends(Requires("viewer"))]
Auditor = Annotated[Caller, Depends(Requires("auditor"))]
Operator = Annotated[Caller, Depends(Requires("operator"))]
Admin = Annotated[Caller, Depends(Requires("admin"))]
AgentCaller = Annotated[Caller, Depends(Requires("ingest"))]
ViewerOrAgent = Annotated[Caller, Depends(Requires("viewer or ingest"))]
Scraper = Annotated[Caller, Depends(Requires("scraper"))]  # `/metrics`, which has its own setting
Public = Annotated[Caller, Depends(Requires("public"))]  # tells nothing about the fabric
