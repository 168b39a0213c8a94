from tests.features.oncall.conftest import hook, hub, pagerduty, slack  # noqa: F401
