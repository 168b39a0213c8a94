"""Write what is known of a fault into its alert: the words, and the evidence."""

from collections.abc import Iterable

import numpy as np

from fabricmon.detect.alert import Alert, Evidence
from fabricmon.detect.correlation.grouping import Fault
from fabricmon.detect.finding import Finding
from fabricmon.detect.view import View
from fabricmon.fabric import words
from fabricmon.fabric.ports import Port
from fabricmon.fabric.series import series
from fabricmon.fabric.state import Fabric
from fabricmon.model.signals import SIGNALS
from fabricmon.util.ids import new_id
from fabricmon.util.times import rfc3339

MAX_EARLIER = 5
MAX_MEASURES = 16
MAX_RELATED = 8
MAX_SERIES = 8
LEAD_SECONDS = 300.0  # of signal before the onset
_END_DETAILS = ("module_vendor", "module_part", "module_serial", "model", "firmware", "pci_address")
# The charts of an alert grow for this long, and then stay as the record of its onset.
CHARTS_GROW_FOR = 240.0


def new_alert(view: View, head: Finding, began_at: float, earlier: list[Alert]) -> Alert:
    return Alert(
        id=new_id(view.now),
        kind=head.kind,
        severity=head.severity,
        current_severity=head.severity,
        began_at=began_at,
        opened_at=view.now,
        updated_at=view.now,
        fabric=view.fabric.name,
        culprit=head.culprit.place,
        summary=head.summary,
        action=head.action,
        evidence=_of_earlier(earlier[-MAX_EARLIER:]),
    )


def describe(alert: Alert, view: View, fault: Fault, head: Finding) -> None:
    """Give the alert the words of `head`, and the evidence of the whole fault."""
    port = head.culprit if isinstance(head.culprit, Port) else None
    alert.kind, alert.culprit = head.kind, head.culprit.place
    alert.summary = head.summary + fault.note
    alert.far_end = port.peer.place if port and port.peer else None
    rails = {view.rails.of(each) for each in head.ports or head.victims} - {None}
    alert.rail = rails.pop() if len(rails) == 1 else None
    # Light levels say best what to do about one link, whatever else is wrong with it.
    optic = next((f for f in fault.findings if f.kind == "optic_degraded" and f.opens), None)
    alert.action = (optic if optic and port and not head.also else head).action

    # What records the past is kept, since no later finding would bring it back.
    kept = [e for e in alert.evidence if e.type in ("earlier_alert", "series") or _is_failure(e)]
    if view.now - alert.opened_at <= CHARTS_GROW_FOR and alert.opened_at >= view.started:
        kept = [item for item in kept if item.type != "series"]
        kept += _of_signals(view.fabric, head, alert.began_at)
    alert.evidence = _of_findings(fault, head) + (_of_ends(port) if port else []) + kept


def add_failure(alert: Alert, failure: Finding) -> None:
    """Record in an alert the latest momentary failure that its fault caused."""
    item = Evidence(type="related", text=failure.summary, signal=failure.kind)
    alert.evidence = [*(each for each in alert.evidence if not _is_failure(each)), item]


def _is_failure(item: Evidence) -> bool:
    return item.type == "related" and item.signal is not None


def _of_findings(fault: Fault, head: Finding) -> list[Evidence]:
    own = [item for each in (head, *fault.findings) if each.opens for item in each.evidence]
    distinct = list({item.text: item for item in own}.values())
    paths = [item for item in distinct if item.type == "path"]
    measures = [item for item in distinct if item.type != "path"]
    others = [each for each in fault.findings if each.opens and each.kind != head.kind]
    others += [symptom.head for symptom in fault.symptoms if symptom.head.opens]
    texts = list(dict.fromkeys(each.summary for each in others))[:MAX_RELATED]
    related = [Evidence(type="related", text=text) for text in texts]
    return measures[:MAX_MEASURES] + paths[:1] + related


def _of_ends(port: Port) -> list[Evidence]:
    items = []
    for end in port.ends:
        info = end.all_info
        details = {key: info[key] for key in _END_DETAILS if key in info} | end.location
        serial = f", module {details['module_serial']}" if "module_serial" in details else ""
        text = f"{words.located(end)} is {end.state or 'not watched'}{serial}"
        place = end.place
        items.append(
            Evidence(type="end", text=text, device=place.device, port=place.port, details=details)
        )
    return items


def _of_earlier(alerts: Iterable[Alert]) -> list[Evidence]:
    return [
        Evidence(
            type="earlier_alert",
            text=f"{rfc3339(alert.opened_at)}: {alert.summary}",
            details={"id": alert.id, "kind": alert.kind, "severity": alert.severity},
        )
        for alert in alerts
    ]


def _of_signals(fabric: Fabric, head: Finding, began_at: float) -> list[Evidence]:
    """Return charts of the signals that were measured, then of the link's traffic."""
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
