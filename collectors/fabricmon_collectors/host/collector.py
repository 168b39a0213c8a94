"""Defines the base class and the settings of the host collectors."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator

from fabricmon.model.collector import Collection, Collector, CollectorSettings, Context, Note
from fabricmon.model.reading import FORMAT_VERSION, PortReading, Reading, Values
from fabricmon.model.settings import Seconds
from fabricmon.util.selector import check_patterns
from fabricmon_collectors.host.adapters import AdapterFinder
from fabricmon_collectors.host.sysfs import read_attr
from fabricmon_collectors.host.watchdog import HungError, Watchdog
from fabricmon_collectors.site_counters import SiteCounters, site_source

SITE_RANK = 2  # above every built-in source
SITE_DELAY = 0.001  # a source takes over only with a sample that is later than the owner's

Patterns = Annotated[
    tuple[str, ...],
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=str | list[str],
    ),
    AfterValidator(check_patterns),
]


class HostSettings(CollectorSettings):
    exclude: Patterns = ()
    """Shell patterns of names to skip, such as `mlx5_1[0-3]`. `ethtool` and `optics` also skip
    what `rdma` excludes."""
    timeout: Seconds = 2.0
    """How long one device may take. A slower one is skipped until its read returns."""


SettingsT = TypeVar("SettingsT", bound=HostSettings)


class HostCollector(Collector[SettingsT]):
    def __init__(self, settings: SettingsT, context: Context) -> None:
        super().__init__(settings, context)
        self.watchdog = Watchdog(settings.timeout, context.clock)
        self.finder = AdapterFinder(context.sysfs_root, self.watchdog, self.excludes_device)

    def excludes_device(self, name: str) -> bool:
        """Scan even excluded devices by default, to learn which interfaces are theirs."""
        return False

    def reading(self, source: str, rank: int, time: float, ports: list[PortReading]) -> Reading:
        return Reading(
            v=FORMAT_VERSION,
            time=time,
            source=source,
            device=self.context.host,
            kind="host",
            fabric=self.context.fabric,
            boot_id=self._boot_id,
            interval=self.context.interval,
            rank=rank,
            ports=ports,
        )

    def site_readings(
        self, collector: str, counters: SiteCounters, time: float, by_port: Mapping[str, Values]
    ) -> list[Reading]:
        """Return a reading of the counters that the site has mapped, if any port has one."""
        if not (ports := [PortReading(name=n, values=own) for n, own in by_port.items() if own]):
            return []
        return [self.reading(site_source(collector, counters), SITE_RANK, time + SITE_DELAY, ports)]

    async def close(self) -> None:
        self.watchdog.close()

    @cached_property
    def _boot_id(self) -> str | None:
        return read_attr(self.context.proc_root / "sys/kernel/random/boot_id") or None


def is_due(last: float | None, now: float, period: float) -> bool:
    """Return whether `period` has passed since `last`, or the clock has stepped back."""
    return last is None or not 0 <= now - last < period


def record_failures(collection: Collection, failures: Mapping[str, Exception]) -> None:
    for device, error in failures.items():
        collection.targets[device] = False
        collection.errors += 1
        fix = "Look in `dmesg` for its driver's errors"
        if isinstance(error, HungError):
            fix += "; if it is only slow, raise the collector's `timeout`"
        collection.notes.append(Note("warning", f"{device} cannot be read: {error}", f"{fix}."))
