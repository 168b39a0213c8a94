"""Devices, their ports, and the sources that report them.

What the rules compare across ports is in the arrays of `PortTable`. The rest is in objects.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from fabricmon.fabric.names import Place, is_no_host_name
from fabricmon.fabric.pace import ASSUMED_INTERVAL
from fabricmon.fabric.table import NEVER, Table, blank
from fabricmon.model.reading import DeviceKind, LinkLayer, Peer, PortReading, PortState
from fabricmon.util.sharing import shared

UNKNOWN, UP, INIT, DOWN, ADMIN_DOWN = range(5)
STATE_CODES: dict[PortState, int] = {"up": UP, "init": INIT, "down": DOWN, "admin_down": ADMIN_DOWN}
DOWN_STATES = ("down", "admin_down")

NAMED_BY_NEIGHBOUR = -1
"""The lowest authority of a name. A source with a higher one may rename the port or device."""

NOT_A_CABLE = ("virtual", "aggregation", "lag")
"""The roles of ports that have no link of their own."""

REMOTE_SOURCES = (
    "ib_fabric",
    "ufm",
    "infiniband_exporter",
    "ibqueryerrors_exporter",
    "ufm_prometheus",
)
"""The sources that ask the fabric about a host, and get names that the host does not use."""

WATCH_COLUMNS = ("watched_since", "heard", "fresh_until", "interval")
"""The columns of `PortTable` that change with every reading."""


class Span(NamedTuple):
    start: float = NEVER
    end: float = NEVER  # infinite while it lasts


NO_SPAN = Span()
_NOTHING: dict[str, str] = {}


_NO_REPORT = PortReading(name="")


def identity_of(port: PortReading) -> tuple[str | None, str | None, tuple[str, ...]]:
    """Return the part of a report that says which port it is."""
    return port.guid, port.mac, port.aliases


class SpeedClaim(NamedTuple):
    """The speed and width that a source gave for a link, with the source's rank and interval."""

    speed_bps: float | None
    width: int | None
    rank: int
    interval: float


@dataclass(eq=False, slots=True)
class Feed:
    """What one source last said of one port."""

    port: "Port"
    source: "DeviceSource"
    name: str  # the source's name for the port
    time: float = NEVER
    state: PortState | None = None
    speed: SpeedClaim | None = None
    reported: PortReading = field(default_factory=lambda: _NO_REPORT)  # without its values
    identified: bool = False  # the port is known to be the one that `reported` means
    recorded: bool = False  # and all that it says has been taken in
    refused_peer: Peer | None = None  # a neighbour that a confined agent may not claim

    @property
    def identity(self) -> tuple[str | None, str | None, tuple[str, ...]]:
        return identity_of(self.reported)


@dataclass(eq=False, slots=True)
class DeviceSource:
    """One source's view of one device."""

    device: "Device"
    name: str
    heard: float = NEVER  # the time of its latest reading
    interval: float = ASSUMED_INTERVAL
    gaps: list[float] = field(default_factory=list)  # the latest times between its readings
    boot_id: str | None = None
    stream: str | None = None  # see `Sender`
    confined: bool = False
    since: float = NEVER  # the time of its first reading with this boot id and stream
    regular: bool = False  # it reports on a timer, so its silence means something
    gives_state: bool = False
    feeds: dict[str, Feed] = field(default_factory=dict)  # by the source's name for the port

    @property
    def remote(self) -> bool:
        return self.name in REMOTE_SOURCES


@dataclass(slots=True)
class Duplicate:
    """A further machine that reports under a device's name, and whose readings are refused."""

    mark: str  # what tells it apart, such as `boot id 7f3c`
    since: float
    heard: float
    interval: float


@dataclass(slots=True)
class FormerName:
    """A name that a device had before it was renamed."""

    name: str
    renamed_at: float
    heard: float  # when a source last used it
    sources: list[str]  # those that have taken up the new name
    # If the rename may have to be undone: each port's name, its former id and its present id.
    ports: list[tuple[str, int, int]] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Device:
    name: str
    kind: DeviceKind | None = None  # a guess, until the device is observed
    authority: int = NAMED_BY_NEIGHBOUR
    info: dict[str, str] = field(default_factory=dict)
    ports: list["Port"] = field(default_factory=list)
    names: dict[str, "Port"] = field(default_factory=dict)  # by `port_key`, aliases included
    sources: dict[str, DeviceSource] = field(default_factory=dict)
    heard: float = NEVER
    # "doubtful": links have dropped, and the readings that would tell why are still to come.
    health: Literal["alive", "doubtful", "down"] = "alive"
    outage: Span = NO_SPAN  # the latest time that it was off or restarting
    ended_outages: list[Span] = field(default_factory=list)  # the latest that its links showed
    silence: Span = NO_SPAN  # the latest gap in its readings that has ended
    first_heard: float = NEVER  # when it first reported itself
    duplicates: list[Duplicate] = field(default_factory=list)
    former_names: list[FormerName] = field(default_factory=list)

    @property
    def earlier_outages(self) -> list[Span]:
        """The outages before the latest. Links that bounce during a restart are part of it."""
        return [each for each in self.ended_outages if each.end <= self.outage.start]

    @property
    def self_reported(self) -> bool:
        """Whether its own agent reports it, and not only a sweep or a neighbour."""
        return self.authority > 0

    @property
    def confined(self) -> bool:
        """Whether its agent may speak only for this device."""
        return any(source.confined for source in self.sources.values())

    @property
    def observed(self) -> bool:
        """Whether any source reads it. If not, only its neighbours have named it."""
        return self.authority > NAMED_BY_NEIGHBOUR

    @property
    def nameless(self) -> bool:
        """Whether its neighbours know it only by a factory description or an address."""
        return not self.observed and is_no_host_name(self.name)

    @property
    def place(self) -> Place:
        return Place(self.name)


@dataclass(eq=False, slots=True)
class Port:
    id: int  # never reused within its fabric
    row: int  # in the arrays; used again once the port has retired
    device: Device
    name: str
    authority: int = NAMED_BY_NEIGHBOUR
    addresses: tuple[str, ...] = ()  # see `address_keys`
    adapter_since: float = NEVER  # when it got its present addresses
    swaps: int = 0  # changes of adapter since its device last restarted
    feeds: tuple[Feed, ...] = ()  # one for each source
    link_layer: LinkLayer | None = None
    state: PortState | None = None
    state_feed: Feed | None = None  # who set the state
    speed_feed: Feed | None = None  # whose speed and width count
    peer: "Port | None" = None  # remembered while the link is down
    names_peer: bool = False  # this end currently confirms `peer`
    declared_rail: str | None = None
    # Similar ports share their `info` and `location`, so replace those and never change them.
    info: Mapping[str, str] = field(default_factory=lambda: _NOTHING)  # see `all_info`
    module_serial: str | None = None
    downs: tuple[float, ...] = ()  # the drops that nothing explains
    shut: Span = NO_SPAN  # the latest time that it was down on purpose
    # The rack, unit, panel and cable.
    location: dict[str, str] = field(default_factory=lambda: _NOTHING)

    @property
    def all_info(self) -> dict[str, str]:
        """What its sources have said of it: `info`, and the module's serial."""
        return {**self.info} | ({"module_serial": self.module_serial} if self.module_serial else {})

    @all_info.setter
    def all_info(self, info: dict[str, str]) -> None:
        self.info = shared({key: text for key, text in info.items() if key != "module_serial"})
        self.module_serial = info.get("module_serial")

    def feed_of(self, source: str) -> Feed | None:
        return next((feed for feed in self.feeds if feed.source.name == source), None)

    @property
    def self_reported(self) -> bool:
        return self.authority > 0

    @property
    def observed(self) -> bool:
        return self.authority > NAMED_BY_NEIGHBOUR

    @property
    def place(self) -> Place:
        return Place(self.device.name, self.name)

    @property
    def ends(self) -> list["Port"]:
        return [self, self.peer] if self.peer else [self]

    def __repr__(self) -> str:
        return str(self.place)


class PortTable(Table):
    """The numbers of all ports, as arrays indexed by `Port.row`. Row 0 stands for no port."""

    def __init__(self) -> None:
        self.id = blank(0, np.int64)  # 0 in a free row
        self.peer = blank(0, np.intp)
        self.on_host = blank(False, bool)
        self.is_cable = blank(False, bool)  # a physical port, whatever is plugged into it
        self.state = blank(UNKNOWN, np.int8)
        self.since = blank(NEVER, float)  # when the state began
        self.seen_up = blank(False, bool)
        self.training_until = blank(NEVER, float)
        self.down_count = blank(0, np.int32)  # the length of `Port.downs`
        self.dropped_at = blank(NEVER, float)  # the latest drop, even if it is excused
        self.cleared_at = blank(NEVER, float)  # when a NIC's traffic counter last started again
        # The latest time that the NIC was being reset; see `record.downs`.
        self.reset_from = blank(NEVER, float)
        self.reset_until = blank(NEVER, float)
        self.speed_bps = blank(np.nan, float)
        self.width = blank(np.nan, float)
        self.best_speed_bps = blank(np.nan, float)
        self.best_width = blank(np.nan, float)
        self.speed_since = blank(NEVER, float)
        self.wait_tick_bits = blank(64, np.float32)
        self.planned = blank(False, bool)  # the cabling plan has a link here
        self.planned_speed_bps = blank(np.nan, float)
        # The port has been watched without a gap from `watched_since` to `heard`.
        self.watched_since = blank(NEVER, float)
        self.heard = blank(NEVER, float)
        self.fresh_until = blank(NEVER, float)
        self.interval = blank(ASSUMED_INTERVAL, float)
