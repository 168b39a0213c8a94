"""Work out the gauges for fabrics, rails and switches, NICs on a rail, and the worst ports.

They are gauges because a sum of counters would jump whenever a port comes, goes or turns stale.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from fabricmon.fabric.health import optics
from fabricmon.fabric.health.errors import raw_ber
from fabricmon.fabric.health.limits import SPEED_TOLERANCE
from fabricmon.fabric.table import Array
from fabricmon.features.metrics import measures as m
from fabricmon.features.metrics.port_series import PORT
from fabricmon.features.metrics.scopes import SCOPES, Groups, Layout
from fabricmon.features.metrics.text_format import Family, Run, Runs, pairs, rounded

MAX_WORST = 20


@dataclass(frozen=True)
class Summary:
    name: str
    measure: m.Measure
    over: Literal["sum", "mean", "max", "min"]
    help: str


@dataclass(frozen=True)
class Ranking:
    name: str
    measure: m.Measure
    help: str
    beyond: float  # a port is listed only past this, so that healthy ones do not come and go
    low_is_bad: bool = False


# fmt: off
SUMMARIES = (
    Summary("tx_bytes_per_second", m.tx_bytes, "sum", "Traffic sent"),
    Summary("rx_bytes_per_second", m.rx_bytes, "sum", "Traffic received"),
    Summary("load_ratio", m.load, "mean", "Traffic sent, as a share of the line rate"),
    Summary("stalled_ratio", m.stalled, "mean", "Share of time held back by the peer"),
    Summary("max_stalled_ratio", m.stalled, "max", "Share of time held back by the peer"),
    Summary("max_stalling_ratio", m.stalling, "max", "Share of time holding the peer back"),
    Summary("max_xmit_wait_ratio", m.xmit_wait, "max", "Share of time waiting for credit"),
    Summary("ecn_marked_tx_packets_per_second", m.rate_of("ecn_marked_tx_packets"), "sum",
            "Packets marked by switches"),
    Summary("ecn_marked_rx_packets_per_second", m.rate_of("ecn_marked_rx_packets"), "sum",
            "Marked packets that reached NICs"),
    Summary("cnp_sent_per_second", m.rate_of("cnp_sent"), "sum", "Congestion notifications sent"),
    Summary("cnp_handled_per_second", m.rate_of("cnp_handled"), "sum",
            "Congestion notifications that slowed a NIC"),
    Summary("resends_per_second", m.resends, "sum", "RDMA retransmissions, timeouts or NAKs"),
    Summary("recent_errors", m.errors, "sum", "Link errors in the last 10 minutes"),
    Summary("recent_discards", m.discards, "sum", "Packets dropped in the last 10 minutes"),
    Summary("recent_flaps", m.flaps, "sum", "Unexplained link downs in the last 24 hours"),
    Summary("max_raw_ber", raw_ber, "max", "Bit error ratio before FEC"),
    Summary("min_optic_margin_db", optics.margin_db, "min", "Light received above the low alarm"),
    Summary("max_optic_fade_db", optics.fade_db, "max", "Light received below its usual level"),
    Summary("max_optic_temperature_celsius", m.optic_temperature, "max", "Module temperature"),
    Summary("saturated_ports", m.saturated, "sum", "Ports with a non-FEC counter at its ceiling"),
)
RANKINGS = (
    Ranking("recent_flaps", m.flaps, "Unexplained link downs in the last 24 hours", 0),
    Ranking("recent_errors", m.errors, "Link errors in the last 10 minutes", 0),
    Ranking("recent_discards", m.discards, "Packets dropped in the last 10 minutes", 0),
    Ranking("stalled_ratio", m.stalled, "Share of time held back by the peer", 0.02),
    Ranking("stalling_ratio", m.stalling, "Share of time holding the peer back", 0.02),
    Ranking("speed_ratio", m.speed_ratio, "Speed as a share of its expected speed",
            SPEED_TOLERANCE, True),
    Ranking("raw_ber", raw_ber, "Bit error ratio before FEC", 0),
    Ranking("optic_margin_db", optics.margin_db, "Light received above the low alarm",
            np.inf, True),
    Ranking("optic_fade_db", optics.fade_db, "Light received below its usual level", 0.5),
    Ranking("optic_temperature_celsius", m.optic_temperature, "Module temperature", -np.inf),
)
_NIC_GAUGES = (
    ("load_ratio", m.load, "Traffic sent, as a share of the line rate"),
    ("stalled_ratio", m.stalled, "Share of time held back by the peer"),
    ("recent_errors", m.errors_at_both_ends, "Link errors at either end in the last 10 minutes"),
)
# fmt: on

_OVER = {"sum": "added up", "mean": "the mean", "max": "the highest", "min": "the lowest"}


def _family(scope: str, name: str, text: str, *more: str) -> Family:
    return Family(f"fabricmon_{scope}_{name}", text, (*SCOPES[scope], *more))


PORTS = {scope: _family(scope, "ports", "Physical ports, by state", "state") for scope in SCOPES}
OF_SUMMARY = {
    (scope, each): _family(scope, each.name, f"{each.help}; {_OVER[each.over]}")
    for scope in SCOPES
    for each in SUMMARIES
}
_BY_PRIORITY = ("direction", "priority")
PFC_FRAMES = _family("fabric", "pfc_frames_per_second", "PFC frames; added up", *_BY_PRIORITY)
PFC_PAUSED = _family("fabric", "max_pfc_ratio", "Share of time paused; the highest", *_BY_PRIORITY)
WORST = {
    each: Family(f"fabricmon_worst_{each.name}", each.help, (*PORT, "peer_device", "peer_port"))
    for each in RANKINGS
}
NICS = {
    measure: Family(f"fabricmon_nic_{name}", text, (*PORT, "rail"))
    for name, measure, text in _NIC_GAUGES
}
FAMILIES = (
    *(*PORTS.values(), *OF_SUMMARY.values(), PFC_FRAMES, PFC_PAUSED),
    *(*WORST.values(), *NICS.values()),
)


class Summariser:
    """Work out one fabric's summaries for one scrape. `work` pauses after each measure."""

    def __init__(self, view: m.ScrapeView, layout: Layout) -> None:
        self.runs: Runs = defaultdict(list)
        self.worst: dict[Ranking, list[int]] = {each: [] for each in RANKINGS}  # rows, worst first
        self._layout = layout
        self._view = view
        self._ids = view.table.id.copy()

    def work(self) -> Iterator[bytes]:
        self._count_states()
        # Each figure is used up before the next is worked out, as all of them would be large.
        for measure in dict.fromkeys(each.measure for each in (*SUMMARIES, *RANKINGS)):
            yield b""
            values = self._take(measure)
            for summary in (each for each in SUMMARIES if each.measure is measure):
                for scope, groups in self._layout.groups.items():
                    self._add(OF_SUMMARY[scope, summary], groups, groups.fold(values, summary.over))
            for ranking in (each for each in RANKINGS if each.measure is measure):
                self._rank(ranking, values)
        yield from self._by_priority()

    def add_nics(self, wanted: Array) -> None:
        """Add the gauges of the NICs at these positions in the layout."""
        rows, labels = self._layout.nic_rows[wanted], self._layout.nic_labels
        for measure, family in NICS.items():
            values = self._take(measure)[rows]
            known = np.isfinite(values)
            self.runs[family].append(Run(labels, wanted[known], rounded(values[known])))

    def _current_view(self) -> m.ScrapeView:
        """Return the view, made anew if the table has grown in a pause."""
        if self._view.size != self._view.table.capacity:
            self._view = m.ScrapeView(self._view.fabric, self._view.now, self._view.limits_for)
        return self._view

    def _take(self, measure: m.Measure) -> Array:
        view, size = self._current_view(), len(self._ids)
        ours = view.table.is_cable[:size] & (view.table.id[:size] == self._ids)
        with np.errstate(all="ignore"):
            return np.where(ours, measure(view)[:size], np.nan)

    def _add(self, family: Family, groups: Groups, values: Array, more: str = "") -> None:
        known = np.flatnonzero(np.isfinite(values))
        self.runs[family].append(Run(groups.labels, known, rounded(values[known]), more))

    def _count_states(self) -> None:
        states = self._take(m.state)
        for scope, groups in self._layout.groups.items():
            watched = np.isfinite(groups.fold(states, "max"))
            for code, name in enumerate(m.STATES):
                counts = groups.fold((states == code).astype(float), "sum")
                counts[~watched] = np.nan
                self._add(PORTS[scope], groups, counts, f',state="{name}"')

    def _rank(self, ranking: Ranking, values: Array) -> None:
        sign = -1 if ranking.low_is_bad else 1
        rows = np.flatnonzero(np.isfinite(values) & (sign * values > sign * ranking.beyond))
        if len(rows) > MAX_WORST:
            rows = rows[np.argpartition(-sign * values[rows], MAX_WORST)[:MAX_WORST]]
        fabric, family = self._view.fabric, WORST[ranking]
        listed: dict[tuple[str, ...], tuple[int, bytes]] = {}
        for port in fabric.ports.at(rows[np.argsort(-sign * values[rows])]):
            far = (port.peer.device.name, port.peer.name) if port.peer else ("", "")
            names = (fabric.name, port.device.name, port.name, *far)
            listed.setdefault(names, (port.row, pairs(zip(family.labels, names, strict=True))))
        self.worst[ranking] = [row for row, _ in listed.values()]
        labels = np.array([text for _, text in listed.values()], object)
        run = Run(labels, np.arange(len(labels)), rounded(values[self.worst[ranking]]))
        self.runs[family].append(run)

    def _by_priority(self) -> Iterator[bytes]:
        whole = self._layout.groups["fabric"]
        for column, counter in list(self._view.fabric.counters.items()):
            if column.signal.topic == "congestion" and column.name.startswith("pfc_"):
                yield b""
                rates = self._take(partial(m.rate, counter=counter))
                priority = "all" if column.index is None else column.index
                more = f',direction="{column.name.split("_")[1]}",priority="{priority}"'
                if column.signal.unit == "seconds":
                    self._add(PFC_PAUSED, whole, np.minimum(whole.fold(rates, "max"), 1), more)
                else:
                    self._add(PFC_FRAMES, whole, whole.fold(rates, "sum"), more)
