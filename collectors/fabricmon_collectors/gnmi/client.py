"""Makes the gNMI calls. This is the only module that needs grpcio and pygnmi."""

import asyncio
import base64
import contextlib
import ssl
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path
from typing import Any

import grpc
from pygnmi.spec.v080 import gnmi_pb2, gnmi_pb2_grpc

from fabricmon.model.collector import CollectorError
from fabricmon.model.errors import InputError
from fabricmon.util.files import read_text
from fabricmon_collectors.gnmi.fields import text
from fabricmon_collectors.gnmi.paths import parse_path
from fabricmon_collectors.gnmi.profile import Subscription
from fabricmon_collectors.gnmi.settings import GnmiTarget, GnmiTls
from fabricmon_collectors.gnmi.switch import PathError

MAX_MESSAGE_BYTES = 32 * 2**20
_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel would inherit the old one's back-off
    ("grpc.keepalive_time_ms", 310_000),  # servers in Go hang up on pings under 5 minutes apart
]
_Code = grpc.StatusCode
_SESSION_ERRORS = (_Code.UNAVAILABLE, _Code.UNAUTHENTICATED, _Code.DEADLINE_EXCEEDED)


class GnmiClient:
    """Holds a read-only connection to one switch."""

    def __init__(self, target: GnmiTarget, channel: grpc.aio.Channel) -> None:
        self._target = target
        self._channel = channel
        self._stub = gnmi_pb2_grpc.gNMIStub(channel)
        login = {"username": target.username, "password": target.password}
        self._login = tuple((k, v.get_secret_value()) for k, v in login.items() if v is not None)
        self._token = base64.b64encode(":".join(v for _, v in self._login).encode()).decode()
        self._encodings: Sequence[int] = ()

    @classmethod
    async def open(cls, target: GnmiTarget) -> "GnmiClient":
        """Connect. Certificates are read each time, so renewing them needs no restart."""
        address = f"dns:///{target.address}"
        if target.plaintext:
            return cls(target, grpc.aio.insecure_channel(address, _OPTIONS))
        credentials = await asyncio.to_thread(_credentials, target.tls)
        name = target.tls.server_name
        options = _OPTIONS + ([("grpc.ssl_target_name_override", name)] if name else [])
        return cls(target, grpc.aio.secure_channel(address, credentials, options))

    def use_basic_auth(self) -> None:
        """Send the login as an HTTP Basic header too, from now on."""
        if self._target.password:
            self._login = tuple(
                (dict(self._login) | {"authorization": f"Basic {self._token}"}).items()
            )

    async def models(self, timeout: float) -> list[str]:
        """Return the name and vendor of each model in the switch's Capabilities, if any."""
        request = gnmi_pb2.CapabilityRequest()
        try:
            answer = await self._stub.Capabilities(request, metadata=self._login, timeout=timeout)
        except grpc.aio.AioRpcError as error:
            if error.code() in _SESSION_ERRORS:
                raise self._explain(error) from None
            return []
        self._encodings = answer.supported_encodings
        return [f"{model.name} {model.organization}" for model in answer.supported_models]

    async def subscribe(
        self, wanted: Sequence[Subscription], period: float | None, encodings: Sequence[str]
    ) -> AsyncGenerator[Any, None]:
        """Yield each notification, and None when the switch has sent everything once.

        The subscriptions share one call, so they must have the same origin and target.
        """
        call = self._stub.Subscribe(metadata=self._login)
        try:
            # Keep our side open: some switches end the stream when it closes. If the call has
            # already ended, reading from it gives the true reason.
            with contextlib.suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
                await call.write(_request(wanted, period, self._encoding(encodings)))
            while (response := await call.read()) is not grpc.aio.EOF:
                match response.WhichOneof("response"):
                    case "update":
                        yield response.update
                    case "sync_response" if response.sync_response:
                        yield None
                    case "error":
                        raise PathError(self._redact(response.error.message))
        except grpc.aio.AioRpcError as error:
            raise self._explain(error) from None
        finally:
            call.cancel()

    async def aclose(self) -> None:
        await self._channel.close(None)

    def _encoding(self, preferred: Sequence[str]) -> int:
        codes = [gnmi_pb2.Encoding.Value(name.upper()) for name in preferred or ("json",)]
        offered = (code for code in codes if code in self._encodings)
        return int(next(offered, codes[0]))

    def _explain(self, error: grpc.aio.AioRpcError) -> Exception:
        details = self._redact(error.details() or "")
        reason = f"{error.code().name}: {details}"
        if error.code() not in _SESSION_ERRORS:
            return PathError(reason)
        if error.code() == _Code.UNAUTHENTICATED:
            fix = "Check `username` and `password`. For Cumulus Linux, set `profile: cumulus`."
            return CollectorError(f"refused the login ({reason})", fix)
        if "CERTIFICATE_VERIFY_FAILED" in details or "ostname" in details or "eer name" in details:
            fix = "Set `tls.ca_file` to its CA, and `tls.server_name` to the certificate's name."
            return CollectorError(f"has a certificate that cannot be verified ({reason})", fix)
        fix = "Check `address`, that gNMI is on, and whether it wants TLS or a client certificate."
        return CollectorError(f"cannot be reached ({reason})", fix)

    def _redact(self, message: str) -> str:
        """Hide the password, which a switch may quote in its error."""
        if password := dict(self._login).get("password"):
            message = message.replace(self._token, "***").replace(password, "***")
        return text(message) or "no reason given"


def _request(wanted: Sequence[Subscription], period: float | None, encoding: int) -> Any:
    target, origin = wanted[0].target, wanted[0].origin
    # Only a prefix may name a target, and where there is a prefix the origin must be in it.
    prefix = gnmi_pb2.Path(target=target, origin=origin) if target else None
    subscriptions = [
        gnmi_pb2.Subscription(
            path=gnmi_pb2.Path(
                origin="" if prefix else origin,
                elem=[
                    gnmi_pb2.PathElem(name=name, key=keys) for name, keys in parse_path(one.path)
                ],
            ),
            mode=gnmi_pb2.SAMPLE if period else gnmi_pb2.ON_CHANGE,
            sample_interval=round((period or 0) * 1e9),
        )
        for one in wanted
    ]
    return gnmi_pb2.SubscribeRequest(
        subscribe=gnmi_pb2.SubscriptionList(
            prefix=prefix,
            subscription=subscriptions,
            mode=gnmi_pb2.SubscriptionList.STREAM,
            encoding=encoding,
        )
    )


def _credentials(tls: GnmiTls) -> grpc.ChannelCredentials:
    """Load the TLS files. OpenSSL checks them first, as gRPC would only say "unavailable"."""
    ca, key, cert = map(_pem, (tls.ca_file, tls.key_file, tls.cert_file))
    # Not `util.tls`, which reads the CA file itself: this must check the text that gRPC gets.
    check = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca is not None:
            check.load_verify_locations(cadata=ca.decode("ascii", errors="ignore"))
    except (OSError, ValueError):
        fix = "Fix `tls.ca_file`."
        raise CollectorError(f"{tls.ca_file} holds no PEM certificate", fix) from None
    try:
        if tls.cert_file:
            check.load_cert_chain(tls.cert_file, tls.key_file, password="")
    except OSError:
        files = f"{tls.cert_file} and {tls.key_file}"
        fix = "Give a PEM certificate and its own key, without a passphrase."
        raise CollectorError(f"{files} are not a usable pair", fix) from None
    return grpc.ssl_channel_credentials(ca, key, cert)


def _pem(path: Path | None) -> bytes | None:
    try:
        return read_text(path, 2**22).encode() if path else None
    except InputError as error:
        raise CollectorError(str(error), "Check the files under `tls`.") from None
