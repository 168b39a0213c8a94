"""Text from devices and users, as a database can hold it."""

import re

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """PostgreSQL refuses NUL, and UTF-8 has no lone surrogates. Both are spelled out."""
    return _UNSTORABLE.sub(lambda found: ascii(found[0])[1:-1], text)
