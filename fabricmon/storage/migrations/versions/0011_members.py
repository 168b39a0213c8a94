"""Members for every stored alert, and a checkpoint of its subjects' states.

Roles follow the reasoning that release 0.1 used for its verdicts.
A firing alert gets its exact members, exposed hosts included, when the rules next find its fault.
"""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

Json = dict[str, Any]

ROWS_PER_STEP = 500
SEVERITIES = ("info", "warning", "critical")
LINK_KINDS = ("link_flap", "link_down", "link_degraded", "optic_degraded", "link_errors")
PRESSURE_KINDS = ("pause_storm", "credit_stall", "rail_asymmetry", "congestion")
# What a port counts while something else holds it back, or loses its packets.
WAITING = (
    *("pfc_rx_seconds", "pause_rx_seconds", "pfc_rx_frames", "pfc_rx_all_frames"),
    *("pause_rx_frames", "pfc_watchdog_events", "xmit_wait_ticks"),
    *("retransmits", "ack_timeouts", "sequence_naks"),
)


def upgrade() -> None:
    alerts = sa.table("alerts", sa.column("id"), sa.column("body"), sa.column("tracking"))
    stored = sa.select(alerts).order_by(alerts.c.id).limit(ROWS_PER_STEP)
    update = alerts.update().where(alerts.c.id == sa.bindparam("key"))
    connection, last = op.get_bind(), ""
    while rows := connection.execute(stored.where(alerts.c.id > last)).all():
        connection.execute(update, [_migrated(*row) for row in rows])
        last = rows[-1].id


def _migrated(key: str, body: str, stored: str) -> Json:
    alert, tracking = json.loads(body), json.loads(stored)
    alert["members"] = _members(alert, tracking)
    tracking["subjects"] = _subjects(alert, tracking)
    tracking["inhibited_by"] = tracking.get("yields_to", [])
    for name in ("parts", "rests_on", "clear_after", "yields_to"):
        tracking.pop(name, None)
    body, stored = (json.dumps(each, separators=(",", ":")) for each in (alert, tracking))
    return {"key": key, "body": body, "tracking": stored}


def _subjects(alert: Json, tracking: Json) -> list[Json]:
    """Return the last finding about each link or device of a shared alert, or the alert's own."""
    keys = [key for key in tracking["keys"] if not key.startswith(("link: module", "link: cable"))]
    whole = alert | tracking | {"keys": keys, "severity": alert["current_severity"], "evidence": []}
    same = ("keys", "kind", "severity", "culprit", "summary", "action", "began_at", "evidence")
    return [
        {name: each[name] for name in (*same, "clear_after")} | {"inputs": each["rests_on"]}
        for each in [part | {"keys": _keys(part)} for part in tracking["parts"]] or [whole]
    ]


def _keys(part: Json) -> list[str]:
    if part["kind"] in LINK_KINDS:
        return [f"link: port {number}" for number, _ in part["rests_on"]]
    return ["device: device " + part["culprit"]["device"].strip().rstrip(".").casefold()]


def _members(alert: Json, tracking: Json) -> list[Json]:
    members: dict[tuple[str, str | None], Json] = {}
    named = [*_ends(alert), *(end for part in tracking["parts"] for end in _ends(part))]
    victims = [*(each for each in named if each["port"]), *alert["affected"]]
    for role, places in (("cause", _causes(alert, tracking)), ("victim", victims)):
        for place in places:
            members.setdefault((place["device"], place["port"]), place | {"role": role})
    listed = {device for device, _ in members}
    unlisted = (host for host in alert["hosts"] if host not in listed)  # past the first 500 ports
    return [*members.values(), *({"device": h, "port": None, "role": "victim"} for h in unlisted)]


def _ends(link: Json) -> list[Json]:
    return [end for end in (link["culprit"], link["far_end"]) if end]


def _causes(alert: Json, tracking: Json) -> list[Json]:
    kind, culprit, hosts = alert["kind"], alert["culprit"], alert["hosts"]
    if kind == "port_init" or (kind == "retries_exceeded" and len(hosts) > 1):
        return []
    if kind in LINK_KINDS:
        return _links_at_fault(alert, tracking["parts"] or [alert])
    if kind in PRESSURE_KINDS:
        return [] if _only_waits(alert) else [culprit]
    if kind in ("config_drift", "miscabled"):  # the same mistake on more hosts, or more switches
        on_host = culprit["device"] in hosts
        return [culprit, *(p for p in alert["affected"] if (p["device"] in hosts) == on_host)]
    return [culprit, *({"device": name, "port": None} for name in tracking["devices"])]


def _links_at_fault(alert: Json, links: list[Json]) -> list[Json]:
    culprit = alert["culprit"]
    ends = [end | _milder(link, alert) for link in links for end in _ends(link)]
    if culprit["port"] is None:  # many links of one device
        return [culprit, *(end for end in ends if end["device"] == culprit["device"])]
    unseen_switch = len({end["device"] for end in ends}) >= 3 and len(ends) == len(links)
    return [] if unseen_switch and alert["kind"] in ("link_down", "link_flap") else ends


def _milder(link: Json, alert: Json) -> Json:
    if SEVERITIES.index(link["severity"]) >= SEVERITIES.index(alert["current_severity"]):
        return {}
    return {"fault": {key: link[key] for key in ("kind", "severity", "summary", "action")}}


def _only_waits(alert: Json) -> bool:
    """Where nobody watched the source of back-pressure, the alert named a port that it held."""
    device, port = alert["culprit"]["device"], alert["culprit"]["port"]
    signals = [
        item.get("signal")
        for item in alert["evidence"]
        if item["type"] == "measure" and item.get("device") == device
        if port in (None, item.get("port"))
    ]
    return bool(signals) and signals[0] in WAITING
