"""TLS towards a broker or a hub. The server's certificate and name are always checked."""

import ssl

from fabricmon.fleet.settings import ServerSettings
from fabricmon.model.errors import InputError


def client_context(settings: ServerSettings) -> ssl.SSLContext | None:
    if not settings.uses_tls:
        return None
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise InputError(f"ca_file {settings.ca_file}: {_why(error)}") from None
    if settings.cert_file:
        try:  # the empty password keeps OpenSSL from prompting for one
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
        except OSError as error:
            files = f"cert_file {settings.cert_file}, key_file {settings.key_file or 'not set'}"
            raise InputError(f"{files}: {_why(error)}") from None
    return context


def _why(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return "expected certificates in PEM, and for a client its own key, unencrypted"
    return error.strerror or str(error)
