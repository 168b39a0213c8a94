"""What looks wrong in a single look. With no second sample, no count can be called rising."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from fabricmon.features.doctor.inspect.rows import Row
from fabricmon.model.signals import DARK_DBM, SIGNALS
from fabricmon.util.text import link_text, signal_texts

# The loosest limits that NVIDIA gives for any InfiniBand link, so none is a false alarm.
BER_LIMITS = {"raw_ber": 1e-5, "effective_ber": 1e-11, "symbol_ber": 1e-13}
LAST_SAFE_BIN = 11  # RS(544,514) gives up past 15 bad symbols; healthy links reach 8
LANE_SPREAD_DB = 3.0  # half the light of the module's best lane
FEW_SLOW_PORTS = 2  # more ports than this at one lower rate are taken to be by design
RARE_WIDTH_SHARE = 0.1

# Errors that point at this cable or port. Drops and retries may have their cause anywhere.
_PHYSICAL = frozenset(
    (
        "link_downs",
        "symbol_errors",
        "crc_errors",
        "rx_errors",
        "link_recoveries",
        "link_integrity_errors",
        "fec_uncorrectable_blocks",
        "pfc_storm_events",
        "pfc_watchdog_events",
    )
)
_ERRORS = [name for name, signal in SIGNALS.items() if signal.topic == "error"]
_OPTICS = (
    ("rx", "dbm", "light received", "dBm"),
    ("tx", "dbm", "light sent", "dBm"),
    ("bias", "amperes", "laser bias", "A"),
    ("temperature", "celsius", "temperature", "C"),
)


class Level(IntEnum):
    HINT = 1
    WARNING = 2
    FAULT = 3


class Suspicion(NamedTuple):
    level: Level
    text: str


def find_suspects(rows: Sequence[Row]) -> dict[Row, list[Suspicion]]:
    """The rows that look wrong, each with its reasons, the gravest first."""
    slow = slow_links(rows)
    suspects = {}
    for row in rows:
        found = list(_state(row))
        if row in slow:
            found.append(Suspicion(Level.FAULT, slow[row]))
        if row.port.values or row.port.info:
            found += (*_counters(row), *_signal_quality(row), *_optics(row), *_pcie(row))
        if found:
            suspects[row] = sorted(found, key=lambda suspicion: -suspicion.level)
    return suspects


def gravest_first(suspects: Mapping[Row, Sequence[Suspicion]]) -> list[Row]:
    """Within a level the rare reasons lead, so that a thousand alike do not bury them."""
    repeats = Counter(found[0].text for found in suspects.values())

    def order(row: Row) -> tuple[float, ...]:
        first = suspects[row][0]
        errors = sum(sum(row.lanes(signal).values()) for signal in _PHYSICAL)
        return -first.level, repeats[first.text], -errors

    return sorted(suspects, key=order)


def _state(row: Row) -> Iterator[Suspicion]:
    """Most switches have spare ports, so one that is down counts only if it has a far end."""
    port = row.port
    if port.state == "init":
        yield Suspicion(Level.FAULT, "linked but not active: check the subnet manager")
    elif port.state == "down" and (row.kind == "host" or port.peer):
        yield Suspicion(Level.FAULT, "the link is down")
    elif port.state == "admin_down" and row.kind == "host":
        yield Suspicion(Level.HINT, "the port is disabled")


def slow_links(rows: Sequence[Row]) -> dict[Row, str]:
    """Mixed speeds and 2X links can be by design, so a link is judged against its like."""
    linked = [r for r in rows if r.port.state in ("up", "init") and "role" not in r.port.info]
    slow = _narrow_links(linked) | _slower_than_siblings(linked)
    for row in linked:
        if best := row.port.info.get("could_be"):
            slow[row] = f"runs at {link_text(row.port)}; both ends support {best}"
    by_name = {(row.fabric, row.device, row.port.name): row for row in linked}
    for row in list(slow):
        peer = row.port.peer
        if peer and (far := by_name.get((row.fabric, peer.device, peer.port))):
            slow.setdefault(far, f"runs at {link_text(row.port)}, which is slow for {row.device}")
    return slow


def _narrow_links(rows: Sequence[Row]) -> dict[Row, str]:
    infiniband = [row for row in rows if row.port.link_layer == "infiniband"]
    widths = Counter(row.port.width for row in infiniband)
    rare = widths[2] <= RARE_WIDTH_SHARE * widths[4]
    return {
        row: f"runs at {link_text(row.port)}; links are usually 4X"
        for row in infiniband
        if row.port.width == 1 or (row.port.width == 2 and rare)
    }


def _slower_than_siblings(rows: Sequence[Row]) -> dict[Row, str]:
    groups: defaultdict[object, list[Row]] = defaultdict(list)
    for row in rows:
        # An Ethernet switch mixes speeds as a matter of course.
        if row.port.speed_bps and (row.kind == "host" or row.port.link_layer == "infiniband"):
            key = (row.fabric, row.device, row.port.link_layer, str(row.port.info.get("model")))
            groups[key].append(row)
    slow = {}
    for siblings in groups.values():
        speeds = Counter(row.port.speed_bps or 0.0 for row in siblings)
        usual, count = speeds.most_common(1)[0]
        for row in siblings:
            speed = row.port.speed_bps or 0.0
            if speed < usual and speeds[speed] <= min(FEW_SLOW_PORTS, count / 2):
                slow[row] = (
                    f"runs at {link_text(row.port)}; "
                    f"{count} other ports of this {row.kind} run at {usual / 1e9:g}G"
                )
    return slow


def _counters(row: Row) -> Iterator[Suspicion]:
    port = row.port
    for signal in port.saturated:
        level = Level.FAULT if signal in _PHYSICAL else Level.HINT
        for text in signal_texts(signal, row.lanes(signal)):
            yield Suspicion(level, f"{text} is at its ceiling: the true count is higher")
    physical: list[str] = []
    others: list[str] = []
    for signal in _ERRORS:
        if port.values.get(signal) and signal not in port.saturated:
            # One link down is what a reboot of the far end leaves behind.
            rebooted = signal == "link_downs" and port.values[signal] == 1
            if rebooted and row.kind == "host" and port.link_layer == "ethernet":
                continue  # Linux counts the time before the first link as one
            texts = physical if signal in _PHYSICAL and not rebooted else others
            texts += signal_texts(signal, row.lanes(signal))
    details = str(port.info.get("error_details", "")).split(",")
    others += [detail for detail in details if detail and not detail.endswith("=0")]
    for level, texts in ((Level.WARNING, physical), (Level.HINT, others)):
        if texts:
            yield Suspicion(level, " ".join(texts))


def _signal_quality(row: Row) -> Iterator[Suspicion]:
    for signal, limit in BER_LIMITS.items():
        if (ratio := row.port.values.get(signal, 0)) > limit:
            yield Suspicion(Level.WARNING, f"{signal}={ratio:g} is above {limit:g}")
    worst = max((int(bin) for bin, count in row.lanes("fec_codewords").items() if count), default=0)
    if worst > LAST_SAFE_BIN:
        yield Suspicion(Level.WARNING, f"FEC has had to correct {worst} symbols in one codeword")


def _optics(row: Row) -> Iterator[Suspicion]:
    """On a port that is off, or a switch's that is down, darkness is no news."""
    if row.port.state == "admin_down" or (row.port.state == "down" and row.kind == "switch"):
        return
    for quantity, suffix, noun, unit in _OPTICS:
        lanes = row.lanes(f"optic_{quantity}_{suffix}")
        for lane, value in lanes.items():
            what = f"lane {lane} {noun} {value:g} {unit}" if lane else f"{noun} {value:g} {unit}"
            if suffix == "dbm" and value <= DARK_DBM:
                yield Suspicion(Level.FAULT, f"{what}: dark")
            elif passed := _passed_limit(row, f"optic_{quantity}_{{}}_{suffix}", value):
                yield Suspicion(passed.level, f"{what} is {passed.text}")
            elif quantity == "rx" and (gap := max(lanes.values()) - value) > LANE_SPREAD_DB:
                yield Suspicion(Level.WARNING, f"{what} is {gap:.1f} dB under the best lane")


def _passed_limit(row: Row, signal: str, value: float) -> Suspicion | None:
    for kind, level in (("alarm", Level.FAULT), ("warning", Level.WARNING)):
        low = row.port.values.get(signal.format(f"low_{kind}"))
        high = row.port.values.get(signal.format(f"high_{kind}"))
        if low is not None and value < low:
            return Suspicion(level, f"below the module's {kind} limit of {low:g}")
        if high is not None and value > high:
            return Suspicion(level, f"above the module's {kind} limit of {high:g}")
    return None


def _pcie(row: Row) -> Iterator[Suspicion]:
    """A slot that is older than its card is slower by design, so speed is only a hint."""
    for name, noun, scale, level in (
        ("lanes", "lanes", 1, Level.WARNING),
        ("transfers_per_second", "GT/s", 1e9, Level.HINT),
    ):
        now, best = row.port.values.get(f"pcie_{name}"), row.port.values.get(f"pcie_max_{name}")
        if now and best and now < best:
            yield Suspicion(level, f"PCIe runs at {now / scale:g} of {best / scale:g} {noun}")
