"""Keep one copy of the texts that thousands of ports have in common."""

from functools import lru_cache
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from fabricmon.model.reading import PortReading

T = TypeVar("T")

_LONGEST = 4096  # characters; this bounds what the caches hold
_PORT_FIELDS = ("name", "guid", "mac", "aliases", "wraps", "info", "speed_bps")
_PEER_TEXTS = ("device", "port", "guid", "mac", "aliases")


class SharedDict(dict[Any, Any]):
    """A dict that `shared` has returned."""

    __slots__ = ()


def shared(value: T) -> T:
    """Return an equal float, text, or tuple or dict of texts, that others may hold too.

    Never change it. Any other value is returned as it is.
    """
    if isinstance(value, float) or (isinstance(value, str) and len(value) <= _LONGEST):
        return cast(T, _first(value))
    if isinstance(value, tuple) and _is_short_text(value):
        return cast(T, _first(value))
    if isinstance(value, SharedDict):
        return value
    if isinstance(value, dict) and _is_short_text((*value, *value.values())):
        return cast(T, _first_dict(tuple(value.items())))
    return value


def _is_short_text(items: tuple[Any, ...]) -> bool:
    try:
        return len(",".join(items)) <= _LONGEST
    except TypeError:
        return False


@lru_cache(maxsize=4096)
def _first(value: object) -> object:
    return value


@lru_cache(maxsize=1024)
def _first_dict(items: tuple[tuple[str, str], ...]) -> SharedDict:
    return SharedDict({_first(key): _first(value) for key, value in items})


def compact(port: PortReading, values: Any) -> PortReading:
    """Return a port's reading in a form to keep: with these values, and with its texts shared."""
    texts: dict[str, Any] = {name: shared(getattr(port, name)) for name in _PORT_FIELDS}
    if peer := port.peer:
        texts["peer"] = replace(peer, **{name: shared(getattr(peer, name)) for name in _PEER_TEXTS})
    return replace(port, values=values, **texts)
