"""Find the port that a person meant: `Port 07`, `swp7` and `IB1/7` may all be port 7."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import NamedTuple

from fabricmon.fabric.directory import Directory
from fabricmon.fabric.names import Place
from fabricmon.fabric.ports import Device, Port
from fabricmon.util.name_keys import device_key, port_key, short_name

# Words that say only that the number is a front-panel port.
_PLAIN = {"", "p", "port", "sw", "swp", "ib", "e", "et", "eth", "ethernet", "osfp", "qsfp"}
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(
    rf"\d\d?[-. ]+({_MONTHS})[a-z]*([-. ]+\d+)?|({_MONTHS})[a-z]*[-. ]+\d+"
    r"|(19|20)\d\d[-/]\d\d?[-/]\d\d?.*|\d\d?[/.]\d\d?[/.](19|20)\d\d.*"
)
_SWITCH_PORT = re.compile(r"([a-z]*)[ \-_#:]*(\d{1,6}(?:\s*[/:\-_.s]\s*\d{1,6}){0,4})")
_ADAPTER_PORT = re.compile(r"(.+?)(?:\s*[/:]\s*p?|[ ,]+(?:port|p)\s*)(\d)")
_MANAGED_SWITCH = re.compile(r"MF\d+;([^:]+):[^/]+(?:/U1)?", re.IGNORECASE)


class Spelling(NamedTuple):
    word: str
    numbers: tuple[int, ...]


class PortMatch(NamedTuple):
    device: Device | None = None
    ports: tuple[Port, ...] = ()  # more than one where the name is ambiguous
    absent: bool = False  # the device names its ports this way, but has not shown this one


def looks_like_a_date(port: str) -> bool:
    """Return whether a spreadsheet has made a date of a port, as it does of `1/2`."""
    return bool(_DATE.fullmatch(port.casefold()))


def plain_key(place: Place) -> tuple[str, object]:
    """Return a key that is equal for spellings that mean the same port on any device."""
    spelling = _switch_spelling(place.port or "")
    if spelling and spelling.word in ("", "p", "port"):
        return device_key(place.device), spelling.numbers
    return device_key(place.device), spelling or port_key(place.port or "")


class LooseFinder:
    """Finds ports by loosely spelt names. It does not see ports that are added after its use."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._devices: dict[str, Device | None] = {}
        self._spellings: dict[Device, dict[tuple[int, ...], list[tuple[str, Port]]]] = {}
        self._loose: dict[str, list[Device]] | None = None

    def device(self, name: str) -> Device | None:
        if name not in self._devices:
            managed = _MANAGED_SWITCH.fullmatch(name)
            plain = managed[1] if managed else name
            self._devices[name] = self._directory.find_device(plain) or self._loosely(plain)
        return self._devices[name]

    def one_of(self, names: Collection[str]) -> Callable[[str], bool]:
        """Return a test of whether a spelling means one of these devices, which may be gone."""
        loose = {_loose_name(short_name(device_key(name))) for name in names}

        def is_meant(name: str) -> bool:
            managed = _MANAGED_SWITCH.fullmatch(name)
            spellings = (managed[1],) if managed else (name, name.rpartition(" ")[0])
            if device := next(filter(None, map(self.device, filter(None, spellings))), None):
                return device.name in names
            return any(_loose_name(short_name(device_key(each))) in loose for each in spellings)

        return is_meant if names else lambda name: False

    def _loosely(self, name: str) -> Device | None:
        """Find `leaf-01` for `Leaf 1`, if no other device fits."""
        if self._loose is None:
            self._loose = defaultdict(list)
            for device in self._directory.devices:
                self._loose[_loose_name(device.name)].append(device)
        found = self._loose.get(_loose_name(name), [])
        return found[0] if len(found) == 1 else None

    def find(self, place: Place) -> PortMatch:
        device, name = self.device(place.device), place.port or ""
        if device is None:
            return self._by_description(place)
        if port := device.names.get(port_key(name)):
            return PortMatch(device, (port,))
        return (
            self._on_host(device, name) if device.kind == "host" else self._on_switch(device, name)
        )

    def _by_description(self, place: Place) -> PortMatch:
        """Find a NIC as UFM names it: the device is `gpu-001 mlx5_0`, and the port `Port 1`."""
        name, _, adapter = place.device.rpartition(" ")
        host = self.device(name) if name else None
        if host is None or host.kind != "host":
            return PortMatch()
        number = (place.port or "").casefold().removeprefix("port").strip()
        return self._on_host(host, f"{adapter}/{number}")

    def _on_host(self, host: Device, name: str) -> PortMatch:
        adapter, number = _adapter_spelling(name)
        known = [(_adapter_spelling(key), port) for key, port in host.names.items()]
        found = [p for (a, n), p in known if a == adapter and (None in (n, number) or n == number)]
        same_style = any(_shape(a) == _shape(adapter) for (a, _), _ in known)
        return PortMatch(host, tuple(dict.fromkeys(found)), same_style and not found)

    def _on_switch(self, switch: Device, name: str) -> PortMatch:
        wanted = _switch_spelling(name)
        if wanted is None:
            return PortMatch(switch)
        if switch not in self._spellings:
            self._spellings[switch] = defaultdict(list)
            for key, port in switch.names.items():
                if spelling := _switch_spelling(key):
                    self._spellings[switch][spelling.numbers].append((spelling.word, port))
        known, numbers = self._spellings[switch], wanted.numbers
        if all(port.name.isdecimal() and port.link_layer != "ethernet" for port in switch.ports):
            numbers = _infiniband_number(numbers)
        candidates = known.get(numbers, [])
        found = [port for word, port in candidates if word == wanted.word]
        found = found or [port for word, port in candidates if _same_word(wanted.word, word)]
        same_style = not found and any(
            len(others) == len(numbers) and _same_word(wanted.word, word)
            for others, ports in known.items()
            for word, _ in ports
        )
        return PortMatch(switch, tuple(dict.fromkeys(found)), same_style)


def _infiniband_number(numbers: tuple[int, ...]) -> tuple[int, ...]:
    """Return the flat port number: `1/7` is 7, and `7/2` or `1/7/2` is port 2 of cage 7."""
    if len(numbers) > 1 and numbers[0] == 1:
        numbers = numbers[1:]
    if len(numbers) == 2 and numbers[1] in (1, 2):
        return (2 * (numbers[0] - 1) + numbers[1],)
    return numbers


def _same_word(wanted: str, actual: str) -> bool:
    if wanted in _PLAIN and actual in _PLAIN:
        return True
    front_panel = actual.endswith("gige") or actual in ("xe", "ge")
    return (wanted in _PLAIN and front_panel) or (len(wanted) > 1 and actual.startswith(wanted))


@lru_cache(maxsize=4096)
def _switch_spelling(name: str) -> Spelling | None:
    if match := _SWITCH_PORT.fullmatch(name.strip().casefold()):
        return Spelling(match[1], tuple(map(int, re.findall(r"\d+", match[2]))))
    return None


@lru_cache(maxsize=4096)
def _adapter_spelling(name: str) -> tuple[str, int | None]:
    """Split a name: `mlx5_0:1` and `MLX5-0 port 1` are both adapter `mlx5 0`, port 1."""
    name = name.strip().casefold()
    if match := _ADAPTER_PORT.fullmatch(name):
        return _loose_name(match[1]), int(match[2])
    return _loose_name(name), None


def _loose_name(name: str) -> str:
    return " ".join(
        part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", name.casefold())
    )


def _shape(name: str) -> str:
    return re.sub(r"\d+", "#", name)
