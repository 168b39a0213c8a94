"""Make TLS contexts. A file that can't be used raises an `InputError` that names it."""

import ssl
from pathlib import Path

from fabricmon.model.errors import InputError


def client_context(
    ca_file: Path | str | None, cert_file: Path | None = None, key_file: Path | None = None
) -> ssl.SSLContext:
    """Make a context that checks the server's name and certificate.

    Without `ca_file` it trusts the system's authorities. `cert_file` is the client's certificate.
    """
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        why = "expected certificates in PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"ca_file {ca_file}: {why}") from None
    if cert_file:
        _load_certificate(context, cert_file, key_file)
    return context


def server_context(cert_file: Path, key_file: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    _load_certificate(context, cert_file, key_file)
    return context


def _load_certificate(context: ssl.SSLContext, cert_file: Path, key_file: Path | None) -> None:
    try:  # the empty password keeps OpenSSL from prompting for one
        context.load_cert_chain(cert_file, key_file, password="")
    except OSError as error:
        why = error.strerror
        if isinstance(error, ssl.SSLError):
            why = "expected a certificate in PEM, and its own key, unencrypted"
        files = f"cert_file {cert_file}" + (f", key_file {key_file}" if key_file else "")
        raise InputError(f"{files}: {why}") from None
