"""The `history` section of the config."""

from fabricmon.model.settings import Seconds, Secret, Settings


class HistorySettings(Settings):
    url: Secret | None = None
    """A PostgreSQL database, as `postgresql://USER@HOST/NAME`; by default SQLite in `data_dir`."""
    retention: Seconds = 400 * 86400
    """How long history is kept, counted back from each fabric's newest reading to a whole day."""
