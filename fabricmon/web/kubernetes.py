"""Connect to the Kubernetes API server."""

import re

import httpx

from fabricmon.model.errors import InputError
from fabricmon.util.errors import RunError
from fabricmon.util.tls import client_context
from fabricmon.web.settings import KubernetesApi


def api_client(settings: KubernetesApi) -> httpx.AsyncClient:
    """Return a client for the API server, with the token and authority that the files hold now."""
    try:
        token = settings.token_file.read_bytes().strip() if settings.token_file else b""
        trust = client_context(settings.ca_file)
    except InputError as error:
        raise RunError(str(error)) from None
    except OSError as error:
        raise RunError(f"cannot read token_file: {error.strerror}") from None
    if not re.fullmatch(rb"[!-~]*", token):  # httpx would quote it in its error
        raise RunError("token_file does not hold a token")
    headers = {"Authorization": f"Bearer {token.decode()}"} if token else {}
    return httpx.AsyncClient(
        base_url=settings.url, headers=headers, verify=trust, timeout=None, trust_env=False
    )
