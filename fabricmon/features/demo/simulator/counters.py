"""Every port's counters. Both ends of a link count the same traffic and the same pauses."""

from math import factorial

import numpy as np

from fabricmon.features.demo.simulator.conditions import Conditions
from fabricmon.features.demo.simulator.traffic import Flow
from fabricmon.features.demo.simulator.wiring import LANES, Floats, Ints, Wiring
from fabricmon.model.signals import INDEX_RANGES, SIGNALS

_PACKET_BYTES = 4000
_TICK_BITS = 64
_MAX_PAUSE_BITS = 65535 * 512
_CODEWORD_BITS = 5440  # RS(544,514)
_BINS = np.arange(16)
_FACTORIALS = np.array([float(factorial(n)) for n in _BINS])
_OLD_ERRORS = ("link_downs", "symbol_errors", "crc_errors", "rx_errors", "tx_discards")
_OLD_ERROR_PORTS = 0.1

_COLUMNS = {"lane": (LANES,), "bin": (len(_BINS),)}  # one priority and one queue carry all RDMA


class Counters:
    """Holds whole counts, with time in microseconds. A counter takes memory once it moves."""

    def __init__(self, wiring: Wiring, random: np.random.Generator, detailed: bool) -> None:
        self._wiring = wiring
        self._random = random
        self._detailed = detailed
        self._totals: dict[str, Ints] = {}
        self._step_start: dict[str, Ints] = {}
        self._best_ber = 10 ** random.uniform(-11, -8, wiring.ports)
        self._lossy = random.spawn(1)[0].random(wiring.ports) < wiring.pod.rare_errors
        self.raw_ber: Floats = self._best_ber
        for signal in _OLD_ERRORS:
            has_old_errors = wiring.cabled & (random.random(wiring.ports) < _OLD_ERROR_PORTS)
            self._add(signal, has_old_errors * random.integers(1, 200, wiring.ports))
        self._add_traffic(wiring.cabled * random.uniform(1e14, 1e16, wiring.ports), wiring.peer)

    def set(self, signal: str, index: int | None, ports: list[int], counts: list[int]) -> None:
        """Make one counter of these ports stand at these counts."""
        total, kind = self._total(signal), SIGNALS[signal].index
        if kind in _COLUMNS and index is not None:
            total = total[:, INDEX_RANGES[kind].index(index)]
        total[ports] = counts

    def mark(self) -> None:
        """Note where the counters stand as a step begins."""
        self._step_start = {signal: total.copy() for signal, total in self._totals.items()}

    def read(self, signal: str, ports: Ints, early: Floats) -> Ints:
        """Return the counts a little before the step's end: by the share `early`, for each port."""
        if signal not in self._totals:
            return self._zeros(signal, len(ports))
        total = self._totals[signal][ports]
        moved = total - self._step_start[signal][ports] if signal in self._step_start else total
        counts: Ints = total - (moved.T * early).T.astype(np.int64)
        return counts

    def advance(self, conditions: Conditions, flow: Flow, seconds: float) -> None:
        pod = self._wiring.pod
        if conditions.cleared.any():
            for counts in (*self._totals.values(), *self._step_start.values()):
                counts[conditions.cleared] = 0
        speed = pod.speed_bps * conditions.lanes / LANES * conditions.lane_speed
        sent = flow.load * pod.speed_bps / 8 * seconds
        self._add_traffic(sent, conditions.peer)
        if pod.infiniband:
            self._add("xmit_wait_ticks", flow.held * seconds * speed / _TICK_BITS)
        else:
            self._add_pauses(flow.held * seconds, speed, conditions.peer)
            self._add_marks(sent / _PACKET_BYTES, flow, conditions)
        self._add_fec(speed * seconds * conditions.up_share, conditions)
        self._add_corruption(conditions, seconds)
        for signal, ports, increase in conditions.events:
            self._total(signal)[ports] += increase

    @staticmethod
    def _zeros(signal: str, ports: int) -> Ints:
        return np.zeros((ports, *_COLUMNS.get(SIGNALS[signal].index or "", ())), np.int64)

    def _total(self, signal: str) -> Ints:
        if signal not in self._totals:
            self._totals[signal] = self._zeros(signal, self._wiring.ports)
        return self._totals[signal]

    def _add(self, signal: str, increase: Floats | Ints) -> None:
        self._total(signal)[...] += increase.astype(np.int64)

    def _add_both(self, near: str, far: str, increase: Floats, peer: Ints) -> None:
        self._add(near, increase)
        self._add(far, increase[peer])

    def _add_traffic(self, sent: Floats, peer: Ints) -> None:
        self._add_both("tx_bytes", "rx_bytes", sent, peer)
        self._add_both("tx_packets", "rx_packets", sent / _PACKET_BYTES, peer)
        if self._detailed and not self._wiring.pod.infiniband:
            self._add_both("tx_priority_bytes", "rx_priority_bytes", sent * 0.999, peer)

    def _add_pauses(self, paused: Floats, speed: Floats, peer: Ints) -> None:
        self._add_both("pfc_rx_seconds", "pfc_tx_seconds", paused * 1e6, peer)
        frames = np.ceil(2 * paused * speed / _MAX_PAUSE_BITS)  # renewed when half spent
        self._add_both("pfc_rx_frames", "pfc_tx_frames", frames, peer)

    def _add_marks(self, packets: Floats, flow: Flow, conditions: Conditions) -> None:
        """Count ECN: switches mark where queues build, receivers send CNPs, senders handle them."""
        wiring = self._wiring
        queueing = flow.held + conditions.flood * 0.3
        marked = packets * np.minimum(1, 0.2 * queueing) * ~wiring.on_host
        self._add_both("ecn_marked_tx_packets", "ecn_marked_rx_packets", marked, conditions.peer)
        notified = marked[conditions.peer] / 8
        self._add("cnp_sent", notified)
        by_job = np.zeros((wiring.jobs, wiring.pod.rails))
        np.add.at(by_job, wiring.job, notified[wiring.nics])
        senders = np.bincount(wiring.job)[wiring.job, None]
        notified[wiring.nics] = by_job[wiring.job] / senders * conditions.up_share[wiring.nics]
        self._add("cnp_handled", notified)

    def _add_fec(self, bits: Floats, conditions: Conditions) -> None:
        random = self._random
        dimming = conditions.light_lost + 3 * conditions.laser_wear[conditions.peer]
        lane_ber = self._best_ber[:, None] * 10 ** (0.35 * dimming)
        lane_ber = np.maximum(lane_ber, conditions.min_ber[:, None])
        lane_ber *= random.lognormal(0, 0.1, (len(bits), 1))
        self.raw_ber = lane_ber.mean(axis=1)
        if not self._detailed:
            self._add("fec_bit_errors", random.poisson(self.raw_ber * bits))
            return
        by_lane = random.poisson(lane_ber * bits[:, None] / LANES)
        self._add("fec_lane_errors", by_lane)
        self._add("fec_bit_errors", by_lane.sum(axis=1))
        codewords = random.poisson(_histogram(self.raw_ber) * bits[:, None] / _CODEWORD_BITS)
        self._add("fec_codewords", codewords)
        self._add("fec_corrected_blocks", codewords[:, 1:].sum(axis=1))

    def _add_corruption(self, conditions: Conditions, seconds: float) -> None:
        frames = conditions.bad_frames + self._lossy / 3600
        if not frames.any():
            return
        bad = self._random.poisson(frames * conditions.up_share * seconds)
        at_the_link = ("fec_uncorrectable_blocks", "symbol_errors", "crc_errors", "rx_errors")
        for signal in (*at_the_link, "out_of_sequence", "sequence_naks"):
            self._add(signal, bad)
        self._add("retransmits", bad[conditions.peer])
        self._add("ack_timeouts", bad[conditions.peer] // 20)


def _histogram(ber: Floats) -> Floats:
    """Return the share of codewords with each number of bad symbols, including a few bursts."""
    mean = ber[:, None] * _CODEWORD_BITS
    shares: Floats = np.exp(-mean) * mean**_BINS / _FACTORIALS
    shares[:, 2:] += 0.1 * shares[:, 1:2] * np.clip(0.5 * mean, 0.01, 0.3) ** _BINS[1:-1]
    return shares
