"""The whole config file, as `fabricmon run` reads it."""

from fabricmon.features.audit.settings import AuditConfig
from fabricmon.features.jobs.settings import JobsConfig
from fabricmon.features.metrics.settings import MetricsConfig


class Config(AuditConfig, JobsConfig, MetricsConfig):
    pass
