"""Defines mappings, which say what the series of each exporter mean."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fabricmon.model.info import PORT_INFO
from fabricmon.model.reading import EXPORTER_RANK, DeviceKind, LinkLayer, PortState
from fabricmon.model.settings import Settings
from fabricmon.model.signals import SIGNALS
from fabricmon.util.text import suggest
from fabricmon_collectors.profile_files import read_built_in

OWN_OUTPUT = "fabricmon"
"""The mapping of fabricmon's own `/metrics`."""

STATUS = ("state", "admin_state", "speed_bps", "lane_bps", "width", "last_change", "type")
"""What a series' value may say about a port, besides a signal."""
CLOCKS = ("boot_time", "uptime")
"""What it may say about a whole device."""
FIELDS = (*SIGNALS, *STATUS, *CLOCKS, "link_transitions", "sample_time")
FACTS = (
    *("state", "admin_state", "speed_bps", "width", "link_layer", "kind", "rail", "type"),
    *("peer_device", "peer_port", "peer_guid", "peer_kind", "is_virtual", "saturated", *PORT_INFO),
)
"""What a series' labels may say about a port."""

PLACEHOLDER = re.compile(r"\{(\w+)\}")
Label = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
MetricName = Annotated[str, Field(pattern=r"^[A-Za-z_:][A-Za-z0-9_:]*$")]
TableName = Literal["rdma", "ethtool", "ufm", "snmp", "gnmi", "signals"]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Templates = Annotated[
    tuple[str, ...], BeforeValidator(_as_list, json_schema_input_type=str | list[str])
]
Labels = Annotated[
    tuple[Label, ...], BeforeValidator(_as_list, json_schema_input_type=str | list[str])
]


class MetricMapping(Settings):
    """Says what one metric means."""

    to: str | None = None
    """The signal or field that its value gives. `{label}` in it stands for `rx` or `tx`."""
    counter: str | None = None
    """In place of `to`: the counter's name in the mapping's `table`."""
    scale: float = Field(1, gt=0)
    """Turns the value into the unit of the signal or counter."""
    index: Label | None = None
    """The label that holds the priority, queue or lane."""
    index_offset: int = 0
    """Added to that index."""
    facts: dict[str, Label] = Field(default_factory=dict)
    """Facts about the port, such as `state` or `peer_device`, each with the label that has it."""
    port: Templates = ()
    """How its labels name the port, if not as in the rest of the mapping."""

    @model_validator(mode="after")
    def _known(self) -> Self:
        if (self.to and self.counter) or not (self.to or self.counter or self.facts):
            raise ValueError("give `to`, `counter` or `facts`, but not both of the first two")
        if self.field and self.field not in FIELDS:
            raise ValueError(f"{self.to!r} is no signal or field" + suggest(self.field, FIELDS))
        if unknown := sorted(self.facts.keys() - {*FACTS}):
            raise ValueError(f"{unknown[0]!r} is no fact" + suggest(unknown[0], FACTS))
        index = SIGNALS[self.field].index if self.field in SIGNALS else None
        if bool(index) != bool(self.index):
            raise ValueError(
                f"{self.field} needs the label of its {index}" if index else "no index"
            )
        return self

    @property
    def field(self) -> str:
        """The signal or field, for one of its directions. It is empty if there is none."""
        return PLACEHOLDER.sub("rx", self.to or "")


def _long_form(metric: Any) -> Any:
    return {"to": metric} if isinstance(metric, str) else metric


AnyMetric = Annotated[
    MetricMapping, BeforeValidator(_long_form, json_schema_input_type=str | MetricMapping)
]


class ExporterMapping(Settings):
    source: str | None = Field(None, min_length=1, max_length=255)
    """The `source` of its readings; by default the mapping's name."""
    kind: DeviceKind = "host"
    """What its devices are, unless a series says so."""
    link_layer: LinkLayer | None = None
    """That of its ports, unless a series says so."""
    rank: int = Field(EXPORTER_RANK - 1, ge=-100, le=EXPORTER_RANK)
    """If two exporters give one signal, the higher rank counts. An agent outranks them all."""
    device: Labels = ()
    """Labels that may name the device, best first. The default is the usual labels of a target."""
    guid: Labels = ()
    """For a sweep of InfiniBand: labels that may hold the node's GUID. `device` then has its
    description."""
    fabric: Label | None = None
    """The label that names the fabric."""
    port: Templates = ()
    """How labels name the port, as `{device}/{port}`. The first whose labels exist is used."""
    skip_ports: dict[Label, str] = Field(default_factory=dict)
    """Series are not read if a label here matches its regular expression."""
    names: dict[MetricName, Label] = Field(default_factory=dict)
    """Metrics that name a device which is only known by address or GUID, each with that label."""
    table: TableName | None = None
    """The collector whose names for counters it shares."""
    prefix: re.Pattern[str] | None = None
    """A metric that starts with this is looked up in `table`, by the rest of its name."""
    respell: dict[re.Pattern[str], str] = Field(default_factory=dict)
    """Patterns to replace in that rest, to get the table's spelling."""
    metrics: dict[MetricName, AnyMetric] = Field(default_factory=dict)
    """What other metrics mean."""
    states: dict[int, PortState] = Field({0: "down", 1: "up"})
    """The state that each value of `state` and `admin_state` stands for."""
    omits_zeros: bool = False
    """The exporter leaves out an error counter until it has risen."""
    wraps_at: int | None = Field(None, ge=2**32)
    """The exporter starts its 64-bit counters again at this value."""

    @model_validator(mode="after")
    def _has_table(self) -> Self:
        if self.prefix and not self.table:
            raise ValueError("`prefix` needs a `table`")
        return self


@cache
def _built_in() -> dict[str, ExporterMapping]:
    return read_built_in(ExporterMapping, __file__, "mappings")


def resolve_mappings(own: Mapping[str, ExporterMapping]) -> dict[str, ExporterMapping]:
    """Return the built-in mappings with the user's. One with a built-in name adds to that one."""
    mappings = dict(_built_in())
    for name, mapping in own.items():
        if base := mappings.get(name):
            changes = {key: getattr(mapping, key) for key in mapping.model_fields_set}
            mapping = base.model_copy(update=changes | {"metrics": base.metrics | mapping.metrics})
        if not mapping.port or not (mapping.metrics or mapping.prefix):
            raise ValueError(f"{name} needs `port`, and `metrics` or `prefix`")
        if not mapping.table and any(metric.counter for metric in mapping.metrics.values()):
            raise ValueError(f"{name} names a `counter`, so it needs a `table`")
        mappings[name] = mapping
    return mappings


def fill(template: str, labels: Mapping[str, str]) -> str | None:
    """Put the labels' values into a template. Return None if one is missing."""
    try:
        return PLACEHOLDER.sub(lambda match: labels[match[1]], template)
    except KeyError:
        return None
