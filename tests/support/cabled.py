"""A small fabric whose cables and power a test changes, on a hub with a clock that it moves."""

from tests.support.daemon import START
from tests.support.oncall import Hub
from tests.support.watch import port, reading

HOSTS, RAILS, LEAF_PORTS = 4, 2, 6


class CabledHub(Hub):
    """The hosts h1 to h4 have a NIC on each of leaf0 and leaf1. Every device reports."""

    def __init__(self, folder, **config):
        super().__init__(folder, **config)
        self.cables = {
            (f"h{host}", f"mlx5_{rail}/1"): (f"leaf{rail}", f"swp{host}")
            for host in range(1, HOSTS + 1)
            for rail in range(RAILS)
        }
        self.ports = {f"h{n}": [f"mlx5_{r}/1" for r in range(RAILS)] for n in range(1, HOSTS + 1)}
        self.ports |= {f"leaf{r}": [f"swp{n + 1}" for n in range(LEAF_PORTS)] for r in range(RAILS)}
        self.off, self.unwatched = set(), set()

    def plan(self, cables=None):
        rows = (",".join((*a, *b)) for a, b in (cables or self.cables).items())
        return "\n".join(["device_a,port_a,device_b,port_b", *rows, ""])

    async def pass_time(self, seconds):
        for _ in range(seconds // 20):
            self.now += 20
            await self.oncall.manager.refresh()
            self.core.ingest(self._readings())
            self.core.evaluate(self.now)
        assert await self.core.commit() and not self.core.engine.rule_failures

    def _readings(self):
        live = {a: b for a, b in self.cables.items() if self.off.isdisjoint((a[0], b[0]))}
        live |= {b: a for a, b in live.items()}

        def one(*end):
            return port(end[1], "up" if end in live else "down", live.get(end), crc_errors=0)

        return [
            reading(self.now - START, *(one(device, n) for n in names), device=device, interval=20)
            for device, names in self.ports.items()
            if device not in self.off | self.unwatched
        ]

    @property
    def fabric(self):
        return self.core.engine.watched["default"].fabric

    async def firing(self):
        alerts = await self.alerts(state="firing")
        return sorted((each["kind"], each["culprit"]["device"]) for each in alerts)
