"""Find the devices and ports that some pasted text names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from fabricmon.fabric.names import address_keys, natural_order
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.state import Fabric
from fabricmon.util.name_keys import port_key
from fabricmon.util.selector import DeviceSelector, PatternError, is_pattern

Found = tuple[Device | Port, str]  # and what matched, if that was not its name

MAX_WORDS = 64
MIN_PART = 4  # characters of a serial or a label; fewer would match by chance
_AROUND = "\"'`“”‘’<>(){}.,;:!"  # noqa: RUF001
_ADDRESS = re.compile(r"(0x)?([\da-f][:.-]?){12,16}", re.IGNORECASE)


def unwrap(text: str) -> str:
    """Remove the blanks, quotes and punctuation that come with pasted text."""
    return text.strip(_AROUND + " \t\r\n\u00a0\u200b\ufeff")


def split_words(text: str) -> list[str]:
    return [word for word in map(unwrap, re.split(r"[\s=|\"]+", text)) if word][:MAX_WORDS]


def find_exactly(fabric: Fabric, text: str) -> Iterator[Found]:
    """Yield what the text names as a whole, or else what its words name, as in a log line."""
    if found := list(_named(fabric, text, [])):
        yield from found
        return
    words = split_words(text)
    if selector := _host_list(text):
        yield from ((each, "") for each in fabric.ports.devices if selector.matches(each.name))
    for position, word in enumerate(words):
        following = [each for each in words[position + 1 : position + 3] if each.lower() != "port"]
        yield from _named(fabric, word, following[:1])
    # An InfiniBand description has spaces of its own, so its port is taken from the end.
    for device, *port in (text.rsplit(None, count) for count in (1, 2) if " " in text):
        if " " in device and (on_it := fabric.ports.find_port(device, " ".join(port))):
            yield on_it, ""


def find_loosely(fabric: Fabric, text: str) -> Iterator[Found]:
    """Yield the devices whose names hold the text, the ports of that name, and parts of labels."""
    part = text.casefold()
    devices = sorted(fabric.ports.devices, key=lambda each: natural_order(each.name))
    yield from ((each, "") for each in devices if part in each.name.casefold())
    if not text.isdigit():  # every switch has a port 7
        yield from ((port, "") for each in devices if (port := _port_of(each, text)))
    if len(part) >= MIN_PART:
        for label, found in _labels(fabric).items():
            yield from found if part in label else ()


def _named(fabric: Fabric, word: str, following: list[str]) -> Iterator[Found]:
    """Yield what one word names. The word that follows a device may name its port."""
    directory = fabric.ports
    exact = directory.find_device(word)
    for device in [exact] if exact else directory.namesakes(word):
        ports = (_port_of(device, name) for name in following)
        yield next(filter(None, ports), device), ""
    for cut in re.finditer(r"[:/\[,]", word):
        owner = directory.find_device(unwrap(word[: cut.start()]))
        if owner and (port := _port_of(owner, word[cut.end() :].rstrip("]"))):
            yield port, ""
    for label in dict.fromkeys([word, word.rpartition(":")[2]]):  # as in `SN:MT2204`
        yield from _labels(fabric).get(label.casefold(), ())
    if _ADDRESS.fullmatch(word):
        for key in address_keys(word, word, "1"):
            for port in directory.by_address.get(key, ()):
                shared = key.startswith("guid") and port.device.kind != "host"
                yield port.device if shared else port, f"Address {word}"


@lru_cache(maxsize=1)  # every fabric asks, and a long list takes a while to write out
def _host_list(text: str) -> DeviceSelector | None:
    """Return the first pattern or host list among the words of the text."""
    patterns = (word for word in split_words(text) if is_pattern(word) and word.strip("*?"))
    try:
        return DeviceSelector(list(islice(patterns, 1)))
    except PatternError:
        return None


def _port_of(device: Device, name: str) -> Port | None:
    """Find a port. NCCL writes `mlx5_2:1`, and people leave the `/1` out."""
    spellings = (name, name.replace(":", "/"), f"{name}/1")
    return next(filter(None, (device.names.get(port_key(each)) for each in spellings)), None)


def _labels(fabric: Fabric) -> dict[str, list[Found]]:
    """Return the ports by the serials of their modules, and by the labels of their cables."""

    def index() -> dict[str, list[Found]]:
        labels: dict[str, list[Found]] = defaultdict(list)
        for port in fabric.ports:
            if serial := (port.module_serial or "").strip():
                labels[serial.casefold()].append((port, f"Serial {serial}"))
            if cable := port.location.get("cable"):
                labels[cable.casefold()].append((port, f"Cable {cable}"))
        return dict(labels)

    # Locations are applied just before the rails are worked out.
    return fabric.cached("labels", (fabric.shape, fabric.info_changes, id(fabric.rails)), index)
