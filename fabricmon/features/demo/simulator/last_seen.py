"""How an earlier run left a simulated pod."""

from dataclasses import dataclass, field

PortName = tuple[str, str]  # the device and the port


@dataclass
class LastSeen:
    """What was last read of a pod, as far as it outlasts the fault that caused it."""

    # By signal and index, then by port. Whole counts, with time in microseconds.
    counts: dict[tuple[str, int | None], dict[PortName, int]] = field(default_factory=dict)
    boot_ids: dict[str, str] = field(default_factory=dict)
    module_serials: dict[PortName, str] = field(default_factory=dict)
