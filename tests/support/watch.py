"""An engine with no daemon around it, fed by the simulator or by readings that a test writes."""

from dataclasses import replace

from fabricmon.daemon.config import Config
from fabricmon.daemon.replay import make_engine
from fabricmon.fabric.count.columns import Column
from fabricmon.features.demo.simulator import Pod, Simulation, Visibility
from fabricmon.model.reading import Peer, PortReading, Reading
from tests.support.scoring import score

START = 1_767_225_600.0
SMALL = Pod("default", hosts=8, rails=4, hosts_per_leaf=4, spines=2)


class Watch:
    """Keyword arguments are config keys."""

    def __init__(self, **config):
        self.engine = make_engine(Config.model_validate(config))
        self._alerts = {}

    def feed(self, *readings, at=None):
        """Run the rules at the time of the latest reading, or `at` seconds after the start."""
        self.engine.ingest(readings)
        now = max(each.time for each in readings) if at is None else START + at
        self._alerts.update({update.alert.id: update.alert for update in self.engine.evaluate(now)})
        assert not self.engine.rule_failures

    @property
    def fabric(self):
        return self.engine.watch("default").fabric

    @property
    def alerts(self):
        return list(self._alerts.values())

    @property
    def pages(self):
        return [alert for alert in self.alerts if alert.severity != "info"]

    @property
    def alert(self):
        """The only warning or page so far."""
        assert len(self.pages) == 1, [alert.summary for alert in self.pages]
        return self.pages[0]

    def port(self, device="h", name="p"):
        return self.fabric.ports.find_port(device, name)

    def total(self, signal, device="h", name="p"):
        counter = self.fabric.counters[Column(signal)]
        return counter.at(self.port(device, name).row).total


class Simulated(Watch):
    """Starts after a calm minute. `pod` changes `SMALL`; `edit` may change each step's readings."""

    def __init__(self, link_layer="ethernet", view=None, interval=10, seed=1, config=None, **pod):
        super().__init__(**config or {})
        pods = [replace(SMALL, link_layer=link_layer, **pod)]
        self.simulation = Simulation(pods, seed=seed, interval=interval, view=view or Visibility())
        self.injected = []
        self.edit = lambda readings: readings
        self.run(max(60, 3 * interval))

    def run(self, seconds):
        for _ in range(round(seconds / self.simulation.interval)):
            self.feed(*self.edit(self.simulation.step()), at=self.simulation.time - START)
        return self

    def inject(self, name, device=None, port=None, duration=None):
        self.injected.append(self.simulation.inject(name, None, device, port, duration))
        return self.injected[-1]

    def assert_right(self):
        """Each fault has its one alert, and nothing else has any."""
        result = score(self.injected, self.alerts)
        assert not result.false, [alert.summary for alert in result.false]
        assert not result.missed, [fault.name for fault in result.missed]


def port(name="p", state="up", peer=None, **fields):
    """A 400G Ethernet port. Keywords are fields of a `PortReading`, or else its values."""
    known = {key: fields.pop(key) for key in PortReading.__struct_fields__ if key in fields}
    known = {"link_layer": "ethernet", "speed_bps": 400e9, "values": fields} | known
    far = Peer(device=peer[0], port=peer[1]) if isinstance(peer, tuple) else peer
    return PortReading(name=name, state=state, peer=far, **known)


def reading(seconds, *ports, device="h", **fields):
    """A device whose name begins with `h` is a host."""
    kind = "host" if device.casefold().startswith("h") else "switch"
    fields = {"source": "test", "kind": kind, "interval": 10} | fields
    return Reading(v=1, time=START + seconds, device=device, ports=list(ports), **fields)
