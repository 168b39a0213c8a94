"""Find what looks wrong in a reading. It takes two samples to tell an old count from a new one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from statistics import median_high
from typing import NamedTuple

from fabricmon.fabric.health.causes import MODULE_FAULTS, stated_cause
from fabricmon.fabric.health.limits import (
    ERRORS,
    ErrorLimits,
    LinkLimits,
    OpticLimits,
    correctable_symbols,
    is_link_error,
    is_slower,
    resends_blocks,
)
from fabricmon.fabric.health.single_reading import (
    lanes_in_use,
    link_fec,
    link_state,
    slow_links,
    unused_ports,
)
from fabricmon.fabric.reported_ports import ReportedPort
from fabricmon.model.signals import DARK_DBM, SIGNALS
from fabricmon.util.quantities import percent_text
from fabricmon.util.text import counted, number_text, signal_texts

# Counters that point at this cable or port. Drops and retries may have their cause anywhere.
_PHYSICAL = {*ERRORS, "link_downs", "link_recoveries", "pfc_storm_events", "pfc_watchdog_events"}
_ERRORS = [name for name, signal in SIGNALS.items() if signal.topic == "error"]
_OPTICS = (
    ("rx", "dbm", "light received", "dBm"),
    ("tx", "dbm", "light sent", "dBm"),
    ("bias", "amperes", "laser bias", "A"),
    ("temperature", "celsius", "temperature", "C"),
)


LimitsOf = Callable[[ReportedPort], LinkLimits]


class Level(IntEnum):
    HINT = 1
    WARNING = 2
    FAULT = 3


class PortProblem(NamedTuple):
    level: Level
    text: str


def find_problems(
    ends: Sequence[ReportedPort], limits_of: LimitsOf
) -> dict[ReportedPort, list[PortProblem]]:
    """Return the ports that look wrong, each with its problems, the worst first."""
    slow, unused = slow_links(ends), unused_ports(ends)
    problems = {}
    for end in ends:
        found = [] if end in unused else list(_state(end))
        if end in slow:
            found.append(PortProblem(Level.FAULT, slow[end]))
        if end.port.values or end.port.info:
            limits = limits_of(end)
            found += (*_causes(end), *_counters(end), *_error_ratios(end, limits.link_errors))
            found += (*_optics(end, limits.optic_degraded), *_pcie(end))
        if found:
            problems[end] = sorted(found, key=lambda problem: -problem.level)
    return problems


def worst_first(problems: Mapping[ReportedPort, Sequence[PortProblem]]) -> list[ReportedPort]:
    """Sort ports by their worst problem. Rare ones lead, so that common ones do not bury them."""
    repeats = Counter(found[0].text for found in problems.values())

    def order(end: ReportedPort) -> tuple[float, ...]:
        first = problems[end][0]
        errors = sum(sum(end.lanes(signal).values()) for signal in _PHYSICAL)
        return -first.level, repeats[first.text], -errors

    return sorted(problems, key=order)


def _state(end: ReportedPort) -> Iterator[PortProblem]:
    state = link_state(end)
    if state == "init":
        yield PortProblem(Level.FAULT, "linked but not active: check the subnet manager")
    elif state == "down" and "physical_link" not in end.port.info:
        yield PortProblem(Level.FAULT, "the link is down")
    elif state == "admin_down" and end.kind == "host":
        which = "port" if end.port.state == "admin_down" else "far end"
        yield PortProblem(Level.HINT, f"the {which} is disabled")


def _causes(end: ReportedPort) -> Iterator[PortProblem]:
    if _is_meant_to_be_dark(end):
        return
    if cause := stated_cause(end.port.info):
        yield PortProblem(Level.FAULT, f"{cause.text}. {cause.fix}" if cause.fix else cause.text)
    if end.port.info.get("module_fault") == "bad_limits":
        yield PortProblem(Level.HINT, MODULE_FAULTS["bad_limits"].text)


def _is_meant_to_be_dark(end: ReportedPort) -> bool:
    return link_state(end) == "admin_down" or (end.port.state == "down" and end.kind == "switch")


def _counters(end: ReportedPort) -> Iterator[PortProblem]:
    port = end.port
    for signal in end.saturated:
        level = Level.FAULT if signal in _PHYSICAL else Level.HINT
        for text in signal_texts(signal, end.lanes(signal)):
            yield PortProblem(level, f"{text} is at its ceiling: the true count is higher")
    texts: dict[Level, list[str]] = defaultdict(list)
    for signal in _ERRORS:
        if port.values.get(signal) and signal not in port.saturated:
            # One link down is what a reboot of the far end leaves behind.
            rebooted = signal == "link_downs" and port.values[signal] == 1
            rebooted &= end.earlier.get(signal, 1) == 1
            if rebooted and end.kind == "host" and port.link_layer == "ethernet":
                continue  # Linux counts the time before the first link as one
            at_link = is_link_error(signal, port.link_layer, "crc_errors" in port.values)
            physical = signal in _PHYSICAL and at_link and not rebooted
            for level, text in _counts(end, signal, Level.WARNING if physical else Level.HINT):
                texts[level].append(text)
    details = str(port.info.get("error_details", "")).split(",")
    texts[Level.HINT] += [detail for detail in details if detail and not detail.endswith("=0")]
    yield from (PortProblem(level, " ".join(its)) for level, its in texts.items() if its)
    if dropped := port.values.get("out_of_buffer"):
        received = port.values.get("rx_packets", 0)
        share = f" ({percent_text(dropped / received, 0)})" if received >= dropped else ""
        yield PortProblem(
            Level.HINT,
            f"{counted(dropped, 'packet')}{share} dropped for want of a receive buffer: "
            "the host is too slow to take them, and the cable is not at fault",
        )


def _counts(end: ReportedPort, signal: str, level: Level) -> Iterator[PortProblem]:
    """Yield a counter's values. One that rose between two samples is worse, and an old one less."""
    earlier = end.lanes(signal, earlier=True)
    for index, count in end.lanes(signal).items():
        for text in signal_texts(signal, {index: count}):
            if (before := earlier.get(index)) is None:
                yield PortProblem(level, text)
            elif count > before:
                yield PortProblem(Level(level + 1), f"{text} (up from {number_text(before)})")
            elif count < before:
                yield PortProblem(level, f"{text} (reset from {number_text(before)})")
            else:
                yield PortProblem(Level.HINT, f"{text} (unchanged)")


def _error_ratios(end: ReportedPort, limits: ErrorLimits) -> Iterator[PortProblem]:
    fec = link_fec(end)
    for signal, limit in (
        ("raw_ber", limits.raw_ber_limit(fec)),
        ("effective_ber", limits.effective_ber),
        ("symbol_ber", limits.ber_limit(fec)),
    ):
        if (ratio := end.port.values.get(signal, 0)) > limit:
            yield PortProblem(Level.WARNING, f"{signal}={ratio:g} is above {limit:g}")
    if resends_blocks(end.port.link_layer, fec, end.port.values.__contains__):
        return
    bins = {int(number): count for number, count in end.lanes("fec_codewords").items()}
    worst = max((number for number, count in bins.items() if count), default=0)
    reach = correctable_symbols(fec, str(end.port.info.get("fec")), bins)
    if worst >= limits.first_tail_bin(reach):
        yield PortProblem(Level.WARNING, f"FEC has had to correct {worst} symbols in one codeword")


def _optics(end: ReportedPort, limits: OpticLimits) -> Iterator[PortProblem]:
    if _is_meant_to_be_dark(end):
        return
    for quantity, suffix, noun, unit in _OPTICS:
        lanes = lanes_in_use(end, f"optic_{quantity}_{suffix}")
        stated = [
            (level, limit, margin)
            for level, margin in limits.module_limits(quantity)
            if (limit := end.port.values.get(f"optic_{quantity}_{level}_{suffix}")) is not None
        ]
        lit = [value for value in lanes.values() if value > DARK_DBM]
        for lane, value in lanes.items():
            what = f"lane {lane} {noun} {value:g} {unit}" if lane else f"{noun} {value:g} {unit}"
            if suffix == "dbm" and value <= DARK_DBM:
                yield PortProblem(Level.FAULT, f"{what}: dark")
            elif passed := _past_module_limit(value, stated):
                yield PortProblem(passed.level, f"{what} is {passed.text}")
            elif suffix == "dbm" and (gap := median_high(lit) - value) > limits.sibling_db:
                yield PortProblem(Level.WARNING, f"{what} is {gap:.1f} dB under the other lanes")
            elif quantity == "temperature" and not stated and value > limits.hot_celsius:
                yield PortProblem(
                    Level.WARNING, f"{what} is above the limit of {limits.hot_celsius:g}"
                )


def _past_module_limit(
    value: float, stated: Iterable[tuple[str, float, float]]
) -> PortProblem | None:
    for name, limit, margin in stated:
        side, _, kind = name.partition("_")
        if value < limit if side == "low" else value > limit:
            text = f"{'below' if side == 'low' else 'above'} the module's {kind} limit of {limit:g}"
            return PortProblem(Level.FAULT if kind == "alarm" else Level.WARNING, text)
        if margin and value < limit + margin:
            text = f"only {value - limit:.1f} dB above the module's {kind} limit"
            return PortProblem(Level.WARNING, text)
    return None


def _pcie(end: ReportedPort) -> Iterator[PortProblem]:
    values, bps = end.port.values, end.port.speed_bps or 0
    if bridge := end.port.info.get("pcie_bridge"):
        lanes, rate = values.get("pcie_lanes", 0), values.get("pcie_transfers_per_second", 0)
        text = (
            f"the PCIe bridge {bridge} above it runs at {lanes:g} of "
            f"{values.get('pcie_max_lanes', lanes):g} lanes and {rate / 1e9:g} GT/s"
        )
        if is_slower(lanes * rate, bps):
            limit = f"at most {lanes * rate / 1e9:g} Gb/s for a {bps / 1e9:g}G port"
            yield PortProblem(Level.WARNING, f"{text}: {limit}")
        else:
            yield PortProblem(Level.HINT, text)
        return
    # A slot that is older than its card is slower by design, so speed is only a hint.
    for name, noun, scale, level in (
        ("lanes", "lanes", 1, Level.WARNING),
        ("transfers_per_second", "GT/s", 1e9, Level.HINT),
    ):
        now, best = end.port.values.get(f"pcie_{name}"), end.port.values.get(f"pcie_max_{name}")
        if now and best and now < best:
            yield PortProblem(level, f"PCIe runs at {now / scale:g} of {best / scale:g} {noun}")
