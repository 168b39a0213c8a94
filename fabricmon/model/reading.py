"""A reading: what one source saw of one device at one time. It is also a recording's line."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

FORMAT_VERSION = 1
DEFAULT_FABRIC = "default"
EXPORTER_RANK = -3  # the highest rank of a reading that is made of another exporter's series

Name = Annotated[str, Meta(min_length=1, max_length=255)]
MAX_TIME = 2**35  # in Unix seconds; the bound refuses milliseconds
Time = Annotated[float, Meta(ge=0, lt=MAX_TIME)]
DeviceKind = Literal["host", "switch"]
LinkLayer = Literal["infiniband", "ethernet"]
PortState = Literal["up", "init", "down", "admin_down"]

Values = dict[str, Any]
"""Signal name to number, or to {index: number}. A counter that the hardware lacks is absent."""


class Peer(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The far end of a link, as the near end knows it."""

    device: Name
    port: Name
    kind: DeviceKind | None = None
    guid: Name | None = None
    mac: Name | None = None
    aliases: tuple[Name, ...] = ()


class PortReading(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One port of a reading. A field that is left out is unknown to this source."""

    name: Name
    link_layer: LinkLayer | None = None
    state: PortState | None = None
    speed_bps: Annotated[float, Meta(ge=0, le=1e15)] | None = None
    width: Annotated[int, Meta(ge=0, le=64)] | None = None
    rail: int | Name | None = None
    guid: Name | None = None  # an adapter port's own GUID; on a switch port, the switch's
    mac: Name | None = None
    aliases: tuple[Name, ...] = ()  # other names for this port on its device
    peer: Peer | None = None
    values: Values = {}
    saturated: tuple[str, ...] = ()  # signals that stand at their ceiling
    wraps: tuple[str, ...] = ()  # signals that this source counts modulo 2**32
    down_times: tuple[Time, ...] = ()  # exactly when the latest link downs happened, if known
    info: dict[str, Any] = {}  # see `info.PORT_INFO`


class SubnetManager(Struct, kw_only=True, gc=False):
    guid: Name
    device: Name
    state: Literal["master", "standby", "discovering", "inactive"]
    priority: int = 0


class Subnet(Struct, kw_only=True, gc=False):
    """An InfiniBand subnet, as seen from one attached port."""

    name: Name
    managers: tuple[SubnetManager, ...]  # those that answered; empty when there is none
    partial: bool = False  # discovery missed a part, so absent is not down


class Sender(Struct, kw_only=True, frozen=True, gc=False):
    """What a hub knows of the agent that sent a reading of its own host. Only the hub sets it."""

    stream: Name  # names the agent's spool
    confined: bool  # it may speak only for its own host
    hosts: tuple[str, ...] = ()  # patterns for the other names that its token may use
    former_hosts: tuple[Name, ...] = ()  # the names that it has proved to have had


class Reading(Struct, kw_only=True, omit_defaults=True, gc=False):
    v: int
    time: Time
    source: Name
    device: Name
    kind: DeviceKind
    fabric: Name = DEFAULT_FABRIC
    boot_id: Name | None = None  # changes when, and only when, the device restarts
    interval: Annotated[float, Meta(gt=0, le=86400)] | None = None
    rank: Annotated[int, Meta(ge=-100, le=100)] = 0  # of two sources of a signal, the higher wins
    stream: Name | None = None
    seq: Annotated[int, Meta(ge=0)] | None = None
    ports: list[PortReading] = []
    info: dict[str, Any] = {}  # see `info.DEVICE_INFO`
    subnet: Subnet | None = None
    sender: Sender | None = None
