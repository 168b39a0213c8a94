from tests.support.postgres import history_config, postgres  # noqa: F401
