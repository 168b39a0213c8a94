"""Input made to exhaust the machine is refused, by real processes under caps on memory and CPU."""

import bz2
import gzip
import json
import lzma
import re
import resource
from pathlib import Path

import pytest

from tests.support.commands import fabricmon
from tests.support.saved import IBSTAT

MEMORY = 2**30  # of address space, a good part of which NumPy's libraries take
CPU_SECONDS = 20
READING = b'{"v":1,"time":1767225600,"source":"s","device":"d","kind":"host"}\n'


def bomb(pack, filler):
    """4 GiB. Each of these formats lets one archive follow another."""
    return pack(filler * (2**22 // len(filler))) * 1024


def aliases(item):
    levels = [f"a{n}: &a{n} {item(f'*a{n - 1}')}" for n in range(1, 25)]
    return "\n".join(["a0: &a0 {x: y}", *levels]).encode()


FILES = {
    "gzip bomb": lambda: bomb(gzip.compress, b"\0"),
    "xz bomb of blank lines": lambda: bomb(lzma.compress, b"\n"),
    "bzip2 bomb": lambda: bomb(bz2.compress, b"a"),
    "bomb of one sound reading": lambda: bomb(gzip.compress, READING),
    "one long line": lambda: gzip.compress(b"[]," * 2**20) * 40,
    "blank lines": lambda: gzip.compress(b"\n" * 2**20) * 120,
    "deep JSON": lambda: b'{"v": 1, "verdict": ' + b"[" * 2**20,
    "deep nesting": lambda: b"a: " + b"[" * 2**20,
    "exploding aliases": lambda: aliases(lambda name: f"[{', '.join([name] * 9)}]"),
    "exploding merges": lambda: aliases(lambda name: f"{{<<: [{', '.join([name] * 9)}]}}"),
}
COMMANDS = {
    "replay": "replay {}",
    "inspect": "inspect {}",
    "audit": "audit {}",
    "plan save": "plan save {}",
    "plan check": "plan check {}",
    "criteria": "audit ibstat --criteria {}",
    "earlier report": "audit ibstat --compare {}",
    "config": "replay none --config {}",
}
NAMED_IN_CONFIG = {
    "locations": {"topology": {"locations": "input"}},
    "secret": {"hub": {"url": "https://127.0.0.1", "token": {"file": "input"}}},
    "SNMP profile": {"collectors": {"snmp": {"profiles": {"own": {"file": "input"}}}}},
    "gNMI profile": {"collectors": {"gnmi": {"profiles": {"own": {"file": "input"}}}}},
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 * MEMORY, 2 * MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reader", "file"),
    [
        *((reader, "endless line") for reader in COMMANDS | NAMED_IN_CONFIG),
        *((reader, "endless input") for reader in ("replay", "inspect", "audit", "plan check")),
        *((reader, "gzip bomb") for reader in ("replay", "inspect", "audit", "config")),
        *((reader, "one long line") for reader in ("inspect", "audit", "earlier report")),
        ("replay", "xz bomb of blank lines"),
        ("replay", "bomb of one sound reading"),
        ("inspect", "bzip2 bomb"),
        ("audit", "blank lines"),
        ("earlier report", "deep JSON"),
        ("config", "deep nesting"),
        ("config", "exploding aliases"),
        ("config", "exploding merges"),
        ("SNMP profile", "exploding aliases"),
        ("gNMI profile", "exploding merges"),
    ],
)
def test_it_is_refused_with_the_limit_that_it_passed(tmp_path, reader, file):
    if file in FILES:
        (tmp_path / "input").write_bytes(FILES[file]())
    else:
        (tmp_path / "input").symlink_to("/dev/zero")
    (tmp_path / "ibstat").write_text(IBSTAT)
    (tmp_path / "site.yaml").write_text(json.dumps(NAMED_IN_CONFIG.get(reader)))
    command = COMMANDS.get(reader, "audit ibstat --config site.yaml")
    arguments = command.format("-" if file == "endless input" else "input").split()
    with Path("/dev/zero").open("rb") as zeros:
        result = fabricmon(*arguments, stdin=zeros, preexec_fn=cap, cwd=tmp_path)
    assert result.returncode == 2, result.stderr[-2000:]
    assert re.search("limit|maximum (nesting|recursion)", result.stderr)
    assert len(result.stderr) < 10_000
