"""The acceptance criteria, and where the site's own files are."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.model.settings import Seconds, Settings, Share
from fabricmon.util.quantities import parse_ratio, parse_size
from fabricmon.util.selector import check_patterns, split

CheckName = Literal[
    "rail_alignment",
    "cabling_plan",
    "oversubscription",
    "path_balance",
    "link_speed",
    "lossless_config",
    "firmware",
    "subnet",
    "link_health",
    "collectives",
]


def _listed(value: Any) -> Any:
    """`3`, `"3,4"` and `none` are lists too."""
    if isinstance(value, str):
        return [] if value.strip().lower() == "none" else split(value)
    return [value] if isinstance(value, int | float) else value


Positive = Annotated[float, Field(gt=0)]
Ratio = Annotated[Positive, BeforeValidator(parse_ratio, json_schema_input_type=float | str)]
Size = Annotated[int, Field(ge=1), BeforeValidator(parse_size, json_schema_input_type=int | str)]
Priority = Annotated[int, Field(ge=0, le=7)]
Priorities = Annotated[list[Priority], BeforeValidator(_listed)]
Pattern = Annotated[str, AfterValidator(check_patterns)]
Patterns = Annotated[list[str], BeforeValidator(_listed), AfterValidator(check_patterns)]


class CablingPlan(Settings):
    ignore: Patterns = Field(default_factory=list)
    """Devices whose cables are left out, such as `mgmt-*`."""


class Oversubscription(Settings):
    leaf: Ratio | None = None
    """Downlink to uplink capacity of each leaf, as `2:1`. Unstated, more than 1:1 only warns."""
    spine: Ratio | None = None
    """The same for each tier above the leaves that has uplinks."""


class PathBalance(Settings):
    least_load: Share = 0.1
    """The share of line rate that the busiest link must carry for a group to be judged."""
    hashed: Annotated[float, Field(gt=1)] = 2
    """How far the busiest link may lie above the mean, where flows are hashed."""
    adaptive: Annotated[float, Field(gt=1)] = 1.25
    """The same for a switch that reports adaptive routing."""


class LinkSpeed(Settings):
    nic_gbps: Positive | None = None
    """The speed of each compute NIC. Unstated, links are held to their like and to the plan."""
    link_layer: Literal["infiniband", "ethernet"] | None = None
    """The mode of each compute NIC. Unstated, it is that of the same NIC on other hosts."""
    gpu_distance: Literal["switch", "root", "numa", "remote"] = "root"
    """How far a compute NIC may be from its nearest GPU."""


class LosslessConfig(Settings):
    pfc_priorities: Priorities | None = None
    """Priorities with PFC on. Here and below, what is unstated is held to the majority."""
    ecn_priorities: Priorities | None = None
    """Priorities that must have ECN on; `none` for a fabric that runs without it."""
    trust: Literal["dscp", "pcp"] | None = None
    """What picks a packet's priority."""
    dscp_map: dict[Annotated[int, Field(ge=0, le=63)], Priority] | None = None
    """DSCP values and their priorities, as `{26: 3, 48: 6}`. Other values may map anywhere."""
    dcqcn: dict[str, str] | None = None
    """DCQCN parameters by the driver's names. Others may have any value."""
    global_pause: bool | None = None
    """Whether link-wide pause is on."""
    mtu: Annotated[int, Field(ge=576, le=65535)] | None = None
    """The MTU of NICs. Switches may have more."""
    fec: Literal["none", "firecode", "rs", "rs528", "rs544", "rs272"] | None = None
    """The FEC mode."""
    lossy_share: Share = 0.1
    """The share of a busy port's bytes that may go on priorities without PFC."""

    def declared(self) -> dict[str, str]:
        """What is stated, in the form of `Port.info`."""
        texts: dict[str, object] = {"trust": self.trust, "mtu": self.mtu, "fec": self.fec}
        for key in ("pfc_priorities", "ecn_priorities"):
            if (listed := getattr(self, key)) is not None:
                texts[key] = ",".join(map(str, sorted(set(listed)))) or "none"
        if self.global_pause is not None:
            texts["global_pause"] = "on" if self.global_pause else "off"
        texts["dscp_map"] = ",".join(f"{k}:{v}" for k, v in sorted((self.dscp_map or {}).items()))
        texts["dcqcn"] = ",".join(f"{k}={v}" for k, v in sorted((self.dcqcn or {}).items()))
        return {key: str(text) for key, text in texts.items() if text}


class Firmware(Settings):
    versions: dict[Pattern, Patterns] = Field(default_factory=dict)
    """Accepted firmware by model, as `{MT_0000000838: 28.39.*}`. Other models must be uniform."""
    drivers: dict[Pattern, Patterns] = Field(default_factory=dict)
    """Accepted versions by driver, as `{mlx5_core: 24.10-*}`."""
    switches: bool = True
    """Whether switches must tell their firmware. Saved InfiniBand output does not give it."""


class Subnet(Settings):
    standby: bool = True
    """Whether a standby manager is required."""
    pkeys: list[Annotated[str, Field(pattern=r"^0[xX][0-9a-fA-F]{1,4}$")]] = Field(
        default_factory=list
    )
    """Partition keys that every compute NIC must hold, as `0x8001`."""
    sharp: Literal["auto"] | bool = "auto"
    """Whether each switch needs a SHARP node. `auto` expects one where most of its model have."""


class LinkHealth(Settings):
    flaps: Annotated[int, Field(ge=0)] = 0
    """Drops that a link may have in the window. Shutdowns and restarts are not counted."""
    ber: Share = 1e-14
    """Errors left after FEC, for each bit. To pass, a link must prove that it is below this.
    If it is not stated, a lower `rules.link_errors.error_ratio` applies in its place."""
    confidence: Annotated[float, Field(ge=0.5, le=0.9999)] = 0.95
    """How sure that proof must be."""
    raw_ber: Share = 1e-5
    """Errors before FEC, for each bit. If it is not stated, a link also fails wherever the alert
    `link_errors` would warn, which is sooner for a weaker FEC."""
    optic_margin_db: Annotated[float, Field(ge=0)] = 2
    """How far received light must lie above the module's own low alarm. If it is not stated, a
    higher `rules.optic_degraded.alarm_margin_db` applies in its place."""
    least_load: Annotated[float, Field(ge=0, le=1)] = 0.01
    """The share of line rate that a link must carry over the window to be judged."""
    least_coverage: Share = 0.95
    """The share of the window for which a link must have been watched."""

    def in_force(self, key: Literal["ber", "raw_ber", "optic_margin_db"], of_alert: float) -> float:
        """Return a criterion as stated, or else the stricter of its default and the alert's."""
        own: float = getattr(self, key)
        stricter = max if key == "optic_margin_db" else min
        return own if key in self.model_fields_set else stricter(own, of_alert)


class Target(Settings):
    test: Pattern = "*"
    """The tests that it is for, such as `all_reduce` or `ib_*`."""
    size: Size
    """The message size, as `1GiB`. A log without it is judged at its next larger size."""
    share: Positive | None = None
    """The least share of line rate."""
    gbytes_per_second: Positive | None = None
    """The least bus bandwidth, in GB/s."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> "Target":
        if self.share is None and self.gbytes_per_second is None:
            raise ValueError("give share or gbytes_per_second")
        return self


def _default_targets() -> list[Target]:
    rings = {2**27: 0.2, 2**30: 0.5, 2**33: 0.8}
    shares = dict.fromkeys(("all_reduce", "all_gather", "reduce_scatter"), rings)
    shares |= {"alltoall": {2**30: 0.4, 2**33: 0.6}, "ib_*": {2**16: 0.8, 2**20: 0.9}}
    return [
        Target(test=test, size=size, share=share)
        for test, by_size in shares.items()
        for size, share in by_size.items()
    ]


class Collectives(Settings):
    line_rate_gbps: Positive | None = None
    """The speed of one NIC, where the audit has no fabric to take it from."""
    nics_per_host: Annotated[int, Field(ge=1)] | None = None
    """Compute NICs in a host. With no fabric to take it from, it is one for each rank."""
    targets: Annotated[list[Target], Field(max_length=200)] = Field(
        default_factory=_default_targets
    )
    """What each test must reach. A list here replaces the default one."""
    tail: Share = 0.9
    """The share of the median that the slowest of repeated runs must reach."""
    consistency: Share = 0.9
    """The share of the median that each host and rail must reach."""


class AuditSettings(Settings):
    skip: Annotated[list[CheckName], BeforeValidator(_listed)] = Field(default_factory=list)
    """Checks to leave out. The report says that they were."""
    window: Seconds = 86400
    """How far back a daemon's audit looks, unless it is given a window."""
    watched: Literal["both", "hosts", "switches"] = "both"
    """Which devices must have told their counters, settings and firmware for a pass."""
    leaves: Patterns = Field(default_factory=lambda: ["*leaf*"])
    """The names of leaves, for a fabric of which no host is known."""
    cabling_plan: CablingPlan = Field(default_factory=CablingPlan)
    """The cables against the plan."""
    oversubscription: Oversubscription = Field(default_factory=Oversubscription)
    """The ratios that the fabric was sold with."""
    path_balance: PathBalance = Field(default_factory=PathBalance)
    """How evenly parallel paths must be loaded."""
    link_speed: LinkSpeed = Field(default_factory=LinkSpeed)
    """What links and NICs must run at."""
    lossless_config: LosslessConfig = Field(default_factory=LosslessConfig)
    """The intended RoCE settings. The `config_drift` alert uses them too."""
    firmware: Firmware = Field(default_factory=Firmware)
    """Accepted versions."""
    subnet: Subnet = Field(default_factory=Subnet)
    """What an InfiniBand subnet must have."""
    link_health: LinkHealth = Field(default_factory=LinkHealth)
    """What each link must show over the window."""
    collectives: Collectives = Field(default_factory=Collectives)
    """What benchmarks must reach."""


class TopologySettings(Settings):
    plan: Path | dict[str, Path] | None = None
    """The cabling plan, or one for each fabric by name. It is read again on SIGHUP."""
    locations: Path | dict[str, Path] | None = None
    """A CSV of each port's rack, unit, front-panel name and cable label; or one for each fabric."""


class AuditConfig(HubConfig):
    """A config with the `topology` and `audit` sections."""

    topology: TopologySettings = Field(default_factory=TopologySettings)
    """The cabling plan, and where each port is found."""
    audit: AuditSettings = Field(default_factory=AuditSettings)
    """What the fabric is held to."""
