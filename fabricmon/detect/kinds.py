"""The kinds of alert. Each has a runbook page of its name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    name: str
    family: str  # findings of one family about one link or device are one fault
    meaning: str


# Within a family, the kind that says most about the cause comes first.
_KINDS = (
    Kind("device_down", "device", "A switch or host is off, or has lost all of its links"),
    Kind("link_flap", "link", "A link keeps dropping"),
    Kind("link_down", "link", "A link that should be up is down"),
    Kind("link_degraded", "link", "A link, or a NIC's PCIe link, runs below its speed or width"),
    Kind("optic_degraded", "link", "A transceiver's light, bias or heat is out of line"),
    Kind("link_errors", "link", "A link corrupts data, or is about to"),
    Kind("pfc_deadlock", "deadlock", "Switches hold each other back in a circle"),
    Kind("pause_storm", "pressure", "One port stops its traffic with pause frames"),
    Kind("credit_stall", "pressure", "One InfiniBand port stops its traffic by giving no credit"),
    Kind("rail_asymmetry", "pressure", "A NIC, host or leaf lags behind its like"),
    Kind("congestion", "pressure", "Traffic waits, drops or is sent again for minutes on end"),
    Kind("retries_exceeded", "transport", "RDMA requests failed after their last retry"),
    Kind("miscabled", "cabling", "A cable is on another rail's leaf, or not where the plan has it"),
    Kind("subnet_manager", "subnet", "An InfiniBand subnet has no master manager, or a new one"),
    Kind("port_init", "init", "InfiniBand ports have a link but were never made active"),
    Kind("config_drift", "config", "A setting differs from the intent, or from most of the fabric"),
    Kind("duplicate_name", "name", "Several machines report under one name, and one is watched"),
    Kind("monitoring_gap", "watch", "A source has gone quiet, so nobody is watching its ports"),
)

KINDS: dict[str, Kind] = {kind.name: kind for kind in _KINDS}


def check_kind(kind: str) -> str:
    if kind not in KINDS:
        raise ValueError(f"no such kind of alert; expected one of {', '.join(KINDS)}")
    return kind
