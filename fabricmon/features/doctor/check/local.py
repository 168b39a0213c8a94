"""Judge this host with no daemon: by its ports' state, speed, recent flaps and failed requests."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from fabricmon.collect.once import collect_once
from fabricmon.fabric.health.flaps import judge_drops
from fabricmon.fabric.health.limits import FAILED_REQUEST_WINDOW, LinkLimits, is_slower
from fabricmon.fabric.health.single_reading import slow_links
from fabricmon.fabric.reported_ports import ReportedPort, join_ports
from fabricmon.features.doctor.check.answer import Answer
from fabricmon.features.doctor.check.memory import Memory, PortMemory, keep, recall
from fabricmon.features.doctor.settings import CheckConfig
from fabricmon.util.plugins import collector_class
from fabricmon.util.selector import Selector
from fabricmon.util.text import counted, link_text

_WORST_FIRST = ("critical", "warning", "unknown")

Problem = tuple[str, str]  # a status and its reason


class Expected(NamedTuple):
    ports: int | None = None
    speed_bps: float | None = None
    exclude: Sequence[str] = ()


def judge_host(
    config: CheckConfig, expected: Expected, timeout: float, clock: Callable[[], float] = time.time
) -> Answer:
    """`timeout` is for each device."""
    look = collect_once(_one_collector(config, expected.exclude, timeout), examine=True)
    rows = [row for row in join_ports(look.readings) if "role" not in row.port.info]
    excluded = Selector(expected.exclude, shell=True)
    rows = [row for row in rows if not excluded.matches(row.port.name)]
    memory, now, remark = recall(config.data_dir, config.sysfs_root), clock(), ""
    if look.readings:
        memory.learn(
            [row.port for row in rows], look.readings[0].boot_id, now, config.rules.link_degraded
        )
        try:
            keep(config.data_dir, memory)
        except OSError as error:
            remark = f"; flaps are not followed: cannot write {config.data_dir}: {error.strerror}"
    problems = [("unknown", f"{device} cannot be read") for device in look.silent]
    problems += _port_problems(rows, memory, expected, config.rules, now)
    up = sum(row.port.state == "up" for row in rows)
    if not look.silent and not look.failed:  # unreadable is not absent
        problems += _host_problems(rows, expected)
    if not rows:
        problems.append(("unknown", "no port was found"))
    if not problems:
        return Answer("ok", f"{up} of {counted(len(rows), 'port')} up{remark}", source="local")
    problems.sort(key=lambda problem: _WORST_FIRST.index(problem[0]))
    status, summary = problems[0][0], "; ".join(reason for _, reason in problems[:8]) + remark
    return Answer(status, summary, status == "critical", "local")


def _one_collector(config: CheckConfig, exclude: Sequence[str], timeout: float) -> CheckConfig:
    """sysfs has all that is needed of an RDMA port. Other interfaces take the other collector."""
    sections: dict[str, Any] = config.collectors or {}
    named = "ethtool" in sections and sections["ethtool"].interfaces and "rdma" not in sections
    has_rdma = any((config.sysfs_root / "class/infiniband").glob("*"))
    name = "rdma" if has_rdma and not named else "ethtool"
    settings: Any = sections.get(name) or collector_class(name).settings_model()
    quick = {"extended_counters": False} if name == "rdma" else {"lldp": False}
    changes = quick | {"timeout": timeout, "exclude": (*settings.exclude, *exclude)}
    return config.model_copy(update={"collectors": {name: settings.model_copy(update=changes)}})


def _port_problems(
    rows: Sequence[ReportedPort], memory: Memory, expected: Expected, limits: LinkLimits, now: float
) -> Iterator[Problem]:
    slow, flaps, retries = slow_links(rows), limits.link_flap, limits.retries_exceeded
    for row in rows:
        port, past = row.port, memory.ports[row.port.name]
        carried = port.values.get("rx_packets") or port.values.get("rx_bytes")
        if port.state == "down" and (past.up_at is not None or carried):
            yield "critical", f"{port.name} is down"
        elif port.state == "init":  # the subnet manager's fault, and every host's at once
            yield "warning", f"{port.name} has a link, but no subnet manager has made it active"
        elif port.state == "up":
            yield from _speed_problems(row, past, expected, slow.get(row))
        # After the clock has stepped back, old drops lie in the future.
        drops = sorted(time for time in past.drops if time <= now + flaps.critical_window)
        if flaps.enabled and (flapping := judge_drops(drops, now, flaps)):
            yield flapping.severity, f"{port.name} {flapping}"
        lasts = FAILED_REQUEST_WINDOW + retries.clear_after  # as long as the alert would
        if retries.enabled and past.failed_at is not None and abs(now - past.failed_at) <= lasts:
            yield "warning", f"RDMA requests from {port.name} failed after their last retry"


def _speed_problems(
    row: ReportedPort, past: PortMemory, expected: Expected, slow: str | None
) -> Iterator[Problem]:
    """Other ports are only a hint, since a storage NIC may be slower by design."""
    port = row.port
    runs = f"{port.name} runs at {link_text(port)}"
    if not port.speed_bps:
        return
    if expected.speed_bps:
        if is_slower(port.speed_bps, expected.speed_bps):
            yield "critical", f"{runs}, not {expected.speed_bps / 1e9:g}G"
    elif is_slower(port.speed_bps, past.best_speed_bps):
        yield "critical", f"{runs}, and has run at {past.best_speed_bps / 1e9:g}G"
    elif slow:
        yield "warning", f"{port.name} {slow}"


def _host_problems(rows: Sequence[ReportedPort], expected: Expected) -> Iterator[Problem]:
    linked = sum(row.port.state in ("up", "init") for row in rows)
    if expected.ports is not None and linked < expected.ports:
        yield "critical", f"{linked} of {expected.ports} expected ports have a link"
    elif rows and not linked:
        yield "critical", "no port has a link"
