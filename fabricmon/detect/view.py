"""A fabric at one moment, as rules read it."""

from collections.abc import Callable

from fabricmon.detect.onsets import SPREADING_SECONDS, Onsets
from fabricmon.fabric.ports import Port
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.table import NEVER
from fabricmon.fabric.view import FabricView


class View(FabricView):
    def __init__(
        self,
        fabric: Fabric,
        now: float,
        started: float = NEVER,
        onsets: Onsets | None = None,
        is_drained: Callable[[str], bool] = lambda host: False,
    ) -> None:
        super().__init__(fabric, now)
        self.started = started  # nothing could be heard before this
        self.onsets = onsets or Onsets()
        self.is_drained = is_drained  # whether a host was taken out of service on purpose

    def waves(self, kind: str, ports: list[Port]) -> dict[float, list[Port]]:
        """Group the ports that have a slowly spreading fault by when it began, earliest first."""
        gap = SPREADING_SECONDS + (self.interval(ports[0]) if ports else 0)
        return self.onsets.waves(kind, ports, self.now, gap)
