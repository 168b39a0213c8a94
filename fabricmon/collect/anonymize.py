"""Replace the names, addresses and serials in readings, so that a site can pass a recording on.

Each value always gets the same stand-in, which is only a number and so cannot be reversed. A
stand-in keeps what the rules can tell from the original: which spellings mean the same thing, and
whether it is a real name at all. Text is replaced unless it is known to be harmless.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from fabricmon.model.reading import DEFAULT_FABRIC, Peer, PortReading, Reading, Subnet
from fabricmon.model.signals import SIGNALS
from fabricmon.util.name_keys import ADDRESS, device_key, port_key, short_name

_KEPT_INFO = {
    *("role", "model", "firmware", "chip_firmware", "board_id", "driver", "driver_version"),
    *("pci_address", "pcie_bridge", "gpu_distance", "lid", "wait_tick_bit_times", "could_be"),
    *("error_details", "mtu", "fec", "medium", "module_type", "module_vendor", "module_part"),
    *("module_fault", "diagnosis", "physical_link", "other_namespace", "presumed_peer"),
    *("pfc_priorities", "global_pause", "trust", "dscp_map", "ecn_priorities", "dcqcn"),
    "adaptive_routing",
}
# A port keeps a name that a driver or a switch would give it, since rails and cages show in it.
_PORT_WORDS = (
    "mlx|bnxt_re|irdma|ionic|efa|rxe|roce|rdmap?|hfi|hca|q?ib|en[psod]|eth?|ethernet|swp?|xe|ge|hu|fh|"
    "(?:four|eight)?hundredgige|port|port-?channel|bond|ae|lag|mgmt|management|ma|mlx5_bond|p|"
    "(?:ib|roce)[ps]"
)
_USUAL_PORT = re.compile(
    rf"(?:{_PORT_WORDS})?(?:[ _/:.-]?(?:np|[fspdvn])?\d{{1,5}}(?!\d)){{0,6}}", re.I
)
_MAC = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}|[0-9a-f]{4}(\.[0-9a-f]{4}){2}", re.I)
_IP = re.compile(r"\d+(\.\d+){3}")
_GUID = re.compile(r"0x[0-9a-f]+", re.I)
_NO_SERIAL = re.compile(r"[0 ]*(n/?a|none|null|unknown|-)?[0 ]*", re.I)


class Anonymizer:
    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)  # by kind, then value

    def apply(self, readings: Iterable[Reading]) -> list[Reading]:
        """Return copies with stand-ins. New devices are numbered in the order of their names."""
        readings = list(readings)
        peers = (port.peer for reading in readings for port in reading.ports if port.peer)
        for name in sorted({each.device for each in readings} | {peer.device for peer in peers}):
            self._device(name)
        return [self._reading(reading) for reading in readings]

    def _number(self, kind: str, value: str) -> int:
        known = self._numbers[kind]
        return known.setdefault(value, len(known) + 1)

    def _text(self, kind: str, value: str) -> str:
        return value and f"{kind}-{self._number(kind, value)}"

    def _reading(self, reading: Reading) -> Reading:
        fabric, boot_id = reading.fabric, reading.boot_id
        # The length of a boot id tells whether it is random, and so unique to one machine.
        digits = len(boot_id or "")
        return replace(
            reading,
            device=self._device(reading.device),
            fabric=fabric if fabric == DEFAULT_FABRIC else self._text("fabric", fabric),
            boot_id=boot_id and f"{self._number('boot', boot_id):0{digits}}",
            stream=reading.stream and self._text("stream", reading.stream),
            ports=[self._port(port) for port in reading.ports],
            info=self._info(reading.info),
            subnet=reading.subnet and self._subnet(reading.subnet),
            sender=None,
        )

    def _port(self, port: PortReading) -> PortReading:
        rail = port.rail
        return replace(
            port,
            name=self._port_name(port.name),
            rail=self._text("rail", rail) if isinstance(rail, str) and not rail.isdigit() else rail,
            guid=port.guid and self._guid(port.guid),
            mac=port.mac and self._mac(port.mac),
            aliases=tuple(map(self._port_name, port.aliases)),
            peer=port.peer and self._peer(port.peer),
            values={name: value for name, value in port.values.items() if name in SIGNALS},
            info=self._info(port.info),
        )

    def _peer(self, peer: Peer) -> Peer:
        return replace(
            peer,
            device=self._device(peer.device),
            port=self._port_name(peer.port),
            guid=peer.guid and self._guid(peer.guid),
            mac=peer.mac and self._mac(peer.mac),
            aliases=tuple(map(self._port_name, peer.aliases)),
        )

    def _subnet(self, subnet: Subnet) -> Subnet:
        managers = (
            replace(each, guid=self._guid(each.guid), device=self._device(each.device))
            for each in subnet.managers
        )
        return replace(subnet, name=self._text("subnet", subnet.name), managers=tuple(managers))

    def _info(self, info: dict[str, Any]) -> dict[str, Any]:
        return {key: self._fact(key, value) for key, value in info.items()}

    def _fact(self, key: str, value: Any) -> Any:
        text = str(value)
        if key in _KEPT_INFO or not text or (key == "module_serial" and _NO_SERIAL.fullmatch(text)):
            return value
        if key in ("netdev", "lag"):
            return self._port_name(text)
        return self._guid(text) if key.endswith("guid") else self._text(key, text.strip())

    def _device(self, name: str) -> str:
        key = device_key(name)
        if short_name(key) == "localhost":
            return "localhost"
        if _MAC.fullmatch(key):
            return self._mac(key)
        if ADDRESS.fullmatch(key):
            number = self._number("address", key)
            return f"198.{18 + (number >> 16)}.{number >> 8 & 255}.{number & 255}"  # for benchmarks
        if " " in key or ":" in key or key.startswith("0x"):  # a factory's description
            guid = _GUID.search(key)
            return f"unnamed {self._number('unnamed', key)}" + (
                f" {self._guid(guid[0])}" if guid else ""
            )
        host, _, domain = key.partition(".")
        return f"node-{self._number('node', host):05}" + (
            domain and f".{self._text('domain', domain)}"
        )

    def _port_name(self, name: str) -> str:
        if _MAC.fullmatch(name):
            return self._mac(name)
        if _USUAL_PORT.fullmatch(name) and not _IP.search(name):
            return name
        adapter, _, number = name.rpartition("/")
        if adapter and number.isdigit() and len(number) < 4:
            own = self._guid(adapter) if _GUID.fullmatch(adapter) else self._port_name(adapter)
            return f"{own}/{number}"
        return self._text("interface", port_key(name))

    def _guid(self, guid: str) -> str:
        return f"0x{self._address('guid', guid, 0x0200_0000_0000_0000):016x}"

    def _mac(self, mac: str) -> str:
        return self._address("mac", mac, 0x0200_0000_0000).to_bytes(6).hex(":")

    def _address(self, kind: str, spelling: str, base: int) -> int:
        """Return the same number for each spelling of an address. All zeros stay no address."""
        digits = re.sub(r"^0x|[\s:.-]", "", spelling.casefold()).lstrip("0")
        return base + self._number(kind, digits) if digits else 0
