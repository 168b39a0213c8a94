"""The routes for the reports about one tenant, and about one part."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response

from fabricmon.features.reports.report_routes import refresh
from fabricmon.features.reports.rma import RmaReport, rma_report
from fabricmon.features.reports.tenant.document import TenantReport
from fabricmon.features.reports.tenant.report import tenant_report
from fabricmon.features.reports.tenant.window import report_window
from fabricmon.fleet.hub.core import Core
from fabricmon.web.access import FabricViewer, TenantViewer
from fabricmon.web.disconnects import CancellableRoute
from fabricmon.web.documents import OTHER_FORMATS, Format
from fabricmon.web.params import From, To, parse_window

Tenant = Annotated[str | None, Query(max_length=255, description="By default the token's only one")]
Month = Annotated[str | None, Query(description="As `2026-01`, in UTC; by default the last")]


def document_routes(core: Core) -> APIRouter:
    router = APIRouter(prefix="/api/v1/reports", tags=["reports"], route_class=CancellableRoute)

    @router.get(
        "/tenant",
        summary="How the network served one tenant's jobs",
        response_model=TenantReport,
        responses=OTHER_FORMATS,
    )
    async def report_on_tenant(
        caller: TenantViewer,
        *,
        tenant: Tenant = None,
        month: Month = None,
        start: From = None,
        to: To = None,
        format: Format = "json",
    ) -> Response:
        within = caller.confinement
        names = [tenant] if tenant else within.tenants or []
        if len(names) != 1:
            raise HTTPException(400, "tenant: say which tenant the report is for")
        window = report_window(month, parse_window(start, to), core.clock())
        await refresh(core, [])
        return await core.heavy_query(
            lambda db: tenant_report(db, names[0], window, core.clock(), within).response(
                format, "tenant"
            )
        )

    @router.get(
        "/rma",
        summary="One module or cable, in every port that it has been in",
        response_model=RmaReport,
        responses=OTHER_FORMATS,
    )
    async def report_on_part(
        caller: FabricViewer,
        serial: Annotated[str, Query(max_length=1024)],
        start: From = None,
        to: To = None,
        format: Format = "json",
    ) -> Response:
        window, within = parse_window(start, to), caller.confinement
        await refresh(core, ["optics"])
        return await core.heavy_query(
            lambda db: rma_report(db, serial, window, core.clock(), within).response(format, "rma")
        )

    return router
