"""The MQTT topics, keep-alive and error texts that agent and hub share."""

from urllib.parse import urlsplit

from fabricmon.fleet.settings import MqttSettings
from fabricmon.fleet.transport.wire import escape

KEEPALIVE = 30
NO_BROKER = "no MQTT broker answered; check whether it expects TLS or a certificate"
SILENT_BROKER = "the broker has stopped answering"
_REFUSALS = {
    1: "it does not speak MQTT 3.1.1",
    # Mosquitto has no other way to tell a 3.1.1 client of its `max_keepalive`.
    2: f"it rejects the client identifier, or a keep-alive of {KEEPALIVE} s",
    3: "it is unavailable",
    4: "bad user name or password",
    5: "not authorized; check the login or the client certificate",
}


def refusal(code: int) -> str:
    """Explain the return code of a CONNACK."""
    return f"the broker refuses: {_REFUSALS.get(code, f'code {code}')}"


def broker_address(settings: MqttSettings) -> tuple[str, int]:
    url = urlsplit(settings.url)
    return url.hostname or "", url.port or (8883 if settings.uses_tls else 1883)


class Topics:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.hubs = f"{prefix}/hubs"

    def of(self, fabric: str, kind: str, host: str) -> str:
        """Name a topic. `kind` is a scope, `ack` for the hub's answers, or `status`."""
        return f"{self.prefix}/{escape(fabric)}/{kind}/{escape(host)}"
