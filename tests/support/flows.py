"""A small fabric in which a test says, second by second, what each port sends and waits for."""

from collections import defaultdict
from itertools import product

from fabricmon.model.reading import Peer
from tests.support.watch import Watch, port, reading

LINE_BYTES, PACKET_BYTES = 50e9, 4000
FRAMES_IN_A_PAUSED_SECOND = 2 * 400e9 / (65535 * 512)
HOSTS, NICS, SPINES = ("h0", "h1", "h2", "h3"), ("n0", "n1", "n2", "n3"), ("s0", "s1")
LEAVES = {"l0": HOSTS[:2], "l1": HOSTS[2:]}
_CABLES = [
    *(
        (f"{host} {nic}", f"{leaf} {host}{nic}")
        for leaf, hosts in LEAVES.items()
        for host, nic in product(hosts, NICS)
    ),
    *((f"{leaf} {spine}", f"{spine} {leaf}") for leaf, spine in product(LEAVES, SPINES)),
]
PEER = dict(_CABLES) | {far: near for near, far in _CABLES}


def sending(load, ports=PEER, **more):
    """Return a second in which these ports, by default all, send this share of the line rate."""
    return {name: {"load": load, **more} for name in ports}


def ports_of(*devices):
    return [name for name in PEER if name.split()[0] in devices]


def ways_into(*devices):
    return [PEER[name] for name in ports_of(*devices)]


class Flows(Watch):
    """Hosts are read every 10 s, and switches every `switch_interval`, each at its own time.

    A second maps ports such as `h0 n1` or `l0 s1` to their `load`, the share for which they are
    `held` back, and the increase of any other counter.
    A port is read `lag(name, time)` seconds late.
    """

    def __init__(
        self, layer="ethernet", switch_interval=30, watched="hls", without=(), lag=lambda *_: 0
    ):
        super().__init__()
        self.time, self._layer, self._without, self._lag = 0, layer, without, lag
        devices = (name for name in (*HOSTS, *LEAVES, *SPINES) if name[0] in watched)
        self._intervals = {name: 10 if name in HOSTS else switch_interval for name in devices}
        # The counters of congestion have moved at some time before.
        self._totals = {name: defaultdict(lambda: 1.0) for name in PEER}
        self._past = []
        self.unread = set()  # the ports that readings leave out

    def run(self, seconds, second):
        """Play `second`, or what it returns for the time since this call."""
        for elapsed in range(seconds):
            for name, values in (second(elapsed) if callable(second) else second).items():
                self._count(name, **values)
            self._past = [{n: dict(t) for n, t in self._totals.items()}, *self._past[:8]]
            self.time += 1
            for number, (device, interval) in enumerate(self._intervals.items()):
                if (self.time + 7 * number * (device not in HOSTS)) % interval == 0:
                    ports = [self._read(p) for p in ports_of(device) if p not in self.unread]
                    self.engine.ingest(
                        [reading(self.time, *ports, device=device, interval=interval)]
                    )
            if self.time % 10 == 0:
                self.feed(at=self.time)
        return self

    def _count(self, name, load=0, held=0, **others):
        near, far = self._totals[name], self._totals[PEER[name]]
        for sender, receiver, amount in (
            ("tx_bytes", "rx_bytes", load * LINE_BYTES),
            ("tx_packets", "rx_packets", load * LINE_BYTES / PACKET_BYTES),
            ("pfc_rx_seconds", "pfc_tx_seconds", held),
            ("pfc_rx_frames", "pfc_tx_frames", held * FRAMES_IN_A_PAUSED_SECOND),
        ):
            near[sender] += amount
            far[receiver] += amount
        near["xmit_wait_ticks"] += held * LINE_BYTES / 8
        for signal, amount in others.items():
            near[signal] += amount

    def _read(self, name):
        totals = self._past[min(self._lag(name, self.time), len(self._past) - 1)][name]
        signals = ["tx_bytes", "rx_bytes", "tx_packets", "rx_packets", "tx_discards", "rx_discards"]
        signals += ["link_downs", *["retransmits"] * (name[0] == "h")]
        if self._layer == "infiniband":
            signals.append("xmit_wait_ticks")
        else:
            signals += [f"pfc_{a}_{b}" for a, b in product(("rx", "tx"), ("seconds", "frames"))]
            signals.append("cnp_handled" if name[0] == "h" else "ecn_marked_tx_packets")
        values = {}
        for signal in (each for each in signals if each not in self._without):
            total = totals.get(signal, 1)
            total = total if signal.endswith("seconds") else int(total)
            values[signal] = {"3": total} if signal.startswith(("pfc", "ecn")) else total
        device, far = PEER[name].split()
        peer = Peer(device=device, port=far, kind="host" if device in HOSTS else "switch")
        return port(name.split()[1], peer=peer, link_layer=self._layer, **values)

    @property
    def blamed(self):
        """The kind and the culprit of each warning or page so far."""
        return [(alert.kind, str(alert.culprit)) for alert in self.pages]
