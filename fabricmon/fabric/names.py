"""When two spellings mean the same device or port."""

import re
from functools import lru_cache

from msgspec import Struct

_ADDRESS = re.compile(r"[\d.]+|[\da-f]{4}(\.[\da-f]{4}){2}")
_ABBREVIATED = re.compile(r"(et|eth|ethernet|hu|hundredgige|fh|fourhundredgige|port)\s*(\d.*)")
_LONG_FORMS = {"et": "ethernet", "eth": "ethernet", "hu": "hundredgige", "fh": "fourhundredgige"}
_LINUX_NIC = re.compile(r"(mlx\d|bnxt_re|irdma|ionic|efa|rxe|roce|rdma|hfi|hca|ib[ps\d]|en[pso]\d)")


def device_key(name: str) -> str:
    return name.strip().rstrip(".").casefold()


def short_name(key: str) -> str:
    """`gpu-1.example.org` is also called `gpu-1`. An address has no short form."""
    return key if " " in key or _ADDRESS.fullmatch(key) else key.partition(".")[0]


def is_no_host_name(name: str) -> bool:
    return " " in name or ":" in name or name.startswith("0x")


@lru_cache(maxsize=4096)
def is_anonymous(name: str) -> bool:
    """Return whether the name says nothing of which machine it is."""
    key = device_key(name)
    return is_no_host_name(key) or short_name(key) == "localhost" or bool(_ADDRESS.fullmatch(key))


@lru_cache(maxsize=4096)
def port_key(name: str) -> str:
    """`Eth1/1` is `Ethernet1/1`, and `Port 7` is `7`."""
    key = name.strip().casefold()
    if match := _ABBREVIATED.fullmatch(key):
        return ("" if match[1] == "port" else _LONG_FORMS.get(match[1], match[1])) + match[2]
    return key


def address_keys(guid: str | None, mac: str | None, port_name: str) -> list[str]:
    """Keys that name a port anywhere in the fabric. A switch's ports share one GUID."""
    keys = []
    if digits := _hex_digits(guid):
        keys.append(f"guid {digits} {_port_number(port_name)}")
    if digits := _hex_digits(mac):
        keys.append(f"mac {digits}")
    return keys


def address_family(key: str) -> str:
    """Return `guid` or `mac`."""
    return key.partition(" ")[0]


@lru_cache(maxsize=4096)
def _port_number(name: str) -> str:
    number = re.search(r"(?:^|/|^port\s*)(\d+)$", name.casefold())
    return number[1] if number else "1"


@lru_cache(maxsize=4096)
def _hex_digits(address: str | None) -> str:
    return re.sub(r"^0x|[:.\-\s]", "", (address or "").casefold()).lstrip("0")


def looks_like_a_nic(port_name: str) -> bool:
    return bool(_LINUX_NIC.match(port_name.casefold()))


@lru_cache(maxsize=4096)
def natural_order(name: str) -> tuple[str, ...]:
    """Sorts `mlx5_2` before `mlx5_10`."""
    return tuple(part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name))


class Place(Struct, frozen=True):
    """A port, or with no port a whole device."""

    device: str
    port: str | None = None

    def __str__(self) -> str:
        return f"{self.device} {self.port}" if self.port else self.device
