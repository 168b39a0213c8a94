"""The `impact` section of the config file."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from fabricmon.detect.registry import KINDS, check_kind
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.model.settings import Seconds, Settings, Share
from fabricmon.web.settings import KubernetesApi


class SlurmSettings(Settings):
    squeue: str = "squeue"
    """The program that lists jobs. `sinfo` and `sacct` are run from the same folder."""
    conf: Path | None = None
    """The cluster's `slurm.conf`, where it is not in the usual place."""
    tenant: Literal["account", "user", "partition"] = "account"
    """What names a job's tenant. A job with no account goes under its user."""


class KubernetesSettings(KubernetesApi):
    gpu_resources: tuple[str, ...] = ("nvidia.com/gpu", "amd.com/gpu")
    """The resources that count as GPUs. A pod with no GPU is ignored."""
    gpu_drivers: tuple[str, ...] = ("gpu.nvidia.com", "gpu.amd.com")
    """The DRA drivers whose devices count as GPUs. With none, no ResourceClaims are read."""
    job_labels: tuple[str, ...] = (
        "jobset.sigs.k8s.io/jobset-name",
        "training.kubeflow.org/job-name",
        "leaderworkerset.sigs.k8s.io/name",
        "volcano.sh/job-name",
        "ray.io/cluster",
    )
    """The first of these labels that a pod has names its job. Otherwise its owner does."""
    tenant_label: str | None = None
    """The label that names a pod's tenant; by default its namespace does."""


class DrainSettings(Settings):
    max_share: Share = 0.1
    """The share of the fleet that may be listed at once, rounded down, but at least one host."""
    severity: Literal["warning", "critical"] = "critical"
    """How severe a host's own fault must be now."""
    kinds: tuple[Annotated[str, AfterValidator(check_kind)], ...] = tuple(
        name for name, kind in KINDS.items() if kind.drains
    )
    """The kinds of alert that can make a host worth draining."""


class ImpactSettings(Settings):
    slurm: SlurmSettings | None = None
    """With this key, jobs are read from `squeue`."""
    kubernetes: KubernetesSettings | None = None
    """With this key, GPU pods are read from the Kubernetes API."""
    interval: Seconds = 60.0
    """Time between polls of a scheduler."""
    timeout: Seconds = 30.0
    """How long one poll may take."""
    drain: DrainSettings = Field(default_factory=DrainSettings)
    """Which hosts `/api/v1/drain` lists, and `fabricmon check` fails in a prolog."""

    @field_validator("slurm", mode="before")
    @classmethod
    def _bare_key_turns_it_on(cls, section: Any) -> Any:
        return {} if section is None else section


class JobsConfig(HubConfig):
    """A config with the `impact` section."""

    impact: ImpactSettings = Field(default_factory=ImpactSettings)
    """How to learn which jobs an alert touches, and which hosts are worth draining."""
