"""Judge this host with no daemon: by its ports' state, speed, recent flaps and failed requests."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from fabricmon.collect.once import collect_once
from fabricmon.fabric.health.flaps import judge_drops
from fabricmon.fabric.health.limits import FAILED_REQUEST_WINDOW, is_slower
from fabricmon.fabric.health.single_reading import slow_links
from fabricmon.fabric.reported_ports import ReportedPort, join_ports
from fabricmon.features.doctor.check.answer import Answer
from fabricmon.features.doctor.check.memory import Memory, PortMemory, load_memory, save_memory
from fabricmon.features.doctor.settings import CheckConfig
from fabricmon.model.info import is_hidden
from fabricmon.util.plugins import collector_class
from fabricmon.util.selector import Selector
from fabricmon.util.text import counted, link_text

_WORST_FIRST = ("critical", "warning", "unknown")

Reason = tuple[str, str]  # a status, and the text that explains it


class Expected(NamedTuple):
    ports: int | None = None
    speed_bps: float | None = None
    exclude: Sequence[str] = ()


def judge_host(
    config: CheckConfig, expected: Expected, timeout: float, clock: Callable[[], float] = time.time
) -> Answer:
    """Read this host's ports once, and judge them. `timeout` applies to each device."""
    look = collect_once(_one_collector(config, expected.exclude, timeout), examine=True)
    ends = [end for end in join_ports(look.readings) if "role" not in end.port.info]
    excluded = Selector(expected.exclude, shell=True)
    ends = [end for end in ends if not excluded.matches(end.port.name)]
    memory, now, remark = load_memory(config.data_dir, config.sysfs_root), clock(), ""
    if look.readings:
        ports = [(end.port, config.limits_of(end).link_degraded) for end in ends]
        memory.learn(ports, look.readings[0].boot_id, now)
        try:
            save_memory(config.data_dir, memory)
        except OSError as error:
            remark = f"; flaps are not followed: cannot write {config.data_dir}: {error.strerror}"
    problems = [("unknown", f"{device} cannot be read") for device in look.silent]
    problems += _port_problems(ends, memory, expected, config, now)
    up = sum(end.port.state == "up" for end in ends)
    if not look.silent and not look.failed:  # unreadable is not absent
        problems += _host_problems(ends, expected)
    if not ends:
        problems.append(("unknown", "no port was found"))
    if not problems:
        return Answer("ok", f"{up} of {counted(len(ends), 'port')} up{remark}", source="local")
    problems.sort(key=lambda problem: _WORST_FIRST.index(problem[0]))
    status, summary = problems[0][0], "; ".join(reason for _, reason in problems[:8]) + remark
    return Answer(status, summary, status == "critical", "local")


def _one_collector(config: CheckConfig, exclude: Sequence[str], timeout: float) -> CheckConfig:
    """Configure only the quickest collector that will do: `rdma`, or else `ethtool`."""
    sections: dict[str, Any] = config.collectors or {}
    named = "ethtool" in sections and sections["ethtool"].interfaces and "rdma" not in sections
    # The verbs device stays in sight when a pod has taken its RDMA device.
    patterns = ("class/infiniband/*", "class/infiniband_verbs/uverbs*")
    has_rdma = any(any(config.sysfs_root.glob(pattern)) for pattern in patterns)
    name = "rdma" if has_rdma and not named else "ethtool"
    settings: Any = sections.get(name) or collector_class(name).settings_model()
    quick = {"extended_counters": False} if name == "rdma" else {"lldp": False}
    changes = quick | {"timeout": timeout, "exclude": (*settings.exclude, *exclude)}
    return config.model_copy(update={"collectors": {name: settings.model_copy(update=changes)}})


def _port_problems(
    ends: Sequence[ReportedPort],
    memory: Memory,
    expected: Expected,
    config: CheckConfig,
    now: float,
) -> Iterator[Reason]:
    slow = slow_links(ends)
    for end in ends:
        limits = config.limits_of(end)
        flaps, retries = limits.link_flap, limits.retries_exceeded
        port, past = end.port, memory.ports[end.port.name]
        carried = port.values.get("rx_packets") or port.values.get("rx_bytes")
        if (
            port.state == "down"
            and limits.link_down.enabled
            and (past.up_at is not None or carried)
        ):
            yield "critical", f"{port.name} is down"
        elif port.state == "init":  # the subnet manager's fault, and every host's at once
            yield "warning", f"{port.name} has a link, but no subnet manager has made it active"
        elif port.state == "up" and (limits.link_degraded.enabled or expected.speed_bps):
            yield from _speed_problems(end, past, expected, slow.get(end))
        # After the clock has stepped back, old drops lie in the future.
        drops = sorted(time for time in past.drops if time <= now + flaps.critical_window)
        if flaps.enabled and (flapping := judge_drops(drops, now, flaps)):
            yield flapping.severity, f"{port.name} {flapping}"
        lasts = FAILED_REQUEST_WINDOW + retries.clear_after  # as long as the alert would
        if retries.enabled and past.failed_at is not None and abs(now - past.failed_at) <= lasts:
            yield "warning", f"RDMA requests from {port.name} failed after their last retry"


def _speed_problems(
    end: ReportedPort, past: PortMemory, expected: Expected, slow: str | None
) -> Iterator[Reason]:
    """Compare a speed with the flag, or else with the port's past and then with other ports.

    Other ports can only warn, since a storage NIC may be slower by design.
    """
    port = end.port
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


def _host_problems(ends: Sequence[ReportedPort], expected: Expected) -> Iterator[Reason]:
    # A NIC that a pod has taken cannot be seen, so it is not counted as missing.
    hidden = sum(is_hidden(end.port.info) for end in ends)
    linked = hidden + sum(end.port.state in ("up", "init") for end in ends)
    if ends and hidden == len(ends):
        yield "unknown", "every RDMA device is in another network namespace"
    if expected.ports is not None and linked < expected.ports:
        yield "critical", f"{linked} of {expected.ports} expected ports have a link"
    elif ends and not linked:
        yield "critical", "no port has a link"
