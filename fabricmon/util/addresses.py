"""Settings types for the address of a server, and for a token to show it."""

import re
from typing import Annotated

from pydantic import AfterValidator, SecretStr

from fabricmon.model.settings import Secret


def split_address(address: str) -> tuple[str, int]:
    """Split `HOST:PORT` or `[IPV6]:PORT`. An empty host means every address."""
    match = re.fullmatch(r"(?:\[([^\]]+)\]|([^:\s]*)):([0-9]{1,5})", address)
    if not match or int(match[3]) > 65535:
        raise ValueError("expected HOST:PORT, such as 127.0.0.1:9743")
    return match[1] or match[2], int(match[3])


def _check_address(address: str) -> str:
    split_address(address)
    return address


def _check_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]+", token.get_secret_value()):
        raise ValueError("a token is printable ASCII, with no spaces")
    return token


Address = Annotated[str, AfterValidator(_check_address)]
Token = Annotated[Secret, AfterValidator(_check_token)]


def local_url(listen: str) -> str:
    """Return the URL at which this machine reaches a plain HTTP server that listens there."""
    host, port = split_address(listen)
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
