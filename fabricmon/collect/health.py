"""How each collector is doing."""

from msgspec import Struct


class CollectorHealth(Struct, kw_only=True, omit_defaults=True):
    """The state of one collector. Agents send it to their hub, so a new field needs a default."""

    success: bool = False  # of the latest collection
    duration: float = 0.0
    last_success: float | None = None
    errors: int = 0  # reads that failed, since the start
    failures: int = 0  # whole collections that failed
    targets: dict[str, bool] = {}
