"""Examine a hub's fleet: which rules are blind on which devices, and what nobody watches."""

from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import BaseModel, Field

from fabricmon.detect.blind_spots import How, fabric_inputs, find_blind_spots
from fabricmon.detect.engine import EngineSettings
from fabricmon.detect.registry import RULES
from fabricmon.fabric.names import natural_order
from fabricmon.fabric.ports import Device
from fabricmon.fabric.state import Fabric
from fabricmon.fabric.words import some
from fabricmon.features.doctor.blind_spots import explain
from fabricmon.model.collector import Note
from fabricmon.util.group_by import group_by
from fabricmon.util.text import counted

NAMES_SHOWN = 8


class FleetBlindSpot(BaseModel):
    rule: str
    how: How = Field(description="`partly blind`: it has only the link's state, but needs more")
    why: str
    fix: str
    ports: int
    of_ports: int = Field(description="The ports with a link that the rule applies to")
    hosts: list[str]
    switches: list[str]


class FabricSight(BaseModel):
    fabric: str
    ports: int = Field(description="Those that are being read, and have a link")
    blind_spots: list[FleetBlindSpot]
    silent: list[str] = Field(description="Devices whose readings have stopped")
    unwatched: list[str] = Field(description="Devices that only their neighbours name")


class OverrideReach(BaseModel):
    match: str
    ports: int


class FleetSight(BaseModel):
    fabrics: list[FabricSight]
    overrides: list[OverrideReach] = Field(description="In the config's order")


def examine_fleet(fabrics: list[Fabric], settings: EngineSettings, now: float) -> FleetSight:
    reach = zip(settings.overrides, settings.ports_by_override(fabrics), strict=True)
    return FleetSight(
        fabrics=[_examine(each, settings, now) for each in sorted(fabrics, key=lambda f: f.name)],
        overrides=[OverrideReach(match=str(each.match), ports=ports) for each, ports in reach],
    )


def _examine(fabric: Fabric, settings: EngineSettings, now: float) -> FabricSight:
    def names(devices: Iterable[Device]) -> list[str]:
        return sorted({each.name for each in devices} - fabric.retired, key=natural_order)

    inputs = fabric_inputs(fabric, settings.limits_for(fabric), now)
    spots = []
    for spot in find_blind_spots(inputs):
        why, fix = explain(spot)
        devices = {port.device for port in spot.ports}
        spots.append(
            FleetBlindSpot(
                rule=spot.rule,
                how=spot.how,
                why=why,
                fix=fix,
                ports=len(spot.ports),
                of_ports=spot.of_ports,
                hosts=names(each for each in devices if each.kind == "host"),
                switches=names(each for each in devices if each.kind != "host"),
            )
        )
    fresh, devices = (fabric.table.fresh_until >= now).tolist(), set(fabric.ports.devices)
    unread = [each for each in devices if not any(fresh[port.row] for port in each.ports)]
    return FabricSight(
        fabric=fabric.name,
        ports=sum(map(len, inputs.values())),
        blind_spots=spots,
        silent=names(each for each in unread if each.observed and each.ports),
        unwatched=names(each for each in unread if not each.observed),
    )


def fleet_sections(sight: FleetSight) -> dict[str, list[Note]]:
    """Word the answer as `doctor`'s notes, by section."""
    sections = {f"Fleet: fabric {each.fabric}": list(_notes(each)) for each in sight.fabrics}
    if not sections:
        message = "Every rule is blind: the hub has no readings"
        sections["Fleet"] = [Note("warning", message, "See `fabricmon agents`.")]
    if sight.overrides:
        sections["Overrides"] = [
            Note("ok", f"{each.match} matches {counted(each.ports, 'port')}")
            if each.ports
            else Note("warning", f"{each.match} matches no port", "Check its names.")
            for each in sight.overrides
        ]
    return sections


def _notes(sight: FabricSight) -> Iterator[Note]:
    if sight.silent:
        fix = "See `fabricmon agents --problems`. If a device is gone, use `fabricmon retire`."
        yield Note("warning", f"Readings have stopped for {_listed(sight.silent, 'device')}", fix)
    if sight.unwatched:
        message = f"Only the far ends of their links are read: {_listed(sight.unwatched, 'device')}"
        yield Note("info", message, "Run an agent on each host, and a collector for the switches.")
    # Rules that lack the same input on the same devices share one note.
    alike = group_by(sight.blind_spots, lambda s: (s.how, s.why, s.ports, *s.hosts, *s.switches))
    for first, *others in alike.values():
        rules = ", ".join(each.rule for each in (first, *others))
        kinds = ((first.hosts, "host"), (first.switches, "switch"))
        where = " and ".join(_listed(names, noun) for names, noun in kinds if names)
        share = f"{first.ports:,} of {counted(first.of_ports, 'port')}"
        message = f"{rules} {'are' if others else 'is'} {first.how} on {share}, of {where}"
        level: Literal["info", "warning"] = "info" if first.how == "off" else "warning"
        yield Note(level, f"{message}: {first.why}", first.fix)
    lacking = {spot.rule for spot in sight.blind_spots}
    if sight.ports and (working := [rule.name for rule in RULES if rule.name not in lacking]):
        ports = counted(sight.ports, "port")
        yield Note("ok", f"These have all that they need on {ports}: {', '.join(working)}")


def _listed(names: list[str], noun: str) -> str:
    return f"{counted(len(names), noun)} ({some(names, NAMES_SHOWN)})"
