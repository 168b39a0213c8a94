"""Names and addresses of devices and ports: what they reveal, how they compare and sort."""

import re
from functools import lru_cache

from msgspec import Struct

from fabricmon.util.name_keys import ADDRESS, device_key, short_name

_LINUX_NIC = re.compile(r"(mlx\d|bnxt_re|irdma|ionic|efa|rxe|roce|rdma|hfi|hca|ib[ps\d]|en[pso]\d)")


def is_no_host_name(name: str) -> bool:
    """Return whether this is a factory description or an address, and not a host name."""
    return " " in name or ":" in name or name.startswith("0x")


@lru_cache(maxsize=4096)
def is_anonymous(name: str) -> bool:
    """Return whether the name says nothing of which machine it is."""
    key = device_key(name)
    return is_no_host_name(key) or short_name(key) == "localhost" or bool(ADDRESS.fullmatch(key))


def address_keys(guid: str | None, mac: str | None, port_name: str) -> list[str]:
    """Return the keys that find a port anywhere in the fabric.

    A switch's ports share one GUID, so a GUID's key includes the port's number.
    """
    keys = []
    if guid and (digits := _hex_digits(guid)):
        keys.append(f"guid {digits} {_port_number(port_name)}")
    if mac and (digits := _hex_digits(mac)):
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
def _hex_digits(address: str) -> str:
    digits = address.casefold().removeprefix("0x").replace(":", "").replace(".", "")
    return "".join(digits.replace("-", "").split()).lstrip("0")


def looks_like_a_nic(port_name: str) -> bool:
    return bool(_LINUX_NIC.match(port_name.casefold()))


@lru_cache(maxsize=4096)
def natural_order(name: str) -> tuple[str, ...]:
    """Return a key that sorts `mlx5_2` before `mlx5_10`."""
    return tuple(part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name))


def port_in_words(name: str) -> str:
    """Name a port in a sentence: `swp9` as it is, but a bare number as `port 9` or `port 1/9`."""
    return name if name.strip("0123456789/:.") else f"port {name}"


class Place(Struct, frozen=True):
    """A port, or with no port a whole device."""

    device: str
    port: str | None = None

    def __str__(self) -> str:
        return f"{self.device} {port_in_words(self.port)}" if self.port else self.device
