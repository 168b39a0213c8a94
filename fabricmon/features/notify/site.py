"""Where the links in a message lead."""

from dataclasses import dataclass
from urllib.parse import quote, urlencode

from fabricmon.detect.alert import Alert
from fabricmon.features.notify.settings import NotifySettings
from fabricmon.util.addresses import split_address


@dataclass(frozen=True)
class Site:
    url: str
    grafana: str | None = None

    def of_alert(self, alert: Alert) -> dict[str, str]:
        return {
            "alert": f"{self.url}/#/alerts/{alert.id}",
            "runbook": f"{self.url}/runbooks/{alert.kind}",
            "dashboard": self.dashboard(alert.fabric, alert.culprit.device, alert.culprit.port),
        }

    def dashboard(self, fabric: str, device: str = "", port: str | None = None) -> str:
        if self.grafana and port:
            query = urlencode({"var-fabric": fabric, "var-device": device, "var-port": port})
            return f"{self.grafana}/d/fabricmon-link?{query}"
        if self.grafana:
            return f"{self.grafana}/d/fabricmon-overview?{urlencode({'var-fabric': fabric})}"
        if port:
            path = "/".join(quote(part, safe="") for part in (fabric, device, port))
            return f"{self.url}/#/ports/{path}"
        return f"{self.url}/"


def site_of(settings: NotifySettings, listen: str, own_name: str, tls: bool) -> Site:
    host, port = split_address(listen)
    address = f"{own_name}:{port}" if host in ("", "0.0.0.0", "::") else listen
    guess = f"{'https' if tls else 'http'}://{address}"
    return Site(settings.external_url or guess, settings.grafana_url)
