"""The fields that fabricmon reads from Kubernetes's pods, nodes and ResourceClaims."""

from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct, field

T = TypeVar("T")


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


class _ClaimReference(Struct, rename="camel"):
    resource_claim_name: str | None = None


class _Spec(Struct, rename="camel"):
    node_name: str = ""
    containers: list[_Container] = []
    resource_claims: list[_ClaimReference] = []


class _Termination(Struct, rename="camel"):
    finished_at: datetime | None = None


class _ContainerState(Struct):
    terminated: _Termination = field(default_factory=_Termination)


class _ContainerStatus(Struct):
    state: _ContainerState = field(default_factory=_ContainerState)


class _Status(Struct, rename="camel"):
    phase: str = ""
    start_time: datetime | None = None
    container_statuses: list[_ContainerStatus] = []
    resource_claim_statuses: list[_ClaimReference] = []  # the claims made from templates
    # The claim that Kubernetes makes when a DRA driver serves a container's limits.
    extended_resource_claim_status: _ClaimReference = field(default_factory=_ClaimReference)


class Pod(Struct):
    metadata: _Metadata
    spec: _Spec
    status: _Status = field(default_factory=_Status)


class Node(Struct):
    metadata: _Metadata


class _Device(Struct, rename="camel"):
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None  # to monitor a device that a job may be using


class _Devices(Struct):
    results: list[_Device] = []


class _Allocation(Struct):
    devices: _Devices = field(default_factory=_Devices)


class _ClaimStatus(Struct):
    allocation: _Allocation = field(default_factory=_Allocation)


class Claim(Struct):
    metadata: _Metadata
    status: _ClaimStatus = field(default_factory=_ClaimStatus)


class Page(Struct, Generic[T]):
    metadata: _Metadata
    items: list[T] | None


class _Version(Struct):
    version: str


class ApiGroup(Struct, rename="camel"):
    preferred_version: _Version
