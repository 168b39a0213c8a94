"""The limits that a link is held to. The config sets them under `rules`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from fabricmon.model.settings import Seconds, Settings, Share
from fabricmon.model.signals import FIRST_TAIL_BIN

SPEED_TOLERANCE = 0.9  # sources round a line rate differently
FEW_SLOW_PORTS = 2
MAX_NRZ_BPS = 100e9  # faster links use PAM4, which needs the stronger FEC
ERROR_WINDOW = 720.0
FAILED_REQUEST_WINDOW = 600.0
# How many of a port's drops are remembered, and for how long.
MAX_DROPS = 200
MAX_DROP_AGE = 7 * 86400.0

ERRORS = {
    "symbol_errors": "symbol error",
    "crc_errors": "CRC error",
    "fec_uncorrectable_blocks": "uncorrectable FEC block",
    "link_integrity_errors": "link integrity error",
    "rx_errors": "receive error",
}
"""The signals that count corrupted data, each with its name in a sentence."""


def is_slower(speed_bps: Any, expected_bps: Any) -> Any:
    """Compare two speeds, or two arrays of them. An unknown speed (NaN) is never slower."""
    return speed_bps < SPEED_TOLERANCE * expected_bps


def is_rare(ports: int, usual: int) -> bool:
    """Return whether this many ports at one speed are too few to be so by design."""
    return ports <= min(FEW_SLOW_PORTS, usual / 2)


def is_link_error(signal: str, link_layer: str | None, counts_crc_errors: bool) -> bool:
    """Return whether one of `ERRORS` points at this port's link.

    On Ethernet, `rx_errors` also counts faults of the host, so it only stands in for `crc_errors`.
    """
    return signal != "rx_errors" or link_layer == "infiniband" or not counts_crc_errors


@dataclass(frozen=True)
class Fec:
    """A forward error correction code."""

    max_raw_ber: float  # past this, frames begin to be lost
    corrects: int  # bad symbols in a codeword
    for_pam4: bool = False


FEC_CODES = {
    "rs544": Fec(2.4e-4, 15, for_pam4=True),
    "rs272": Fec(1e-4, 7, for_pam4=True),
    "rs528": Fec(5e-5, 7),
    "firecode": Fec(1e-7, 1),
}


def find_fec(reported: Iterable[str | None], speed_bps: float, width: float) -> Fec:
    """Return the code that either end reports, or else the usual one for the speed and width."""
    named = next((name for name in reported if name in FEC_CODES), None)
    nrz = speed_bps <= MAX_NRZ_BPS and not width <= 2
    return FEC_CODES[named or ("rs528" if nrz else "rs544")]


def resends_blocks(link_layer: str | None, fec: Fec, counts: Callable[[str], bool]) -> bool:
    """Return whether a link resends the blocks that FEC cannot correct (PLR).

    `counts` says whether the port has a signal. InfiniBand usually resends from HDR on.
    """
    usually = link_layer == "infiniband" and fec.for_pam4
    return not counts("fec_uncorrectable_blocks") and (usually or counts("fec_retried_blocks"))


def correctable_symbols(fec: Fec, reported: str | None, bins: Iterable[int]) -> int:
    """Return how many bad symbols a port can correct, given the bins of its FEC histogram.

    Where the port names no code, high bins show the stronger one, whatever its speed suggests.
    """
    if reported in FEC_CODES:
        return fec.corrects
    return max([fec.corrects, *(n for n in bins if n <= FEC_CODES["rs544"].corrects)])


Drops = Annotated[int, Field(ge=1, le=MAX_DROPS)]
DropWindow = Annotated[Seconds, Field(le=MAX_DROP_AGE)]
Factor = Annotated[float, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]


class RuleSettings(Settings):
    enabled: bool = True
    """Whether the rule runs."""


class FlapLimits(RuleSettings):
    warning_drops: Drops = 2
    """How many drops within `warning_window` warn. A single drop is often somebody at work."""
    warning_window: DropWindow = 86400
    """The warning lasts until fewer drops than that are left in this window."""
    critical_drops: Drops = 3
    """How many drops within `critical_window` page."""
    critical_window: DropWindow = 600
    """Keep it short, so that a page means that the link disturbs the job that runs now."""
    critical_hold: Seconds = 1800
    """How long after such a burst the link still counts as critical."""


class SpeedLimits(RuleSettings):
    degraded_for: Seconds = 20
    """How long the link must stay slow. A link that is training passes through lower speeds."""
    remember_for: Seconds = 30 * 86400
    """After this long at a lower speed, a link is no longer compared with its earlier speed."""
    clear_after: Seconds = 60
    """How long it must be back at full speed."""


class ErrorLimits(RuleSettings):
    error_ratio: Share = 1e-14
    """The errors for each bit that a link may have over 12 minutes, or half as many over 125
    minutes. It warns once its count is too high to be chance."""
    slow_link_factor: Factor = 10
    """Links of 100 Gb/s and less, without the strong FEC, are allowed this many times more."""
    least_errors: Annotated[int, Field(ge=1)] = 3
    """Fewer errors never warn, however slow the link."""
    critical_factor: Factor = 100
    """This many times the 12-minute limit pages."""
    raw_ber_warning: Share = 0.04
    """The raw BER that warns, as a share of what the FEC can correct: about 1e-5 for RS(544),
    and 2e-6 for RS(528)."""
    raw_ber_critical: Share = 0.8
    """The share at which the raw BER pages."""
    tail_share: Share = 0.8
    """Codewords warn if they need this share of the corrections that the FEC can make: 12 of 15
    symbols for RS(544), and never fewer than 4. This does not apply to a link that resends blocks
    (PLR)."""
    effective_ber: Share = 5e-12
    """The blocks for each bit that FEC may fail to correct, on a link that resends them. NVIDIA
    calls 1e-12 normal for NDR, and warns at 5e-12."""
    clear_after: Seconds = 900
    """How long the link must be within its limits."""

    def ber_limit(self, fec: Fec) -> float:
        """Return the highest acceptable bit error ratio after FEC."""
        return self.error_ratio * (1 if fec.for_pam4 else self.slow_link_factor)

    def raw_ber_limit(self, fec: Fec) -> float:
        """Return the highest acceptable bit error ratio before FEC."""
        return fec.max_raw_ber * self.raw_ber_warning

    def first_tail_bin(self, correctable: int) -> float:
        """Return how many bad symbols in a codeword warn, if FEC can correct `correctable`."""
        return max(self.tail_share * correctable, FIRST_TAIL_BIN)


class OpticLimits(RuleSettings):
    alarm_margin_db: Annotated[float, Field(ge=0)] = 2
    """How close received light may come to the module's own low alarm."""
    fade_db: Positive = 2
    """How far a lane's light may fall below its usual level."""
    sibling_db: Positive = 3
    """How far a lane's light may lie below that of the module's other lanes."""
    bias_rise: Positive = 0.2
    """How far the laser's bias may rise over its usual level, as a share of it, at a similar
    temperature. More shows an ageing laser."""
    hot_celsius: Positive = 70
    """The highest temperature of a module that states no limit."""
    clear_after: Seconds = 600
    """How long the module must be within its limits."""

    def module_limits(self, quantity: str) -> list[tuple[str, float]]:
        """Return which of a module's own limits count, the gravest first, each with a margin."""
        if quantity not in ("rx", "tx"):
            return [("high_alarm", 0), ("high_warning", 0)]
        close = [("low_alarm", self.alarm_margin_db)] if quantity == "rx" else []
        return [("low_alarm", 0), ("high_alarm", 0), ("low_warning", 0), *close]


class RetryLimits(RuleSettings):
    wait_for_cause: Seconds = 60
    """How long a failure waits for the alert of a link or storm that would explain it."""
    clear_after: Seconds = 3000
    """How long the alert stays open once no request has failed for 10 minutes."""


class LinkLimits(Settings):
    """The sections of `rules` that commands, metrics and repairs share with the alerts."""

    link_flap: FlapLimits = Field(default_factory=FlapLimits)
    link_degraded: SpeedLimits = Field(default_factory=SpeedLimits)
    link_errors: ErrorLimits = Field(default_factory=ErrorLimits)
    optic_degraded: OpticLimits = Field(default_factory=OpticLimits)
    retries_exceeded: RetryLimits = Field(default_factory=RetryLimits)
