"""What an alert carries beyond its findings: both ends, earlier alerts, and minutes of signal."""

from collections.abc import Iterable

import numpy as np

from fabricmon.detect.alert import Alert, Evidence
from fabricmon.detect.correlation.grouping import Fault
from fabricmon.detect.finding import Finding
from fabricmon.fabric import words
from fabricmon.fabric.ports import Port
from fabricmon.fabric.series import series
from fabricmon.fabric.state import Fabric
from fabricmon.model.signals import SIGNALS
from fabricmon.util.times import rfc3339

MAX_MEASURES = 16
MAX_RELATED = 8
MAX_SERIES = 8
LEAD_SECONDS = 300.0  # of signal before the onset
_PARTS = ("module_vendor", "module_part", "module_serial", "model", "firmware", "pci_address")


def of_findings(fault: Fault, head: Finding) -> list[Evidence]:
    own = [item for each in (head, *fault.findings) if each.opens for item in each.evidence]
    distinct = list({item.text: item for item in own}.values())
    paths = [item for item in distinct if item.type == "path"]
    measures = [item for item in distinct if item.type != "path"]
    others = [each for each in fault.findings if each.opens and each.kind != head.kind]
    others += [symptom.head for symptom in fault.symptoms if symptom.head.opens]
    texts = list(dict.fromkeys(each.summary for each in others))[:MAX_RELATED]
    related = [Evidence(type="related", text=text) for text in texts]
    return measures[:MAX_MEASURES] + paths[:1] + related


def of_ends(port: Port) -> list[Evidence]:
    items = []
    for end in port.ends:
        details = {key: end.info[key] for key in _PARTS if key in end.info} | end.location
        serial = f", module {details['module_serial']}" if "module_serial" in details else ""
        text = f"{words.located(end)} is {end.state or 'not watched'}{serial}"
        place = end.place
        items.append(
            Evidence(type="end", text=text, device=place.device, port=place.port, details=details)
        )
    return items


def of_earlier(alerts: Iterable[Alert]) -> list[Evidence]:
    return [
        Evidence(
            type="earlier_alert",
            text=f"{rfc3339(alert.opened_at)}: {alert.summary}",
            details={"id": alert.id, "kind": alert.kind, "severity": alert.severity},
        )
        for alert in alerts
    ]


def of_signals(fabric: Fabric, head: Finding, began_at: float) -> list[Evidence]:
    """The signals that were measured, then the link's traffic."""
    wanted: list[tuple[Port, str]] = []
    for item in head.evidence:
        port = fabric.ports.find_port(item.device or "", item.port or "")
        if port and item.signal in SIGNALS:
            wanted.append((port, item.signal))
    port = next((port for port in head.ports if port.observed), None)
    wanted = wanted[:2] + ([(port, "tx_bytes"), (port, "rx_bytes")] if port else [])
    return [
        Evidence(
            type="series",
            text=f"{each} {line.label}",
            device=each.device.name,
            port=each.name,
            signal=signal,
            unit=line.unit,
            points=line.points,
        )
        for each, signal in dict.fromkeys(wanted)
        for line in series(fabric, each, signal, began_at - LEAD_SECONDS)
        if line.column.index is None or np.any([value for _, value in line.points])
    ][:MAX_SERIES]
