"""Whether fabricmon itself can be trusted."""

from grafana_foundation_sdk.models.common import BigValueTextMode

from dashboard_source import style
from dashboard_source.board import Board
from dashboard_source.panels import Panel, chart, figure
from dashboard_source.queries import HUB, by, hub

_EACH = "{{instance}}"
_ZERO = f"0 * max({hub('active')})"  # nothing to count is 0 only while a daemon answers


def _rate(name: str, labels: str = "", *matchers: str) -> str:
    return f"sum by ({labels}) (rate({hub(name, *matchers)}[$__rate_interval]))"


def _or_zero(expression: str) -> str:
    return f"{expression} or on () {_ZERO}"


def _failing(title: str, about: str, name: str) -> Panel:
    return figure(title, about, _or_zero(f"sum(1 - {hub(name)})"), scale=style.ANY_IS_BAD)


def board() -> Board:
    board = Board("health", "Is fabricmon watching, storing and notifying?")
    board.mark_alerts()
    gone = f"-1 * group by (instance) (last_over_time({hub('active')}[1h]))"
    roles = {"1": ("Active", style.GOOD), "0": ("Standby", "blue"), "-1": ("Gone", style.BAD)}
    board.row(
        4,
        figure(
            "Hubs",
            "Each daemon that has answered in the last hour.",
            f"max by (instance) ({hub('active')}) or {gone}",
            "none",
            legend=_EACH,
            names=roles,
        ),
        figure(
            "Rules last ran",
            "How long ago, on the slowest active hub.",
            f"time() - min({hub('last_evaluation_timestamp_seconds')} and {hub('active')} == 1)",
            "s",
            (style.GOOD, (120, style.BAD)),
        ),
        _failing("Stores failing", "Hubs that cannot write their history.", "store_up"),
        _failing("Collectors failing", "The hubs' own collectors.", "collector_up"),
        _failing("Receivers failing", "Receivers whose latest request failed.", "notifier_up"),
        figure(
            "Detail",
            "The level of `metrics.detail`. Below `standard`, only ports in focus have series.",
            f"count by (level) ({hub('metrics_detail')} == 1)",
            legend="{{level}}",
        ).text_mode(BigValueTextMode.NAME),
        widths=(9, 3, 3, 3, 3, 3),
    )

    board.heading("Input")
    silent = f"topk(20, 1 - {hub('collector_target_up')} > 0)"
    board.row(
        7,
        chart(
            "Age of data",
            "Time since any port of the fabric was read.",
            {"{{fabric}}": f"time() - {by('fabric', 'fabric_last_reading_timestamp_seconds')}"},
            "s",
        ),
        chart(
            "Stale ports",
            "Ports that are no longer read. No alert about them can open or resolve.",
            {"{{fabric}}": by("fabric", "fabric_ports", 'state="stale"')},
        ),
        chart(
            "Silent devices",
            "Switches and adapters that do not answer the hubs' own collectors.",
            {"{{collector}} {{target}}": _or_zero(silent)},
        ),
    )
    board.row(
        7,
        chart(
            "Agents",
            "By status. With no agents it is 0.",
            {"{{status}}": _or_zero(f"sum by (status) ({by('fabric, status', 'agents')})")},
        ),
        chart(
            "Time to collect",
            "How long the latest collection took. It should stay well under the interval.",
            {
                "{{collector}}": _or_zero(
                    f"max by (collector) ({hub('collector_duration_seconds')})"
                )
            },
            "s",
        ),
        chart(
            "Input lost",
            "Refused as unusable or past a limit, shed under overload, or dropped from a spool.",
            {
                "refused: {{reason}}": _rate("refused_total", "reason"),
                "dropped by the hub": _or_zero(_rate("ingest_dropped_total")),
                "shed": _or_zero(_rate("ingest_shed_readings_total")),
                "dropped by agents": _or_zero(_rate("ingest_agent_dropped_readings_total")),
            },
            "cps",
        ),
    )

    board.heading("Work")
    ours = f" and on (job, instance) {hub('active')}"
    cpu = f"rate(process_cpu_seconds_total{{{HUB}}}[$__rate_interval])"
    board.row(
        7,
        chart("CPU", "As a share of one core.", {_EACH: cpu + ours}, "percentunit"),
        chart(
            "Memory", "Resident.", {_EACH: f"process_resident_memory_bytes{{{HUB}}}{ours}"}, "bytes"
        ),
        chart(
            "Rules",
            "CPU time of one run of all rules.",
            {_EACH: hub("evaluation_cpu_seconds")},
            "s",
        ),
    )
    board.row(
        7,
        chart(
            "Failures",
            "The daemon's log has the cause.",
            {
                "rules": _rate("rule_failures_total"),
                "commits": _rate("store_failures_total"),
                "internal": _or_zero(_rate("internal_errors_total")),
            },
            "cps",
        ),
        chart(
            "Notifications waiting",
            "In the outbox of each receiver. With no receivers it is 0.",
            {"{{receiver}}": _or_zero(f"sum by (receiver) ({hub('notifications_waiting')})")},
        ),
        chart(
            "Scrape time",
            "It must stay under the scrape timeout. If it does not, lower `metrics.max_series`.",
            {_EACH: f"scrape_duration_seconds{{{HUB}}}{ours}"},
            "s",
        ),
    )
    return board
