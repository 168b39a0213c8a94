"""The owner's token, with which the user who runs the daemon is an admin without any set-up.

The daemon makes it at each start, and keeps it in a file that only its own user and root can read.
A 401 answer names that file in a header. Any server could send such a header, so a command takes
the token only if the file's writer is running and holds the address that the command is calling.

`fabricmon check` imports this module, so it uses only the standard library.
"""

import fcntl
import json
import os
import socket
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote_to_bytes

HEADER = "Fabricmon-Owner-File"
FILE_PREFIX, FILE_SUFFIX = "owner-", ".token"
MAX_FILE_BYTES = 4096


@contextmanager
def publish_token(token: str, folder: Path, listening: Sequence[socket.socket]) -> Iterator[str]:
    """Keep the token in a private file in `folder`, and yield the header's value that names it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _remove_stale_files(folder)
    addresses = [address for each in listening for address in _addresses_of(each)]
    with ExitStack() as stack:
        for each in listening:  # nobody else can take the address until the file is gone
            stack.enter_context(each.dup())
        descriptor, name = tempfile.mkstemp(FILE_SUFFIX, FILE_PREFIX, folder)
        stack.callback(os.close, descriptor)
        stack.callback(Path(name).unlink, missing_ok=True)
        fcntl.flock(descriptor, fcntl.LOCK_EX)  # the kernel lets go of it if the daemon is killed
        content = {"token": token, "network": _network_id(), "addresses": addresses}
        os.write(descriptor, json.dumps(content).encode())
        yield quote(os.fsencode(name))


def find_token(header: str | None, client: str, server: str, port: int) -> str | None:
    """Return the owner's token for the server that answered a connection, if this user may have it.

    Send it only over a new connection to that same IP address. An older connection may lead to
    whoever had the port before the daemon, and a name may have other addresses.
    """
    path = Path(os.fsdecode(unquote_to_bytes(header or "")))
    if not path.match(f"{FILE_PREFIX}*{FILE_SUFFIX}") or not is_same_machine(client, server):
        return None
    try:
        with _open(path) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode) or not _is_locked(file):
                return None
            content = json.loads(file.read(MAX_FILE_BYTES))
    except (OSError, ValueError, RecursionError):
        return None
    address = _parse(server)
    everywhere = "0.0.0.0" if address.version == 4 else "::"
    match content:
        case {"token": str(token), "network": network, "addresses": list(held)} if (
            network == _network_id()
            and ([str(address), port] in held or [everywhere, port] in held)
        ):
            return token
    return None


def is_same_machine(client: str, server: str) -> bool:
    """Tell from the IP addresses of a connection's two ends whether it stays on this machine."""
    return _parse(server).is_loopback or _parse(client) == _parse(server)


def _parse(host: str) -> IPv4Address | IPv6Address:
    address = ip_address(host)
    return getattr(address, "ipv4_mapped", None) or address


def _addresses_of(listening: socket.socket) -> Iterator[tuple[str, int]]:
    host, port = listening.getsockname()[:2]
    yield str(_parse(host)), port
    if host == "::" and not listening.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY):
        yield "0.0.0.0", port


def _network_id() -> str:
    """Identify this machine and network namespace. Others may share the folder, as over NFS."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/net').readlink()}"
    except OSError:  # there is no /proc
        return socket.gethostname()


def _open(path: Path) -> IO[bytes]:
    """Open a file that a stranger may have named, without following a link or waiting on a pipe."""
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def _is_locked(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _remove_stale_files(folder: Path) -> None:
    """Remove what killed daemons left. Hubs over PostgreSQL may share the folder while they run."""
    for path in folder.glob(f"{FILE_PREFIX}*{FILE_SUFFIX}"):
        with suppress(OSError), _open(path) as file:
            if not _is_locked(file):
                path.unlink()
