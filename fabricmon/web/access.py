"""The roles that routes require, and the confinements that they keep to.

`authentication.py` decides which role a caller has.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from fastapi import Depends, HTTPException, Request

from fabricmon.storage.confinement import Confinement
from fabricmon.web.settings import Grant, Role

RequiredRole = Role | Literal["public", "scraper", "viewer or ingest"]
ConfinedBy = Literal["fabrics", "tenants"]
_RANKS = ("viewer", "auditor", "operator", "admin")  # each may do all that those before it may


@dataclass(frozen=True)
class Caller:
    name: str  # for the log of who changed what
    role: str
    grant: Grant = field(default_factory=Grant)

    @property
    def confinement(self) -> Confinement:
        return self.grant.confinement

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
    keeps_to: tuple[ConfinedBy, ...] = ()  # a token that is confined in another way is refused

    def check_confinement(self, caller: Caller) -> None:
        within = caller.confinement
        for kind, names in (("tenants", within.tenants), ("fabrics", within.fabrics)):
            if names is not None and kind not in self.keeps_to:
                why = f"this is not open to a token that is confined to {kind}, as {caller.name} is"
                raise HTTPException(403, why)

    async def __call__(self, request: Request) -> Caller:
        caller: Caller = request.state.caller
        return caller


# Every route takes one of these as a parameter: the least role that may call it.
# These four refuse a confined token.
Viewer = Annotated[Caller, Depends(Requires("viewer"))]
Auditor = Annotated[Caller, Depends(Requires("auditor"))]
Operator = Annotated[Caller, Depends(Requires("operator"))]
Admin = Annotated[Caller, Depends(Requires("admin"))]

# A route that takes one of these promises to keep to the fabrics of `Caller.confinement`.
FabricViewer = Annotated[Caller, Depends(Requires("viewer", ("fabrics",)))]
FabricAuditor = Annotated[Caller, Depends(Requires("auditor", ("fabrics",)))]
FabricOperator = Annotated[Caller, Depends(Requires("operator", ("fabrics",)))]
AgentCaller = Annotated[Caller, Depends(Requires("ingest", ("fabrics",)))]
ViewerOrAgent = Annotated[Caller, Depends(Requires("viewer or ingest", ("fabrics",)))]

# With one of these, it promises to keep to the tenants too.
_BOTH: tuple[ConfinedBy, ...] = ("fabrics", "tenants")
TenantViewer = Annotated[Caller, Depends(Requires("viewer", _BOTH))]
Scraper = Annotated[Caller, Depends(Requires("scraper", _BOTH))]  # `/metrics` has its own setting
Public = Annotated[Caller, Depends(Requires("public", _BOTH))]  # tells nothing about the fabric
