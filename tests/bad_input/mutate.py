"""Damage a sound sample, in the ways that break parsers."""

import re

_TOKEN = re.compile(rb'-?\d[\d.]*|"[^"\n]{0,80}"|[A-Za-z_]+')
_ODD = (
    *(b"", b"0", b"-1", b"0.5", b"1e308", b"1e999", b"nan", b"inf", b"-inf", b"0x", b"N/A", b"255"),
    *(str(number).encode() for number in (2**31, 2**32, 2**63, 2**64 - 1, 2**64, 10**400)),
    *(b"9" * 5000, "²".encode(), "٣".encode(), b"\x00", b"\xff\xfe", b"\x1b[2J", b"x" * 300),
    *(b"null", b"true", b"[]", b"{}", b'""', b'"7"', b'"\\ud800"', b'"\\u0000"', b'{"3": []}'),
    *(b"[" * 2000, b'"', b"'", b",", b":", b"\n", b"\t", b"*a", b"&a", b"!!binary", b"~nobody"),
)


def mutate(sample, random):
    for _ in range(random.choice((1, 1, 1, 2, 5))):
        sample = random.choice((*[_swap_token] * 5, _swap_byte, _cut, _shuffle_lines))(
            sample, random
        )
    return sample


def _swap_token(data, random):
    if not (tokens := list(_TOKEN.finditer(data))):
        return data
    start, end = random.choice(tokens).span()
    new = random.choice(_ODD) if random.random() < 0.8 else random.choice(tokens)[0]
    return data[:start] + new + data[end:]


def _swap_byte(data, random):
    at = random.randint(0, len(data))
    return data[:at] + random.randbytes(1) + data[at + 1 :]


def _cut(data, random):
    start = random.randint(0, len(data))
    return data[:start] + data[start + random.choice((1, 8, 64, len(data))) :]


def _shuffle_lines(data, random):
    lines = data.split(b"\n")
    at = random.randrange(len(lines))
    line = lines.pop(at) if random.random() < 0.5 else lines[at]
    lines.insert(random.randint(0, len(lines)), line)
    return b"\n".join(lines)


def any_bytes(size, random):
    """Runs of zeros and of ones are what hardware gives for "none" and "saturated"."""
    runs = (random.choice((bytes(8), b"\xff" * 8, random.randbytes(8))) for _ in range(0, size, 8))
    return b"".join(runs)[:size]
