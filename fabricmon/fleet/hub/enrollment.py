"""Give hosts their own tokens, and write the files with which each one's agent reaches the hub."""

import re
import ssl
from pathlib import Path

import sqlalchemy as sa
import yaml
from pydantic import ValidationError

from fabricmon.fleet.settings import HubSettings
from fabricmon.model.errors import InputError
from fabricmon.util import hostlist
from fabricmon.util.data_folder import make_private_folder, private_opener
from fabricmon.util.files import read_text
from fabricmon.util.selector import escape
from fabricmon.util.tls import client_context
from fabricmon.web import tokens
from fabricmon.web.errors import one_line
from fabricmon.web.settings import ApiSettings

_CERTIFICATE = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


class Enrollment:
    """Hosts that are to send to one hub. The constructor checks all that it is given."""

    def __init__(self, hosts: str, fabric: str, url: str, ca_file: Path | None) -> None:
        try:
            self.hosts = list(dict.fromkeys(hostlist.expand(hosts)))
            self._hub = HubSettings(url=url)
        except ValidationError as error:
            raise InputError(f"--{one_line(error.errors())}") from None
        except ValueError as error:
            raise InputError(str(error)) from None
        if not self._hub.uses_tls:
            raise InputError("--url: expected https://, or tokens would cross the network in clear")
        self._fabric, self._authority = fabric, ""
        self._tokens = [_new_token(host, fabric) for host in self.hosts]
        if ca_file:
            client_context(ca_file)
            # A private key that shares the file must not reach the hosts.
            self._authority = "\n".join([*_CERTIFICATE.findall(read_text(ca_file)), ""])

    def make_tokens(
        self, connection: sa.Connection, api: ApiSettings, replace: bool, by: str, now: float
    ) -> dict[str, str]:
        """Return each host's new token. Only the token of an agent is ever replaced."""
        roles = {each.name: each.role for each in tokens.describe(connection, api)}
        for host in (host for host in self.hosts if roles.get(host) == "ingest"):
            if not replace:
                raise InputError(f"{host} has a token already; give --replace to revoke it")
            tokens.revoke(connection, api, host, by, now)
        return {new.name: tokens.create(connection, api, new, by, now) for new in self._tokens}

    def write(self, folder: Path, secrets: dict[str, str]) -> None:
        """Write a private folder for each host."""
        for host, token in secrets.items():
            hub = {"url": self._hub.url, "token": token}
            hub |= {"ca_file": "ca.pem"} if self._authority else {}
            config = {"fabric": self._fabric, "host": host, "hub": hub}
            files = {"agent.yaml": yaml.safe_dump(config, sort_keys=False)}
            files |= {"ca.pem": self._authority} if self._authority else {}
            try:
                make_private_folder(folder / host)
                for name, text in files.items():
                    with open(folder / host / name, "w", opener=private_opener) as file:
                        file.write(text)
            except OSError as error:
                raise InputError(f"cannot write {folder / host}: {error.strerror}") from None


def _new_token(host: str, fabric: str) -> tokens.NewToken:
    try:
        return tokens.NewToken(name=host, role="ingest", hosts=(host,), fabrics=(escape(fabric),))
    except ValidationError as error:
        raise InputError(f"the host {host[:80]!r}: {one_line(error.errors())}") from None
