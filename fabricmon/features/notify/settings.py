"""The `notify` section: who is told of which alerts."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fabricmon.features.notify.notifiers.alertmanager import AlertmanagerSettings
from fabricmon.features.notify.notifiers.base import BaseUrl, ReceiverSettings
from fabricmon.features.notify.notifiers.pagerduty import PagerDutySettings
from fabricmon.features.notify.notifiers.slack import SlackSettings
from fabricmon.features.notify.notifiers.webhook import WebhookSettings
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.model.settings import Seconds, Settings


class NotifySettings(Settings):
    alertmanager: tuple[AlertmanagerSettings, ...] = ()
    """Alertmanagers, by their v2 API."""
    webhook: tuple[WebhookSettings, ...] = ()
    """Your own services, which get each change as JSON."""
    slack: tuple[SlackSettings, ...] = ()
    """Slack channels."""
    pagerduty: tuple[PagerDutySettings, ...] = ()
    """PagerDuty services."""
    external_url: BaseUrl | None = None
    """How people reach this daemon, for the links in messages; by default from `listen`."""
    grafana_url: BaseUrl | None = None
    """The Grafana that holds the dashboards. Without it, that link leads to the daemon's page."""
    shadow: bool = False
    """Send nothing, and keep what would have been sent for `fabricmon notify log`."""
    budget_period: Annotated[Seconds, Field(le=86400)] = 3600
    """The time over which each receiver's `budget` is counted."""
    digest_wait: Seconds = 30
    """How long a digest gathers alerts before it is sent."""
    digest_every: Seconds = 900
    """The least time between two updates of a digest, unless it has become more severe."""
    wait_for_database: Seconds | None = 120
    """How long a notification waits to be stored before it is sent regardless; null is for ever."""
    keep: Annotated[Seconds, Field(ge=86400)] = 30 * 86400
    """How long the record of a notification is kept, and how long one is tried."""

    @property
    def receivers(self) -> tuple[ReceiverSettings, ...]:
        lists = (value for _, value in self if isinstance(value, tuple))
        return tuple(each for one in lists for each in one if isinstance(each, ReceiverSettings))

    def in_shadow(self, receiver: ReceiverSettings) -> bool:
        return self.shadow if receiver.shadow is None else receiver.shadow

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        labels = [receiver.label for receiver in self.receivers]
        for label in labels:
            if labels.count(label) > 1:
                raise ValueError(f"two receivers are called {label}; give each its own `name`")
        return self


class NotifyConfig(HubConfig):
    """A config with the `notify` section."""

    notify: NotifySettings = Field(default_factory=NotifySettings)
    """Who is told of alerts."""
