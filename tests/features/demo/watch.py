"""Reads a simulation as a monitor would: from its readings alone."""

from fabricmon.features.demo.simulator import Pod, Simulation, Visibility

ROCE = Pod("roce", "ethernet")
IB = Pod("ib", "infiniband")
LEAN = Visibility(rich=False)


def by_port(readings):
    return {(r.device, port.name): port for r in readings for port in r.ports}


def far_end(port):
    return port.peer.device, port.peer.port


def number(port, signal):
    value = port.values[signal]
    return sum(value.values()) if isinstance(value, dict) else value


class Watch:
    """The ports before and after the latest stretch of time."""

    def __init__(self, pod=ROCE, **options):
        self.pod = pod
        self.simulation = Simulation([pod], **options)
        self.inject = self.simulation.inject
        self.ports = {}
        self.run(10)

    def run(self, seconds):
        self.seconds = seconds
        self.readings = self.simulation.step(seconds)
        self.before, self.ports = self.ports, by_port(self.readings)

    def rise(self, place, signal):
        return number(self.ports[place], signal) - number(self.before[place], signal)

    def load(self, place, signal="tx_bytes"):
        return self.rise(place, signal) * 8 / self.seconds / self.pod.speed_bps

    def held(self, place):
        if self.pod.infiniband:
            return self.rise(place, "xmit_wait_ticks") * 64 / self.pod.speed_bps / self.seconds
        return self.rise(place, "pfc_rx_seconds") / self.seconds

    def held_ports(self, least):
        return {place for place in self.ports if self.held(place) > least}

    def down_ports(self):
        """Those that were up before."""
        was_up = {place for place, port in self.before.items() if port.state == "up"}
        return {place for place in was_up & self.ports.keys() if self.ports[place].state != "up"}
