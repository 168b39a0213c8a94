"""Retire devices, and take them back into service."""

import logging
from dataclasses import asdict, dataclass
from typing import Annotated

import sqlalchemy as sa
from fastapi import HTTPException
from pydantic import Field

from fabricmon.fabric import words
from fabricmon.fabric.names import natural_order
from fabricmon.fabric.retirement import is_running, retired_devices
from fabricmon.fabric.state import Fabric
from fabricmon.features.oncall.journal import Journal
from fabricmon.features.oncall.records import Timestamp
from fabricmon.features.oncall.silence_matcher import find_devices, unknown_names
from fabricmon.fleet.hub.core import Core
from fabricmon.storage import log as change_log
from fabricmon.storage.sql import upsert
from fabricmon.storage.tables import retirements
from fabricmon.util.group_by import group_by
from fabricmon.util.selector import DeviceSelector, Selector, escape

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Retirement:
    fabric: str
    device: str
    retired_at: Timestamp
    retired_by: str
    comment: str
    grace_until: Annotated[
        Timestamp, Field(description="If it runs after this time, it is back in service")
    ]


class Retirements:
    """The retired devices of this hub's fabrics. Only the active hub of a fabric changes them."""

    def __init__(self, core: Core) -> None:
        self.core, self.journal = core, Journal(core.commit_soon)
        self._records: dict[tuple[str, str], Retirement] = {}

    def restore(self, connection: sa.Connection) -> None:
        for row in connection.execute(retirements.select()):
            if row.fabric in self.core.engine.watched:
                self._records[row.fabric, row.device] = Retirement(**row._asdict())
        self._tell_fabrics()

    def select(self, fabric: str | None, device: str | None) -> list[Retirement]:
        fabrics, devices = Selector(fabric), DeviceSelector(device)
        keys = sorted(self._records, key=lambda key: (key[0], natural_order(key[1])))
        return [self._records[k] for k in keys if fabrics.allows(k[0]) and devices.allows(k[1])]

    def find(
        self, fabric: str | None, device: str | None, rack: str | None
    ) -> list[tuple[str, str]]:
        """Return the fabric and name of each device that is meant. Refuse a name that is wrong."""
        wanted, racks = Selector(fabric), Selector(rack)
        fabrics = [each for each in self.core.engine.fabrics if wanted.allows(each.name)]
        earlier = DeviceSelector([escape(each.device) for each in self.select(fabric, None)])
        if unknown := [n for n in unknown_names(fabrics, device) if not earlier.matches(n)]:
            raise HTTPException(404, f"no device is known as {words.some(unknown, 20)}")
        # A host is in its rack on every fabric, although only one may give its location.
        in_racks = {
            port.device.name
            for each in (fabrics if rack else ())
            for port in each.ports
            if "rack" in port.location and racks.matches(port.location["rack"])
        }
        if rack and not in_racks:
            hint = "racks come from topology.locations, or from the plan"
            raise HTTPException(404, f"no device is known to be in rack {rack}; {hint}")
        found = [
            (each.name, one.name)
            for each in fabrics
            for one in (
                find_devices(each, DeviceSelector(device)) if device else each.ports.devices
            )
            if not rack or one.name in in_racks
        ]
        if not found and not (device and self.select(fabric, device)):
            raise HTTPException(404, "no device matches")
        return sorted(found, key=lambda key: (key[0], natural_order(key[1])))

    async def add(self, records: list[Retirement]) -> list[str]:
        """Store the retirements and apply them. Return the ids of the alerts that this ends."""
        await self.core.query(lambda connection: _store(connection, records))
        self._records |= {(each.fabric, each.device): each for each in records}
        ended = []
        for name, own in group_by(records, lambda each: each.fabric).items():
            watched = self.core.engine.watched[name]
            devices = list(filter(None, (watched.fabric.ports.find_device(r.device) for r in own)))
            text = f"Retired by {own[0].retired_by}: {own[0].comment}"
            ended += watched.end_alerts_of(devices, text, self.core.clock())
        self._tell_fabrics()
        self.core.publish([])
        await self.core.commit()
        return ended

    async def undo(self, records: list[Retirement], by: str) -> None:
        now = self.core.clock()
        await self.core.query(lambda connection: _delete(connection, records, by, now))
        self._forget(records)

    def review(self, now: float) -> None:
        """Take back into service the retired devices that run after their grace period."""
        back = [
            record
            for fabric in self.core.engine.fabrics
            for record in self._running_late(fabric, now)
        ]
        if back:
            names = words.some([each.device for each in back], 20)
            log.warning("Retired but running, and so monitored again: %s", names)
            self.journal.add(lambda connection: _delete(connection, back, change_log.SYSTEM, now))
            self._forget(back)

    def _running_late(self, fabric: Fabric, now: float) -> list[Retirement]:
        if not retired_devices(fabric):
            return []
        return [
            record
            for record in (self._records[fabric.name, name] for name in fabric.retired)
            if now > record.grace_until and (device := fabric.ports.find_device(record.device))
            if is_running(fabric, device, now)
        ]

    def _forget(self, records: list[Retirement]) -> None:
        for each in records:
            self._records.pop((each.fabric, each.device), None)
        self._tell_fabrics()

    def _tell_fabrics(self) -> None:
        for name, watched in self.core.engine.watched.items():
            retired = frozenset(device for fabric, device in self._records if fabric == name)
            if retired != watched.fabric.retired:
                watched.fabric.retired = retired
                watched.survey_again()


def _store(connection: sa.Connection, records: list[Retirement]) -> None:
    upsert(connection, retirements, [asdict(each) for each in records])
    for each in records:
        entry = each.retired_at, each.retired_by, "device.retired", each.device
        change_log.append(connection, *entry, fabric=each.fabric, comment=each.comment)


def _delete(connection: sa.Connection, records: list[Retirement], by: str, now: float) -> None:
    for each in records:
        key = {"fabric": each.fabric, "device": each.device, "retired_at": each.retired_at}
        connection.execute(retirements.delete().filter_by(**key))
        change_log.append(connection, now, by, "device.returned", each.device, fabric=each.fabric)
