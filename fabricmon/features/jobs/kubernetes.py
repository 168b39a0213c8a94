"""GPU pods, from the Kubernetes API, joined into jobs; and cordoned nodes.

A pod gets GPUs through its containers' limits, or through the ResourceClaims of dynamic resource
allocation (DRA).
"""

import logging
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import cache
from http import HTTPStatus
from typing import TypeVar

import httpx
import msgspec

from fabricmon.features.jobs.job_maps import SchedulerError, make_job
from fabricmon.features.jobs.kubernetes_objects import ApiGroup, Claim, Node, Page, Pod
from fabricmon.features.jobs.settings import KubernetesSettings
from fabricmon.storage.jobs import JobRun
from fabricmon.util.errors import RunError
from fabricmon.web.kubernetes import api_client

log = logging.getLogger(__name__)

T = TypeVar("T")

PAGE = 500
MAX_PAGE_BYTES = 128 * 2**20
_QUANTITY = re.compile(r"([0-9]{1,9})(k?)")  # of an extended resource, which is whole
_OUTCOMES = {"Succeeded": "completed", "Failed": "failed"}  # by the phase of a pod
_DRA = "/apis/resource.k8s.io"


_Gpu = tuple[str, str, str]  # its driver, pool and name
_GpusByClaim = dict[tuple[str, str], set[_Gpu]]  # by namespace and name


class _ExpiredError(SchedulerError):
    pass


class _UnavailableError(SchedulerError):
    """The token may not read this, or the cluster does not serve it."""


async def list_jobs(settings: KubernetesSettings) -> list[JobRun]:
    return await _ask(settings, lambda client: _list(client, settings))


async def list_cordoned(settings: KubernetesSettings) -> list[str]:
    """Return the nodes that `kubectl drain` or `kubectl cordon` has taken out of service."""

    async def names(client: httpx.AsyncClient) -> list[str]:
        cordoned = "spec.unschedulable=true"
        nodes = _items(client, "/api/v1", "nodes", Page[Node], fieldSelector=cordoned)
        return [node.metadata.name async for node in nodes]

    return await _ask(settings, names)


async def _ask(
    settings: KubernetesSettings, read: Callable[[httpx.AsyncClient], Awaitable[T]]
) -> T:
    try:
        async with api_client(settings) as client:
            try:
                return await read(client)
            except _ExpiredError:  # the API then asks for a new start
                return await read(client)
    except RunError as error:
        raise SchedulerError(str(error)) from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise SchedulerError(f"cannot reach {settings.url}: {error!s:.200}") from None


async def _list(client: httpx.AsyncClient, settings: KubernetesSettings) -> list[JobRun]:
    started = _items(client, "/api/v1", "pods", Page[Pod], fieldSelector="status.phase!=Pending")
    pods = [
        pod
        async for pod in started
        if pod.spec.node_name and (_limit(pod, settings) or _claim_names(pod, settings))
    ]
    uses_dra = settings.gpu_drivers and any(_claim_names(pod, settings) for pod in pods)
    claims = await _claimed_gpus(client, settings) if uses_dra else {}
    running = _join([pod for pod in pods if pod.status.phase not in _OUTCOMES], claims, settings)
    ended = _join([pod for pod in pods if _ended_at(pod)], claims, settings)
    return list((ended | running).values())


async def _claimed_gpus(client: httpx.AsyncClient, settings: KubernetesSettings) -> _GpusByClaim:
    try:
        group = await _get(client, _DRA, "resourceclaims", ApiGroup, {})
        api = f"{_DRA}/{group.preferred_version.version}"
        return {
            (claim.metadata.namespace, claim.metadata.name): {
                (each.driver, each.pool, each.device)
                for each in claim.status.allocation.devices.results
                if each.driver in settings.gpu_drivers and not each.admin_access
            }
            async for claim in _items(client, api, "resourceclaims", Page[Claim])
        }
    except _UnavailableError as error:  # the claims may be only for NICs, so keep the other jobs
        _warn_once(str(error))
        return {}


@cache
def _warn_once(reason: str) -> None:
    log.warning("GPUs that are claimed through DRA are not counted: %s", reason)


async def _items(
    client: httpx.AsyncClient, api: str, resource: str, page_type: type[Page[T]], **query: str
) -> AsyncIterator[T]:
    query["limit"] = str(PAGE)
    while True:
        page = await _get(client, f"{api}/{resource}", resource, page_type, query)
        for item in page.items or ():
            yield item
        if not page.metadata.continue_:  # a filtered page may be empty, and still not the last
            return
        query["continue"] = page.metadata.continue_


async def _get(
    client: httpx.AsyncClient, path: str, resource: str, answer: type[T], query: dict[str, str]
) -> T:
    body = bytearray()
    async with client.stream("GET", path, params=query) as response:
        if not response.is_success:
            raise _failure(resource, response.status_code)
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_PAGE_BYTES:
                raise SchedulerError(f"a page of {resource} is over {MAX_PAGE_BYTES >> 20} MiB")
    try:
        return msgspec.json.decode(body, type=answer)
    except (ValueError, RecursionError) as error:
        raise SchedulerError(f"the answer is not a list of {resource}: {error}") from None


def _failure(resource: str, status: int) -> SchedulerError:
    message = f"listing {resource} gave HTTP {status}"
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        message += f"; the token must be allowed to list {resource}"
        message += "" if resource == "nodes" else " in all namespaces"
    if status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
        return _UnavailableError(message)
    return _ExpiredError(message) if status == HTTPStatus.GONE else SchedulerError(message)


def _join(
    pods: Iterable[Pod], claims: _GpusByClaim, settings: KubernetesSettings
) -> dict[str, JobRun]:
    jobs: dict[str, JobRun] = {}
    counted: dict[str, set[_Gpu]] = defaultdict(set)  # pods may share a claim
    for pod in pods:
        about, limit = pod.metadata, _limit(pod, settings)
        keys = ((about.namespace, name) for name in _claim_names(pod, settings))
        claimed = {gpu for key in keys for gpu in claims.get(key, ())}
        if not limit and not claimed:
            continue
        labelled = [about.labels[label] for label in settings.job_labels if about.labels.get(label)]
        name = [*labelled, *(owner.name for owner in about.owner_references), about.name][0]
        tenant = about.labels.get(settings.tenant_label or "") or about.namespace
        id = f"{about.namespace}/{name}"
        run = jobs.setdefault(id, JobRun(job=make_job(id, name, tenant, 0), hosts=[]))
        run.job.gpus += limit + len(claimed - counted[id])
        counted[id] |= claimed
        run.hosts.append(pod.spec.node_name)
        if pod.status.start_time:  # a job has all of its GPUs once its last pod has started
            run.started_at = max(run.started_at or 0, pod.status.start_time.timestamp())
        if ended_at := _ended_at(pod):
            run.ended_at = max(run.ended_at or 0, ended_at)
            run.outcome = "failed" if run.outcome == "failed" else _OUTCOMES[pod.status.phase]
    return jobs


def _ended_at(pod: Pod) -> float | None:
    """Return when a pod's last container ended. A pod that its node refused never ran one."""
    times = (each.state.terminated.finished_at for each in pod.status.container_statuses)
    last = max((time.timestamp() for time in times if time), default=None)
    return last if pod.status.phase in _OUTCOMES else None


def _limit(pod: Pod, settings: KubernetesSettings) -> int:
    """Return the GPUs that the pod's containers ask for in their limits."""
    limits = [container.resources.limits for container in pod.spec.containers]
    return sum(_count(each.get(name, 0)) for each in limits for name in settings.gpu_resources)


def _claim_names(pod: Pod, settings: KubernetesSettings) -> list[str]:
    """Return the pod's ResourceClaims, but not one that stands for the GPUs in its limits."""
    references = [*pod.spec.resource_claims, *pod.status.resource_claim_statuses]
    if not _limit(pod, settings):
        references.append(pod.status.extended_resource_claim_status)
    return [each.resource_claim_name for each in references if each.resource_claim_name]


def _count(quantity: str | int) -> int:
    match = _QUANTITY.fullmatch(str(quantity))
    return int(match[1]) * (1000 if match[2] else 1) if match else 0
