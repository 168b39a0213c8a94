"""Receives linkDown and linkUp traps and informs through pysnmp."""

import hashlib
import ipaddress
import socket
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from pyasn1.codec.ber import decoder
from pyasn1.error import PyAsn1Error
from pysnmp.carrier.asyncio.dgram import udp, udp6
from pysnmp.entity import config
from pysnmp.entity.engine import SnmpEngine
from pysnmp.entity.rfc3413.ntfrcv import NotificationReceiver
from pysnmp.proto.mpmod.rfc3412 import SNMPv3Message
from pysnmp.proto.rfc1902 import OctetString
from pysnmp.proto.secmod.rfc3414.service import UsmSecurityParameters

from fabricmon.model.collector import Context, Note
from fabricmon_collectors.snmp.changes import LinkTrap
from fabricmon_collectors.snmp.mib import OIDS, Value
from fabricmon_collectors.snmp.pysnmp_engine import plain_values, usm_arguments
from fabricmon_collectors.snmp.readings import DOWN
from fabricmon_collectors.snmp.settings import TRAP_PORT, Login, TrapSettings, V3User, split_address
from fabricmon_collectors.snmp.switch import SnmpSwitch

MAX_PER_SECOND = 300  # from one address: enough for every port of a switch to bounce
MAX_BYTES = 8192
MAX_ENGINES = 8  # remembered for one address
MAX_NEW_ENGINES_PER_SECOND = 4  # from one address; each costs a key derivation
MAX_NOTES = 100
_CREDENTIALS_FIX = "check traps.community or traps.v3"
_RECEIVE_BUFFER = 4 * 2**20
_ENGINE_ID_PREFIX = bytes.fromhex("80004fb805")  # pysnmp's enterprise number; octets follow
_PORT_COLUMNS = tuple(
    OIDS[name] + "." for name in ("ifIndex", "ifOperStatus", "ifAdminStatus", "ifDescr", "ifName")
)


class TrapListener:
    """Accepts traps only from polled switches, with their credentials or the listener's."""

    def __init__(self, settings: TrapSettings, context: Context) -> None:
        self._settings = settings
        self._emit = context.emit
        self._switches: dict[str, list[SnmpSwitch]] = {}  # by source address
        self._communities: dict[Login, str] = {}  # pysnmp's name for each
        self._users: dict[tuple[bytes, str], V3User] = {}  # by engine ID and name
        self._users_from: dict[str, list[tuple[bytes, str]]] = defaultdict(list)
        self._second, self._counts = 0, Counter[tuple[str, str]]()
        self._notes: dict[Note, None] = {}
        self._dropped = 0
        self._handled = False
        self._sender, self._sender_engine = "", b""
        given = (settings.engine_id or "").removeprefix("0x")
        own = _ENGINE_ID_PREFIX + hashlib.sha256(context.host.encode()).digest()[:8]
        self.engine_id = bytes.fromhex(given) or own
        self._engine = self._listen()

    def watch(self, switches: Iterable[SnmpSwitch]) -> None:
        by_source = defaultdict(list)
        for switch in switches:
            for source in {switch.ip, *map(str, switch.target.trap_sources)}:
                if source:
                    by_source[source].append(switch)
            for login in (switch.login, self._settings.login):
                if login and not isinstance(login, V3User) and login not in self._communities:
                    name = self._communities[login] = f"community-{len(self._communities)}"
                    config.add_v1_system(self._engine, name, login.get_secret_value().encode())
        self._switches = dict(by_source)

    def take_problems(self) -> tuple[int, list[Note]]:
        """Return how many datagrams were dropped since the last call, and why."""
        problems = self._dropped, list(self._notes)
        self._dropped, self._notes = 0, {}
        return problems

    def close(self) -> None:
        self._engine.close_dispatcher()

    def _listen(self) -> Any:
        host, port = split_address(self._settings.listen, TRAP_PORT)
        module = udp6 if ":" in host else udp
        sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
        try:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
            sock.bind((host, port))
        except OSError:
            sock.close()
            raise
        engine = SnmpEngine(OctetString(self.engine_id))
        transport = udp6.Udp6Transport() if module is udp6 else udp.UdpTransport()
        config.add_transport(engine, module.DOMAIN_NAME, transport.open_server_mode(sock=sock))
        NotificationReceiver(engine, self._on_notification)

        transport.datagram_received = partial(self._admit, module.DOMAIN_NAME)
        return engine

    def _admit(self, domain: Any, datagram: bytes, address: Any) -> None:
        """Drop floods and unknown senders before decoding, which is expensive."""
        ip = ipaddress.ip_address(address[0])
        sender = self._sender = str(getattr(ip, "ipv4_mapped", None) or ip)
        if sender not in self._switches:
            fix = "if it is a polled switch, add the address to that target's trap_sources"
            self._drop("it is not a target", fix)
        elif len(datagram) > MAX_BYTES or self._over_rate("datagram", MAX_PER_SECOND):
            self._drop(f"over {MAX_BYTES} bytes, or over {MAX_PER_SECOND} a second")
        else:
            self._decode(datagram, domain, address)

    def _decode(self, datagram: bytes, domain: Any, address: Any) -> None:
        self._handled = False
        self._sender_engine, user, knows_clock = _v3_header(datagram)
        # pysnmp raises many kinds of error for a damaged message.
        with suppress(Exception):
            if user:
                self._add_user(self._sender_engine, user)
            dispatcher = self._engine.message_dispatcher
            dispatcher.receive_message(self._engine, domain, address, datagram)
        # Before a v3 inform, its sender asks for our ID and clock.
        discovery = user == "" or (self._sender_engine == self.engine_id and not knows_clock)
        if not self._handled and not discovery:
            self._drop("damaged, or its credentials are wrong", _CREDENTIALS_FIX)

    def _over_rate(self, what: str, limit: int) -> bool:
        if (second := int(time.monotonic())) != self._second:
            self._second = second
            self._counts.clear()
        self._counts[self._sender, what] += 1
        return self._counts[self._sender, what] > limit

    def _add_user(self, engine_id: bytes, user: str) -> None:
        """Derive the user's keys for an engine ID. A trap carries its sender's ID."""
        key = engine_id, user
        logins = [self._settings.login, *(each.login for each in self._switches[self._sender])]
        login = next(
            (each for each in logins if isinstance(each, V3User) and each.user == user), None
        )
        if not login or self._users.get(key) == login:
            return
        if engine_id != self.engine_id and self._over_rate("engine", MAX_NEW_ENGINES_PER_SECOND):
            return
        arguments = usm_arguments(login)
        config.add_v3_user(self._engine, securityEngineId=OctetString(engine_id), **arguments)
        self._users[key] = login
        known = self._users_from[self._sender]
        known += [] if key in known else [key]
        if len(known) > MAX_ENGINES and (oldest := known.pop(0)) in self._users:
            del self._users[oldest]
            config.delete_v3_user(self._engine, oldest[1].encode(), OctetString(oldest[0]))

    def _on_notification(self, *arguments: Any) -> None:
        self._handled = True
        values = dict(plain_values(arguments[4]))
        kind = values.get(OIDS["snmpTrapOID"] + ".0")
        if kind not in (OIDS["linkDown"], OIDS["linkUp"], OIDS["coldStart"]):
            return
        trap = _link_trap(kind == OIDS["linkUp"], values)
        switch = self._sending_switch(trap)
        if switch and kind == OIDS["coldStart"]:
            switch.on_cold_start()
        elif switch and trap and (reading := switch.on_trap(trap)):
            self._emit([reading])

    def _sending_switch(self, trap: LinkTrap | None) -> SnmpSwitch | None:
        login = self._authenticated_login()
        switches = self._switches[self._sender]
        own = [switch for switch in switches if switch.login == login]
        matching = own or (switches if login and login == self._settings.login else [])
        if len(matching) > 1 and trap:
            matching = [switch for switch in matching if trap.if_index in switch.port_map.ports]
        if len(matching) == 1:
            return matching[0]
        if matching:
            self._drop("several targets share that address and those credentials")
        else:
            self._drop("its credentials match no target at that address", _CREDENTIALS_FIX)
        return None

    def _authenticated_login(self) -> Login | None:
        message = self._engine.observer.get_execution_context("rfc3412.receiveMessage:request")
        name = message["securityName"].asOctets().decode(errors="replace")
        if not self._sender_engine:
            return next((key for key, each in self._communities.items() if each == name), None)
        login = self._users.get((self._sender_engine, name))
        # pysnmp lets an unsigned trap through under the name of a user who has a password.
        needed = 1 + bool(login and login.auth_password) + bool(login and login.privacy_password)
        return login if int(message["securityLevel"]) >= needed else None

    def _drop(self, why: str, fix: str = "") -> None:
        self._dropped += 1
        if len(self._notes) < MAX_NOTES:
            self._notes[Note("warning", f"dropped a trap from {self._sender}: {why}", fix)] = None


def _v3_header(datagram: bytes) -> tuple[bytes, str | None, bool]:
    """Return a message's engine ID, its user (None unless v3), and whether it gives a time."""
    try:
        message, _ = decoder.decode(datagram, asn1Spec=SNMPv3Message())
        security, _ = decoder.decode(message[2].asOctets(), asn1Spec=UsmSecurityParameters())
        user = security[3].asOctets().decode(errors="replace")
        return security[0].asOctets(), user, bool(security[1] or security[2])
    except (PyAsn1Error, ArithmeticError, TypeError, ValueError, RecursionError):
        return b"", None, False


def _link_trap(is_up: bool, values: dict[str, Value]) -> LinkTrap | None:
    index = next((oid.rpartition(".")[2] for oid in values if oid.startswith(_PORT_COLUMNS)), None)
    # Some agents omit the instance or give 0, so prefer the value of ifIndex.
    for oid, value in values.items():
        if f"{oid}.".startswith(_PORT_COLUMNS[0]) and isinstance(value, int):
            index = str(value)
            break
    if index is None:
        return None
    admin_column = OIDS["ifAdminStatus"] + "."
    admin = next((each for oid, each in values.items() if f"{oid}.".startswith(admin_column)), None)
    ticks = values.get(OIDS["sysUpTimeInstance"])
    return LinkTrap(
        state="up" if is_up else "admin_down" if admin == DOWN else "down",
        if_index=index,
        ticks=ticks if isinstance(ticks, int) else 0,
    )
