"""The settings of the `prometheus` collector, which a backtest uses too."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote, urlsplit

import httpx
from pydantic import Field, field_validator, model_validator

from fabricmon.model.collector import CollectorSettings
from fabricmon.model.settings import Seconds, Secret, Share
from fabricmon_collectors.profile_files import ProfileName, in_place_or_file
from fabricmon_collectors.prometheus.mapping import ExporterMapping, Label, resolve_mappings

_MATCHER = re.compile(
    r"""\s*([A-Za-z_]\w*)\s*(=~|!~|!=|=)\s*"""
    r"""("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[^\s"',{}]+)\s*(?:,|\Z)""",
    re.ASCII,
)
_PAGE = re.compile(r"(/api/v1(/.*)?|/(classic/)?graph|/query|/vmui)?/*$")  # copied from a browser
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class PrometheusSettings(CollectorSettings):
    url: str
    """The server, such as `http://prometheus:9090`. It needs Prometheus's query API."""
    selector: str = ""
    """Label matchers that every series must pass, such as `cluster="a"`."""
    token: Secret | None = None
    """A bearer token."""
    username: str | None = None
    """For basic authentication."""
    password: Secret | None = None
    """That user's password."""
    ca_file: Path | None = None
    """The certificate authority to trust for `https`, instead of the system's."""
    headers: dict[str, Secret] = Field(default_factory=dict)
    """More HTTP headers, such as a tenant's `X-Scope-OrgID`."""
    timeout: Seconds = 120.0
    """How long one query may take. A slower one is asked again in smaller parts."""
    load: Share = 0.5
    """The share of the time in which a query may be running. Only one runs at a time."""
    host_label: Label | None = None
    """The label that holds the name of a host or switch, if the usual ones do not."""
    mappings: dict[ProfileName, Annotated[ExporterMapping, in_place_or_file(ExporterMapping)]] = (
        Field(default_factory=dict)
    )
    """Your own mappings by name, each in place or as `{file: PATH}`. One with the name of a
    built-in mapping adds to it."""

    @model_validator(mode="before")
    @classmethod
    def _move_credentials(cls, section: Any) -> Any:
        """Take a user and password out of the URL, so that no message can show them."""
        if not isinstance(section, dict) or not isinstance(url := section.get("url"), str):
            return section
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        moved = {"url": parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()}
        if parts.username is not None:
            moved |= {"username": unquote(parts.username)}
            moved |= {} if parts.password is None else {"password": unquote(parts.password)}
        return section | moved

    @field_validator("url")
    @classmethod
    def _is_http(cls, text: str) -> str:
        try:
            url = httpx.URL(text)
        except (httpx.InvalidURL, UnicodeError):
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise ValueError("expected a URL such as http://prometheus:9090")
        return _PAGE.sub("", str(url.copy_with(query=None, fragment=None)), count=1)

    @field_validator("selector")
    @classmethod
    def _is_matchers(cls, text: str) -> str:
        """Write the matchers anew, so that nothing else can enter a query."""
        text, matchers, at = text.strip().removeprefix("{").removesuffix("}").strip(), [], 0
        while at < len(text):
            if not (match := _MATCHER.match(text, at)):
                raise ValueError('expected label matchers, such as cluster="a",job=~"node.*"')
            label, operator, value = match.groups()
            matchers.append(label + operator + (value if value[0] in "\"'" else json.dumps(value)))
            at = match.end()
        return ",".join(matchers)

    @field_validator("mappings")
    @classmethod
    def _are_complete(cls, own: dict[str, ExporterMapping]) -> dict[str, ExporterMapping]:
        resolve_mappings(own)
        return own

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("give both a username and a password, or neither")
        if self.token is not None and self.username is not None:
            raise ValueError("give a token or a username, not both")
        if not all(map(_HEADER_NAME.fullmatch, self.headers)):
            raise ValueError("headers: a name has only letters, digits and dashes")
        for secret in (*self.headers.values(), *([] if self.token is None else [self.token])):
            if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", secret.get_secret_value()):
                raise ValueError("a token or a header's value is one line of printable ASCII")
        return self
