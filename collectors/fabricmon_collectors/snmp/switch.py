"""Polls one switch, and keeps its state between polls."""

import asyncio
import ipaddress
import socket
from collections.abc import Callable, Mapping

from fabricmon.model.collector import Context, Note
from fabricmon.model.reading import FORMAT_VERSION, PortReading, Reading
from fabricmon_collectors.snmp.changes import UPTIME_SCALARS, LinkTracker, LinkTrap, Uptime
from fabricmon_collectors.snmp.engine import (
    SnmpAuthError,
    SnmpBackend,
    SnmpEndpoint,
    SnmpError,
    SnmpTimeoutError,
)
from fabricmon_collectors.snmp.entities import device_info
from fabricmon_collectors.snmp.mib import OIDS, Tables, Value, text
from fabricmon_collectors.snmp.ports import MAP_COLUMNS, PortMap, map_ports
from fabricmon_collectors.snmp.profile import STANDARD, Profiles, SnmpProfile, choose_profile
from fabricmon_collectors.snmp.readings import fast_columns, read_fast, read_slow, slow_columns
from fabricmon_collectors.snmp.settings import SnmpSettings, SnmpTarget, V3User, split_address
from fabricmon_collectors.snmp.walker import Walker

FAST_SOURCE, SLOW_SOURCE = "snmp", "snmp-slow"
SLOW_INTERVALS = 12
_SYSTEM_SCALARS = [OIDS[name] + ".0" for name in ("sysDescr", "sysObjectID", "sysName")]
_SCALARS = UPTIME_SCALARS + _SYSTEM_SCALARS
_COLUMN_NAMES = {oid: name for name, oid in OIDS.items()}


class SnmpSwitch:
    def __init__(
        self,
        target: SnmpTarget,
        settings: SnmpSettings,
        context: Context,
        engine: SnmpBackend,
        profiles: Profiles,
    ) -> None:
        self.target = target
        self.name = target.device
        self.fabric = target.fabric or context.fabric
        self.login = settings.login_for(target)
        self.ip: str | None = None
        self.system_name = ""
        self.profile_name = target.profile or STANDARD
        self.port_map = PortMap()
        self.answered: bool | None = None  # None until the first poll ends
        self.slow_is_due = False
        self.signals: set[str] = set()
        self.unplaced_sensors = 0
        self._settings = settings
        self._context = context
        self._profiles = profiles
        self._slow_interval = settings.slow_interval or min(
            SLOW_INTERVALS * context.interval, 86400
        )
        # Two walkers, so that a slow table never holds up the counters.
        self._fast = Walker(engine, settings.retries, settings.max_repetitions)
        self._slow = Walker(engine, settings.retries, settings.max_repetitions)
        self._uptime = Uptime()
        self._links = LinkTracker(self._uptime, bool(settings.traps))
        self._description = ""
        self._map_tables = Tables()
        self._map_time: float | None = None
        self._failure: SnmpError | None = None
        self._errors = 0

    @property
    def profile(self) -> SnmpProfile:
        return self._profiles[self.profile_name]

    async def poll(self) -> Reading | None:
        """Read state and counters."""
        try:
            async with self._fast.connected(await self._endpoint(), _SCALARS) as scalars:
                reading = await self._read_counters(scalars)
        except SnmpError as error:
            self.fail(error)
            return None
        self.answered, self._failure = True, None
        self._errors += len(self._fast.problems)
        return reading

    async def poll_slow(self, system_names: Callable[[], Mapping[str, str]]) -> Reading | None:
        """Read neighbours, optics and inventory."""
        self.slow_is_due = False
        port_map, tables = self.port_map, Tables()
        try:
            async with self._slow.connected(await self._endpoint(), UPTIME_SCALARS):
                await self._slow.fill(tables, slow_columns(self.profile, tables))
        except SnmpError:
            self._errors += 1
            self.slow_is_due = True
            return None
        self._errors += len(self._slow.problems)
        if port_map is not self.port_map:  # the indexes may have moved meanwhile
            return None
        slow = read_slow(tables, port_map, self.profile, system_names())
        self.unplaced_sensors = slow.unplaced_sensors
        self.signals.update(*(port.values for port in slow.ports.values()))
        if any(port.peer for port in slow.ports.values()):
            self.signals.add("peer")
        reading = self._reading(self._context.clock(), list(slow.ports.values()))
        reading.source, reading.interval = SLOW_SOURCE, self._slow_interval
        reading.info = device_info(self._description, tables, self.profile)
        return reading

    def on_trap(self, trap: LinkTrap) -> Reading | None:
        port, now = self.port_map.ports.get(trap.if_index), self._context.clock()
        reading = self._links.on_trap(port, trap, now) if port else None
        return self._reading(now, [reading]) if reading else None

    def on_cold_start(self) -> None:
        """Forget the port map until the next poll, because a restart can renumber ifIndex."""
        self.port_map, self._map_time = PortMap(), None

    def fail(self, error: SnmpError) -> None:
        self.answered, self._failure = False, error
        self._errors += 1

    def take_errors(self) -> int:
        errors, self._errors = self._errors, 0
        return errors

    def notes(self) -> list[Note]:
        if self._failure:
            message = f"{self.name} ({self.target.address}): {self._failure}"
            return [Note("error", message, self._advice())]
        notes = [
            Note("warning", f"{self.name}: cannot read {_COLUMN_NAMES.get(oid, oid)}: {problem}")
            for oid, problem in (self._fast.problems | self._slow.problems).items()
        ]
        if self.answered and self._map_time is not None and not self.port_map.ports:
            fix = "let its SNMP view include IF-MIB"
            notes.append(Note("warning", f"{self.name} answers, but shows no port", fix))
        return notes

    def _advice(self) -> str:
        if isinstance(self._failure, SnmpAuthError):
            return "check the user, its passwords and protocols, and its rights on the switch"
        if not isinstance(self._failure, SnmpTimeoutError):
            return ""
        if isinstance(self.login, V3User):
            return (
                "check the address; a wrong privacy password, cipher or key_expansion "
                "also gets no answer"
            )
        return "check the address; a wrong community also gets no answer"

    async def _endpoint(self) -> SnmpEndpoint:
        host, port = split_address(self.target.address)
        if not self.ip or self.answered is False:
            self.ip = await _resolve(host)
        return SnmpEndpoint(self.ip, port, self.login, self._settings.timeout)

    async def _read_counters(self, scalars: dict[str, Value]) -> Reading:
        restarted = self._uptime.update(scalars, self._context.clock())
        if restarted:
            self._links = LinkTracker(self._uptime, bool(self._settings.traps))
            self._fast.forget()
            self._slow.forget()
            self._map_tables, self._map_time = Tables(), None
        self._identify(scalars)
        await self._refresh_map()
        port_map, tables, began = self.port_map, Tables(), self._context.clock()
        await self._fast.fill(tables, fast_columns(self.profile, tables))
        fast = read_fast(tables, port_map, self.profile)
        self._links.complete(fast, tables, began, self._context.clock())
        ports = list(fast.ports.values())
        for port in ports if restarted else ():
            port.wraps = ()  # the counters were reset; they did not wrap
        if self.slow_is_due:
            self.signals.update(*(port.values for port in ports))
        return self._reading(began, ports)

    def _identify(self, scalars: dict[str, Value]) -> None:
        description, object_id, name = (text(scalars.get(oid)) for oid in _SYSTEM_SCALARS)
        self.system_name = name or self.system_name
        if not self.target.profile and (description or object_id):
            self.profile_name = choose_profile(self._profiles, object_id, description)
        self._description = description or self._description

    async def _refresh_map(self) -> None:
        """Check the port names at every poll: a breakout or a card reset also renumbers ifIndex."""
        tables, known, now = Tables(), self._map_tables, self._context.clock()
        await self._fast.fill(tables, [OIDS["ifName"]])
        naming = "ifName" if tables.rows("ifName") or tables.failed else "ifDescr"
        await self._fast.fill(tables, [OIDS[naming]])
        partial = tables.has_failed(naming)
        seen, before = tables.rows(naming), known.rows(naming)
        same = seen.items() <= before.items() if partial else seen == before
        # Refresh half an interval early, or jitter could delay it by a whole one.
        limit = self._slow_interval - self._context.interval / 2
        due = self._map_time is None or not 0 <= now - self._map_time < limit
        if same and not due and not known.has_failed("ifType"):
            return
        await self._fast.fill(tables, MAP_COLUMNS)
        for column in tables.failed.intersection(known.columns) - known.failed if same else ():
            tables.columns[column] = known.columns[column]
            tables.failed.discard(column)
        port_map = map_ports(tables, self.profile)
        port_map.clear_removed_info(self.port_map)
        if port_map != self.port_map:
            self.port_map, self.slow_is_due = port_map, True
        self._map_tables = tables
        if due:
            self._map_time, self.slow_is_due = now, True

    def _reading(self, time: float, ports: list[PortReading]) -> Reading:
        return Reading(
            v=FORMAT_VERSION,
            time=time,
            device=self.name,
            kind="switch",
            fabric=self.fabric,
            boot_id=self._uptime.boot_id,
            ports=ports,
            source=FAST_SOURCE,
            interval=self._context.interval,
        )


async def _resolve(host: str) -> str:
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        pass
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_DGRAM)
    except (OSError, UnicodeError):
        raise SnmpError(f"cannot resolve {host}") from None
    # Prefer IPv4: agents often listen only there, and UDP cannot try each address in turn.
    return str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])
