"""Running GPU pods, from the Kubernetes API, joined into jobs."""

import re
from datetime import datetime
from http import HTTPStatus

import httpx
import msgspec
from msgspec import Struct, field

from fabricmon.features.jobs.job_maps import RunningJob, SchedulerError, make_job
from fabricmon.features.jobs.settings import KubernetesSettings
from fabricmon.util.errors import RunError
from fabricmon.web.kubernetes import api_client

PAGE = 500
MAX_PAGE_BYTES = 128 * 2**20
_QUANTITY = re.compile(r"([0-9]{1,9})(k?)")  # of an extended resource, which is whole


class _Resources(Struct):
    limits: dict[str, str | int] = {}  # a GPU can't be requested without an equal limit


class _Container(Struct):
    resources: _Resources = field(default_factory=_Resources)


class _Owner(Struct):
    name: str


class _Metadata(Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    owner_references: list[_Owner] = []
    continue_: str = field(default="", name="continue")  # of a list


class _Spec(Struct, rename="camel"):
    node_name: str = ""
    containers: list[_Container] = []


class _Status(Struct, rename="camel"):
    start_time: datetime | None = None


class _Pod(Struct):
    metadata: _Metadata
    spec: _Spec
    status: _Status = field(default_factory=_Status)


class _PodList(Struct):
    metadata: _Metadata
    items: list[_Pod] | None


class _ExpiredError(SchedulerError):
    pass


async def list_jobs(settings: KubernetesSettings) -> list[RunningJob]:
    try:
        async with api_client(settings) as client:
            try:
                return await _list(client, settings)
            except _ExpiredError:  # the API then asks for a new start
                return await _list(client, settings)
    except RunError as error:
        raise SchedulerError(str(error)) from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise SchedulerError(f"cannot reach {settings.url}: {error!s:.200}") from None


async def _list(client: httpx.AsyncClient, settings: KubernetesSettings) -> list[RunningJob]:
    jobs: dict[str, RunningJob] = {}
    query = {"fieldSelector": "status.phase=Running", "limit": str(PAGE)}
    while True:
        page = await _get_page(client, query)
        for pod in page.items or ():
            _add_pod(jobs, pod, settings)
        if not page.metadata.continue_:  # a filtered page may be empty, and still not the last
            return list(jobs.values())
        query["continue"] = page.metadata.continue_


async def _get_page(client: httpx.AsyncClient, query: dict[str, str]) -> _PodList:
    body = bytearray()
    async with client.stream("GET", "/api/v1/pods", params=query) as response:
        if not response.is_success:
            error = _ExpiredError if response.status_code == HTTPStatus.GONE else SchedulerError
            refused = response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
            hint = "; the token must be allowed to list pods in all namespaces" if refused else ""
            raise error(f"listing pods gave HTTP {response.status_code}{hint}")
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_PAGE_BYTES:
                raise SchedulerError(f"a page of pods is over {MAX_PAGE_BYTES >> 20} MiB")
    try:
        return msgspec.json.decode(body, type=_PodList)
    except (ValueError, RecursionError) as error:
        raise SchedulerError(f"the answer is not a list of pods: {error}") from None


def _add_pod(jobs: dict[str, RunningJob], pod: _Pod, settings: KubernetesSettings) -> None:
    limits = [container.resources.limits for container in pod.spec.containers]
    gpus = sum(_count(each.get(name, 0)) for each in limits for name in settings.gpu_resources)
    if not gpus or not pod.spec.node_name:
        return
    about = pod.metadata
    labelled = [about.labels[label] for label in settings.job_labels if about.labels.get(label)]
    name = [*labelled, *(owner.name for owner in about.owner_references), about.name][0]
    tenant = about.labels.get(settings.tenant_label or "") or about.namespace
    id = f"{about.namespace}/{name}"
    running = jobs.setdefault(id, RunningJob(job=make_job(id, name, tenant, 0), hosts=[]))
    running.job.gpus += gpus
    running.hosts.append(pod.spec.node_name)
    if pod.status.start_time:  # a job has all of its GPUs once its last pod has started
        running.started_at = max(running.started_at or 0, pod.status.start_time.timestamp())


def _count(quantity: str | int) -> int:
    match = _QUANTITY.fullmatch(str(quantity))
    return int(match[1]) * (1000 if match[2] else 1) if match else 0
