"""Keep one copy of the texts that thousands of ports have in common."""

from functools import lru_cache
from typing import Any, TypeVar, cast

T = TypeVar("T")

_LONGEST = 4096  # characters; this bounds what the caches hold


def shared(value: T) -> T:
    """Return an equal text, or tuple or dict of texts, that others may hold too. Never change it.

    Any other value is returned as it is.
    """
    if isinstance(value, str) and len(value) <= _LONGEST:
        return cast(T, _first(value))
    if isinstance(value, tuple) and _is_short_text(value):
        return cast(T, _first(value))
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
def _first_dict(items: tuple[tuple[str, str], ...]) -> dict[object, object]:
    return {_first(key): _first(value) for key, value in items}
