"""Reduce the spellings of a device or port name to one key."""

import re
from functools import lru_cache

ADDRESS = re.compile(r"[\d.]+|[\da-f]{4}(\.[\da-f]{4}){2}")
_ABBREVIATED = re.compile(r"(et|eth|ethernet|hu|hundredgige|fh|fourhundredgige|port)\s*(\d.*)")
_LONG_FORMS = {"et": "ethernet", "eth": "ethernet", "hu": "hundredgige", "fh": "fourhundredgige"}


def device_key(name: str) -> str:
    return name.strip().rstrip(".").casefold()


def short_name(key: str) -> str:
    """Return `gpu-1` for `gpu-1.example.org`. An address has no short form."""
    return key if " " in key or ADDRESS.fullmatch(key) else key.partition(".")[0]


def is_same_device(one: str, other: str) -> bool:
    """Compare two names. `gpu-1` is `gpu-1.a.org`, but `gpu-1.b.org` is not."""
    one, other = device_key(one), device_key(other)
    return one in (other, short_name(other)) or other == short_name(one)


@lru_cache(maxsize=4096)
def port_key(name: str) -> str:
    """Return the same key for `Eth1/1` and `Ethernet1/1`, and for `Port 7` and `7`."""
    key = name.strip().casefold()
    if match := _ABBREVIATED.fullmatch(key):
        return ("" if match[1] == "port" else _LONG_FORMS.get(match[1], match[1])) + match[2]
    return key


class HostIndex(dict[str, list[tuple[str, int]]]):
    """Finds what belongs to a host, by its short or full name."""

    def add(self, host: str, number: int) -> None:
        self.setdefault(short_name(device_key(host)), []).append((host, number))

    def find(self, host: str) -> list[int]:
        namesakes = self.get(short_name(device_key(host)), ())
        return [n for known, n in namesakes if known == host or is_same_device(known, host)]
