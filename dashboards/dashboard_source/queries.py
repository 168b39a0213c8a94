"""PromQL that several dashboards share."""

HUB = 'job=~"$job",instance=~"$instance"'
LINK = "fabric, device, port, peer_device, peer_port"
ROWS = 20


def hub(name: str, *matchers: str) -> str:
    """Select a metric of the chosen daemons."""
    return f"fabricmon_{name}{{{','.join((HUB, *matchers))}}}"


def metric(name: str, *matchers: str) -> str:
    """Select a metric of the chosen fabrics."""
    return hub(name, 'fabric=~"$fabric"', *matchers)


def by(labels: str, name: str, *matchers: str) -> str:
    """Aggregate a metric without `instance`, so that a line continues after a failover."""
    return f"max by ({labels}) ({metric(name, *matchers)})"


def alerts(*matchers: str) -> str:
    return f"sum({by('fabric, kind, severity', 'alerts', *matchers)})"


def worst(ranking: str, otherwise: str | None = None, pick: str = "topk") -> str:
    """Select the worst ports. The daemon has ranked them, so this is quick at any size.

    A fabric in which no port stands out gets the row `otherwise`. That tells it from a fabric of
    which nothing is known.
    """
    ports = by(LINK, f"worst_{ranking}")
    return f"{pick}({ROWS}, {or_none(ports, otherwise) if otherwise else ports})"


def or_none(rows: str, otherwise: str) -> str:
    """Give each fabric that has none of the `rows` its row of `otherwise`, named `(none)`."""
    return f'{rows} or on (fabric) label_replace({otherwise}, "device", "(none)", "", "")'


def zero_by_fabric() -> str:
    """Select 0 for each fabric of which some port is being read."""
    read = by("fabric", "fabric_ports", 'state!="stale"')
    return f"0 * ({read} > 0)"


def worst_switches(summary: str) -> str:
    return f"topk({ROWS}, {by('fabric, device', f'switch_{summary}')})"


def firing(*matchers: str) -> str:
    """Select firing alerts with their culprit and text. The value is the onset in milliseconds."""
    culprits = by("fabric, alert_id, kind, severity, device, port", "alert_firing", *matchers)
    words = f"topk by (fabric, alert_id) (1, {metric('alert_info')})"
    began = by("fabric, alert_id", "alert_began_timestamp_seconds")
    return (
        f"{culprits} * on (fabric, alert_id) group_left (summary, action) {words}"
        f" * on (fabric, alert_id) group_left () {began} * 1000"
    )
