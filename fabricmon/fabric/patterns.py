"""Names as people write them in a filter, route or silence: in any case, with `*` and `?`."""

from fnmatch import fnmatchcase

from fabricmon.util.name_keys import device_key, port_key, short_name


def is_pattern(text: str) -> bool:
    return "*" in text or "?" in text


def matches(pattern: str, name: str) -> bool:
    return fnmatchcase(name.casefold(), pattern.casefold().replace("[", "[[]"))


def device_matches(pattern: str, name: str) -> bool:
    """`gpu-1` and `gpu-1.example.org` match each other."""
    pattern, key = device_key(pattern), device_key(name)
    return matches(pattern, key) or matches(pattern, short_name(key)) or short_name(pattern) == key


def port_matches(pattern: str, name: str) -> bool:
    return matches(port_key(pattern), port_key(name)) or matches(pattern, name)


MAX_VALUES = 100  # of one filter
