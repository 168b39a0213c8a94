"""Check that the Kubernetes token may list ResourceClaims, before the first pod uses one."""

from http import HTTPStatus

import httpx

from fabricmon.features.jobs.settings import ImpactSettings
from fabricmon.model.collector import Note
from fabricmon.util.errors import RunError
from fabricmon.web.kubernetes import api_client

_DRA = "/apis/resource.k8s.io"
_FIX = "Until the token may list resourceclaims in all namespaces, GPUs from DRA are not counted."


async def resource_claim_notes(impact: ImpactSettings) -> list[Note]:
    if not (impact.kubernetes and impact.kubernetes.gpu_drivers):
        return []
    try:
        async with api_client(impact.kubernetes) as client:
            client.timeout = httpx.Timeout(impact.timeout)
            group = await client.get(_DRA)
            if group.status_code == HTTPStatus.NOT_FOUND:  # the cluster has no DRA
                return []
            version = group.raise_for_status().json()["preferredVersion"]["version"]
            claims = await client.get(f"{_DRA}/{version}/resourceclaims", params={"limit": 1})
            claims.raise_for_status()
    except httpx.HTTPStatusError as error:
        problem = f"listing resourceclaims gave HTTP {error.response.status_code}"
    except (httpx.HTTPError, RunError, ValueError, LookupError, TypeError) as error:
        problem = f"cannot list resourceclaims: {error!r:.200}"
    else:
        return [Note("ok", "kubernetes: the token may list resourceclaims")]
    return [Note("warning", f"kubernetes: {problem}", _FIX)]
