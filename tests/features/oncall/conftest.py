import pytest

from tests.support.oncall import Hub
from tests.support.receivers import PagerDuty, Slack, Webhook


@pytest.fixture
async def hub(tmp_path):
    async with Hub(tmp_path) as running:
        yield running


def _served(kind, hub):
    with kind(hub.clock) as server:
        service = kind.__name__.lower()
        hub.notify(**hub.config.get("notify", {}), **{service: [server.config | {"name": service}]})
        yield server
    assert not server.broken_limits


@pytest.fixture
def hook(hub):
    yield from _served(Webhook, hub)


@pytest.fixture
def slack(hub):
    yield from _served(Slack, hub)


@pytest.fixture
def pagerduty(hub):
    yield from _served(PagerDuty, hub)
