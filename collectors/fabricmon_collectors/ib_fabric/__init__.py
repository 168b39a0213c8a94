"""The `ib_fabric` collector reads every port of an InfiniBand fabric from one node."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fabricmon_collectors.ib_fabric.collector import IbFabricCollector

__all__ = ["IbFabricCollector"]


def __getattr__(name: str) -> Any:
    """Import the collector on demand, because an agent needs only `own_ports`."""
    if name != "IbFabricCollector":
        raise AttributeError(name)
    from fabricmon_collectors.ib_fabric.collector import IbFabricCollector

    return IbFabricCollector
